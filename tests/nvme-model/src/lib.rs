//! A strict software NVMe drive, for testing drivers on the host.
//!
//! A [`Drive`] does no I/O. Its caller supplies the time, and memory through [`Dma`], and the same
//! seed gives the same run. What software must not do is recorded as a [`Violation`].
//!
//! It shares nothing with the driver. Layouts and quirks are from Linux (`include/linux/nvme.h` and
//! `drivers/nvme/host/pci.c`). `docs/model-nvme.md` lists the rules, and what is left out.

#![forbid(unsafe_code)]

mod admin;
mod command;
mod config;
mod dma;
mod drive;
mod engine;
mod identify;
mod io;
mod medium;
mod pci;
mod prp;
mod queue;
mod registers;
mod rules;
#[cfg(test)]
mod tests;
mod trouble;

pub use config::{DriveConfig, Namespace, SLOW_TO_DISABLE};
pub use dma::{Dma, Transfer};
pub use drive::{Counts, Drive};
pub use medium::Medium;
pub use rules::{Rule, Violation};
pub use trouble::{Absence, Failure, Mischief};
