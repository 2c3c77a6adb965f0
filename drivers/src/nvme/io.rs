//! Reads, writes and flushes of any size, as commands of the size that the drive takes.

use super::PAGE;
use super::command::{Command, Operation};
use super::error::{NvmeError, Status};
use super::identify::Namespace;
use super::queue::{MOST_ENTRIES, Queue};
use alloc::collections::VecDeque;
use core::time::Duration;
use ringfence_base::{DeviceWrites, Iova, Pool, Register, SendBuffer};

const LARGEST_COMMAND: usize = 256 << 10;
/// Each tag has a list for the pages of its command but the first. It is half full at most, since
/// some drives take the last word of a page for a link to another list, whatever it is.
const LIST_BYTES: usize = 2 * size_of::<u64>() * (LARGEST_COMMAND / PAGE);

/// The memory of a transfer as the drive sees it: up to three runs of bytes. The first starts at a
/// multiple of four, and where two meet, each is at the edge of a page.
#[derive(Clone, Copy, Debug)]
pub struct Data(pub [(Iova, usize); 3]);

impl Data {
    /// One run.
    pub fn at(address: Iova, len: usize) -> Self {
        Self([(address, len), (Iova::UNMAPPED, 0), (Iova::UNMAPPED, 0)])
    }

    fn address_of(&self, mut byte: usize) -> u64 {
        for (address, len) in self.0 {
            match byte.checked_sub(len) {
                Some(beyond) => byte = beyond,
                None => return address.offset(byte).get(),
            }
        }
        panic!("a transfer is longer than its memory")
    }
}

/// Where on the drive a transfer lies: up to two offsets with their lengths, all in whole blocks.
#[derive(Clone, Copy, Debug)]
pub struct Extents(pub [(u64, usize); 2]);

impl Extents {
    /// One.
    pub fn at(offset: u64, len: usize) -> Self {
        Self([(offset, len), (0, 0)])
    }

    /// The bytes of both.
    pub fn bytes(&self) -> usize {
        self.0[0].1 + self.0[1].1
    }
}

/// Names a transfer until its outcome is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

struct Transfer {
    ticket: u64,
    operation: Operation,
    /// What has yet to become commands, and how many bytes already have.
    left: Option<Extents>,
    issued: usize,
    data: Data,
    in_flight: usize,
    outcome: Result<(), Status>,
}

/// A drive's I/O queues. Transfers are issued in order, and complete in any.
pub struct Io {
    pub(super) queue: Queue,
    lists: (SendBuffer, Iova),
    largest_command: usize,
    has_cache: bool,
    namespace: Namespace,
    transfers: VecDeque<Transfer>,
    last_ticket: u64,
}

impl Io {
    /// The memory that it needs for commands.
    pub const COMMAND_BYTES: usize = PAGE + MOST_ENTRIES * LIST_BYTES;

    /// Queues in whole pages: [`Self::COMMAND_BYTES`] that the drive reads, and a page that it writes.
    pub fn new(
        (mut commands, at): (SendBuffer, Iova),
        completions: (Pool<DeviceWrites>, Iova),
    ) -> Self {
        Self {
            queue: Queue::new((commands.split_front(PAGE), at), completions),
            lists: (commands, at.offset(PAGE)),
            largest_command: 0,
            has_cache: true,
            namespace: Namespace { id: 0, block: PAGE, bytes: 0 },
            transfers: VecDeque::new(),
            last_ticket: 0,
        }
    }

    /// Forgets all transfers, and starts again with a drive that has these limits.
    pub fn open(
        &mut self,
        (doorbells, entries): ([Register; 2], usize),
        largest_transfer: usize,
        has_cache: bool,
    ) {
        self.queue.open(doorbells, entries);
        self.transfers.clear();
        (self.largest_command, self.has_cache) = (largest_transfer.min(LARGEST_COMMAND), has_cache);
    }

