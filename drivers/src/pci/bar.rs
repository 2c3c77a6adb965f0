//! Deciding whether a BAR tells the truth, before its registers are mapped.
//!
//! A BAR that lies would turn its driver's writes on another device, or on the IOMMU. It is checked
//! against what is believed: the bridges' windows, and the claims of the [`Platform`].

use super::header;
use super::{Function, PciError};
use alloc::format;
use alloc::string::String;
use core::ops::Range;
use ringfence_base::{ClaimError, Mmio, Platform};

/// The largest BAR that is mapped. The cards that we drive need at most 4 MiB.
const LARGEST_BAR: u64 = 64 << 20;
/// The interrupt controllers, the chipset's fixed registers and the firmware's flash lie here,
/// whether or not a table lists them.
pub(super) const FIXED_REGISTERS: Range<u64> = 0xfec0_0000..1 << 32;

/// What a memory BAR says of itself.
struct Bar<'a> {
    function: &'a Function,
    index: usize,
    start: u64,
    len: u64,
}

/// Maps BAR `index` of `function`, which must have at least `needed` bytes. `peers` are the
/// functions that its nearest bridge cannot tell from it, itself included.
pub(super) fn map(
    platform: &Platform,
    function: &Function,
    peers: &[Function],
    index: usize,
    needed: usize,
) -> Result<Mmio, PciError> {
    let start = function.bar_addresses().find(|bar| bar.0 == index).map(|bar| bar.1);
    let start = start.ok_or(PciError::Unassigned(index))?;
    let registers = function.mapped_bar(index).try_call_once(|| {
        let bar = Bar::measure(function, index, start);
        if !(needed as u64..=LARGEST_BAR).contains(&bar.len) {
            return Err(bar.impossible());
        }
        bar.check(platform, peers)?;
        bar.check_against_peers(platform, peers)?;
        let owner = format!("BAR {index} of {}", function.address());
        platform.claim(&owner, start, bar.len as usize).map_err(|error| bar.refused(error))
    })?;
    let len = registers.size() as u64;
    (registers.size() >= needed).then(|| registers.clone()).ok_or(PciError::BadBar {
        index,
        start,
        len,
    })
}

impl<'a> Bar<'a> {
    /// Sizes the BAR, for which the function stops decoding for a moment. The low half alone sizes
    /// every BAR that is small enough to be mapped, and a larger one reads as 4 GiB.
    fn measure(function: &'a Function, index: usize, start: u64) -> Self {
        let (config, register) = (function.config(), header::bar(index));
        let decoding = config.read16(header::COMMAND) & header::COMMAND_MEMORY;
        function.update16(header::COMMAND, header::COMMAND_MEMORY, 0);
        config.write32(register, u32::MAX);
        let writable = config.read32(register) & !(header::BAR_FLAGS as u32);
        config.write32(register, function.assigned_bar(index));
        function.update16(header::COMMAND, 0, decoding);
        Self { function, index, start, len: u64::from(!writable) + 1 }
    }

    fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.len)
    }

    /// Fails if something that is believed shows the BAR to be false.
    fn check(&self, platform: &Platform, peers: &[Function]) -> Result<(), PciError> {
        let range = self.range();
        let holds = |window: Range<u64>| window.start <= range.start && range.end <= window.end;
        let is_routed = self.function.bridges().all(|bridge| bridge.windows().any(holds));
        if !(is_routed && self.len.is_power_of_two() && self.start.is_multiple_of(self.len)) {
            return Err(self.impossible());
        }
        platform.check_unclaimed(&range).map_err(|error| self.refused(error))?;
        if overlap(&range, &FIXED_REGISTERS) {
            return Err(self.taken_by("the chipset".into()));
        }
        match peers.iter().find(|peer| peer.windows().any(|window| overlap(&range, &window))) {
            Some(bridge) => {
                Err(self.taken_by(format!("the devices behind bridge {}", bridge.address())))
            }
            None => Ok(()),
        }
    }

    /// Fails if a peer's BAR overlaps this one and nothing shows the peer to be the liar. Letting
    /// the first to ask have the registers would give them to the liar half of the time.
    fn check_against_peers(&self, platform: &Platform, peers: &[Function]) -> Result<(), PciError> {
        let range = self.range();
        for peer in peers.iter().filter(|peer| peer.address() != self.function.address()) {
            for (index, start) in peer.bar_addresses() {
                // A true BAR is no larger than its alignment, so most need not be sized.
                let at_most = start..start.saturating_add(1 << start.trailing_zeros());
                if !overlap(&range, &at_most) {
                    continue;
                }
                let len = match peer.mapped_bar(index).get() {
                    Some(registers) => registers.size() as u64,
                    // Firmware may use these at any moment, so they never stop decoding.
                    None if peer.belongs_to_firmware() => 1,
                    None => Bar::measure(peer, index, start).len,
                };
                let other = Bar { function: peer, index, start, len };
                if overlap(&range, &other.range()) && other.check(platform, peers).is_ok() {
                    let Self { index, start, len, .. } = *self;
                    return Err(PciError::BarsOverlap { index, start, len, other: peer.address() });
                }
            }
        }
        Ok(())
    }

    fn impossible(&self) -> PciError {
        PciError::BadBar { index: self.index, start: self.start, len: self.len }
    }

    fn taken_by(&self, owner: String) -> PciError {
        PciError::BarTaken { index: self.index, start: self.start, len: self.len, owner }
    }

    fn refused(&self, error: ClaimError) -> PciError {
        match error {
            ClaimError::Taken { owner, .. } => self.taken_by(owner),
            _ => self.impossible(),
        }
    }
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}
