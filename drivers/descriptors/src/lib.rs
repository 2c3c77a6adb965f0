//! Intel's advanced descriptors, which ixgbe and igb share, and the rings that hold them.
//!
//! The layouts are the unions `ixgbe_adv_rx_desc` and `ixgbe_adv_tx_desc` of Linux's
//! `ixgbe_type.h`. The bits are its `IXGBE_RXD_STAT_*` and `IXGBE_ADVTXD_*`, which `E1000_ADVTXD_*`
//! in `igb/e1000_82575.h` repeat. A descriptor is four 32-bit words:
//!
//! | Descriptor | Words 0 and 1 | Word 2 | Word 3 |
//! |---|---|---|---|
//! | Receive, as posted | buffer address | 0 | 0 |
//! | Receive, written back | unused here | status and errors | length, in the low half |
//! | Transmit | buffer address | command and length | frame length << 14, status |
//!
//! This file handles one descriptor at a step, and `avx2.rs` does the same for eight.

#![no_std]

mod avx2;
mod compat;
mod one_ring;
#[cfg(test)]
mod tests;

#[doc(hidden)]
pub use compat::*;

use core::ops::RangeInclusive;
use core::ptr::NonNull;
use core::sync::atomic::{Ordering, compiler_fence};
use ringfence_base::{BufferRun, Descriptors, Pool, Simd};
use ringfence_types::BatchCount;

const DESCRIPTOR_BYTES: usize = 16;

const RX_DONE: u32 = 1 << 0;
const RX_END_OF_FRAME: u32 = 1 << 1;

const TX_DATA: u32 = 0b11 << 20;
const TX_END_OF_FRAME: u32 = 1 << 24;
const TX_INSERT_CRC: u32 = 1 << 25;
const TX_REPORT_STATUS: u32 = 1 << 27;
const TX_ADVANCED: u32 = 1 << 29;
const TX_SEGMENT: u32 = TX_DATA | TX_INSERT_CRC | TX_ADVANCED;
const TX_LAST_SEGMENT: u32 = TX_SEGMENT | TX_END_OF_FRAME;
const TX_FRAME_LENGTH_SHIFT: i32 = 14;
const TX_DONE: u32 = 1 << 0;

/// Words 2 and 3 of a transmit descriptor, for `len` bytes of a frame of `frame_len`.
#[inline(always)]
fn transmit_words(command: u32, len: u32, frame_len: u32) -> u64 {
    const WORD_3: u64 = 1 << (32 + TX_FRAME_LENGTH_SHIFT);
    // As a sum of products, it becomes one multiplication where both lengths are the same.
    u64::from(frame_len).wrapping_mul(WORD_3).wrapping_add(len.into()) | u64::from(command)
}

/// Words 2 and 3 of a receive descriptor, from one read: the card cannot change them any more.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct WriteBack(u64);

impl WriteBack {
    /// Whether any of the status and error `bits` is set.
    #[inline(always)]
    pub fn has(self, bits: u32) -> bool {
        self.0 as u32 & bits != 0
    }

    /// Whether the card has filled the buffer.
    #[inline(always)]
    pub fn is_done(self) -> bool {
        self.has(RX_DONE)
    }

    /// Whether the buffer is its frame's last.
    #[inline(always)]
    pub fn ends_frame(self) -> bool {
        self.has(RX_END_OF_FRAME)
    }

    /// The bytes that the card claims to have written.
    #[inline(always)]
    pub fn claimed_len(self) -> u32 {
        u32::from((self.0 >> 32) as u16)
    }
}

/// The test for an ordinary receive descriptor: one whole, undamaged frame whose length is within
/// bounds.
#[derive(Clone, Copy, Debug)]
pub struct FrameRule {
    status_mask: u32,
    status: u32,
    /// Moves the shortest length to `i32::MIN`, so that one signed comparison checks both bounds.
    bias: u32,
    biased_longest: u32,
}

impl FrameRule {
    /// Takes whole frames of these `lengths` that have none of the `errors` bits.
    #[doc(hidden)]
    pub fn ordinary(errors: u32, lengths: RangeInclusive<u16>) -> Self {
        Self::new(RX_DONE | RX_END_OF_FRAME | errors, RX_DONE | RX_END_OF_FRAME, lengths)
    }

