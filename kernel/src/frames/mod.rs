//! Hands out physical memory.

mod free_list;

use core::iter;
use core::ops::Range;
use free_list::FreeList;
use ringfence_types::RangeSet;

/// The size of a small page.
pub const PAGE: u64 = 4096;

/// The whole pages within `range`.
pub fn pages_within(range: Range<u64>) -> Range<u64> {
    range.start.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX)..range.end / PAGE * PAGE
}

/// The pages that hold any of `range`.
pub fn pages_around(range: Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX)
}

/// Free physical memory.
///
/// The lowest fit is always taken. Boot ROMs keep their rings at the top of memory, where a NIC
/// that they left running may still write, and small blocks stay together, sparing aligned ones.
pub struct Frames(RangeSet<FreeList>);

impl Default for Frames {
    fn default() -> Self {
        Self::new()
    }
}

impl Frames {
    /// No memory.
    pub const fn new() -> Self {
        Self(RangeSet::new())
    }

    /// Makes `range` free.
    pub fn give(&mut self, range: Range<u64>) {
        self.0.insert(range);
    }

    /// How many bytes are free.
    pub fn free(&self) -> u64 {
        self.0.size()
    }

    /// Takes exactly `len` bytes at a multiple of `align`, from one of `preferred` if it has room.
    pub fn take(
        &mut self,
        len: u64,
        align: u64,
        preferred: impl IntoIterator<Item = Range<u64>>,
    ) -> Option<u64> {
        let mut windows = preferred.into_iter().chain(iter::once(0..u64::MAX));
        windows.find_map(|window| self.take_within(len, align, window))
    }

    /// Takes exactly `len` bytes at a multiple of `align`, from `window` or not at all.
    pub fn take_within(&mut self, len: u64, align: u64, window: Range<u64>) -> Option<u64> {
        let start = self.0.iter().find_map(|free| {
            let start = free.start.max(window.start).checked_next_multiple_of(align)?;
            (start.checked_add(len)? <= free.end.min(window.end)).then_some(start)
        })?;
        self.0.remove(start..start + len);
        Some(start)
    }

    /// Makes sure that the next change forgets no free range, of which it can otherwise list 256.
    /// A list that is nearly full moves to twice the room in free frames: `adopt` gets their
    /// address, and returns that many slots there. The room that it leaves is not reused.
    pub fn make_room(&mut self, adopt: impl FnOnce(u64, usize) -> &'static mut [Range<u64>]) {
        let Some(count) = self.0.storage_mut().wanted() else { return };
        if let Some(start) = self.take((count * size_of::<Range<u64>>()) as u64, PAGE, []) {
            self.0.storage_mut().move_to(adopt(start, count));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const MIB: u64 = 1 << 20;
    const GIB: u64 = 1 << 30;

    #[test]
    fn the_gap_before_an_aligned_block_stays_free() {
        let mut frames = Frames::new();
        frames.give(MIB..3 * GIB);
        assert_eq!(frames.take(GIB, GIB, []), Some(GIB));
        assert_eq!(frames.take(6 * MIB, 2 * MIB, []), Some(2 * MIB));
        assert_eq!(frames.take(PAGE, PAGE, []), Some(MIB));
        assert_eq!(frames.take(GIB, GIB, []), Some(2 * GIB));
        assert_eq!(frames.take(GIB, GIB, []), None);
        assert_eq!(frames.take(u64::MAX, PAGE, []), None);
    }

    #[test]
    fn a_full_node_falls_back_on_another() {
        let mut frames = Frames::new();
        frames.give(0..8 * MIB);
        let node = || [GIB..2 * GIB, 5 * MIB..8 * MIB];
        assert_eq!(frames.take(2 * MIB, 2 * MIB, node()), Some(6 * MIB));
        assert_eq!(frames.take(2 * MIB, 2 * MIB, node()), Some(0));
    }

    /// Takes 4,000 blocks, frees every other one and then the rest. Returns the bytes lost.
    fn lost_to_fragments(mut before_each_change: impl FnMut(&mut Frames)) -> u64 {
        const BLOCK: u64 = 4 * PAGE;
        let mut frames = Frames::new();
        frames.give(0..GIB);
        let blocks: Vec<_> = (0..4000).map(|_| frames.take(BLOCK, PAGE, []).unwrap()).collect();
        for &start in blocks.iter().step_by(2).chain(blocks[1..].iter().step_by(2)) {
            before_each_change(&mut frames);
            frames.give(start..start + BLOCK);
        }
        GIB - frames.free()
    }

    #[test]
    fn thousands_of_free_ranges_cost_only_the_room_to_list_them() {
        assert!(lost_to_fragments(|_| {}) > 16 * MIB, "the pattern overflows a fixed list");
        let mut adopted = 0;
        let lost = lost_to_fragments(|frames| {
            frames.make_room(|_, count| {
                adopted += count * size_of::<Range<u64>>();
                vec![0..0; count].leak()
            });
        });
        assert_eq!(lost, adopted as u64);
        assert!(lost < 64 << 10);
    }

    proptest! {
        #[test]
        fn blocks_are_aligned_apart_and_accounted_for(
            requests in prop::collection::vec((1..700u64, 0..10u32), 0..60),
        ) {
            let (mut frames, mut taken) = (Frames::new(), <RangeSet>::new());
            frames.give(MIB..65 * MIB);
            for (len, align) in requests.into_iter().map(|(len, order)| (len * PAGE, PAGE << order)) {
                let Some(start) = frames.take(len, align, []) else { continue };
                prop_assert!(start % align == 0 && start >= MIB && start + len <= 65 * MIB);
                prop_assert!(!taken.overlaps(&(start..start + len)));
                taken.insert(start..start + len);
            }
            prop_assert_eq!(frames.free() + taken.size(), 64 * MIB);
        }
    }
}
