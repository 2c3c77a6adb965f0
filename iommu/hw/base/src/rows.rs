//! Copies between consecutive slots and evenly spaced rows of private memory, a batch at a call.

use crate::copy::{in_chunks, in_two_halves};
use crate::simd::Chunk;
use crate::{DeviceReads, DeviceWrites, SLOT_REACH, Slots};
use core::arch::x86_64::{__m128i, __m256i};
use core::ops::RangeInclusive;
use ringfence_types::LARGEST_BATCH;

const LINE: usize = 64;

/// Each row then has a line, and is no longer than a slot's reach.
#[inline(always)]
fn check_rows(rows: &[u8], stride: usize) {
    assert!((LINE..=SLOT_REACH).contains(&stride) && stride * LARGEST_BATCH <= rows.len());
}

#[doc(hidden)]
impl Slots<DeviceWrites> {
    /// Copies the start of each slot from `slot` on to a row: as many bytes as `lengths` says, but
    /// at least a cache line and at most a row. `rows` has room for the largest batch.
    #[inline(always)]
    pub fn read_rows(&self, slot: u32, lengths: &[u16], rows: &mut [u8], stride: usize) {
        if self.simd().has_avx2() {
            // SAFETY: `simd` proves AVX2.
            unsafe { self.read_rows_with_avx2(slot, lengths, rows, stride) }
        } else {
            // SAFETY: every x86-64 CPU has SSE2.
            unsafe { self.read_rows_in::<__m128i>(slot, lengths, rows, stride) }
        }
    }

    #[target_feature(enable = "avx2")]
    fn read_rows_with_avx2(&self, slot: u32, lengths: &[u16], rows: &mut [u8], stride: usize) {
        // SAFETY: this function runs only with AVX2.
        unsafe { self.read_rows_in::<__m256i>(slot, lengths, rows, stride) }
    }

    /// # Safety
    /// The CPU has chunks of this size.
    #[inline(always)]
    unsafe fn read_rows_in<C: Chunk>(
        &self,
        mut slot: u32,
        mut lengths: &[u16],
        rows: &mut [u8],
        stride: usize,
    ) {
        check_rows(rows, stride);
        assert!(lengths.len() <= LARGEST_BATCH);
        let mut into = rows.as_mut_ptr();
        while !lengths.is_empty() {
            let (run, rest) = lengths.split_at(lengths.len().min(self.until_wrap(slot)));
            let mut slots = self.row(slot);
            for &len in run {
                // SAFETY: the run does not wrap, there is a row for each length, and no copy is
                // longer than a row, which is within a slot's reach.
                unsafe {
                    if usize::from(len) <= LINE {
                        in_two_halves::<C>(slots.take(), into, LINE);
                    } else {
                        in_chunks::<C>(slots.take(), into, stride.min(len.into()));
                    }
                }
                into = into.wrapping_add(stride);
            }
            (slot, lengths) = (slot.wrapping_add(run.len() as u32), rest);
        }
    }
}

/// Rows to be copied, and their lengths.
#[doc(hidden)]
pub struct Rows<'a> {
    /// Room for the largest batch.
    pub bytes: &'a [u8],
    /// From one row to the next.
    pub stride: usize,
    /// How many bytes of each are copied.
    pub lengths: &'a [u32; LARGEST_BATCH],
    /// The lengths that are taken. They start from 32 to 64, and end from 64 to the stride.
    pub accepted: RangeInclusive<usize>,
}

#[doc(hidden)]
impl Slots<DeviceReads> {
    /// Copies the rows that have a bit in `chosen` to the slots from `slot` on, and their lengths
    /// to `written`. It stops at the first whose length is not accepted, or where the slots wrap.
    /// Returns the rows that are left.
    #[inline(always)]
    pub fn write_rows(
        &self,
        slot: u32,
        rows: &Rows<'_>,
        chosen: u64,
        written: &mut [u32; LARGEST_BATCH],
    ) -> u64 {
        if self.simd().has_avx2() {
            // SAFETY: `simd` proves these instructions.
            unsafe { self.write_rows_with_avx2(slot, rows, chosen, written) }
        } else {
            // SAFETY: every x86-64 CPU has SSE2.
            unsafe { self.write_rows_in::<__m128i>(slot, rows, chosen, written) }
        }
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn write_rows_with_avx2(
        &self,
        slot: u32,
        rows: &Rows<'_>,
        chosen: u64,
        written: &mut [u32; LARGEST_BATCH],
    ) -> u64 {
        // SAFETY: this function runs only with AVX2.
        unsafe { self.write_rows_in::<__m256i>(slot, rows, chosen, written) }
    }

    /// # Safety
    /// The CPU has chunks of this size.
    #[inline(always)]
    unsafe fn write_rows_in<C: Chunk>(
        &self,
        slot: u32,
        &Rows { bytes, stride, lengths, ref accepted }: &Rows<'_>,
        all: u64,
        written: &mut [u32; LARGEST_BATCH],
    ) -> u64 {
        check_rows(bytes, stride);
        let (least, most) = (*accepted.start(), *accepted.end());
        assert!((LINE / 2..=LINE).contains(&least) && (LINE..=stride).contains(&most));
        let mut beyond_wrap = 0;
        if self.until_wrap(slot) < all.count_ones() as usize {
            beyond_wrap = (0..self.until_wrap(slot)).fold(all, |rest, _| rest & (rest - 1));
        }
        let (mut chosen, mut slots) = (all ^ beyond_wrap, self.row(slot));
        let mut next = written.as_mut_ptr();
        while chosen != 0 {
            let index = chosen.trailing_zeros() as usize;
            let (row, len) = (bytes.as_ptr().wrapping_add(index * stride), lengths[index] as usize);
            // SAFETY: the slots do not wrap, no copy is longer than a row, which is within a slot's
            // reach, and each routine gets a length that it accepts. `written` has a word for each
            // bit of a mask.
            unsafe {
                if len.wrapping_sub(least) <= LINE - least {
                    in_two_halves::<C>(row, slots.take(), len);
                } else if (least..=most).contains(&len) {
                    in_chunks::<C>(row, slots.take(), len);
                } else {
                    break;
                }
                next.write(len as u32);
                next = next.add(1);
            }
            chosen &= chosen - 1;
        }
        chosen | beyond_wrap
    }
}