    /// Takes descriptors whose bits in `status_mask`, which has some, equal `status`.
    pub fn new(status_mask: u32, status: u32, lengths: RangeInclusive<u16>) -> Self {
        assert!(status_mask != 0 && !lengths.is_empty(), "a rule that checks nothing");
        let bias = (1 << 31) - u32::from(*lengths.start());
        Self { status_mask, status, bias, biased_longest: bias + u32::from(*lengths.end()) }
    }

    /// The length of a descriptor that the rule takes.
    #[doc(hidden)]
    #[inline(always)]
    pub fn check(&self, descriptor: WriteBack) -> Option<u32> {
        let len = descriptor.claimed_len();
        let fits = len.wrapping_add(self.bias) as i32 <= self.biased_longest as i32;
        (descriptor.0 as u32 & self.status_mask == self.status && fits).then_some(len)
    }
}

/// A ring that a card shares. Cursors run freely, and the ring takes them modulo its length.
///
/// Methods that handle many descriptors stop where the ring wraps, and say how far they came.
pub struct DescriptorRing {
    start: NonNull<u8>,
    mask: u32,
    simd: Simd,
    _pool: Pool<Descriptors>,
}

// SAFETY: the pointer leads into the pool, which any core may use.
unsafe impl Send for DescriptorRing {}

impl DescriptorRing {
    /// `entries` descriptors, a power of two, at the start of `pool`.
    pub fn new(pool: Pool<Descriptors>, entries: u32, simd: Simd) -> Self {
        assert!(entries.is_power_of_two(), "a ring's length is a power of two");
        let start = pool.as_ptr(entries as usize * DESCRIPTOR_BYTES);
        Self { start, mask: entries - 1, simd, _pool: pool }
    }

    /// The vector instructions that it uses.
    pub fn simd(&self) -> Simd {
        self.simd
    }

    /// The number of descriptors.
    #[inline]
    pub fn entries(&self) -> u32 {
        self.mask + 1
    }

    /// The index that `cursor` stands for, as head and tail registers count.
    #[inline]
    pub fn index(&self, cursor: u32) -> u32 {
        cursor & self.mask
    }

    #[inline(always)]
    fn at(&self, cursor: u32) -> *mut u8 {
        self.start.as_ptr().wrapping_add(self.index(cursor) as usize * DESCRIPTOR_BYTES)
    }

    #[inline(always)]
    fn until_wrap(&self, cursor: u32) -> u32 {
        self.entries() - self.index(cursor)
    }

    /// Posts receive buffers from `cursor` on. Returns how many.
    #[inline(always)]
    pub fn post(&self, cursor: u32, buffers: BufferRun) -> u32 {
        let (ring, count) = (self.at(cursor), buffers.count.min(self.until_wrap(cursor)));
        let groups = if self.simd.has_avx2() { count as usize / avx2::GROUP } else { 0 };
        if groups > 0 {
            // SAFETY: that many descriptors lie before the ring's end, and `simd` proves AVX2.
            unsafe { avx2::post(ring, buffers.first.get(), buffers.stride as u64, groups) };
        }
        let mut address = buffers.first.offset(groups * avx2::GROUP * buffers.stride).get();
        for index in groups * avx2::GROUP..count as usize {
            // SAFETY: the descriptor lies before the ring's end.
            unsafe { store(ring.add(index * DESCRIPTOR_BYTES), address, 0) };
            address = address.wrapping_add(buffers.stride as u64);
        }
        count
    }

    /// Reads a receive descriptor, before anything in its buffer is read.
    #[doc(hidden)]
    #[inline]
    pub fn write_back(&self, cursor: u32) -> WriteBack {
        // SAFETY: `at` stays inside the ring, whose pool is page-aligned.
        let words = unsafe { load(self.at(cursor)) };
        compiler_fence(Ordering::Acquire);
        WriteBack(words)
    }

    /// Writes a transmit descriptor from `cursor` on for each receive descriptor of `from` that
    /// `rule` takes. The frames lie in `buffers`, and their lengths are copied to `record`.
    #[doc(hidden)]
    #[inline(always)]
    pub fn relay(
        &self,
        cursor: u32,
        buffers: BufferRun,
        (from, from_cursor, rule): (&Self, u32, &FrameRule),
        record: &mut [u32],
    ) -> BatchCount {
        let to = self.transmission(cursor, buffers, TX_LAST_SEGMENT);
        from.each(from.received(from_cursor, rule), Some(to), record)
    }

