//! Private bookkeeping for a ring.

use alloc::boxed::Box;
use alloc::vec;
use core::ops::{Index, IndexMut};

/// An array indexed by a free-running cursor, which wraps instead of panicking.
pub struct CircularArray<T> {
    items: Box<[T]>,
    mask: u32,
}

impl<T: Clone> CircularArray<T> {
    /// `len`, a power of two, copies of `item`.
    pub fn new(item: T, len: u32) -> Self {
        assert!(len.is_power_of_two(), "a circular array's length is a power of two");
        Self { items: vec![item; len as usize].into(), mask: len - 1 }
    }
}

impl<T> CircularArray<T> {
    /// The items from `cursor` to where the array wraps.
    #[inline]
    pub fn run_mut(&mut self, cursor: u32) -> &mut [T] {
        // SAFETY: the mask is one less than the length.
        unsafe { self.items.get_unchecked_mut((cursor & self.mask) as usize..) }
    }
}

impl<T> Index<u32> for CircularArray<T> {
    type Output = T;

    #[inline]
    fn index(&self, cursor: u32) -> &T {
        // SAFETY: the mask is one less than the length.
        unsafe { self.items.get_unchecked((cursor & self.mask) as usize) }
    }
}

impl<T> IndexMut<u32> for CircularArray<T> {
    #[inline]
    fn index_mut(&mut self, cursor: u32) -> &mut T {
        // SAFETY: the mask is one less than the length.
        unsafe { self.items.get_unchecked_mut((cursor & self.mask) as usize) }
    }
}
