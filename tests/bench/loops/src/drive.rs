//! The untimed step that plays an NVMe drive: it completes commands and verifies the records.
//!
//! Offsets and bits are those of Linux's `include/linux/nvme.h`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use ringfence_recording::{Header, LONGEST_RECORD, Label, Payload, RING_AT, Verdict};

use crate::arena::{ARENA, CACHE_LINE};
use crate::card::Direction;

pub const ENTRIES: usize = 64;
pub const BLOCK: usize = 512;
/// A common limit, which makes two commands of a full record.
pub const LARGEST_TRANSFER: usize = 128 << 10;

const PAGE: usize = 4096;
const COMMAND_LEN: usize = 64;
const COMPLETION_LEN: usize = 16;
const FLUSH: u8 = 0;
const WRITE: u8 = 1;
const SHORTEST_FRAME: usize = 60;

pub struct Drive {
    /// The addresses of the submission queue, its doorbell, and the completion queue.
    queues: [u64; 3],
    label: Label,
    completed: usize,
    /// The log from `position` on, as far as it has come.
    log: Vec<u8>,
    position: u64,
    /// The frames of each port that were found in records.
    verified: [u64; 2],
    /// The cache lines that it has read or written, as runs, since they were last flushed.
    touched: BTreeSet<(u64, usize)>,
    /// Where records have started in memory.
    starts: BTreeSet<u64>,
}

impl Drive {
    /// One with an empty recording.
    pub fn new(queues: [u64; 3], label: Label) -> Self {
        let (log, verified, touched, starts) = Default::default();
        Self { queues, label, completed: 0, log, position: 0, verified, touched, starts }
    }

    /// How many different buffers have brought it a record.
    pub fn buffers_seen(&self) -> usize {
        self.starts.len()
    }

    /// Leaves all that it has read or written in no cache.
    pub fn flush(&mut self) {
        let lines = |(start, len): (u64, usize)| {
            (start - start % CACHE_LINE as u64..start + len as u64).step_by(CACHE_LINE)
        };
        ARENA.flush(std::mem::take(&mut self.touched).into_iter().flat_map(lines));
    }

    /// Completes every command that waits.
    pub fn serve(&mut self) -> Result<()> {
        let [submissions, doorbell, completions] = self.queues;
        while self.completed % ENTRIES != u32::from_le_bytes(ARENA.read(doorbell)) as usize {
            let (slot, lap) = (self.completed % ENTRIES, self.completed / ENTRIES);
            let at = submissions + (slot * COMMAND_LEN) as u64;
            let [opcode, _, id @ ..] = ARENA.read::<4>(at);
            ensure!(matches!(opcode, FLUSH | WRITE), "the drive was given command {opcode}");
            if opcode == WRITE {
                self.write(at)?;
            }
            let completion = completions + (slot * COMPLETION_LEN) as u64;
            ARENA.write(completion + 12, &[id[0], id[1], u8::from(lap % 2 == 0), 0]);
            self.touched.extend([(at, COMMAND_LEN), (completion, COMPLETION_LEN)]);
            self.completed += 1;
        }
        Ok(())
    }

    fn write(&mut self, command: u64) -> Result<()> {
        let word = |address| u64::from_le_bytes(ARENA.read(address));
        let [first, second, block, count] = [24, 32, 40, 48].map(|at| word(command + at));
        let (offset, len) = (block * BLOCK as u64, (usize::from(count as u16) + 1) * BLOCK);
        if offset < RING_AT {
            return Ok(());
        }
        let (due, _) = self.label.locate(self.position + self.log.len() as u64);
        ensure!(offset == due && len <= LARGEST_TRANSFER, "{len} bytes were written at {offset}");
        let in_first = len.min(PAGE - first as usize % PAGE);
        let others = (len - in_first).div_ceil(PAGE);
        let mut runs = vec![(first, in_first)];
        for index in 0..others {
            let page = if others == 1 { second } else { word(second + 8 * index as u64) };
            ensure!(page.is_multiple_of(PAGE as u64), "{page:#x} is not the start of a page");
            runs.push((page, PAGE.min(len - in_first - index * PAGE)));
        }
        self.touched.extend((others > 1).then_some((second, 8 * others)));
        // A record's first bytes may be a copy in a shadow buffer, and its next page never is.
        let starts_record = self.records().is_some_and(|(_, end)| end == self.log.len());
        self.starts.extend(runs.get(1).filter(|_| starts_record).map(|(page, _)| page));
        for (address, len) in runs {
            ARENA.append_to(&mut self.log, address, len);
            self.touched.insert((address, len));
        }
        Ok(())
    }

    /// The headers of the records that have come whole, and where the last ends. `None` if one is bad.
    fn records(&self) -> Option<(Vec<Header>, usize)> {
        let (mut headers, mut end) = (Vec::new(), 0);
        while end < self.log.len() {
            let header = Header::read(&self.log[end..], self.label.id)?;
            if end + header.bytes() > self.log.len() {
                break;
            }
            end += header.bytes();
            headers.push(header);
        }
        Some((headers, end))
    }

    /// The records must hold the frames that arrived and no others, byte for byte and in order. Only
    /// those of the record that is being filled may be missing.
    pub fn verify(&mut self, directions: &mut [Direction]) -> Result<()> {
        let (headers, end) = self.records().context("a record has no sound header")?;
        let mut rest = &self.log[..end];
        for header in headers {
            let record = rest.split_off(..header.bytes()).expect("it has come whole");
            let payload = header.payload(record).context("a record has the wrong checksum")?;
            let frames = Payload::read(payload)?.frames;
            ensure!(
                (header.position, header.first_frame, header.frames as usize)
                    == (self.position, self.verified.iter().sum(), frames.len()),
                "frames were missed or miscounted: {header:?}"
            );
            for frame in frames {
                let (port, number) = (frame.port, &mut self.verified[frame.port]);
                let sent = directions[port].frame(*number).context("a frame was made up")?;
                ensure!(
                    (frame.bytes, frame.len, frame.verdict)
                        == (sent, sent.len(), Verdict::FORWARDED),
                    "frame {number} of port {port} was due, and another was recorded"
                );
                *number += 1;
            }
            self.position = header.end();
        }
        self.log.drain(..end);
        let delivered: u64 = directions.iter().map(Direction::delivered).sum();
        let behind = delivered - self.verified.iter().sum::<u64>();
        ensure!(
            behind as usize <= LONGEST_RECORD / SHORTEST_FRAME,
            "{behind} frames are unrecorded"
        );
        Ok(())
    }
}
