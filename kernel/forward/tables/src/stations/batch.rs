//! Looks up both stations of every frame in a batch.
//!
//! Look-ups that follow each other would wait for one cache miss at a time. With AVX2, all
//! addresses are hashed first, in groups of eight frames. The cache lines of the next group are
//! then fetched while those of the current one are searched.

use super::{LEVELS, LINE_SHIFT, Line, StationKey, StationTable, VlanTypes};
use core::arch::x86_64::*;
use core::mem::{MaybeUninit, transmute};
use ringfence_base::{Simd, splat};
use ringfence_types::LARGEST_BATCH;

const GROUP: usize = 8;

/// For each frame of a batch, the values of its stations, or zero for one that is not in the table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C, align(64))]
pub struct BatchValues {
    /// Of the stations that the frames are for.
    pub destinations: [u16; LARGEST_BATCH],
    /// Of those that sent them.
    pub sources: [u16; LARGEST_BATCH],
}

impl BatchValues {
    /// All zero.
    pub const EMPTY: Self = Self { destinations: [0; LARGEST_BATCH], sources: [0; LARGEST_BATCH] };
}

/// The keys of eight stations.
#[derive(Clone, Copy)]
struct Keys {
    tags: __m256i,
    prefixes: __m256i,
    /// The VLAN ids, shifted to the bits of a hash that choose a line.
    vlans: __m256i,
    /// The offset of each station's line, in bytes, within the level that is searched next.
    lines: __m256i,
}

impl StationTable {
    /// Fills `values` for the first `count` of `heads`. What the rest of it holds means nothing.
    #[inline(always)]
    pub fn look_up<const N: usize>(
        &self,
        simd: Simd,
        heads: &[[u8; N]; LARGEST_BATCH],
        count: usize,
        types: VlanTypes,
        values: &mut BatchValues,
    ) {
        const { assert!(N >= Self::HEAD_LEN) };
        if simd.has_avx2() {
            // SAFETY: `simd` proves AVX2.
            unsafe { self.look_up_in_groups(heads, count, types, values) }
        } else {
            self.look_up_singly(&heads[..count.min(LARGEST_BATCH)], types, values);
        }
    }

