//! The loops of [`DescriptorRing`](crate::DescriptorRing), for eight descriptors at a step.
//!
//! AVX2 unpacks within each 128-bit half of a vector. A vector of lengths therefore holds a group's
//! even descriptors and then its odd ones, and is put in order only when it is stored.

use crate::{DESCRIPTOR_BYTES, FrameRule, Lengths, TX_FRAME_LENGTH_SHIFT, Transmission};
use core::arch::x86_64::*;
use ringfence_base::{Chunk, splat, store_shared};
use ringfence_types::BatchCount;

pub(crate) const GROUP: usize = 8;

/// Does the work of `DescriptorRing::each` for as many whole groups as it can.
///
/// # Safety
/// `lengths` and `to` have as many items as `record`, and the CPU has AVX2.
#[inline(always)]
pub(crate) unsafe fn each(
    lengths: Lengths,
    to: Option<Transmission>,
    record: &mut [u32],
) -> BatchCount {
    // Each pairing is compiled apart, so that no loop has to ask which one it is.
    // SAFETY: the caller's promise is the one needed, and `each_group` asks only for whole groups.
    unsafe {
        match (lengths, to) {
            (Lengths::Received(ring, _, rule), Some(to)) => relay_groups(ring, rule, to, record),
            (Lengths::Received(ring, _, rule), None) => scan_groups(ring, rule, record),
            (Lengths::Known(lengths), Some(to)) => send_groups(lengths.as_ptr(), to, record),
            (Lengths::Known(_), None) => BatchCount::default(),
        }
    }
}

/// A function that enables AVX2 itself cannot be forced inline, and this loop is too long for the
/// compiler to choose to. So it has none of its own, and is fast only within `Simd::run`.
///
/// # Safety
/// As for [`each`].
#[inline(always)]
unsafe fn relay_groups(
    ring: *const u8,
    rule: &FrameRule,
    to: Transmission,
    record: &mut [u32],
) -> BatchCount {
    // SAFETY: the CPU has AVX2, and both rings have a descriptor for each item of `record`.
    unsafe {
        let mut writer = Writer::new(to);
        each_group(
            record,
            #[inline(always)]
            |index| {
                let lengths = received(ring.add(index * DESCRIPTOR_BYTES), rule)?;
                writer.write(index, lengths);
                Some(lengths)
            },
        )
    }
}

/// # Safety
/// As for [`each`].
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn scan_groups(ring: *const u8, rule: &FrameRule, record: &mut [u32]) -> BatchCount {
    // SAFETY: the ring has a descriptor for each item of `record`.
    unsafe { each_group(record, |index| received(ring.add(index * DESCRIPTOR_BYTES), rule)) }
}

/// # Safety
/// As for [`each`].
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn send_groups(lengths: *const u32, to: Transmission, record: &mut [u32]) -> BatchCount {
    let mut writer = Writer::new(to);
    // SAFETY: there is a length and a descriptor for each item of `record`.
    unsafe {
        each_group(record, |index| {
            let in_order = lengths.add(index).cast::<__m256i>().read_unaligned();
            let evens_first = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
            let lengths = _mm256_permutevar8x32_epi32(in_order, evens_first);
            writer.write(index, lengths);
            Some(lengths)
        })
    }
}

