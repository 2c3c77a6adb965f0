//! Sets of frames within a batch.

use core::num::NonZero;
use core::ops::{BitAnd, BitOr, BitOrAssign, Sub, SubAssign};
use ringfence_types::LARGEST_BATCH;

/// Some of the frames of a batch, a bit for each. Iterating gives their indices in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameMask(u64);

impl FrameMask {
    /// No frame.
    pub const NONE: Self = Self(0);

    /// The frame at `index` alone, or none if no batch is that long.
    #[inline(always)]
    pub const fn only(index: usize) -> Self {
        Self(if index < LARGEST_BATCH { 1 << index } else { 0 })
    }

    /// The first `count` frames.
    #[inline(always)]
    pub const fn first(count: usize) -> Self {
        Self(if count < LARGEST_BATCH { (1 << count) - 1 } else { u64::MAX })
    }

    /// The frames whose bits are set. The lowest stands for index 0.
    #[inline(always)]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// A bit for each frame.
    #[inline(always)]
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// Whether it has no frame.
    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// How many frames it has.
    #[inline(always)]
    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether it has the frame at `index`.
    #[inline(always)]
    pub const fn contains(self, index: usize) -> bool {
        self.0 & Self::only(index).0 != 0
    }
}

impl Iterator for FrameMask {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(index as usize)
    }
}

impl BitAnd for FrameMask {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for FrameMask {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for FrameMask {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// The frames of the first that are not in the second.
impl Sub for FrameMask {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl SubAssign for FrameMask {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
