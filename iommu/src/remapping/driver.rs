//! What the driver of one kind of IOMMU provides.
//!
//! A driver knows its ACPI table, its registers and its formats. It chooses no device address and
//! applies no policy. A *unit* is one piece of remapping hardware, of which a machine may have
//! several. Units are numbered from zero, in an order that the driver chooses.

use super::paging::PageRange;
use super::reserved::{IdentityMap, ReservedRegions};
use crate::{DmaFault, Error, Polled, Topology, UnitRegisters};
use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use ringfence_base::{Access, IommuToken};
use ringfence_types::few::SmallMap;
use ringfence_types::{PageSize, PciAddress, RangeSet};

/// One kind of IOMMU.
pub(crate) struct Driver {
    /// What its vendor calls it.
    pub(crate) name: &'static str,
    /// The signature of the ACPI table that describes it.
    pub(crate) signature: &'static str,
    /// What the firmware's set-up calls the switch for it, in quotes.
    pub(crate) firmware_setting: &'static str,
    pub(crate) parse: Parse,
}

/// Reads a whole ACPI table, of which nothing has been checked.
pub(crate) type Parse = fn(&[u8]) -> Result<Arc<dyn ParsedTable>, Error>;

/// The ACPI table that describes a machine's units.
pub(crate) trait ParsedTable: Send + Sync {
    /// Whether the table alone gives no cause to refuse the machine.
    fn is_usable(&self) -> bool;

    /// The pages of all the reserved memory that could be mapped if none of it were ours.
    fn reserved_memory(&self) -> RangeSet;

    /// The name and the registers of every unit that it lists, even of one that cannot be used.
    fn register_ranges(&self) -> Vec<(String, Range<u64>)>;

    /// The memory that firmware reserves for each function, judged against the `ram` that is ours.
    fn reserved_regions(
        &self,
        topology: &dyn Topology,
        ram: &[Range<u64>],
    ) -> SmallMap<PciAddress, ReservedRegions>;

    /// The NUMA node of each function for which the table gives one.
    fn nodes(&self, topology: &dyn Topology) -> SmallMap<PciAddress, u32>;

    /// Checks the table and every unit, and builds tables that deny every device. It writes no
    /// register, so that a machine which is refused stays as firmware left it.
    fn open(
        &self,
        token: &IommuToken,
        topology: &dyn Topology,
        ram: &[Range<u64>],
    ) -> Result<Box<dyn Units>, Error>;

    /// Turns off whatever firmware left on that would block DMA to physical addresses.
    fn disable(&self, token: &IommuToken) -> Result<(), Error>;
}

/// All the units of a machine.
pub(crate) trait Units: Send + Sync {
    fn count(&self) -> usize;

    /// The unit that the requests of `function` pass, unless it has failed.
    fn unit_of(&self, function: PciAddress) -> Option<usize>;

    /// The same for a function that is to use addresses of `bits` bits, or why it cannot.
    fn admit(&self, function: PciAddress, bits: u8) -> Result<usize, Error>;

    /// The most address bits that `unit` can translate.
    fn address_width(&self, unit: usize) -> u8;

    /// Device addresses that must never be handed out, beyond those that x86 sets aside just
    /// below 4 GiB. They include all the reserved memory that may be mapped.
    fn address_holes(&self) -> Vec<Range<u64>>;

    /// A new domain on `unit`, with no function attached. It translates at least `bits` bits, and
    /// maps `identity`.
    fn new_domain(
        &self,
        unit: usize,
        bits: u8,
        identity: &IdentityMap,
    ) -> Result<Box<dyn UnitDomain>, Error>;

    /// Puts our tables in force on every unit, without opening DMA that firmware had blocked.
    ///
    /// Until then a device could write to the tables. So once translation is on, the driver checks
    /// its own and calls `verify_domains`, and it stops all DMA if either finds a change.
    fn start(
        &mut self,
        token: &IommuToken,
        topology: &dyn Topology,
        verify_domains: &dyn Fn() -> Result<(), Error>,
    ) -> Result<(), Error>;

    /// Reports and frees up to `limit` of the faults that `unit` has recorded.
    fn take_faults(&self, unit: usize, limit: usize, report: &mut dyn FnMut(DmaFault)) -> Polled;

    /// Stops recording the blocked DMA of `source`, which reaches what it did before.
    fn mute_faults(&self, source: PciAddress) -> Result<(), Error>;

    /// The registers of every unit that answers, read without changing anything.
    fn registers(&self) -> Vec<UnitRegisters>;

    /// Denies every device all memory, for good. Every unit is tried, and the first failure is
    /// returned. It must not allocate, nor wait for a lock without a deadline.
    fn kill(&self) -> Result<(), Error>;

    /// What each unit is and serves, and how firmware left it.
    fn describe(&self) -> Vec<String>;

    /// Each guarantee that the units or their table cannot give.
    fn weaknesses(&self) -> Vec<String>;
}

/// What a domain's tables on one unit can hold.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// The bits of a device address that they translate.
    pub(crate) address_width: u8,
    pub(crate) largest_page: PageSize,
    /// The highest physical address that a mapping can lead to.
    pub(crate) last_physical: u64,
    /// Whether a device's reads see the CPU's caches even when it asks that they do not.
    pub(crate) forces_snooping: bool,
}

/// How many times a change had to ask a unit to invalidate, and to wait for it.
pub(crate) type Invalidations = u64;

/// A domain on one unit. Units differ in depth, coherence and snoop control, so a domain whose
/// functions lie behind several has page tables on each.
///
/// `map`, `clear` and `invalidate` run for every frame under `protection=strict`.
///
/// # Safety
/// Once [`Units::start`] has succeeded, a function that `attach` accepted reaches only the domain's
/// identity ranges and what `map` was given. It loses a cleared range when `invalidate` returns
/// `Ok`, and everything when `detach` does.
pub(crate) unsafe trait UnitDomain: Send + Sync {
    /// The unit's name in messages.
    fn unit_name(&self) -> String;

    fn limits(&self) -> Limits;

    /// Makes `pages` lead to `physical`, at once. After a failure some of them may be mapped.
    fn map(
        &mut self,
        pages: &PageRange,
        physical: u64,
        access: Access,
    ) -> Result<Invalidations, Error>;

    /// Clears the entries of `pages`. The unit may go on using them until they are invalidated.
    fn clear(&mut self, pages: &PageRange) -> Result<(), Error>;

    /// Ends all use of the cleared `addresses`, or with `None` of everything that was cleared.
    fn invalidate(&self, addresses: Option<&Range<u64>>) -> Result<Invalidations, Error>;

    /// Moves `function` into this domain, out of any that it was in.
    fn attach(&mut self, function: PciAddress) -> Result<Invalidations, Error>;

    /// Attaches `function` before [`Units::start`], so that its DMA is never interrupted.
    fn attach_early(&mut self, function: PciAddress) -> Result<(), Error>;

    /// Denies `function` everything, if it is in this domain.
    fn detach(&mut self, function: PciAddress) -> Result<Invalidations, Error>;

    fn is_attached(&self, function: PciAddress) -> bool;

    /// Fails if something other than the driver has written to the page tables.
    fn verify(&self) -> Result<(), Error>;

    /// What the unit cannot guarantee to a function that the box drives.
    fn weaknesses(&self) -> Vec<String>;
}
