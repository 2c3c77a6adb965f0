//! One direction of a wire, with no copy. `docs/packet-path.md` has a picture of its cursors.
//!
//! Buffers go round in a fixed order. One is posted, received into, given to the peer's transmit
//! queue, and posted again once sent. While the peer is slow, frames stay in the receive queue, and
//! the card drops and counts those that find no room.

mod buffers;
mod general;
mod recorded;

pub use buffers::{Buffers, MappedOnce, MappedPerFrame};
pub(crate) use recorded::Recording;

use crate::lane::Lane;
use crate::queue::{Geometry, Receiver, Transmitter};
use alloc::boxed::Box;
use core::time::Duration;
use general::GeneralPath;
use ringfence_base::{BufferRun, Simd};
use ringfence_queues::{LARGEST_BATCH, relay};

/// Frames from one receive queue to one transmit queue, in the buffers that they arrived in.
#[repr(align(128))]
pub struct ZeroCopyLane<B> {
    receiver: Receiver,
    transmitter: Transmitter,
    buffers: B,
    batch_size: u32,
    simd: Simd,
    /// The buffers that the fast path may forward next: they are posted, and the peer has room for
    /// them. Keeping this saves asking both queues for each batch. Any other use of the queues
    /// empties it, so that it is worked out again.
    fast_run: BufferRun,
    /// A busy wire looks for sent buffers once this many segments are pending.
    reclaim_threshold: u32,
    /// The oldest buffer that is not yet free to be posted again.
    freed: u32,
    general: GeneralPath,
}

impl<B: Buffers> ZeroCopyLane<B> {
    /// A lane that takes up to `batch_size` frames a step. `buffers` has one for each entry of the
    /// receiver's ring.
    pub fn new(
        receiver: Receiver,
        mut transmitter: Transmitter,
        buffers: B,
        batch_size: usize,
    ) -> Self {
        if buffers.lent_pool().is_none() {
            transmitter.queue.report_every_batch();
        }
        let (entries, count) = (transmitter.queue.entries(), buffers.geometry().count);
        Self {
            batch_size: batch_size.min(LARGEST_BATCH) as u32,
            simd: receiver.queue.simd(),
            fast_run: BufferRun::EMPTY,
            reclaim_threshold: entries.min(count) / 4,
            freed: 0,
            general: GeneralPath::new(entries, count),
            receiver,
            transmitter,
            buffers,
        }
    }

    #[inline(always)]
    fn forward(&mut self) -> u32 {
        self.forward_fast().unwrap_or_else(|| self.forward_general())
    }

    /// A look at the transmit ring can miss the cache, so a wire that has just forwarded a full
    /// batch of `frames` looks only once enough are pending.
    #[inline(always)]
    fn reclaim_if_due(&mut self, frames: u32) {
        let is_busy = frames >= self.batch_size;
        if !is_busy || self.transmitter.queue.pending() >= self.reclaim_threshold {
            let sent = self.transmitter.reclaim();
            if sent | self.general.dropped_buffers() != 0 {
                self.recycle(sent);
            }
        }
    }

    /// Forwards a batch on the fast path. `None` if the next frame cannot take it.
    #[inline(always)]
    fn forward_fast(&mut self) -> Option<u32> {
        if self.fast_run.count < self.batch_size {
            self.fast_run = self.find_fast_run()?;
        }
        let buffers =
            BufferRun { count: self.fast_run.count.min(self.batch_size), ..self.fast_run };
        let sent = relay(&mut self.receiver.queue, &mut self.transmitter.queue, buffers)?;
        self.fast_run = self.fast_run.after(sent.frames);
        self.receiver.received = self.receiver.received.wrapping_add(sent.frames);
        self.receiver.counters.traffic += sent;
        Some(sent.frames)
    }

    /// The posted buffers that the peer has room for, at the addresses by which it knows them.
    #[inline(always)]
    fn find_fast_run(&self) -> Option<BufferRun> {
        let run = self.buffers.geometry().run(self.buffers.lent_pool()?, self.receiver.received);
        let posted = self.receiver.posted.wrapping_sub(self.receiver.received);
        let is_open = self.receiver.is_running() && self.transmitter.closed().is_none();
        is_open.then(|| BufferRun {
            count: run.count.min(posted).min(self.transmitter.queue.room()),
            ..run
        })
    }

