//! The wire loop: one direction of a wire, with no copy.
//!
//! Buffers go round in a fixed order. One is armed, received into, posted to the peer's transmit
//! queue, and armed again once sent. While the peer is slow, frames stay in the receive queue, and
//! the card drops and counts those that find no room.

mod batch;
mod buffers;

pub use buffers::{Buffers, MappedOnce, MappedPerFrame};

use self::batch::Batch;
use crate::inlet::{Taken, flaw};
use crate::{DropReason, Inlet, Lane, Outlet};
use alloc::boxed::Box;
use core::time::Duration;
use ringfence_base::{BufferRun, CircularArray, Simd};
use ringfence_drivers::queue::{Frame, LARGEST_BATCH, relay};

/// Frames from one receive queue to one transmit queue, in the buffers that they arrived in.
#[repr(align(128))]
pub struct Wire<B> {
    inlet: Inlet,
    outlet: Outlet,
    buffers: B,
    batch_size: u32,
    simd: Simd,
    /// The next buffers, as far as both queues are known to allow the tuned path. Whatever else
    /// uses the queues empties it.
    clear: BufferRun,
    /// How many segments may be pending before a busy wire reclaims them.
    gather: u32,
    /// The oldest buffer that is not yet free to be armed again.
    released: u32,
    /// Buffers from `released` on that were not sent, and wait only for their turn.
    skipped: CircularArray<bool>,
    skipped_count: u32,
    batch: Batch,
}

impl<B: Buffers> Wire<B> {
    /// A lane that takes up to `batch_size` frames a step. `buffers` has one for each entry of the
    /// inlet's ring.
    pub fn new(inlet: Inlet, mut outlet: Outlet, buffers: B, batch_size: usize) -> Self {
        if buffers.lent_pool().is_none() {
            outlet.queue.report_every_batch();
        }
        Self {
            skipped: CircularArray::new(false, buffers.geometry().count),
            skipped_count: 0,
            released: 0,
            clear: BufferRun::EMPTY,
            gather: outlet.queue.entries().min(buffers.geometry().count) / 4,
            simd: inlet.queue.simd(),
            batch_size: batch_size.min(LARGEST_BATCH) as u32,
            batch: Batch::new(&outlet),
            inlet,
            outlet,
            buffers,
        }
    }

    /// The tuned path, if it applies to the next frame.
    #[inline(always)]
    fn relay(&mut self) -> Option<u32> {
        if self.clear.count < self.batch_size {
            self.clear = self.find_clear_run()?;
        }
        let buffers = BufferRun { count: self.clear.count.min(self.batch_size), ..self.clear };
        let relayed = relay(&mut self.inlet.queue, &mut self.outlet.queue, buffers)?;
        self.clear = self.clear.after(relayed.frames);
        self.inlet.received = self.inlet.received.wrapping_add(relayed.frames);
        self.inlet.tally.count(relayed.frames, relayed.bytes);
        Some(relayed.frames)
    }

    #[inline(always)]
    fn find_clear_run(&self) -> Option<BufferRun> {
        let pool = self.buffers.lent_pool()?;
        let run = self.buffers.geometry().run(pool, self.inlet.received);
        let armed = self.inlet.armed.wrapping_sub(self.inlet.received);
        let is_open = self.inlet.is_running() && self.outlet.closed().is_none();
        is_open
            .then(|| BufferRun { count: run.count.min(armed).min(self.outlet.queue.room()), ..run })
    }

    /// The general path: any drivers, chained frames, drops and per-frame mappings.
    #[inline(never)]
    fn forward_each(&mut self) -> u32 {
        self.clear = BufferRun::EMPTY;
        let mut frames = [Frame::default(); LARGEST_BATCH];
        let frames = frames.get_mut(..self.batch_size as usize).unwrap_or_default();
        let room = self.outlet.queue.room();
        let mut taken = Taken::default();
        for &frame in self.inlet.peek(frames) {
            if self.outlet.closed().is_none() && self.batch.len() + u32::from(frame.buffers) > room
            {
                break;
            }
            self.stage(frame, self.inlet.received.wrapping_add(taken.buffers));
            taken.add(frame);
        }
        self.inlet.consume(taken);
        self.batch.send(&mut self.outlet);
        taken.frames
    }

