//! A receive queue whose frames are copied out, so that its buffers go straight back to the card.

use crate::inlet::{Taken, flaw};
use crate::{Geometry, Inlet};
use ringfence_base::{DeviceWrites, Iova, Pool, Simd, Slots};
use ringfence_drivers::queue::Frame;
use ringfence_types::BatchCount;

/// Buffers go back this many at a time, to spare the card a register write for each.
const BUFFERS_PER_DOORBELL: u32 = 32;

/// An inlet with a pool that only its own card can reach.
pub struct Source {
    pub(crate) inlet: Inlet,
    pub(super) slots: Slots<DeviceWrites>,
    pub(super) geometry: Geometry,
    granted: Iova,
}

impl Source {
    /// `pool` is laid out by [`Geometry::staggered`], and its card sees it at `granted`.
    pub fn new(
        inlet: Inlet,
        geometry: Geometry,
        pool: Pool<DeviceWrites>,
        granted: Iova,
        simd: Simd,
    ) -> Self {
        let slots = Slots::new(pool, geometry.lead, geometry.stride, geometry.count, simd);
        Self { inlet, slots, geometry, granted }
    }

    /// Fills `lengths` with those of the oldest frames, which stay queued: ordinary ones, or a
    /// single one of several buffers. Flawed frames are counted and dropped here.
    #[inline(always)]
    pub(crate) fn look(&mut self, lengths: &mut [u32]) -> Option<Taken> {
        if !self.inlet.is_running() {
            return None;
        }
        match self.inlet.queue.scan(lengths) {
            BatchCount { frames: 0, .. } => self.look_at_one(lengths.first_mut()?),
            BatchCount { frames, bytes } => Some(Taken { frames, bytes, buffers: frames }),
        }
    }

    #[inline(never)]
    fn look_at_one(&mut self, len: &mut u32) -> Option<Taken> {
        let frame = *self.inlet.peek(&mut [Frame::default()]).first()?;
        let mut taken = Taken::default();
        taken.add(frame);
        if let Some(reason) = flaw(frame) {
            self.inlet.tally.count_drops(reason, 1);
            self.finish(taken);
            return None;
        }
        *len = taken.bytes;
        Some(taken)
    }

    /// Copies as much as fits of the `len` bytes that start in buffer `first`, and returns the copy.
    #[inline(always)]
    pub(crate) fn read<'a>(&self, first: u32, len: u32, into: &'a mut [u8]) -> &'a [u8] {
        let len = into.len().min(len as usize);
        let copy = &mut into[..len];
        if len <= self.geometry.size {
            self.slots.read(first, copy);
        } else {
            for (index, part) in (0..).zip(copy.chunks_mut(self.geometry.size.max(1))) {
                self.slots.read(first.wrapping_add(index), part);
            }
        }
        copy
    }

    /// Takes frames out of the queue once they have been copied.
    #[inline]
    pub(crate) fn finish(&mut self, taken: Taken) {
        self.inlet.consume(taken);
        if self.inlet.queue.room() >= BUFFERS_PER_DOORBELL {
            self.inlet.arm(u32::MAX, |cursor| Ok(self.geometry.run(self.granted, cursor)));
        }
    }

    pub(crate) fn tend(&mut self) {
        self.inlet.tend(|_| Ok(()));
        self.finish(Taken::default());
    }
}
