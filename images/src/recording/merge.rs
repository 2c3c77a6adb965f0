//! Puts the frames of one run's records in order of time.
//!
//! A record waits as its header alone. Its payload is read when the merge reaches its first frame,
//! so about as many are open as the box had cores.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use ringfence_recording::{Header, Payload, Verdict};

use super::log::Log;
use super::losses::Losses;
use super::writer::{Frame, Gap, PortUse, Writer};

/// Past either limit, frames are given out before their turn is sure.
const MOST_WAITING: usize = 1 << 16;
const MOST_OPEN_BYTES: usize = 128 << 20;
const MOST_SPARE: usize = 16;

/// A time by the box's clock, and a record's position, which keeps equal times in their order.
type Turn = (u64, u64);
const NEVER: Turn = (u64::MAX, u64::MAX);

/// What a merge reads from, and writes and counts to.
pub struct Job {
    pub log: Log,
    pub writer: Writer,
    pub losses: Losses,
    /// The frames that came after a later one.
    pub disordered: u64,
}

pub struct Merge {
    times: Range<u64>,
    /// Each with what is absent before it.
    waiting: BTreeMap<Turn, (Header, Gap)>,
    open: BTreeMap<Turn, Box<Open>>,
    open_bytes: usize,
    /// Buffers to use again, since a new one costs a fault for each page.
    spare: Vec<Vec<u8>>,
    /// The latest frame so far, by the box's clock and as a time of day.
    time: u64,
    stamp: u64,
}

struct Open {
    header: Header,
    record: Vec<u8>,
    ports: Vec<PortUse>,
    entries: std::vec::IntoIter<Entry>,
    gap: Gap,
    bytes: usize,
}

/// A frame in [`Open::record`].
struct Entry {
    time: u64,
    place: Range<u32>,
    verdict: Verdict,
    port: u16,
    len: u16,
}

impl Merge {
    /// It gives out only the frames within `times`.
    pub fn new(times: Range<u64>) -> Self {
        let (waiting, open, spare) = Default::default();
        Self { times, waiting, open, open_bytes: 0, spare, time: 0, stamp: 0 }
    }

    /// Whether no further frame of the run can be wanted.
    pub fn is_past(&self) -> bool {
        self.stamp >= self.times.end
    }

    /// Takes the run's next record, and gives out all that no later one can precede.
    pub fn add(&mut self, header: Header, gap: Gap, job: &mut Job) -> Result<()> {
        self.waiting.insert((header.first_time, header.position), (header, gap));
        self.advance(header.horizon, job)
    }

    /// Gives out the rest, and says whether the run went beyond the wanted times.
    pub fn finish(mut self, job: &mut Job) -> Result<bool> {
        self.advance(u64::MAX, job).map(|()| self.is_past())
    }

    fn advance(&mut self, horizon: u64, job: &mut Job) -> Result<()> {
        while !self.is_past() {
            let (waiting, open) = (first(&self.waiting), first(&self.open));
            let turn = waiting.min(open);
            if turn == NEVER || (turn.0 > horizon && self.waiting.len() <= MOST_WAITING) {
                break;
            }
            if waiting < open && self.open_bytes <= MOST_OPEN_BYTES {
                let (_, (header, gap)) = self.waiting.pop_first().expect("it has the turn");
                self.load(header, gap, job)?;
                continue;
            }
            let (_, record) = self.open.pop_first().expect("it has the turn, or takes the room");
            let until = match waiting < open {
                true => NEVER,
                false => waiting.min(first(&self.open)).min((horizon.max(turn.0), u64::MAX)),
            };
            self.give_out(record, until, job)?;
        }
        Ok(())
    }

    fn load(&mut self, header: Header, gap: Gap, job: &mut Job) -> Result<()> {
        let mut record = self.spare.pop().unwrap_or_default();
        record.resize(header.bytes(), 0);
        let is_read = job.log.read(header.position, &mut record)?;
        let payload =
            header.payload(&record).filter(|_| is_read).and_then(|it| Payload::read(it).ok());
        let Some(payload) = payload.filter(|it| it.frames.len() == header.frames as usize) else {
            if self.times.contains(&(header.epoch + header.first_time)) {
                job.writer.skip(gap);
            }
            if header.epoch + header.last_time >= self.times.start {
                job.writer.skip(Gap { missed: 0, unreadable: Some(header.frames.into()) });
            }
            return job.losses.add_record(&mut job.log, &header);
        };
        let entries = payload.frames.iter().map(|frame| {
            let start = (frame.bytes.as_ptr().addr() - record.as_ptr().addr()) as u32;
            let (port, len) = (frame.port as u16, frame.len as u16);
            let place = start..start + frame.bytes.len() as u32;
            Entry { time: frame.time, place, verdict: frame.verdict, port, len }
        });
        let (entries, ports) = (Vec::from_iter(entries), job.writer.meet(&payload.ports)?);
        let bytes = record.capacity() + size_of_val(&entries[..]) + size_of_val(&ports[..]);
        self.open_bytes += bytes;
        let entries = entries.into_iter();
        self.put_back(Open { header, record, ports, entries, gap, bytes }.into());
        Ok(())
    }

    /// Gives out a record's frames up to the turn `until`.
    fn give_out(&mut self, mut open: Box<Open>, until: Turn, job: &mut Job) -> Result<()> {
        while open.turn().is_some_and(|turn| turn <= until)
            && let Some(Entry { time, place, verdict, port, len }) = open.entries.next()
        {
            job.disordered += u64::from(time < self.time);
            // The box corrects its epoch by small steps, which must not show as time going back.
            (self.time, self.stamp) =
                (self.time.max(time), self.stamp.max(open.header.epoch + time));
            let gap = std::mem::take(&mut open.gap);
            if self.times.contains(&self.stamp) {
                let bytes = &open.record[place.start as usize..place.end as usize];
                let (stamp, is_dated) = (self.stamp, open.header.epoch > 0);
                job.writer.skip(gap);
                job.writer
                    .add(Frame { stamp, is_dated, port, len, verdict, bytes }, &open.ports)?;
            }
        }
        self.put_back(open);
        Ok(())
    }

    fn put_back(&mut self, open: Box<Open>) {
        match open.turn() {
            Some(turn) => drop(self.open.insert(turn, open)),
            None => {
                self.open_bytes -= open.bytes;
                self.spare.truncate(MOST_SPARE - 1);
                self.spare.push(open.record);
            }
        }
    }
}

impl Open {
    fn turn(&self) -> Option<Turn> {
        Some((self.entries.as_slice().first()?.time, self.header.position))
    }
}

fn first<T>(turns: &BTreeMap<Turn, T>) -> Turn {
    turns.first_key_value().map_or(NEVER, |(turn, _)| *turn)
}
