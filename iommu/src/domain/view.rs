//! A domain as one unit sees it.

use crate::Error;
use crate::paging::{PageTables, Run, Target};
use crate::ranges::RangeSet;
use crate::unit::Unit;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use ringfence_base::Access;
use ringfence_types::PciAddress;

/// Units differ in depth, coherence and snoop control, so each has its own copy of the tables.
///
/// Methods that return a number return how many invalidations they took.
pub(crate) struct View {
    pub(crate) unit: Arc<Unit>,
    pub(super) devices: Vec<PciAddress>,
    id: u16,
    tables: PageTables,
    /// Whether the unit may hold anything of the domain in its caches.
    in_use: bool,
}

impl View {
    /// Tables for `devices` that translate at least `bits` bits and map `reserved` to itself.
    pub(crate) fn new(
        unit: &Arc<Unit>,
        devices: Vec<PciAddress>,
        bits: u8,
        reserved: &RangeSet,
    ) -> Result<Self, Error> {
        let end = reserved.iter().last().map_or(0, |range| range.end);
        let (id, mut tables) = unit.new_domain(bits.max(end.next_power_of_two().ilog2() as u8))?;
        for range in reserved.iter() {
            tables.map_identity(range, unit.can().has_2m_pages())?;
        }
        Ok(Self { unit: unit.clone(), devices, id, tables, in_use: false })
    }

    /// The address bits that it translates.
    pub(super) fn width(&self) -> u8 {
        self.unit.can().width(self.tables.levels())
    }

    pub(crate) fn is_attached(&self, device: PciAddress) -> bool {
        self.unit.domain_of(device) == Some(self.id)
    }

    pub(crate) fn is_intact(&self) -> bool {
        self.tables.is_intact()
    }

    /// Attaches every device while our tables are not yet in force.
    pub(crate) fn attach_early(&mut self) -> Result<(), Error> {
        self.in_use = true;
        self.devices.iter().try_for_each(|one| self.unit.attach_early(*one, self.id, &self.tables))
    }

    pub(super) fn attach(&mut self, device: PciAddress) -> Result<u64, Error> {
        self.in_use = true;
        self.unit.attach(device, self.id, &self.tables)
    }

    pub(super) fn detach(&mut self, device: PciAddress) -> Result<u64, Error> {
        let invalidations = self.unit.detach(device, self.id)?;
        self.in_use = self.devices.iter().any(|other| self.is_attached(*other));
        Ok(invalidations)
    }

    pub(super) fn map(&mut self, run: &Run, physical: u64, access: Access) -> Result<u64, Error> {
        let force_snoop = self.unit.can().forces_snooping();
        self.tables.set(run, Some(Target { physical, access, force_snoop }))?;
        if self.in_use { self.unit.mapped(self.id, &run.addresses) } else { Ok(0) }
    }

    /// Clears the entries of `run`. The unit may go on using them until they are invalidated.
    pub(super) fn clear(&mut self, run: &Run) -> Result<(), Error> {
        self.tables.set(run, None)
    }

    /// Invalidates cleared `pages`, or the whole domain.
    pub(super) fn invalidate(&self, pages: Option<&Range<u64>>) -> Result<u64, Error> {
        if self.in_use { self.unit.unmapped(self.id, pages) } else { Ok(0) }
    }
}
