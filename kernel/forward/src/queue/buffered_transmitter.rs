//! A transmit queue with buffers of its own, which frames are copied into.

use super::buffered_receiver::BufferedReceiver;
use super::geometry::Geometry;
use super::transmitter::Transmitter;
use core::time::Duration;
use ringfence_base::{DeviceReads, Iova, Pool, Rows, Simd, Slots};
use ringfence_queues::{Frame, LARGEST_BATCH, LONGEST_FRAME, Segment};
use ringfence_stage::{DropCause, FrameMask, Heads};
use ringfence_types::{BatchCount, PADDED_LEN};

const SLOT: usize = Geometry::TRANSMIT_SLOT;

/// A transmitter with a pool that only its own card can reach, and only to read.
///
/// Up to a batch of frames is put in between a call of `begin` and one of `flush`.
pub struct BufferedTransmitter {
    transmitter: Transmitter,
    slots: Slots<DeviceReads>,
    geometry: Geometry,
    granted: Iova,
    /// The slot after the last one that was sent from.
    next: u32,
    /// The frames that wait in the slots from `next` on, and their lengths.
    staged: u32,
    lengths: [u32; LARGEST_BATCH],
    /// The slots from `next` on that are free.
    room: u32,
}

impl BufferedTransmitter {
    /// `pool` is laid out by [`Geometry::transmit`] for the transmitter's ring, and its card sees
    /// it at `granted`.
    pub fn new(
        transmitter: Transmitter,
        pool: Pool<DeviceReads>,
        granted: Iova,
        simd: Simd,
    ) -> Self {
        let geometry = Geometry::transmit(transmitter.queue.entries());
        let slots = Slots::new(pool, 0, geometry.stride, geometry.count, simd);
        Self {
            transmitter,
            slots,
            geometry,
            granted,
            next: 0,
            staged: 0,
            lengths: [0; LARGEST_BATCH],
            room: 0,
        }
    }

    /// Learns how much room there is.
    #[inline(always)]
    pub(crate) fn begin(&mut self) {
        self.transmitter.reclaim();
        self.room = if self.is_open() { self.transmitter.queue.room() } else { 0 };
    }

    #[inline(always)]
    pub(crate) fn is_open(&self) -> bool {
        self.transmitter.closed().is_none()
    }

    /// The segments that the card has not given back.
    pub(crate) fn pending(&self) -> u32 {
        self.transmitter.queue.pending()
    }

    #[inline(always)]
    pub(crate) fn fits(&self, len: usize) -> bool {
        self.staged + len.div_ceil(SLOT) as u32 <= self.room
    }

    /// Counts the frames at the start of `lengths` that fit now, even if each grows by `growth`
    /// bytes. The others can wait for room. A port that is down admits them all, so that they are
    /// dropped and counted.
    #[inline(always)]
    pub(crate) fn admit(&self, lengths: &[u32], growth: usize) -> BatchCount {
        let (mut admitted, mut slots) = (BatchCount::default(), 0);
        let room = if self.is_open() { self.room as usize } else { usize::MAX };
        for &len in lengths {
            slots += (len as usize + growth).div_ceil(SLOT);
            if slots > room {
                break;
            }
            admitted = BatchCount { frames: admitted.frames + 1, bytes: admitted.bytes + len };
        }
        admitted
    }

    /// Whether [`Self::admit`] would take any `count` frames.
    #[inline(always)]
    pub(crate) fn admits_any(&self, count: u32) -> bool {
        count * LONGEST_FRAME.div_ceil(SLOT) as u32 <= self.room
    }

    /// Copies in the oldest frames of `from`, with `heads` in place of their first bytes, and sends
    /// them. False, with nothing done, unless there is room and [each is one copy](is_one_copy).
    #[inline(always)]
    pub(crate) fn send_all<const HEAD: usize>(
        &mut self,
        from: &BufferedReceiver,
        lengths: &[u32],
        heads: &[[u8; HEAD]],
    ) -> bool {
        let and_this = |all, &len: &u32| all & is_one_copy(from, len, len);
        if lengths.len() > self.room as usize || !lengths.iter().fold(true, and_this) {
            return false;
        }
        self.slots.copy_frames(self.next, &from.buffers.slots, from.buffer_of(0), lengths, heads);
        let buffers = |taken: u32| self.geometry.run(self.granted, self.next.wrapping_add(taken));
        self.transmitter.queue.send_each(lengths, buffers);
        self.advance(lengths.len() as u32);
        true
    }

