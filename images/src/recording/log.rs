//! The log in a drive's ring: finds records by position, whatever lies between them.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use ringfence_recording::{BLOCK, Checkpoint, FRONT_BYTES, Header, LONGEST_RECORD, Label};

use super::medium::Medium;

const STEP: u64 = BLOCK as u64;
/// A bad sector may take seconds to fail. In a long stretch of them, each step is this part of the
/// stretch so far.
const STRIDE_DIVISOR: u64 = 64;

pub struct Log {
    medium: Box<dyn Medium>,
    /// Its ends, as they were when it was opened.
    pub ends: Checkpoint,
    /// Whether its checkpoints can be read again, to see how far a box has written since.
    is_watched: bool,
    oldest: u64,
    /// Whether the medium has failed to give some part.
    pub has_bad_sectors: bool,
}

impl Log {
    pub fn new(medium: Box<dyn Medium>, ends: Checkpoint, is_watched: bool) -> Self {
        Self { medium, ends, is_watched, oldest: 0, has_bad_sectors: false }
    }

    pub fn label(&self) -> Label {
        self.ends.label
    }

    /// The position before which the log may be overwritten by now.
    pub fn oldest_now(&mut self) -> Result<u64> {
        let mut front = [0; FRONT_BYTES];
        self.is_watched = self.is_watched && self.medium.read_at(0, &mut front)?;
        let latest = Checkpoint::latest(&front, Some(self.label())).filter(|_| self.is_watched);
        self.oldest = latest.map_or(self.oldest, |it| it.oldest).max(self.ends.oldest);
        Ok(self.oldest)
    }

    /// Fills `bytes` from `position` on, round the ring's end if need be.
    pub fn read(&mut self, position: u64, bytes: &mut [u8]) -> Result<bool> {
        let (offset, to_end) = self.label().locate(position);
        let (first, rest) = bytes.split_at_mut(to_end.min(bytes.len() as u64) as usize);
        if !self.medium.read_at(offset, first)? {
            let end = offset + first.len() as u64;
            self.has_bad_sectors |= self.medium.size().is_none_or(|size| end <= size);
            return Ok(false);
        }
        Ok(rest.is_empty() || self.read(position + to_end, rest)?)
    }

    /// The whole record that has this `header`, if it can be read. Its payload is not checked.
    pub fn record(&mut self, header: &Header) -> Result<Option<Vec<u8>>> {
        let mut record = vec![0; header.bytes()];
        Ok(self.read(header.position, &mut record)?.then_some(record))
    }

    /// The first record of the log that starts `within` these positions.
    pub fn find(&mut self, within: Range<u64>) -> Result<Option<Header>> {
        self.find_from_session(within, 0, |_| {})
    }

    /// The same, but for what a session before this one has left. `passing` is told how far it is.
    pub fn find_from_session(
        &mut self,
        within: Range<u64>,
        session: u64,
        mut passing: impl FnMut(u64),
    ) -> Result<Option<Header>> {
        let head = self.ends.head;
        let found = self.seek(within, &mut passing, |position, it| {
            it.position == position && it.end() <= head && it.session >= session
        });
        Ok(found?.map(|(_, header)| header))
    }

    /// The first block `within` these positions that holds a header which `fits` it.
    pub fn seek(
        &mut self,
        within: Range<u64>,
        passing: &mut dyn FnMut(u64),
        fits: impl Fn(u64, &Header) -> bool,
    ) -> Result<Option<(u64, Header)>> {
        let (mut position, mut block) = (within.start, [0; BLOCK]);
        let (mut unreadable, mut unwatched) = (0, 0);
        while position < within.end {
            passing(position);
            let is_read = self.read(position, &mut block)?;
            let header = Header::read(&block, self.label().id).filter(|_| is_read);
            if let Some(header) = header.filter(|header| fits(position, header)) {
                return Ok(Some((position, header)));
            }
            let stride =
                if is_read { STEP } else { STEP.max(unreadable / STRIDE_DIVISOR / STEP * STEP) };
            unreadable = if is_read { 0 } else { unreadable + stride };
            position += stride;
            if !is_read || block == [0; BLOCK] {
                position = self.past_hole(position);
            }
            // No record is this long, so a box may have come round the ring.
            unwatched += BLOCK;
            if unwatched >= LONGEST_RECORD && self.is_watched {
                (position, unwatched) = (position.max(self.oldest_now()?), 0);
            }
        }
        Ok(None)
    }

    fn past_hole(&mut self, position: u64) -> u64 {
        let (offset, to_end) = self.label().locate(position);
        let hole = self.medium.next_data(offset).map_or(to_end, |data| data.saturating_sub(offset));
        position + hole.min(to_end) / STEP * STEP
    }
}

/// The records that start within some positions, the last first.
///
/// A record does not say where the one before it starts. So this reads forwards, through windows
/// that lie further and further back.
pub struct Backwards {
    unread: Range<u64>,
    width: u64,
    found: VecDeque<Header>,
}

impl Backwards {
    /// A window is no wider than this, unless the one before it was empty.
    const WIDEST: u64 = 16 << 20;
    const MOST_KEPT: usize = Self::WIDEST as usize / BLOCK;

    pub fn new(within: Range<u64>) -> Self {
        Self { unread: within, width: STEP, found: VecDeque::new() }
    }

    pub fn next(&mut self, log: &mut Log) -> Result<Option<Header>> {
        while self.found.is_empty() && !self.unread.is_empty() {
            let end = self.unread.end;
            let mut position = end.saturating_sub(self.width).max(self.unread.start);
            self.unread.end = position;
            while let Some(header) = log.find(position..end)? {
                position = header.end();
                self.found.push_back(header);
                if self.found.len() > Self::MOST_KEPT {
                    self.found.pop_front();
                    self.unread.end = self.found[0].position;
                }
            }
            let widest = if self.found.is_empty() { u64::MAX } else { Self::WIDEST };
            self.width = self.width.saturating_mul(2).min(widest);
        }
        Ok(self.found.pop_back())
    }
}
