//! All the VT-d units of a machine, taken over together.

use super::coverage::Coverage;
use super::domain::VtdDomain;
use super::plan::{NO_REMAPPING_OFFERED, interrupts_unconfined};
use super::unit::Unit;
use super::{Dmar, Plan};
use crate::remapping::driver::{UnitDomain, Units};
use crate::text::list;
use crate::{DmaFault, Error, Polled, Topology};
use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use ringfence_base::IommuToken;
use ringfence_types::{PciAddress, RangeSet};

pub(super) struct VtdUnits {
    plan: Plan,
    /// In the plan's order.
    units: Vec<Arc<Unit>>,
    coverage: Coverage,
    /// The functions whose requests pass no unit.
    uncovered: Vec<PciAddress>,
    /// How many fault records firmware had left unread.
    old_faults: usize,
}

impl VtdUnits {
    pub(super) fn open(
        token: &IommuToken,
        dmar: &Dmar,
        topology: &dyn Topology,
        ram: &[Range<u64>],
    ) -> Result<Self, Error> {
        let plan = Plan::new(dmar, ram)?;
        let (width, remap) = (dmar.host_address_width, plan.offers_interrupt_remapping);
        let units = plan.units.iter().map(|unit| Unit::new(token, unit, width, remap));
        let units = units.map(|unit| unit.map(Arc::new)).collect::<Result<_, _>>()?;
        let coverage = Coverage::new(&plan.units, topology);
        let mut uncovered = topology.functions();
        uncovered.retain(|function| coverage.unit_of(*function).is_none());
        Ok(Self { plan, units, coverage, uncovered, old_faults: 0 })
    }
}

impl Units for VtdUnits {
    fn count(&self) -> usize {
        self.units.len()
    }

    fn unit_of(&self, function: PciAddress) -> Option<usize> {
        self.coverage.unit_of(function)
    }

    fn admit(&self, port: PciAddress, bits: u8) -> Result<usize, Error> {
        let index = self.unit_of(port).ok_or(Error::Uncovered { port })?;
        let width = self.address_width(index);
        if width < bits {
            return Err(Error::TooNarrow { port, unit: self.units[index].base(), bits, width });
        }
        Ok(index)
    }

    fn address_width(&self, unit: usize) -> u8 {
        self.units[unit].capabilities().widest()
    }

    fn address_holes(&self) -> Vec<Range<u64>> {
        let sound = self.plan.rmrrs.iter().filter(|rmrr| rmrr.region.flaw.is_none());
        sound.map(|rmrr| rmrr.region.range.half_open()).collect()
    }

    fn new_domain(
        &self,
        unit: usize,
        bits: u8,
        identity: &RangeSet,
    ) -> Result<Box<dyn UnitDomain>, Error> {
        Ok(Box::new(VtdDomain::new(&self.units[unit], bits, identity)?))
    }

    fn start(
        &mut self,
        token: &IommuToken,
        verify_domains: &dyn Fn() -> Result<(), Error>,
    ) -> Result<(), Error> {
        // Some X58 boards hang unless every queue runs before any unit is invalidated (iommu.c,
        // `init_dmars`).
        for unit in &self.units {
            self.old_faults += unit.start_queue(token)?;
        }
        self.units.iter().try_for_each(|unit| unit.install_tables())?;
        self.units.iter().try_for_each(|unit| unit.start_translating())?;
        let verified = self.units.iter().try_for_each(|unit| unit.verify());
        if let Err(tampered) = verified.and_then(|()| verify_domains()) {
            return self.kill().and(Err(tampered));
        }
        self.units.iter().try_for_each(|unit| unit.registers.stop_protecting())
    }

    fn take_faults(&self, unit: usize, limit: usize, report: &mut dyn FnMut(DmaFault)) -> Polled {
        self.units[unit].take_faults(self.plan.units[unit].segment, limit, report)
    }

    fn kill(&self) -> Result<(), Error> {
        let mut outcome = Ok(());
        for unit in &self.units {
            outcome = outcome.and(unit.kill());
        }
        outcome
    }

    fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (unit, planned) in self.units.iter().zip(&self.plan.units) {
            let name = unit.name();
            lines.push(format!("{name} serves {}: {}", planned.serves(), unit.describe()));
            lines.extend(unit.inherited.describe().map(|states| format!("{name}: {states}")));
        }
        if self.old_faults > 0 {
            lines.push(format!("fault records from before boot, now cleared: {}", self.old_faults));
        }
        lines
    }

    fn weaknesses(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for unit in &self.units {
            let name = unit.name();
            if !unit.capabilities().remaps_interrupts() {
                lines.push(interrupts_unconfined(&format!("{name} has no interrupt remapping")));
            } else if !unit.remaps_interrupts {
                lines.push(interrupts_unconfined(NO_REMAPPING_OFFERED));
            }
            if unit.inherited.needs_pause {
                lines.push(format!(
                    "{name} had to pause translation to leave the firmware's scalable mode: in \
                     that gap only protected memory regions blocked DMA"
                ));
            }
        }
        lines.extend(self.plan.flaws());
        if !self.uncovered.is_empty() {
            let uncovered = list(&self.uncovered);
            lines.push(format!("no VT-d unit covers {uncovered}: DMA from there is not confined"));
        }
        lines
    }
}