    /// Sends some of a batch of `count` frames, and returns those that it counts as dropped. Each
    /// head comes from its private copy, so the bytes that the stages saw are the bytes that leave.
    #[inline(always)]
    pub(crate) fn send_some(
        &mut self,
        from: &BufferedReceiver,
        heads: &Heads,
        count: usize,
        frames: FrameMask,
    ) -> FrameMask {
        if frames.is_empty() {
            return FrameMask::NONE;
        }
        self.begin();
        if let (Some(packed), Some(lengths)) = (heads.as_packed(), heads.lengths.get(..count))
            && frames == FrameMask::first(count)
            && self.send_all(from, lengths, &packed[..lengths.len()])
        {
            return FrameMask::NONE;
        }
        let may_be_short = heads.hold_short_frames() && frames.len() <= self.room as usize;
        let rest = if may_be_short { self.put_short(heads, frames) } else { frames };
        self.send_singly(from, heads, rest)
    }

    #[inline(never)]
    fn send_singly(
        &mut self,
        from: &BufferedReceiver,
        heads: &Heads,
        mut frames: FrameMask,
    ) -> FrameMask {
        let mut unsent = FrameMask::NONE;
        while !frames.is_empty() {
            frames = self.put_simple(from, heads, frames);
            if let Some(index) = frames.next()
                && !self.put_any(from, heads, index)
            {
                unsent |= FrameMask::only(index);
            }
        }
        self.flush();
        unsent
    }

    /// Copies in the first frames of a batch for as long as each is all in its head, and returns
    /// the rest. The shortest frames come fastest, so each instruction here shows in their time.
    #[inline(always)]
    fn put_short(&mut self, heads: &Heads, frames: FrameMask) -> FrameMask {
        let ((bytes, stride), accepted) = (heads.rows(), PADDED_LEN..=heads.snap_len().min(SLOT));
        let rows = Rows { bytes, stride, lengths: &heads.lengths, accepted };
        let rest = self.slots.write_rows(self.next, &rows, frames.bits(), &mut self.lengths);
        let rest = FrameMask::from_bits(rest);
        self.staged = (frames - rest).len() as u32;
        rest
    }

    /// Copies in frames for as long as there is room and each is one copy, and returns the rest.
    /// As a function of its own, it keeps what it reads of its arguments in registers.
    #[inline(never)]
    fn put_simple(
        &mut self,
        from: &BufferedReceiver,
        heads: &Heads,
        mut frames: FrameMask,
    ) -> FrameMask {
        let (mut staged, mut rest) = (self.staged as usize, frames);
        let room = LARGEST_BATCH.min(self.room as usize);
        while let Some(index) = rest.next() {
            let (head, tail) = (heads.head(index), heads.tail(index));
            let len = (head.len() + tail.end - tail.start) as u32;
            if staged >= room || !is_one_copy(from, tail.end as u32, len) {
                break;
            }
            let slot = self.next.wrapping_add(staged as u32);
            self.slots.write(slot, 0, head);
            if !tail.is_empty() {
                let start = (from.buffer_of(index), tail.start);
                self.slots.copy_from((slot, head.len()), &from.buffers.slots, start, tail.len());
            }
            self.lengths[staged] = len;
            (staged, frames) = (staged + 1, rest);
        }
        self.staged = staged as u32;
        frames
    }

    /// Copies in one frame that is short, long or chained. False if it is counted as dropped.
    #[inline(never)]
    fn put_any(&mut self, from: &BufferedReceiver, heads: &Heads, index: usize) -> bool {
        let (head, mut tail) = (heads.head(index), heads.tail(index));
        let (len, size) = (head.len() + tail.len(), from.buffers.geometry.size.max(1));
        if !self.start_frame(head, len) {
            return false;
        }
        while !tail.is_empty() {
            let buffer = from.buffer_of(index).wrapping_add((tail.start / size) as u32);
            let (offset, done) = (tail.start % size, len - tail.len());
            let part = tail.len().min(size - offset);
            self.slots.copy_from((self.slot(), done), &from.buffers.slots, (buffer, offset), part);
            tail.start += part;
        }
        self.finish_frame(len);
        true
    }

