//! An IOTLB of limited size, which the modelled units lack. It only takes time, and grants nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ringfence_iommu_model::Span;

/// The shape of a simulated IOTLB. The entry that was used longest ago makes room.
#[derive(Clone, Copy, Debug)]
pub struct Iotlb {
    entries: Entries,
    miss: Duration,
}

#[derive(Clone, Copy, Debug)]
enum Entries {
    Unified(usize),
    Split([usize; 3]),
}

impl Iotlb {
    /// As measured on a Xeon E5.
    pub const XEON: Self = Self::unified(64, Duration::from_nanos(250));
    /// As measured on an EPYC.
    pub const EPYC: Self = Self::split([256, 64, 32], Duration::from_nanos(60));

    /// One whose `entries` take pages of any size, and where a miss takes `miss`.
    pub const fn unified(entries: usize, miss: Duration) -> Self {
        Self { entries: Entries::Unified(entries), miss }
    }

    /// One with separate `entries` for pages of 4 KiB, 2 MiB and 1 GiB.
    pub const fn split(entries: [usize; 3], miss: Duration) -> Self {
        Self { entries: Entries::Split(entries), miss }
    }
}

/// What the drive's commands have asked of the IOTLB: for queues, PRP lists and data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IotlbCounts {
    /// One for each 4 KiB page of each request.
    pub lookups: u64,
    /// Those that missed.
    pub misses: u64,
    /// How many different entries they needed.
    pub distinct: usize,
}

/// A requester, and the start and size of a page.
type Entry = (u16, u64, u64);

pub struct Simulation {
    shape: Iotlb,
    /// For each size of page, or all in the first. The latest used is last.
    sets: [Vec<Entry>; 3],
    /// Each requester's pages, sorted. They are asked for again when the unit may have changed.
    pages: BTreeMap<u16, Vec<Span>>,
    counts: IotlbCounts,
    used: BTreeSet<Entry>,
}

fn find(pages: &[Span], source: u16, address: u64) -> Option<Entry> {
    let page = pages[..pages.partition_point(|page| page.start <= address)].last()?;
    (address - page.start < page.len).then_some((source, page.start, page.len))
}

impl Simulation {
    pub fn new(shape: Iotlb) -> Self {
        let (sets, pages, counts, used) = Default::default();
        Self { shape, sets, pages, counts, used }
    }

    pub fn take_counts(&mut self) -> IotlbCounts {
        let distinct = std::mem::take(&mut self.used).len();
        IotlbCounts { distinct, ..std::mem::take(&mut self.counts) }
    }

    pub fn forget_pages(&mut self) {
        self.pages.clear();
    }

    /// Looks up an address, and says whether it missed. `None` if it needs no entry.
    pub fn touch(
        &mut self,
        source: u16,
        address: u64,
        reach: impl FnOnce() -> Vec<Span>,
    ) -> Option<(Entry, bool)> {
        let known = self.pages.get(&source).and_then(|pages| find(pages, source, address));
        let entry = known.or_else(|| {
            let mut pages = reach();
            pages.sort_unstable();
            let is_mapped = |it: &Entry| it.0 != source || find(&pages, source, it.1) == Some(*it);
            self.sets.iter_mut().for_each(|set| set.retain(is_mapped));
            find(self.pages.entry(source).insert_entry(pages).get(), source, address)
        });
        let entry = entry.filter(|entry| entry.2 != Span::EVERYTHING.len)?;
        let size = ((entry.2.ilog2() as usize - 12) / 9).min(2);
        let (set, room) = match self.shape.entries {
            Entries::Unified(room) => (&mut self.sets[0], room),
            Entries::Split(rooms) => (&mut self.sets[size], rooms[size]),
        };
        let hit = set.iter().rposition(|it| *it == entry).map(|index| set.remove(index));
        set.push(entry);
        if set.len() > room {
            set.remove(0);
        }
        Some((entry, hit.is_none()))
    }

    /// The same for the drive, whose lookups are counted and take time.
    pub fn charge(
        &mut self,
        source: u16,
        address: u64,
        reach: impl FnOnce() -> Vec<Span>,
    ) -> Duration {
        let Some((entry, missed)) = self.touch(source, address, reach) else {
            return Duration::ZERO;
        };
        self.used.insert(entry);
        self.counts.lookups += 1;
        self.counts.misses += u64::from(missed);
        self.shape.miss * missed.into()
    }
}
