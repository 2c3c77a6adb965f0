//! Sets of addresses, kept on the heap or in a fixed array.

use alloc::vec::Vec;
use arrayvec::ArrayVec;
use core::ops::{DerefMut, Range};

const FIXED_CAPACITY: usize = 256;

/// A set of addresses, held as sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RangeSet<S = Vec<Range<u64>>>(S);

/// A [`RangeSet`] that needs no heap, for the boot path and for the allocator under the heap.
///
/// It has room for 256 ranges. Beyond that it forgets its smallest range, so it may lose an
/// address but never holds one wrongly. Use it for what is free, never for what is forbidden.
pub type FixedRangeSet = RangeSet<ArrayVec<Range<u64>, FIXED_CAPACITY>>;

/// Where a [`RangeSet`] keeps its ranges.
#[doc(hidden)]
pub trait RangeStorage: DerefMut<Target = [Range<u64>]> {
    /// Storage that holds nothing.
    const EMPTY: Self;

    /// Puts `range` at `index`, and moves the later ranges up.
    fn insert_at(&mut self, index: usize, range: Range<u64>);

    /// Takes out the ranges at `indices`.
    fn remove_at(&mut self, indices: Range<usize>);
}

impl RangeStorage for Vec<Range<u64>> {
    const EMPTY: Self = Vec::new();

    fn insert_at(&mut self, index: usize, range: Range<u64>) {
        self.insert(index, range);
    }

    fn remove_at(&mut self, indices: Range<usize>) {
        self.drain(indices);
    }
}

impl RangeStorage for ArrayVec<Range<u64>, FIXED_CAPACITY> {
    const EMPTY: Self = ArrayVec::new_const();

    fn insert_at(&mut self, mut index: usize, range: Range<u64>) {
        if self.is_full() {
            let smallest = (0..self.len()).min_by_key(|&at| size(&self[at])).unwrap_or(0);
            if size(&self[smallest]) >= size(&range) {
                return;
            }
            self.remove(smallest);
            index -= usize::from(smallest < index);
        }
        self.insert(index, range);
    }

    fn remove_at(&mut self, indices: Range<usize>) {
        self.drain(indices);
    }
}

fn size(range: &Range<u64>) -> u64 {
    range.end - range.start
}

impl<S: RangeStorage> RangeSet<S> {
    /// The empty set.
    pub const fn new() -> Self {
        Self(S::EMPTY)
    }

    /// Where the ranges are kept, for an owner that gives them more room.
    #[doc(hidden)]
    pub fn storage_mut(&mut self) -> &mut S {
        &mut self.0
    }

    /// The ranges, lowest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Range<u64>> + '_ {
        self.0.iter().cloned()
    }

    /// Whether it holds no address.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many addresses it holds.
    pub fn size(&self) -> u64 {
        self.0.iter().map(size).sum()
    }

    /// Whether it holds any address of `range`.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        !self.overlapping(range).is_empty()
    }

    /// Adds `range`.
    pub fn insert(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        // Ranges that only touch the new one are merged with it too.
        let first = self.0.partition_point(|held| held.end < range.start);
        let end = self.0.partition_point(|held| held.start <= range.end);
        if first == end {
            return self.0.insert_at(first, range);
        }
        self.0[first] = range.start.min(self.0[first].start)..range.end.max(self.0[end - 1].end);
        self.0.remove_at(first + 1..end);
    }

    /// Takes `range` out.
    pub fn remove(&mut self, range: Range<u64>) {
        let hit = self.overlapping(&range);
        if hit.is_empty() {
            return;
        }
        let below = self.0[hit.start].start..range.start;
        let above = range.end..self.0[hit.end - 1].end;
        self.0.remove_at(hit);
        self.insert(below);
        self.insert(above);
    }

    /// The indices of the ranges that share an address with `range`.
    fn overlapping(&self, range: &Range<u64>) -> Range<usize> {
        if range.is_empty() {
            return 0..0;
        }
        let first = self.0.partition_point(|held| held.end <= range.start);
        first..self.0.partition_point(|held| held.start < range.end)
    }
}

impl<S: RangeStorage> Extend<Range<u64>> for RangeSet<S> {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}

impl<S: RangeStorage> FromIterator<Range<u64>> for RangeSet<S> {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = Self::new();
        set.extend(ranges);
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn check_against_a_bitmap<S: RangeStorage>(mut set: RangeSet<S>, steps: &[(bool, u8, u8)]) {
        let mut bitmap = [false; 256];
        for &(insert, start, end) in steps {
            let range = u64::from(start)..u64::from(end);
            if insert {
                set.insert(range)
            } else {
                set.remove(range)
            }
            (start..end).for_each(|address| bitmap[usize::from(address)] = insert);
        }
        for (address, held) in (0..).zip(bitmap) {
            assert_eq!(set.overlaps(&(address..address + 1)), held);
            assert!(!set.overlaps(&(address..address)));
        }
        assert_eq!(set.size(), bitmap.iter().map(|held| u64::from(*held)).sum());
        assert!(set.0.windows(2).all(|pair| pair[0].end < pair[1].start));
    }

    proptest! {
        #[test]
        fn both_kinds_agree_with_a_bitmap(steps: Vec<(bool, u8, u8)>) {
            check_against_a_bitmap(<RangeSet>::new(), &steps);
            check_against_a_bitmap(FixedRangeSet::new(), &steps);
        }
    }

    fn scattered<S: RangeStorage>() -> RangeSet<S> {
        let mut set: RangeSet<S> = (0..1000).map(|index| 2 * index..2 * index + 1).collect();
        set.insert(5000..9000);
        set.remove(6000..7000);
        set
    }

    #[test]
    fn a_full_fixed_set_forgets_small_ranges_and_keeps_large_ones() {
        let set: FixedRangeSet = scattered();
        let highest: Vec<_> = set.iter().skip(FIXED_CAPACITY - 2).collect();
        assert_eq!(highest, [5000..6000, 7000..9000]);
    }

    #[test]
    fn a_set_on_the_heap_forgets_nothing() {
        let set: RangeSet = scattered();
        assert_eq!((set.iter().count(), set.size()), (1002, 4000));
    }
}
