//! Device addresses, and the authority to create them.

use crate::Pages;
use alloc::string::String;
use core::fmt;
use ringfence_types::PciAddress;

/// An address as one device sees it: where a [`Pool`](crate::Pool) was granted, or an offset from
/// there.
///
/// The type keeps physical addresses and pointers out of descriptors by mistake. It is no
/// permission, since a driver can write any number to its device: only the IOMMU bounds that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Iova(pub(crate) u64);

impl Iova {
    /// An address far beyond any that a domain maps. So is every offset from it.
    pub const UNMAPPED: Self = Self(1 << 63);

    /// The value to put in a descriptor or register.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The address `bytes` further on.
    ///
    /// # Panics
    /// If it would wrap round to a lower one.
    #[inline]
    pub const fn offset(self, bytes: usize) -> Self {
        Self(self.0.strict_add(bytes as u64))
    }
}

impl fmt::Display for Iova {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// Evenly spaced buffers as one device sees them.
#[derive(Clone, Copy, Debug)]
pub struct BufferRun {
    /// The first buffer.
    pub first: Iova,
    /// The bytes from each buffer to the next.
    pub stride: usize,
    /// How many there are.
    pub count: u32,
}

impl BufferRun {
    /// No buffers.
    pub const EMPTY: Self = Self { first: Iova::UNMAPPED, stride: 0, count: 0 };

    /// What is left once `count` have been taken.
    #[inline(always)]
    pub fn after(self, count: u32) -> Self {
        Self {
            first: self.first.offset(count as usize * self.stride),
            count: self.count - count,
            ..self
        }
    }
}

/// What a device may do with a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read it.
    Read,
    /// Write it.
    Write,
    /// Both.
    ReadWrite,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read-only",
            Self::Write => "write-only",
            Self::ReadWrite => "read-write",
        })
    }
}

/// Why a mapping could not be made or removed, in words for the console.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct MapError(pub String);

/// The address space of some devices: an IOMMU domain. A driver never gets one.
///
/// A pool's memory reaches [`Mapper::map`] only through the pool, which chooses the permission.
/// The exception is a pool of descriptors, which has every permission already.
///
/// # Safety
/// The number that `map` returns leads those devices to the pages given and to no other memory.
pub unsafe trait Mapper: Send + Sync {
    /// Makes `pages` reachable, with the largest IOMMU pages that the domain uses and that their
    /// size and alignment allow. Returns the device's address for them.
    fn map(&self, pages: &Pages, access: Access) -> Result<u64, MapError>;

    /// Removes the whole of one earlier mapping, which was `len` bytes long.
    fn unmap(&self, start: Iova, len: usize) -> Result<(), MapError>;

    /// Does what is due by the clock, such as a deferred invalidation.
    fn tick(&self) -> Result<(), MapError> {
        Ok(())
    }
}

/// Proof that a function's DMA is accounted for. Enabling bus mastering takes one.
#[derive(Debug)]
pub struct DmaPermit(PciAddress);

impl DmaPermit {
    /// Vouches for `function`.
    ///
    /// # Safety
    /// Translation is on and the function is attached to a domain, or the operator has asked by
    /// name for no protection.
    pub unsafe fn new(function: PciAddress) -> Self {
        Self(function)
    }

    /// The function that may master the bus.
    pub fn function(&self) -> PciAddress {
        self.0
    }
}
