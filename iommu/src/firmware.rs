//! Finding out from the ACPI tables which IOMMU a machine has.

use crate::remapping::driver::{Driver, ParsedTable};
use crate::{Error, Options, Topology, vtd};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ringfence_base::Platform;
use ringfence_types::PciAddress;

/// Every kind of IOMMU that can be driven. The first whose table the firmware has is chosen.
const DRIVERS: &[Driver] = &[vtd::DRIVER];

/// The tables of IOMMUs that cannot be driven, each with what to call it and what to do about it.
const UNSUPPORTED: [(&str, &str, &str); 2] = [
    ("IVRS", "an AMD IOMMU", "Use a machine with Intel VT-d"),
    ("VIOT", "a virtio IOMMU", "Give the virtual machine an Intel one (in QEMU, intel-iommu)"),
];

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
    pub fn read(mut find: impl FnMut(&str) -> Option<Vec<u8>>) -> Self {
        let found =
            DRIVERS.iter().find_map(|driver| Some((driver.parse)(&find(driver.signature)?)));
        Self(found.unwrap_or_else(|| Err(no_iommu(find))))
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
        let owners = table.reserved_regions(topology, &options.ram).into_keys();
        owners.filter(|owner| !options.blocks(*owner)).collect()
    }

    pub(crate) fn nodes(&self, topology: &dyn Topology) -> BTreeMap<PciAddress, u32> {
        self.0.as_ref().map(|table| table.nodes(topology)).unwrap_or_default()
    }
}

/// Why there is no IOMMU to drive. No firmware setting helps a machine that has another kind.
fn no_iommu(mut find: impl FnMut(&str) -> Option<Vec<u8>>) -> Error {
    if let Some((table, kind, remedy)) =
        UNSUPPORTED.iter().find(|(table, ..)| find(table).is_some())
    {
        return Error::Backend(format!(
            "this machine has {kind} ({table} table), which is not supported, so no card can be \
             confined. {remedy}, or boot with protection=off to forward without isolation"
        ));
    }
    let any = |words: fn(&Driver) -> &'static str| {
        DRIVERS.iter().map(words).collect::<Vec<_>>().join(" or ")
    };
    Error::Backend(format!(
        "this machine offers no {} (it has no {} table), so no card can be confined. Turn on {} in \
         the firmware's settings, or boot with protection=off to forward without isolation",
        any(|driver| driver.name),
        any(|driver| driver.signature),
        any(|driver| driver.firmware_setting),
    ))
}
