//! Finding the unit of a function: the narrowest scope that names it, or else its segment's catch-all.

use super::Dmar;
use super::plan::PlannedUnit;
use super::scope::ResolvedScope;
use crate::Topology;
use alloc::vec::Vec;
use ringfence_types::PciAddress;

/// Which unit translates for which function. A unit is named by its index in the plan.
pub(super) struct Coverage {
    listed: Vec<(ResolvedScope, usize)>,
    catch_alls: Vec<(u16, usize)>,
}

impl Coverage {
    pub(super) fn new(units: &[PlannedUnit], topology: &dyn Topology) -> Self {
        let mut coverage = Self { listed: Vec::new(), catch_alls: Vec::new() };
        for (index, unit) in units.iter().enumerate() {
            let devices = unit.devices.iter().filter_map(|path| path.resolve(topology));
            coverage.listed.extend(devices.map(|devices| (devices, index)));
            coverage.catch_alls.extend(unit.catch_all.then_some((unit.segment, index)));
        }
        coverage
    }

    pub(super) fn unit_of(&self, function: PciAddress) -> Option<usize> {
        let claims = self
            .listed
            .iter()
            .filter_map(|(set, unit)| Some((set.breadth_covering(function)?, unit)));
        claims.min().map(|(_, unit)| *unit).or_else(|| {
            let catch_all =
                self.catch_alls.iter().find(|(segment, _)| *segment == function.segment);
            catch_all.map(|(_, unit)| *unit)
        })
    }
}

impl Dmar {
    /// The NUMA node of the unit that serves `function`, where the table says.
    pub fn node_of(&self, function: PciAddress, topology: &dyn Topology) -> Option<u32> {
        let units: Vec<_> = PlannedUnit::all(self).collect();
        units[Coverage::new(&units, topology).unit_of(function)?].node
    }
}
