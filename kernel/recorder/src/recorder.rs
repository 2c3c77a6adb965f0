//! Takes the cores' records to the drive, and accounts for every frame that was to be recorded.

use crate::error::Error;
use crate::fetch::Fetcher;
use crate::hybrid::{Hybrid, Loan};
use crate::log_writer::{LogWriter, Mark};
use crate::mount::extents_of;
use crate::reader::Reader;
use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::{Iova, MapError, Mapper, SendBuffer};
use ringfence_drivers::nvme::{Data, Io, NvmeError, Ticket};
use ringfence_recording::{BLOCK, Buffer, Checkpoint, Collector, Filled, Header};

/// So many records are written at once.
const MOST_WRITES: usize = 16;
/// A bad block costs one record. A drive that fails this many in a row is reset.
const MOST_FAILURES: u32 = 16;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);
/// A record waits this long for a drive that is not recording, and its frames then count as missed.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// What has become of the frames that were to be recorded. Those still on their way are in neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Frames on the medium.
    pub recorded: u64,
    /// Frames that will not be.
    pub missed: u64,
    /// The bytes of the records that the drive has taken.
    pub bytes: u64,
}

struct Write {
    /// Whose buffer it is.
    core: usize,
    buffer: Buffer,
    loan: Option<Loan>,
    ticket: Ticket,
    /// The log before it.
    before: Mark,
    header: Header,
}

/// The boot core's part of the flight recorder.
pub struct Recorder {
    cores: Vec<Collector>,
    /// There once it has a drive's memory.
    drive: Option<DriveMemory>,
    /// That of the drive that it last had, which may come back.
    log: Option<LogWriter>,
    writes: VecDeque<Write>,
    /// The writes that have failed in a row, and why the last did.
    failures: u32,
    failure: Option<NvmeError>,
    warn_at: Duration,
    /// The number that the recording gives the next frame. Missed ones leave gaps.
    next_frame: u64,
    epoch: u64,
    ends_at: u64,
    counts: Counts,
}

struct DriveMemory {
    checkpoint: (SendBuffer, Iova),
    hybrid: Hybrid,
    fetcher: Fetcher,
}

impl Recorder {
    /// The memory that it needs for checkpoints and shadow buffers.
    pub const SEND_BYTES: usize = BLOCK + MOST_WRITES * Hybrid::LARGEST_COPY;

    /// One that has no drive, and only counts.
    pub fn new(cores: Vec<Collector>) -> Self {
        let (writes, counts) = (VecDeque::with_capacity(MOST_WRITES), Counts::default());
        Self {
            cores,
            drive: None,
            log: None,
            writes,
            failures: 0,
            failure: None,
            warn_at: Duration::ZERO,
            next_frame: 0,
            epoch: 0,
            ends_at: u64::MAX,
            counts,
        }
    }

    /// Gives it [`Self::SEND_BYTES`] that the drive can read. Records whose buffers the drive does
    /// not always see are lent to its `domain`.
    #[must_use]
    pub fn with_drive(
        self,
        (mut send, at): (SendBuffer, Iova),
        reader: Reader,
        domain: Arc<dyn Mapper>,
    ) -> Self {
        let checkpoint = (send.split_front(BLOCK), at);
        let hybrid =
            Hybrid::new(domain, (send, at.offset(BLOCK)), MOST_WRITES, Hybrid::LARGEST_COPY);
        Self {
            drive: Some(DriveMemory { checkpoint, hybrid, fetcher: Fetcher::new(reader) }),
            ..self
        }
    }

    /// Its counts, now.
    pub fn counts(&self) -> Counts {
        let untaken: u64 = self.cores.iter().map(Collector::untaken_missed).sum();
        Counts { missed: self.counts.missed + untaken, ..self.counts }
    }

    /// Why the last write failed, if it did.
    pub fn failure(&self) -> Option<&NvmeError> {
        self.failure.as_ref()
    }