/// Fills whole groups of `record` with the lengths that `group` gives for each first index.
///
/// # Safety
/// The CPU has AVX2.
#[inline(always)]
unsafe fn each_group(
    record: &mut [u32],
    mut group: impl FnMut(usize) -> Option<__m256i>,
) -> BatchCount {
    // SAFETY: the caller vouches for AVX2, and eight lengths are as large as a vector.
    unsafe {
        let (mut index, mut sums) = (0, _mm256_setzero_si256());
        for recorded in record.as_chunks_mut::<GROUP>().0 {
            let Some(lengths) = group(index) else { break };
            let in_order =
                _mm256_permutevar8x32_epi32(lengths, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            recorded.as_mut_ptr().cast::<__m256i>().write_unaligned(in_order);
            sums = _mm256_add_epi32(sums, lengths);
            index += GROUP;
        }
        BatchCount { frames: index as u32, bytes: sum(sums) }
    }
}

/// The lengths of eight receive descriptors, if `rule` takes them all. Otherwise what was read is
/// thrown away, so each length that is used comes from the same read as its check.
///
/// # Safety
/// `group` leads to eight descriptors.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn received(group: *const u8, rule: &FrameRule) -> Option<__m256i> {
    // SAFETY: the caller vouches for all eight descriptors.
    let pair = |first: usize| unsafe { __m256i::load(group.add(first * DESCRIPTOR_BYTES)) };
    let upper_words =
        |first| _mm256_castsi256_ps(_mm256_unpackhi_epi64(pair(first), pair(first + 2)));
    let (first, second) = (upper_words(0), upper_words(4));
    let status = _mm256_castps_si256(_mm256_shuffle_ps::<0b10_00_10_00>(first, second));
    let word3 = _mm256_castps_si256(_mm256_shuffle_ps::<0b11_01_11_01>(first, second));
    let len = _mm256_and_si256(word3, splat(u16::MAX.into()));

    let biased = _mm256_add_epi32(len, splat(rule.bias));
    let bad_length = _mm256_cmpgt_epi32(biased, splat(rule.biased_longest));
    let wrong = _mm256_or_si256(_mm256_xor_si256(status, splat(rule.status)), bad_length);
    (_mm256_testz_si256(wrong, splat(rule.status_mask)) != 0).then_some(len)
}

/// Writes one group of transmit descriptors after another.
struct Writer {
    to: Transmission,
    /// Of the next four buffers, in the order 0, 2, 1, 3.
    addresses: __m256i,
    four_strides: __m256i,
}

impl Writer {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new(to: Transmission) -> Self {
        let stride = _mm256_set1_epi64x(to.stride.into());
        let offsets = _mm256_mul_epu32(stride, _mm256_setr_epi64x(0, 2, 1, 3));
        let addresses = _mm256_add_epi64(_mm256_set1_epi64x(to.address as i64), offsets);
        Self { to, addresses, four_strides: _mm256_slli_epi64::<2>(stride) }
    }

    /// # Safety
    /// The ring has eight descriptors from `index` on.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn write(&mut self, index: usize, lengths: __m256i) {
        let word2 = _mm256_or_si256(lengths, splat(self.to.command));
        let word3 = _mm256_slli_epi32::<TX_FRAME_LENGTH_SHIFT>(lengths);
        let halves = [_mm256_unpacklo_epi32(word2, word3), _mm256_unpackhi_epi32(word2, word3)];
        let mut pairs = [_mm256_setzero_si256(); 4];
        for (half, words) in halves.into_iter().enumerate() {
            pairs[2 * half] = _mm256_unpacklo_epi64(self.addresses, words);
            pairs[2 * half + 1] = _mm256_unpackhi_epi64(self.addresses, words);
            self.addresses = _mm256_add_epi64(self.addresses, self.four_strides);
        }
        // SAFETY: the caller vouches for the whole group.
        unsafe { store_shared(self.to.ring, index * DESCRIPTOR_BYTES, pairs) };
    }
}

/// Posts whole groups of receive buffers.
///
/// # Safety
/// `ring` leads to `groups` groups of descriptors, and the CPU has AVX2.
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) unsafe fn post(ring: *mut u8, address: u64, stride: u64, groups: usize) {
    let mut pair = _mm256_setr_epi64x(address as i64, 0, address.wrapping_add(stride) as i64, 0);
    let step = _mm256_setr_epi64x(2 * stride as i64, 0, 2 * stride as i64, 0);
    for group in 0..groups {
        let mut pairs = [pair; 4];
        for next in &mut pairs {
            *next = pair;
            pair = _mm256_add_epi64(pair, step);
        }
        // SAFETY: the caller vouches for the whole group.
        unsafe { store_shared(ring, group * GROUP * DESCRIPTOR_BYTES, pairs) };
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn sum(words: __m256i) -> u32 {
    let four = _mm_add_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
    let two = _mm_add_epi32(four, _mm_shuffle_epi32::<0b11_10_11_10>(four));
    _mm_cvtsi128_si32(_mm_add_epi32(two, _mm_shuffle_epi32::<0b01_01_01_01>(two))) as u32
}
