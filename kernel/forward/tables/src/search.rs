//! Searching a batch's values all at once.

use core::arch::x86_64::*;
use ringfence_types::LARGEST_BATCH;

/// A bit for each of `items` that equals `wanted`.
#[inline]
pub fn positions_of(wanted: u16, items: &[u16; LARGEST_BATCH]) -> u64 {
    let mut positions = 0;
    for (index, sixteen) in items.as_chunks::<16>().0.iter().enumerate() {
        // SAFETY: the two loads make up the chunk, and every x86-64 CPU has SSE2.
        let bits = unsafe {
            let equal = |half| {
                _mm_cmpeq_epi16(
                    _mm_loadu_si128(sixteen.as_ptr().cast::<__m128i>().add(half)),
                    _mm_set1_epi16(wanted as i16),
                )
            };
            _mm_movemask_epi8(_mm_packs_epi16(equal(0), equal(1)))
        };
        positions |= u64::from(bits as u16) << (16 * index);
    }
    positions
}
