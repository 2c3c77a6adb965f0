//! The traffic generator's frames, its pace, and the analysis of what arrives.
//!
//! | Offset | Bytes | Field, big-endian |
//! |---|---|---|
//! | 0 | 12 | Destination and source address |
//! | 12 | 2 | EtherType 0x88B5, for local experiments |
//! | 14 | 4 | `RFP1` |
//! | 18 | 8 | The box that sent it |
//! | 26 | 8 | Sequence number, from 0 |
//! | 34 | 8 | When it was sent, in nanoseconds of the sender's clock |
//!
//! The rest of the frame is zero.

mod analyser;
mod histogram;
mod pacer;
#[cfg(test)]
mod tests;
mod window;

#[doc(hidden)]
pub use crate::compat::probe::Report;
pub use analyser::{Analyser, Analysis};
pub(crate) use histogram::Histogram;
pub use histogram::Latency;
pub use pacer::Pacer;
use ringfence_types::MacAddress;
pub(crate) use window::{Arrival, SequenceWindow};

use super::ethernet::{ADDRESSES_LEN, bytes_at};

/// How many bytes of a frame [`Probe::header`] fills and [`Probe::parse`] reads.
pub const HEADER_LEN: usize = SENT_AT + 8;

/// The EtherType, then what tells our experiment from others.
const SIGNATURE: [u8; 6] = *b"\x88\xb5RFP1";
const SENDER_AT: usize = ADDRESSES_LEN + SIGNATURE.len();
const SEQUENCE_AT: usize = SENDER_AT + 8;
const SENT_AT: usize = SEQUENCE_AT + 8;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// What a generated frame says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// Who sent it. Differs from box to box and from boot to boot, so it also names a clock.
    pub sender: u64,
    /// How many frames the sender had sent before it.
    pub sequence: u64,
    /// When, on the sender's clock.
    pub sent_ns: u64,
}

impl Probe {
    /// The start of the frame that carries this probe.
    #[inline]
    pub fn header(&self, destination: MacAddress, source: MacAddress) -> [u8; HEADER_LEN] {
        let mut header = [0; HEADER_LEN];
        header[..ADDRESSES_LEN].copy_from_slice([destination.0, source.0].as_flattened());
        header[ADDRESSES_LEN..SENDER_AT].copy_from_slice(&SIGNATURE);
        header[SENDER_AT..SEQUENCE_AT].copy_from_slice(&self.sender.to_be_bytes());
        header[SEQUENCE_AT..SENT_AT].copy_from_slice(&self.sequence.to_be_bytes());
        header[SENT_AT..].copy_from_slice(&self.sent_ns.to_be_bytes());
        header
    }

    /// The probe in the frame that starts with `header`, if it is one.
    #[inline]
    pub fn parse(header: &[u8]) -> Option<Self> {
        if bytes_at(header, ADDRESSES_LEN)? != SIGNATURE {
            return None;
        }
        let number_at = |offset| bytes_at(header, offset).map(u64::from_be_bytes);
        Some(Self {
            sender: number_at(SENDER_AT)?,
            sequence: number_at(SEQUENCE_AT)?,
            sent_ns: number_at(SENT_AT)?,
        })
    }
}

/// The frames a second of a stream of `frames`, if its last came later than its first.
pub(crate) fn mean_rate(frames: u64, first_ns: u64, last_ns: u64) -> Option<u64> {
    let intervals = u128::from(frames.saturating_sub(1));
    let span_ns = u128::from(last_ns.saturating_sub(first_ns));
    (intervals * u128::from(NANOS_PER_SECOND)).checked_div(span_ns).map(|rate| rate as u64)
}
