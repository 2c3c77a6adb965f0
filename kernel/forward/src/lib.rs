//! The polling loops and their policies.
//!
//! A [`Lane`] owns the queues that it moves frames between, and a [`Worker`] owns the lanes of one
//! core. There are two kinds of lane that forward: [`ZeroCopyLane`], and [`CopyLane`] with its
//! [`Pipeline`] of stages. Housekeeping reaches a queue only through its [`QueueHandle`], and a
//! worker only through its [`Mailbox`].

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod compat;
mod control;
mod convertible;
mod copy;
mod generator;
mod lane;
mod local_port;
mod loop_test;
pub mod policy;
mod queue;
mod stages;
mod trial;
mod wire;
mod worker;

#[doc(hidden)]
pub use compat::*;
pub use control::{
    Mailbox, QueueCounters, QueueError, QueueHandle, QueuePhase, QueueReport, Watch,
};
#[doc(hidden)]
pub use convertible::{Conversion, ConvertibleLane, Copying};
pub use copy::{BridgePort, CopyLane};
#[doc(hidden)]
pub use generator::StreamAddresses;
pub use generator::{Generator, Measurement, Stream};
pub use lane::{Lane, Update};
pub use local_port::LocalPort;
#[doc(hidden)]
pub use loop_test::{Load, LoopControl, LoopTester, Round, RoundCounts};
pub use queue::{BufferedReceiver, BufferedTransmitter, Geometry, Receiver, Transmitter};
pub use ringfence_stage::DropCause;
#[doc(hidden)]
pub use stages::{CaptureReader, CaptureTap, Captured, Dropped, FilterSwap, RecordTap};
pub use stages::{FilterStage, Pipeline, Tap, TransmitterId};
#[doc(hidden)]
pub use trial::{Trial, TrialControl, TrialCounts, TrialLane};
pub use wire::{Buffers, MappedOnce, MappedPerFrame, ZeroCopyLane};
pub use worker::{Heartbeat, Worker};
