//! A command, and the work that it asks for.

use std::time::Duration;

use crate::dma::Owned;
use crate::queue::{CompletionQueue, SubmissionQueue};
use crate::rules::{Referee, Rule};

/// The type of a status and its code, as one number.
pub(crate) mod status {
    pub const INVALID_OPCODE: u16 = 0x01;
    pub const INVALID_FIELD: u16 = 0x02;
    pub const ID_CONFLICT: u16 = 0x03;
    pub const TRANSFER_ERROR: u16 = 0x04;
    pub const INTERNAL_ERROR: u16 = 0x06;
    pub const ABORTED: u16 = 0x07;
    pub const INVALID_NAMESPACE: u16 = 0x0b;
    pub const SEQUENCE_ERROR: u16 = 0x0c;
    pub const INVALID_PRP_OFFSET: u16 = 0x13;
    pub const OUT_OF_RANGE: u16 = 0x80;
    pub const NAMESPACE_NOT_READY: u16 = 0x82;
    pub const INVALID_COMPLETION_QUEUE: u16 = 0x100;
    pub const INVALID_QUEUE_ID: u16 = 0x101;
    pub const INVALID_QUEUE_SIZE: u16 = 0x102;
    pub const INVALID_LOG_PAGE: u16 = 0x109;
    pub const INVALID_DELETION: u16 = 0x10c;
    pub const WRITE_FAULT: u16 = 0x280;
    pub const READ_ERROR: u16 = 0x281;
}

/// The bits of a dword that a command may set.
pub(crate) type Field = (usize, u32);
pub(crate) const NSID: Field = (1, !0);
pub(crate) const PRPS: [Field; 4] = [(6, !0), (7, !0), (8, !0), (9, !0)];

pub(crate) struct Command(pub [u32; 16]);

impl Command {
    pub fn new(bytes: &[u8; 64]) -> Self {
        Self(std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index])))
    }

    pub fn opcode(&self) -> u8 {
        self.0[0] as u8
    }

    pub fn id(&self) -> u16 {
        self.halves(0).1
    }

    pub fn halves(&self, dword: usize) -> (u16, u16) {
        (self.0[dword] as u16, (self.0[dword] >> 16) as u16)
    }

    pub fn qword(&self, dword: usize) -> u64 {
        u64::from(self.0[dword + 1]) << 32 | u64::from(self.0[dword])
    }

    /// Requires all to be zero but the opcode, the id and `fields`.
    pub fn uses_only(&self, fields: &[&[Field]], referee: &mut Referee) -> Result<(), u16> {
        let mut rest = self.0;
        rest[0] &= 0xff00;
        fields.iter().copied().flatten().for_each(|&(dword, bits)| rest[dword] &= !bits);
        let Some(dword) = rest.iter().position(|&bits| bits != 0) else { return Ok(()) };
        let what = format!("opcode {:#x} sets {:#x} in dword {dword}", self.opcode(), rest[dword]);
        referee.require(false, Rule::Reserved, status::INVALID_FIELD, &what)
    }
}

/// A run of blocks, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub nsid: u32,
    pub offset: u64,
    pub len: usize,
    pub block: usize,
    /// The address and length of metadata that travels apart.
    pub metadata: Option<(u64, usize)>,
}

pub(crate) enum Work {
    /// Nothing but this result.
    Answer(u32),
    /// Data for the host.
    Give(Vec<u8>),
    Read(Extent),
    Write {
        extent: Extent,
        forced: bool,
    },
    Flush {
        nsid: u32,
    },
    CreateCompletionQueue(u16, CompletionQueue),
    CreateSubmissionQueue(u16, SubmissionQueue),
    DeleteCompletionQueue(u16),
    DeleteSubmissionQueue(u16),
}

impl Work {
    pub fn len(&self) -> usize {
        match self {
            Self::Give(bytes) => bytes.len(),
            Self::Read(extent) | Self::Write { extent, .. } => extent.len,
            _ => 0,
        }
    }
}

/// A command in flight.
pub(crate) struct Job {
    /// Counts all the commands that the drive has fetched.
    pub number: u64,
    pub queue: u16,
    pub id: u16,
    /// How many completions had been posted when its doorbell rang.
    pub completions_before: u64,
    /// The work, or the status of its failure.
    pub work: Result<Work, u16>,
    pub pieces: Vec<(u64, usize)>,
    pub owned: Vec<Owned>,
    /// When its data moves, until it has.
    pub move_at: Option<Duration>,
    /// When it completes, until it has.
    pub complete_at: Option<Duration>,
    /// Whether the completion has already waited for its address to be translated.
    pub translated: bool,
}
