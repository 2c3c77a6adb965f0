//! A map from ranges of keys to values, for anything from one port to millions of prefixes.
//!
//! A key is `W` digits of 32 bits, the most significant first. A table indexed by the upper bits of
//! the first digit gives most keys their value at once. Where one of its cells spans several
//! ranges, it leads to a B-tree of one cache line a node, which goes on to the next digit where it
//! must. A batch descends together, a level at a time, so that its cache misses overlap.

mod build;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;

use crate::column::{Column, each, groups};
use crate::lanes::{LANES, Lanes};

/// An entry with this bit leads to a node. The bits below are its index and the digit it compares.
const IS_NODE: u32 = 1 << 31;
const DIGIT_BITS: u32 = 2;
/// With no more steps than this, comparing a batch with each is faster than any table.
const FEW_STEPS: usize = 6;

/// A key, and the value that holds from it up to the next step's.
pub type Step<const W: usize> = ([u32; W], u32);

#[derive(Clone)]
#[repr(C, align(64))]
struct Node {
    /// The greatest digit under each child. The last is `u32::MAX`.
    lasts: [u32; LANES],
    children: [u32; LANES],
}

/// Gives every key a value. It cannot change, so all cores may share it.
pub struct RangeMap<const W: usize> {
    /// The cells hold the digits from here on. The last of them stands for all that no other holds.
    base: u32,
    /// A cell holds two to the power of this many digits.
    shift: u32,
    cells: Vec<u32>,
    nodes: Vec<Node>,
    /// If there are few steps: the last key before each, and how it changes the value.
    few: Option<Vec<Step<W>>>,
    /// The value of the least key.
    first: u32,
}

impl<const W: usize> RangeMap<W> {
    /// Values stay below this.
    pub const VALUE_LIMIT: u32 = IS_NODE;

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.cells) + self.nodes.capacity() * size_of::<Node>()
    }

    /// The value of one key.
    #[inline]
    pub fn get(&self, key: [u32; W]) -> u32 {
        let cell = (key[0].wrapping_sub(self.base) >> self.shift) as usize;
        let mut entry = self.cells[cell.min(self.cells.len() - 1)];
        while entry & IS_NODE != 0 {
            entry = child(Lanes::SSE2, &self.nodes[node_of(entry)], key[digit_of::<W>(entry)]);
        }
        entry
    }

    /// Writes the value of each of `frames` to `values`. Other frames' words may change too.
    #[inline(always)]
    pub fn look_up<const AVX2: bool>(
        &self,
        lanes: Lanes<AVX2>,
        keys: &[Column; W],
        frames: u64,
        values: &mut Column,
    ) {
        match &self.few {
            Some(steps) => compare_with_each(lanes, self.first, steps, keys, frames, values),
            None => lanes.run(
                values,
                #[inline(always)]
                move |values| self.descend(lanes, keys, frames, values),
            ),
        }
    }

    #[inline(always)]
    fn descend<const AVX2: bool>(
        &self,
        lanes: Lanes<AVX2>,
        keys: &[Column; W],
        frames: u64,
        entries: &mut Column,
    ) {
        let Self { base, shift, ref cells, ref nodes, .. } = *self;
        let (cells, nodes) = (&cells[..], &nodes[..]);
        for group in groups(frames) {
            let cell = (keys[0].get(lanes, group) - base) >> shift;
            entries.set(group, cell.min((cells.len() - 1) as u32));
        }
        for group in &mut entries.0.as_chunks_mut::<LANES>().0[groups(frames)] {
            for entry in group {
                // SAFETY: there is at least one cell, and the loop above limited this index to the
                // last. The load is volatile only so that the compiler does not make it a gather.
                *entry = unsafe { cells.as_ptr().add(*entry as usize).read_volatile() };
            }
        }
        let mut descending = if nodes.is_empty() { 0 } else { frames };
        while descending != 0 {
            descending = entries.select(
                lanes,
                descending,
                #[inline(always)]
                |entry| entry,
            );
            for frame in each(descending) {
                let entry = entries.0[frame];
                // SAFETY: the entry has its top bit and came from a cell or a node, so `build` made
                // it for a node that it had added.
                let node = unsafe { nodes.get_unchecked(node_of(entry)) };
                entries.0[frame] = child(lanes, node, keys[digit_of::<W>(entry)].0[frame]);
            }
        }
    }
}

#[inline(always)]
fn node_of(entry: u32) -> usize {
    ((entry & !IS_NODE) >> DIGIT_BITS) as usize
}

#[inline(always)]
fn digit_of<const W: usize>(entry: u32) -> usize {
    const { assert!(W.is_power_of_two() && W <= 1 << DIGIT_BITS) };
    entry as usize % W
}

#[inline(always)]
fn child<const AVX2: bool>(lanes: Lanes<AVX2>, node: &Node, digit: u32) -> u32 {
    let passed = lanes.splat(digit).is_above(lanes.load(node.lasts)).bits();
    node.children[passed.trailing_ones() as usize % LANES]
}

#[inline(always)]
fn compare_with_each<const AVX2: bool, const W: usize>(
    lanes: Lanes<AVX2>,
    first: u32,
    steps: &[Step<W>],
    keys: &[Column; W],
    frames: u64,
    values: &mut Column,
) {
    const AT_ONCE: usize = 4;
    for start in groups(frames).step_by(AT_ONCE) {
        let mut found = [lanes.splat(first); AT_ONCE];
        for (last, change) in steps {
            for (group, found) in (start..).zip(&mut found) {
                let mut is_past = keys[W - 1].get(lanes, group).is_above(last[W - 1]);
                for digit in (0..W - 1).rev() {
                    let key = keys[digit].get(lanes, group);
                    is_past = key.is_above(last[digit]) | (key.equals(last[digit]) & is_past);
                }
                *found = *found ^ (is_past & *change);
            }
        }
        for (group, found) in (start..).zip(found) {
            values.set(group, found);
        }
    }
}