    /// Sends all later transfers to `namespace`. None may be under way.
    pub fn choose(&mut self, namespace: Namespace) {
        self.namespace = namespace;
    }

    /// Starts to fill `data` from the drive.
    pub fn read(&mut self, extents: Extents, data: Data) -> Ticket {
        self.add(Operation::Read, Some(extents), data)
    }

    /// Starts to write `data`, which must stay as it is until the outcome is known.
    pub fn write(&mut self, extents: Extents, data: Data) -> Ticket {
        self.add(Operation::Write, Some(extents), data)
    }

    /// Starts to bring every write that has completed to the medium.
    pub fn flush(&mut self) -> Ticket {
        let left = self.has_cache.then_some(Extents::at(0, 0));
        self.add(Operation::Flush, left, Data::at(Iova::UNMAPPED, 0))
    }

    fn add(&mut self, operation: Operation, left: Option<Extents>, data: Data) -> Ticket {
        self.last_ticket += 1;
        let (ticket, outcome) = (self.last_ticket, Ok(()));
        let transfer = Transfer { ticket, operation, left, issued: 0, data, in_flight: 0, outcome };
        self.transfers.push_back(transfer);
        Ticket(ticket)
    }

    /// How a transfer went, once all its commands have completed. It is then forgotten.
    pub fn take(&mut self, Ticket(ticket): Ticket) -> Option<Result<(), Status>> {
        let is_over = |it: &Transfer| it.ticket == ticket && it.left.is_none() && it.in_flight == 0;
        Some(self.transfers.remove(self.transfers.iter().position(is_over)?)?.outcome)
    }

    /// Takes in completions, and gives the drive as many commands as it has room for.
    pub fn poll(&mut self, now: Duration) -> Result<(), NvmeError> {
        self.queue.reap(now, |ticket, outcome| {
            if let Some(transfer) = self.transfers.iter_mut().find(|it| it.ticket == ticket) {
                transfer.in_flight -= 1;
                transfer.outcome = transfer.outcome.and(outcome);
            }
        })?;
        let mut has_issued = false;
        while let Some(tag) = self.queue.next_tag()
            && let Some(index) = self.transfers.iter().position(|it| it.left.is_some())
        {
            let command = self.next_command(index, tag);
            self.queue.push(&command, self.transfers[index].ticket, now);
            has_issued = true;
        }
        if has_issued {
            self.queue.publish();
        }
        Ok(())
    }

    fn next_command(&mut self, index: usize, tag: usize) -> Command {
        let (transfer, Namespace { id, block, .. }) = (&mut self.transfers[index], self.namespace);
        let Extents([(offset, left), next]) = transfer.left.expect("it has something left");
        let (start, len) = (transfer.issued, left.min(self.largest_command));
        transfer.left = match left - len {
            0 => (next.1 > 0).then_some(Extents::at(next.0, next.1)),
            rest => Some(Extents([(offset + len as u64, rest), next])),
        };
        (transfer.issued, transfer.in_flight) = (start + len, transfer.in_flight + 1);
        if transfer.operation == Operation::Flush {
            return Command::flush(id);
        }

        let first = transfer.data.address_of(start);
        let in_first = PAGE - first as usize % PAGE;
        let mut others =
            (in_first..len).step_by(PAGE).map(|at| transfer.data.address_of(start + at));
        let second = if others.len() <= 1 {
            others.next().unwrap_or(0)
        } else {
            let list = &mut self.lists.0.bytes()[tag * LIST_BYTES..][..LIST_BYTES];
            let entries = list.as_chunks_mut().0.iter_mut();
            entries.zip(others).for_each(|(entry, page)| *entry = page.to_le_bytes());
            self.lists.1.offset(tag * LIST_BYTES).get()
        };
        let blocks = (offset / block as u64, len / block);
        Command::transfer(transfer.operation, id, blocks, [first, second])
    }
}
