//! What an operator sees: console commands, the screen, metrics and syslog; and the operator's channel.
//!
//! Plain data comes in, and text and frames go out. Nothing here waits, and only the channel can
//! change how the box forwards. Work is cut into slices short enough to run between two batches of
//! frames, but for the channel's handshakes and new policies.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod channel;
mod cleared;
mod commands;
mod compat;
mod connections;
mod control;
mod cores;
mod debug_report;
mod escape;
mod hardware;
mod inspect;
mod journal;
mod memory;
mod network;
mod operator;
mod policy;
mod ports;
mod recorder;
mod report;
mod rfc2544;
mod screen;
mod secrets;
mod selftest;
mod shell;
mod sockets;
mod state;
mod status;
mod subject;
mod units;

#[doc(hidden)]
pub use connections::{ConnectionCounts, ConnectionTable};
#[doc(hidden)]
pub use control::{CapturedFrame, Control, Culprit, Prepared};
#[doc(hidden)]
pub use cores::{Cores, WorkerStatus};
#[doc(hidden)]
pub use hardware::{BootFacts, Hardware};
#[doc(hidden)]
pub use inspect::{FilterVerdict, Inspect, Judgement, Station};
pub use journal::LogLine;
#[doc(hidden)]
pub use memory::memory_to_run;
pub use operator::Operator;
#[doc(hidden)]
pub use ports::{FailedPort, PortDetails, PortPlace};
#[doc(hidden)]
pub use recorder::{IotlbKnee, IotlbProbe, IotlbSweep, RecorderStatus};
#[doc(hidden)]
pub use rfc2544::{RateLimit, Rfc2544, Throughput};
pub use screen::{Cell, Colour};
#[doc(hidden)]
pub use secrets::without_secrets;
#[doc(hidden)]
pub use selftest::{SelfTest, TestResult, TestStep};
pub use status::{
    BridgeStatus, GeneratorPace, GeneratorStatus, IommuStatus, Latency, LinkStatus, PortStatus,
    Status, WireStatus,
};
pub use subject::{FramePort, Subject};

const VERSION: &str = env!("CARGO_PKG_VERSION");
