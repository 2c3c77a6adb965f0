//! Frame buffers as the CPU sees them: copied to and from, never borrowed.

use crate::{DeviceReads, DeviceWrites, Direction, Pool, SLOT_REACH, Simd, copy};
use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use core::ptr::NonNull;

/// Evenly spaced buffers in a pool, indexed by a free-running cursor.
pub struct Slots<D> {
    first: NonNull<u8>,
    stride: usize,
    mask: u32,
    simd: Simd,
    _pool: Pool<D>,
}

// SAFETY: the pointer leads into the pool. Slots only load from a receive pool, with volatile
// loads. They store to a transmit pool, of which they hold the one handle, and they are not `Sync`,
// so one thread at a time does that.
unsafe impl<D: Send> Send for Slots<D> {}

impl<D: Direction> Slots<D> {
    /// `count` slots, a power of two, `stride` bytes apart from `offset` on. The pool must extend
    /// [`SLOT_REACH`] bytes past the last one's start.
    pub fn new(pool: Pool<D>, offset: usize, stride: usize, count: u32, simd: Simd) -> Self {
        assert!(count.is_power_of_two(), "the number of slots is a power of two");
        let span = stride.saturating_mul(count as usize - 1).saturating_add(SLOT_REACH);
        Self { first: pool.pages.range(offset, span), stride, mask: count - 1, simd, _pool: pool }
    }

    /// The vector instructions that it uses.
    #[inline(always)]
    pub fn simd(&self) -> Simd {
        self.simd
    }

    #[inline(always)]
    fn start(&self, slot: u32) -> *mut u8 {
        self.first.as_ptr().wrapping_add((slot & self.mask) as usize * self.stride)
    }

    #[inline(always)]
    pub(crate) fn row(&self, slot: u32) -> copy::Row {
        copy::Row { next: self.start(slot), stride: self.stride }
    }

    #[inline(always)]
    pub(crate) fn until_wrap(&self, slot: u32) -> usize {
        (!slot & self.mask) as usize + 1
    }

    /// The `len` bytes at `offset` from a slot's start, if they are within reach.
    #[inline(always)]
    fn at(&self, slot: u32, offset: usize, len: usize) -> Option<*mut u8> {
        (offset <= SLOT_REACH && len <= SLOT_REACH - offset)
            .then(|| self.start(slot).wrapping_add(offset))
    }
}

impl Slots<DeviceWrites> {
    /// Copies the first `HEAD` bytes of consecutive slots to private memory.
    #[inline(always)]
    pub fn read_heads<const HEAD: usize>(&self, mut slot: u32, mut heads: &mut [[u8; HEAD]]) {
        const { assert!(HEAD <= SLOT_REACH) };
        while HEAD > 0 && !heads.is_empty() {
            let (run, rest) = heads.split_at_mut(heads.len().min(self.until_wrap(slot)));
            let mut row = self.row(slot);
            slot = slot.wrapping_add(run.len() as u32);
            // SAFETY: the row does not wrap, and all within reach of a slot lies in the pool.
            let mut read = |head: &mut [u8; HEAD]| unsafe {
                copy::bytes(self.simd, row.take(), head.as_mut_ptr(), HEAD)
            };
            // The compiler unrolls a fixed count, which saves half of the loop's instructions.
            let (eights, others) = run.as_chunks_mut::<8>();
            eights.iter_mut().for_each(|eight| eight.iter_mut().for_each(&mut read));
            others.iter_mut().for_each(read);
            heads = rest;
        }
    }

    /// Starts to fetch the first line of `count` slots from `slot` on. It takes whole eights only,
    /// and stops where the slots wrap.
    #[doc(hidden)]
    #[inline(always)]
    pub fn prefetch(&self, slot: u32, count: usize) {
        let mut row = self.row(slot);
        for _ in 0..count.min(self.until_wrap(slot)) / 8 {
            // SAFETY: a prefetch of any address is harmless, and every x86-64 CPU has SSE.
            (0..8).for_each(|_| unsafe { _mm_prefetch::<_MM_HINT_T0>(row.take().cast()) });
        }
    }

    /// A slot's start, for crates that hold a format. [`SLOT_REACH`] bytes from there stay valid for
    /// as long as the slots live, and every access to them must be a volatile load.
    #[doc(hidden)]
    #[inline(always)]
    pub fn as_ptr(&self, slot: u32) -> *const u8 {
        self.start(slot)
    }

    /// Copies the head of a slot to private memory.
    #[inline(always)]
    pub fn read(&self, slot: u32, into: &mut [u8]) {
        if let Some(from) = self.at(slot, 0, into.len()) {
            // SAFETY: `new` checked that all within reach of a slot lies in the pool.
            unsafe { copy::bytes(self.simd, from, into.as_mut_ptr(), into.len()) }
        }
    }
}

impl Slots<DeviceReads> {
    /// Copies private bytes to `offset` from a slot's start.
    #[inline(always)]
    pub fn write(&self, slot: u32, offset: usize, from: &[u8]) {
        if let Some(into) = self.at(slot, offset, from.len()) {
            // SAFETY: `new` checked that all within reach of a slot lies in the pool.
            unsafe { copy::bytes(self.simd, from.as_ptr(), into, from.len()) }
        }
    }

    /// Copies whole frames of the given `lengths`, one to a slot, from `source`'s slots starting
    /// with `from` to those starting with `into`. Their first `HEAD` bytes come from `heads`.
    #[inline(always)]
    pub fn copy_frames<const HEAD: usize>(
        &self,
        into: u32,
        source: &Slots<DeviceWrites>,
        from: u32,
        lengths: &[u32],
        heads: &[[u8; HEAD]],
    ) {
        const { assert!(HEAD <= SLOT_REACH) };
        let mut done = 0;
        while let Some(rest @ [_, ..]) = lengths.get(done..) {
            let (from, into) = (from.wrapping_add(done as u32), into.wrapping_add(done as u32));
            let count = rest.len().min(self.until_wrap(into).min(source.until_wrap(from)));
            let rows = [source.row(from), self.row(into)];
            // SAFETY: neither row wraps, and `new` checked that all within reach of a slot lies in
            // its pool.
            unsafe {
                copy::frames(self.simd, rows, &rest[..count], heads.get(done..).unwrap_or_default())
            };
            done += count;
        }
    }

    /// Copies `len` received bytes. Each place is a slot and an offset from its start.
    #[inline(always)]
    pub fn copy_from(
        &self,
        into: (u32, usize),
        source: &Slots<DeviceWrites>,
        from: (u32, usize),
        len: usize,
    ) {
        if let (Some(from), Some(into)) =
            (source.at(from.0, from.1, len), self.at(into.0, into.1, len))
        {
            // SAFETY: both ranges lie in their pools.
            unsafe { copy::bytes(self.simd, from, into, len) }
        }
    }
}
