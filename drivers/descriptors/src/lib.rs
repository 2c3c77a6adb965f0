//! Rings of 16-byte descriptors.
//!
//! The layouts are those of Intel's advanced descriptors (Linux `ixgbe_type.h`, unions
//! `ixgbe_adv_rx_desc` and `ixgbe_adv_tx_desc`), as four 32-bit words:
//!
//! | Descriptor | Words 0 and 1 | Word 2 | Word 3 |
//! |---|---|---|---|
//! | Receive, as posted | buffer address | 0 | 0 |
//! | Receive, written back | unused here | status and errors | length, in the low half |
//! | Transmit | buffer address | command and length | frame length << 14, status |

#![no_std]

mod bulk;

use self::bulk::{GROUP, Lengths, Received, Transmit, store_one};
use core::ops::RangeInclusive;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::{Ordering, compiler_fence};
use ringfence_base::{BufferRun, Descriptors, Iova, Pool, Simd};
use ringfence_types::BatchCount;

const DESCRIPTOR: usize = 16;

/// Where a transmit descriptor's last word repeats the frame's length.
pub const FRAME_LENGTH_SHIFT: i32 = 14;

/// Which received descriptors are ordinary: each a whole frame, of a length within bounds.
#[derive(Clone, Copy, Debug)]
pub struct FrameRule {
    status_mask: u32,
    status: u32,
    /// Moves the shortest length to `i32::MIN`, so that one signed comparison checks both bounds.
    bias: u32,
    biased_longest: u32,
}

impl FrameRule {
    /// Takes descriptors whose bits in `status_mask`, which has some, equal `status`.
    pub fn new(status_mask: u32, status: u32, lengths: RangeInclusive<u16>) -> Self {
        assert!(status_mask != 0 && !lengths.is_empty(), "a rule that checks nothing");
        let bias = (1 << 31) - u32::from(*lengths.start());
        Self { status_mask, status, bias, biased_longest: bias + u32::from(*lengths.end()) }
    }

    /// The length in words 2 and 3 of a descriptor, if the rule takes it.
    #[inline(always)]
    pub fn length_of(&self, upper: u64) -> Option<u32> {
        let len = u32::from((upper >> 32) as u16);
        let fits = len.wrapping_add(self.bias) as i32 <= self.biased_longest as i32;
        (upper as u32 & self.status_mask == self.status && fits).then_some(len)
    }
}

/// Transmit descriptors to be written, one for each buffer.
#[derive(Clone, Copy)]
pub struct Posting<'a> {
    /// The transmit ring.
    pub ring: &'a DescriptorRing,
    /// Where the first goes.
    pub cursor: u32,
    /// The buffers, and so the most frames.
    pub buffers: BufferRun,
    /// Word 2, to which each length is added.
    pub command: u32,
}

impl Posting<'_> {
    /// Writes a descriptor for each of `lengths`, up to where the ring wraps, and copies those
    /// lengths to `noted`.
    #[inline(always)]
    pub fn of_lengths(self, lengths: &[u32], noted: &mut [u32]) -> BatchCount {
        let most = lengths.len().min(self.most() as usize);
        // SAFETY: both have `most` items.
        unsafe { self.ring.each::<true>(lengths.as_ptr(), self.transmit(), noted, most) }
    }

    /// Writes a descriptor for each one of `from` that `rule` takes, from `cursor` up to where
    /// either ring wraps, and copies the lengths to `noted`.
    #[inline(always)]
    pub fn of_received(
        self,
        from: &DescriptorRing,
        cursor: u32,
        rule: &FrameRule,
        noted: &mut [u32],
    ) -> BatchCount {
        let most = self.most().min(from.until_wrap(cursor)) as usize;
        // SAFETY: both have `most` items.
        unsafe { from.each::<true>(Received(from.at(cursor), rule), self.transmit(), noted, most) }
    }

    #[inline(always)]
    fn most(&self) -> u32 {
        self.buffers.count.min(self.ring.until_wrap(self.cursor))
    }

    #[inline(always)]
    fn transmit(&self) -> Transmit {
        let Self { ring, cursor, buffers, command } = *self;
        Transmit {
            ring: ring.at(cursor),
            address: buffers.first.get(),
            stride: buffers.stride as u32,
            command,
        }
    }
}

