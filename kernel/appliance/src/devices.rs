//! The machine's devices, from the moment that they are stopped until the box is put together.

use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};
use ringfence_base::{IommuToken, Mmio, Platform};
use ringfence_drivers::pci::{Bus, ChipsetMask, EcamRegion, Function};
use ringfence_iommu::{FirmwareTable, Options, Topology};
use ringfence_types::PciAddress;

/// The scanned PCI bus with its masters stopped, and the right to program the IOMMU.
/// [`Appliance::new`](crate::Appliance::new) takes it.
#[non_exhaustive]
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
        Self::stop_on(token, |platform| Bus::enumerate(platform, ecam), firmware, ram)
    }

    /// As [`Devices::stop`], on a machine without an MCFG table. `ports` are PCI's eight I/O ports.
    #[doc(hidden)]
    pub fn stop_by_ports(
        token: IommuToken,
        ports: Mmio,
        firmware: FirmwareTable,
        ram: Vec<Range<u64>>,
    ) -> Self {
        Self::stop_on(token, |platform| Bus::enumerate_by_ports(platform, ports), firmware, ram)
    }

    fn stop_on(
        token: IommuToken,
        scan: impl FnOnce(&Platform) -> Bus,
        firmware: FirmwareTable,
        ram: Vec<Range<u64>>,
    ) -> Self {
        firmware.reserve_registers(token.platform());
        let bus = scan(token.platform());
        stop_bus_masters(&bus, &firmware, &Options { ram: ram.clone(), ..Options::default() });
        Self { token, bus, firmware, ram }
    }
}

/// Stops every bus master but those that firmware still drives. The box's own ports are stopped
/// even if firmware reserves memory for them, since a boot ROM's rings lie outside that memory.
pub(crate) fn stop_bus_masters(
    bus: &Bus,
    firmware: &FirmwareTable,
    options: &Options,
) -> Vec<ChipsetMask> {
    let masks = bus.mask_chipset_errors();
    bus.stop_bus_masters(&firmware.driven_by_firmware(&BusTopology(bus), options));
    let ports = options.ports.iter().filter_map(|&port| bus.function(port));
    ports.for_each(Function::disable_bus_master);
    masks
}

/// The bus as the IOMMU needs to know it.
pub(crate) struct BusTopology<'a>(pub(crate) &'a Bus);

impl Topology for BusTopology<'_> {
    fn functions(&self) -> Vec<PciAddress> {
        self.0.functions().iter().map(Function::address).collect()
    }

    fn buses_behind(&self, bridge: PciAddress) -> Option<RangeInclusive<u8>> {
        self.0.function(bridge)?.buses()
    }
}
