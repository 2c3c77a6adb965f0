//! A payload's checksum, as the format defines it.
//!
//! It is Fletcher's, in four lanes, because a forwarding core can keep those sums in registers while
//! it copies. Sums modulo 2^64 would let two errors in a word's top bit cancel, so the upper halves
//! are summed again by themselves. In a record neither half can overflow.

use crate::UNIT;

/// For each lane: the words' sum, the sum of those sums, and the same two for their upper halves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sums(pub(crate) [[u64; 4]; 4]);

impl Sums {
    /// Adds the whole units of `bytes`.
    pub(crate) fn add(&mut self, bytes: &[u8]) {
        let [words, of_words, halves, of_halves] = &mut self.0;
        for unit in bytes.as_chunks::<UNIT>().0 {
            for (lane, word) in unit.as_chunks().0.iter().enumerate() {
                let word = u64::from_le_bytes(*word);
                words[lane] = words[lane].wrapping_add(word);
                of_words[lane] = of_words[lane].wrapping_add(words[lane]);
                halves[lane] = halves[lane].wrapping_add(word >> 32);
                of_halves[lane] = of_halves[lane].wrapping_add(halves[lane]);
            }
        }
    }

    pub(crate) fn fold(&self) -> u32 {
        crc32fast::hash(self.0.map(|sums| sums.map(u64::to_le_bytes)).as_flattened().as_flattened())
    }
}
