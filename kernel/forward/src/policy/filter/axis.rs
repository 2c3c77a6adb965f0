//! From a field's value to its class: the values that the same rules match.

use alloc::vec::Vec;

use ringfence_types::heap::{self, HeapFull};

use super::pattern::Field;

/// An index into the classifier's tables. A rule starts at most one class and ends at most one in
/// each field, and an exact value needs one only, so 4,096 rules make under 58,000.
pub type Class = u16;

/// The class that only the rules that do not name `field` match.
pub const fn unnamed(field: usize) -> Class {
    2 * field as Class
}

/// The class that every rule matches.
pub const fn unreadable(field: usize) -> Class {
    unnamed(field) + 1
}

/// Where each class of a field starts, in rising order. The first starts at zero.
pub struct Steps {
    pub field: Field,
    pub starts: Vec<(u128, Class)>,
}

/// A search tree this wide halves the dependent loads of a binary search, and needs no branch.
const FAN_OUT: usize = 4;

/// For wide fields: a complete search tree.
pub struct Sorted<Value> {
    /// Level by level; each holds the least value under each of its children but the first.
    nodes: Vec<[Value; FAN_OUT - 1]>,
    /// The level below the last.
    classes: Vec<Class>,
}

impl<Value: Copy + Ord + TryFrom<u128>> Sorted<Value> {
    pub fn new(Steps { starts, .. }: Steps) -> Result<Self, HeapFull> {
        // A range that ends at the field's greatest value leaves a step beyond it.
        let narrow = |(start, class)| Some((Value::try_from(start).ok()?, class));
        let mut steps: Vec<(Value, Class)> = heap::with_capacity(starts.len())?;
        steps.extend(starts.into_iter().map_while(narrow));
        let step = |index: usize| steps[index.min(steps.len() - 1)];
        let depth = (steps.len() - 1).checked_ilog(FAN_OUT).map_or(0, |levels| levels + 1);
        let leaves = FAN_OUT.pow(depth);
        let mut nodes = heap::with_capacity(leaves / (FAN_OUT - 1))?;
        for child_width in (0..depth).rev().map(|height| FAN_OUT.pow(height)) {
            for first in (0..leaves).step_by(child_width * FAN_OUT) {
                nodes.push(core::array::from_fn(|key| step(first + (key + 1) * child_width).0));
            }
        }
        Ok(Self { nodes, classes: (0..leaves).map(|leaf| step(leaf).1).collect() })
    }

    #[inline(always)]
    pub fn class_of(&self, value: Value) -> Class {
        let mut node = 0;
        while let Some(keys) = self.nodes.get(node) {
            let child: usize = keys.iter().map(|key| usize::from(*key <= value)).sum();
            node = node * FAN_OUT + 1 + child;
        }
        self.classes.get(node - self.nodes.len()).copied().unwrap_or_default()
    }
}

/// For fields of at most 16 bits: a table up to the greatest value that a rule names.
pub struct Dense {
    classes: Vec<Class>,
    beyond: Class,
}

impl Dense {
    pub fn new(steps: Steps) -> Result<Self, HeapFull> {
        let end = steps.starts.last().map_or(0, |(start, _)| *start as usize);
        let mut classes = heap::with_capacity(end)?;
        for [(_, class), (next_start, _)] in steps.starts.array_windows() {
            classes.resize(*next_start as usize, *class);
        }
        Ok(Self { classes, beyond: unnamed(steps.field as usize) })
    }

    #[inline]
    pub fn class_of(&self, value: impl Into<usize>) -> Class {
        self.classes.get(value.into()).copied().unwrap_or(self.beyond)
    }
}
