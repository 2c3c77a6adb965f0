//! A hash table of fixed size that all cores read and change at once, and on which none waits.
//!
//! A key may live in either of two buckets of eight slots. A bucket is only eight 16-bit tags, so a
//! key that is absent seldom costs a read of any slot. A slot is one cache line, read under a
//! sequence lock. Keys are never moved, so a reader cannot miss one that stays.

mod slot;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;
use core::arch::x86_64::*;
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering};

use ringfence_types::heap::{self, HeapFull};

use self::slot::Slot;
pub use self::slot::{Found, KEY_WORDS, Record};
use crate::column::each;

const WAYS: usize = 8;
/// With a choice of two buckets and no more keys than this in each on average, a new key finds both
/// full less than once in a million tries.
const KEYS_PER_BUCKET: usize = 5;
/// In a tag: the key may not be evicted. The other bits are part of its hash, or zero for none.
const PINNED: u16 = 1 << 15;
/// Another core may take the slot that was chosen, so a key has this many tries.
const TRIES: usize = 4;

#[derive(Default)]
#[repr(align(16))]
struct Bucket([AtomicU64; 2]);

/// Where a key may be.
#[derive(Clone, Copy, Default)]
pub struct Place {
    buckets: [u32; 2],
    tag: u16,
}

/// Both of a key's buckets hold nothing but pinned keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableFull;

/// Keys of up to [`KEY_WORDS`] words, each with a [`Record`]. A key's first word must imply how
/// many it has.
pub struct FlowTable {
    buckets: Vec<Bucket>,
    slots: Vec<Slot>,
    secret: [[u64; 2]; KEY_WORDS],
}

impl FlowTable {
    /// The memory that a table for so many keys takes.
    pub fn bytes_for(keys: usize) -> usize {
        keys.div_ceil(KEYS_PER_BUCKET) * (size_of::<Bucket>() + size_of::<[Slot; WAYS]>())
    }

    /// A table with room for `keys`. `seed` is a number that the network cannot guess.
    pub fn new(keys: usize, mut seed: u64) -> Result<Self, HeapFull> {
        let count = keys.div_ceil(KEYS_PER_BUCKET).max(1);
        u32::try_from(count.saturating_mul(WAYS)).or(Err(HeapFull))?;
        let (mut slots, mut buckets) =
            (heap::with_capacity(count * WAYS)?, heap::with_capacity(count)?);
        slots.resize_with(count * WAYS, Slot::default);
        buckets.resize_with(count, Bucket::default);
        let mut draw = || {
            seed = seed.wrapping_add(GOLDEN_RATIO);
            mix(mix(seed))
        };
        Ok(Self { buckets, slots, secret: [(); KEY_WORDS].map(|()| [draw(), draw()]) })
    }

    /// Hashes `key`. This is Thorup's pair-multiply-shift, which is universal: whoever lacks the
    /// secret cannot choose keys that collide more often than random ones.
    #[inline(always)]
    pub fn place(&self, key: &[u64]) -> Place {
        let mut sum = 0u64;
        for (word, [a, b]) in key.iter().zip(&self.secret) {
            let pair = a.wrapping_add(word >> 32).wrapping_mul(b.wrapping_add(word & 0xffff_ffff));
            sum = sum.wrapping_add(pair);
        }
        let (hash, count) = (mix(sum), self.buckets.len() as u64);
        let buckets = [hash >> 32, hash & 0xffff_ffff].map(|half| ((half * count) >> 32) as u32);
        Place { buckets, tag: ((sum >> 49) as u16).max(1) }
    }

    /// Starts to fetch what [`Self::candidate`] reads.
    #[inline(always)]
    pub fn prefetch_buckets(&self, place: &Place) {
        prefetch(&self.buckets, place.buckets[0]);
        prefetch(&self.buckets, place.buckets[1]);
    }

    /// Starts to fetch what [`Self::read`] reads.
    #[inline(always)]
    pub fn prefetch_slot(&self, slot: u32) {
        prefetch(&self.slots, slot);
    }

    /// Starts to fetch what [`Self::insert`] will most likely write.
    pub fn prefetch_vacancy(&self, place: &Place) {
        self.vacancy(place).into_iter().for_each(|slot| self.prefetch_slot(slot));
    }

    /// Whether the key may be in the table, and if so the slot that nearly always has it. The two
    /// are apart so that the caller need not branch.
    #[inline(always)]
    pub fn candidate(&self, place: &Place) -> (bool, u32) {
        let ways = self.ways_with(place, !PINNED, place.tag);
        (ways != 0, place.slot(ways.trailing_zeros() as usize))
    }

    /// What `slot` holds, if that is `key`.
    #[inline(always)]
    pub fn read(&self, slot: u32, key: &[u64]) -> Option<Found> {
        self.slots.get(slot as usize)?.read(slot, key)
    }

    /// What the table holds for `key`, expired or not.
    pub fn find(&self, place: &Place, key: &[u64]) -> Option<Found> {
        self.copies(place, key).next()
    }

    /// Gives a key a new record. False, with nothing done, if it changed since it was found.
    pub fn update(&self, found: &Found, record: Record) -> bool {
        self.slots[found.slot as usize].update(found, record, || {
            if record.is_pinned != found.record.is_pinned {
                self.change_tag(found.slot, |tag| tag ^ PINNED);
            }
        })
    }

