//! Copies to and from memory that a device may be changing.
//!
//! The compiler may assume that plain memory holds still, and read it again in place of a copy.
//! Every load here is volatile, so a check on the copy is a check on the bytes that are then used.
//!
//! The two sides of a copy may overlap. The bytes that result are then unspecified, and no others
//! are touched.

use crate::Simd;
use crate::simd::Chunk;
use core::arch::x86_64::{__m128i, __m256i};

/// How far past a slot's start a copy may reach. A longer one copies nothing.
pub const SLOT_REACH: usize = 10 << 10;

/// Copies exactly `len` bytes.
///
/// # Safety
/// Both ranges are valid, and no other thread is using the one that is written.
#[inline(always)]
pub(crate) unsafe fn bytes(simd: Simd, from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the ranges, each routine gets a length that it accepts, and
    // `simd` proves AVX2.
    unsafe {
        if (32..=64).contains(&len) {
            in_two_halves::<__m128i>(from, into, len);
        } else if len == 16 {
            __m128i::load(from).store(into);
        } else if len > 64 && simd.has_avx2() {
            long_with_avx2(from, into, len);
        } else {
            any_length(from, into, len);
        }
    }
}

/// Evenly spaced buffers.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) next: *mut u8,
    pub(crate) stride: usize,
}

impl Row {
    #[inline(always)]
    pub(crate) fn take(&mut self) -> *mut u8 {
        let buffer = self.next;
        self.next = buffer.wrapping_add(self.stride);
        buffer
    }
}

/// Copies a frame from each buffer of one row to each of the other, with its first `HEAD` bytes
/// from `heads` instead. It stops at a length below `HEAD` or above [`SLOT_REACH`].
///
/// # Safety
/// Each row has a buffer of [`SLOT_REACH`] bytes for each length, and no other thread is using the
/// second row.
#[inline(always)]
pub(crate) unsafe fn frames<const HEAD: usize>(
    simd: Simd,
    [from, into]: [Row; 2],
    lengths: &[u32],
    heads: &[[u8; HEAD]],
) {
    // SAFETY: the caller's promise is the one needed, and `simd` proves AVX2.
    unsafe {
        if simd.has_avx2() {
            frames_with_avx2(from, into, lengths, heads);
        } else {
            frames_in::<__m128i, HEAD>(from, into, lengths, heads);
        }
    }
}

/// # Safety
/// As for [`frames`], on a CPU with AVX2.
#[target_feature(enable = "avx2")]
unsafe fn frames_with_avx2<const HEAD: usize>(
    from: Row,
    into: Row,
    lengths: &[u32],
    heads: &[[u8; HEAD]],
) {
    // SAFETY: the caller's promise is the one needed.
    unsafe { frames_in::<__m256i, HEAD>(from, into, lengths, heads) }
}

/// # Safety
/// As for [`frames`], on a CPU that has chunks of this size.
#[inline(always)]
unsafe fn frames_in<C: Chunk, const HEAD: usize>(
    mut from: Row,
    mut into: Row,
    lengths: &[u32],
    heads: &[[u8; HEAD]],
) {
    let count = if HEAD > 0 { lengths.len().min(heads.len()) } else { lengths.len() };
    let rest_of = |index: usize| (lengths[index] as usize).wrapping_sub(HEAD);
    // If 32 to 64 bytes follow the head, they lie within the slot with no further check, unless the
    // head itself nearly fills the slot.
    let is_short = |rest: usize| HEAD + 64 <= SLOT_REACH && rest.wrapping_sub(32) <= 32;
    // SAFETY: no copy ends past a slot's reach, and each routine gets a length that it accepts.
    unsafe {
        let put_head = |into: *mut u8, index: usize| {
            if HEAD > 0 {
                into.cast::<[u8; HEAD]>().write(heads[index]);
            }
        };
        // The shortest frames have a loop of their own, since each instruction shows in their time.
        let mut shortest = 0;
        while shortest < count && is_short(rest_of(shortest)) {
            let (from, into) = (from.take(), into.take());
            in_two_halves::<C>(from.wrapping_add(HEAD), into.wrapping_add(HEAD), rest_of(shortest));
            put_head(into, shortest);
            shortest += 1;
        }
        for index in shortest..count {
            let (from, into, rest) = (from.take(), into.take(), rest_of(index));
            put_head(into, index);
            let (from, into) = (from.wrapping_add(HEAD), into.wrapping_add(HEAD));
            if is_short(rest) {
                in_two_halves::<C>(from, into, rest);
            } else if rest > SLOT_REACH - HEAD {
                return;
            } else if rest > 64 {
                in_chunks::<C>(from, into, rest);
            } else {
                any_length(from, into, rest);
            }
        }
    }
}

