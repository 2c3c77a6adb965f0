//! Takes over the machine's RAM, and hands out stacks, DMA blocks and views of what is not ours.

use crate::heap::{self, FRAMES};
use crate::paging::{ADDRESS_SPACE, IDENTITY_END, Use};
use alloc::vec::Vec;
use core::ops::Range;
use core::ptr::{self, NonNull};
use core::slice;
use ringfence_base::{Mmio, Pages};
use ringfence_boot::{BootInfo, ImageLayout};
use ringfence_kernel::acpi::{Numa, PhysicalMemory};
use ringfence_kernel::frames::{PAGE, pages_around, pages_within};
use ringfence_types::FixedRangeSet;
use spin::Once;

/// The BIOS and its option ROMs use the first MiB whatever the map says.
const BIOS_END: u64 = 1 << 20;

/// The RAM that the kernel uses or may use, the image included.
static OURS: Once<FixedRangeSet> = Once::new();
static NUMA: Once<Numa> = Once::new();

/// Builds the kernel's page tables, switches to them, and frees the usable RAM.
///
/// # Safety
/// Called once, on the entry stack, with no use for the loader's memory left but `info`'s file.
pub unsafe fn take_over(info: &BootInfo) {
    // SAFETY: this runs once.
    unsafe { heap::seed() };
    let ImageLayout { code, constants, variables } = ImageLayout::current();
    let image = code.start..variables.end;
    let mut space = ADDRESS_SPACE.lock();
    for (part, purpose) in
        [(code, Use::Code), (constants, Use::Constants), (variables, Use::Variables)]
    {
        space.map_identity(part, purpose).expect("the image holds memory for the first tables");
    }
    // SAFETY: the image has just been mapped, and the entry stack lies within it.
    unsafe { space.activate() };

    let mut ours = unoccupied(info);
    ours.remove(0..BIOS_END);
    for range in ours.iter().map(pages_within) {
        space.map_identity(range.clone(), Use::Variables).expect("there is room for page tables");
        FRAMES.lock().give(range);
    }
    ours.insert(image);
    OURS.call_once(|| ours);
}

/// The usable RAM that holds neither the image nor the configuration.
pub fn unoccupied(info: &BootInfo) -> FixedRangeSet {
    let image = ImageLayout::current();
    let mut free = info.usable.clone();
    free.remove(image.code.start..image.variables.end);
    free.remove(info.configuration.clone().map(pages_around).unwrap_or_default());
    free.remove(IDENTITY_END..u64::MAX);
    free
}

/// Lets later allocations choose their node.
pub fn set_nodes(numa: Numa) {
    NUMA.call_once(|| numa);
}

pub fn ours() -> impl Iterator<Item = Range<u64>> {
    OURS.get().into_iter().flat_map(FixedRangeSet::iter)
}

fn take(len: u64, align: u64, node: Option<u32>) -> Option<u64> {
    let ranges = NUMA.get().into_iter().flat_map(|numa| &numa.memory);
    let local = ranges.filter(|(_, owner)| Some(*owner) == node).map(|(range, _)| range.clone());
    FRAMES.lock().take(len, align, local)
}

/// Zeroed memory for a device or the IOMMU.
pub fn allocate(len: usize, align: usize, node: Option<u32>) -> Option<Pages> {
    let physical =
        take((len as u64).checked_next_multiple_of(PAGE)?, PAGE.max(align as u64), node)?;
    let start = NonNull::new(ptr::with_exposed_provenance_mut::<u8>(physical as usize))?;
    // SAFETY: the frames lie at their own address, were free until now, and are never given back.
    unsafe {
        start.write_bytes(0, len);
        Some(Pages::new(start, physical, len))
    }
}

/// The top of a new stack, below which an overflow meets an unmapped page.
pub fn new_stack(len: u64, node: Option<u32>) -> Option<u64> {
    let physical = take(len, PAGE, node)?;
    let bottom = ADDRESS_SPACE.lock().map_window(physical, len, Use::Variables)?;
    Some(bottom.addr() as u64 + len)
}

/// Maps registers or a framebuffer, unless that would be a second way into our own memory.
pub fn map_device(physical: u64, len: usize, purpose: Use) -> Option<Mmio> {
    if OURS.get()?.overlaps(&pages_around(physical..physical.checked_add(len as u64)?)) {
        return None;
    }
    let start = NonNull::new(ADDRESS_SPACE.lock().map_window(physical, len as u64, purpose)?)?;
    // SAFETY: the window is never unmapped, and no Rust object lies behind it.
    Some(unsafe { Mmio::mapped(start, len) })
}

/// The configuration file, or its first `limit` bytes.
pub fn configuration(info: &BootInfo, limit: usize) -> Option<&'static [u8]> {
    let file = info.configuration.as_ref()?;
    let len = (file.end - file.start).min(limit as u64);
    let start = ADDRESS_SPACE.lock().map_window(file.start, len, Use::Constants);
    let start = start.expect("the loader put the configuration in memory that exists");
    // SAFETY: the window is never unmapped, and `unoccupied` keeps its frames from being reused.
    Some(unsafe { slice::from_raw_parts(start, len as usize) })
}

/// The firmware's tables.
pub struct FirmwareMemory;

impl PhysicalMemory for FirmwareMemory {
    fn read(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let start = ADDRESS_SPACE.lock().map_window(address, len as u64, Use::Constants)?;
        // SAFETY: each byte has just been mapped, and is only copied.
        Some((0..len).map(|offset| unsafe { start.add(offset).read_volatile() }).collect())
    }
}
