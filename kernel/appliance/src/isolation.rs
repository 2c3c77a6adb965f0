//! The IOMMU, set up as `protection` asks.

use crate::devices::{BusTopology, stop_bus_masters};
use crate::problem::Problem;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;
use ringfence_base::IommuToken;
use ringfence_config::{Config, Rmrr};
use ringfence_drivers::pci::{Bus, ChipsetMask};
use ringfence_iommu::{Domain, DomainOptions, FirmwareTable, Iommu, Options, RmrrPolicy};
use ringfence_types::PciAddress;

pub(crate) struct Isolation {
    pub(crate) iommu: Iommu,
    own_domain: DomainOptions,
    /// Only in a mode whose forwarding ports share one.
    shared_domain: Option<DomainOptions>,
    /// Those of the chipset and the mode, which the IOMMU does not know of.
    weaknesses: Vec<String>,
}

impl Isolation {
    /// Turns translation on, with every device denied. `ours` are those that the box may drive.
    pub(crate) fn new(
        token: IommuToken,
        firmware: &FirmwareTable,
        ram: Vec<Range<u64>>,
        bus: &Bus,
        config: &Config,
        ours: Vec<PciAddress>,
    ) -> Result<Self, Problem> {
        let rmrr = match config.rmrr {
            Rmrr::Refuse => RmrrPolicy::Refuse,
            Rmrr::Map => RmrrPolicy::Map,
            Rmrr::Block => RmrrPolicy::Block,
        };
        let options =
            Options { ram, avoid: bus.windows(), iova_bits: config.iova_bits, ports: ours, rmrr };
        let masks = stop_bus_masters(bus, firmware, &options);
        let (held, failed): (Vec<_>, Vec<_>) = masks.into_iter().partition(ChipsetMask::held);
        held.iter().for_each(|mask| log::info!("{mask}"));
        let mut weaknesses: Vec<_> = failed.iter().map(ToString::to_string).collect();

        let mode = config.protection.mode();
        let iommu = if mode.translates {
            weaknesses.extend(bus.chipset_weaknesses().iter().map(ToString::to_string));
            Iommu::enable(token, firmware, &BusTopology(bus), &options)?
        } else {
            Iommu::bypass(token, firmware, &BusTopology(bus))?
        };
        weaknesses.extend(mode.weakness.map(String::from));

        let (page_size, deferred) = (config.page_size, mode.deferred_invalidation);
        let own_domain = DomainOptions { page_size, read_write: false, deferred };
        let shared_domain = mode
            .shared_domain
            .then_some(DomainOptions { read_write: mode.read_write, ..own_domain });
        Ok(Self { iommu, own_domain, shared_domain, weaknesses })
    }

    /// A domain for one function alone.
    pub(crate) fn own_domain(&self, function: PciAddress) -> Result<Domain, Problem> {
        Ok(self.iommu.domain(&[function], self.own_domain)?)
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
