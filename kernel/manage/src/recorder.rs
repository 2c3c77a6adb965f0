//! How the flight recorder stands, and what the IOTLB probe has found.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display, Formatter};

use ringfence_types::{PageSize, PciAddress};

const NO_DISK: PciAddress = PciAddress { segment: 0, bus: 0, device: 0, function: 0 };

/// The flight recorder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecorderStatus {
    /// The drive.
    pub disk: PciAddress,
    /// What the drive calls itself. It may hold anything.
    pub model: String,
    /// `starting`, `recording`, `failing`, `resetting`, `quarantined`, `absent` or `refused`.
    pub state: &'static str,
    /// Why it is not recording, and the remedy.
    pub problem: Option<String>,
    /// Frames that have reached the medium.
    pub recorded: u64,
    /// Frames that were to be recorded and were not.
    pub missed: u64,
    /// Bytes written to the drive.
    pub bytes_written: u64,
    /// Bytes in the ring.
    pub capacity: u64,
    /// Those of them that hold a recording.
    pub used: u64,
    /// How often the drive was reset.
    pub resets: u64,
    /// Its accesses that the IOMMU blocked.
    pub dma_faults: u64,
}

impl Default for RecorderStatus {
    fn default() -> Self {
        Self {
            disk: NO_DISK,
            model: String::new(),
            state: "starting",
            problem: None,
            recorded: 0,
            missed: 0,
            bytes_written: 0,
            capacity: 0,
            used: 0,
            resets: 0,
            dma_faults: 0,
        }
    }
}

/// The IOTLB probe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IotlbProbe {
    /// The drive whose transfers are timed.
    pub disk: PciAddress,
    /// Whether it has ended, well or not.
    pub finished: bool,
    /// Why it could not be finished.
    pub problem: Option<String>,
    /// One for each size of page so far.
    pub sweeps: Vec<IotlbSweep>,
}

impl Default for IotlbProbe {
    fn default() -> Self {
        Self { disk: NO_DISK, finished: false, problem: None, sweeps: Vec::new() }
    }
}

/// Transfers over more and more pages of one size. It prints as a line of the log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IotlbSweep {
    /// The size of the pages.
    pub page_size: PageSize,
    /// Each number of pages, with the nanoseconds that a transfer took.
    pub times: Vec<(u32, u64)>,
    /// Where transfers got slower, if they did.
    pub knee: Option<IotlbKnee>,
    /// Why this size was not probed.
    pub skipped: Option<String>,
}

/// The point past which the pages no longer fit the IOTLB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IotlbKnee {
    /// The most pages that fit.
    pub entries: u32,
    /// What a miss adds to a transfer.
    pub miss_ns: u64,
}

impl Display for IotlbSweep {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} pages: ", self.page_size)?;
        match (&self.skipped, self.knee, self.times.last()) {
            (Some(why), ..) => write!(f, "not probed: {why}"),
            (_, Some(knee), _) => write!(f, "{} entries, {} ns a miss", knee.entries, knee.miss_ns),
            (_, _, Some((pages, _))) => write!(f, "no knee up to {pages} pages"),
            _ => f.write_str("not timed yet"),
        }
    }
}
