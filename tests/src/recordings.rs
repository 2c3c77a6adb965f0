//! Recordings that a test puts together, record by record.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ringfence_base::Simd;
use ringfence_recording::{
    BLOCK, Checkpoint, Draft, Frames, Header, LONGEST_RECORD, Label, Port, UNIT, Verdict,
};
use ringfence_types::{LARGEST_BATCH, PciAddress};

use crate::frames;

/// In nanoseconds.
pub const SECOND: u64 = 1_000_000_000;
/// 2026-03-01T00:00:00Z, when the box started unless a test says otherwise.
pub const EPOCH: u64 = 1_772_323_200 * SECOND;

/// A frame as a core saw it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Seen {
    /// By the box's clock.
    pub time: u64,
    /// Its port's place in the table.
    pub port: u16,
    /// What became of it.
    pub verdict: Verdict,
    /// All of it.
    pub bytes: Vec<u8>,
}

/// A forwarded frame of the first port, whose number is its time.
pub fn seen(time: u64, len: usize) -> Seen {
    Seen { time, port: 0, verdict: Verdict::FORWARDED, bytes: frames::numbered(time, len) }
}

/// A file that is being recorded on.
#[non_exhaustive]
pub struct Recording {
    /// The drive.
    pub file: File,
    /// What the next commit writes.
    pub ends: Checkpoint,
    /// That of the records from now on.
    pub epoch: u64,
    /// The most bytes that are kept of a frame.
    pub snap_len: usize,
    ports: Vec<u8>,
    buffer: Vec<u8>,
}

impl Recording {
    /// A sparse file of `size` bytes, and a box whose ports are 01:00.0 (`up`) and 01:00.1.
    pub fn create(path: &Path, size: u64) -> Self {
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path);
        let (file, label) = (file.unwrap(), Label::new(0x5eed, size).unwrap());
        file.set_len(size).and_then(|()| file.write_all_at(&label.front(), 0)).unwrap();
        let ends = Checkpoint::of_prepared(&label.front()).unwrap();
        let (ports, buffer) = (Vec::new(), vec![0; LONGEST_RECORD]);
        let mut recording = Self { file, ends, epoch: 0, snap_len: usize::MAX, ports, buffer };
        recording.restart(EPOCH, &["up", ""]);
        recording
    }

    /// Begins a session and a run, on a box whose ports have these names.
    pub fn restart(&mut self, epoch: u64, names: &[&str]) {
        let port = |(function, name)| Port { address: PciAddress::new(0, 1, 0, function), name };
        self.ports = Port::table(&Vec::from_iter((0..).zip(names.iter().copied()).map(port)));
        (self.epoch, self.ends.run) = (epoch, self.ends.head);
        self.ends.session += 1;
        self.commit();
    }

    /// Writes a record at the head. Only a commit moves the checkpoint past it.
    pub fn add(&mut self, frames: &[Seen], horizon: u64) -> Header {
        let mut draft = Draft::begin(&mut self.buffer, &self.ports, frames[0].time);
        for Seen { time, port, verdict, bytes } in frames {
            let (room, mut row) = (bytes.len().next_multiple_of(UNIT), bytes.clone());
            row.resize(room, 0);
            let batch = Frames {
                time: *time,
                port: *port,
                lengths: &[bytes.len() as u32; LARGEST_BATCH],
                verdicts: &[*verdict; LARGEST_BATCH],
                snap_len: self.snap_len,
                heads: (&row, room, room),
                tails: None,
            };
            assert_eq!(draft.add(&mut self.buffer, Simd::BASELINE, &batch, 1), 0, "it is too long");
        }
        let Checkpoint { label: Label { id, .. }, session, head, run, next_frame, .. } = self.ends;
        let (position, first_frame, epoch) = (head, next_frame, self.epoch);
        let header =
            Header { id, position, session, run, first_frame, epoch, horizon, ..draft.header() };
        let len = draft.finish(&mut self.buffer, &header);
        self.overwrite(position, &self.buffer[..len]);
        self.ends.follow(&header);
        header
    }

    /// Writes and commits `count` records as one core would, with a frame of 1,000 bytes at each
    /// second from `start` on, and `each` in a record.
    pub fn add_many(&mut self, start: u64, count: u64, each: u64) -> Vec<Header> {
        let add = |first: u64| {
            let frames = Vec::from_iter((first..first + each).map(|it| seen(it * SECOND, 1000)));
            self.add(&frames, (first + each) * SECOND)
        };
        let headers = (0..count).map(|index| start + index * each).map(add).collect();
        self.commit();
        headers
    }

    /// Writes the next checkpoint.
    pub fn commit(&mut self) {
        let mut block = [0; BLOCK];
        self.ends.serial += 1;
        self.ends.write(&mut block);
        self.file.write_all_at(&block, self.ends.offset()).unwrap();
    }

    /// Puts `bytes` at a position of the log.
    pub fn overwrite(&self, position: u64, bytes: &[u8]) {
        let (offset, to_end) = self.ends.label.locate(position);
        let (first, rest) = bytes.split_at(bytes.len().min(to_end as usize));
        self.file.write_all_at(first, offset).unwrap();
        self.file.write_all_at(rest, self.ends.label.locate(0).0).unwrap();
    }
}

/// The whole seconds that are the numbers of [`seen`] frames.
pub fn seconds_of(frames: &[Vec<u8>]) -> Vec<u64> {
    frames.iter().map(|frame| frames::number_of(frame) / SECOND).collect()
}
