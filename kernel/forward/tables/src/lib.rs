//! The look-up tables of the forwarding stages, with their vector code.
//!
//! They hold private memory only. The crate exists so that `ringfence-forward` can forbid `unsafe`.

#![no_std]

extern crate alloc;

mod bitmaps;
mod column;
mod flows;
mod lanes;
mod ranges;
mod search;
mod stations;

pub use search::positions_of;
pub use stations::{BatchValues, StationKey, StationTable, VlanTypes};
#[doc(hidden)]
pub use {
    bitmaps::{BLOCK_BITS, Bitmaps, BitmapsBuilder, Line, MOST_BLOCKS, MOST_COLUMNS},
    column::{Column, Windows, groups},
    flows::{FlowTable, Found, KEY_WORDS, Place, Record, TableFull},
    lanes::{LANES, Lanes, Operand, U32x8},
    ranges::{RangeMap, Step},
};
