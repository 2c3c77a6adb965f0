//! The memory that a device is given.

use super::confined::Confined;
use crate::problem::Problem;
use ringfence_base::{Descriptors, Direction, Iova, Platform, Pool};
use ringfence_iommu::Domain;
use ringfence_types::PageSize;

/// Makes one device's pools: whole pages near the device, so that nothing else shares one.
pub(crate) struct DmaMemory {
    platform: Platform,
    pub(crate) domain: Domain,
    /// The NUMA node that the device is attached to.
    pub(crate) node: Option<u32>,
    /// Descriptor memory that the device has been granted, and no ring uses yet.
    spare: Option<(Pool<Descriptors>, Iova)>,
}

impl DmaMemory {
    pub(crate) fn new(platform: &Platform, device: &Confined, node: Option<u32>) -> Self {
        Self { platform: platform.clone(), domain: device.domain().clone(), node, spare: None }
    }

    /// A pool of at least `bytes`, which no device can reach yet.
    pub(crate) fn pool<D: Direction>(
        &self,
        bytes: usize,
        page_size: PageSize,
    ) -> Result<Pool<D>, Problem> {
        let page = page_size.bytes();
        Ok(self.platform.pool(bytes.next_multiple_of(page), page, self.node)?)
    }

    /// A pool that this device alone may use, in the direction of its type.
    pub(crate) fn granted<D: Direction>(&self, bytes: usize) -> Result<(Pool<D>, Iova), Problem> {
        self.grant(self.pool(bytes, self.domain.page_size())?)
    }

    /// Memory for a ring of `bytes`, a multiple of 4 KiB. A device's rings share a page, and so an
    /// IOTLB entry. That page is 2 MiB at most, since a gibibyte would only be wasted.
    pub(crate) fn ring(&mut self, bytes: usize) -> Result<(Pool<Descriptors>, Iova), Problem> {
        let (pool, address) = match self.spare.take().filter(|(pool, _)| bytes <= pool.size()) {
            Some(spare) => spare,
            None => self.grant(self.pool(bytes, self.domain.page_size().min(PageSize::Size2M))?)?,
        };
        self.spare = Some((pool.part(bytes, pool.size() - bytes), address.offset(bytes)));
        Ok((pool.part(0, bytes), address))
    }

    /// Lets this device use `pool`, in the direction of its type.
    pub(crate) fn grant<D: Direction>(&self, pool: Pool<D>) -> Result<(Pool<D>, Iova), Problem> {
        let address = pool.grant(&self.domain)?;
        Ok((pool, address))
    }
}
