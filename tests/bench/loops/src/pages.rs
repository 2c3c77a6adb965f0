//! Huge pages for the heap, since the box maps all of its RAM with large pages.

use std::fs;
use std::hint::black_box;

pub const HUGE_PAGE: usize = 2 << 20;
/// More than all the cases of a run need. Only what is touched takes memory.
const HEAP_LEN: i32 = 1 << 30;

/// Has the C library serve all later blocks from one stretch of huge pages, and returns its start.
pub fn back_heap_with_huge_pages() -> u64 {
    // SAFETY: the options change only where blocks come from, and the advice is on our own heap.
    // `huge_share` tells whether it was taken.
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_TOP_PAD, HEAP_LEN);
        // This block makes the heap grow, and uses up what lies before the first huge page.
        let filler = black_box(libc::malloc(2 * HUGE_PAGE));
        let start =
            filler.map_addr(|address| (address + 1).next_multiple_of(HUGE_PAGE) + HUGE_PAGE);
        libc::madvise(start, HEAP_LEN as usize - HUGE_PAGE, libc::MADV_HUGEPAGE);
        start.addr() as u64
    }
}

/// How much of what has been touched lies in huge pages, in the mapping that holds `address`.
pub fn huge_share(address: u64) -> Option<f64> {
    let maps = fs::read_to_string("/proc/self/smaps").ok()?;
    let holds_address = |line: &str| {
        let mut bounds = line.split(['-', ' ']).map_while(|hex| u64::from_str_radix(hex, 16).ok());
        bounds.next().zip(bounds.next()).is_some_and(|(from, to)| (from..to).contains(&address))
    };
    let kib = |key| {
        let mut lines = maps.lines().skip_while(|line| !holds_address(line));
        lines
            .find_map(|line| line.strip_prefix(key))?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    Some(kib("AnonHugePages:")? / kib("Rss:")?)
}
