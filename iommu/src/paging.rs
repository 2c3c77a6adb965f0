//! Second-level page tables.
//!
//! The shape of the tree is kept in ordinary memory and never read back from the tables. A table
//! is never freed and a large page never split: callers keep each address to one page size.

use crate::few::Few;
use crate::table::{Table, TableMemory, WORDS};
use crate::{Error, PAGE};
use core::ops::Range;
use ringfence_base::Access;
use ringfence_types::PageSize;

// iommu.h, DMA_PTE_*.
const READ: u64 = 1 << 0;
const WRITE: u64 = 1 << 1;
const LARGE_PAGE: u64 = 1 << 7;
const FORCE_SNOOP: u64 = 1 << 11;

/// The address bits that tables of `levels` levels translate.
pub(crate) const fn width_of(levels: u8) -> u8 {
    (PAGE.ilog2() + WORDS.ilog2() * levels as u32) as u8
}

/// Consecutive pages of one size.
pub(crate) struct Run {
    pub(crate) addresses: Range<u64>,
    pub(crate) page_size: PageSize,
}

/// Where a run leads, and what a device may do there.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) physical: u64,
    pub(crate) access: Access,
    pub(crate) force_snoop: bool,
}

impl Target {
    fn entry(self, offset: u64, page_size: PageSize) -> u64 {
        let permission = match self.access {
            Access::Read => READ,
            Access::Write => WRITE,
            Access::ReadWrite => READ | WRITE,
        };
        let large = if page_size == PageSize::Size4K { 0 } else { LARGE_PAGE };
        let snoop = if self.force_snoop { FORCE_SNOOP } else { 0 };
        (self.physical + offset) | permission | large | snoop
    }
}

/// The translations of one domain on one unit.
pub(crate) struct PageTables {
    memory: TableMemory,
    levels: u8,
    top: Node,
}

impl PageTables {
    pub(crate) fn new(memory: &TableMemory, levels: u8) -> Result<Self, Error> {
        Ok(Self { top: Node::new(memory.published_table()?), memory: memory.clone(), levels })
    }

    pub(crate) fn physical(&self) -> u64 {
        self.top.table.physical()
    }

    pub(crate) fn levels(&self) -> u8 {
        self.levels
    }

    /// Points `run` at `target`, or at nothing, and publishes the change. Only mapping can fail,
    /// and may leave part of the run mapped.
    pub(crate) fn set(&mut self, run: &Run, target: Option<Target>) -> Result<(), Error> {
        let change = Change { memory: &self.memory, run, target };
        self.top.apply(&change, self.levels, run.addresses.clone())
    }

    /// Maps `range` to itself for reading and writing, with 4 KiB pages at any ragged edge.
    pub(crate) fn map_identity(&mut self, range: &Range<u64>, large: bool) -> Result<(), Error> {
        let size = PageSize::Size2M.bytes() as u64;
        let mut middle = range.start.next_multiple_of(size)..range.end - range.end % size;
        if !large || middle.is_empty() {
            middle = range.end..range.end;
        }
        let runs = [
            Run { addresses: range.start..middle.start, page_size: PageSize::Size4K },
            Run { addresses: middle.end..range.end, page_size: PageSize::Size4K },
            Run { addresses: middle, page_size: PageSize::Size2M },
        ];
        runs.iter().try_for_each(|run| {
            let physical = run.addresses.start;
            self.set(run, Some(Target { physical, access: Access::ReadWrite, force_snoop: false }))
        })
    }

    pub(crate) fn is_intact(&self) -> bool {
        self.top.is_intact()
    }
}

struct Change<'a> {
    memory: &'a TableMemory,
    run: &'a Run,
    target: Option<Target>,
}

struct Node {
    table: Table,
    children: Few<usize, Node>,
}

impl Node {
    fn new(table: Table) -> Self {
        Self { table, children: Few::new() }
    }

    /// Applies the part of `change` that falls in `addresses`, all of which this table covers.
    fn apply(&mut self, change: &Change, level: u8, addresses: Range<u64>) -> Result<(), Error> {
        let stride = 1u64 << width_of(level - 1);
        let mut start = addresses.start;
        let mut outcome = Ok(());
        while start < addresses.end && outcome.is_ok() {
            let index = (start / stride) as usize % WORDS;
            let end = (start + 1).next_multiple_of(stride).min(addresses.end);
            let Run { addresses: whole, page_size } = change.run;
            if stride == page_size.bytes() as u64 {
                let entry = change.target.map(|to| to.entry(start - whole.start, *page_size));
                self.table.set(index, entry.unwrap_or(0));
            } else {
                outcome = self.descend(change, level - 1, index, start..end);
            }
            start = end;
        }
        self.table.publish(change.memory);
        outcome
    }

    fn descend(
        &mut self,
        change: &Change,
        level: u8,
        index: usize,
        addresses: Range<u64>,
    ) -> Result<(), Error> {
        if let Some(child) = self.children.get_mut(index) {
            return child.apply(change, level, addresses);
        }
        if change.target.is_none() {
            return Ok(());
        }
        // The child is complete and published before the unit can follow a pointer to it.
        let child = self.children.get_or_insert(index, Self::new(change.memory.table()?));
        let outcome = child.apply(change, level, addresses);
        self.table.set(index, child.table.physical() | READ | WRITE);
        outcome
    }

    fn is_intact(&self) -> bool {
        self.table.is_intact() && self.children.values().all(Self::is_intact)
    }
}
