//! Copies of frames with their fate, for another core to read.
//!
//! The tap never waits. A frame that finds its ring full is counted, and the count goes with the
//! next frame of the same port that finds room.

use super::fates::{Dropped, Fates};
use super::filter::FilterStage;
use crate::queue::BufferedReceiver;
use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use ringfence_base::Clock;
use ringfence_stage::{FrameMask, Heads, LONGEST_FRAME};
use ringfence_types::heap::{self, HeapFull};
use rtrb::{Consumer, Producer, RingBuffer};

/// The ring has room for one frame in so many of its bytes, which the shortest nearly fill.
const BYTES_PER_FRAME: usize = 128;

/// A captured frame, but for its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Captured {
    /// When its batch was handled.
    pub uptime_ns: u64,
    /// Where it arrived, as stages number ports.
    pub port: u16,
    /// Its whole length.
    pub len: u16,
    /// How many of its bytes were kept.
    pub kept: u16,
    /// The frames of its port that found no room just before it.
    pub missed: u64,
    /// Why it was dropped, if it was.
    pub dropped: Option<Dropped>,
}

/// One core's end of a capture.
#[doc(hidden)]
pub struct CaptureTap {
    frames: Producer<Captured>,
    bytes: Producer<u8>,
    clock: Clock,
    dropped_only: bool,
    snap_len: usize,
    /// For each port that is captured, the frames missed since its last one.
    pub missed: Vec<Option<u64>>,
    frame: Box<[u8]>,
}

/// Housekeeping's end.
#[doc(hidden)]
pub struct CaptureReader {
    frames: Consumer<Captured>,
    bytes: Consumer<u8>,
}

impl CaptureTap {
    /// A tap on the ports that are `chosen`, by their numbers, with a ring of so many `bytes`.
    pub fn new(
        chosen: &[bool],
        dropped_only: bool,
        snap_len: usize,
        (bytes, clock): (usize, Clock),
    ) -> Result<(Box<Self>, CaptureReader), HeapFull> {
        let frames = bytes / BYTES_PER_FRAME;
        heap::check([bytes, frames * size_of::<Captured>()])?;
        let (frames, bytes) = (RingBuffer::new(frames), RingBuffer::new(bytes));
        let tap = Self {
            frames: frames.0,
            bytes: bytes.0,
            clock,
            dropped_only,
            snap_len,
            missed: chosen.iter().map(|chosen| chosen.then_some(0)).collect(),
            frame: vec![0; LONGEST_FRAME].into(),
        };
        Ok((Box::new(tap), CaptureReader { frames: frames.1, bytes: bytes.1 }))
    }

    /// Copies the wanted frames of the batch.
    #[inline(never)]
    pub(crate) fn finish(
        &mut self,
        (receiver, heads): (&BufferedReceiver, &Heads),
        (port, count): (usize, usize),
        (fates, filter): (&Fates, Option<&FilterStage>),
    ) {
        let Some(mut missed) = self.missed.get(port).copied().flatten() else { return };
        let dropped = fates.dropped();
        let mut wanted = if self.dropped_only { dropped } else { FrameMask::first(count) };
        let uptime_ns = self.clock.nanoseconds();
        while let Some(index) = { wanted }.next() {
            let (head, tail) = (heads.head(index), heads.tail(index));
            let len = head.len() + tail.len();
            let kept = len.min(self.snap_len);
            if self.frames.is_full() || self.bytes.write_chunk_uninit(kept).is_err() {
                // The rest are given up too, so that a full ring costs a flood next to nothing.
                missed += wanted.len() as u64;
                break;
            }
            let (head, of_tail) = (&head[..kept.min(head.len())], kept.saturating_sub(head.len()));
            // The ring has just been seen to have room, and only this core fills it.
            let _ = self.bytes.push_entire_slice(head);
            if of_tail > 0 {
                let received = &mut self.frame[..tail.start + of_tail];
                receiver.read(index, received);
                let _ = self.bytes.push_entire_slice(&received[tail.start..]);
            }
            let _ = self.frames.push(Captured {
                uptime_ns,
                port: port as u16,
                len: len as u16,
                kept: kept as u16,
                missed: core::mem::take(&mut missed),
                dropped: dropped.contains(index).then(|| fates.culprit(index, filter)),
            });
            wanted.next();
        }
        self.missed[port] = Some(missed);
    }
}

impl CaptureReader {
    /// The oldest frame.
    pub fn peek(&self) -> Option<&Captured> {
        self.frames.peek().ok()
    }

    /// Takes it, and appends its bytes to `bytes`.
    pub fn pop(&mut self, bytes: &mut Vec<u8>) -> Option<Captured> {
        let (frame, start) = (self.frames.pop().ok()?, bytes.len());
        bytes.resize(start + usize::from(frame.kept), 0);
        self.bytes.pop_entire_slice(&mut bytes[start..]).expect("bytes go ahead of their frame");
        Some(frame)
    }
}
