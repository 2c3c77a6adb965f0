//! The driver for Intel VT-d.
//!
//! Only the DMAR table is public, for tools that judge a machine without booting it:
//! [`Dmar::parse`] reads the table, and [`Plan`] says what the box would make of it.
//!
//! Register and descriptor layouts were checked against Linux 6.12; a file name in a comment is
//! in its `drivers/iommu/intel`.

mod context;
mod coverage;
mod dmar;
mod domain;
mod entry;
mod plan;
mod scope;
mod unit;
mod units;

pub use dmar::{Dmar, DmarError, Scope, Structure, StructureBody};
pub use plan::Plan;
pub(crate) use unit::fault_cause;

use crate::remapping::driver::{Driver, ParsedTable, Units};
use crate::remapping::reserved::{ReservedRegions, sound_memory};
use crate::{Error, Topology};
use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use coverage::Coverage;
use plan::{PlannedUnit, Rmrr, unit_name};
use ringfence_base::IommuToken;
use ringfence_types::few::{SmallMap, small_map};
use ringfence_types::{PciAddress, RangeSet};
use unit::{Registers, TRANSLATION};
use units::VtdUnits;

pub(crate) const DRIVER: Driver = Driver {
    name: "VT-d",
    signature: "DMAR",
    firmware_setting: "\"VT-d\", \"Intel VT for Directed I/O\" or \"Virtualization Technology\"",
    parse: |bytes| match Dmar::parse_leniently(bytes) {
        Ok((dmar, damage)) => Ok(Arc::new(VtdTable { dmar, damage })),
        Err(error) => Err(Error::Backend(error.to_string())),
    },
};

/// A DMAR table, and what was wrong with it.
pub(crate) struct VtdTable {
    dmar: Dmar,
    damage: Vec<String>,
}

impl From<&Dmar> for VtdTable {
    fn from(dmar: &Dmar) -> Self {
        Self { dmar: dmar.clone(), damage: Vec::new() }
    }
}

impl ParsedTable for VtdTable {
    fn is_usable(&self) -> bool {
        Plan::new(&self.dmar, &[]).is_ok()
    }

    fn reserved_memory(&self) -> RangeSet {
        sound_memory(Rmrr::all(&self.dmar, &[]).iter().map(|rmrr| &rmrr.region))
    }

    fn register_ranges(&self) -> Vec<(String, Range<u64>)> {
        let named = |PlannedUnit { base, register_len, .. }| {
            (unit_name(base), base..base.saturating_add(register_len as u64))
        };
        PlannedUnit::all(&self.dmar).map(named).collect()
    }

    fn reserved_regions(
        &self,
        topology: &dyn Topology,
        ram: &[Range<u64>],
    ) -> SmallMap<PciAddress, ReservedRegions> {
        let functions = topology.functions();
        let mut by_owner = SmallMap::<PciAddress, ReservedRegions>::new();
        for rmrr in Rmrr::all(&self.dmar, ram) {
            let scopes = rmrr.owners.iter().filter_map(|path| path.resolve(topology));
            for owner in scopes.flat_map(|scope| scope.present(&functions)) {
                by_owner.entry(owner).or_default().push(rmrr.region);
            }
        }
        by_owner
    }

    fn nodes(&self, topology: &dyn Topology) -> SmallMap<PciAddress, u32> {
        let units: Vec<_> = PlannedUnit::all(&self.dmar).collect();
        let coverage = Coverage::new(&units, topology);
        let with_node = |function| Some((function, units[coverage.unit_of(function)?].node?));
        small_map(topology.functions().into_iter().filter_map(with_node))
    }

    fn open(
        &self,
        token: &IommuToken,
        topology: &dyn Topology,
        ram: &[Range<u64>],
    ) -> Result<Box<dyn Units>, Error> {
        Ok(Box::new(VtdUnits::open(token, &self.dmar, self.damage.clone(), topology, ram)?))
    }

    /// Units that the table misplaces are passed over.
    fn disable(&self, token: &IommuToken) -> Result<(), Error> {
        // The box drives nothing behind a graphics unit, and some hang when translation is turned
        // off (iommu.c, `quirk_igfx_skip_te_disable`).
        let units = PlannedUnit::all(&self.dmar).filter(|unit| !unit.is_for_graphics());
        for unit in
            units.filter_map(|planned| Registers::open(token, &planned, Arc::default()).ok())
        {
            unit.switch(TRANSLATION, false)?;
            unit.stop_protecting()?;
        }
        Ok(())
    }
}
