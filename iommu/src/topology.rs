//! What the IOMMU needs to know of the PCI buses.

use alloc::vec::Vec;
use core::ops::RangeInclusive;
use ringfence_types::PciAddress;

/// What a scan of the PCI buses found.
pub trait Topology {
    /// Every function that exists, bridges included.
    fn functions(&self) -> Vec<PciAddress>;

    /// The secondary to the subordinate bus of `bridge`. `None` if it is absent or no bridge.
    fn buses_behind(&self, bridge: PciAddress) -> Option<RangeInclusive<u8>>;
}
