//! The names of release 0.1 that have moved.

pub use ringfence_types::FixedRangeSet as RangeSet;
