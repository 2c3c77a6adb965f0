//! The front of a drive: the label that `init` wrote, and the checkpoints that the box keeps.

use crate::fields::{Fields, seal};
use crate::{BLOCK, FRONT_BYTES, Header, RING_AT, SMALLEST_DRIVE, VERSION};

const LABEL_MAGIC: &[u8] = b"RINGFENCE RECORD";
const CHECKPOINT_MAGIC: &[u8] = b"RFcp";
/// A checkpoint fits the smallest sector, which a drive writes whole or not at all.
const CHECKPOINT_BYTES: usize = 96;

/// What marks a drive as prepared. The box never writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// Random, and in every record. No earlier recording, and no frame, can pass for part of this one.
    pub id: u64,
    /// The bytes of the ring, in whole blocks.
    pub ring: u64,
}

/// Why the front of a drive is not that of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LabelError {
    /// It has no label.
    #[error("it was not prepared with `ringfence recording init`")]
    Unprepared,
    /// It has a label that this release does not know.
    #[error("its format has version {0}, and this release knows {VERSION}; use a newer Ringfence")]
    Version(u32),
    /// The label or the checkpoints are damaged, or another program has written among them.
    #[error(
        "its label or its checkpoints are damaged, or another program has used it since; export \
         what it holds, and then run `ringfence recording init`"
    )]
    Damaged,
}

impl Label {
    /// For a drive of so many `bytes`, unless that is too small.
    pub fn new(id: u64, bytes: u64) -> Option<Self> {
        let ring = bytes.checked_sub(RING_AT)? / BLOCK as u64 * BLOCK as u64;
        (bytes >= SMALLEST_DRIVE).then_some(Self { id, ring })
    }

    fn from_fields(fields: &mut Fields) -> Option<Self> {
        let (id, ring) = (fields.u64()?, fields.number()?);
        Self::new(id, ring + RING_AT).filter(|label| label.ring == ring)
    }

    /// The bytes that the drive must have.
    pub fn drive_bytes(&self) -> u64 {
        RING_AT + self.ring
    }

    /// The offset on the drive of a position in the log, and the bytes from there to the ring's end.
    pub fn locate(&self, position: u64) -> (u64, u64) {
        (RING_AT + position % self.ring, self.ring - position % self.ring)
    }

    /// The front of a drive with an empty recording.
    pub fn front(&self) -> [u8; FRONT_BYTES] {
        let mut front = [0; FRONT_BYTES];
        let (version, id, ring) =
            (VERSION.to_le_bytes(), self.id.to_le_bytes(), self.ring.to_le_bytes());
        seal(&mut front[..BLOCK], &[LABEL_MAGIC, &version, &id, &ring]);
        for serial in 0..2 {
            let empty = Checkpoint { serial, ..Checkpoint::empty(*self) };
            empty.write(&mut front[empty.offset() as usize..][..BLOCK]);
        }
        front
    }

    /// Reads a drive's first block. Its CRC covers all of it, so a partition table spoils it.
    pub fn read(front: &[u8]) -> Result<Self, LabelError> {
        let block = front.get(..BLOCK).ok_or(LabelError::Unprepared)?;
        block.strip_prefix(LABEL_MAGIC).ok_or(LabelError::Unprepared)?;
        let mut fields = Fields::unseal(block, LABEL_MAGIC).ok_or(LabelError::Damaged)?;
        match fields.u32().unwrap_or_default() {
            VERSION => Self::from_fields(&mut fields).ok_or(LabelError::Damaged),
            other => Err(LabelError::Version(other)),
        }
    }
}

/// How far the log is known to be on the medium. Positions count its bytes from `init` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// A copy, so that a recording with a damaged label can still be read.
    pub label: Label,
    /// Counts the checkpoints, which take turns in two blocks.
    pub serial: u64,
    /// Counts the times that a box has started on the drive.
    pub session: u64,
    /// What lies before this position may have been overwritten, and nothing after it has.
    pub oldest: u64,
    /// Where the next record starts.
    pub head: u64,
    /// The [run](Header::run) of the record before the head.
    pub run: u64,
    /// How many frames were to be recorded before the head, whether they were or not.
    pub next_frame: u64,
}

impl Checkpoint {
    /// That of a drive on which no box has started.
    pub fn empty(label: Label) -> Self {
        Self { label, serial: 0, session: 0, oldest: 0, head: 0, run: 0, next_frame: 0 }
    }

    /// Where on the drive it belongs.
    pub fn offset(&self) -> u64 {
        (1 + self.serial % 2) * BLOCK as u64
    }

    /// Fills its block.
    pub fn write(&self, block: &mut [u8]) {
        let Self { label: Label { id, ring }, serial, session, oldest, head, run, next_frame } =
            *self;
        let numbers = [id, ring, serial, session, oldest, head, run, next_frame];
        let numbers = numbers.map(u64::to_le_bytes);
        block.fill(0);
        seal(&mut block[..CHECKPOINT_BYTES], &[CHECKPOINT_MAGIC, numbers.as_flattened()]);
    }

    fn read(block: &[u8]) -> Option<Self> {
        let fields = &mut Fields::unseal(block.get(..CHECKPOINT_BYTES)?, CHECKPOINT_MAGIC)?;
        let read = Self {
            label: Label::from_fields(fields)?,
            serial: fields.number()?,
            session: fields.number()?,
            oldest: fields.number()?,
            head: fields.number()?,
            run: fields.number()?,
            next_frame: fields.number()?,
        };
        let is_aligned = (read.oldest | read.head).is_multiple_of(BLOCK as u64);
        (is_aligned && (read.oldest..=read.limit()).contains(&read.head)).then_some(read)
    }

    /// The newer of the sound checkpoints in a drive's `front`. With a `label`, only its own count.
    pub fn latest(front: &[u8], label: Option<Label>) -> Option<Self> {
        let sound = front.chunks(BLOCK).skip(1).take(2).filter_map(Self::read);
        sound.filter(|it| label.is_none_or(|label| label == it.label)).max_by_key(|it| it.serial)
    }

    /// The same, of a drive that the box may write to.
    pub fn of_prepared(front: &[u8]) -> Result<Self, LabelError> {
        let label = Label::read(front)?;
        // A blocked write leaves zeros, and an erased block may read as ones. What has no trace of
        // a checkpoint besides is another program's, as md's superblock is.
        let is_ours = |block: &[u8]| {
            block.starts_with(CHECKPOINT_MAGIC)
                || block.get(4..12) == Some(&label.id.to_le_bytes())
                || [0, 0xff].iter().any(|blank| block.iter().all(|byte| byte == blank))
        };
        let is_untouched = front.chunks(BLOCK).skip(1).take(2).all(is_ours);
        Self::latest(front, Some(label)).filter(|_| is_untouched).ok_or(LabelError::Damaged)
    }

    /// The position that no write passes until a later checkpoint is on the medium.
    pub fn limit(&self) -> u64 {
        self.oldest + self.label.ring
    }

    /// The header in `block`, which was read at the head, if it continues the log. One of an earlier
    /// session was left there by a power cut, behind a record that was lost.
    pub fn next_header(&self, block: &[u8]) -> Option<Header> {
        let header = Header::read(block, self.label.id)?;
        (header.position == self.head && header.session >= self.session).then_some(header)
    }

    /// Moves the head past that record, once its payload has proved sound.
    pub fn follow(&mut self, header: &Header) {
        (self.session, self.head, self.run) = (header.session, header.end(), header.run);
        self.next_frame = self.next_frame.max(header.next_frame());
        self.oldest = self.oldest.max(self.head.saturating_sub(self.label.ring));
    }
}
