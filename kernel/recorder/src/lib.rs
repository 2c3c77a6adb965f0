//! Keeps a recording on an NVMe drive, and probes the IOTLB with one.
//!
//! Forwarding cores fill records, and the [`Recorder`] on the boot core gives them their place in
//! the log, writes them, and commits them. It knows nothing of domains or of supervision, so the
//! benchmark runs the same code. The crate exists for its siblings, and promises nothing.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod buffers;
mod epoch;
mod error;
mod fetch;
mod hybrid;
mod log_writer;
mod mount;
mod probe;
mod reader;
mod recorder;

#[doc(hidden)]
pub use {
    buffers::{deal_buffers, record_pool_bytes},
    epoch::Epoch,
    error::Error,
    hybrid::{Hybrid, Loan},
    mount::{Refusal, find_label, roll_forward},
    probe::{Curve, Prober},
    reader::Reader,
    recorder::{Counts, Recorder},
};
