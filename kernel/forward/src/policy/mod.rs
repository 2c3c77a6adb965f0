//! What to do with a frame: pure functions of bytes that no device can reach.
//!
//! Tables are allocated when they are built. Nothing here allocates or panics per frame.

pub mod bridge;
pub(crate) mod columns;
pub(crate) mod ethernet;
pub(crate) mod fields;
pub mod filter;
pub mod probe;
pub mod track;
