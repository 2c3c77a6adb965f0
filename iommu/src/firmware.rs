//! Finding out from the ACPI tables which IOMMU a machine has.

use crate::remapping::driver::{Driver, ParsedTable};
use crate::{Error, Options, Topology, amdvi, vtd};
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ringfence_base::Platform;
use ringfence_types::few::SmallMap;
use ringfence_types::{PciAddress, RangeSet};

/// Every kind of IOMMU that can be driven. The first whose table the firmware has is chosen.
const DRIVERS: &[Driver] = &[vtd::DRIVER, amdvi::DRIVER];

/// The table of the one kind of IOMMU that cannot be driven.
const VIRTIO_TABLE: &str = "VIOT";
const FOR_A_VIRTUAL_MACHINE: &str = "Give the virtual machine an Intel IOMMU (in QEMU, -machine q35 \
    -device intel-iommu,intremap=on; in libvirt, <iommu model='intel'/>)";

/// What the CPU says of the machine, which decides the advice where there is no IOMMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MachineKind {
    /// A physical one with an Intel CPU.
    Intel,
    /// A physical one with another vendor's, which is taken for AMD's.
    OtherVendor,
    /// A hypervisor's guest.
    Virtual,
}

/// What firmware says of the machine's IOMMU. A clone is cheap.
#[derive(Clone)]
#[non_exhaustive]
pub struct FirmwareTable(pub(crate) Result<Arc<dyn ParsedTable>, Error>);

impl FirmwareTable {
    /// Asks `find` for each ACPI table that can describe an IOMMU, by its signature. `find`
    /// returns the whole table, unchecked.
    ///
    /// A table that is missing or damaged is no error until [`Iommu::enable`](crate::Iommu::enable)
    /// needs it.
    pub fn read(find: impl FnMut(&str) -> Option<Vec<u8>>) -> Self {
        Self::read_on(MachineKind::Intel, find)
    }

    /// As [`FirmwareTable::read`], with advice that fits `machine` if there is no table.
    pub fn read_on(machine: MachineKind, mut find: impl FnMut(&str) -> Option<Vec<u8>>) -> Self {
        let found =
            DRIVERS.iter().find_map(|driver| Some((driver.parse)(&find(driver.signature)?)));
        Self(found.unwrap_or_else(|| Err(no_iommu(machine, find))))
    }

    /// Whether there is a table, and it gives no cause to refuse the machine. If not, nothing tells
    /// which devices firmware drives.
    #[doc(hidden)]
    pub fn is_usable(&self) -> bool {
        self.0.as_ref().is_ok_and(|table| table.is_usable())
    }

    /// The pages that firmware reserves for devices. Some firmware calls them usable RAM too. Leave
    /// them unused and out of [`Options::ram`], and their owners get them.
    #[doc(hidden)]
    pub fn reserved_memory(&self) -> RangeSet {
        self.0.as_ref().map(|table| table.reserved_memory()).unwrap_or_default()
    }

    /// Keeps the registers of every unit that the table lists from all other claims. Call it
    /// before PCI is scanned. A take-over does it too, whether or not it then succeeds.
    pub fn reserve_registers(&self, platform: &Platform) {
        for (unit, range) in self.0.iter().flat_map(|table| table.register_ranges()) {
            platform.reserve_for_iommu(&unit, range);
        }
    }

    /// The functions that firmware goes on driving, through memory that it reserves for them.
    /// Turning their bus mastering off can hang the machine.
    pub fn driven_by_firmware(
        &self,
        topology: &dyn Topology,
        options: &Options,
    ) -> Vec<PciAddress> {
        let Ok(table) = &self.0 else { return Vec::new() };
        let owners = table
            .reserved_regions(topology, &options.ram)
            .into_iter()
            .map(|(function, _)| function);
        owners.filter(|owner| !options.blocks(*owner)).collect()
    }

    pub(crate) fn nodes(&self, topology: &dyn Topology) -> SmallMap<PciAddress, u32> {
        self.0.as_ref().map(|table| table.nodes(topology)).unwrap_or_default()
    }
}

/// Why there is no IOMMU to drive, and what helps on this kind of machine.
fn no_iommu(machine: MachineKind, mut find: impl FnMut(&str) -> Option<Vec<u8>>) -> Error {
    let Driver { name, signature, firmware_setting, .. } = match machine {
        MachineKind::OtherVendor => amdvi::DRIVER,
        MachineKind::Intel | MachineKind::Virtual => vtd::DRIVER,
    };
    let is_virtio = find(VIRTIO_TABLE).is_some();
    let cause = match machine {
        _ if is_virtio => {
            format!("has a virtio IOMMU ({VIRTIO_TABLE} table), which is not supported")
        }
        MachineKind::Virtual => "offers no IOMMU (it has no DMAR or IVRS table)".into(),
        _ => format!("offers no {name} (it has no {signature} table)"),
    };
    let remedy = match is_virtio || machine == MachineKind::Virtual {
        true => FOR_A_VIRTUAL_MACHINE.into(),
        false => format!(
            "Turn on {firmware_setting} in the firmware's settings and power-cycle the machine"
        ),
    };
    Error::Backend(format!(
        "this machine {cause}, so no card can be confined. {remedy}. Or forward without isolation: \
         boot with protection=off, or put protection = \"off\" at the top of ringfence.toml"
    ))
}
