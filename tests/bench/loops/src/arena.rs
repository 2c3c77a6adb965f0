//! The memory that cards and drivers share. An address in it is its own IOVA.
//!
//! Every subject takes its registers, rings and buffers from here, so all have the same page size.

use std::arch::x86_64::{_mm_clflush, _mm_mfence};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, slice};

use ringfence_base::{Access, Iova, MapError, Mapper, Pages};

use crate::pages::{HUGE_PAGE, huge_share};

pub const CACHE_LINE: usize = 64;
/// Only what is touched takes memory.
const SIZE: usize = 2 << 30;

pub static ARENA: LazyLock<Arena> = LazyLock::new(Arena::new);

pub struct Arena {
    start: u64,
    free: AtomicU64,
}

impl Arena {
    fn new() -> Self {
        let (len, access) = (SIZE + HUGE_PAGE, libc::PROT_READ | libc::PROT_WRITE);
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let mapping = unsafe { libc::mmap(ptr::null_mut(), len, access, kind, -1, 0) };
        assert!(mapping != libc::MAP_FAILED, "no arena: {}", io::Error::last_os_error());
        // SAFETY: advice on our own mapping. `has_huge_pages` tells whether it was taken.
        unsafe { libc::madvise(mapping, len, libc::MADV_HUGEPAGE) };
        let start = mapping.expose_provenance().next_multiple_of(HUGE_PAGE) as u64;
        Self { start, free: start.into() }
    }

    /// The address of `len` zeroed bytes that start on a huge page.
    pub fn reserve(&self, len: usize) -> u64 {
        let start = self.free.fetch_add(len.next_multiple_of(HUGE_PAGE) as u64, Ordering::Relaxed);
        self.pointer(start, len);
        start
    }

    pub fn pages(&self, len: usize) -> Pages {
        let start = self.reserve(len);
        let pointer = NonNull::new(self.pointer(start, len)).expect("the arena is not at zero");
        // SAFETY: the range is newly reserved and never unmapped. Only the card shares it.
        unsafe { Pages::new(pointer, start, len) }
    }

    /// Whether all of the arena that has been touched lies in huge pages.
    pub fn has_huge_pages(&self) -> bool {
        huge_share(self.start) == Some(1.0)
    }

    pub fn pointer(&self, address: u64, len: usize) -> *mut u8 {
        let offset = address.wrapping_sub(self.start) as usize;
        assert!(offset <= SIZE && len <= SIZE - offset, "{address:#x} is outside the arena");
        ptr::with_exposed_provenance_mut(address as usize)
    }

    pub fn read<const N: usize>(&self, address: u64) -> [u8; N] {
        // SAFETY: the range is mapped, and a driver never runs during its card's step.
        unsafe { self.pointer(address, N).cast::<[u8; N]>().read() }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) {
        // SAFETY: as in `read`; no reference points into the arena, so `bytes` is elsewhere.
        unsafe { self.pointer(address, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// Takes these cache lines out of every cache, and waits until they have gone.
    pub fn flush(&self, lines: impl Iterator<Item = u64>) {
        // SAFETY: each address is mapped, and every x86-64 CPU has both instructions.
        unsafe {
            lines.for_each(|line| _mm_clflush(self.pointer(line, 1)));
            _mm_mfence();
        }
    }

    pub fn append_to(&self, bytes: &mut Vec<u8>, address: u64, len: usize) {
        // SAFETY: as in `read`; the reference ends with this call.
        bytes.extend_from_slice(unsafe { slice::from_raw_parts(self.pointer(address, len), len) });
    }

    pub fn holds(&self, address: u64, bytes: &[u8]) -> bool {
        // SAFETY: as in `read`; the reference ends with this call.
        unsafe { slice::from_raw_parts(self.pointer(address, bytes.len()), bytes.len()) == bytes }
    }
}

/// Copies that are checked beforehand, so that making them is nothing but `memcpy`.
#[derive(Default)]
pub struct Copies(Vec<(usize, usize, usize)>);

impl Copies {
    pub fn plan(&mut self, from: u64, to: u64, len: usize) {
        assert!(from.abs_diff(to) >= len as u64, "the buffers overlap");
        self.0.push((ARENA.pointer(from, len).addr(), ARENA.pointer(to, len).addr(), len));
    }

    pub fn make(&mut self) {
        for (from, to, len) in self.0.drain(..) {
            let from = ptr::with_exposed_provenance::<u8>(from);
            // SAFETY: `plan` checked that both ranges are in the arena and apart.
            unsafe { from.copy_to_nonoverlapping(ptr::with_exposed_provenance_mut(to), len) }
        }
    }
}

/// Maps nothing, and gives each page its own address.
pub struct Identity;

// SAFETY: the card looks an address up in the arena, where it leads to those very pages.
unsafe impl Mapper for Identity {
    fn map(&self, pages: &Pages, _: Access) -> Result<u64, MapError> {
        Ok(pages.physical())
    }

    fn unmap(&self, _: Iova, _: usize) -> Result<(), MapError> {
        Ok(())
    }
}
