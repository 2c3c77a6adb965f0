//! Copies frames into a record, and sums them on the way.
//!
//! Each byte is loaded once, so the checksum is that of the record's bytes whatever a card does to
//! its buffers meanwhile. The additions hide behind the cache misses of the copy.

use crate::UNIT;
use crate::checksum::Sums;
use core::arch::x86_64::*;
use core::mem::transmute_copy;
use ringfence_base::{Chunk, DeviceWrites, SLOT_REACH, Simd, Slots};
use ringfence_types::LARGEST_BATCH;

/// A unit's worth of this, from the right offset, keeps only a unit's first bytes.
static KEEP: [[u8; UNIT]; 2] = [[0xff; UNIT], [0; UNIT]];

const CACHE_LINE: usize = 64;
/// While a long frame is copied, the frame so many places on is fetched, and the record so many
/// bytes on. The CPU's own prefetcher starts afresh with each buffer.
const FRAMES_AHEAD: usize = 2;
const BYTES_AHEAD: usize = 2048;
/// After a run of this many frames, more have most likely come. Otherwise the next buffers are ones
/// that the card has yet to write, and fetching them would only get in its way.
const BUSY_RUN: u32 = 16;

/// The fields of [`Frames`](crate::Frames) that say where bytes come from.
pub(crate) struct Sources<'a> {
    pub(crate) which: u64,
    pub(crate) lengths: &'a [u32; LARGEST_BATCH],
    pub(crate) snap_len: u32,
    pub(crate) heads: (&'a [u8], usize, usize),
    pub(crate) tails: Option<(&'a Slots<DeviceWrites>, u32)>,
}

impl Sources<'_> {
    #[inline(always)]
    fn kept(&self, len: u32) -> usize {
        len.min(self.snap_len) as usize
    }
}

/// Sums `table`, then copies and sums each frame, padded to whole units.
///
/// # Panics
/// If a frame's bytes lie outside its sources, or the frames do not exactly fill `into`.
pub(crate) fn copy(simd: Simd, sums: &mut Sums, table: &[u8], from: &Sources, into: &mut [u8]) {
    #[target_feature(enable = "avx2,bmi1,bmi2")]
    fn with_avx2(sums: &mut Sums, table: &[u8], from: &Sources, into: &mut [u8]) {
        // SAFETY: this function runs only with AVX2.
        unsafe { copy_in::<__m256i, 1>(sums, table, from, into) }
    }
    // SAFETY: `simd` proves AVX2, and every x86-64 CPU has SSE2.
    unsafe {
        match simd.has_avx2() {
            true => with_avx2(sums, table, from, into),
            false => copy_in::<__m128i, 2>(sums, table, from, into),
        }
    }
}

/// # Safety
/// The CPU has vectors of this kind.
#[inline(always)]
unsafe fn copy_in<V: Vector, const N: usize>(
    sums: &mut Sums,
    table: &[u8],
    from: &Sources,
    mut into: &mut [u8],
) {
    const { assert!(N * size_of::<V>() == UNIT) };
    let Sources { mut which, lengths, heads: (rows, stride, head_len), tails, .. } = *from;
    assert!(head_len.is_multiple_of(UNIT), "a head is whole units");
    // SAFETY: both types are four units of plain integers.
    let mut running = Running::<V, N>(unsafe { transmute_copy(&sums.0) });
    for unit in table.as_chunks::<UNIT>().0 {
        // SAFETY: the unit is readable, and the caller vouches for the CPU.
        unsafe { running.add(Running::load(unit.as_ptr())) };
    }
    let run = which.trailing_ones();
    let worth_fetching = if run >= BUSY_RUN { u64::MAX } else { which >> FRAMES_AHEAD };

    // The shortest frames have a loop of their own, since each instruction shows in their time.
    if let (0, Some((slots, first))) = (head_len, tails) {
        let mut done = 0;
        for (frame, &len) in
            into.as_chunks_mut::<{ 2 * UNIT }>().0.iter_mut().zip(&lengths[..run as usize])
        {
            let in_last = from.kept(len).wrapping_sub(UNIT);
            if !(1..=UNIT).contains(&in_last) {
                break;
            }
            let (start, frame) = (slots.as_ptr(first.wrapping_add(done)), frame.as_mut_ptr());
            prefetch(frame.wrapping_add(BYTES_AHEAD));
            // SAFETY: a slot's reach and `frame` each hold two units.
            unsafe {
                running.put(Running::load(start), frame);
                running.put_last(start.wrapping_add(UNIT), frame.wrapping_add(UNIT), in_last);
            }
            done += 1;
        }
        which &= u64::MAX.unbounded_shl(done);
        into = &mut into[2 * UNIT * done as usize..];
    }

    while which != 0 {
        let index = which.trailing_zeros() as usize;
        which &= which - 1;
        let kept = from.kept(lengths[index]);
        let padded = (kept + UNIT - 1) & !(UNIT - 1);
        let frame = into.split_off_mut(..padded).expect("there is room").as_mut_ptr();
        if head_len > 0 {
            let head = rows[index * stride..][..padded.min(head_len)].as_ptr();
            // SAFETY: both slices hold that many bytes, rounded up to whole units.
            unsafe { running.copy([head; 2], frame, kept.min(head_len)) };
        }
        if kept > head_len {
            let (slots, first) = tails.filter(|_| padded <= SLOT_REACH).expect("it has a tail");
            let tail =
                |index| slots.as_ptr(first.wrapping_add(index as u32)).wrapping_add(head_len);
            let later = index + FRAMES_AHEAD * (worth_fetching >> index & 1) as usize;
            let into = frame.wrapping_add(head_len);
            // SAFETY: the padded frame lies within the slot's reach, and within `frame`.
            unsafe { running.copy([tail(index), tail(later)], into, kept - head_len) };
        }
    }
    assert!(into.is_empty(), "the list and the frames agree");
    // SAFETY: as for the way in.
    sums.0 = unsafe { transmute_copy(&running.0) };
}

