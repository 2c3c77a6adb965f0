//! The segments that the general path of a wire has put together.

use crate::Outlet;
use ringfence_base::CircularArray;
use ringfence_drivers::queue::Segment;

/// Segments that go to a queue together, with one doorbell.
pub(super) struct Batch {
    segments: CircularArray<Segment>,
    len: u32,
}

impl Batch {
    /// Room for all that `outlet` could ever take.
    pub(super) fn new(outlet: &Outlet) -> Self {
        Self { segments: CircularArray::new(Segment::EMPTY, outlet.queue.entries()), len: 0 }
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub(super) fn push(&mut self, segment: Segment) {
        self.segments[self.len] = segment;
        self.len += 1;
    }

    #[inline]
    pub(super) fn truncate(&mut self, len: u32) {
        self.len = len;
    }

    #[inline]
    pub(super) fn send(&mut self, outlet: &mut Outlet) {
        let len = core::mem::take(&mut self.len) as usize;
        if let Some(segments @ [_, ..]) = self.segments.run_mut(0).get(..len) {
            outlet.queue.send(segments);
        }
    }
}
