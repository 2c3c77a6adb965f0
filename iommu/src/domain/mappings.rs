//! Mapping and unmapping, with the rule that an address is free only once no unit has it cached.

use super::{Counters, DomainOptions, Grant, View};
use crate::Error;
use crate::iova::Addresses;
use crate::paging::Run;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;
use ringfence_base::{Access, Clock};
use ringfence_types::PageSize;

/// Deferred invalidation waits for this many unmaps or this long, as Linux did when Markuze et al.
/// measured it.
const DEFERRED_UNMAPS: usize = 250;
const DEFERRED_TIME: Duration = Duration::from_millis(10);

pub(super) struct Mappings {
    pub(super) views: Vec<View>,
    pub(super) addresses: Addresses,
    /// By device address.
    pub(super) grants: BTreeMap<u64, Grant>,
    pub(super) counters: Counters,
    options: DomainOptions,
    clock: Clock,
    /// Cleared from the tables, but perhaps still cached.
    stale: Vec<Run>,
    stale_since: Duration,
}

impl Grant {
    fn run(&self) -> Run {
        Run { addresses: self.iova..self.iova + self.len, page_size: self.page_size }
    }
}

impl Mappings {
    pub(super) fn new(
        views: Vec<View>,
        addresses: Addresses,
        options: DomainOptions,
        clock: Clock,
    ) -> Self {
        Self {
            views,
            addresses,
            grants: BTreeMap::new(),
            counters: Counters::default(),
            options,
            clock,
            stale: Vec::new(),
            stale_since: Duration::ZERO,
        }
    }

    pub(super) fn map(&mut self, physical: u64, len: u64, access: Access) -> Result<u64, Error> {
        let page_size =
            self.page_size_for(physical, len).ok_or(Error::BadPages { physical, len })?;
        let access = if self.options.read_write { Access::ReadWrite } else { access };
        let iova = self.addresses.take(len, page_size, physical).or_else(|_| {
            self.flush_stale()?;
            self.addresses.take(len, page_size, physical)
        })?;
        let grant = Grant { iova, physical, len, access, page_size };
        let run = grant.run();
        let mapped = self.views.iter_mut().map(|view| view.map(&run, physical, access)).sum();
        match mapped {
            Ok::<u64, _>(invalidations) => self.counters.invalidations += invalidations,
            Err(error) => {
                // The first failure is the one to report. After a second the run stays stale.
                let _ = self.revoke(run, false);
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
        let addressable = self.views.iter().all(|view| last <= view.unit.last_physical);
        [PageSize::Size1G, PageSize::Size2M, PageSize::Size4K]
            .into_iter()
            .filter(|size| addressable && *size <= self.options.page_size)
            .find(|size| (physical | len).is_multiple_of(size.bytes() as u64))
    }

    pub(super) fn unmap(&mut self, iova: u64, len: u64) -> Result<(), Error> {
        let grant = self.grants.get(&iova).filter(|grant| grant.len == len);
        let run = grant.ok_or(Error::NotMapped { iova, len })?.run();
        self.grants.remove(&iova);
        self.counters.unmaps += 1;
        self.revoke(run, self.options.deferred)
    }

    fn revoke(&mut self, run: Run, deferred: bool) -> Result<(), Error> {
        self.views.iter_mut().try_for_each(|view| view.clear(&run))?;
        let mut outcome = Ok(());
        if !deferred {
            outcome = self.invalidate(Some(&run.addresses));
            if outcome.is_ok() {
                self.addresses.give_back(run.addresses, run.page_size);
                return outcome;
            }
        }
        if self.stale.is_empty() {
            self.stale_since = self.clock.now();
        }
        self.stale.push(run);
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
        for run in self.stale.drain(..) {
            self.addresses.give_back(run.addresses, run.page_size);
        }
        Ok(())
    }

    fn invalidate(&mut self, pages: Option<&Range<u64>>) -> Result<(), Error> {
        for view in &self.views {
            self.counters.invalidations += view.invalidate(pages)?;
        }
        Ok(())
    }
}