    /// The last checkpoint that it knows to be on a drive.
    pub fn committed(&self) -> Option<&Checkpoint> {
        self.log.as_ref().map(|log| &log.committed)
    }

    /// Whether it has begun a session on the drive that it last [resumed](Self::resume) on.
    pub fn has_begun(&self) -> bool {
        self.log.as_ref().is_some_and(LogWriter::has_begun)
    }

    /// Has it write no record that is begun after `time`.
    pub fn end_at(&mut self, time: Duration) {
        self.ends_at = time.as_nanos() as u64;
    }

    /// Whether all that it was to write is then on the medium.
    pub fn has_ended(&self) -> bool {
        let is_settled =
            self.log.as_ref().is_some_and(|log| log.is_settled(log.end(self.next_frame)));
        is_settled && self.cores.iter().all(|core| core.horizon() >= self.ends_at)
    }

    /// Sets the nanoseconds from 1970 to the box's start.
    pub fn set_epoch(&mut self, epoch: u64) {
        let step = core::mem::replace(&mut self.epoch, epoch).abs_diff(epoch);
        if Duration::from_nanos(step) > Header::LARGEST_CORRECTION {
            self.log.iter_mut().for_each(LogWriter::break_run);
        }
    }

    /// Goes on after the last good record, which a drive that has just started was `found` to have.
    pub fn resume(&mut self, found: Checkpoint) {
        let log = self.log.take();
        self.next_frame = match &log {
            None => self.next_frame + found.next_frame,
            Some(log) if log.committed.label == found.label => {
                self.next_frame.max(found.next_frame)
            }
            Some(_) => found.next_frame,
        };
        let is_ours = |log: &LogWriter| {
            let Checkpoint { label, session, head, .. } = log.committed;
            (label, session) == (found.label, found.session) && head <= found.head
        };
        self.log = Some(match log.filter(is_ours) {
            // What came after the last commit has been counted as missed, so it stays out.
            Some(log) => {
                let oldest = found.oldest.min(log.committed.head);
                let checkpoint = Checkpoint { serial: found.serial, oldest, ..log.committed };
                LogWriter::new(checkpoint, log.has_committed_run())
            }
            None => LogWriter::new(found, false),
        });
        (self.failures, self.failure) = (0, None);
    }

    /// Does what can be done at once, on a drive that it has [resumed](Self::resume) on.
    pub fn step(&mut self, io: &mut Io, now: Duration) -> Result<(), Error> {
        io.poll(now)?;
        self.end_writes(io, now)?;
        self.start_writes(io)?;
        let (Some(log), Some(drive)) = (&mut self.log, &mut self.drive) else { return Ok(()) };
        let written = self.writes.front().map_or(log.end(self.next_frame), |write| write.before);
        self.counts.recorded += log.commit(io, &mut drive.checkpoint, written, now)?;
        drive.fetcher.step(io);
        Ok(io.poll(now)?)
    }

