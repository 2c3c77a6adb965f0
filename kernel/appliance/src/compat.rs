//! The signatures of release 0.1. Each call makes a platform of its own, and so knows none of the
//! others' claims.

use crate::appliance::Appliance;
use crate::devices::Devices;
use crate::host::Host;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use ringfence_base::{Machine, Platform};
use ringfence_config::Config;
use ringfence_drivers::pci::EcamRegion;
use ringfence_iommu::FirmwareTable;

/// The machine, as firmware describes it.
pub struct Hardware {
    /// Time, memory and registers.
    pub machine: Arc<dyn Machine>,
    /// Where PCI configuration space is.
    pub ecam: Vec<EcamRegion>,
    /// The ACPI DMAR table, if there is one.
    pub dmar: Option<Vec<u8>>,
    /// The memory that the box uses.
    pub ram: Vec<Range<u64>>,
    /// The NUMA node of each CPU that can run a worker. The first is the boot core.
    pub cores: Vec<Option<u32>>,
    /// A number that the network cannot guess.
    pub seed: u64,
}

fn devices(hardware: &Hardware) -> Devices {
    let token = Platform::unchecked(hardware.machine.clone()).take_iommu_token();
    let token = token.expect("a new platform has its token");
    let firmware = FirmwareTable::read(|name| hardware.dmar.clone().filter(|_| name == "DMAR"));
    Devices::stop(token, &hardware.ecam, firmware, hardware.ram.clone())
}

/// Now [`Devices::stop`].
pub fn stop_bus_masters(hardware: &Hardware) {
    devices(hardware);
}

#[doc(hidden)]
impl Appliance {
    /// Now [`Appliance::new`].
    pub fn assemble(hardware: Hardware, config: &Config) -> Self {
        Self::new(devices(&hardware), Host::new(hardware.cores, hardware.seed), Ok(&config.into()))
    }

    /// Now [`Appliance::new`], given the problem.
    pub fn refuse(hardware: Hardware, problem: String) -> Self {
        Self::new(devices(&hardware), Host::new(hardware.cores, hardware.seed), Err(problem))
    }
}
