//! How buffers pass between a forwarding core, which fills them, and the core that writes them.
//!
//! The forwarding core never waits. Frames that find no buffer are counted, and the count travels
//! with the next record.

use crate::{Draft, Frames};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering};
use crossbeam_utils::CachePadded;
use ringfence_base::{Iova, SendBuffer, Simd};
use rtrb::{Consumer, Producer, RingBuffer};

/// A record that is not full is handed over at this age, in nanoseconds.
const LONGEST_OPEN: u64 = 100_000_000;
/// The same while the drive is behind, since small records would only add to its work.
const LONGEST_OPEN_WHILE_BEHIND: u64 = 2_000_000_000;

/// Room for the [longest record](crate::LONGEST_RECORD).
pub struct Buffer {
    /// Its bytes.
    pub memory: SendBuffer,
    /// Where the drive sees it, if it always does.
    pub address: Option<Iova>,
}

/// A record that waits for its header.
pub struct Filled {
    /// Where it lies.
    pub buffer: Buffer,
    /// What it holds.
    pub draft: Draft,
    /// All the frames that its core had missed before it.
    missed: u64,
}

/// What the forwarding core says about every millisecond.
#[derive(Default)]
struct News {
    missed: AtomicU64,
    /// No record that it has yet to hand over has a frame from before this time.
    horizon: AtomicU64,
}

/// The forwarding core's end.
pub struct Filler {
    open: Option<Filled>,
    /// The buffer that came back last is used first, since it is the likeliest to be in a cache.
    spare: Vec<Buffer>,
    filled: Producer<Filled>,
    returned: Consumer<Buffer>,
    buffers: usize,
    ports: Vec<u8>,
    missed: u64,
    news: Arc<CachePadded<News>>,
}

/// The writer's end.
pub struct Collector {
    filled: Consumer<Filled>,
    returned: Producer<Buffer>,
    news: Arc<CachePadded<News>>,
    counted: u64,
}

impl Filler {
    /// Both ends, for records that start with this [table](crate::Port::table) of `ports`. With no
    /// buffers, every frame is counted as missed.
    pub fn new(spare: Vec<Buffer>, ports: Vec<u8>) -> (Self, Collector) {
        let (buffers, news) = (spare.len(), Arc::<CachePadded<News>>::default());
        let (filled, returned) = (RingBuffer::new(buffers), RingBuffer::new(buffers));
        let collector =
            Collector { filled: filled.1, returned: returned.0, news: news.clone(), counted: 0 };
        let (filled, returned) = (filled.0, returned.1);
        (Self { open: None, spare, filled, returned, buffers, ports, missed: 0, news }, collector)
    }

    /// Records the frames whose bits are set in `wanted`, or counts them.
    pub fn add(&mut self, simd: Simd, frames: &Frames, mut wanted: u64) {
        loop {
            if self.open.is_none() {
                self.begin(frames.time);
            }
            let Some(Filled { buffer, draft, .. }) = &mut self.open else {
                return self.missed += u64::from(wanted.count_ones());
            };
            wanted = draft.add(buffer.memory.bytes(), simd, frames, wanted);
            if wanted == 0 {
                return;
            }
            self.hand_over();
        }
    }

    /// Call it about every millisecond, with the clock that stamps the frames.
    pub fn tend(&mut self, now: u64) {
        self.take_back();
        let is_behind = self.spare.len() + 1 < self.buffers;
        let age = self.open.as_ref().map_or(0, |open| now.saturating_sub(open.draft.first_time()));
        if age >= if is_behind { LONGEST_OPEN_WHILE_BEHIND } else { LONGEST_OPEN } {
            self.hand_over();
        }
        let horizon = self.open.as_ref().map_or(now, |open| open.draft.first_time());
        self.news.horizon.store(horizon, Ordering::Release);
        self.news.missed.store(self.missed, Ordering::Release);
    }

    fn take_back(&mut self) {
        while let Ok(buffer) = self.returned.pop() {
            self.spare.push(buffer);
        }
    }

    #[cold]
    fn begin(&mut self, time: u64) {
        self.take_back();
        self.open = self.spare.pop().map(|mut buffer| {
            let draft = Draft::begin(buffer.memory.bytes(), &self.ports, time);
            Filled { buffer, draft, missed: self.missed }
        });
    }

    #[cold]
    fn hand_over(&mut self) {
        let refused = self.open.take().and_then(|open| self.filled.push(open).err());
        assert!(refused.is_none(), "the queue has room for every buffer");
    }
}

impl Collector {
    /// The oldest record that waits.
    pub fn peek(&self) -> Option<&Draft> {
        self.filled.peek().ok().map(|filled| &filled.draft)
    }

    /// Takes it, with the count of the frames that were missed just before it.
    pub fn pop(&mut self) -> Option<(Filled, u64)> {
        let filled = self.filled.pop().ok()?;
        let missed = self.count(filled.missed);
        Some((filled, missed))
    }

    /// The frames that were missed since the last record that was taken, unless another waits.
    pub fn take_missed(&mut self) -> u64 {
        let missed = self.news.missed.load(Ordering::Acquire);
        if self.filled.is_empty() { self.count(missed) } else { 0 }
    }

    /// The frames that were missed, and that neither [`Self::pop`] nor [`Self::take_missed`] has given.
    pub fn untaken_missed(&self) -> u64 {
        self.news.missed.load(Ordering::Acquire).saturating_sub(self.counted)
    }

    fn count(&mut self, missed: u64) -> u64 {
        let more = missed.saturating_sub(self.counted);
        self.counted += more;
        more
    }

    /// No record that has yet to be taken has a frame from before this time.
    pub fn horizon(&self) -> u64 {
        let published = self.news.horizon.load(Ordering::Acquire);
        self.peek().map_or(published, Draft::first_time)
    }

    /// Returns a buffer that the drive can no longer read anything new from.
    pub fn give_back(&mut self, buffer: Buffer) {
        assert!(self.returned.push(buffer).is_ok(), "the queue has room for every buffer");
    }
}
