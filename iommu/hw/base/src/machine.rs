//! What a [`Platform`](crate::Platform) is made of: the kernel on a box, a model in a test.

use crate::{Clock, Mmio, Pages};

/// No free block of physical memory fits a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "no free block of {} KiB is left; add memory, or lower ring, buffer, page_size or cores",
    .len / 1024
)]
pub struct OutOfMemory {
    /// The bytes asked for.
    pub len: usize,
}

/// Time, physical memory and device registers.
pub trait Machine: Send + Sync {
    /// The machine's clock.
    fn clock(&self) -> Clock;

    /// Zeroed, physically contiguous memory that nothing else uses, and that is never given back.
    /// `len` and `align` are multiples of 4 KiB. It comes from NUMA `node` if that has room.
    fn allocate(&self, len: usize, align: usize, node: Option<u32>) -> Result<Pages, OutOfMemory>;

    /// Maps device registers, uncached. `None` if the range is RAM or cannot be addressed, as a
    /// damaged table or a hostile BAR may claim.
    fn map_registers(&self, physical: u64, len: usize) -> Option<Mmio>;

    /// Writes the cache lines of `len` bytes at `offset` to memory and fences, for readers that do
    /// not snoop the CPU's caches.
    fn flush(&self, pages: &Pages, offset: usize, len: usize) {
        pages.flush(offset, len);
    }
}
