//! The look-up tables of the forwarding stages, with their vector code.
//!
//! They hold private memory only. The crate exists so that `ringfence-forward` can forbid `unsafe`.

#![no_std]

extern crate alloc;

mod search;
mod stations;

pub use search::positions_of;
pub use stations::{BatchValues, StationKey, StationTable, VlanTypes};
