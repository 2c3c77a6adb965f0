//! Registers, DMA memory and vector code behind safe types.
//!
//! This is the unsafe base of the drivers and the forwarder. No reference ever points into memory
//! that a device can write: such memory is only copied, with each word read once.

#![no_std]

extern crate alloc;

mod address;
mod clock;
mod copy;
mod host;
mod machine;
mod mapping;
mod mmio;
mod pages;
mod pool;
mod ring;
mod simd;
mod slots;
mod stations;
mod wheel;

pub use address::{MacAddress, PciAddress};
pub use clock::{Clock, TimeSource, TimedOut, VirtualTime, yield_now};
pub use host::HostMemory;
pub use machine::{Machine, OutOfMemory};
pub use mapping::{Access, DmaPermit, Iova, MapError, Mapper, PageSize};
pub use mmio::{Mmio, Register, Registers};
pub use pages::Pages;
pub use pool::{Descriptors, DeviceReads, DeviceWrites, Direction, Pool};
pub use ring::{DescriptorRing, FRAME_LENGTH_SHIFT, FrameRule, Posting, Run, Total};
pub use simd::{Simd, positions_of};
pub use slots::{SLOT_REACH, Slots};
pub use stations::{Notes, StationKey, StationTable, VlanTypes};
pub use wheel::Wheel;
