//! Many long bitmaps, and the first bit that several of them share.
//!
//! A bitmap is cut into blocks of one cache line. Equal lines are stored once, since neighbouring
//! bitmaps mostly differ in one bit.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use ringfence_types::heap::{self, HeapFull};

use crate::column::{Column, each, groups};
use crate::lanes::{LANES, Lanes, U32x8};

/// The bits of one block.
pub const BLOCK_BITS: usize = 512;
/// The longest bitmap has this many blocks.
pub const MOST_BLOCKS: usize = 9;
/// The most bitmaps of one frame that [`Bitmaps::first_common`] takes.
pub const MOST_COLUMNS: usize = 12;
/// So many new entries of the builder's indexes fit in the heap's spare bytes.
const ENTRIES_PER_CHECK: usize = 256;

/// One block of a bitmap. Bit `n` is bit `n % 32` of word `n / 32`.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Line(pub [u32; 2 * LANES]);

impl Line {
    /// Changes one bit.
    pub fn flip(&mut self, bit: usize) {
        self.0[bit / 32] ^= 1 << (bit % 32);
    }

    /// Combines each word with its fellow in `other`.
    #[inline(always)]
    pub fn zip(self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        Self(core::array::from_fn(|word| combine(self.0[word], other.0[word])))
    }

    /// Its first bit.
    #[inline(always)]
    pub fn first(&self) -> Option<usize> {
        let [low, high] = self.halves(Lanes::SSE2);
        let word = (low.equals(0).bits() | high.equals(0).bits() << LANES).trailing_ones() as usize;
        Some(word * 32 + self.0.get(word)?.trailing_zeros() as usize)
    }

    #[inline(always)]
    fn halves<const AVX2: bool>(&self, lanes: Lanes<AVX2>) -> [U32x8<AVX2>; 2] {
        let halves = self.0.as_chunks().0;
        [lanes.load(halves[0]), lanes.load(halves[1])]
    }
}

/// Bitmaps of one length, each known by a number.
pub struct Bitmaps {
    lines: Vec<Line>,
    /// For each block and bitmap, where its line starts among the bytes of `lines`.
    blocks: Vec<Vec<u32>>,
}

/// Numbers bitmaps as they come, and equal ones alike.
pub struct BitmapsBuilder {
    bitmaps: Bitmaps,
    lines: BTreeMap<[u32; 2 * LANES], u32>,
    numbers: BTreeMap<[u32; MOST_BLOCKS], u32>,
}

impl BitmapsBuilder {
    /// For bitmaps of so many blocks, from one to [`MOST_BLOCKS`].
    pub fn new(blocks: usize) -> Self {
        assert!((1..=MOST_BLOCKS).contains(&blocks));
        let bitmaps = Bitmaps { lines: Vec::new(), blocks: alloc::vec![Vec::new(); blocks] };
        Self { bitmaps, lines: BTreeMap::new(), numbers: BTreeMap::new() }
    }

    /// The number of `bitmap`.
    pub fn add(&mut self, bitmap: &[Line]) -> Result<u32, HeapFull> {
        assert_eq!(bitmap.len(), self.bitmaps.blocks.len());
        let mut starts = [0; MOST_BLOCKS];
        for (start, line) in starts.iter_mut().zip(bitmap) {
            let lines = &mut self.bitmaps.lines;
            *start = intern(&mut self.lines, line.0, || {
                let start = u32::try_from(size_of_val(&**lines)).or(Err(HeapFull))?;
                heap::push(lines, *line).map(|()| start)
            })?;
        }
        let blocks = &mut self.bitmaps.blocks;
        intern(&mut self.numbers, starts, || {
            let number = blocks[0].len() as u32;
            let pushed = blocks.iter_mut().zip(starts).try_for_each(|(it, at)| heap::push(it, at));
            pushed.map(|()| number)
        })
    }

    /// All that were added.
    pub fn finish(self) -> Bitmaps {
        self.bitmaps
    }
}