    /// Why a frame that does not fit is dropped.
    #[inline]
    pub(crate) fn refusal(&self) -> DropCause {
        self.transmitter.closed().unwrap_or(DropCause::QueueFull)
    }

    /// Copies in a frame of `len` bytes that starts with `head`, or counts it as dropped. The rest
    /// is what the slots held: zeros, or bytes that this port has already sent.
    #[inline]
    pub(crate) fn put_private(&mut self, head: &[u8], len: usize) {
        if self.start_frame(head, len) {
            self.finish_frame(len);
        }
    }

    #[inline]
    fn start_frame(&mut self, head: &[u8], len: usize) -> bool {
        let fits = self.fits(len);
        if fits {
            self.slots.write(self.slot(), 0, head);
        } else {
            let reason = self.refusal();
            self.transmitter.counters.count_drops(reason, 1);
        }
        fits
    }

    #[inline]
    fn finish_frame(&mut self, len: usize) {
        if len > SLOT {
            return self.send_long(len);
        }
        if let Some(padding @ [_, ..]) = [0; PADDED_LEN].get(len..) {
            self.slots.write(self.slot(), len, padding);
        }
        self.lengths[self.staged as usize % LARGEST_BATCH] = len.max(PADDED_LEN) as u32;
        self.staged += 1;
    }

    /// A long frame runs on through the slots that follow, or into the slack behind the last one.
    #[inline(never)]
    fn send_long(&mut self, len: usize) {
        self.flush();
        let frame = Frame { len: len as u16, ..Frame::default() };
        let start = self.geometry.run(self.granted, self.next).first;
        let segment =
            |index: usize| self.geometry.segment(frame, index as u32, start.offset(index * SLOT));
        let segments: [_; LONGEST_FRAME.div_ceil(SLOT)] =
            core::array::from_fn(|index| segment(index).unwrap_or(Segment::EMPTY));
        if let Some(segments) = segments.get(..len.div_ceil(SLOT)) {
            self.transmitter.queue.send(segments);
            self.advance(segments.len() as u32);
        }
    }

    /// Sends the frames that were put in.
    #[inline]
    pub(crate) fn flush(&mut self) {
        let staged = core::mem::take(&mut self.staged);
        if let Some(lengths @ [_, ..]) = self.lengths.get(..staged as usize) {
            let buffers =
                |taken: u32| self.geometry.run(self.granted, self.next.wrapping_add(taken));
            self.transmitter.queue.send_each(lengths, buffers);
            self.advance(staged);
        }
    }

    /// Has the card send the `len` bytes at `address` in place of its next slot, if there is room.
    pub(crate) fn send_from(&mut self, address: Iova, len: u16) -> bool {
        self.begin();
        let fits = self.fits(len.into());
        if fits {
            self.transmitter.queue.send(&[Segment { address, len, frame_len: len, last: true }]);
            self.advance(1);
        }
        fits
    }

    pub(crate) fn tend(&mut self, now: Duration) {
        self.transmitter.reclaim();
        self.transmitter.tend(now);
    }

    #[inline(always)]
    fn slot(&self) -> u32 {
        self.next.wrapping_add(self.staged)
    }

    #[inline(always)]
    fn advance(&mut self, slots: u32) {
        self.next = self.next.wrapping_add(slots);
        self.room -= slots;
    }
}

/// Whether a frame that was `received` bytes long, and leaves with `len`, lies in one buffer and
/// fills one slot without padding. The comparisons are signed because SSE2 has no others.
#[inline(always)]
fn is_one_copy(from: &BufferedReceiver, received: u32, len: u32) -> bool {
    (received as i32 <= from.buffers.geometry.size as i32)
        & (len as i32 >= PADDED_LEN as i32)
        & (len as i32 <= SLOT as i32)
}
