//! What confines the cards: the IOMMU, set up as `protection` asks.

use crate::Hardware;
use crate::refusal::Refusal;
use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use ringfence_base::{DmaPermit, Mapper};
use ringfence_config::{Config, Rmrr};
use ringfence_drivers::pci::{Bus, ChipsetMask, Function, Weakness};
use ringfence_iommu::{
    self as iommu, Dmar, Domain, DomainOptions, Iommu, Options, RmrrPolicy, Topology, Unconfined,
};
use ringfence_types::{PageSize, PciAddress};

const NO_VT_D: &str = "this machine offers no VT-d (it has no DMAR table), so no card can be \
    confined. Turn on \"VT-d\" or \"Intel VT for Directed I/O\" in the firmware's settings, or \
    boot with protection=off to forward without isolation";

struct Scanned<'a>(&'a Bus);

impl Topology for Scanned<'_> {
    fn functions(&self) -> Vec<PciAddress> {
        self.0.functions().iter().map(Function::address).collect()
    }

    fn buses_behind(&self, bridge: PciAddress) -> Option<RangeInclusive<u8>> {
        self.0.function(bridge)?.buses()
    }
}

enum Enforcer {
    Iommu(Box<Iommu>),
    Nothing(Arc<Unconfined>),
}

pub(crate) struct Guard {
    enforcer: Enforcer,
    dmar: Option<Dmar>,
    /// Those that the IOMMU does not know of.
    weaknesses: Vec<String>,
}

impl Guard {
    /// Stops all bus masters and turns translation on. `ports` are those that the box may drive.
    pub(crate) fn take_over(
        hardware: &Hardware,
        bus: &Bus,
        config: &Config,
        ports: Vec<PciAddress>,
    ) -> Result<Self, Refusal> {
        let options = Options {
            ram: hardware.ram.clone(),
            avoid: bus.windows(),
            iova_bits: config.iova_bits,
            ports,
            rmrr: match config.rmrr {
                Rmrr::Refuse => RmrrPolicy::Refuse,
                Rmrr::Map => RmrrPolicy::Map,
                Rmrr::Block => RmrrPolicy::Block,
            },
        };
        let dmar = hardware.dmar.as_deref().map(Dmar::parse).transpose();
        let masks = quiet_bus(bus, dmar.iter().flatten().next(), &options);
        let (held, failed): (Vec<_>, Vec<_>) = masks.into_iter().partition(ChipsetMask::held);
        held.iter().for_each(|mask| log::info!("{mask}"));
        let mut weaknesses: Vec<_> = failed.iter().map(ToString::to_string).collect();

        let machine = hardware.machine.clone();
        let (enforcer, dmar) = if !config.protection.mode().translates {
            let dmar = dmar.ok().flatten();
            (Enforcer::Nothing(Arc::new(Unconfined::take_over(machine, dmar.as_ref())?)), dmar)
        } else {
            let dmar = dmar?.ok_or(NO_VT_D)?;
            weaknesses.extend(bus.chipset_weaknesses().iter().map(ToString::to_string));
            (
                Enforcer::Iommu(Box::new(Iommu::take_over(
                    machine,
                    &dmar,
                    &Scanned(bus),
                    &options,
                )?)),
                Some(dmar),
            )
        };
        weaknesses.extend(config.protection.mode().weakness.map(String::from));
        Ok(Self { enforcer, dmar, weaknesses })
    }

    /// Closes a port's routes round the IOMMU, or refuses it. Returns those that stay open.
    pub(crate) fn confine(&mut self, port: &Function) -> Result<Vec<Weakness>, Refusal> {
        let open = if self.iommu().is_some() { port.confine()? } else { Vec::new() };
        add_new(&mut self.weaknesses, &open);
        Ok(open)
    }

    /// A new address space for `ports`.
    pub(crate) fn space(
        &self,
        ports: &[PciAddress],
        options: DomainOptions,
    ) -> Result<Space, Refusal> {
        Ok(match &self.enforcer {
            Enforcer::Iommu(iommu) => Space::Domain(Arc::new(iommu.domain(ports, options)?)),
            Enforcer::Nothing(unconfined) => Space::Physical(unconfined.clone()),
        })
    }

