//! One frame, as a stage may read and change it.

use crate::heads::{Heads, MOST_GROWTH};
use core::ops::Range;
use ringfence_types::{LONGEST_FRAME, SHORTEST_FRAME};

/// Why a frame could not change its length. It is left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ResizeError {
    /// The range does not lie within the head.
    #[error("the range is not within the frame's head; check its length, or raise snap_len")]
    OutsideHead,
    /// The head would have fewer than [`SHORTEST_FRAME`] bytes.
    #[error("the frame's head would be under {SHORTEST_FRAME} bytes; keep more, or raise snap_len")]
    TooShort,
    /// The frame would outgrow [`LONGEST_FRAME`], or grow by more than [`MOST_GROWTH`].
    #[error("a frame may grow by {MOST_GROWTH} bytes, up to {LONGEST_FRAME}; drop this one")]
    TooLong,
}

/// A frame without its CRC: a head in private memory, and a tail that the stage cannot see.
///
/// A frame that ends up under 60 bytes is padded with zeros as it leaves.
#[non_exhaustive]
pub struct Frame<'a> {
    pub(crate) heads: &'a mut Heads,
    pub(crate) index: usize,
}

#[expect(clippy::len_without_is_empty, reason = "no frame is empty")]
impl Frame<'_> {
    /// The length of the whole frame.
    #[inline]
    pub fn len(&self) -> usize {
        self.head().len() + self.heads.tail(self.index).len()
    }

    /// The first [`snap_len`](crate::Stage::snap_len) bytes or more, or all of a shorter frame,
    /// with any changes. There are never fewer than [`SHORTEST_FRAME`].
    #[inline]
    pub fn head(&self) -> &[u8] {
        self.heads.head(self.index)
    }

    /// The same, to be changed.
    #[inline]
    pub fn head_mut(&mut self) -> &mut [u8] {
        self.heads.head_mut(self.index)
    }

    /// Replaces a range of the head with `bytes`. To insert, give an empty range; to remove, give
    /// no bytes.
    pub fn splice(&mut self, range: Range<usize>, bytes: &[u8]) -> Result<(), ResizeError> {
        let old_len = self.head().len();
        let removed = self.head().get(range.clone()).ok_or(ResizeError::OutsideHead)?.len();
        let new_len = old_len - removed + bytes.len();
        if new_len < SHORTEST_FRAME {
            return Err(ResizeError::TooShort);
        }
        if new_len > self.heads.capacity(self.index)
            || new_len + self.heads.tail(self.index).len() > LONGEST_FRAME
        {
            return Err(ResizeError::TooLong);
        }
        self.heads.resize(self.index, old_len.max(new_len));
        let head = self.head_mut();
        head.copy_within(range.end..old_len, range.start + bytes.len());
        head[range.start..][..bytes.len()].copy_from_slice(bytes);
        self.heads.resize(self.index, new_len);
        Ok(())
    }

    /// Cuts the frame to `len` bytes, if it has more.
    pub fn truncate(&mut self, len: usize) -> Result<(), ResizeError> {
        if len < SHORTEST_FRAME {
            return Err(ResizeError::TooShort);
        }
        let (head_len, tail) = (self.head().len(), self.heads.tail(self.index));
        let kept_of_tail = len.saturating_sub(head_len).min(tail.len());
        self.heads.lengths[self.index] = (tail.start + kept_of_tail) as u32;
        self.heads.resize(self.index, head_len.min(len));
        Ok(())
    }
}
