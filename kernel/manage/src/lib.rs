//! What an operator sees: console commands, the screen, metrics and syslog.
//!
//! Plain data comes in, and text and frames go out. Nothing here waits or can change how the box forwards, and
//! all work is cut into slices short enough to run between two batches of frames.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod compat;
mod connections;
mod escape;
mod journal;
mod memory;
mod network;
mod operator;
mod report;
mod screen;
mod shell;
mod status;
mod subject;
mod units;

#[doc(hidden)]
pub use connections::{ConnectionCounts, ConnectionTable};
pub use journal::LogLine;
#[doc(hidden)]
pub use memory::memory_to_run;
pub use operator::Operator;
pub use screen::{Cell, Colour};
pub use status::{
    BridgeStatus, GeneratorPace, GeneratorStatus, IommuStatus, Latency, LinkStatus, PortStatus,
    Status, WireStatus,
};
pub use subject::{FramePort, Subject};

const VERSION: &str = env!("CARGO_PKG_VERSION");
