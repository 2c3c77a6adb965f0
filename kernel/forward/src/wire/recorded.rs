//! A zero-copy wire whose frames are also recorded, which takes one copy where `shadow` would take two.

use super::{MappedOnce, ZeroCopyLane};
use crate::queue::{ReceiveBuffers, flaw};
use crate::stages::{Arrival, RecordTap};
use ringfence_queues::{Frame, LARGEST_BATCH};

/// The recorder, the wire's buffers, and the numbers of the ports that receive and that send.
pub(crate) type Recording<'a> = (&'a mut RecordTap, &'a ReceiveBuffers, [usize; 2]);

impl ZeroCopyLane<MappedOnce> {
    /// [`Lane::poll`](crate::Lane::poll), with each frame recorded.
    pub(crate) fn poll_recorded(&mut self, recording: Recording<'_>) -> u32 {
        self.simd.run(
            self,
            #[inline(always)]
            |lane| {
                let frames = lane.forward_recorded(
                    recording,
                    #[inline(always)]
                    |lane| lane.forward(),
                );
                lane.reclaim_if_due(frames);
                frames
            },
        )
    }

    /// Forwards a batch with `forward`, and records it before any of its buffers is posted again.
    #[inline(always)]
    pub(super) fn forward_recorded(
        &mut self,
        (tap, buffers, ports): Recording<'_>,
        forward: impl FnOnce(&mut Self) -> u32,
    ) -> u32 {
        let (mut lengths, batch_size) = ([0; LARGEST_BATCH], self.batch_size);
        let Some((seen, is_sendable)) = self.look(&mut lengths[..batch_size as usize]) else {
            return 0;
        };
        let first = self.receiver.received;
        if seen == batch_size {
            buffers.slots.prefetch(first.wrapping_add(seen), seen as usize);
        }
        // A frame that has come since must wait for the next batch, or it would pass unrecorded.
        self.batch_size = seen;
        let frames = forward(self);
        self.batch_size = batch_size;
        if is_sendable {
            let (port, count) = (ports[0], frames as usize);
            let refusal = self.transmitter.closed().map(|cause| (cause, ports[1]));
            tap.add_relayed(Arrival { buffers, first, port, count, lengths: &lengths }, refusal);
        }
        frames
    }

    /// The lengths of a run of ordinary frames, or else of one other, and whether that can be sent.
    #[inline(always)]
    fn look(&mut self, lengths: &mut [u32]) -> Option<(u32, bool)> {
        match self.receiver.is_running().then(|| self.receiver.queue.scan(lengths).frames)? {
            0 => {
                let frame = *self.receiver.peek(&mut [Frame::default()]).first()?;
                *lengths.first_mut()? = frame.len.into();
                Some((1, flaw(frame).is_none()))
            }
            frames => Some((frames, true)),
        }
    }
}
