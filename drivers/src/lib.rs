//! PCI, network card and NVMe drivers in safe Rust.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod compat;
pub mod nic;
#[doc(hidden)]
pub mod nvme;
pub mod pci;

pub use compat::queue;
