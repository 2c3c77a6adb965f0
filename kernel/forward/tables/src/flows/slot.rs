//! One key and its record, in one cache line.
//!
//! A status word holds most of the record, and a generation that changes with the key. A writer
//! locks the word by compare-and-swap, and gives up if it cannot. Readers ignore the lock, and
//! believe what they read if the generation was the same before and after.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, fence};

/// The longest key has this many words.
pub const KEY_WORDS: usize = 5;

const STATE_SHIFT: u32 = 32;
const IS_PINNED: u64 = 1 << 48;
const IS_LIVE: u64 = 1 << 49;
const IS_LOCKED: u64 = 1 << 50;
const GENERATION: u64 = 1 << 51;
const GENERATIONS: u64 = !(GENERATION - 1);

/// What the table keeps for a key. It reads only `is_pinned`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// When it ends.
    pub expiry: u32,
    /// What changes together with the expiry.
    pub state: u16,
    /// Whether it stays when a new key needs room.
    pub is_pinned: bool,
    /// Anything else. A reader may see it one update ahead of the rest.
    pub note: u64,
}

impl Record {
    #[inline(always)]
    fn of(status: u64, note: u64) -> Self {
        let (state, is_pinned) = ((status >> STATE_SHIFT) as u16, status & IS_PINNED != 0);
        Self { expiry: status as u32, state, is_pinned, note }
    }

    fn status(self, generation: u64) -> u64 {
        let pin = if self.is_pinned { IS_PINNED } else { 0 };
        let record = pin | u64::from(self.state) << STATE_SHIFT | u64::from(self.expiry);
        generation & GENERATIONS | IS_LIVE | record
    }
}

/// A key's record as it was when it was read.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    /// The record.
    pub record: Record,
    pub(super) slot: u32,
    status: u64,
}

/// A slot is pinned, or another core is changing it.
pub(super) struct Taken;

#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Slot {
    status: AtomicU64,
    note: AtomicU64,
    key: [AtomicU64; KEY_WORDS],
}

impl Slot {
    /// A guess at its key, which [`Self::read`] can confirm.
    pub fn key(&self) -> [u64; KEY_WORDS] {
        self.key.each_ref().map(|word| word.load(Relaxed))
    }

    #[inline(always)]
    pub fn read(&self, slot: u32, key: &[u64]) -> Option<Found> {
        let status = self.status.load(Acquire);
        let mut difference = !status & IS_LIVE;
        for (held, wanted) in self.key.iter().zip(key) {
            difference |= held.load(Relaxed) ^ wanted;
        }
        let record = Record::of(status, self.note.load(Relaxed));
        fence(Acquire);
        difference |= (self.status.load(Relaxed) ^ status) & GENERATIONS;
        (difference == 0).then_some(Found { record, slot, status })
    }

    pub fn update(&self, found: &Found, record: Record, while_locked: impl FnOnce()) -> bool {
        self.lock(found.status, found.status) && {
            self.note.store(record.note, Relaxed);
            while_locked();
            self.status.store(record.status(found.status), Release);
            true
        }
    }

    pub fn remove(&self, found: &Found, while_locked: impl FnOnce()) -> bool {
        let empty = next_generation(found.status);
        self.lock(found.status, empty) && {
            while_locked();
            self.status.store(empty, Release);
            true
        }
    }

    /// Gives the slot to `key`, and returns the record that it held.
    pub fn take(
        &self,
        key: &[u64],
        record: Record,
        once_readable: impl FnOnce(),
    ) -> Result<Option<Record>, Taken> {
        let old = self.status.load(Relaxed);
        let empty = next_generation(old);
        if old & IS_PINNED != 0 || !self.lock(old, empty) {
            return Err(Taken);
        }
        let evicted = (old & IS_LIVE != 0).then(|| Record::of(old, self.note.load(Relaxed)));
        // A reader that sees any of the new key must see the new generation too.
        fence(Release);
        self.key.iter().zip(key).for_each(|(held, word)| held.store(*word, Relaxed));
        self.note.store(record.note, Relaxed);
        self.status.store(record.status(empty) | IS_LOCKED, Release);
        once_readable();
        self.status.store(record.status(empty), Release);
        Ok(evicted)
    }

    fn lock(&self, old: u64, new: u64) -> bool {
        self.status.compare_exchange(old & !IS_LOCKED, new | IS_LOCKED, Acquire, Relaxed).is_ok()
    }
}

fn next_generation(status: u64) -> u64 {
    (status & GENERATIONS).wrapping_add(GENERATION)
}
