//! The receiving end of a lane.

use crate::remote::Steering;
use crate::{DropReason, Phase, Remote, Tally};
use core::time::Duration;
use ringfence_base::{BufferRun, MapError};
use ringfence_drivers::queue::{Frame, LONGEST_FRAME, RxQueue, SHORTEST_FRAME};

/// A receive queue, with the cursors of the buffers that pass through it in order.
///
/// The cursors outlive a reset of the card, whose ring starts again at zero while a peer may still
/// be sending from earlier buffers. A reset therefore shifts which buffer belongs to which slot.
pub struct Inlet {
    pub(crate) queue: RxQueue,
    /// The buffer that the next frame starts in.
    pub(crate) received: u32,
    /// The next buffer to give the card.
    pub(crate) armed: u32,
    pub(crate) tally: Tally,
    pub(crate) steering: Steering,
}

impl Inlet {
    /// Wraps `queue`, which stays idle until its [`Remote`] asks for a running phase.
    pub fn new(queue: RxQueue) -> (Self, Remote) {
        let (steering, remote) = Steering::new();
        (Self { queue, received: 0, armed: 0, tally: Tally::default(), steering }, remote)
    }

    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        self.steering.phase.is_running()
    }

    /// The oldest frames, which stay queued until [`Inlet::consume`].
    #[inline]
    pub(crate) fn peek<'a>(&mut self, frames: &'a mut [Frame]) -> &'a [Frame] {
        if !self.is_running() {
            return &[];
        }
        match self.queue.peek(frames) {
            Ok(count) => frames.get(..count).unwrap_or_default(),
            Err(fault) => {
                self.steering.fail(fault);
                &[]
            }
        }
    }

    /// Takes peeked frames out of the queue, and counts them.
    #[inline]
    pub(crate) fn consume(&mut self, taken: Taken) {
        self.queue.consume(taken.buffers);
        self.received = self.received.wrapping_add(taken.buffers);
        self.tally.count(taken.frames, taken.bytes);
    }

    /// Gives the card up to `free` more buffers. `buffers` yields the run that starts at a cursor.
    #[inline(always)]
    pub(crate) fn arm(
        &mut self,
        free: u32,
        mut buffers: impl FnMut(u32) -> Result<BufferRun, MapError>,
    ) {
        let mut left = free.min(self.queue.room());
        if left == 0 || !self.is_running() {
            return;
        }
        while left > 0 {
            let mut run = match buffers(self.armed) {
                Ok(run) => run,
                Err(error) => return self.steering.fail(error),
            };
            run.count = run.count.min(left);
            self.queue.post(run);
            self.armed = self.armed.wrapping_add(run.count);
            left -= run.count;
        }
        self.queue.publish();
    }

    /// Follows a request. On draining, `take_back` is given each buffer that the card still had.
    pub(crate) fn tend(&mut self, mut take_back: impl FnMut(u32) -> Result<(), MapError>) {
        if self.steering.take_request() == Some(Phase::Drained) {
            let mut frame = [Frame::default()];
            while self.queue.peek(&mut frame) == Ok(1) {
                self.queue.consume(frame[0].buffers.into());
                self.tally.count(1, frame[0].len.into());
                self.tally.count_drops(DropReason::PortReset, 1);
            }
            self.queue.rewind();
            while self.armed != self.received {
                self.armed = self.armed.wrapping_sub(1);
                if let Err(error) = take_back(self.armed) {
                    self.steering.fail(error);
                }
            }
        }
        self.steering.publish(self.tally, Duration::ZERO);
    }
}

/// The frames of a batch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Taken {
    pub(crate) frames: u32,
    pub(crate) bytes: u32,
    pub(crate) buffers: u32,
}

impl Taken {
    /// Those of these frames that `lengths` still lists. Only a lone frame has several buffers.
    #[inline(always)]
    pub(crate) fn only(self, lengths: &[u32]) -> Self {
        let frames = lengths.len() as u32;
        if frames == self.frames {
            self
        } else {
            Self { frames, bytes: lengths.iter().sum(), buffers: frames }
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, frame: Frame) {
        self.frames += 1;
        self.bytes += u32::from(frame.len);
        self.buffers += u32::from(frame.buffers);
    }
}

/// Why no port can send `frame`, if that is so.
#[inline]
pub(crate) fn flaw(frame: Frame) -> Option<DropReason> {
    match usize::from(frame.len) {
        _ if frame.damaged => Some(DropReason::Damaged),
        SHORTEST_FRAME..=LONGEST_FRAME => None,
        0..SHORTEST_FRAME => Some(DropReason::Undersize),
        _ => Some(DropReason::Oversize),
    }
}
