//! A record while a forwarding core fills it.

use crate::checksum::Sums;
use crate::vector::{self, Sources};
use crate::{ENTRY_BYTES, GROUP_BYTES, HEADER_BYTES, Header, LONGEST_RECORD, UNIT, Verdict};
use ringfence_base::{DeviceWrites, Simd, Slots};
use ringfence_types::LARGEST_BATCH;

/// Frames that one port received together.
pub struct Frames<'a> {
    /// In nanoseconds since the box started.
    pub time: u64,
    /// The port's place in the table.
    pub port: u16,
    /// Their whole lengths.
    pub lengths: &'a [u32; LARGEST_BATCH],
    /// What became of each.
    pub verdicts: &'a [Verdict; LARGEST_BATCH],
    /// The most bytes to keep of each.
    pub snap_len: usize,
    /// Private copies of their first bytes, the distance from one to the next, and how many bytes
    /// of a long frame each holds. That is a multiple of [`UNIT`], and each has room for as many.
    pub heads: (&'a [u8], usize, usize),
    /// The receive buffers, and the first frame's. Each frame's other bytes lie in one of them.
    pub tails: Option<(&'a Slots<DeviceWrites>, u32)>,
}

/// The state of a record. Its bytes are in a buffer of [`LONGEST_RECORD`], which each call is given.
#[derive(Clone, Copy, Debug)]
pub struct Draft {
    /// The bytes so far, with room for the header.
    used: usize,
    sums: Sums,
    frames: u32,
    first_time: u64,
    last_time: u64,
}

impl Draft {
    /// Starts a record at `time`, with a [table](crate::Port::table) of ports.
    pub fn begin(record: &mut [u8], ports: &[u8], time: u64) -> Self {
        let (used, mut sums) = (HEADER_BYTES + ports.len(), Sums::default());
        record[HEADER_BYTES..used].copy_from_slice(ports);
        sums.add(ports);
        Self { used, sums, frames: 0, first_time: time, last_time: time }
    }

    /// Adds the frames whose bits are set in `wanted`, and returns those that found no room.
    pub fn add(&mut self, record: &mut [u8], simd: Simd, frames: &Frames, wanted: u64) -> u64 {
        let room = &mut record[self.used..LONGEST_RECORD];
        let table_bytes = |count: usize| (GROUP_BYTES + count * ENTRY_BYTES).next_multiple_of(UNIT);
        let most_table = table_bytes(wanted.count_ones() as usize);
        let Some(mut free) = room.len().checked_sub(most_table) else { return wanted };

        let (mut left, mut count, mut kept) = (wanted, 0, [0; LARGEST_BATCH]);
        for entry in room[GROUP_BYTES..most_table].as_chunks_mut().0 {
            let index = left.trailing_zeros() as usize;
            let Some(&len) = frames.lengths.get(index) else { break };
            let keep = frames.snap_len.min(usize::from(len as u16));
            let Some(rest) = free.checked_sub((keep + UNIT - 1) & !(UNIT - 1)) else { break };
            let verdict = u64::from(frames.verdicts[index].0);
            *entry = (u64::from(len as u16) | (keep as u64) << 16 | verdict << 32).to_le_bytes();
            (free, left, count, kept[index]) = (rest, left & (left - 1), count + 1, keep as u16);
        }
        if count == 0 {
            return wanted;
        }
        let (table, bytes) = room.split_at_mut(table_bytes(count));
        table[..8].copy_from_slice(&frames.time.to_le_bytes());
        table[8..GROUP_BYTES]
            .copy_from_slice(&(u64::from(frames.port) | (count as u64) << 16).to_le_bytes());
        for padding in table[GROUP_BYTES + count * ENTRY_BYTES..].as_chunks_mut().0 {
            *padding = [0; ENTRY_BYTES];
        }
        let sources = Sources {
            which: wanted & !left,
            kept: &kept,
            heads: frames.heads,
            tails: frames.tails,
        };
        self.used += table.len() + vector::copy(simd, &mut self.sums, table, &sources, bytes);
        (self.frames, self.last_time) = (self.frames + count as u32, frames.time);
        left
    }

    /// How many frames it has.
    pub fn frames(&self) -> u32 {
        self.frames
    }

    /// The time of its first frame.
    pub fn first_time(&self) -> u64 {
        self.first_time
    }

    /// Its header, but for the fields that say where it lies in a log.
    pub fn header(&self) -> Header {
        let Self { frames, first_time, last_time, .. } = *self;
        let (len, checksum) = ((self.used - HEADER_BYTES) as u32, self.sums.fold());
        Header { frames, first_time, last_time, len, checksum, ..Header::default() }
    }

    /// Writes the completed `header` and the padding, and gives the whole record's length.
    pub fn finish(&self, record: &mut [u8], header: &Header) -> usize {
        header.write(record);
        record[self.used..header.bytes()].fill(0);
        header.bytes()
    }
}
