//! The kernel's dealings with firmware and chipset, in safe Rust that also runs on a host.
//!
//! The binary in `image` adds what needs the real CPU: page tables, exceptions and other cores.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod acpi;
pub mod calibration;
mod chipset;
#[doc(hidden)]
pub mod entropy;
#[cfg(test)]
mod fake;
#[doc(hidden)]
pub mod fch;
pub mod frames;
#[doc(hidden)]
pub mod interrupts;
#[doc(hidden)]
pub mod processor;
pub mod reset;
#[doc(hidden)]
pub mod rtc;
pub mod screen;
pub mod serial;
pub mod watchdog;

pub use chipset::{Chipset, Location, Space};