    /// Takes a key out. False, with nothing done, if it changed since it was found.
    pub fn remove(&self, found: &Found) -> bool {
        self.slots[found.slot as usize].remove(found, || self.change_tag(found.slot, |_| 0))
    }

    /// Adds a key that was not found. `displaced` is told of each record that leaves for it.
    pub fn insert(
        &self,
        place: &Place,
        key: &[u64],
        record: Record,
        mut displaced: impl FnMut(Record),
    ) -> Result<(), TableFull> {
        let tag = place.tag | if record.is_pinned { PINNED } else { 0 };
        for _ in 0..TRIES {
            let slot = self.vacancy(place).ok_or(TableFull)?;
            let set_tag = || self.change_tag(slot, |_| tag);
            if let Ok(evicted) = self.slots[slot as usize].take(key, record, set_tag) {
                evicted.into_iter().for_each(&mut displaced);
                // Two cores may have added the key at once. The later to set its tag sees both, and
                // whoever does keeps the copy that `find` returns.
                let copies = self.copies(place, key).skip(1);
                copies.filter(|copy| self.remove(copy)).for_each(|copy| displaced(copy.record));
                return Ok(());
            }
        }
        Err(TableFull)
    }

    /// How many buckets there are.
    pub fn buckets(&self) -> usize {
        self.buckets.len()
    }

    /// The keys in some buckets. Words beyond a key's length mean nothing.
    pub fn entries(
        &self,
        buckets: Range<usize>,
    ) -> impl Iterator<Item = ([u64; KEY_WORDS], Found)> {
        let used = (buckets.start..buckets.end.min(self.buckets.len())).flat_map(|bucket| {
            let place = Place { buckets: [bucket as u32; 2], tag: 0 };
            let ways = !self.ways_with(&place, !PINNED, 0) as u8;
            each(ways.into()).map(move |way| place.slot(way))
        });
        used.filter_map(|slot| {
            let key = self.slots[slot as usize].key();
            Some((key, self.read(slot, &key)?))
        })
    }

    fn copies(&self, place: &Place, key: &[u64]) -> impl Iterator<Item = Found> {
        let mut ways = self.ways_with(place, !PINNED, place.tag);
        if place.buckets[0] == place.buckets[1] {
            ways &= u16::from(u8::MAX);
        }
        each(ways.into()).filter_map(move |way| self.read(place.slot(way), key))
    }

    /// An empty slot, or else one that is not pinned, in the bucket that has more of them.
    fn vacancy(&self, place: &Place) -> Option<u32> {
        let empty = self.ways_with(place, u16::MAX, 0);
        let ways = if empty != 0 { empty } else { self.ways_with(place, PINNED, 0) };
        let [first, second] = ways.to_le_bytes();
        let (start, ways) =
            if first.count_ones() >= second.count_ones() { (0, first) } else { (WAYS, second) };
        // The hash picks the victim, so that a flood does not always evict the newest key.
        let turn = u32::from(place.tag) % u8::BITS;
        let way = (ways.rotate_right(turn).trailing_zeros() + turn) % u8::BITS;
        (ways != 0).then(|| place.slot(start + way as usize))
    }

    /// A bit for each of the 16 ways whose tag has `wanted` in the bits of `mask`.
    #[inline(always)]
    fn ways_with(&self, place: &Place, mask: u16, wanted: u16) -> u16 {
        let equal = |bucket: u32| {
            let Bucket([low, high]) = &self.buckets[bucket as usize];
            let [low, high] = [low.load(Ordering::SeqCst), high.load(Ordering::SeqCst)];
            // SAFETY: every x86-64 CPU has SSE2.
            unsafe {
                let tags = _mm_and_si128(
                    _mm_set_epi64x(high as i64, low as i64),
                    _mm_set1_epi16(mask as i16),
                );
                _mm_cmpeq_epi16(tags, _mm_set1_epi16(wanted as i16))
            }
        };
        let [first, second] = [equal(place.buckets[0]), equal(place.buckets[1])];
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe { _mm_movemask_epi8(_mm_packs_epi16(first, second)) as u16 }
    }

    /// Only the core that has locked a slot changes its tag, so no other change can be lost.
    fn change_tag(&self, slot: u32, change: impl FnOnce(u16) -> u16) {
        let (bucket, way) = (slot as usize / WAYS, slot as usize % WAYS);
        let (word, shift) = (&self.buckets[bucket].0[way / 4], way % 4 * 16);
        let old = (word.load(Ordering::Relaxed) >> shift) as u16;
        word.fetch_xor(u64::from(old ^ change(old)) << shift, Ordering::SeqCst);
    }
}

impl Place {
    #[inline(always)]
    fn slot(&self, way: usize) -> u32 {
        self.buckets[way / WAYS % 2] * WAYS as u32 + (way % WAYS) as u32
    }
}

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Makes every bit of the result depend on every bit of `word`.
#[inline(always)]
fn mix(word: u64) -> u64 {
    let product = u128::from(word) * u128::from(GOLDEN_RATIO);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
fn prefetch<T>(items: &[T], index: u32) {
    // SAFETY: a prefetch of any address is harmless, and every x86-64 CPU has SSE.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(index as usize).cast()) }
}
