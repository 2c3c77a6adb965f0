//! Physical memory that hardware may read or write behind the compiler's back.

use crate::{Simd, copy};
use alloc::sync::Arc;
use core::arch::x86_64::{_mm_clflush, _mm_mfence};
use core::ptr::NonNull;

const CACHE_LINE: usize = 64;

/// A physically contiguous block, reached only by volatile copies.
///
/// Accessors panic on an offset that is out of range or misaligned, which is the caller's bug.
pub struct Pages {
    start: NonNull<u8>,
    physical: u64,
    len: usize,
    /// What keeps the memory alive, if it is not there for ever.
    pub(crate) owner: Option<Arc<dyn Send + Sync>>,
}

// SAFETY: the memory holds plain bytes and no reference into it exists. Another core writing to it
// is no different from the device doing so.
unsafe impl Send for Pages {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pages {}

impl Pages {
    /// Takes over a block of memory.
    ///
    /// # Safety
    /// `start` is page-aligned and maps `len` writable bytes at `physical` for ever, and nothing
    /// else uses them.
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
    pub(crate) fn part(&self, offset: usize, len: usize) -> Self {
        let start = self.range(offset, len);
        Self { start, physical: self.physical + offset as u64, len, owner: self.owner.clone() }
    }

    #[inline]
    pub(crate) fn range(&self, offset: usize, len: usize) -> NonNull<u8> {
        assert!(offset <= self.len && len <= self.len - offset, "access outside a DMA block");
        // SAFETY: the offset was just checked to lie within the block.
        unsafe { self.start.add(offset) }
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
        // SAFETY: both ranges are valid for the length, and no reference overlaps the block.
        unsafe { copy::bytes(Simd::BASELINE, from.as_ptr(), into.as_mut_ptr(), into.len()) }
    }

    /// Copies bytes in.
    pub fn write_bytes(&self, offset: usize, from: &[u8]) {
        let into = self.range(offset, from.len());
        // SAFETY: both ranges are valid for the length, and no reference overlaps the block.
        unsafe { copy::bytes(Simd::BASELINE, from.as_ptr(), into.as_ptr(), from.len()) }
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
