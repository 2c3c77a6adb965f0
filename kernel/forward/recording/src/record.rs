//! A record's header.

use crate::checksum::Sums;
use crate::fields::{Fields, seal};
use crate::{BLOCK, HEADER_BYTES, LONGEST_RECORD, UNIT};
use core::time::Duration;

const MAGIC: &[u8] = b"RFrc";

/// What a record says of itself. Its times are nanoseconds since the box started, but for `epoch`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// That of the drive's label.
    pub id: u64,
    /// Where it starts in the log. What an earlier lap left in the ring has a lower one.
    pub position: u64,
    /// The session of the checkpoint under which it was written.
    pub session: u64,
    /// The position of the first record of its run: those that share one box's clock, in order.
    pub run: u64,
    /// How many frames were to be recorded before its first. A gap counts those that are not there.
    pub first_frame: u64,
    /// The nanoseconds from 1970, UTC, to the box's start. Zero if the box has no time of day.
    pub epoch: u64,
    /// The time of its first frame.
    pub first_time: u64,
    /// The time of its last.
    pub last_time: u64,
    /// No later record of the run has a frame from before this time.
    pub horizon: u64,
    /// How many frames it has.
    pub frames: u32,
    /// The bytes of its payload, which follows at once.
    pub len: u32,
    /// The payload's.
    pub checksum: u32,
}

impl Header {
    /// The largest step of the epoch within a run. A larger one means that the clock was set.
    pub const LARGEST_CORRECTION: Duration = Duration::from_secs(2);

    /// Fills the start of `record`.
    pub fn write(&self, record: &mut [u8]) {
        let Self { id, position, session, run, first_frame, epoch, .. } = *self;
        let numbers = [id, position, session, run, first_frame, epoch].map(u64::to_le_bytes);
        let times = [self.first_time, self.last_time, self.horizon].map(u64::to_le_bytes);
        let sizes = [self.frames, self.len, self.checksum].map(u32::to_le_bytes);
        let fields = [MAGIC, sizes.as_flattened(), numbers.as_flattened(), times.as_flattened()];
        seal(&mut record[..HEADER_BYTES], &fields);
    }

    /// The header at the start of `block`, if it is a sound one of the recording with this `id`.
    pub fn read(block: &[u8], id: u64) -> Option<Self> {
        let mut fields = Fields::unseal(block.get(..HEADER_BYTES)?, MAGIC)?;
        let header = Self {
            frames: fields.u32()?,
            len: fields.u32()?,
            checksum: fields.u32()?,
            id: fields.u64()?,
            position: fields.number()?,
            session: fields.number()?,
            run: fields.number()?,
            first_frame: fields.number()?,
            epoch: fields.number()?,
            first_time: fields.number()?,
            last_time: fields.number()?,
            horizon: fields.number()?,
        };
        let fits = header.bytes() <= LONGEST_RECORD && (header.len as usize).is_multiple_of(UNIT);
        (header.id == id && fits && header.run <= header.position).then_some(header)
    }

    /// The bytes of the whole record, in whole blocks.
    pub fn bytes(&self) -> usize {
        (HEADER_BYTES + self.len as usize).next_multiple_of(BLOCK)
    }

    /// The position of the next record.
    pub fn end(&self) -> u64 {
        self.position + self.bytes() as u64
    }

    /// The number of the frame after its last.
    pub fn next_frame(&self) -> u64 {
        self.first_frame + u64::from(self.frames)
    }

    /// The payload in the whole `record`, if it is the one that was written.
    pub fn payload<'r>(&self, record: &'r [u8]) -> Option<&'r [u8]> {
        let (payload, mut sums) =
            (record.get(HEADER_BYTES..)?.get(..self.len as usize)?, Sums::default());
        sums.add(payload);
        (sums.fold() == self.checksum).then_some(payload)
    }
}