/// Each pair of chunks is loaded before it is stored. Both buffers often lie at the same offset in
/// their pages, and the CPU would hold back a load that seems to overlap the store before it.
///
/// # Safety
/// As for [`bytes`], with 32 to 64 bytes, on a CPU that has chunks of this size.
#[inline(always)]
pub(crate) unsafe fn in_two_halves<C: Chunk>(from: *const u8, into: *mut u8, len: usize) {
    for at in (0..32).step_by(size_of::<C>()) {
        let places = [at, len - 32 + at];
        // SAFETY: both halves lie within the length.
        unsafe {
            let chunks =
                [C::load(from.wrapping_add(places[0])), C::load(from.wrapping_add(places[1]))];
            chunks[0].store(into.wrapping_add(places[0]));
            chunks[1].store(into.wrapping_add(places[1]));
        }
    }
}

/// # Safety
/// As for [`bytes`], with at least 32 bytes, on a CPU with AVX2.
#[target_feature(enable = "avx2")]
unsafe fn long_with_avx2(from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: the caller's promise is the one needed.
    unsafe { in_chunks::<__m256i>(from, into, len) }
}

/// # Safety
/// As for [`bytes`].
#[inline(never)]
unsafe fn any_length(from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: each chunk is no longer than the copy.
    unsafe {
        match len {
            0 => {}
            1..4 => in_chunks::<u8>(from, into, len),
            4..16 => in_chunks::<u32>(from, into, len),
            _ => in_chunks::<__m128i>(from, into, len),
        }
    }
}

/// The last chunk overlaps the one before it, so that no byte past `len` is touched.
///
/// # Safety
/// As for [`bytes`], with at least one chunk's bytes.
#[inline(always)]
pub(crate) unsafe fn in_chunks<C: Chunk>(from: *const u8, into: *mut u8, len: usize) {
    let size = size_of::<C>();
    let mut at = 0;
    // SAFETY: every chunk starts at or before `len - size`.
    unsafe {
        while at + 4 * size < len {
            let chunks = [0, 1, 2, 3].map(|index| C::load(from.wrapping_add(at + index * size)));
            for (index, chunk) in chunks.into_iter().enumerate() {
                chunk.store(into.wrapping_add(at + index * size));
            }
            at += 4 * size;
        }
        while at + size < len {
            C::load(from.wrapping_add(at)).store(into.wrapping_add(at));
            at += size;
        }
        C::load(from.wrapping_add(len - size)).store(into.wrapping_add(len - size));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_exactly() {
        let source: [u8; 400] = core::array::from_fn(|index| index as u8 | 1);
        for simd in [Simd::BASELINE, Simd::detect()] {
            for len in (0..source.len() - 1).step_by(if cfg!(miri) { 3 } else { 1 }) {
                let mut target = [0; 400];
                // SAFETY: both arrays are longer than `len + 1`.
                unsafe { bytes(simd, source.as_ptr(), target.as_mut_ptr().add(1), len) };
                assert_eq!(target[1..=len], source[..len]);
                assert!(target[0] == 0 && target[len + 1..].iter().all(|&byte| byte == 0));
            }
        }
    }
}
