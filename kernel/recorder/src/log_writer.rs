//! The end of the log on one drive: where the next record goes, and what is safe from a power cut.
//!
//! A commit is a flush, a checkpoint and another flush. Records go on being written meanwhile.

use core::time::Duration;
use ringfence_base::{Iova, SendBuffer};
use ringfence_drivers::nvme::{Data, Extents, Io, NvmeError, Ticket};
use ringfence_recording::{BLOCK, Checkpoint, Header, LONGEST_RECORD};

/// With the tenth of a second for which a record stays open, this leaves a drive most of a second.
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);
/// How much of the oldest end each checkpoint gives up in advance, so that writing need not wait for
/// the next.
const RESERVE_SHARE: u64 = 16;
const MOST_RESERVE: u64 = 256 << 20;

/// A point in the log, with the count of frames before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) head: u64,
    pub(crate) run: u64,
    pub(crate) next_frame: u64,
}

impl Mark {
    pub(crate) fn of(&Checkpoint { head, run, next_frame, .. }: &Checkpoint) -> Self {
        Self { head, run, next_frame }
    }
}

#[derive(Clone, Copy)]
enum Step {
    FlushingRecords,
    Writing,
    FlushingCheckpoint,
}

struct Commit {
    checkpoint: Checkpoint,
    frames: u64,
    step: Step,
    ticket: Ticket,
}

pub(crate) struct LogWriter {
    /// The last that is on the medium.
    pub(crate) committed: Checkpoint,
    session: u64,
    /// Where the next record goes, and the run of the one before.
    head: u64,
    run: u64,
    continues_run: bool,
    /// The frames that the drive has taken, and that no commit has been begun for.
    uncommitted: u64,
    commit: Option<Commit>,
    commit_at: Duration,
}

impl LogWriter {
    /// A new session that goes on from `checkpoint`.
    pub(crate) fn new(checkpoint: Checkpoint, continues_run: bool) -> Self {
        Self {
            committed: checkpoint,
            session: checkpoint.session + 1,
            head: checkpoint.head,
            run: checkpoint.run,
            continues_run,
            uncommitted: 0,
            commit: None,
            commit_at: Duration::ZERO,
        }
    }

    /// Whether its session is on the medium, without which it may write no record.
    pub(crate) fn has_begun(&self) -> bool {
        self.committed.session == self.session
    }

    /// Whether what is committed ends in a run that later records can join.
    pub(crate) fn has_committed_run(&self) -> bool {
        self.continues_run && self.run == self.committed.run && self.run < self.committed.head
    }

    /// The end of all that was placed.
    pub(crate) fn end(&self, next_frame: u64) -> Mark {
        Mark { head: self.head, run: self.run, next_frame }
    }

    /// Has the next record begin a run, because the clock was set.
    pub(crate) fn break_run(&mut self) {
        self.continues_run = false;
    }

    pub(crate) fn has_room(&self) -> bool {
        self.has_begun() && self.head + LONGEST_RECORD as u64 <= self.committed.limit()
    }

    /// Gives a record the next place.
    pub(crate) fn place(&mut self, header: Header) -> Header {
        if !core::mem::replace(&mut self.continues_run, true) {
            self.run = self.head;
        }
        let (id, position, session, run) =
            (self.committed.label.id, self.head, self.session, self.run);
        self.head += header.bytes() as u64;
        Header { id, position, session, run, ..header }
    }

    /// Notes that the drive has taken a record of so many `frames`, and all before it are over.
    pub(crate) fn note_written(&mut self, frames: u64) {
        self.uncommitted += frames;
    }

    /// Whether all up to `written` is on the medium.
    pub(crate) fn is_settled(&self, written: Mark) -> bool {
        self.has_begun() && Mark::of(&self.committed) == written
    }

    /// Gives up what a drive that is reset may have lost, and says how many frames that is.
    pub(crate) fn abandon(&mut self) -> u64 {
        core::mem::take(&mut self.uncommitted)
            + self.commit.take().map_or(0, |commit| commit.frames)
    }

    /// Goes on with a commit, or begins one up to `written` if that is due. The checkpoint is made in
    /// `block`. Says how many frames have now reached the medium.
    pub(crate) fn commit(
        &mut self,
        io: &mut Io,
        (block, address): &mut (SendBuffer, Iova),
        written: Mark,
        now: Duration,
    ) -> Result<u64, NvmeError> {
        let Some(commit) = &mut self.commit else {
            self.begin_if_due(io, written, now);
            return Ok(0);
        };
        let Some(outcome) = io.take(commit.ticket) else { return Ok(0) };
        let what = if let Step::Writing = commit.step { "write a checkpoint" } else { "flush" };
        outcome.map_err(|status| NvmeError::Failed(what, status))?;
        (commit.step, commit.ticket) = match commit.step {
            Step::FlushingRecords => {
                commit.checkpoint.write(block.bytes());
                let extents = Extents::at(commit.checkpoint.offset(), BLOCK);
                (Step::Writing, io.write(extents, Data::at(*address, BLOCK)))
            }
            Step::Writing => (Step::FlushingCheckpoint, io.flush()),
            Step::FlushingCheckpoint => {
                let frames = commit.frames;
                (self.committed, self.commit) = (commit.checkpoint, None);
                return Ok(frames);
            }
        };
        Ok(0)
    }

    fn begin_if_due(&mut self, io: &mut Io, written: Mark, now: Duration) {
        let (last, Mark { head, run, next_frame }) = (self.committed, written);
        let reserve = (last.label.ring / RESERVE_SHARE / BLOCK as u64 * BLOCK as u64)
            .clamp(2 * LONGEST_RECORD as u64, MOST_RESERVE);
        let is_short_of_room = head + reserve / 2 > last.limit();
        if is_short_of_room || now >= self.commit_at && !self.is_settled(written) {
            let oldest = last.oldest.max((head + reserve).saturating_sub(last.label.ring));
            let (serial, session) = (last.serial + 1, self.session);
            self.commit = Some(Commit {
                checkpoint: Checkpoint { serial, session, oldest, head, run, next_frame, ..last },
                frames: core::mem::take(&mut self.uncommitted),
                step: Step::FlushingRecords,
                ticket: io.flush(),
            });
            self.commit_at = now + COMMIT_INTERVAL;
        }
    }
}
