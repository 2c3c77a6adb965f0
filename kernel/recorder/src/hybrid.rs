//! Lets a device read a private buffer for one transfer, and nothing that shares a page with it.
//!
//! A small transfer is copied to a shadow buffer, which the device can always read. Of a large one
//! only the head and the tail are, and the whole pages between are mapped until it ends. Markuze,
//! Morrison and Tsafrir propose this for huge buffers, where a copy costs more than an invalidation.

use alloc::sync::Arc;
use alloc::vec::Vec;
use ringfence_base::{Iova, MapError, Mapper, SendBuffer};
use ringfence_drivers::nvme::{Data, PAGE};

/// Shadow buffers, and the domain that has them.
pub struct Hybrid {
    domain: Arc<dyn Mapper>,
    shadows: Vec<(SendBuffer, Iova)>,
    largest_copy: usize,
}

/// What a device has of one transfer. Its buffer may not change until this is recalled.
#[must_use]
pub struct Loan {
    shadow: (SendBuffer, Iova),
    window: Option<(Iova, usize)>,
}

impl Hybrid {
    /// Transfers of up to this size are copied whole. `docs/performance.md` has the comparison.
    pub const LARGEST_COPY: usize = 32 << 10;

    /// Makes `count` shadow buffers of `largest_copy` bytes, at least two pages, from whole pages
    /// that the device can read. The domain must invalidate at each unmap.
    pub fn new(
        domain: Arc<dyn Mapper>,
        (mut pool, at): (SendBuffer, Iova),
        count: usize,
        largest_copy: usize,
    ) -> Self {
        let shadow = |index| (pool.split_front(largest_copy), at.offset(index * largest_copy));
        Self { domain, shadows: (0..count).map(shadow).collect(), largest_copy }
    }

    /// Makes the first `len` bytes of `buffer` readable, and says where.
    ///
    /// # Panics
    /// If every shadow buffer is on loan.
    pub fn lend(&mut self, buffer: &mut SendBuffer, len: usize) -> Result<(Loan, Data), MapError> {
        let (head, window) = if len <= self.largest_copy {
            (len, None)
        } else {
            let head = (PAGE - buffer.page_offset()) % PAGE;
            let whole = (len - head) / PAGE * PAGE;
            (head, Some((buffer.lend(head..head + whole, &*self.domain)?, whole)))
        };
        let (mut shadow, at) = self.shadows.pop().expect("there is one for each transfer");
        let (from, into) = (&buffer.bytes()[..len], shadow.bytes());
        let data = match window {
            None => {
                into[..len].copy_from_slice(from);
                Data::at(at, len)
            }
            // A list of pages can start in the middle of one, and end in the middle of another.
            Some(window) => {
                let tail = &from[head + window.1..];
                into[PAGE - head..PAGE].copy_from_slice(&from[..head]);
                into[PAGE..][..tail.len()].copy_from_slice(tail);
                Data([(at.offset(PAGE - head), head), window, (at.offset(PAGE), tail.len())])
            }
        };
        Ok((Loan { shadow: (shadow, at), window }, data))
    }

    /// Ends a loan, and waits for the invalidation. After an error the device may still read the
    /// buffer, which must then never be used again.
    pub fn recall(&mut self, Loan { shadow, window }: Loan) -> Result<(), MapError> {
        self.shadows.push(shadow);
        window.map_or(Ok(()), |(start, len)| self.domain.unmap(start, len))
    }
}
