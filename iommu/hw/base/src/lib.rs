//! Registers, DMA memory, vector primitives and time behind safe types.
//!
//! This is the unsafe base of the drivers and the forwarder. No reference ever points into memory
//! that a device can write: such memory is only copied, with each word read once.
//!
//! A [`Platform`] stands for the machine, and deals out its memory and registers. The default
//! feature `unchecked` adds test doubles and the unsound signatures of release 0.1.

#![no_std]

extern crate alloc;

mod buffer;
mod circular;
mod claims;
mod clock;
mod copy;
#[cfg(feature = "unchecked")]
mod host;
mod machine;
mod mapping;
mod mmio;
mod pages;
mod platform;
mod pool;
mod rows;
mod simd;
mod slots;
#[cfg(feature = "unchecked")]
mod virtual_time;

#[doc(hidden)]
pub use buffer::SendBuffer;
pub use circular::CircularArray;
pub use claims::ClaimError;
pub use clock::{Clock, TimeSource, TimedOut, yield_now};
pub use copy::SLOT_REACH;
#[cfg(feature = "unchecked")]
pub use host::HostMemory;
pub use machine::{Machine, OutOfMemory};
pub use mapping::{Access, BufferRun, DmaPermit, Iova, MapError, Mapper};
pub use mmio::{Mmio, Register, Registers};
pub use pages::Pages;
pub use platform::{IommuToken, Platform};
#[doc(hidden)]
pub use pool::Answers;
pub use pool::{Descriptors, DeviceReads, DeviceWrites, Direction, Pool};
#[doc(hidden)]
pub use rows::Rows;
pub use simd::Simd;
#[doc(hidden)]
pub use simd::{Chunk, splat, store_shared};
pub use slots::Slots;
#[cfg(feature = "unchecked")]
pub use virtual_time::VirtualTime;

/// Whether anything in this build turned the feature `unchecked` on. Every crate's feature of that
/// name turns on this one's, so the image needs only one assertion.
pub const UNCHECKED: bool = cfg!(feature = "unchecked");
