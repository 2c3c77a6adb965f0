//! The NVMe drive, which is one kind of device, and what supervises it in each of its uses.

mod nvme;
mod probing;
mod recording;
mod setup;

pub(crate) use nvme::Drive;
pub(crate) use probing::ProbeDriver;
pub(crate) use recording::{RecordDriver, Recording};
pub(crate) use setup::{Drives, Unusable};
