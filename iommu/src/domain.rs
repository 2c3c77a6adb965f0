//! An address space, and the functions that live in it.

use crate::Error;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ringfence_base::{Access, DmaPermit, Iova, MapError, Mapper, Pages};
use ringfence_types::{PageSize, PciAddress};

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

/// Memory that the functions of a domain can reach.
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

/// What stands behind a [`Domain`]. Each method does what the one of that name there describes.
pub(crate) trait DomainBackend: Mapper {
    fn confines(&self) -> bool;
    fn page_size(&self) -> PageSize;
    fn attach(&self, function: PciAddress) -> Result<DmaPermit, Error>;
    fn detach(&self, function: PciAddress) -> Result<(), Error>;
    fn grants(&self) -> Vec<Grant>;
    fn counters(&self) -> Counters;
}

/// An address space for some PCI functions. A clone is the same domain, and any core may use it.
#[derive(Clone)]
pub struct Domain(Arc<dyn DomainBackend>);

impl Domain {
    pub(crate) fn new(backend: Arc<dyn DomainBackend>) -> Self {
        Self(backend)
    }

    /// Whether its functions are kept to what it maps. If not, they reach all memory, attached or
    /// not, and the domain keeps no record of its grants.
    pub fn confines(&self) -> bool {
        self.0.confines()
    }

    /// The largest page that it uses: the one asked for, unless a unit lacks it.
    pub fn page_size(&self) -> PageSize {
        self.0.page_size()
    }

    /// The part of it that maps, for code that must not attach or detach a function.
    pub fn mapper(&self) -> Arc<dyn Mapper> {
        self.0.clone()
    }

    /// Lets `function` reach what the domain maps, and nothing else.
    pub fn attach(&self, function: PciAddress) -> Result<DmaPermit, Error> {
        self.0.attach(function)
    }

    /// Denies `function` everything, DMA already under way included. The mappings stay, so
    /// attaching it again restores them.
    pub fn detach(&self, function: PciAddress) -> Result<(), Error> {
        self.0.detach(function)
    }

    /// All that an attached function can reach: mappings in order of device address, then any
    /// reserved memory.
    pub fn grants(&self) -> Vec<Grant> {
        self.0.grants()
    }

    /// What it has done so far.
    pub fn counters(&self) -> Counters {
        self.0.counters()
    }
}

// SAFETY: each call goes unchanged to another `Mapper`.
unsafe impl Mapper for Domain {
    fn map(&self, pages: &Pages, access: Access) -> Result<u64, MapError> {
        self.0.map(pages, access)
    }

    fn unmap(&self, start: Iova, len: usize) -> Result<(), MapError> {
        self.0.unmap(start, len)
    }

    fn tick(&self) -> Result<(), MapError> {
        self.0.tick()
    }
}
