//! The two ways in which a wire's buffers reach its cards: mapped once, or for each frame.

use crate::queue::Geometry;
use alloc::sync::Arc;
use ringfence_base::{BufferRun, CircularArray, DeviceWrites, Iova, MapError, Mapper, Pool};

/// A pool that one card fills and another sends from. Buffers are named by free-running cursors,
/// and each passes through these methods in the order given.
pub trait Buffers: Send {
    /// Where the buffers lie.
    fn geometry(&self) -> &Geometry;

    /// The whole pool as the sending card sees it, if it always does.
    fn lent_pool(&self) -> Option<Iova>;

    /// Makes at least one buffer, from `cursor` on, writable by the receiving card.
    fn grant(&mut self, cursor: u32) -> Result<BufferRun, MapError>;

    /// The receiving card has finished with a buffer.
    fn revoke(&mut self, cursor: u32) -> Result<(), MapError>;

    /// Makes a buffer readable by the sending card.
    fn lend(&mut self, cursor: u32) -> Result<Iova, MapError>;

    /// The sending card has finished with `count` buffers from `cursor` on, or never had them.
    fn recall(&mut self, cursor: u32, count: u32) -> Result<(), MapError>;

    /// Does what is due by the clock.
    fn tick(&mut self) -> Result<(), MapError>;
}

/// A pool that is mapped for both cards once and for all.
pub struct MappedOnce {
    /// Where the buffers lie.
    pub geometry: Geometry,
    /// The pool as the receiving card sees it.
    pub granted: Iova,
    /// The pool as the sending card sees it.
    pub lent: Iova,
}

impl Buffers for MappedOnce {
    #[inline]
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    #[inline]
    fn lent_pool(&self) -> Option<Iova> {
        Some(self.lent)
    }

    #[inline]
    fn grant(&mut self, cursor: u32) -> Result<BufferRun, MapError> {
        Ok(self.geometry.run(self.granted, cursor))
    }

    #[inline]
    fn revoke(&mut self, _: u32) -> Result<(), MapError> {
        Ok(())
    }

    #[inline]
    fn lend(&mut self, cursor: u32) -> Result<Iova, MapError> {
        Ok(self.geometry.run(self.lent, cursor).first)
    }

    #[inline]
    fn recall(&mut self, _: u32, _: u32) -> Result<(), MapError> {
        Ok(())
    }

    fn tick(&mut self) -> Result<(), MapError> {
        Ok(())
    }
}

/// A pool whose buffers are each mapped for one card while it has them, as Linux does. This is a
/// baseline for measurement: each change takes the domain's lock, may allocate, and may wait for an
/// invalidation.
pub struct MappedPerFrame {
    geometry: Geometry,
    pool: Pool<DeviceWrites>,
    receiver: Arc<dyn Mapper>,
    sender: Arc<dyn Mapper>,
    mapped_at: CircularArray<Option<Iova>>,
}

impl MappedPerFrame {
    /// Buffers in `pool`, laid out by [`Geometry::paged`], that pass from one domain to another.
    pub fn new(
        geometry: Geometry,
        pool: Pool<DeviceWrites>,
        receiver: Arc<dyn Mapper>,
        sender: Arc<dyn Mapper>,
    ) -> Self {
        Self {
            geometry,
            pool,
            receiver,
            sender,
            mapped_at: CircularArray::new(None, geometry.count),
        }
    }

    fn pages(&self, cursor: u32) -> Pool<DeviceWrites> {
        self.pool.part(self.geometry.slot(cursor), self.geometry.stride)
    }

    fn record(&mut self, cursor: u32, start: Iova) -> Iova {
        self.mapped_at[cursor] = Some(start);
        start.offset(self.geometry.lead)
    }
}

impl Buffers for MappedPerFrame {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn lent_pool(&self) -> Option<Iova> {
        None
    }

    fn grant(&mut self, cursor: u32) -> Result<BufferRun, MapError> {
        let start = self.pages(cursor).grant(&*self.receiver)?;
        Ok(BufferRun { first: self.record(cursor, start), stride: 0, count: 1 })
    }

    fn revoke(&mut self, cursor: u32) -> Result<(), MapError> {
        let start = self.mapped_at[cursor].take();
        start.map_or(Ok(()), |start| self.receiver.unmap(start, self.geometry.stride))
    }

    fn lend(&mut self, cursor: u32) -> Result<Iova, MapError> {
        let start = self.pages(cursor).lend(&*self.sender)?;
        Ok(self.record(cursor, start))
    }

    fn recall(&mut self, cursor: u32, count: u32) -> Result<(), MapError> {
        let mut outcome = Ok(());
        for step in 0..count {
            if let Some(start) = self.mapped_at[cursor.wrapping_add(step)].take() {
                outcome = outcome.and(self.sender.unmap(start, self.geometry.stride));
            }
        }
        outcome
    }

    fn tick(&mut self) -> Result<(), MapError> {
        self.receiver.tick().and(self.sender.tick())
    }
}
