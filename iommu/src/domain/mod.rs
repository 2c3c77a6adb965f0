//! An address space, and the ports that live in it.

mod mappings;
mod report;
mod view;

pub(crate) use view::View;

use crate::Error;
use crate::iova::{AddressSpace, Addresses};
use crate::ranges::RangeSet;
use alloc::sync::Arc;
use alloc::vec::Vec;
use mappings::Mappings;
use ringfence_base::{Access, Clock, DmaPermit, Iova, MapError, Mapper, Pages};
use ringfence_types::{PageSize, PciAddress};
use spin::Mutex;

/// How a domain maps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DomainOptions {
    /// The largest page to use.
    pub page_size: PageSize,
    /// Grant every page for reading and writing, whatever was asked, as VFIO users do.
    pub read_write: bool,
    /// Invalidate every 250 unmaps or 10 ms instead of at each, which leaves a window open.
    pub deferred: bool,
}

/// Memory that the ports of a domain can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Where they see it.
    pub iova: u64,
    /// Where it is.
    pub physical: u64,
    /// Its size in bytes.
    pub len: u64,
    /// What they may do with it.
    pub access: Access,
    /// The pages that map it. An RMRR counts as 4 KiB pages, which its edges need.
    pub page_size: PageSize,
}

/// What a domain has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Mappings made.
    pub maps: u64,
    /// Mappings removed.
    pub unmaps: u64,
    /// Times that it asked a unit to invalidate, and waited.
    pub invalidations: u64,
}

/// An address space for some ports. A clone is the same domain, and any core may use it.
#[derive(Clone)]
pub struct Domain(Arc<Shared>);

struct Shared {
    ports: Vec<PciAddress>,
    asked: DomainOptions,
    page_size: PageSize,
    /// The RMRRs that the operator chose to map.
    reserved: RangeSet,
    mappings: Mutex<Mappings>,
}

impl Domain {
    pub(crate) fn new(
        views: Vec<View>,
        reserved: RangeSet,
        space: &Arc<AddressSpace>,
        asked: DomainOptions,
        clock: Clock,
    ) -> Self {
        let largest_pages = views.iter().map(|view| view.unit.can().largest_page());
        let page_size = largest_pages.fold(asked.page_size, PageSize::min);
        let addresses = Addresses::new(space, views.iter().map(View::width).min().unwrap_or(0));
        let ports = views.iter().flat_map(|view| &view.devices).copied().collect();
        let mappings = Mappings::new(views, addresses, DomainOptions { page_size, ..asked }, clock);
        Self(Arc::new(Shared { ports, asked, page_size, reserved, mappings: Mutex::new(mappings) }))
    }

    /// The largest page that it uses: the one asked for, unless a unit lacks it.
    pub fn page_size(&self) -> PageSize {
        self.0.page_size
    }

    /// Lets `port` reach what the domain maps, and nothing else.
    pub fn attach(&self, port: PciAddress) -> Result<DmaPermit, Error> {
        self.on_unit_of(port, View::attach)?;
        // SAFETY: a domain comes only from an `Iommu`, which has turned translation on, and the
        // port has just been attached.
        Ok(unsafe { DmaPermit::new(port) })
    }

    /// Denies `port` everything, DMA already under way included. The mappings stay, so attaching
    /// it again restores them.
    pub fn detach(&self, port: PciAddress) -> Result<(), Error> {
        self.on_unit_of(port, View::detach)
    }

    fn on_unit_of(
        &self,
        port: PciAddress,
        change: fn(&mut View, PciAddress) -> Result<u64, Error>,
    ) -> Result<(), Error> {
        let mut mappings = self.0.mappings.lock();
        let view = mappings.views.iter_mut().find(|view| view.devices.contains(&port));
        let invalidations = change(view.ok_or(Error::NotInDomain { port })?, port)?;
        mappings.counters.invalidations += invalidations;
        Ok(())
    }

    /// All that an attached port can reach: mappings in order of device address, then any RMRRs.
    pub fn grants(&self) -> Vec<Grant> {
        let reserved = self.0.reserved.iter().map(|range| Grant {
            iova: range.start,
            physical: range.start,
            len: range.end - range.start,
            access: Access::ReadWrite,
            page_size: PageSize::Size4K,
        });
        self.0.mappings.lock().grants.values().copied().chain(reserved).collect()
    }

    /// What it has done so far.
    pub fn counters(&self) -> Counters {
        self.0.mappings.lock().counters
    }
}

// SAFETY: `map` points the address that it returns at the pages given, on every unit of the
// domain, and no address is handed out while a unit may have an earlier use of it cached.
unsafe impl Mapper for Domain {
    fn map(&self, pages: &Pages, access: Access) -> Result<u64, MapError> {
        Ok(self.0.mappings.lock().map(pages.physical(), pages.size() as u64, access)?)
    }

    fn unmap(&self, start: Iova, len: usize) -> Result<(), MapError> {
        Ok(self.0.mappings.lock().unmap(start.get(), len as u64)?)
    }

    fn tick(&self) -> Result<(), MapError> {
        Ok(self.0.mappings.lock().flush_if_due()?)
    }
}
