//! DMA memory whose type says which way it flows, and so chooses its page permission.

use crate::{Access, Iova, MapError, Mapper, Pages};
use core::marker::PhantomData;
use ringfence_types::PageSize;

/// Which way the bytes of a [`Pool`] flow.
pub trait Direction: sealed::Sealed {
    /// What the pool's own device may do.
    const ACCESS: Access;
}

mod sealed {
    /// A fourth direction could map receive buffers as readable, or frames as rings.
    pub trait Sealed {}
    /// The CPU makes no plain store to pools of this direction.
    pub trait Shareable {}

    #[cfg(not(feature = "unchecked"))]
    const _: () = {
        use super::{Descriptors, DeviceReads, DeviceWrites};
        impl Sealed for DeviceWrites {}
        impl Sealed for DeviceReads {}
        impl Sealed for Descriptors {}
        impl Shareable for DeviceWrites {}
        impl Shareable for Descriptors {}
    };

    // Release 0.1 had neither limit.
    #[cfg(feature = "unchecked")]
    const _: () = {
        impl<D: ?Sized> Sealed for D {}
        impl<D> Shareable for D {}
    };
}

/// Receive buffers.
pub enum DeviceWrites {}
/// Transmit buffers.
pub enum DeviceReads {}
/// Rings, which both sides read and write.
pub enum Descriptors {}

impl Direction for DeviceWrites {
    const ACCESS: Access = Access::Write;
}
impl Direction for DeviceReads {
    const ACCESS: Access = Access::Read;
}
impl Direction for Descriptors {
    const ACCESS: Access = Access::ReadWrite;
}

/// Whole pages that hold nothing but frames or descriptors.
///
/// A clone shares the memory. A transmit pool has no clones and no parts, since the CPU fills it
/// with plain stores, which two threads must not make at once.
pub struct Pool<D> {
    pub(crate) pages: Pages,
    direction: PhantomData<D>,
}

impl<D: sealed::Shareable> Clone for Pool<D> {
    fn clone(&self) -> Self {
        Self { pages: self.pages.part(0, self.pages.size()), direction: PhantomData }
    }
}

impl<D: Direction> Pool<D> {
    /// Dedicates freshly allocated, and so zeroed, `pages` to DMA. They could have been mapped
    /// already, with any permission, so the image uses [`Platform::pool`](crate::Platform::pool).
    #[cfg(feature = "unchecked")]
    pub fn new(pages: Pages) -> Self {
        Self::dedicate(pages)
    }

    pub(crate) fn dedicate(pages: Pages) -> Self {
        let page = PageSize::Size4K.bytes();
        assert!(
            pages.range(0, 0).addr().get().is_multiple_of(page)
                && pages.size().is_multiple_of(page),
            "a pool is whole pages"
        );
        Self { pages, direction: PhantomData }
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.pages.size()
    }

    /// The `len` bytes at `offset`, both multiples of 4 KiB, as a pool of their own.
    pub fn part(&self, offset: usize, len: usize) -> Self
    where
        D: sealed::Shareable,
    {
        Self::dedicate(self.pages.part(offset, len))
    }

    /// Lets the devices of `domain` use the pool in its direction.
    pub fn grant(&self, domain: &dyn Mapper) -> Result<Iova, MapError> {
        domain.map(&self.pages, D::ACCESS).map(Iova)
    }
}

impl Pool<DeviceWrites> {
    /// Lets the devices of `peer` read what was received, to send it without a copy.
    pub fn lend(&self, peer: &dyn Mapper) -> Result<Iova, MapError> {
        peer.map(&self.pages, Access::Read).map(Iova)
    }

    /// Word and byte access, for answers that are not frames. Every access through it is volatile.
    #[doc(hidden)]
    pub fn view(&self) -> Answers<'_> {
        Answers(&self.pages)
    }
}

/// What a device has written to a pool. Unlike [`Pages`], it cannot be mapped with another permission.
pub struct Answers<'a>(&'a Pages);

impl Answers<'_> {
    /// Reads one word, once.
    pub fn read32(&self, offset: usize) -> u32 {
        self.0.read32(offset)
    }

    /// Copies bytes out.
    pub fn read_bytes(&self, offset: usize, into: &mut [u8]) {
        self.0.read_bytes(offset, into);
    }

    /// Zeroes whole words, so that an earlier answer cannot pass for one that the device never wrote.
    pub fn clear(&self, range: core::ops::Range<usize>) {
        range.step_by(size_of::<u64>()).for_each(|offset| self.0.write64(offset, 0));
    }
}

impl Pool<Descriptors> {
    /// Word access, for ring layouts that have no type of their own here.
    pub fn memory(&self) -> &Pages {
        &self.pages
    }

    /// Its physical address, as a device would name it if nothing translated. It grants nothing,
    /// and is for showing that the IOMMU blocks such a request.
    #[doc(hidden)]
    pub fn ungranted_address(&self) -> Iova {
        Iova(self.pages.physical())
    }

    /// The start of its first `len` bytes, for crates that hold a descriptor format. They stay
    /// valid for as long as any clone of the pool lives, and every access to them must be volatile
    /// or assembly.
    #[doc(hidden)]
    pub fn as_ptr(&self, len: usize) -> core::ptr::NonNull<u8> {
        self.pages.range(0, len)
    }
}
