//! A transmit queue with buffers of its own, which frames are copied into.

use super::Source;
use super::arrivals::{Arrival, Arrivals, Picks};
use crate::{DropReason, Geometry, Outlet};
use core::time::Duration;
use ringfence_base::{DeviceReads, Iova, Pool, Simd, Slots};
use ringfence_drivers::queue::{Frame, LARGEST_BATCH, LONGEST_FRAME, Segment};

/// Ethernet's shortest frame without its CRC. Shorter ones are padded with zeros.
const PADDED_LEN: usize = 60;
const SLOT: usize = Geometry::TRANSMIT_SLOT;

/// An outlet with a pool that only its own card can reach, and only to read.
///
/// Frames are put in between [`Sink::begin`] and [`Sink::flush`], a batch at most.
pub struct Sink {
    outlet: Outlet,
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

impl Sink {
    /// `pool` is laid out by [`Geometry::transmit`] for the outlet's ring, and its card sees it at
    /// `granted`.
    pub fn new(outlet: Outlet, pool: Pool<DeviceReads>, granted: Iova, simd: Simd) -> Self {
        let geometry = Geometry::transmit(outlet.queue.entries());
        let slots = Slots::new(pool, 0, geometry.stride, geometry.count, simd);
        Self {
            outlet,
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
        self.outlet.reclaim();
        self.room = if self.is_open() { self.outlet.queue.room() } else { 0 };
    }

    #[inline(always)]
    pub(crate) fn is_open(&self) -> bool {
        self.outlet.closed().is_none()
    }

    #[inline(always)]
    pub(crate) fn fits(&self, len: usize) -> bool {
        self.staged + len.div_ceil(SLOT) as u32 <= self.room
    }

    /// The first of `lengths`, as many as should be put in now. The rest can wait for room; a
    /// closed port takes them all, to drop them.
    #[inline(always)]
    pub(super) fn admit<'a>(&self, lengths: &'a [u32]) -> &'a [u32] {
        if !self.is_open() || lengths.len() * LONGEST_FRAME.div_ceil(SLOT) <= self.room as usize {
            return lengths;
        }
        let mut slots = 0;
        let fits = |len: &&u32| {
            slots += len.div_ceil(SLOT as u32);
            slots <= self.room
        };
        lengths.get(..lengths.iter().take_while(fits).count()).unwrap_or_default()
    }

    /// Copies in the oldest frames of `source`, with `heads` in place of their first bytes, and
    /// sends them. False, with nothing done, unless all are plain and fit.
    #[inline(always)]
    pub(super) fn send_all<const HEAD: usize>(
        &mut self,
        source: &Source,
        lengths: &[u32],
        heads: &[[u8; HEAD]],
    ) -> bool {
        let longest = SLOT.min(source.geometry.size) as i32;
        let plain =
            |all, &len: &u32| all & (len as i32 >= PADDED_LEN as i32) & (len as i32 <= longest);
        if lengths.len() > self.room as usize || !lengths.iter().fold(true, plain) {
            return false;
        }
        self.slots.copy_frames(self.next, &source.slots, source.inlet.received, lengths, heads);
        let buffers = |taken: u32| self.geometry.run(self.granted, self.next.wrapping_add(taken));
        self.outlet.queue.send_each(lengths, buffers);
        self.advance(lengths.len() as u32);
        true
    }

    /// Sends the `picks` of a batch, or counts them as dropped. Each head comes from its private
    /// copy, so the bytes that were judged are the bytes that leave.
    #[inline(always)]
    pub(super) fn send_picks<const HEAD: usize>(
        &mut self,
        arrivals: &Arrivals<'_, HEAD>,
        mut picks: Picks,
    ) {
        if picks == Picks::NONE {
            return;
        }
        self.begin();
        if HEAD <= PADDED_LEN
            && picks == arrivals.all
            && self.send_all(arrivals.source, arrivals.lengths(), arrivals.heads())
        {
            return;
        }
        while picks != Picks::NONE {
            picks = self.put_plain(arrivals.source, arrivals, picks);
            if let Some(index) = picks.next() {
                self.put_unusual(arrivals.source, arrivals.get(index));
            }
        }
        self.flush();
    }

    /// Copies in frames for as long as they are plain and fit, and returns the rest. As an argument
    /// of its own, `source` is known not to change, and stays in registers.
    #[inline(never)]
    fn put_plain<const HEAD: usize>(
        &mut self,
        source: &Source,
        arrivals: &Arrivals<'_, HEAD>,
        mut picks: Picks,
    ) -> Picks {
        let plain = PADDED_LEN..=SLOT.min(source.geometry.size);
        let (mut staged, mut rest) = (self.staged as usize, picks);
        let room = LARGEST_BATCH.min(self.room as usize);
        while let Some(index) = rest.next() {
            let Arrival { first, len, head } = arrivals.get(index);
            if staged >= room || !plain.contains(&len) {
                break;
            }
            let (slot, done) = (self.next.wrapping_add(staged as u32), head.len());
            if done > 0 {
                self.slots.write(slot, 0, head);
            }
            if len > done {
                self.slots.copy_from((slot, done), &source.slots, (first, done), len - done);
            }
            self.lengths[staged] = len as u32;
            (staged, picks) = (staged + 1, rest);
        }
        self.staged = staged as u32;
        picks
    }

    #[inline(never)]
    fn put_unusual(
        &mut self,
        source: &Source,
        Arrival { first: mut buffer, len, head }: Arrival<'_>,
    ) {
        if !self.start_frame(head, len) {
            return;
        }
        let (mut done, mut skip) = (head.len(), head.len());
        while done < len {
            let part = (len - done).min(source.geometry.size.saturating_sub(skip));
            self.slots.copy_from((self.slot(), done), &source.slots, (buffer, skip), part);
            (buffer, skip, done) = (buffer.wrapping_add(1), 0, done + part);
        }
        self.finish_frame(len);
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
            let reason = self.outlet.closed().unwrap_or(DropReason::QueueFull);
            self.outlet.tally.count_drops(reason, 1);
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
            self.outlet.queue.send(segments);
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
            self.outlet.queue.send_each(lengths, buffers);
            self.advance(staged);
        }
    }

    pub(crate) fn tend(&mut self, now: Duration) {
        self.outlet.reclaim();
        self.outlet.tend(now);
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