    #[inline(never)]
    fn look_up_singly<const N: usize>(
        &self,
        heads: &[[u8; N]],
        types: VlanTypes,
        values: &mut BatchValues,
    ) {
        let value = |key| self.find(key).map_or(0, |(_, value)| value.get());
        let mut keys = [[StationKey::default(); 2]; LARGEST_BATCH];
        for (keys, head) in keys.iter_mut().zip(heads) {
            let Some(head) = head.first_chunk() else { return };
            *keys = self.keys(head, types);
            keys.iter().for_each(|key| prefetch(&self.levels[0][self.row(0, *key)]));
        }
        for (index, [destination, source]) in keys.iter().enumerate().take(heads.len()) {
            (values.destinations[index], values.sources[index]) =
                (value(*destination), value(*source));
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn look_up_in_groups<const N: usize>(
        &self,
        heads: &[[u8; N]; LARGEST_BATCH],
        count: usize,
        types: VlanTypes,
        values: &mut BatchValues,
    ) {
        let groups = count.min(LARGEST_BATCH).div_ceil(GROUP);
        let mut keys = [MaybeUninit::uninit(); LARGEST_BATCH / GROUP];
        for (keys, heads) in keys[..groups].iter_mut().zip(heads.as_chunks().0) {
            keys.write(self.keys_of_group(transpose(heads), types));
        }
        // SAFETY: all of these have just been written.
        let keys = unsafe { keys[..groups].assume_init_mut() };
        let mut ahead = keys.iter();
        let mut fetch_next = || {
            if let Some([destination, source]) = ahead.next() {
                self.fetch(0, destination);
                self.fetch(0, source);
            }
        };
        fetch_next();

        let mut least = splat(u32::MAX);
        let destinations = values.destinations.as_chunks_mut::<GROUP>().0;
        let sources = values.sources.as_chunks_mut::<GROUP>().0;
        for ([destination, source], values) in
            keys.iter().zip(destinations.iter_mut().zip(&mut *sources))
        {
            fetch_next();
            let (to, from) = (self.search(0, destination), self.search(0, source));
            least = _mm256_min_epu32(least, _mm256_min_epu32(to, from));
            let both = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(to, from));
            // SAFETY: both types are 32 bytes of plain numbers.
            [*values.0, *values.1] = unsafe { transmute::<__m256i, [[u16; GROUP]; 2]>(both) };
        }
        if any(is_zero(least)) {
            self.search_on(keys, 0, destinations);
            self.search_on(keys, 1, sources);
        }
    }

    /// Looks on the other levels for those of one `side` of `keys` that have no value yet.
    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn search_on(&self, keys: &mut [[Keys; 2]], side: usize, values: &mut [[u16; GROUP]]) {
        // SAFETY: both types are 16 bytes of plain numbers.
        let widen =
            |values| _mm256_cvtepu16_epi32(unsafe { transmute::<[u16; GROUP], __m128i>(values) });
        for level in 1..self.depth.min(LEVELS) {
            let mut any_missing = false;
            for (keys, values) in keys.iter_mut().map(|keys| &mut keys[side % 2]).zip(&*values) {
                let missing = is_zero(widen(*values));
                any_missing |= any(missing);
                // Keys that were found already are pointed at line 0, which stays in the cache.
                keys.lines = _mm256_and_si256(self.lines(level, keys.tags, keys.vlans), missing);
            }
            if !any_missing {
                return;
            }
            keys.iter().for_each(|keys| self.fetch(level, &keys[side % 2]));
            for (keys, values) in keys.iter().zip(&mut *values) {
                let (earlier, found) = (widen(*values), self.search(level, &keys[side % 2]));
                let merged = _mm256_blendv_epi8(earlier, found, is_zero(earlier));
                let halves =
                    (_mm256_castsi256_si128(merged), _mm256_extracti128_si256::<1>(merged));
                // SAFETY: as above.
                *values = unsafe {
                    transmute::<__m128i, [u16; GROUP]>(_mm_packus_epi32(halves.0, halves.1))
                };
            }
        }
    }

    /// As [`Self::keys`], from the four words of eight heads.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn keys_of_group(&self, words: [__m256i; 4], types: VlanTypes) -> [Keys; 2] {
        let ether_types = low_halves(words[3]);
        let is = |index: usize| _mm256_cmpeq_epi32(ether_types, splat(types[index].to_be().into()));
        let is_tagged = _mm256_or_si256(_mm256_or_si256(is(0), is(1)), is(2));
        // Once its bytes are swapped, the tag's priority is in the top four bits, which the shift
        // then drops.
        let swap = _mm_setr_epi8(-1, -1, 3, 2, -1, -1, 7, 6, -1, -1, 11, 10, -1, -1, 15, 14);
        let controls = _mm256_shuffle_epi8(words[3], _mm256_broadcastsi128_si256(swap));
        let vlans = _mm256_and_si256(_mm256_slli_epi32::<4>(controls), is_tagged);

        let keys = |prefixes, suffixes| {
            let [first, second] = self.tag_factors;
            let sum = _mm256_add_epi32(_mm256_mullo_epi32(prefixes, splat(first)), suffixes);
            let folded = _mm256_xor_si256(sum, _mm256_srli_epi32::<15>(sum));
            let product = _mm256_mullo_epi32(folded, splat(second));
            let tags = _mm256_xor_si256(product, high_halves(product));
            Keys { tags, prefixes, vlans, lines: self.lines(0, tags, vlans) }
        };
        let suffixes = _mm256_or_si256(high_halves(words[0]), _mm256_slli_epi32::<16>(words[1]));
        [keys(low_halves(words[0]), suffixes), keys(high_halves(words[1]), words[2])]
    }

