//! Registers, DMA memory, vector primitives and time behind safe types.
//!
//! This is the unsafe base of the drivers and the forwarder. No reference ever points into memory
//! that a device can write: such memory is only copied, with each word read once.

#![no_std]

extern crate alloc;

mod circular;
mod clock;
mod copy;
mod host;
mod machine;
mod mapping;
mod mmio;
mod pages;
mod pool;
mod simd;
mod slots;

pub use circular::CircularArray;
pub use clock::{Clock, TimeSource, TimedOut, VirtualTime, yield_now};
pub use host::HostMemory;
pub use machine::{Machine, OutOfMemory};
pub use mapping::{Access, BufferRun, DmaPermit, Iova, MapError, Mapper};
pub use mmio::{Mmio, Register, Registers};
pub use pages::Pages;
pub use pool::{Descriptors, DeviceReads, DeviceWrites, Direction, Pool};
pub use simd::Simd;
#[doc(hidden)]
pub use simd::{Chunk, splat};
pub use slots::{SLOT_REACH, Slots};
