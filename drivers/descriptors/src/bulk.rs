//! Loops over many descriptors: eight at a step with AVX2, and one at a step without.
//!
//! Unpacking works within 128-bit halves, so a vector holds a group's even descriptors, then its odd.

use super::{DESCRIPTOR, FRAME_LENGTH_SHIFT, FrameRule};
use core::arch::x86_64::*;
use ringfence_base::{BufferRun, Chunk, splat};
use ringfence_types::BatchCount;

pub(super) const GROUP: usize = 8;

/// Where the lengths of frames come from. `None` ends a loop.
pub(super) trait Lengths: Copy {
    /// # Safety
    /// There is an item at `index`.
    unsafe fn one(self, index: usize) -> Option<u32>;

    /// # Safety
    /// There are eight items from `index` on, and the CPU has AVX2.
    unsafe fn group(self, index: usize) -> Option<__m256i>;
}

/// Receive descriptors, as far as a rule takes them. What was read of a group that is not taken is
/// thrown away, so each length that is used comes from the same read as its check.
#[derive(Clone, Copy)]
pub(super) struct Received<'a>(pub(super) *const u8, pub(super) &'a FrameRule);

impl Lengths for Received<'_> {
    #[inline(always)]
    unsafe fn one(self, index: usize) -> Option<u32> {
        // SAFETY: the caller vouches for the descriptor, and rings are page-aligned.
        self.1
            .length_of(unsafe { self.0.add(index * DESCRIPTOR + 8).cast::<u64>().read_volatile() })
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn group(self, index: usize) -> Option<__m256i> {
        let Self(ring, rule) = self;
        // SAFETY: the caller vouches for all eight descriptors, and for AVX2.
        let uppers = |first: usize| unsafe {
            let pairs = ring.add((index + first) * DESCRIPTOR).cast::<__m256i>();
            let uppers =
                _mm256_unpackhi_epi64(pairs.read_unaligned(), pairs.add(1).read_unaligned());
            _mm256_castsi256_ps(uppers.opaque())
        };
        let (first, second) = (uppers(0), uppers(4));
        let status = _mm256_castps_si256(_mm256_shuffle_ps::<0b10_00_10_00>(first, second));
        let word3 = _mm256_castps_si256(_mm256_shuffle_ps::<0b11_01_11_01>(first, second));
        let len = _mm256_and_si256(word3, splat(u16::MAX.into()));

        let biased = _mm256_add_epi32(len, splat(rule.bias));
        let bad_length = _mm256_cmpgt_epi32(biased, splat(rule.biased_longest));
        let wrong = _mm256_or_si256(_mm256_xor_si256(status, splat(rule.status)), bad_length);
        (_mm256_testz_si256(wrong, splat(rule.status_mask)) != 0).then_some(len)
    }
}

/// Lengths in private memory.
impl Lengths for *const u32 {
    #[inline(always)]
    unsafe fn one(self, index: usize) -> Option<u32> {
        // SAFETY: the caller vouches for the item.
        Some(unsafe { self.add(index).read() })
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn group(self, index: usize) -> Option<__m256i> {
        // SAFETY: the caller vouches for the items.
        let in_order = unsafe { self.add(index).cast::<__m256i>().read_unaligned() };
        Some(_mm256_permutevar8x32_epi32(in_order, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7)))
    }
}

/// Transmit descriptors to write, one for each of a run of buffers.
#[derive(Clone, Copy)]
pub(super) struct Transmit {
    pub(super) ring: *mut u8,
    pub(super) address: u64,
    pub(super) stride: u32,
    pub(super) command: u32,
}

/// Notes lengths from `done` on, and if `SEND` writes a transmit descriptor for each.
///
/// # Safety
/// `lengths`, and if `SEND` the transmit ring, have as many items as `noted`.
#[inline(always)]
pub(super) unsafe fn singly<const SEND: bool>(
    lengths: impl Lengths,
    to: Transmit,
    noted: &mut [u32],
    done: BatchCount,
) -> BatchCount {
    const IN_BOTH_WORDS: u64 = 1 | 1 << (32 + FRAME_LENGTH_SHIFT);
    let (mut index, mut bytes) = (done.frames as usize, done.bytes);
    let mut address = to.address.wrapping_add(index as u64 * u64::from(to.stride));
    while let Some(note) = noted.get_mut(index) {
        // SAFETY: the index is below the number of notes.
        let Some(len) = (unsafe { lengths.one(index) }) else { break };
        if SEND {
            let upper = u64::from(len).wrapping_mul(IN_BOTH_WORDS) | u64::from(to.command);
            // SAFETY: as above.
            unsafe { store_one(to.ring.add(index * DESCRIPTOR), address, upper) };
            address = address.wrapping_add(to.stride.into());
        }
        *note = len;
        bytes = bytes.wrapping_add(len);
        index += 1;
    }
    BatchCount { frames: index as u32, bytes }
}

