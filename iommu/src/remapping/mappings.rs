//! Mapping and unmapping, with the rule that an address is free only once no unit has it cached.

use super::driver::UnitDomain;
use super::iova::IovaAllocator;
use super::paging::PageRange;
use crate::{Counters, DomainOptions, Error, Grant};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;
use ringfence_base::{Access, Clock, Pages, Platform};
use ringfence_types::PageSize;

/// Deferred invalidation waits for this many unmaps or this long, as Linux did when Markuze et al.
/// measured it.
const DEFERRED_UNMAPS: usize = 250;
const DEFERRED_TIME: Duration = Duration::from_millis(10);

pub(super) struct Mappings {
    pub(super) units: Vec<Box<dyn UnitDomain>>,
    pub(super) allocator: IovaAllocator,
    /// By device address.
    pub(super) grants: BTreeMap<u64, Grant>,
    pub(super) counters: Counters,
    /// The highest physical address that every unit can reach.
    last_physical: u64,
    forces_snooping: bool,
    options: DomainOptions,
    platform: Platform,
    clock: Clock,
    /// Cleared from the tables, but perhaps still cached.
    stale: Vec<PageRange>,
    stale_since: Duration,
}

impl Grant {
    fn pages(&self) -> PageRange {
        PageRange { addresses: self.iova..self.iova + self.len, page_size: self.page_size }
    }
}

impl Mappings {
    pub(super) fn new(
        units: Vec<Box<dyn UnitDomain>>,
        allocator: IovaAllocator,
        options: DomainOptions,
        platform: Platform,
    ) -> Self {
        Self {
            last_physical: units
                .iter()
                .map(|unit| unit.limits().last_physical)
                .fold(u64::MAX, u64::min),
            forces_snooping: units.iter().all(|unit| unit.limits().forces_snooping),
            units,
            allocator,
            grants: BTreeMap::new(),
            counters: Counters::default(),
            options,
            clock: platform.clock(),
            platform,
            stale: Vec::new(),
            stale_since: Duration::ZERO,
        }
    }

    pub(super) fn map(&mut self, block: &Pages, access: Access) -> Result<u64, Error> {
        let (physical, len) = (block.physical(), block.size() as u64);
        let page_size =
            self.page_size_for(physical, len).ok_or(Error::BadPages { physical, len })?;
        let access = if self.options.read_write { Access::ReadWrite } else { access };
        // Large pages that the devices can read already, as the IOTLB probe's, take seconds to flush.
        let is_same = |it: &Grant| (it.physical, it.len, it.access) == (physical, len, access);
        let is_alias = || page_size > PageSize::Size4K && self.grants.values().any(is_same);
        if access != Access::Write && !self.forces_snooping && !is_alias() {
            // The zeroes may still be in the CPU's caches, and the memory hold what the heap left.
            self.platform.flush(block, 0, block.size());
        }
        // When addresses run out, those that await a deferred invalidation may be enough.
        let iova = self.allocator.allocate(len, page_size, physical).or_else(|_| {
            self.flush_stale()?;
            self.allocator.allocate(len, page_size, physical)
        })?;
        let grant = Grant { iova, physical, len, access, page_size };
        let pages = grant.pages();
        let mapped = self.units.iter_mut().map(|unit| unit.map(&pages, physical, access)).sum();
        match mapped {
            Ok::<u64, _>(invalidations) => self.counters.invalidations += invalidations,
            Err(error) => {
                // Some pages may have been mapped. If revoking them fails too, their addresses stay
                // out of use, and the first failure is still the one to report.
                let _ = self.revoke(pages, false);
                return Err(error);
            }
        }
        self.grants.insert(iova, grant);
        self.counters.maps += 1;
        Ok(iova)
    }

    /// `None` unless the block is whole pages that every unit can address.
    fn page_size_for(&self, physical: u64, len: u64) -> Option<PageSize> {
        let last = physical.checked_add(len.checked_sub(1)?)?;
        let addressable = last <= self.last_physical;
        [PageSize::Size1G, PageSize::Size2M, PageSize::Size4K]
            .into_iter()
            .filter(|size| addressable && *size <= self.options.page_size)
            .find(|size| (physical | len).is_multiple_of(size.bytes() as u64))
    }

    pub(super) fn unmap(&mut self, iova: u64, len: u64) -> Result<(), Error> {
        let grant = self.grants.get(&iova).filter(|grant| grant.len == len);
        let pages = grant.ok_or(Error::NotMapped { iova, len })?.pages();
        self.grants.remove(&iova);
        self.counters.unmaps += 1;
        self.revoke(pages, self.options.deferred)
    }

    /// Clears `pages`, and frees their addresses once they are invalidated. If that is `deferred`
    /// or fails, they wait among the stale ones.
    fn revoke(&mut self, pages: PageRange, deferred: bool) -> Result<(), Error> {
        self.units.iter_mut().try_for_each(|unit| unit.clear(&pages))?;
        let mut outcome = Ok(());
        if !deferred {
            outcome = self.invalidate(Some(&pages.addresses));
            if outcome.is_ok() {
                self.allocator.free(pages.addresses, pages.page_size);
                return outcome;
            }
        }
        if self.stale.is_empty() {
            self.stale_since = self.clock.now();
        }
        self.stale.push(pages);
        outcome.and_then(|()| self.flush_if_due())
    }

    pub(super) fn flush_if_due(&mut self) -> Result<(), Error> {
        let due = match self.stale.len() {
            0 => false,
            DEFERRED_UNMAPS.. => true,
            _ => self.clock.now().saturating_sub(self.stale_since) >= DEFERRED_TIME,
        };
        if due { self.flush_stale() } else { Ok(()) }
    }

    fn flush_stale(&mut self) -> Result<(), Error> {
        if !self.stale.is_empty() {
            self.invalidate(None)?;
        }
        for pages in self.stale.drain(..) {
            self.allocator.free(pages.addresses, pages.page_size);
        }
        Ok(())
    }

    fn invalidate(&mut self, pages: Option<&Range<u64>>) -> Result<(), Error> {
        for unit in &self.units {
            self.counters.invalidations += unit.invalidate(pages)?;
        }
        Ok(())
    }
}
