//! The root and context tables of one unit, which lead from a source id to a domain.

use super::entry::SecondLevel;
use crate::Error;
use crate::remapping::paging::PageTables;
use crate::remapping::table::{Table, TableMemory};
use ringfence_types::PciAddress;
use ringfence_types::few::{Entry, SmallMap};

// iommu.h, context_set_*. The translation type stays 00, under which a device cannot claim that an
// address is already translated.
const PRESENT: u64 = 1 << 0;
/// Fault processing disable. It counts even in an entry that is absent.
const NO_FAULT_RECORDS: u64 = 1 << 1;
const DOMAIN_SHIFT: u32 = 8;
/// The address width field counts levels from here.
const FEWEST_LEVELS: u8 = 2;

pub(super) struct ContextTables {
    memory: TableMemory,
    root: Table,
    buses: SmallMap<u8, Table>,
}

/// The low word of entry `index`. Root and context entries have two words each.
fn low_word(index: u8) -> usize {
    2 * usize::from(index)
}

impl ContextTables {
    /// Tables that deny every device.
    pub(super) fn new(memory: &TableMemory) -> Result<Self, Error> {
        Ok(Self { root: memory.published_table()?, memory: memory.clone(), buses: SmallMap::new() })
    }

    pub(super) fn physical(&self) -> u64 {
        self.root.physical()
    }

    /// Fills the entry of `device`, which must be absent.
    pub(super) fn set(
        &mut self,
        device: PciAddress,
        domain: u16,
        tables: &PageTables<SecondLevel>,
    ) -> Result<(), Error> {
        let width = u64::from(tables.levels() - FEWEST_LEVELS);
        self.change(device, |table, low| {
            // The present bit is in the low word, so that is written last.
            table.set(low + 1, u64::from(domain) << DOMAIN_SHIFT | width);
            table.set(low, tables.physical() | PRESENT);
        })
    }

    /// Makes the entry of `device` absent. The unit may read its halves at different times, so the
    /// rest stays until it has been invalidated (iommu.c, `domain_context_clear_one`).
    pub(super) fn withdraw(&mut self, device: PciAddress) -> Result<(), Error> {
        self.change(device, |table, low| table.set(low, table.get(low) & !PRESENT))
    }

    /// Zeroes an entry that has been withdrawn and invalidated.
    pub(super) fn clear(&mut self, device: PciAddress) -> Result<(), Error> {
        self.change(device, |table, low| [low, low + 1].into_iter().for_each(|at| table.set(at, 0)))
    }

    /// Has the requests of `device` blocked without a record. What it reaches does not change.
    pub(super) fn mute(&mut self, device: PciAddress) -> Result<(), Error> {
        self.change(device, |table, low| table.set(low, table.get(low) | NO_FAULT_RECORDS))
    }

    /// Gives `write` the table of `device` and the index of its low word, and publishes the result.
    fn change(
        &mut self,
        device: PciAddress,
        write: impl FnOnce(&mut Table, usize),
    ) -> Result<(), Error> {
        let [bus, slot] = device.requester_id().to_be_bytes();
        let (table, is_new) = match self.buses.entry(bus) {
            Entry::Occupied(table) => (table.into_mut(), false),
            Entry::Vacant(place) => (place.insert(self.memory.table()?), true),
        };
        write(table, low_word(slot));
        table.publish(&self.memory);
        if is_new {
            self.root.set(low_word(bus), table.physical() | PRESENT);
            self.root.publish(&self.memory);
        }
        Ok(())
    }

    pub(super) fn is_intact(&self) -> bool {
        self.root.is_intact() && self.buses.values().all(Table::is_intact)
    }
}