#[inline(always)]
fn prefetch(line: *const u8) {
    // SAFETY: a prefetch of any address is harmless, and every x86-64 CPU has SSE.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
}

/// [`Sums`] in registers. `N` vectors make a unit.
struct Running<V, const N: usize>([[V; N]; 4]);

impl<V: Vector, const N: usize> Running<V, N> {
    /// # Safety
    /// A unit at `from` is readable.
    #[inline(always)]
    unsafe fn load(from: *const u8) -> [V; N] {
        // SAFETY: the vectors lie within that unit.
        core::array::from_fn(
            #[inline(always)]
            |part| unsafe { V::load(from.wrapping_add(part * size_of::<V>())) },
        )
    }

    /// # Safety
    /// The CPU has vectors of this kind.
    #[inline(always)]
    unsafe fn add(&mut self, unit: [V; N]) {
        let [words, of_words, halves, of_halves] = &mut self.0;
        for part in 0..N {
            // SAFETY: the caller's promise is the one needed.
            unsafe {
                words[part] = words[part].add(unit[part]);
                of_words[part] = of_words[part].add(words[part]);
                halves[part] = halves[part].add(unit[part].upper_halves());
                of_halves[part] = of_halves[part].add(halves[part]);
            }
        }
    }

    /// # Safety
    /// As for [`Self::add`], and a unit at `into` is writable and this thread's alone.
    #[inline(always)]
    unsafe fn put(&mut self, unit: [V; N], into: *mut u8) {
        // SAFETY: the caller's promise is the one needed.
        unsafe {
            for (part, vector) in unit.into_iter().enumerate() {
                vector.store(into.wrapping_add(part * size_of::<V>()));
            }
            self.add(unit);
        }
    }

    /// Copies the first `len` bytes of a unit, and zeros for the rest. What follows a frame in its
    /// buffer is an earlier frame, or what the snap length was meant to leave out.
    ///
    /// # Safety
    /// As for [`Self::put`], a unit at `from` is readable, and `len` is no more than a unit.
    #[inline(always)]
    unsafe fn put_last(&mut self, from: *const u8, into: *mut u8, len: usize) {
        // SAFETY: the mask lies within `KEEP`, and the caller vouches for the rest.
        unsafe {
            let mask = Self::load(KEEP.as_ptr().cast::<u8>().wrapping_add(UNIT - len));
            let mut last = Self::load(from);
            for part in 0..N {
                last[part] = last[part].and(mask[part]);
            }
            self.put(last, into);
        }
    }

    /// Copies `len` bytes, and zeros up to the end of the last unit. If they are many, it starts to
    /// fetch as many at `later`.
    ///
    /// # Safety
    /// As for [`Self::put`], for those units, and as many are readable at `from`.
    #[inline(always)]
    unsafe fn copy(&mut self, [from, later]: [*const u8; 2], into: *mut u8, len: usize) {
        let fetch = |at: usize| {
            for line in [at, at + CACHE_LINE] {
                prefetch(later.wrapping_add(line));
                prefetch(into.wrapping_add(line + BYTES_AHEAD));
            }
        };
        let mut at = 0;
        // SAFETY: every unit starts before `len`.
        unsafe {
            while at + 4 * UNIT < len {
                fetch(at);
                // The CPU holds back a load that seems to overlap the store before it.
                let mut units = [Self::load(from.wrapping_add(at)); 4];
                for (index, unit) in units.iter_mut().enumerate().skip(1) {
                    *unit = Self::load(from.wrapping_add(at + index * UNIT));
                }
                for (index, unit) in units.into_iter().enumerate() {
                    self.put(unit, into.wrapping_add(at + index * UNIT));
                }
                at += 4 * UNIT;
            }
            if at > 0 {
                fetch(at);
            }
            while at + UNIT < len {
                self.put(Self::load(from.wrapping_add(at)), into.wrapping_add(at));
                at += UNIT;
            }
            if at < len {
                self.put_last(from.wrapping_add(at), into.wrapping_add(at), len - at);
            }
        }
    }
}

/// Lanes of 64 bits. Each method needs a CPU that has vectors of this kind.
trait Vector: Chunk {
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn upper_halves(self) -> Self;
}

macro_rules! vector {
    ($type:ty: $add:ident, $and:ident, $shift:ident) => {
        impl Vector for $type {
            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                // SAFETY: the caller vouches for the CPU.
                unsafe { $add(self, other) }
            }

            #[inline(always)]
            unsafe fn and(self, other: Self) -> Self {
                // SAFETY: the caller vouches for the CPU.
                unsafe { $and(self, other) }
            }

            #[inline(always)]
            unsafe fn upper_halves(self) -> Self {
                // SAFETY: the caller vouches for the CPU.
                unsafe { $shift::<32>(self) }
            }
        }
    };
}

vector!(__m128i: _mm_add_epi64, _mm_and_si128, _mm_srli_epi64);
vector!(__m256i: _mm256_add_epi64, _mm256_and_si256, _mm256_srli_epi64);
