//! A running box's drive, read over the operator's channel.

use std::collections::{HashMap, VecDeque};

use anyhow::{Result, bail, ensure};
use ringfence_channel::message::{LONGEST_READ, Reply, Request};
use ringfence_recording::{BLOCK, Checkpoint, FRONT_BYTES, RING_AT};

use super::medium::Medium;
use crate::remote::link::{Link, REPLY_LIMIT, Refusal, UNEXPECTED};

/// A record's header is read well before its payload, and a search passes some blocks twice.
const CACHED_BLOCKS: usize = (64 << 20) / BLOCK;
/// A read this soon after the last one costs less as part of it than as a round trip of its own.
const NEAR: u64 = 32 << 10;
/// The box writes faster than the channel carries, so its head cannot be caught up with.
const LONGEST_TAIL: u64 = 1 << 20;

pub struct Fetch {
    link: Link,
    /// Where the ring ends.
    end: u64,
    blocks: HashMap<u64, Box<[u8]>>,
    /// Their offsets, the oldest first.
    order: VecDeque<u64>,
    /// Where the last read ended, and its length.
    last: (u64, usize),
}

impl Fetch {
    pub fn begin(link: Link) -> Result<Self> {
        let (blocks, order, last) = Default::default();
        let mut fetch = Self { link, end: 0, blocks, order, last };
        let front = fetch.ask(0, FRONT_BYTES).map_err(|error| {
            match error.to_string() == ringfence_channel::Error::Unknown.to_string() {
                true => anyhow::anyhow!("the box runs a release that has no recorder; upgrade it"),
                false => error,
            }
        })?;
        fetch.end = Checkpoint::latest(&front, None).map_or(0, |it| it.label.drive_bytes());
        Ok(fetch)
    }

    fn ask(&mut self, offset: u64, len: usize) -> Result<Vec<u8>> {
        self.link.send(&Request::Read { offset, len: len as u32 })?;
        let mut bytes = Vec::with_capacity(len);
        loop {
            match self.link.wait(REPLY_LIMIT)? {
                Reply::Done if bytes.len() == len => return Ok(bytes),
                Reply::Bytes(more) if !more.is_empty() => bytes.extend(more),
                _ => bail!(UNEXPECTED),
            }
            ensure!(bytes.len() <= len, UNEXPECTED);
        }
    }

    /// Brings the block at `offset` into the cache, and those of the next `needed` bytes that it lacks.
    fn bring(&mut self, offset: u64, needed: usize) -> Result<bool> {
        let (last_end, last_len) = self.last;
        let ahead = if (last_end..last_end + NEAR).contains(&offset) { 2 * last_len } else { 0 };
        let most = needed.max(ahead.min(self.end.saturating_sub(offset) as usize));
        let offsets = (offset..).step_by(BLOCK).take(most.min(LONGEST_READ) / BLOCK);
        let len = offsets.take_while(|it| !self.blocks.contains_key(it)).count() * BLOCK;
        // The second try leaves out what was only read ahead, which may hold the bad sector.
        for len in [len, len.min(needed)] {
            match self.ask(offset, len) {
                Ok(bytes) => {
                    self.keep(offset, &bytes);
                    return Ok(true);
                }
                Err(error) if error.is::<Refusal>() => {}
                Err(error) => return Err(error),
            }
        }
        // A drive that still gives its label has a bad sector. Any other has failed.
        self.last = Default::default();
        self.ask(0, BLOCK).map(|_| false)
    }

    fn keep(&mut self, offset: u64, bytes: &[u8]) {
        self.last = (offset + bytes.len() as u64, bytes.len());
        for (offset, block) in (offset..).step_by(BLOCK).zip(bytes.chunks(BLOCK)) {
            self.blocks.insert(offset, block.into());
            self.order.push_back(offset);
        }
        for offset in self.order.drain(..self.order.len().saturating_sub(CACHED_BLOCKS)) {
            self.blocks.remove(&offset);
        }
    }
}

impl Medium for Fetch {
    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<bool> {
        // The checkpoints are read again to learn how far the box has come.
        if offset < RING_AT {
            bytes.copy_from_slice(&self.ask(offset, bytes.len())?);
            return Ok(true);
        }
        let end = offset + bytes.len() as u64;
        for (offset, block) in (offset..).step_by(BLOCK).zip(bytes.chunks_mut(BLOCK)) {
            if !self.blocks.contains_key(&offset) && !self.bring(offset, (end - offset) as usize)? {
                return Ok(false);
            }
            block.copy_from_slice(&self.blocks[&offset]);
        }
        Ok(true)
    }

    fn longest_tail(&self) -> u64 {
        LONGEST_TAIL
    }
}
