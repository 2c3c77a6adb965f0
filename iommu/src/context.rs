//! The root and context tables of one unit, which lead from a source id to a domain.

use crate::Error;
use crate::few::Few;
use crate::paging::PageTables;
use crate::table::{Table, TableMemory};
use ringfence_types::PciAddress;

// iommu.h, context_set_*. The translation type stays 00, under which a device cannot claim that an
// address is already translated.
const PRESENT: u64 = 1 << 0;
const DOMAIN_SHIFT: u32 = 8;
/// The address width field counts levels from here.
const FEWEST_LEVELS: u8 = 2;

pub(crate) struct ContextTables {
    memory: TableMemory,
    root: Table,
    buses: Few<u8, Table>,
}

/// The low word of entry `index`. Root and context entries have two words each.
fn low_word(index: u8) -> usize {
    2 * usize::from(index)
}

impl ContextTables {
    /// Tables that deny every device.
    pub(crate) fn new(memory: &TableMemory) -> Result<Self, Error> {
        Ok(Self { root: memory.published_table()?, memory: memory.clone(), buses: Few::new() })
    }

    pub(crate) fn physical(&self) -> u64 {
        self.root.physical()
    }

    /// Fills the entry of `device`, which must be absent.
    pub(crate) fn set(
        &mut self,
        device: PciAddress,
        domain: u16,
        tables: &PageTables,
    ) -> Result<(), Error> {
        let [bus, slot] = device.requester_id().to_be_bytes();
        let (table, is_new) = match self.buses.get_mut(bus) {
            Some(table) => (table, false),
            None => (self.buses.get_or_insert(bus, self.memory.table()?), true),
        };
        let width = u64::from(tables.levels() - FEWEST_LEVELS);
        table.set(low_word(slot) + 1, u64::from(domain) << DOMAIN_SHIFT | width);
        table.set(low_word(slot), tables.physical() | PRESENT);
        table.publish(&self.memory);
        if is_new {
            self.root.set(low_word(bus), table.physical() | PRESENT);
            self.root.publish(&self.memory);
        }
        Ok(())
    }

    pub(crate) fn clear(&mut self, device: PciAddress) {
        let [bus, slot] = device.requester_id().to_be_bytes();
        if let Some(table) = self.buses.get_mut(bus) {
            table.set(low_word(slot), 0);
            table.set(low_word(slot) + 1, 0);
            table.publish(&self.memory);
        }
    }

    pub(crate) fn is_intact(&self) -> bool {
        self.root.is_intact() && self.buses.values().all(Table::is_intact)
    }
}
