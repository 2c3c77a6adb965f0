//! One read of the recorder's drive, for an operator.
//!
//! The box only hands over bytes. The command finds its way in them as it does on a disk.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use ringfence_channel::message::{CHUNK_BYTES, LONGEST_READ, READ_UNIT, Reply};

use super::context::Context;
use super::outbox::Outbox;

/// This outlasts another session that has stalled, and both limits together are within the minute
/// that the command waits.
const TURN_LIMIT: Duration = Duration::from_secs(35);
const DRIVE_LIMIT: Duration = Duration::from_secs(20);

pub(super) struct Fetch {
    offset: u64,
    len: usize,
    stage: Stage,
    /// When the stage began.
    since: Duration,
}

enum Stage {
    /// Sessions take turns, since the recorder has one read under way and the heap room for one.
    Queueing,
    Reading,
    Sending {
        bytes: Vec<u8>,
        sent: usize,
    },
}

impl Fetch {
    pub fn begin(offset: u64, len: usize, now: Duration) -> Result<Self, String> {
        let is_aligned = (offset | len as u64).is_multiple_of(READ_UNIT as u64);
        let fits = (1..=LONGEST_READ).contains(&len) && offset.checked_add(len as u64).is_some();
        if !(is_aligned && fits) {
            return Err(format!(
                "a read takes whole blocks of {READ_UNIT} bytes, and {LONGEST_READ} bytes at most"
            ));
        }
        Ok(Self { offset, len, stage: Stage::Queueing, since: now })
    }

    pub fn has_turn(&self) -> bool {
        !matches!(self.stage, Stage::Queueing)
    }

    /// Says whether all is sent.
    pub fn step(&mut self, context: &mut Context, outbox: &mut Outbox) -> Result<bool, String> {
        let now = context.observer.now;
        match (&mut self.stage, context.reading) {
            (Stage::Queueing, None) => (self.stage, self.since) = (Stage::Reading, now),
            (Stage::Queueing, Some(other)) if now > self.since + TURN_LIMIT => {
                return Err(format!("{other} keeps the drive busy; try again later"));
            }
            (Stage::Queueing, Some(_)) => {}
            (Stage::Reading, _) => {
                match context.observer.subject.read_recording(self.offset, self.len)? {
                    Some(bytes) => self.stage = Stage::Sending { bytes, sent: 0 },
                    None if now > self.since + DRIVE_LIMIT => {
                        return Err("its drive does not answer; see `status`".into());
                    }
                    None => {}
                }
            }
            (Stage::Sending { bytes, sent }, _) => {
                let end = bytes.len().min(*sent + CHUNK_BYTES);
                outbox.send(&Reply::Bytes(&bytes[*sent..end]));
                *sent = end;
                return Ok(end == bytes.len());
            }
        }
        Ok(false)
    }
}
