//! A polling driver for NVMe drives, which trusts nothing that one says.
//!
//! The [`Controller`] starts and stops a drive, and [`Io`] moves data through one pair of queues.
//! The drive reads its commands from one pool and writes its answers to another. Of a completion,
//! one word is read, once, and it must name a command that is in flight.
//!
//! "Linux" in these files is `drivers/nvme/host` and `include/linux/nvme.h` of Linux 6.12.

mod command;
mod controller;
mod error;
mod identify;
mod io;
mod queue;
mod quirks;
mod registers;

pub use controller::{ANSWER_BYTES, COMMAND_BYTES, Controller};
pub use error::{NvmeError, Status};
pub use identify::{Identity, Namespace};
pub use io::{Data, Extents, Io, Ticket};

use crate::pci::Function;

/// The page in which the drive is given addresses, whatever pages the IOMMU uses.
pub const PAGE: usize = 4096;

/// Whether `function` says that it is a drive of this kind (Linux `PCI_CLASS_STORAGE_EXPRESS`).
pub fn is_nvme(function: &Function) -> bool {
    function.class() == 0x0108
}
