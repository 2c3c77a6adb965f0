//! Where things lie on a drive.

/// The version that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;
/// Everything starts and ends at a multiple of this, so one image suits drives of any block size.
pub const BLOCK: usize = 4096;
/// The label and both checkpoints, which are a block each.
pub const FRONT_BYTES: usize = 3 * BLOCK;
/// A block that holds nothing, and that the IOTLB probe writes to.
pub const SCRATCH_AT: u64 = 4 * BLOCK as u64;
/// Where the ring starts.
pub const RING_AT: u64 = 64 << 10;
/// The longest record, with its header and padding.
pub const LONGEST_RECORD: usize = 256 << 10;
/// The smallest drive.
pub const SMALLEST_DRIVE: u64 = 4 << 20;
/// No position, count of frames or serial reaches this, so sums of them cannot overflow.
pub const LARGEST_NUMBER: u64 = 1 << 62;
/// The bytes of a record's header.
pub const HEADER_BYTES: usize = 96;
/// Each part of a payload is padded with zeros to a multiple of this, the checksum's step.
pub const UNIT: usize = 32;

/// A group's time, port and count, and then what it says of each frame.
pub(crate) const GROUP_BYTES: usize = 16;
pub(crate) const ENTRY_BYTES: usize = 8;

/// The length of a group's list of `count` frames.
#[inline]
pub(crate) fn table_bytes(count: usize) -> usize {
    (GROUP_BYTES + count * ENTRY_BYTES).next_multiple_of(UNIT)
}
