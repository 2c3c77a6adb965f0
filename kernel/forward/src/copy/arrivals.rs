//! Frames on their way through the copy loop.

use super::Source;
use ringfence_drivers::queue::{LARGEST_BATCH, SHORTEST_FRAME};

/// Some of the frames of a batch, a bit for each. Iterating gives their indices in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Picks(pub(super) u64);

impl Picks {
    pub(super) const NONE: Self = Self(0);

    #[inline(always)]
    pub(super) fn add(&mut self, index: usize) {
        self.0 |= 1 << (index % LARGEST_BATCH);
    }
}

impl Iterator for Picks {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = core::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(index as usize)
    }
}

/// A frame in its receive buffers, with the private copy of its head that is inspected.
#[derive(Clone, Copy)]
pub(super) struct Arrival<'a> {
    /// The buffer that it starts in.
    pub(super) first: u32,
    pub(super) len: usize,
    /// No longer than the frame, nor than a receive buffer.
    pub(super) head: &'a [u8],
}

/// Frames in consecutive buffers, or a single one in several, with `HEAD` private bytes of each.
pub(super) struct Arrivals<'a, const HEAD: usize> {
    pub(super) source: &'a Source,
    pub(super) all: Picks,
    oldest: u32,
    count: usize,
    lengths: &'a [u32; LARGEST_BATCH],
    /// Past `count`, and past the end of a shorter frame, they hold leftovers.
    pub(super) heads: &'a [[u8; HEAD]; LARGEST_BATCH],
}

impl<'a, const HEAD: usize> Arrivals<'a, HEAD> {
    /// The oldest `count` frames of `source`. All heads are copied before any is looked at, so that
    /// their cache misses overlap.
    #[inline(always)]
    pub(super) fn read(
        source: &'a Source,
        lengths: &'a [u32; LARGEST_BATCH],
        count: usize,
        heads: &'a mut [[u8; HEAD]; LARGEST_BATCH],
    ) -> Self {
        let oldest = source.inlet.received;
        let count = count.min(LARGEST_BATCH);
        if HEAD <= SHORTEST_FRAME {
            source.slots.read_heads(oldest, &mut heads[..count]);
        } else {
            for index in 0..count {
                let head = &mut heads[index][..head_len::<HEAD>(lengths[index])];
                source.slots.read(oldest.wrapping_add(index as u32), head);
            }
        }
        let all = Picks(!u64::MAX.unbounded_shl(count as u32));
        Self { source, all, oldest, count, lengths, heads }
    }

    #[inline(always)]
    pub(super) fn lengths(&self) -> &'a [u32] {
        &self.lengths[..self.count.min(LARGEST_BATCH)]
    }

    /// Past the end of a shorter frame, a head holds leftovers.
    #[inline(always)]
    pub(super) fn heads(&self) -> &'a [[u8; HEAD]] {
        &self.heads[..self.count.min(LARGEST_BATCH)]
    }

    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Arrival<'a> {
        let index = index % LARGEST_BATCH;
        let len = self.lengths[index];
        let head = &self.heads[index][..head_len::<HEAD>(len)];
        Arrival { first: self.oldest.wrapping_add(index as u32), len: len as usize, head }
    }
}

/// A head that every frame fills has a constant length, which makes its copies one instruction.
#[inline(always)]
fn head_len<const HEAD: usize>(frame_len: u32) -> usize {
    if HEAD <= SHORTEST_FRAME { HEAD } else { HEAD.min(frame_len as usize) }
}
