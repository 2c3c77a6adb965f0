//! A submission queue with its completion queue, and the commands in flight between them.

use super::PAGE;
use super::command::{COMMAND_SIZE, Command};
use super::error::{NvmeError, Status};
use core::time::Duration;
use ringfence_base::{DeviceWrites, Iova, Pool, Register, SendBuffer};

/// So many commands fill a page.
pub(super) const MOST_ENTRIES: usize = PAGE / COMMAND_SIZE;
const COMPLETION_SIZE: usize = 16;
/// The last word of a completion has the command's id, the phase and the status.
const LAST_WORD: usize = 12;
const PHASE: u32 = 1 << 16;
const STATUS_SHIFT: u32 = 17;
/// As long as Linux gives a command (`nvme_io_timeout`).
const PATIENCE: Duration = Duration::from_secs(30);

/// A place for a command in flight, whose number is the low byte of the command's id.
#[derive(Clone, Copy, Default)]
struct Tag {
    /// The id's high byte. It tells a completion that is repeated from the next command's.
    uses: u8,
    /// Whose command it is, and its deadline.
    holder: Option<(u64, Duration)>,
}

pub(super) struct Queue {
    submissions: SendBuffer,
    completions: Pool<DeviceWrites>,
    /// Where the drive sees the two.
    pub(super) addresses: [Iova; 2],
    /// There while the drive knows the queues.
    doorbells: Option<[Register; 2]>,
    entries: usize,
    tail: usize,
    head: usize,
    phase: u32,
    tags: [Tag; MOST_ENTRIES],
    /// A bit for each tag that may be used. There is one fewer than a queue has entries, so neither
    /// queue can overflow, and the head that the drive reports is never needed.
    free: u64,
    /// No deadline is earlier.
    look_at: Duration,
}

impl Queue {
    /// Each half takes a page.
    pub(super) fn new(
        (submissions, submissions_at): (SendBuffer, Iova),
        (completions, completions_at): (Pool<DeviceWrites>, Iova),
    ) -> Self {
        Self {
            submissions,
            completions,
            addresses: [submissions_at, completions_at],
            doorbells: None,
            entries: 0,
            tail: 0,
            head: 0,
            phase: PHASE,
            tags: [Tag::default(); _],
            free: 0,
            look_at: Duration::ZERO,
        }
    }

    /// Empties both queues, for a drive that is about to be told of them.
    pub(super) fn open(&mut self, doorbells: [Register; 2], entries: usize) {
        self.completions.view().clear(0..PAGE);
        self.tags.iter_mut().for_each(|tag| tag.holder = None);
        (self.tail, self.head, self.phase) = (0, 0, PHASE);
        (self.doorbells, self.entries, self.free) =
            (Some(doorbells), entries, (1 << (entries - 1)) - 1);
    }

    /// The tag that the next command will get, if there is room for one.
    pub(super) fn next_tag(&self) -> Option<usize> {
        (self.free != 0).then(|| self.free.trailing_zeros() as usize)
    }

    /// Adds a command for `holder`. The drive learns of it from [`Self::publish`].
    pub(super) fn push(&mut self, command: &Command, holder: u64, now: Duration) {
        let number = self.next_tag().expect("the caller has seen room");
        let tag = &mut self.tags[number];
        *tag = Tag { uses: tag.uses.wrapping_add(1), holder: Some((holder, now + PATIENCE)) };
        let entry = &mut self.submissions.bytes()[self.tail * COMMAND_SIZE..][..COMMAND_SIZE];
        command.write(u16::from_le_bytes([number as u8, tag.uses]), entry);
        (self.tail, self.free) = ((self.tail + 1) % self.entries, self.free & !(1 << number));
    }

    pub(super) fn publish(&self) {
        self.doorbells.iter().for_each(|[tail, _]| tail.write(self.tail as u32));
    }

    /// Gives `each` the holder and outcome of every command that has completed. That ends, since
    /// each completion must use up a command.
    pub(super) fn reap(
        &mut self,
        now: Duration,
        mut each: impl FnMut(u64, Result<(), Status>),
    ) -> Result<(), NvmeError> {
        let free_before = self.free;
        loop {
            let word = self.completions.view().read32(self.head * COMPLETION_SIZE + LAST_WORD);
            if word & PHASE != self.phase {
                break;
            }
            let [number, uses, ..] = word.to_le_bytes();
            let tag = self.tags.get_mut(usize::from(number)).filter(|tag| tag.uses == uses);
            let holder = tag.and_then(|tag| tag.holder.take());
            let (holder, _) = holder.ok_or(NvmeError::FalseCompletion(word as u16))?;
            (self.head, self.free) = ((self.head + 1) % self.entries, self.free | 1 << number);
            self.phase ^= if self.head == 0 { PHASE } else { 0 };
            each(holder, Status::outcome((word >> STATUS_SHIFT) as u16));
        }
        if self.free != free_before {
            self.doorbells.iter().for_each(|[_, head]| head.write(self.head as u32));
        }
        // `now` was read before the queue was, so a CPU that was held up does not blame the drive.
        if now >= self.look_at {
            let deadlines = self.tags.iter().filter_map(|tag| Some(tag.holder?.1));
            self.look_at = deadlines.fold(now + PATIENCE, Duration::min);
            if now >= self.look_at {
                return Err(NvmeError::TimedOut(PATIENCE.as_secs()));
            }
        }
        Ok(())
    }
}