fn intern<K: Ord>(
    index: &mut BTreeMap<K, u32>,
    key: K,
    add: impl FnOnce() -> Result<u32, HeapFull>,
) -> Result<u32, HeapFull> {
    if let Some(known) = index.get(&key) {
        return Ok(*known);
    }
    if index.len().is_multiple_of(ENTRIES_PER_CHECK) {
        heap::check_spare()?;
    }
    Ok(*index.entry(key).or_insert(add()?))
}

impl Bitmaps {
    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        let starts: usize = self.blocks.iter().map(Vec::capacity).sum();
        self.lines.capacity() * size_of::<Line>() + starts * size_of::<u32>()
    }

    /// One block of the bitmap with this number.
    #[inline(always)]
    pub fn line(&self, number: u32, block: usize) -> &Line {
        &self.lines[self.blocks[block][number as usize] as usize / size_of::<Line>()]
    }

    /// The bits of one block that the bitmaps with these numbers share.
    #[inline]
    pub fn common(&self, numbers: &[u32], block: usize) -> Line {
        let mut common = [Lanes::SSE2.splat(u32::MAX); 2];
        for &number in numbers {
            let halves = self.line(number, block).halves(Lanes::SSE2);
            common = [common[0] & halves[0], common[1] & halves[1]];
        }
        let words = common.map(U32x8::words);
        Line(words.as_flattened().try_into().expect("two halves make a line"))
    }

    /// Finds for each of `frames` the first bit that is in the `shared` bitmaps and in the one that
    /// each of `columns` names. A frame with no such bit gets a number past the last.
    #[inline(always)]
    pub fn first_common<const AVX2: bool>(
        &self,
        lanes: Lanes<AVX2>,
        shared: [u32; 2],
        columns: &mut [Column],
        frames: u64,
        first: &mut Column,
    ) {
        // With the count of columns fixed, the innermost loop is straight code.
        macro_rules! by_count {
            ($($count:literal)+) => {
                match columns.len() {
                    $($count => lanes.run(first, #[inline(always)] move |first| {
                        let columns = columns.first_chunk_mut::<$count>().expect("so many");
                        self.intersect(lanes, shared, columns, frames, first)
                    }),)+
                    _ => panic!("there are more than {MOST_COLUMNS} columns"),
                }
            };
        }
        by_count!(0 1 2 3 4 5 6 7 8 9 10 11 12)
    }

    #[inline(always)]
    fn intersect<const AVX2: bool, const COUNT: usize>(
        &self,
        lanes: Lanes<AVX2>,
        shared: [u32; 2],
        columns: &mut [Column; COUNT],
        mut frames: u64,
        first: &mut Column,
    ) {
        let count = self.blocks.iter().map(Vec::len).min().unwrap_or(0);
        let last = count.checked_sub(1).expect("there is a bitmap") as u32;
        for group in groups(frames) {
            for column in &mut *columns {
                column.set(group, column.get(lanes, group).min(last));
            }
        }
        let lines = self.lines.as_ptr();
        // The word after the line stands for "none in this block".
        let mut words = [[1; LANES]; 3];
        for (block, starts) in self.blocks.iter().enumerate() {
            let starts = starts.as_ptr();
            let [a, b] = self.line(shared[0], block).halves(lanes);
            let [c, d] = self.line(shared[1], block).halves(lanes);
            let end = ((block + 1) * BLOCK_BITS) as u32;
            for frame in each(frames) {
                let [mut low, mut high] = [a & c, b & d];
                for column in &*columns {
                    // SAFETY: the number was limited to the last bitmap above, and the builder
                    // took each start from a line that it had added.
                    let line =
                        unsafe { &*lines.byte_add(*starts.add(column.0[frame] as usize) as usize) };
                    let halves = line.halves(lanes);
                    [low, high] = [low & halves[0], high & halves[1]];
                }
                [words[0], words[1]] = [low.words(), high.words()];
                let empty = low.equals(0).bits() | high.equals(0).bits() << LANES;
                let word = (empty as u16).trailing_ones();
                let bit = (words.as_flattened()[word as usize] | 1 << 31).trailing_zeros();
                first.0[frame] = end - BLOCK_BITS as u32 + word * u32::BITS + bit;
            }
            frames = first.select(
                lanes,
                frames,
                #[inline(always)]
                |bit| bit.equals(end),
            );
            if frames == 0 {
                break;
            }
        }
    }
}
