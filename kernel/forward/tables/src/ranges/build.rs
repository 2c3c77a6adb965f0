//! Builds a map from its steps.

use alloc::vec::Vec;

use ringfence_types::heap::{self, HeapFull};

use super::{DIGIT_BITS, FEW_STEPS, IS_NODE, Node, RangeMap, Step};
use crate::lanes::LANES;

/// Keys that lie this close together get a cell each: ports, VLANs and the like.
const DENSE_SPAN: u32 = 1 << 16;
/// More cells send fewer keys on to a node, but take more of the cache.
const CELLS_PER_STEP: usize = 16;
const MOST_CELLS: usize = 1 << 16;

/// A digit, and the entry that holds from it up to the next.
type Branch = (u32, u32);

impl<const W: usize> RangeMap<W> {
    /// Keys below all of the rising `steps` have the value `first`.
    ///
    /// # Panics
    /// If the steps do not rise from above zero, or a value is not below [`Self::VALUE_LIMIT`].
    pub fn new(first: u32, steps: &[Step<W>]) -> Result<Self, HeapFull> {
        let all = || [([0; W], first)].into_iter().chain(steps.iter().copied());
        assert!(
            all().is_sorted_by(|a, b| a.0 < b.0) && all().all(|(_, it)| it < Self::VALUE_LIMIT)
        );
        let changes = all().zip(steps).map(|((_, old), (key, new))| (before(*key), old ^ new));
        let few = (steps.len() <= FEW_STEPS).then(|| changes.collect());
        let mut map = Self { base: 0, shift: 0, cells: Vec::new(), nodes: Vec::new(), few, first };
        let branches = map.branches(first, steps, 0)?;
        map.fill_cells(&branches)?;
        // Shrinking makes a copy, so where there is no room for one the slack stays.
        if heap::check([size_of_val(&*map.nodes)]).is_ok() {
            map.nodes.shrink_to_fit();
        }
        Ok(map)
    }

    /// What each value of `digit` leads to, for steps whose earlier digits are alike.
    fn branches(
        &mut self,
        mut value: u32,
        steps: &[Step<W>],
        digit: usize,
    ) -> Result<Vec<Branch>, HeapFull> {
        let mut branches = Vec::from([(0, value)]);
        let mut add = |branch: Branch| {
            branches.pop_if(|last| last.0 == branch.0);
            push(&mut branches, branch)
        };
        for alike in steps.chunk_by(|a, b| a.0[digit] == b.0[digit]) {
            let (key, last) = alike[alike.len() - 1];
            if key[digit + 1..].iter().all(|rest| *rest == 0) {
                add((key[digit], last))?;
            } else {
                let within = self.branches(value, alike, digit + 1)?;
                add((key[digit], self.tree(&within, digit + 1)?))?;
                key[digit].checked_add(1).map_or(Ok(()), |next| add((next, last)))?;
            }
            value = last;
        }
        Ok(branches)
    }

    /// The entry that chooses among `branches`. The first also takes all digits below its own.
    fn tree(&mut self, branches: &[Branch], digit: usize) -> Result<u32, HeapFull> {
        if let [(_, entry)] = *branches {
            return Ok(entry);
        }
        let mut node = Node { lasts: [u32::MAX; LANES], children: [0; LANES] };
        // Each child but the last is a full tree, which takes the fewest nodes.
        let width = LANES.pow((branches.len() - 1).ilog(LANES));
        for (child, under) in branches.chunks(width).enumerate() {
            node.children[child] = self.tree(under, digit)?;
            if child > 0 {
                node.lasts[child - 1] = under[0].0 - 1;
            }
        }
        let index = u32::try_from(self.nodes.len()).ok().filter(|it| *it < IS_NODE >> DIGIT_BITS);
        heap::push(&mut self.nodes, node)?;
        Ok(IS_NODE | index.ok_or(HeapFull)? << DIGIT_BITS | digit as u32)
    }

    fn fill_cells(&mut self, branches: &[Branch]) -> Result<(), HeapFull> {
        let (below, above) = (branches[0], branches[branches.len() - 1]);
        let lowest = branches.get(1).map_or(0, |(digit, _)| *digit);
        let span = above.0 - lowest;
        if span > DENSE_SPAN || self.few.is_some() {
            let cells = (branches.len() * CELLS_PER_STEP).min(MOST_CELLS.max(branches.len() / 8));
            self.shift = (span / cells as u32 + 1).next_power_of_two().ilog2();
        }
        // Cells that start where prefixes do are cut by fewer of them.
        self.base = lowest >> self.shift << self.shift;
        let count = ((above.0 - self.base) >> self.shift) + 1;
        self.cells = heap::with_capacity(count as usize + 1)?;
        let mut rest = branches;
        for cell in 0..count {
            let first = self.base + (cell << self.shift);
            while rest.get(1).is_some_and(|(digit, _)| *digit <= first) {
                rest = &rest[1..];
            }
            let last = first + ((1 << self.shift) - 1);
            let within = rest.iter().take_while(|(digit, _)| *digit <= last).count();
            let entry = self.tree(&rest[..within], 0)?;
            self.cells.push(entry);
        }
        let outside = if below.1 == above.1 { below.1 } else { self.tree(&[below, above], 0)? };
        self.cells.push(outside);
        Ok(())
    }
}

/// [`heap::push`], without its cost for the millions of short lists that a large IPv6 set makes.
fn push(branches: &mut Vec<Branch>, branch: Branch) -> Result<(), HeapFull> {
    const SHORT: usize = 256;
    if branches.len() < SHORT {
        branches.push(branch);
        return Ok(());
    }
    heap::push(branches, branch)
}

/// The key before one that is not zero.
fn before<const W: usize>(mut key: [u32; W]) -> [u32; W] {
    for digit in key.iter_mut().rev() {
        *digit = digit.wrapping_sub(1);
        if *digit != u32::MAX {
            break;
        }
    }
    key
}
