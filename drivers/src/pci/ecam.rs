//! Claiming configuration space, of which firmware may state more than the chipset decodes.

use super::bar::FIXED_REGISTERS;
use super::{Function, header};
use core::ops::{Range, RangeInclusive};
use ringfence_base::{ClaimError, Mmio, Platform};
use ringfence_types::PciAddress;

const FUNCTIONS_PER_BUS: usize = 256;
const BUS_SPACE: usize = header::SPACE * FUNCTIONS_PER_BUS;

/// One entry of the ACPI MCFG table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EcamRegion {
    /// The segment group.
    pub segment: u16,
    /// Where bus 0 would be, even if `buses` starts later.
    pub base: u64,
    /// The buses that it decodes.
    pub buses: RangeInclusive<u8>,
}

impl EcamRegion {
    /// Claims as many of the buses as can be real, and returns them with their addresses and their
    /// registers. Overstated tables are known (Linux 6.12, arch/x86/pci/mmconfig-shared.c).
    pub(super) fn claim(
        &self,
        platform: &Platform,
    ) -> Result<(Self, Range<u64>, Mmio), ClaimError> {
        let first = *self.buses.start();
        let halves = core::iter::successors(Some(*self.buses.end()), |&last| {
            (last > first).then(|| first + (last - first) / 2)
        });
        let mut ranges = halves.filter_map(|last| self.range(last));
        let range = ranges.find(|range| !range.contains(&FIXED_REGISTERS.start));
        let range = range.ok_or(ClaimError::Unmappable)?;
        let space = platform.claim_config_space(
            "PCI configuration space",
            range.start,
            (BUS_SPACE, (range.end - range.start) as usize),
            |first_bus| self.buses_below_windows(first_bus, &range) * BUS_SPACE,
        )?;
        let last = first + (space.size() / BUS_SPACE - 1) as u8;
        let range = range.start..range.start + space.size() as u64;
        Ok((Self { buses: first..=last, ..*self }, range, space))
    }

    fn range(&self, last: u8) -> Option<Range<u64>> {
        let bus = |number: u64| self.base.checked_add(number * BUS_SPACE as u64);
        let range = bus((*self.buses.start()).into())?..bus(u64::from(last) + 1)?;
        (!range.is_empty() && self.base.is_multiple_of(BUS_SPACE as u64)).then_some(range)
    }

    /// How many buses lie below the first bridge window that firmware put within `range`. Without
    /// this cut, the cards behind that bridge would be refused for covering configuration space.
    /// A window counts only beyond every bus that a bridge leads to, so that a false one cannot
    /// hide those buses and take their registers.
    fn buses_below_windows(&self, first_bus: &Mmio, range: &Range<u64>) -> usize {
        let first = *self.buses.start();
        let probe = |index: usize| {
            let id = u16::from(first) << 8 | index as u16;
            let config = first_bus.window(index * header::SPACE, header::SPACE)?;
            let address = PciAddress::from_requester_id(self.segment, id);
            Function::probe(address, config, true, None, |_| true)
        };
        let functions: alloc::vec::Vec<_> = (0..FUNCTIONS_PER_BUS).filter_map(probe).collect();
        let last_used =
            functions.iter().filter_map(Function::buses).map(|buses| *buses.end()).max();
        let used = usize::from(last_used.unwrap_or(first).saturating_sub(first)) + 1;
        let buses_below = |address: u64| (address - range.start) as usize / BUS_SPACE;
        let starts = functions.iter().flat_map(Function::windows).map(|window| window.start);
        let cuts = starts.filter(|start| range.contains(start)).map(buses_below);
        cuts.filter(|&buses| buses >= used).min().unwrap_or(buses_below(range.end))
    }
}
