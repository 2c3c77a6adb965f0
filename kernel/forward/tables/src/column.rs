//! A batch's frames side by side: one word of each, and the loads that turn rows into such words.

use core::arch::x86_64::_mm_loadu_si128;
use core::ops::Range;

use ringfence_types::LARGEST_BATCH;

use crate::lanes::{LANES, Lanes, U32x8};

const GROUPS: usize = LARGEST_BATCH / LANES;

/// The groups of eight frames up to the last that has a bit in `frames`.
#[inline(always)]
pub fn groups(frames: u64) -> Range<usize> {
    0..((u64::BITS - frames.leading_zeros()) as usize).div_ceil(LANES)
}

/// The indices of the bits of `frames`, in order.
#[inline(always)]
pub(crate) fn each(mut frames: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(
        #[inline(always)]
        move || {
            let index = core::num::NonZero::new(frames)?.trailing_zeros();
            frames &= frames - 1;
            Some(index as usize)
        },
    )
}

/// One word for each frame of a batch.
#[derive(Clone)]
#[repr(align(64))]
pub struct Column(pub [u32; LARGEST_BATCH]);

impl Default for Column {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Column {
    /// The words of one group.
    #[inline(always)]
    pub fn get<const AVX2: bool>(&self, lanes: Lanes<AVX2>, group: usize) -> U32x8<AVX2> {
        lanes.load(self.0.as_chunks().0[group % GROUPS])
    }

    /// Replaces the words of one group.
    #[inline(always)]
    pub fn set<const AVX2: bool>(&mut self, group: usize, words: U32x8<AVX2>) {
        self.0.as_chunks_mut().0[group % GROUPS] = words.words();
    }

    /// Those of `frames` whose word gets its top bit from `test`.
    #[inline(always)]
    pub fn select<const AVX2: bool>(
        &self,
        lanes: Lanes<AVX2>,
        frames: u64,
        test: impl Fn(U32x8<AVX2>) -> U32x8<AVX2>,
    ) -> u64 {
        // Half of the largest batch is the usual one, and a fixed count needs no loop.
        let mut found = 0;
        for group in 0..GROUPS / 2 {
            found |= test(self.get(lanes, group)).bits() << (group * LANES);
        }
        if frames >> (LARGEST_BATCH / 2) != 0 {
            for group in GROUPS / 2..GROUPS {
                found |= test(self.get(lanes, group)).bits() << (group * LANES);
            }
        }
        found & frames
    }
}

/// Eight stretches of some bytes, each at an offset of its own.
pub struct Windows<'a, const AVX2: bool> {
    lanes: Lanes<AVX2>,
    bytes: &'a [u8],
    offsets: [u32; LANES],
}

impl<'a, const AVX2: bool> Windows<'a, AVX2> {
    /// The length of each.
    pub const LEN: usize = 96;

    /// A window that would not fit in `bytes` lies at their end instead.
    ///
    /// # Panics
    /// If not even one fits.
    #[inline(always)]
    pub fn new(lanes: Lanes<AVX2>, bytes: &'a [u8], offsets: U32x8<AVX2>) -> Self {
        let last = bytes.len().checked_sub(Self::LEN).expect("the bytes hold a window");
        Self { lanes, bytes, offsets: offsets.min(last as u32).words() }
    }

    /// The four little-endian words that start at `offset` in each window.
    #[inline(always)]
    pub fn words(&self, offset: usize) -> [U32x8<AVX2>; 4] {
        assert!(offset <= Self::LEN - size_of::<[u32; 4]>());
        let start = self.bytes.as_ptr().wrapping_add(offset);
        // SAFETY: `new` kept each window within the bytes, and these 16 lie within the window.
        let row =
            |lane: usize| unsafe { _mm_loadu_si128(start.add(self.offsets[lane] as usize).cast()) };
        self.lanes.transpose([row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)])
    }
}
