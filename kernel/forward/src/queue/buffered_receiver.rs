//! A receive queue whose frames are copied out, so that its buffers go straight back to the card.

use super::geometry::Geometry;
use super::receive_buffers::ReceiveBuffers;
use super::receiver::{Receiver, flaw};
use ringfence_base::{BufferRun, DeviceWrites, Iova, Pool, Simd};
use ringfence_queues::Frame;
use ringfence_stage::Heads;
use ringfence_types::BatchCount;

/// Buffers go back this many at a time, to spare the card a register write for each.
const BUFFERS_PER_DOORBELL: u32 = 32;

/// A receiver with a pool that only its own card can reach.
pub struct BufferedReceiver {
    pub(crate) receiver: Receiver,
    pub(crate) buffers: ReceiveBuffers,
    granted: Iova,
    /// If the frame that was last looked at fills several buffers, how many follow its first.
    chained: u32,
}

impl BufferedReceiver {
    /// `pool` is laid out by [`Geometry::staggered`], and its card sees it at `granted`.
    pub fn new(
        receiver: Receiver,
        geometry: Geometry,
        pool: Pool<DeviceWrites>,
        granted: Iova,
        simd: Simd,
    ) -> Self {
        Self { receiver, buffers: ReceiveBuffers::new(pool, geometry, simd), granted, chained: 0 }
    }

    #[inline(always)]
    pub(crate) fn simd(&self) -> Simd {
        self.buffers.slots.simd()
    }

    /// Writes the lengths of the oldest frames to `lengths`, and leaves the frames queued. The
    /// result is either a run of frames with one buffer each, or a single frame with several. A
    /// frame that no port can send is counted and dropped here.
    #[inline(always)]
    pub(crate) fn look(&mut self, lengths: &mut [u32]) -> Option<BatchCount> {
        if !self.receiver.is_running() {
            return None;
        }
        match self.receiver.queue.scan(lengths) {
            BatchCount { frames: 0, .. } => self.look_at_one(lengths.first_mut()?),
            count => {
                // After a full batch more frames most likely wait, and their misses can overlap
                // this one's work. Otherwise those lines are ones that the card has yet to write.
                if count.frames as usize == lengths.len() {
                    self.buffers.slots.prefetch(self.buffer_of(lengths.len()), lengths.len());
                }
                Some(count)
            }
        }
    }

    #[inline(never)]
    fn look_at_one(&mut self, len: &mut u32) -> Option<BatchCount> {
        let frame = *self.receiver.peek(&mut [Frame::default()]).first()?;
        let count = BatchCount { frames: 1, bytes: frame.len.into() };
        self.chained = u32::from(frame.buffers) - 1;
        if let Some(cause) = flaw(frame) {
            self.receiver.counters.count_drops(cause, 1);
            self.finish(count);
            return None;
        }
        *len = count.bytes;
        Some(count)
    }

    /// The buffer in which the frame at `index` starts, among those that were looked at.
    #[inline(always)]
    pub(crate) fn buffer_of(&self, index: usize) -> u32 {
        self.receiver.received.wrapping_add(index as u32)
    }

    /// Fills `into` from the start of the frame at `index`, which must be at least as long.
    #[inline(always)]
    pub(crate) fn read(&self, index: usize, into: &mut [u8]) {
        self.buffers.read(self.buffer_of(index), into);
    }

    /// Copies the heads of the oldest `count` frames, whose lengths `heads` has already. All are
    /// copied before any is looked at, so that their cache misses overlap.
    #[inline(always)]
    pub(crate) fn read_heads(&self, count: usize, heads: &mut Heads) {
        match heads.as_packed_mut().and_then(|packed| packed.get_mut(..count)) {
            Some(packed) => self.buffers.slots.read_heads(self.buffer_of(0), packed),
            None => self.read_long_heads(count, heads),
        }
    }

    #[inline(never)]
    fn read_long_heads(&self, count: usize, heads: &mut Heads) {
        if self.chained == 0 {
            self.simd().run(
                heads,
                #[inline(always)]
                |heads| {
                    heads.fill_rows(count, |lengths, rows, stride| {
                        self.buffers.slots.read_rows(self.buffer_of(0), lengths, rows, stride);
                    });
                },
            );
        } else {
            heads.fill(count, |index, head| self.read(index, head));
        }
    }

    /// Takes the first `frames` of those that were looked at out of the queue. The rest will be
    /// looked at again.
    #[inline]
    pub(crate) fn finish(&mut self, frames: BatchCount) {
        let chained = core::mem::take(&mut self.chained) * frames.frames;
        self.receiver.consume(frames, frames.frames + chained);
        let mut room = self.receiver.room();
        if room >= BUFFERS_PER_DOORBELL {
            while room > 0 {
                let buffers = self.buffers.geometry.run(self.granted, self.receiver.posted);
                room -= self.receiver.post(buffers, room);
            }
            self.receiver.queue.publish();
        }
    }

    /// Gives the card `address` in place of its next buffer, if there is room. The frame that it
    /// puts there reads as whatever that buffer held before.
    pub(crate) fn post_at(&mut self, address: Iova) -> bool {
        let fits = self.receiver.room() > 0;
        if fits {
            self.receiver.post(BufferRun { first: address, stride: 0, count: 1 }, 1);
            self.receiver.queue.publish();
        }
        fits
    }

    pub(crate) fn tend(&mut self) {
        self.receiver.tend(|_| Ok(()));
        self.finish(BatchCount::default());
    }
}