    /// The NUMA node that a port is attached to, if the DMAR table says.
    pub(crate) fn node_of(&self, port: PciAddress, bus: &Bus) -> Option<u32> {
        self.dmar.as_ref()?.node_of(port, &Scanned(bus))
    }

    pub(crate) fn iommu(&self) -> Option<&Iommu> {
        match &self.enforcer {
            Enforcer::Iommu(iommu) => Some(iommu),
            Enforcer::Nothing(_) => None,
        }
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        self.iommu().map(Iommu::describe).unwrap_or_default()
    }

    pub(crate) fn weaknesses(&self) -> Vec<String> {
        let mut all = self.iommu().map(Iommu::weaknesses).unwrap_or_default();
        all.extend_from_slice(&self.weaknesses);
        all
    }
}

/// Ports behind one bridge share its weaknesses, and each is listed once.
pub(crate) fn add_new(lines: &mut Vec<String>, weaknesses: &[Weakness]) {
    for line in weaknesses.iter().map(ToString::to_string) {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
}

/// Stops every bus master but those that firmware still drives. The box's own ports are stopped
/// even if they own an RMRR, since a boot ROM's rings lie outside it.
fn quiet_bus(bus: &Bus, dmar: Option<&Dmar>, options: &Options) -> Vec<ChipsetMask> {
    let masks = bus.mask_chipset_errors();
    let spared =
        dmar.map(|dmar| iommu::rmrr_owners(dmar, &Scanned(bus), options)).unwrap_or_default();
    bus.stop_bus_masters(&spared);
    options
        .ports
        .iter()
        .filter_map(|&port| bus.function(port))
        .for_each(Function::disable_bus_master);
    masks
}

/// Stops the DMA of all devices but those that firmware still drives. Call it as early as the ACPI
/// tables allow: until then any card can write to any memory.
pub fn stop_bus_masters(hardware: &Hardware) {
    let bus = Bus::scan(hardware.machine.clone(), &hardware.ecam);
    let dmar = hardware.dmar.as_deref().and_then(|table| Dmar::parse(table).ok());
    quiet_bus(&bus, dmar.as_ref(), &Options { ram: hardware.ram.clone(), ..Options::default() });
}

/// What a port's addresses mean.
#[derive(Clone)]
pub(crate) enum Space {
    Domain(Arc<Domain>),
    Physical(Arc<Unconfined>),
}

impl Space {
    pub(crate) fn mapper(&self) -> Arc<dyn Mapper> {
        match self {
            Self::Domain(domain) => domain.clone(),
            Self::Physical(unconfined) => unconfined.clone(),
        }
    }

    pub(crate) fn page_size(&self) -> PageSize {
        match self {
            Self::Domain(domain) => domain.page_size(),
            Self::Physical(_) => PageSize::Size4K,
        }
    }

    pub(crate) fn attach(&self, port: PciAddress) -> Result<DmaPermit, iommu::Error> {
        match self {
            Self::Domain(domain) => domain.attach(port),
            Self::Physical(unconfined) => Ok(unconfined.attach(port)),
        }
    }

    pub(crate) fn detach(&self, port: PciAddress) -> Result<(), iommu::Error> {
        match self {
            Self::Domain(domain) => domain.detach(port),
            Self::Physical(_) => Ok(()),
        }
    }
}

/// Stops all DMA, from any core and whatever locks are held.
pub struct KillSwitch {
    pub(crate) iommu: Option<iommu::KillSwitch>,
    pub(crate) ports: Vec<Function>,
}

impl KillSwitch {
    /// Has the IOMMU deny everything, and turns every port's bus mastering off.
    pub fn engage(&self) -> Result<(), iommu::Error> {
        self.ports.iter().for_each(Function::disable_bus_master);
        self.iommu.as_ref().map_or(Ok(()), iommu::KillSwitch::engage)
    }
}
