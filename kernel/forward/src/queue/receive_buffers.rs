//! A receive pool as the CPU reads it.

use super::geometry::Geometry;
use ringfence_base::{DeviceWrites, Pool, Simd, Slots};

pub(crate) struct ReceiveBuffers {
    pub(crate) slots: Slots<DeviceWrites>,
    pub(crate) geometry: Geometry,
}

impl ReceiveBuffers {
    /// `pool` is laid out by [`Geometry::staggered`].
    pub(crate) fn new(pool: Pool<DeviceWrites>, geometry: Geometry, simd: Simd) -> Self {
        Self {
            slots: Slots::new(pool, geometry.lead, geometry.stride, geometry.count, simd),
            geometry,
        }
    }

    /// Fills `into` from the frame that starts in buffer `first`, which must be at least as long.
    #[inline(always)]
    pub(crate) fn read(&self, first: u32, into: &mut [u8]) {
        if into.len() <= self.geometry.size {
            self.slots.read(first, into);
        } else {
            for (step, part) in (0..).zip(into.chunks_mut(self.geometry.size.max(1))) {
                self.slots.read(first.wrapping_add(step), part);
            }
        }
    }
}
