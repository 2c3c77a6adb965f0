//! Invalidation descriptors (iommu.h, `QI_*`).

use super::Capabilities;
use crate::PAGE;
use core::ops::Range;
use ringfence_types::PciAddress;

const CONTEXT_CACHE: u64 = 1;
const IOTLB: u64 = 2;
const INTERRUPT_CACHE: u64 = 4;
const WAIT: u64 = 5;

const GLOBAL: u64 = 1 << 4;
const ONE_DOMAIN: u64 = 2 << 4;
const ONE_DEVICE: u64 = 3 << 4;
const SOME_PAGES: u64 = 3 << 4;
const DOMAIN_SHIFT: u32 = 16;
const SOURCE_SHIFT: u32 = 32;

const DRAIN_WRITES: u64 = 1 << 6;
const DRAIN_READS: u64 = 1 << 7;
const LEAVES_ONLY: u64 = 1 << 6;

const WRITE_STATUS: u64 = 1 << 5;
const STATUS_SHIFT: u32 = 32;

/// The low and the high word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Descriptor(pub(super) [u64; 2]);

/// What happened to the pages that are invalidated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PageChange {
    /// They are new, and tables above them may be too.
    Mapped,
    /// Their last-level entries were cleared.
    Unmapped,
}

impl Descriptor {
    pub(super) const ALL_CONTEXTS: Self = Self([CONTEXT_CACHE | GLOBAL, 0]);
    pub(super) const ALL_INTERRUPTS: Self = Self([INTERRUPT_CACHE, 0]);

    /// The context entry of `device`, which was cached under `domain`.
    pub(super) fn context(device: PciAddress, domain: u16) -> Self {
        let source = u64::from(device.requester_id()) << SOURCE_SHIFT;
        Self([CONTEXT_CACHE | ONE_DEVICE | u64::from(domain) << DOMAIN_SHIFT | source, 0])
    }

    pub(super) fn all_translations(capabilities: Capabilities) -> Self {
        Self::iotlb(capabilities, GLOBAL, 0, 0)
    }

    pub(super) fn domain(capabilities: Capabilities, domain: u16) -> Self {
        Self::iotlb(capabilities, ONE_DOMAIN, domain, 0)
    }

    /// The smallest aligned block that holds `pages`, or the whole domain if the unit cannot
    /// invalidate such a block.
    pub(super) fn pages(
        capabilities: Capabilities,
        domain: u16,
        pages: &Range<u64>,
        change: PageChange,
    ) -> Self {
        let (first, last) = (pages.start / PAGE, (pages.end - 1) / PAGE);
        let mask = u64::BITS - (first ^ last).leading_zeros();
        if !capabilities.invalidates_pages() || mask > capabilities.widest_mask() {
            return Self::domain(capabilities, domain);
        }
        let hint = if change == PageChange::Unmapped { LEAVES_ONLY } else { 0 };
        Self::iotlb(
            capabilities,
            SOME_PAGES,
            domain,
            ((first >> mask << mask) * PAGE) | hint | u64::from(mask),
        )
    }

    /// Draining makes the wait that follows cover DMA that was translated but is still on its way.
    fn iotlb(capabilities: Capabilities, scope: u64, domain: u16, high: u64) -> Self {
        let reads = if capabilities.drains_reads() { DRAIN_READS } else { 0 };
        let writes = if capabilities.drains_writes() { DRAIN_WRITES } else { 0 };
        Self([IOTLB | scope | reads | writes | u64::from(domain) << DOMAIN_SHIFT, high])
    }

    /// Writes `value` to `address` once all earlier descriptors are done.
    pub(super) fn wait(address: u64, value: u32) -> Self {
        Self([WAIT | WRITE_STATUS | u64::from(value) << STATUS_SHIFT, address])
    }
}
