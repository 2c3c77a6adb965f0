//! The commands that the driver gives (Linux `struct nvme_command`).

use ringfence_base::Iova;

pub(super) const COMMAND_SIZE: usize = 64;
pub(super) const IO_QUEUE: u32 = 1;

const DELETE_SQ: u8 = 0x00;
const CREATE_SQ: u8 = 0x01;
const DELETE_CQ: u8 = 0x04;
const CREATE_CQ: u8 = 0x05;
const IDENTIFY: u8 = 0x06;
const SET_FEATURES: u8 = 0x09;
const NUMBER_OF_QUEUES: u32 = 0x07;
const CONTIGUOUS: u32 = 1;
const MEDIUM_PRIORITY: u32 = 2 << 1;

/// The commands of an I/O queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Flush = 0,
    Write = 1,
    Read = 2,
}

/// What Identify is asked for.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Namespace = 0,
    Controller = 1,
    ActiveNamespaces = 2,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Command {
    opcode: u8,
    namespace: u32,
    pages: [u64; 2],
    /// Dwords 10 to 12.
    arguments: [u32; 3],
}

impl Command {
    pub(super) fn identify(subject: Subject, namespace: u32, into: Iova) -> Self {
        let (pages, arguments) = ([into.get(), 0], [subject as u32, 0, 0]);
        Self { opcode: IDENTIFY, namespace, pages, arguments }
    }

    /// Asks for one queue of each kind. The counts start from zero.
    pub(super) fn ask_for_queues() -> Self {
        Self { opcode: SET_FEATURES, arguments: [NUMBER_OF_QUEUES, 0, 0], ..Self::default() }
    }

    /// The queue raises no interrupt.
    pub(super) fn create_completion_queue(at: Iova, entries: usize) -> Self {
        Self::create(CREATE_CQ, at, entries, CONTIGUOUS)
    }

    pub(super) fn create_submission_queue(at: Iova, entries: usize) -> Self {
        Self::create(CREATE_SQ, at, entries, CONTIGUOUS | MEDIUM_PRIORITY | IO_QUEUE << 16)
    }

    fn create(opcode: u8, at: Iova, entries: usize, flags: u32) -> Self {
        let arguments = [IO_QUEUE | (entries as u32 - 1) << 16, flags, 0];
        Self { opcode, namespace: 0, pages: [at.get(), 0], arguments }
    }

    pub(super) fn delete_queues() -> [Self; 2] {
        [DELETE_SQ, DELETE_CQ].map(|opcode| Self {
            opcode,
            arguments: [IO_QUEUE, 0, 0],
            ..Self::default()
        })
    }

    pub(super) fn flush(namespace: u32) -> Self {
        Self { opcode: Operation::Flush as u8, namespace, ..Self::default() }
    }

    /// Reads or writes `count` blocks from `first` on.
    pub(super) fn transfer(
        operation: Operation,
        namespace: u32,
        (first, count): (u64, usize),
        pages: [u64; 2],
    ) -> Self {
        let arguments = [first as u32, (first >> 32) as u32, count as u32 - 1];
        Self { opcode: operation as u8, namespace, pages, arguments }
    }

    pub(super) fn write(&self, id: u16, entry: &mut [u8]) {
        let [first, second] = self.pages.map(|page| [page as u32, (page >> 32) as u32]);
        let mut dwords = [0; COMMAND_SIZE / 4];
        dwords[..2]
            .copy_from_slice(&[u32::from(self.opcode) | u32::from(id) << 16, self.namespace]);
        dwords[6..10].copy_from_slice([first, second].as_flattened());
        dwords[10..13].copy_from_slice(&self.arguments);
        entry.copy_from_slice(dwords.map(u32::to_le_bytes).as_flattened());
    }
}