    /// As [`Self::row`], in bytes.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn lines(&self, level: usize, tags: __m256i, vlans: __m256i) -> __m256i {
        let hashes = _mm256_mullo_epi32(tags, splat(self.level_factors[level]));
        let rows = _mm256_srli_epi32::<{ LINE_SHIFT as i32 }>(_mm256_add_epi32(hashes, vlans));
        _mm256_slli_epi32::<{ size_of::<Line>().ilog2() as i32 }>(rows)
    }

    /// The line of one of `keys`.
    #[inline(always)]
    fn line(&self, level: usize, keys: &Keys, index: usize) -> *const Line {
        // SAFETY: the word lies within the vector. The volatile read keeps the compiler from
        // extracting it from a register, which is slower.
        let offset =
            unsafe { (&raw const keys.lines).cast::<u32>().add(index % GROUP).read_volatile() };
        self.levels[level].as_ptr().wrapping_byte_add(offset as usize)
    }

    #[inline(always)]
    fn fetch(&self, level: usize, keys: &Keys) {
        (0..GROUP).for_each(|index| prefetch(self.line(level, keys, index)));
    }

    /// The values that `keys` have on `level`.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn search(&self, level: usize, keys: &Keys) -> __m256i {
        // SAFETY: each index is below eight, and a line is two aligned vectors.
        let word_with_tag = |index: usize| unsafe {
            let tag = (&raw const keys.tags).cast::<u32>().add(index).read();
            let line = self.line(level, keys, index).cast::<__m256i>();
            _mm256_and_si256(_mm256_cmpeq_epi32(line.read(), splat(tag)), line.add(1).read())
        };
        // Each of those eight vectors holds one word at most. These steps gather them into one.
        let two = |first| {
            let (a, b) = (word_with_tag(first), word_with_tag(first + 1));
            _mm256_or_si256(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b))
        };
        let four = |first| {
            let (a, b) = (two(first), two(first + 2));
            _mm256_or_si256(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b))
        };
        let (a, b) = (four(0), four(4));
        let crossed = _mm256_permute2x128_si256::<0x21>(a, b);
        let words = _mm256_or_si256(_mm256_blend_epi32::<0xf0>(a, b), crossed);
        _mm256_and_si256(high_halves(words), _mm256_cmpeq_epi32(low_halves(words), keys.prefixes))
    }
}

/// The first words of eight heads, their second words, and so on.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose<const N: usize>(heads: &[[u8; N]; GROUP]) -> [__m256i; 4] {
    const { assert!(N >= size_of::<__m128i>()) };
    // SAFETY: each head has the bytes that are read.
    let pair = |index: usize| unsafe {
        _mm256_loadu2_m128i(heads[index + 4].as_ptr().cast(), heads[index].as_ptr().cast())
    };
    let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
    let (low, high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let (next_low, next_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
    [
        _mm256_unpacklo_epi64(low, next_low),
        _mm256_unpackhi_epi64(low, next_low),
        _mm256_unpacklo_epi64(high, next_high),
        _mm256_unpackhi_epi64(high, next_high),
    ]
}

#[inline]
#[target_feature(enable = "avx2")]
fn low_halves(words: __m256i) -> __m256i {
    _mm256_and_si256(words, splat(u16::MAX.into()))
}

#[inline]
#[target_feature(enable = "avx2")]
fn high_halves(words: __m256i) -> __m256i {
    _mm256_srli_epi32::<16>(words)
}

#[inline]
#[target_feature(enable = "avx2")]
fn is_zero(words: __m256i) -> __m256i {
    _mm256_cmpeq_epi32(words, _mm256_setzero_si256())
}

#[inline]
#[target_feature(enable = "avx2")]
fn any(truths: __m256i) -> bool {
    _mm256_movemask_epi8(truths) != 0
}

#[inline(always)]
fn prefetch(line: *const Line) {
    // SAFETY: every x86-64 CPU has SSE, and a prefetch cannot fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
}