    /// Writes end in the order of the log, so that all before a checkpoint's head are over.
    fn end_writes(&mut self, io: &mut Io, now: Duration) -> Result<(), Error> {
        while let Some(outcome) = self.writes.front().and_then(|write| io.take(write.ticket)) {
            let write = self.writes.pop_front().expect("it was just seen");
            let (frames, bytes) = (u64::from(write.header.frames), write.header.bytes());
            if outcome.is_ok() {
                self.log.iter_mut().for_each(|log| log.note_written(frames));
                (self.counts.bytes, self.failures) = (self.counts.bytes + bytes as u64, 0);
            } else {
                (self.counts.missed, self.failures) =
                    (self.counts.missed + frames, self.failures + 1);
            }
            self.release(write)?;
            self.failure = outcome.err().map(|status| NvmeError::Failed("write a record", status));
            match &self.failure {
                Some(error) if self.failures >= MOST_FAILURES => return Err(error.clone().into()),
                Some(error) if now >= self.warn_at => {
                    log::warn!("record: {error}");
                    self.warn_at = now + WARNING_INTERVAL;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn release(&mut self, Write { core, buffer, loan, .. }: Write) -> Result<(), MapError> {
        if let Some((loan, drive)) = loan.zip(self.drive.as_mut()) {
            drive.hybrid.recall(loan)?;
        }
        self.cores[core].give_back(buffer);
        Ok(())
    }

    fn start_writes(&mut self, io: &mut Io) -> Result<(), MapError> {
        while self.writes.len() < MOST_WRITES
            && self.log.as_ref().is_some_and(LogWriter::has_room)
            && let Some((core, Filled { mut buffer, draft, .. })) = self.take_oldest(self.ends_at)
        {
            let (log, drive) = self.log.as_mut().zip(self.drive.as_mut()).expect("it has resumed");
            let before = log.end(self.next_frame);
            let horizon = self.cores.iter().map(Collector::horizon).min().unwrap_or_default();
            let (first_frame, epoch) = (self.next_frame, self.epoch);
            let header = log.place(Header { first_frame, epoch, horizon, ..draft.header() });
            self.next_frame += u64::from(header.frames);
            let len = draft.finish(buffer.memory.bytes(), &header);
            let lent = match buffer.address {
                Some(address) => Ok((None, Data::at(address, len))),
                None => drive.hybrid.lend(&mut buffer.memory, len).map(|it| (Some(it.0), it.1)),
            };
            let (loan, data) = match lent {
                Ok(lent) => lent,
                Err(error) => {
                    self.counts.missed += u64::from(header.frames);
                    self.cores[core].give_back(buffer);
                    return Err(error);
                }
            };
            let ticket = io.write(extents_of(&log.committed.label, header.position, len), data);
            self.writes.push_back(Write { core, buffer, loan, ticket, before, header });
        }
        self.take_missed();
        Ok(())
    }

    /// The waiting record that was begun first, if that was `before` this time, and whose it is.
    fn take_oldest(&mut self, before: u64) -> Option<(usize, Filled)> {
        let waiting = self.cores.iter().enumerate();
        let begun = waiting.filter_map(|(index, core)| Some((core.peek()?.first_time(), index)));
        let (_, core) = begun.min().filter(|&(time, _)| time < before)?;
        let (filled, missed) = self.cores[core].pop()?;
        self.skip(missed);
        Some((core, filled))
    }

    fn take_missed(&mut self) {
        let missed = self.cores.iter_mut().map(Collector::take_missed).sum();
        self.skip(missed);
    }

    fn skip(&mut self, frames: u64) {
        (self.next_frame, self.counts.missed) =
            (self.next_frame + frames, self.counts.missed + frames);
    }

    /// Takes everything back from a drive that has been cut off. What was not committed is missed.
    pub fn abandon(&mut self) -> Result<(), MapError> {
        let mut outcome = Ok(());
        while let Some(write) = self.writes.pop_front() {
            self.counts.missed += u64::from(write.header.frames);
            outcome = outcome.and(self.release(write));
        }
        self.counts.missed += self.log.as_mut().map_or(0, LogWriter::abandon);
        self.drive.iter_mut().for_each(|drive| drive.fetcher.abandon());
        outcome
    }

    /// Call it in place of [`Self::step`] while no drive is recording.
    pub fn idle(&mut self, now: Duration) {
        let before = now.saturating_sub(LONGEST_WAIT).as_nanos() as u64;
        while let Some((core, Filled { buffer, draft, .. })) = self.take_oldest(before) {
            self.skip(draft.frames().into());
            self.cores[core].give_back(buffer);
        }
        self.take_missed();
    }

    /// Asks for `len` bytes of the drive. It is called with the same range until it gives them.
    pub fn read(
        &mut self,
        offset: u64,
        len: usize,
        now: Duration,
    ) -> Result<Option<Vec<u8>>, String> {
        let (log, drive) = self.log.as_ref().zip(self.drive.as_mut()).ok_or("it has no drive")?;
        drive.fetcher.ask((offset, len), log.committed.label.drive_bytes(), now)
    }
}
