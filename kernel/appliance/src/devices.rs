//! The machine's devices, from the moment that they are stopped until the box is put together.

use crate::guard;
use alloc::vec::Vec;
use core::ops::Range;
use ringfence_base::IommuToken;
use ringfence_drivers::pci::{Bus, EcamRegion};
use ringfence_iommu::{FirmwareTable, Options};

/// The scanned PCI bus with its masters stopped, and the right to program the IOMMU.
/// [`Appliance::new`](crate::Appliance::new) takes it.
pub struct Devices {
    pub(crate) token: IommuToken,
    pub(crate) bus: Bus,
    pub(crate) firmware: FirmwareTable,
    pub(crate) ram: Vec<Range<u64>>,
}

impl Devices {
    /// Stops the DMA of all devices but those that firmware still drives. Call it as early as the
    /// ACPI tables allow: until then any card can write to any memory.
    ///
    /// First it keeps the registers of the IOMMU, the interrupt controllers and configuration space
    /// from every BAR, whatever protection is chosen later. `ram` is the memory that the box uses.
    pub fn stop(
        token: IommuToken,
        ecam: &[EcamRegion],
        firmware: FirmwareTable,
        ram: Vec<Range<u64>>,
    ) -> Self {
        firmware.reserve_registers(token.platform());
        let bus = Bus::enumerate(token.platform(), ecam);
        guard::quiet_bus(&bus, &firmware, &Options { ram: ram.clone(), ..Options::default() });
        Self { token, bus, firmware, ram }
    }
}
