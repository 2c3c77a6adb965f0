//! The drive's side of its queues.

use std::collections::VecDeque;
use std::time::Duration;

use crate::dma::Owned;

#[derive(Default)]
pub(crate) struct SubmissionQueue {
    pub base: u64,
    pub size: u32,
    pub completion_queue: u16,
    pub head: u32,
    /// For each entry that waits: when it can be fetched, and how many completions came before it.
    pub rung: VecDeque<(Duration, u64)>,
    /// The entries that have been fetched, but that no completion's head has given back.
    pub unreported: Vec<Owned>,
}

impl SubmissionQueue {
    pub fn new(base: u64, size: u32, completion_queue: u16) -> Self {
        Self { base, size, completion_queue, ..Self::default() }
    }

    pub fn tail(&self) -> u32 {
        (self.head + self.rung.len() as u32) % self.size
    }
}

pub(crate) struct CompletionQueue {
    pub base: u64,
    pub size: u32,
    pub head: u32,
    pub tail: u32,
    pub phase: bool,
}

impl CompletionQueue {
    pub fn new(base: u64, size: u32) -> Self {
        Self { base, size, head: 0, tail: 0, phase: true }
    }

    /// How far `index` is ahead of the head.
    pub fn ahead(&self, index: u32) -> u32 {
        (index + self.size - self.head) % self.size
    }

    pub fn is_full(&self) -> bool {
        self.ahead(self.tail) == self.size - 1
    }

    pub fn next_address(&self) -> u64 {
        self.base.wrapping_add(16 * u64::from(self.tail))
    }

    /// Takes the next slot for `entry`, and returns its address and the bytes to put there.
    pub fn push(&mut self, entry: Completion) -> (u64, [u8; 16]) {
        let Completion { result, head, queue, id, status } = entry;
        let last = status << 1 | u16::from(self.phase);
        let halves = [result as u16, (result >> 16) as u16, 0, 0, head, queue, id, last];
        let (address, mut bytes) = (self.next_address(), [0; 16]);
        bytes.copy_from_slice(halves.map(u16::to_le_bytes).as_flattened());
        self.tail = (self.tail + 1) % self.size;
        self.phase ^= self.tail == 0;
        (address, bytes)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Completion {
    pub result: u32,
    pub head: u16,
    pub queue: u16,
    pub id: u16,
    pub status: u16,
}
