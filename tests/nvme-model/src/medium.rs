//! What survives a power cut, and the cache in front of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

const CHUNK: usize = 4096;
/// Beyond either of these a write is destaged early.
const CACHED_WRITES: usize = 1024;
const CACHED_BYTES: usize = 64 << 20;

/// The durable bytes of all namespaces. It is sparse, unwritten bytes are zero, and clones share data.
#[derive(Clone, Default)]
pub struct Medium(BTreeMap<(u32, u64), Arc<[u8; CHUNK]>>);

/// Splits `len` bytes at `offset` into a chunk's number, a start in it, and a range of the bytes.
fn chunks(offset: u64, len: usize) -> impl Iterator<Item = (u64, usize, Range<usize>)> {
    let (size, end) = (CHUNK as u64, offset + len as u64);
    (offset / size..end.div_ceil(size)).map(move |chunk| {
        let (from, to) = (offset.max(chunk * size), end.min((chunk + 1) * size));
        (chunk, (from % size) as usize, (from - offset) as usize..(to - offset) as usize)
    })
}

impl Medium {
    /// Stores `bytes` at a byte offset of a namespace.
    pub fn load(&mut self, nsid: u32, offset: u64, bytes: &[u8]) {
        for (chunk, at, part) in chunks(offset, bytes.len()) {
            let chunk = self.0.entry((nsid, chunk)).or_insert_with(|| Arc::new([0; CHUNK]));
            Arc::make_mut(chunk)[at..at + part.len()].copy_from_slice(&bytes[part]);
        }
    }

    /// The bytes at a byte offset of a namespace.
    pub fn read(&self, nsid: u32, offset: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        for (chunk, at, part) in chunks(offset, len) {
            if let Some(chunk) = self.0.get(&(nsid, chunk)) {
                bytes[part.clone()].copy_from_slice(&chunk[at..at + part.len()]);
            }
        }
        bytes
    }
}

/// A write that is not yet durable.
pub(crate) struct Cached {
    /// The number of the command that made it.
    pub job: u64,
    pub nsid: u32,
    pub offset: u64,
    pub block: usize,
    pub data: Vec<u8>,
    /// How many completions the drive had posted before this one's.
    pub completed: Option<u64>,
    pub destage_at: Duration,
}

impl Cached {
    /// Where this overlaps `len` bytes at `offset`: as a range of its data, and of those bytes.
    fn overlap(&self, nsid: u32, offset: u64, len: usize) -> Option<[Range<usize>; 2]> {
        let from = offset.max(self.offset);
        let to = (offset + len as u64).min(self.offset + self.data.len() as u64);
        let within = |base| (from - base) as usize..(to - base) as usize;
        (nsid == self.nsid && from < to).then(|| [self.offset, offset].map(within))
    }

    fn patch(&mut self, nsid: u32, offset: u64, bytes: &[u8]) {
        if let Some([own, theirs]) = self.overlap(nsid, offset, bytes.len()) {
            self.data[own].copy_from_slice(&bytes[theirs]);
        }
    }
}

#[derive(Default)]
pub(crate) struct Store {
    pub medium: Medium,
    /// Oldest first.
    pub cache: Vec<Cached>,
}

impl Store {
    pub fn load(&mut self, nsid: u32, offset: u64, bytes: &[u8]) {
        self.medium.load(nsid, offset, bytes);
        self.cache.iter_mut().for_each(|write| write.patch(nsid, offset, bytes));
    }

    pub fn contents(&self, nsid: u32, offset: u64, len: usize) -> Vec<u8> {
        let mut bytes = self.medium.read(nsid, offset, len);
        for write in &self.cache {
            if let Some([own, theirs]) = write.overlap(nsid, offset, len) {
                bytes[theirs].copy_from_slice(&write.data[own]);
            }
        }
        bytes
    }

    pub fn accept(&mut self, write: Cached, rng: &mut Rng) {
        let bytes = |cache: &[Cached]| cache.iter().map(|write| write.data.len()).sum::<usize>();
        while self.cache.len() >= CACHED_WRITES || bytes(&self.cache) > CACHED_BYTES {
            self.destage_one(rng.usize(..self.cache.len()));
        }
        self.cache.push(write);
    }

    pub fn destage(&mut self, chosen: impl Fn(&Cached) -> bool) {
        let mut from = 0;
        while let Some(skipped) = self.cache[from..].iter().position(&chosen) {
            from += skipped;
            self.destage_one(from);
        }
    }

    fn destage_one(&mut self, index: usize) {
        let Cached { nsid, offset, data, .. } = self.cache.remove(index);
        self.medium.load(nsid, offset, &data);
        // An older write that is destaged later must not bring old data back.
        self.cache[..index].iter_mut().for_each(|older| older.patch(nsid, offset, &data));
    }

    /// The medium with some of the cache: each write whole, lost, cut short, or with holes.
    pub fn after_power_cut(&self, seed: u64) -> Medium {
        let (mut medium, mut rng) = (self.medium.clone(), Rng::with_seed(seed));
        // Some cuts spare nearly everything, and some nearly nothing.
        let (spared, torn) = (rng.f32(), rng.f32());
        for write in &self.cache {
            let blocks = write.data.len() / write.block;
            let (is_spared, is_torn) = (rng.f32() < spared, rng.f32() < torn);
            let end = rng.bool().then(|| rng.usize(..=blocks));
            for (index, block) in write.data.chunks(write.block).enumerate() {
                if if is_torn { end.map_or(rng.bool(), |end| index < end) } else { is_spared } {
                    medium.load(write.nsid, write.offset + (index * write.block) as u64, block);
                }
            }
        }
        medium
    }
}
