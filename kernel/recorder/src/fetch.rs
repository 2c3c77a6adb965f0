//! An operator's reads of the drive, one at a time, between the recorder's writes.

use crate::reader::Reader;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_drivers::nvme::{Extents, Io, Ticket};
use ringfence_recording::BLOCK;
use ringfence_types::heap;

/// A read that nobody has asked about for this long makes way for another.
const FORGOTTEN: Duration = Duration::from_secs(1);

enum Progress {
    Wanted,
    Reading(Ticket),
    Done(Result<Vec<u8>, String>),
}

struct Read {
    range: (u64, usize),
    asked_at: Duration,
    progress: Progress,
}

pub(crate) struct Fetcher {
    reader: Reader,
    read: Option<Read>,
}

impl Fetcher {
    pub(crate) fn new(reader: Reader) -> Self {
        Self { reader, read: None }
    }

    /// The bytes of `range`, on a recording of `drive_bytes`, once they have been read.
    pub(crate) fn ask(
        &mut self,
        range @ (offset, len): (u64, usize),
        drive_bytes: u64,
        now: Duration,
    ) -> Result<Option<Vec<u8>>, String> {
        let is_whole = (offset | len as u64).is_multiple_of(BLOCK as u64);
        if !is_whole
            || !(1..=Reader::BYTES).contains(&len)
            || offset.saturating_add(len as u64) > drive_bytes
        {
            return Err(format!("{len} bytes at {offset} are no range of blocks in the recording"));
        }
        let is_busy = |read: &Read| matches!(read.progress, Progress::Reading(_));
        self.read.take_if(|read| now > read.asked_at + FORGOTTEN && !is_busy(read));
        let read =
            self.read.get_or_insert(Read { range, asked_at: now, progress: Progress::Wanted });
        if read.range != range {
            return Ok(None);
        }
        read.asked_at = now;
        match self.read.take_if(|read| matches!(read.progress, Progress::Done(_))) {
            Some(Read { progress: Progress::Done(outcome), .. }) => outcome.map(Some),
            _ => Ok(None),
        }
    }

    pub(crate) fn step(&mut self, io: &mut Io) {
        let Some(Read { range: (offset, len), progress, .. }) = &mut self.read else { return };
        match *progress {
            Progress::Wanted => {
                *progress = Progress::Reading(self.reader.start(io, Extents::at(*offset, *len)));
            }
            Progress::Reading(ticket) if let Some(outcome) = io.take(ticket) => {
                let outcome =
                    outcome.map_err(|status| format!("the drive failed to read: {status}"));
                *progress = Progress::Done(outcome.and_then(|()| copy(&self.reader, *len)));
            }
            _ => {}
        }
    }

    /// The drive is reset, and may be another by the time that it is back.
    pub(crate) fn abandon(&mut self) {
        self.read = None;
    }
}

fn copy(reader: &Reader, len: usize) -> Result<Vec<u8>, String> {
    let mut bytes =
        heap::with_capacity(len).map_err(|full| full.explain("a fetch", "use smaller sets"))?;
    bytes.resize(len, 0);
    reader.copy(&mut bytes);
    Ok(bytes)
}
