//! Large allocations that may be refused.
//!
//! Rust ends the program when an ordinary allocation fails. So whatever is large, or is repeated as
//! often as a user likes, first asks here. A request is granted only if [`SPARE`] bytes remain
//! beside it, and the ordinary allocations up to the next request come out of those. They must take
//! no more than about half, which leaves enough to report a refusal.
//!
//! The heap is asked by trying it, so the answer allows for its fragments and its rounding.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::{hint, iter};

/// The bytes that every request leaves free.
pub const SPARE: usize = 256 * 1024;
/// The largest ordinary allocation that the spare bytes are sure to serve.
const PIECE: usize = 64 * 1024;

/// The heap has no room for a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeapFull;

impl HeapFull {
    /// The refusal in words. `remedy` names the keys of the configuration that ask for the memory.
    pub fn explain(self, purpose: &str, remedy: &str) -> String {
        format!("not enough memory for {purpose}; add memory, or {remedy}")
    }
}

/// Succeeds if blocks of all these sizes can be allocated now, with [`SPARE`] bytes left.
pub fn check(sizes: impl IntoIterator<Item = usize>) -> Result<(), HeapFull> {
    let mut held = Vec::new();
    for size in sizes.into_iter().chain(pieces(SPARE)) {
        let mut block = Vec::<u8>::new();
        block.try_reserve_exact(size).and_then(|()| held.try_reserve(1)).or(Err(HeapFull))?;
        // The compiler may otherwise remove an allocation that nothing uses.
        held.push(hint::black_box(block));
    }
    Ok(())
}

/// Succeeds if [`SPARE`] bytes are left.
pub fn check_spare() -> Result<(), HeapFull> {
    check([])
}

/// Sizes for [`check`] that stand for `bytes` of small allocations, which need not lie together.
pub fn pieces(bytes: usize) -> impl Iterator<Item = usize> {
    iter::repeat_n(PIECE, bytes / PIECE).chain([bytes % PIECE])
}

/// [`Vec::with_capacity`], unless that would not leave [`SPARE`] bytes.
pub fn with_capacity<T>(capacity: usize) -> Result<Vec<T>, HeapFull> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity).or(Err(HeapFull))?;
    check_spare().map(|()| items)
}

/// [`Vec::push`], unless the vector must grow and that would not leave [`SPARE`] bytes.
pub fn push<T>(items: &mut Vec<T>, item: T) -> Result<(), HeapFull> {
    if items.len() == items.capacity() {
        items.try_reserve(1).or(Err(HeapFull))?;
        check_spare()?;
    }
    items.push(item);
    Ok(())
}
