//! Physical memory that hardware may read or write behind the compiler's back.

use crate::{Simd, copy};
use alloc::sync::Arc;
use core::arch::x86_64::{_mm_clflush, _mm_mfence};
use core::ptr::NonNull;

const CACHE_LINE: usize = 64;
const WORD: usize = size_of::<u64>();

/// A physically contiguous block, reached only by volatile accesses.
///
/// Several cores and devices may write to it at once, and a reader then sees some mix of their
/// bytes. Do not use it to synchronise cores.
///
/// Accessors panic on an offset that is out of range or misaligned, which is the caller's bug.
pub struct Pages {
    start: NonNull<u8>,
    physical: u64,
    len: usize,
    /// What keeps the memory alive, if it is not there for ever.
    pub(crate) owner: Option<Arc<dyn Send + Sync>>,
}

// SAFETY: volatile accesses are not atomic, so within a Rust allocation two of them could race.
// Outside every allocation they mean what the hardware does with them (see `ptr::write_volatile`),
// and x86 defines concurrent loads and stores of RAM. `new` asks for such memory, no reference into
// it is ever made, and every access through a shared handle is volatile or assembly. Only `Slots`
// make plain stores, to a pool on which they hold the one handle.
unsafe impl Send for Pages {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pages {}

impl Pages {
    /// Takes over a block of memory.
    ///
    /// # Safety
    /// `start` is page-aligned and maps `len` writable bytes at `physical` for ever, and nothing
    /// else uses them. They lie outside every Rust allocation, as a frame that the heap does not
    /// hold does; or else no two threads use the same bytes at once unless both only read.
    pub unsafe fn new(start: NonNull<u8>, physical: u64, len: usize) -> Self {
        Self { start, physical, len, owner: None }
    }

    /// The physical address of the first byte.
    pub fn physical(&self) -> u64 {
        self.physical
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// A second handle on `len` bytes at `offset`.
    #[inline]
    pub(crate) fn part(&self, offset: usize, len: usize) -> Self {
        let start = self.range(offset, len);
        Self { start, physical: self.physical + offset as u64, len, owner: self.owner.clone() }
    }

    #[inline]
    pub(crate) fn range(&self, offset: usize, len: usize) -> NonNull<u8> {
        assert!(offset <= self.len && len <= self.len - offset, "access outside a DMA block");
        // SAFETY: the offset was just checked to lie within the block, so the sum does not wrap.
        unsafe { NonNull::new_unchecked(self.start.as_ptr().wrapping_add(offset)) }
    }

    #[inline]
    fn word<T>(&self, offset: usize) -> NonNull<T> {
        let word = self.range(offset, size_of::<T>()).cast::<T>();
        assert!(word.is_aligned(), "misaligned access to a DMA block");
        word
    }

    /// Copies bytes out. What a device changes meanwhile arrives as some mix of old and new.
    pub fn read_bytes(&self, offset: usize, into: &mut [u8]) {
        let from = self.range(offset, into.len());
        // SAFETY: both ranges are valid for the length, and the one that is written is ours alone.
        unsafe { copy::bytes(Simd::BASELINE, from.as_ptr(), into.as_mut_ptr(), into.len()) }
    }

    /// Copies bytes in.
    pub fn write_bytes(&self, offset: usize, from: &[u8]) {
        let into = self.range(offset, from.len()).as_ptr();
        // Only aligned stores are both volatile and cheap.
        let (head, rest) = from.split_at(from.len().min(into.addr().wrapping_neg() % WORD));
        let (words, tail) = rest.as_chunks::<WORD>();
        let first_word = into.wrapping_add(head.len()).cast::<u64>();
        let bytes = (0..).zip(head).chain((from.len() - tail.len()..).zip(tail));
        // SAFETY: each store lies within the range, and the words are aligned.
        unsafe {
            bytes.for_each(|(at, &byte)| into.wrapping_add(at).write_volatile(byte));
            for (index, &word) in words.iter().enumerate() {
                first_word.wrapping_add(index).write_volatile(u64::from_ne_bytes(word));
            }
        }
    }

    pub(crate) fn flush(&self, offset: usize, len: usize) {
        let start = self.range(offset, len).as_ptr();
        let skew = start.addr() % CACHE_LINE;
        // SAFETY: each line overlaps the block, so it is mapped, and every x86-64 CPU has both
        // instructions.
        unsafe {
            _mm_mfence();
            for line in (0..skew + len).step_by(CACHE_LINE) {
                _mm_clflush(start.wrapping_sub(skew).wrapping_add(line));
            }
            _mm_mfence();
        }
    }
}

macro_rules! word_access {
    ($($word:ty: $read:ident, $write:ident;)*) => {
        impl Pages {$(
            /// Reads one word, once.
            #[inline]
            pub fn $read(&self, offset: usize) -> $word {
                // SAFETY: `word` checked range and alignment, and any bits are a valid integer.
                unsafe { self.word::<$word>(offset).read_volatile() }
            }

            /// Writes one word, whole, and in order with other such writes.
            #[inline]
            pub fn $write(&self, offset: usize, value: $word) {
                // SAFETY: `word` checked range and alignment.
                unsafe { self.word::<$word>(offset).write_volatile(value) }
            }
        )*}
    };
}

word_access! {
    u16: read16, write16;
    u32: read32, write32;
    u64: read64, write64;
}
