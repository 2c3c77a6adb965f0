//! The keys of `[generator]` that make it search as RFC 2544 does.

use alloc::vec::Vec;
use core::fmt::{self, Display};

/// A search for the highest rate without loss. The generator's `rate` is its ceiling, and its
/// `size` is that of the longest frame.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rfc2544Settings {
    /// Bytes in a frame, with its checksum, in the order in which they are measured.
    pub sizes: Vec<usize>,
    /// The length of a trial that confirms a rate.
    pub trial_ms: u32,
    /// The length of a trial of the search, which is no more.
    pub search_ms: u32,
    /// The wait before a trial, and for its last frames. The device then rests for 2.5 times as long.
    pub wait_ms: u32,
    /// How near the search comes to the limit, in hundredths of a percent of the rate that it finds.
    pub resolution: u32,
}

impl Rfc2544Settings {
    /// The bytes of checksum that `sizes` count, and the generator's `size` does not.
    pub const CRC_LEN: usize = 4;

    /// The resolution in percent, as in `0.50`.
    pub fn resolution_percent(&self) -> impl Display {
        fmt::from_fn(|f| write!(f, "{}.{:02}", self.resolution / 100, self.resolution % 100))
    }
}