/// As [`singly`], from the start and for whole groups only.
///
/// # Safety
/// As for [`singly`], on a CPU with AVX2.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) unsafe fn in_groups<const SEND: bool>(
    lengths: impl Lengths,
    to: Transmit,
    noted: &mut [u32],
) -> BatchCount {
    let stride = _mm256_set1_epi64x(to.stride.into());
    let offsets = _mm256_mul_epu32(stride, _mm256_setr_epi64x(0, 2, 1, 3));
    let mut addresses = _mm256_add_epi64(_mm256_set1_epi64x(to.address as i64), offsets);
    let four_strides = _mm256_slli_epi64::<2>(stride);
    let mut sums = _mm256_setzero_si256();
    let mut index = 0;

    for notes in noted.as_chunks_mut::<GROUP>().0 {
        // SAFETY: a whole group remains.
        let Some(len) = (unsafe { lengths.group(index) }) else { break };
        if SEND {
            let word2 = _mm256_or_si256(len, splat(to.command));
            let word3 = _mm256_slli_epi32::<FRAME_LENGTH_SHIFT>(len);
            let halves = [_mm256_unpacklo_epi32(word2, word3), _mm256_unpackhi_epi32(word2, word3)];
            for (half, uppers) in halves.into_iter().enumerate() {
                // SAFETY: a whole group remains.
                unsafe {
                    let four = to.ring.add((index + 4 * half) * DESCRIPTOR);
                    _mm256_unpacklo_epi64(addresses, uppers).store(four);
                    _mm256_unpackhi_epi64(addresses, uppers).store(four.add(2 * DESCRIPTOR));
                }
                addresses = _mm256_add_epi64(addresses, four_strides);
            }
        }
        let in_order = _mm256_permutevar8x32_epi32(len, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        // SAFETY: the notes are as large as the vector.
        unsafe { in_order.store(notes.as_mut_ptr().cast()) };
        sums = _mm256_add_epi32(sums, len);
        index += GROUP;
    }
    BatchCount { frames: index as u32, bytes: sum(sums) }
}

/// # Safety
/// `descriptor` is aligned and valid for writing.
#[inline(always)]
pub(super) unsafe fn store_one(descriptor: *mut u8, address: u64, upper: u64) {
    // SAFETY: the caller's promise is the one needed.
    unsafe {
        descriptor.cast::<u64>().write_volatile(address);
        descriptor.cast::<u64>().add(1).write_volatile(upper);
    }
}

/// Posts `buffers` from the `done`-th on.
///
/// # Safety
/// `ring` leads to a descriptor for each buffer.
#[inline(always)]
pub(super) unsafe fn post_singly(ring: *mut u8, buffers: BufferRun, done: usize) {
    let mut address = buffers.first.offset(done * buffers.stride);
    for index in done..buffers.count as usize {
        // SAFETY: the index is below the count.
        unsafe { store_one(ring.add(index * DESCRIPTOR), address.get(), 0) };
        address = address.offset(buffers.stride);
    }
}

/// Posts whole groups of buffers.
///
/// # Safety
/// `ring` leads to `groups` groups of descriptors, and the CPU has AVX2.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn post_groups(ring: *mut u8, address: u64, stride: u64, groups: usize) {
    let mut pair = _mm256_setr_epi64x(address as i64, 0, address.wrapping_add(stride) as i64, 0);
    let step = _mm256_setr_epi64x(2 * stride as i64, 0, 2 * stride as i64, 0);
    for group in 0..groups {
        for index in [0, 2, 4, 6] {
            // SAFETY: the caller vouches for the whole group.
            unsafe { pair.store(ring.add((group * GROUP + index) * DESCRIPTOR)) };
            pair = _mm256_add_epi64(pair, step);
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn sum(words: __m256i) -> u32 {
    let four = _mm_add_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
    let two = _mm_add_epi32(four, _mm_shuffle_epi32::<0b11_10_11_10>(four));
    _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32::<0b01_01_01_01>(two))) as u32
}
