//! A transmit pool in pieces, each with one owner, for a device that reads long runs of bytes.

use crate::{Access, DeviceReads, Iova, MapError, Mapper, Pages, Pool};
use core::ops::Range;
use core::slice;
use ringfence_types::PageSize;

const PAGE: usize = PageSize::Size4K.bytes();

/// Bytes that a device may read, and that only their owner writes. So they can be borrowed, as
/// memory that a device may write never is.
pub struct SendBuffer(Pages);

impl From<Pool<DeviceReads>> for SendBuffer {
    fn from(pool: Pool<DeviceReads>) -> Self {
        Self(pool.pages)
    }
}

impl SendBuffer {
    /// Takes its first `len` bytes away, as a buffer of their own.
    pub fn split_front(&mut self, len: usize) -> Self {
        let front = self.0.part(0, len);
        self.0 = self.0.part(len, self.0.size() - len);
        Self(front)
    }

    /// Its bytes.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        let len = self.0.size();
        // SAFETY: a transmit pool has one handle, and its pieces do not overlap. It was zeroed, and
        // is only ever mapped for reading.
        unsafe { slice::from_raw_parts_mut(self.0.range(0, len).as_ptr(), len) }
    }

    /// How far into a 4 KiB page it starts.
    pub fn page_offset(&self) -> usize {
        self.0.physical() as usize % PAGE
    }

    /// Lets the devices of `domain` read `range`, until the mapping is removed.
    ///
    /// # Panics
    /// If that is not whole pages, since the rest of a page belongs to another buffer.
    pub fn lend(&self, range: Range<usize>, domain: &dyn Mapper) -> Result<Iova, MapError> {
        let (start, len) = (self.page_offset() + range.start, range.len());
        assert!((start | len).is_multiple_of(PAGE), "only whole pages are lent");
        domain.map(&self.0.part(range.start, len), Access::Read).map(Iova)
    }
}