    /// Asks the card to report when it has sent the descriptor at `cursor`, which ends a frame and
    /// is `len` bytes long. The length comes from the caller, since the card can write to the ring.
    #[doc(hidden)]
    #[inline]
    pub fn request_report(&self, cursor: u32, len: u32) {
        let word = transmit_words(TX_LAST_SEGMENT | TX_REPORT_STATUS, len, 0) as u32;
        // SAFETY: `at` stays inside the ring, whose pool is page-aligned.
        unsafe { self.at(cursor).cast::<u32>().add(2).write_volatile(word) }
    }

    /// Whether the card has made the report that was requested at `cursor`.
    #[doc(hidden)]
    #[inline]
    pub fn is_reported(&self, cursor: u32) -> bool {
        (self.write_back(cursor).0 >> 32) as u32 & TX_DONE != 0
    }

    #[inline(always)]
    fn received<'a>(&self, cursor: u32, rule: &'a FrameRule) -> Lengths<'a> {
        Lengths::Received(self.at(cursor), self.until_wrap(cursor) as usize, rule)
    }

    #[inline(always)]
    fn transmission(&self, cursor: u32, buffers: BufferRun, command: u32) -> Transmission {
        Transmission {
            ring: self.at(cursor),
            room: buffers.count.min(self.until_wrap(cursor)) as usize,
            address: buffers.first.get(),
            stride: buffers.stride as u32,
            command,
        }
    }

    /// Copies `lengths` to `record`, and writes a transmit descriptor for each if there is a `to`.
    #[inline(always)]
    fn each(&self, lengths: Lengths, to: Option<Transmission>, record: &mut [u32]) -> BatchCount {
        let available = match lengths {
            Lengths::Received(_, count, _) => count,
            Lengths::Known(lengths) => lengths.len(),
        };
        let most = to.map_or(available, |to| to.room.min(available)).min(record.len());
        let record = &mut record[..most];
        let mut done = BatchCount::default();
        if most >= avx2::GROUP && self.simd.has_avx2() {
            // SAFETY: `record` is no longer than `lengths` or the ring, and `simd` proves AVX2.
            done = unsafe { avx2::each(lengths, to, record) };
        }
        let (mut index, mut bytes) = (done.frames as usize, done.bytes);
        let mut address =
            to.map_or(0, |to| to.address.wrapping_add(index as u64 * u64::from(to.stride)));
        while let Some(recorded) = record.get_mut(index) {
            let len = match lengths {
                Lengths::Received(ring, _, rule) => {
                    // SAFETY: `record` is no longer than what is left of the receive ring.
                    rule.check(WriteBack(unsafe { load(ring.add(index * DESCRIPTOR_BYTES)) }))
                }
                Lengths::Known(lengths) => lengths.get(index).copied(),
            };
            let Some(len) = len else { break };
            if let Some(to) = to {
                let words = transmit_words(to.command, len, len);
                // SAFETY: `record` is no longer than the room in the ring.
                unsafe { store(to.ring.add(index * DESCRIPTOR_BYTES), address, words) };
                address = address.wrapping_add(to.stride.into());
            }
            (*recorded, bytes, index) = (len, bytes.wrapping_add(len), index + 1);
        }
        BatchCount { frames: index as u32, bytes }
    }
}

/// Where the lengths of a batch's frames come from.
#[derive(Clone, Copy)]
enum Lengths<'a> {
    /// So many receive descriptors from this address on, for as long as the rule takes them.
    Received(*const u8, usize, &'a FrameRule),
    Known(&'a [u32]),
}

/// Transmit descriptors to write, one for each of a run of buffers. `room` of them lie at `ring`.
#[derive(Clone, Copy)]
struct Transmission {
    ring: *mut u8,
    room: usize,
    address: u64,
    stride: u32,
    command: u32,
}

/// Reads words 2 and 3 in one access.
///
/// # Safety
/// `descriptor` lies in a ring.
#[inline(always)]
unsafe fn load(descriptor: *const u8) -> u64 {
    // SAFETY: rings are page-aligned, and any bits are a valid integer.
    unsafe { descriptor.cast::<u64>().add(1).read_volatile() }
}

/// # Safety
/// `descriptor` lies in a ring.
#[inline(always)]
unsafe fn store(descriptor: *mut u8, address: u64, words: u64) {
    // SAFETY: rings are page-aligned, and no reference points into one.
    unsafe {
        descriptor.cast::<u64>().write_volatile(address);
        descriptor.cast::<u64>().add(1).write_volatile(words);
    }
}
