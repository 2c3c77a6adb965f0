//! Plain values that every layer shares. Nothing here touches hardware.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod address;
mod decimal;
#[doc(hidden)]
pub mod few;
mod frames;
#[doc(hidden)]
pub mod heap;
mod page;
mod ranges;

pub use address::{MacAddress, PciAddress};
#[doc(hidden)]
pub use decimal::Decimal;
pub use frames::{
    BatchCount, FrameCount, LARGEST_BATCH, LONGEST_FRAME, PADDED_LEN, SHORTEST_FRAME,
};
pub use page::PageSize;
pub use ranges::{FixedRangeSet, RangeSet, RangeStorage};
