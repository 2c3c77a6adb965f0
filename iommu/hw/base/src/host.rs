//! Physical memory made of heap, so that the shipped drivers run in tests and benchmarks.

use crate::Pages;
use alloc::alloc::{Layout, alloc_zeroed, dealloc, handle_alloc_error};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ptr::NonNull;
use spin::RwLock;

const PAGE: usize = 4096;
/// Heap blocks are aligned as asked up to here, so that the host may back them with large pages.
const LARGEST_HEAP_ALIGNMENT: usize = 2 << 20;

/// A zeroed heap block that lives as long as any [`Pages`] refer to it.
struct Allocation {
    block: NonNull<u8>,
    layout: Layout,
    start: NonNull<u8>,
}

// SAFETY: the block is only ever reached through `Pages`, and freed once.
unsafe impl Send for Allocation {}
// SAFETY: as for `Send`.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn new(len: usize, align: usize) -> Arc<Self> {
        // Aligning by hand lets the allocator hand out untouched zero pages instead of clearing them.
        let align = align.clamp(PAGE, LARGEST_HEAP_ALIGNMENT);
        let size = len.checked_add(align).expect("block too large");
        let layout = Layout::array::<u8>(size).expect("block too large");
        // SAFETY: the layout is at least a page long.
        let block = NonNull::new(unsafe { alloc_zeroed(layout) });
        let block = block.unwrap_or_else(|| handle_alloc_error(layout));
        // SAFETY: the block has `align` spare bytes.
        let start = unsafe { block.add(block.align_offset(align)) };
        Arc::new(Self { block, layout, start })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` allocated the block with this layout, and the last user has gone.
        unsafe { dealloc(self.block.as_ptr(), self.layout) }
    }
}

/// A sparse physical address space, with the device's view of it.
///
/// It is for tests, and the image is built without it. Its addresses are made up, so they must
/// never reach a real IOMMU. Its blocks are heap, so two threads must not race on the same bytes.
pub struct HostMemory {
    base: u64,
    /// In order of address.
    blocks: RwLock<Vec<Pages>>,
}

impl HostMemory {
    /// An empty space whose first block will lie at or above `base`.
    pub fn new(base: u64) -> Self {
        Self { base, blocks: RwLock::new(Vec::new()) }
    }

    /// A new zeroed block above all earlier ones.
    pub fn allocate(&self, len: usize, align: usize) -> Pages {
        let mut blocks = self.blocks.write();
        let free = blocks.last().map_or(self.base, |last| last.physical() + last.size() as u64);
        let physical = free.next_multiple_of(align.max(PAGE) as u64);
        let allocation = Allocation::new(len, align);
        // SAFETY: the block is new, and `owner` keeps it for as long as any handle on it lives.
        // The rest of the promise is the user's, as the type's documentation says.
        let mut pages = unsafe { Pages::new(allocation.start, physical, len) };
        pages.owner = Some(allocation);
        blocks.push(pages.part(0, len));
        pages
    }

    /// The bytes handed out so far.
    pub fn allocated(&self) -> usize {
        self.blocks.read().iter().map(Pages::size).sum()
    }

    /// A handle on `len` bytes at `physical`, if one block holds them all.
    pub fn pages_at(&self, physical: u64, len: usize) -> Option<Pages> {
        self.with_block(physical, len, |block, offset| block.part(offset, len))
    }

    /// Reads as a device would. False if no one block holds the whole range.
    #[must_use]
    pub fn read(&self, physical: u64, into: &mut [u8]) -> bool {
        self.with_block(physical, into.len(), |block, at| block.read_bytes(at, into)).is_some()
    }

    /// Writes as a device would. False if no one block holds the whole range.
    #[must_use]
    pub fn write(&self, physical: u64, from: &[u8]) -> bool {
        self.with_block(physical, from.len(), |block, at| block.write_bytes(at, from)).is_some()
    }

    fn with_block<T>(
        &self,
        physical: u64,
        len: usize,
        visit: impl FnOnce(&Pages, usize) -> T,
    ) -> Option<T> {
        let blocks = self.blocks.read();
        let index = blocks.partition_point(|block| block.physical() <= physical).checked_sub(1)?;
        let block = &blocks[index];
        let offset = usize::try_from(physical - block.physical()).ok()?;
        (offset.checked_add(len)? <= block.size()).then(|| visit(block, offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_sees_blocks_and_nothing_between_them() {
        let memory = HostMemory::new(0x1000);
        let small = memory.allocate(PAGE, PAGE);
        let large = memory.allocate(2 << 20, 2 << 20);
        assert_eq!((small.physical(), large.physical()), (0x1000, 2 << 20));

        assert!(memory.write((2 << 20) + 8, &[1, 2, 3, 4]));
        assert_eq!(large.read32(8), 0x0403_0201);
        assert!(!memory.write(0x1ffe, &[0; 4]));
        assert!(!memory.read(0x800, &mut [0; 4]));
    }

    #[test]
    #[should_panic(expected = "outside a DMA block")]
    fn an_access_past_the_end_is_refused() {
        HostMemory::new(0).allocate(PAGE, PAGE).read64(PAGE);
    }
}