    /// Adds the frame that starts in buffer `first` to the batch, or counts it as dropped.
    #[inline]
    fn stage(&mut self, frame: Frame, first: u32) {
        let count = u32::from(frame.buffers);
        let mut flaw = flaw(frame);
        for index in 0..count {
            if let Err(error) = self.buffers.revoke(first.wrapping_add(index)) {
                self.inlet.steering.fail(error);
                flaw = Some(DropReason::PortReset);
            }
        }
        let mut sent = 0;
        if let Some(reason) = flaw {
            self.inlet.tally.count_drops(reason, 1);
        } else {
            match self.outlet.closed().map_or_else(|| self.lend(frame, first), Err) {
                Ok(segments) => sent = segments,
                Err(reason) => self.outlet.tally.count_drops(reason, 1),
            }
        }
        for index in sent..count {
            self.skipped[first.wrapping_add(index)] = true;
            self.skipped_count += 1;
        }
    }

    /// Adds all of a frame's segments to the batch, or none, and says how many.
    #[inline]
    fn lend(&mut self, frame: Frame, first: u32) -> Result<u32, DropReason> {
        let before = self.batch.len();
        for index in 0..u32::from(frame.buffers) {
            let address = match self.buffers.lend(first.wrapping_add(index)) {
                Ok(address) => address,
                Err(error) => {
                    self.batch.truncate(before);
                    self.outlet.steering.fail(error);
                    return Err(DropReason::PortReset);
                }
            };
            match self.buffers.geometry().segment(frame, index, address) {
                Some(segment) => self.batch.push(segment),
                None => return Ok(index),
            }
        }
        Ok(frame.buffers.into())
    }

    /// Frees the oldest `sent` buffers that were sent, with the skipped ones among and after them,
    /// and arms as many as the card takes.
    #[inline(never)]
    fn recycle(&mut self, sent: u32) {
        let freed = if self.skipped_count == 0 { sent } else { self.with_skipped(sent) };
        if let Err(error) = self.buffers.recall(self.released, freed) {
            self.outlet.steering.fail(error);
        }
        self.released = self.released.wrapping_add(freed);
        let in_use = self.inlet.armed.wrapping_sub(self.released);
        let free = self.buffers.geometry().count - in_use;
        self.inlet.arm(free, |cursor| self.buffers.grant(cursor));
    }

    #[cold]
    fn with_skipped(&mut self, mut sent: u32) -> u32 {
        let held = self.inlet.received.wrapping_sub(self.released);
        for freed in 0..held {
            if core::mem::take(&mut self.skipped[self.released.wrapping_add(freed)]) {
                self.skipped_count -= 1;
            } else if sent > 0 {
                sent -= 1;
            } else {
                return freed;
            }
        }
        held
    }
}

// These are not generic, so that each loop is compiled here, for speed, and not in its caller.
impl From<Wire<MappedOnce>> for Box<dyn Lane> {
    #[inline(never)]
    fn from(wire: Wire<MappedOnce>) -> Self {
        Box::new(wire)
    }
}

impl From<Wire<MappedPerFrame>> for Box<dyn Lane> {
    #[inline(never)]
    fn from(wire: Wire<MappedPerFrame>) -> Self {
        Box::new(wire)
    }
}

impl<B: Buffers> Lane for Wire<B> {
    fn poll(&mut self) -> u32 {
        self.simd.run(
            self,
            #[inline(always)]
            |wire| {
                let frames = wire.relay().unwrap_or_else(|| wire.forward_each());
                // A busy wire lets sent buffers gather, and spares itself a look at the card's ring.
                if frames < wire.batch_size || wire.outlet.queue.pending() >= wire.gather {
                    let sent = wire.outlet.reclaim();
                    if sent | wire.skipped_count != 0 {
                        wire.recycle(sent);
                    }
                }
                frames
            },
        )
    }

    fn tend(&mut self, now: Duration) {
        self.clear = BufferRun::EMPTY;
        self.inlet.tend(|cursor| self.buffers.revoke(cursor));
        let freed = self.outlet.tend(now);
        self.recycle(freed);
        if let Err(error) = self.buffers.tick() {
            self.inlet.steering.fail(error);
        }
    }
}
