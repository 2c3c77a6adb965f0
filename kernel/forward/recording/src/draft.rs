//! A record while a forwarding core fills it.

use crate::checksum::Sums;
use crate::layout::table_bytes;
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
    /// Their whole lengths, which fit 16 bits.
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

impl Frames<'_> {
    fn most_kept(&self) -> u32 {
        self.snap_len.min(u16::MAX.into()) as u32
    }

    /// What a group's list says of a frame, and the room that its bytes take.
    #[inline(always)]
    fn entry(&self, len: u32, verdict: Verdict) -> ([u8; ENTRY_BYTES], u32) {
        let kept = self.most_kept().min(len);
        let entry = u64::from(len & 0xffff | kept << 16) | u64::from(verdict.0) << 32;
        (entry.to_le_bytes(), (kept + UNIT as u32 - 1) & !(UNIT as u32 - 1))
    }

    /// [`Self::list`] for the usual case, a whole batch that fits, in a loop that can be vectorised.
    #[inline(always)]
    fn list_all(&self, room: &mut [u8], wanted: u64) -> Option<(u64, usize)> {
        let count = wanted.trailing_ones() as usize;
        let (table, free) = room.split_at_mut_checked(table_bytes(count))?;
        if wanted & wanted.wrapping_add(1) != 0 {
            return None;
        }
        *table.last_chunk_mut()? = [0; UNIT];
        let (entries, mut len) = (table[GROUP_BYTES..].as_chunks_mut().0, 0);
        for ((place, whole), verdict) in
            entries.iter_mut().zip(&self.lengths[..count]).zip(self.verdicts)
        {
            let (entry, padded) = self.entry(*whole, *verdict);
            (*place, len) = (entry, len + padded);
        }
        (len as usize <= free.len()).then_some((wanted, len as usize))
    }

    /// Lists as many of the `wanted` frames as fit in `room`, and gives those and their bytes.
    #[inline(never)]
    fn list(&self, room: &mut [u8], wanted: u64) -> (u64, usize) {
        let most_table = table_bytes(wanted.count_ones() as usize);
        let Some((table, free)) = room.split_at_mut_checked(most_table) else { return (0, 0) };
        table.fill(0);
        let (mut left, mut len) = (wanted, 0);
        for place in table[GROUP_BYTES..].as_chunks_mut().0 {
            let index = left.trailing_zeros() as usize;
            let Some(&whole) = self.lengths.get(index) else { break };
            let (entry, padded) = self.entry(whole, self.verdicts[index]);
            if len + padded as usize > free.len() {
                break;
            }
            (*place, left, len) = (entry, left & (left - 1), len + padded as usize);
        }
        (wanted & !left, len)
    }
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
        let (which, count, len) = simd.run(
            &mut (),
            #[inline(always)]
            |()| {
                let (which, len) =
                    frames.list_all(room, wanted).unwrap_or_else(|| frames.list(room, wanted));
                (which, which.count_ones() as usize, len)
            },
        );
        if count == 0 {
            return wanted;
        }
        let (table, bytes) = room.split_at_mut(table_bytes(count));
        table[..8].copy_from_slice(&frames.time.to_le_bytes());
        table[8..GROUP_BYTES]
            .copy_from_slice(&(u64::from(frames.port) | (count as u64) << 16).to_le_bytes());
        let Frames { lengths, heads, tails, .. } = *frames;
        let sources = Sources { which, lengths, snap_len: frames.most_kept(), heads, tails };
        vector::copy(simd, &mut self.sums, table, &sources, &mut bytes[..len]);
        self.used += table.len() + len;
        (self.frames, self.last_time) = (self.frames + count as u32, frames.time);
        wanted & !which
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BLOCK, Culprit};
    use alloc::vec;
    use alloc::vec::Vec;
    use ringfence_base::{HostMemory, Pool, SLOT_REACH};

    /// Whole batches and short frames each have a path of their own, which must change no byte.
    #[test]
    fn every_path_writes_a_group_as_the_format_says() {
        const STRIDE: usize = 256;
        const FIRST: u32 = 6;
        let memory = HostMemory::new(0);
        let bytes = (8 * STRIDE + SLOT_REACH).next_multiple_of(BLOCK);
        let pool = Pool::<DeviceWrites>::new(memory.allocate(bytes, BLOCK));
        let slots = Slots::new(pool, 0, STRIDE, 8, Simd::BASELINE);
        let received: Vec<_> = (0..8 * STRIDE).map(|at| (at % 251 + 1) as u8).collect();
        assert!(memory.write(0, &received));
        let mut lengths = [0; LARGEST_BATCH];
        lengths[..7].copy_from_slice(&[60, 33, 64, 32, 200, 65, 60]);
        let verdicts = &core::array::from_fn(|it| Verdict::dropped(3, Culprit::Rule(it as u16)));

        for (wanted, snap_len) in [(0x7f_u64, 9000), (0x07, 9000), (0x53, 9000), (0x76, 40)] {
            let mut list = [9, 1 | u64::from(wanted.count_ones()) << 16].to_vec();
            let mut bytes = Vec::new();
            for index in (0..7).filter(|index| wanted >> index & 1 != 0) {
                let (len, verdict) = (u64::from(lengths[index]), u64::from(verdicts[index].0));
                let (kept, slot) = (snap_len.min(len as usize), (FIRST as usize + index) % 8);
                list.push(len | (kept as u64) << 16 | verdict << 32);
                bytes.extend_from_slice(&received[slot * STRIDE..][..kept]);
                bytes.resize(bytes.len().next_multiple_of(UNIT), 0);
            }
            list.resize(list.len().next_multiple_of(UNIT / ENTRY_BYTES), 0);
            let group: Vec<_> = list.into_iter().flat_map(u64::to_le_bytes).chain(bytes).collect();

            for simd in [Simd::BASELINE, Simd::detect()] {
                let (lengths, heads, tails) = (&lengths, (&[][..], 0, 0), Some((&slots, FIRST)));
                let frames = Frames { time: 9, port: 1, lengths, verdicts, snap_len, heads, tails };
                let mut record = vec![0xbb; LONGEST_RECORD];
                let mut draft = Draft::begin(&mut record, &[], 9);
                assert_eq!(draft.add(&mut record, simd, &frames, wanted), 0);
                assert_eq!(draft.header().payload(&record), Some(&group[..]), "{wanted:#x}");
            }
        }
    }
}