/// A ring that a device shares, indexed by a free-running cursor.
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
        let start = pool.as_ptr(entries as usize * DESCRIPTOR);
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
        self.start.as_ptr().wrapping_add(self.index(cursor) as usize * DESCRIPTOR)
    }

    #[inline(always)]
    fn until_wrap(&self, cursor: u32) -> u32 {
        self.entries() - self.index(cursor)
    }

    /// Reads words 2 and 3 in one access, before anything that they vouch for is read.
    #[inline]
    pub fn load_upper(&self, cursor: u32) -> u64 {
        // SAFETY: `at` stays inside the ring, whose pool is page-aligned.
        let upper = unsafe { self.at(cursor).cast::<u64>().add(1).read_volatile() };
        compiler_fence(Ordering::Acquire);
        upper
    }

    /// Writes a whole descriptor.
    #[inline]
    pub fn store(&self, cursor: u32, address: Iova, upper: u64) {
        // SAFETY: `at` stays inside the ring, whose pool is page-aligned.
        unsafe { store_one(self.at(cursor), address.get(), upper) }
    }

    /// Rewrites word 2 alone.
    #[inline]
    pub fn store_command(&self, cursor: u32, command: u32) {
        // SAFETY: `at` stays inside the ring, whose pool is page-aligned.
        unsafe { self.at(cursor).cast::<u32>().add(2).write_volatile(command) }
    }

    /// Posts receive buffers from `cursor` on, up to where the ring wraps. Returns how many.
    #[inline(always)]
    pub fn post(&self, cursor: u32, buffers: BufferRun) -> u32 {
        let buffers = BufferRun { count: buffers.count.min(self.until_wrap(cursor)), ..buffers };
        let groups = if self.simd.has_avx2() { buffers.count as usize / GROUP } else { 0 };
        let ring = self.at(cursor);
        // SAFETY: that many descriptors lie before the ring's end, and `simd` proves AVX2.
        unsafe {
            if groups > 0 {
                bulk::post_groups(ring, buffers.first.get(), buffers.stride as u64, groups);
            }
            bulk::post_singly(ring, buffers, groups * GROUP);
        }
        buffers.count
    }

    /// Fills `lengths` from the received descriptors that `rule` takes, from `cursor` up to where
    /// the ring wraps.
    #[inline(always)]
    pub fn scan(&self, cursor: u32, rule: &FrameRule, lengths: &mut [u32]) -> BatchCount {
        let unused = Transmit { ring: null_mut(), address: 0, stride: 0, command: 0 };
        let most = self.until_wrap(cursor) as usize;
        // SAFETY: `most` descriptors lie before the ring's end.
        let total =
            unsafe { self.each::<false>(Received(self.at(cursor), rule), unused, lengths, most) };
        compiler_fence(Ordering::Acquire);
        total
    }

    /// # Safety
    /// `lengths`, and if `SEND` the transmit ring, have `most` items.
    #[inline(always)]
    unsafe fn each<const SEND: bool>(
        &self,
        lengths: impl Lengths,
        to: Transmit,
        noted: &mut [u32],
        most: usize,
    ) -> BatchCount {
        let most = most.min(noted.len());
        let noted = &mut noted[..most];
        let mut done = BatchCount::default();
        // SAFETY: `noted` is cut to what the caller vouches for, and `simd` proves AVX2.
        unsafe {
            if most >= GROUP && self.simd.has_avx2() {
                done = bulk::in_groups::<SEND>(lengths, to, noted);
            }
            bulk::singly::<SEND>(lengths, to, noted, done)
        }
    }
}