    #[inline(never)]
    fn forward_general(&mut self) -> u32 {
        self.fast_run = BufferRun::EMPTY;
        let Self { receiver, transmitter, buffers, .. } = self;
        self.general.forward(receiver, transmitter, buffers, self.batch_size as usize)
    }

    /// Frees the buffers of the oldest `sent` segments, and posts as many as the card takes.
    #[inline(never)]
    fn recycle(&mut self, sent: u32) {
        let freed = self.general.with_dropped(sent, self.freed, self.receiver.received);
        if let Err(error) = self.buffers.recall(self.freed, freed) {
            self.transmitter.control.fail(error);
        }
        self.freed = self.freed.wrapping_add(freed);

        let in_use = self.receiver.posted.wrapping_sub(self.freed);
        let mut left = self.receiver.room().min(self.buffers.geometry().count - in_use);
        if left == 0 {
            return;
        }
        while left > 0 {
            match self.buffers.grant(self.receiver.posted) {
                Ok(buffers) => left -= self.receiver.post(buffers, left),
                Err(error) => return self.receiver.control.fail(error),
            }
        }
        self.receiver.queue.publish();
    }
}

/// The private memory of a lane that was taken apart.
pub(crate) struct Remains(#[expect(dead_code, reason = "it is only kept")] GeneralPath);

/// The steps by which a lane gives up its queues.
impl ZeroCopyLane<MappedOnce> {
    /// Forwards a batch. Says how many frames it had, and whether the card will now report on all
    /// that it has been given.
    pub(crate) fn forward_with_report(&mut self, recording: Option<Recording<'_>>) -> (u32, bool) {
        let pending = self.transmitter.queue.pending();
        self.transmitter.queue.set_reports_every_batch(true);
        let frames = match recording {
            Some(recording) => self.forward_recorded(recording, Self::forward_general),
            None => self.forward_general(),
        };
        self.transmitter.queue.set_reports_every_batch(false);
        (frames, self.transmitter.queue.pending() > pending)
    }

    pub(crate) fn reclaim(&mut self) {
        let sent = self.transmitter.reclaim();
        self.recycle(sent);
    }

    pub(crate) fn geometry(&self) -> Geometry {
        self.buffers.geometry
    }

    pub(crate) fn has_lent_nothing(&self) -> bool {
        self.transmitter.queue.pending() == 0
    }

    pub(crate) fn into_parts(self) -> (Receiver, Transmitter, MappedOnce, Remains) {
        (self.receiver, self.transmitter, self.buffers, Remains(self.general))
    }
}

impl<B: Buffers> Lane for ZeroCopyLane<B> {
    fn poll(&mut self) -> u32 {
        self.simd.run(
            self,
            #[inline(always)]
            |lane| {
                let frames = lane.forward();
                lane.reclaim_if_due(frames);
                frames
            },
        )
    }

    fn tend(&mut self, now: Duration) {
        self.fast_run = BufferRun::EMPTY;
        self.receiver.tend(|cursor| self.buffers.revoke(cursor));
        let sent = self.transmitter.tend(now);
        self.recycle(sent);
        if let Err(error) = self.buffers.tick() {
            self.receiver.control.fail(error);
        }
    }
}

// A generic loop is compiled in the crate that boxes it. These keep it here, where speed comes
// before size.
impl From<ZeroCopyLane<MappedOnce>> for Box<dyn Lane> {
    #[inline(never)]
    fn from(lane: ZeroCopyLane<MappedOnce>) -> Self {
        Box::new(lane)
    }
}

impl From<ZeroCopyLane<MappedPerFrame>> for Box<dyn Lane> {
    #[inline(never)]
    fn from(lane: ZeroCopyLane<MappedPerFrame>) -> Self {
        Box::new(lane)
    }
}
