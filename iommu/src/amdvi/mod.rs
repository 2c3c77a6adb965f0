//! The driver for AMD-Vi.
//!
//! Only the IVRS table is public, for tools that judge a machine without booting it:
//! [`Ivrs::parse`] reads the table, and [`Plan`] says what the box would make of it.
//!
//! Layouts were checked against Linux 6.12 and Xen. A file name in a comment is in Linux's
//! `drivers/iommu/amd`, but for `iommu-defs.h`, which is in Xen's `drivers/passthrough/amd`.

mod coverage;
mod device_table;
mod domain;
mod entry;
mod ivrs;
mod plan;
mod unit;
mod units;

pub use ivrs::{Block, BlockBody, Entry, EntryBody, Ivrs, IvrsError};
pub use plan::Plan;

use crate::remapping::driver::{Driver, ParsedTable, Units};
use crate::remapping::reserved::{ReservedRegions, sound_memory};
use crate::{Error, Topology};
use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use plan::{Ivmd, REGISTER_LEN, unit_name};
use ringfence_base::IommuToken;
use ringfence_types::few::SmallMap;
use ringfence_types::{PciAddress, RangeSet};
use unit::Registers;
use units::AmdUnits;

pub(crate) const DRIVER: Driver = Driver {
    name: "AMD-Vi",
    signature: "IVRS",
    firmware_setting: "\"IOMMU\" (often under AMD CBS and NBIO; \"Auto\" may leave it off) or \"AMD-Vi\"",
    parse: |bytes| match Ivrs::parse(bytes) {
        Ok(ivrs) => Ok(Arc::new(ivrs)),
        Err(error) => Err(Error::Backend(error.to_string())),
    },
};

/// The base of every unit that `ivrs` lists, whether or not it is sound.
fn bases(ivrs: &Ivrs) -> Vec<u64> {
    let mut bases = Vec::new();
    for block in &ivrs.blocks {
        match block.body {
            BlockBody::Ivhd { base, .. } if !bases.contains(&base) => bases.push(base),
            _ => {}
        }
    }
    bases
}

/// The ids of devices that make DMA and are no PCI functions, such as a security processor.
fn acpi_devices(ivrs: &Ivrs) -> Vec<PciAddress> {
    let mut devices = Vec::new();
    for block in &ivrs.blocks {
        if let BlockBody::Ivhd { segment, entries, .. } = &block.body {
            let named = entries.iter().filter(|entry| entry.kind == ivrs::ACPI_DEVICE);
            devices.extend(named.map(|it| PciAddress::from_requester_id(*segment, it.device_id)));
        }
    }
    devices
}

impl ParsedTable for Ivrs {
    fn is_usable(&self) -> bool {
        Plan::new(self, &[]).is_ok()
    }

    fn reserved_memory(&self) -> RangeSet {
        sound_memory(Ivmd::all(self, &[]).iter().map(|ivmd| &ivmd.region))
    }

    fn register_ranges(&self) -> Vec<(String, Range<u64>)> {
        let named = |base: u64| (unit_name(base), base..base.saturating_add(REGISTER_LEN));
        bases(self).into_iter().map(named).collect()
    }

    fn reserved_regions(
        &self,
        topology: &dyn Topology,
        ram: &[Range<u64>],
    ) -> SmallMap<PciAddress, ReservedRegions> {
        let (mut functions, plan) = (topology.functions(), Plan::new(self, ram).ok());
        for device in acpi_devices(self) {
            if !functions.contains(&device) {
                functions.push(device);
            }
        }
        // Functions that share an alias share its entry too, so each gets what any of them owns.
        // Firmware may also name the alias itself.
        let carried = |function: PciAddress| {
            let alias = plan.as_ref().and_then(|plan| plan.route(function)?.1);
            alias.map_or(function, |id| PciAddress::from_requester_id(function.segment, id))
        };
        let functions: Vec<_> = functions.into_iter().map(|it| (it, carried(it))).collect();
        let mut by_owner = SmallMap::<PciAddress, ReservedRegions>::new();
        for Ivmd { region, owners } in Ivmd::all(self, ram) {
            let named =
                functions.iter().filter(|(own, id)| owners.contains(*own) || owners.contains(*id));
            let ids: Vec<_> = named.map(|(_, id)| *id).collect();
            for (function, _) in functions.iter().filter(|(_, id)| ids.contains(id)) {
                by_owner.entry(*function).or_default().push(region);
            }
        }
        by_owner
    }

    /// The table gives no nodes. Only ACPI's bytecode does, which the box does not run.
    fn nodes(&self, _: &dyn Topology) -> SmallMap<PciAddress, u32> {
        SmallMap::new()
    }

    fn open(
        &self,
        token: &IommuToken,
        topology: &dyn Topology,
        ram: &[Range<u64>],
    ) -> Result<Box<dyn Units>, Error> {
        Ok(Box::new(AmdUnits::open(token, Plan::new(self, ram)?, topology)?))
    }

    /// Units that the table misplaces are passed over.
    fn disable(&self, token: &IommuToken) -> Result<(), Error> {
        let sound =
            bases(self).into_iter().filter(|base| *base != 0 && base.is_multiple_of(REGISTER_LEN));
        let mut units = sound.filter_map(|base| Registers::open(token, base, Arc::default()).ok());
        units.try_for_each(|unit| unit.disable())
    }
}
