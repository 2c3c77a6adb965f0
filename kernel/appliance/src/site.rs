//! A port while the box is being put together: its queues and their memory are made here.

use crate::port::SharedPort;
use crate::refusal::Refusal;
use ringfence_base::{Descriptors, Direction, Iova, Platform, Pool, Simd};
use ringfence_config::Config;
use ringfence_drivers::nic::Nic;
use ringfence_drivers::queue::{BufferLayout, Ring};
use ringfence_forward::{Geometry, Inlet, Outlet, Sink, Source};
use ringfence_iommu::Domain;
use ringfence_types::PageSize;

/// Ring memory that the port has been granted and no queue uses yet.
struct Spare {
    pool: Pool<Descriptors>,
    address: Iova,
    used: usize,
}

pub(crate) struct Site {
    pub(crate) nic: Nic,
    pub(crate) port: SharedPort,
    pub(crate) domain: Domain,
    pub(crate) node: Option<u32>,
    pub(crate) buffers: BufferLayout,
    platform: Platform,
    ring_entries: u32,
    simd: Simd,
    spare: Option<Spare>,
}

impl Site {
    pub(crate) fn new(
        nic: Nic,
        port: SharedPort,
        node: Option<u32>,
        platform: Platform,
        config: &Config,
        simd: Simd,
    ) -> Self {
        let domain = port.borrow().domain.clone();
        let buffers = nic.buffer_layout(config.buffer);
        Self {
            nic,
            port,
            domain,
            node,
            buffers,
            platform,
            ring_entries: config.ring as u32,
            simd,
            spare: None,
        }
    }

    /// Whole pages of `page_size`, near the card, so that nothing else shares one.
    pub(crate) fn pool<D: Direction>(
        &self,
        bytes: usize,
        page_size: PageSize,
    ) -> Result<Pool<D>, Refusal> {
        let page = page_size.bytes();
        Ok(self.platform.pool(bytes.next_multiple_of(page), page, self.node)?)
    }

    /// A port's rings share a page, and so an IOTLB entry. A gibibyte would only be wasted.
    fn ring(&mut self) -> Result<Ring, Refusal> {
        let bytes = Ring::bytes(self.ring_entries);
        let spare = match self.spare.take().filter(|spare| spare.used + bytes <= spare.pool.size())
        {
            Some(spare) => spare,
            None => {
                let pool = self.pool(bytes, self.domain.page_size().min(PageSize::Size2M))?;
                Spare { address: pool.grant(&self.domain)?, pool, used: 0 }
            }
        };
        let (memory, address) =
            (spare.pool.part(spare.used, bytes), spare.address.offset(spare.used));
        self.spare = Some(Spare { used: spare.used + bytes, ..spare });
        Ok(Ring { memory, address, entries: self.ring_entries })
    }

    /// The port's next receive queue, and how many buffers it takes.
    pub(crate) fn inlet(&mut self) -> Result<(Inlet, u32), Refusal> {
        let ring = self.ring()?;
        let inlets = &mut self.port.borrow_mut().inlets;
        let queue = self.nic.rx_queue(inlets.len(), ring, self.buffers);
        let entries = queue.entries();
        let (inlet, remote) = Inlet::new(queue);
        inlets.push(remote);
        Ok((inlet, entries))
    }

    /// The port's next transmit queue, and how many segments it takes.
    pub(crate) fn outlet(&mut self) -> Result<(Outlet, u32), Refusal> {
        let ring = self.ring()?;
        let outlets = &mut self.port.borrow_mut().outlets;
        let queue = self.nic.tx_queue(outlets.len(), ring);
        let entries = queue.entries();
        let (outlet, remote) = Outlet::new(queue);
        outlets.push(remote);
        Ok((outlet, entries))
    }

    /// A receive queue with a pool that only this port may write.
    pub(crate) fn source(&mut self) -> Result<Source, Refusal> {
        let (inlet, entries) = self.inlet()?;
        let geometry = Geometry::staggered(self.buffers, entries);
        let pool = self.pool(geometry.bytes(), self.domain.page_size())?;
        let granted = pool.grant(&self.domain)?;
        Ok(Source::new(inlet, geometry, pool, granted, self.simd))
    }

    /// A transmit queue with a pool that only this port may read.
    pub(crate) fn sink(&mut self) -> Result<Sink, Refusal> {
        let (outlet, entries) = self.outlet()?;
        let pool = self.pool(Geometry::transmit(entries).bytes(), self.domain.page_size())?;
        let granted = pool.grant(&self.domain)?;
        Ok(Sink::new(outlet, pool, granted, self.simd))
    }
}
