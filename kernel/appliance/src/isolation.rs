//! The IOMMU, set up as `protection` asks.

use crate::devices::{BusTopology, spared};
use crate::problem::Problem;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;
use ringfence_base::IommuToken;
use ringfence_config::{Config, Rmrr};
use ringfence_drivers::pci::{Bus, ChipsetMask, Function};
use ringfence_iommu::{Domain, DomainOptions, FirmwareTable, Iommu, Options, RmrrPolicy};
use ringfence_types::{PageSize, PciAddress};

const NONE_STOPPED: &str = "keep_bus_masters: every device could reach all memory until translation \
    was on, and all bridges stay open";

pub(crate) struct Isolation {
    pub(crate) iommu: Iommu,
    /// The functions that stay bus masters, since firmware may drive them.
    pub(crate) spared: Vec<PciAddress>,
    own_domain: DomainOptions,
    /// Only in a mode whose forwarding ports share one.
    shared_domain: Option<DomainOptions>,
    /// Those of the chipset and the mode, which the IOMMU does not know of.
    weaknesses: Vec<String>,
}

impl Isolation {
    /// Turns translation on, with every device denied. `ours` are those that the box may drive.
    /// Other bus masters are left running unless `stops_others`.
    pub(crate) fn new(
        token: IommuToken,
        firmware: &FirmwareTable,
        ram: Vec<Range<u64>>,
        bus: &Bus,
        config: &Config,
        ours: Vec<PciAddress>,
        stops_others: bool,
    ) -> Result<Self, Problem> {
        let rmrr = match config.rmrr {
            Rmrr::Refuse => RmrrPolicy::Refuse,
            Rmrr::Map => RmrrPolicy::Map,
            Rmrr::Block => RmrrPolicy::Block,
        };
        let options =
            Options { ram, avoid: bus.windows(), iova_bits: config.iova_bits, ports: ours, rmrr };
        let masks = bus.mask_chipset_errors();
        let (held, failed): (Vec<_>, Vec<_>) = masks.into_iter().partition(ChipsetMask::held);
        held.iter().for_each(|mask| log::info!("{mask}"));
        let mut weaknesses: Vec<_> = failed.iter().map(ToString::to_string).collect();

        let spared = match stops_others {
            true => spared(bus, firmware, &options),
            false => bus.functions().iter().map(Function::address).collect(),
        };
        bus.stop_bus_masters(&spared);
        // Even if firmware reserves memory for a port, a boot ROM's rings lie outside that memory.
        let ports = options.ports.iter().filter_map(|&port| bus.function(port));
        ports.for_each(Function::disable_bus_master);

        let mode = config.protection.mode();
        let iommu = if mode.translates {
            weaknesses.extend(bus.chipset_weaknesses().iter().map(ToString::to_string));
            weaknesses.extend(match stops_others {
                true => cards_left_open(bus, &spared, &options.ports),
                false => Some(NONE_STOPPED.into()),
            });
            Iommu::enable(token, firmware, &BusTopology(bus), &options)?
        } else {
            Iommu::bypass(token, firmware, &BusTopology(bus))?
        };
        if mode.translates {
            // A card behind an open bridge could otherwise use a port's id, and so its pools.
            weaknesses.extend(bus.confine_open_bridges().iter().map(ToString::to_string));
        }
        weaknesses.extend(mode.weakness.map(String::from));

        let (page_size, deferred) = (config.page_size, mode.deferred_invalidation);
        let own_domain = DomainOptions { page_size, read_write: false, deferred };
        let shared_domain = mode
            .shared_domain
            .then_some(DomainOptions { read_write: mode.read_write, ..own_domain });
        Ok(Self { iommu, spared, own_domain, shared_domain, weaknesses })
    }

    /// A domain for one function alone.
    pub(crate) fn own_domain(&self, function: PciAddress) -> Result<Domain, Problem> {
        Ok(self.iommu.domain(&[function], self.own_domain)?)
    }

    /// The same with pages of up to this size, whatever `page_size` says.
    pub(crate) fn own_domain_with(
        &self,
        function: PciAddress,
        page_size: PageSize,
    ) -> Result<Domain, Problem> {
        let options = DomainOptions { page_size, ..self.own_domain };
        Ok(self.iommu.domain(&[function], options)?)
    }

    /// Fails if `function` could be given no domain, or has a route round it that cannot be closed.
    pub(crate) fn admit(&self, function: &Function) -> Result<(), Problem> {
        self.iommu.admit(function.address())?;
        if self.iommu.confines() {
            function.confine()?;
        }
        Ok(())
    }

    /// One domain for all `functions`, if the mode asks for that.
    pub(crate) fn shared_domain(
        &self,
        functions: &[PciAddress],
    ) -> Result<Option<Domain>, Problem> {
        let options = self.shared_domain.filter(|_| !functions.is_empty());
        Ok(options.map(|options| self.iommu.domain(functions, options)).transpose()?)
    }

    pub(crate) fn weaknesses(&self) -> Vec<String> {
        let mut all = self.iommu.weaknesses();
        all.extend_from_slice(&self.weaknesses);
        all
    }
}

/// Names the cards whose bridges were not closed, unless they are `ports`.
fn cards_left_open(bus: &Bus, spared: &[PciAddress], ports: &[PciAddress]) -> Option<String> {
    let is_card = |address: &&PciAddress| {
        bus.function(**address).is_some_and(|function| function.bridges().next().is_some())
    };
    let cards = spared.iter().filter(is_card).filter(|card| !ports.contains(card));
    let cards = cards.map(ToString::to_string).collect::<Vec<_>>().join(", ");
    (!cards.is_empty()).then(|| {
        format!(
            "firmware drives {cards}: the bridges above stay open, and DMA from there was not \
             stopped before translation was on"
        )
    })
}
