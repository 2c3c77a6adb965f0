//! Room for the list of free ranges. It lies under the heap, so it cannot grow there.

use core::ops::{Deref, DerefMut, Range};
use ringfence_types::RangeStorage;

const BUILT_IN: usize = 256;
/// Taking frames to grow into may split a range, and so may the change that follows.
const SPARE: usize = 2;

pub(super) struct FreeList {
    built_in: [Range<u64>; BUILT_IN],
    adopted: Option<&'static mut [Range<u64>]>,
    len: usize,
}

impl FreeList {
    /// How many slots it should move to, if it is nearly full.
    pub(super) fn wanted(&mut self) -> Option<usize> {
        let room = self.all().len();
        (self.len + SPARE > room).then_some(2 * room)
    }

    pub(super) fn move_to(&mut self, slots: &'static mut [Range<u64>]) {
        slots[..self.len].clone_from_slice(self);
        self.adopted = Some(slots);
    }

    fn all(&mut self) -> &mut [Range<u64>] {
        self.adopted.as_deref_mut().unwrap_or(&mut self.built_in)
    }
}

impl Deref for FreeList {
    type Target = [Range<u64>];

    fn deref(&self) -> &Self::Target {
        &self.adopted.as_deref().unwrap_or(&self.built_in)[..self.len]
    }
}

impl DerefMut for FreeList {
    fn deref_mut(&mut self) -> &mut Self::Target {
        let len = self.len;
        &mut self.all()[..len]
    }
}

impl RangeStorage for FreeList {
    const EMPTY: Self = Self { built_in: [const { 0..0 }; BUILT_IN], adopted: None, len: 0 };

    /// With no room, the smallest range is forgotten. That loses memory and hands none out twice.
    fn insert_at(&mut self, mut index: usize, range: Range<u64>) {
        let size = |range: &Range<u64>| range.end - range.start;
        if self.len == self.all().len() {
            let smallest = (0..self.len).min_by_key(|&at| size(&self[at])).unwrap_or(0);
            if size(&self[smallest]) >= size(&range) {
                return;
            }
            self.remove_at(smallest..smallest + 1);
            index -= usize::from(smallest < index);
        }
        self.len += 1;
        self[index..].rotate_right(1);
        self[index] = range;
    }

    fn remove_at(&mut self, indices: Range<usize>) {
        self[indices.start..].rotate_left(indices.len());
        self.len -= indices.len();
    }
}
