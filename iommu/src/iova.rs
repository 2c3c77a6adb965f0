//! Choosing device addresses.
//!
//! Domains claim blocks from one space for the machine, from the top down. So an address that
//! strays from one domain to another faults, and on a small machine so does any physical address.
//! A block serves one page size for ever, so that no table ever has to make way for a large page.

use crate::ranges::{Block, RangeSet};
use crate::{Error, FOUR_GIB, PAGE};
use alloc::sync::Arc;
use core::ops::Range;
use ringfence_types::PageSize;
use spin::Mutex;

const MEBIBYTE: u64 = 1 << 20;
/// The least that a domain claims: what one last-level table covers.
const SMALLEST_CLAIM: u64 = PageSize::Size2M.bytes() as u64;
/// The top of the first 4 GiB, where the interrupt window, I/O APICs, HPET and flash are.
const CHIPSET: Range<u64> = FOUR_GIB - 32 * MEBIBYTE..FOUR_GIB;
/// Small pages that stay unused, so that an address rests a while before it is handed out again.
const RESTING: u64 = 64 * PAGE;
/// Large pages that overflow the first 4 GiB go below this width, which nearly all units have.
const OVERFLOW_BITS: u8 = 39;

/// The device addresses of a machine.
pub(crate) struct AddressSpace {
    usable: RangeSet,
    unclaimed: Mutex<RangeSet>,
    bits: u8,
}

impl AddressSpace {
    /// Addresses at the top of `bits` bits, clear of `avoid`.
    pub(crate) fn new(bits: u8, avoid: impl Iterator<Item = Range<u64>>) -> Arc<Self> {
        let mut usable = RangeSet::default();
        usable.insert(SMALLEST_CLAIM..u64::MAX);
        avoid.chain([CHIPSET]).for_each(|range| usable.remove(&range));
        Arc::new(Self { unclaimed: Mutex::new(usable.clone()), usable, bits })
    }
}

/// The blocks of one page size that a domain has claimed.
#[derive(Default)]
struct Arena {
    free: RangeSet,
    free_bytes: u64,
    /// The last address handed out. The search goes on below it, and wraps.
    cursor: u64,
}

/// The device addresses of one domain.
pub(crate) struct Addresses {
    space: Arc<AddressSpace>,
    /// What this domain has not claimed, whether or not another has.
    unclaimed: RangeSet,
    window: Range<u64>,
    overflow: Range<u64>,
    arenas: [Arena; 3],
}

impl Addresses {
    /// For a domain whose units translate `width` bits.
    pub(crate) fn new(space: &Arc<AddressSpace>, width: u8) -> Self {
        let end = 1 << space.bits;
        let (window, overflow) = match end {
            FOUR_GIB => (0..end, end..1 << width.min(OVERFLOW_BITS)),
            _ => (end / 2..end, 0..0),
        };
        let unclaimed = space.usable.clone();
        Self { space: space.clone(), unclaimed, window, overflow, arenas: Default::default() }
    }

    /// Whether `address` had to go outside the width that was asked for.
    pub(crate) fn overflowed(&self, address: u64) -> bool {
        self.overflow.contains(&address)
    }

    /// An address for `len` bytes that differs from their `physical` one.
    pub(crate) fn take(&mut self, len: u64, size: PageSize, physical: u64) -> Result<u64, Error> {
        let want = Block { len, align: size.bytes() as u64, unlike: physical };
        if size == PageSize::Size4K && self.arenas[size as usize].free_bytes < len + RESTING {
            self.claim(want, size);
        }
        let start = self.take_claimed(want, size).or_else(|| {
            self.claim(want, size);
            self.take_claimed(want, size)
        });
        start.ok_or(Error::OutOfAddresses { len })
    }

    /// Frees addresses that no unit has cached.
    pub(crate) fn give_back(&mut self, addresses: Range<u64>, size: PageSize) {
        let arena = &mut self.arenas[size as usize];
        arena.free_bytes += addresses.end - addresses.start;
        arena.free.insert(addresses);
    }

    fn take_claimed(&mut self, want: Block, size: PageSize) -> Option<u64> {
        let arena = &mut self.arenas[size as usize];
        let below = |end| arena.free.highest(&(0..end), want);
        let start = below(arena.cursor).or_else(|| below(u64::MAX))?;
        arena.free.remove(&(start..start + want.len));
        arena.free_bytes -= want.len;
        arena.cursor = start;
        Some(start)
    }

    /// Adds a block with room for `want` to an arena, if there is one.
    fn claim(&mut self, want: Block, size: PageSize) {
        let align = want.align.max(SMALLEST_CLAIM);
        let block = Block { len: want.len.next_multiple_of(align), align, ..want };
        let mut by_anyone = self.space.unclaimed.lock();
        let overflow = if size == PageSize::Size1G { &self.overflow } else { &(0..0) };
        let start = by_anyone
            .highest(&self.window, block)
            .or_else(|| by_anyone.highest(overflow, block))
            .or_else(|| self.unclaimed.highest(&self.window, block));
        if let Some(claimed) = start.map(|start| start..start + block.len) {
            by_anyone.remove(&claimed);
            drop(by_anyone);
            self.unclaimed.remove(&claimed);
            self.give_back(claimed, size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec::Vec;

    const LARGE: u64 = 2 * MEBIBYTE;
    const HUGE: u64 = 1 << 30;

    fn space(bits: u8, avoid: Range<u64>) -> Arc<AddressSpace> {
        AddressSpace::new(bits, [avoid].into_iter())
    }

    #[test]
    fn domains_share_addresses_only_when_none_are_left() {
        let space = space(32, 3 * LARGE + PAGE..CHIPSET.start);
        let [mut one, mut other] = [(); 2].map(|()| Addresses::new(&space, 39));
        let take = |domain: &mut Addresses| domain.take(LARGE, PageSize::Size2M, 0);
        assert_eq!(take(&mut one), Ok(2 * LARGE));
        assert_eq!(take(&mut other), Ok(LARGE));
        assert_eq!(take(&mut one), Ok(LARGE));
        assert_eq!(take(&mut one), Err(Error::OutOfAddresses { len: LARGE }));
    }

    #[test]
    fn an_address_is_never_the_physical_one() {
        let mut domain = Addresses::new(&space(32, 0..0), 39);
        let highest = CHIPSET.start - LARGE;
        assert_eq!(domain.take(LARGE, PageSize::Size2M, highest), Ok(highest - LARGE));
        domain.give_back(highest - LARGE..highest, PageSize::Size2M);
        assert_eq!(domain.take(LARGE, PageSize::Size2M, highest - LARGE), Ok(highest));
    }

    #[test]
    fn gigabyte_pages_overflow_the_first_four() {
        let mut domain = Addresses::new(&space(32, 0..0), 48);
        let starts = [(); 3].map(|()| domain.take(HUGE, PageSize::Size1G, 0).unwrap());
        assert_eq!(starts, [2 * HUGE, HUGE, 511 * HUGE]);
        assert_eq!(starts.map(|start| domain.overflowed(start)), [false, false, true]);
    }

    #[test]
    fn wide_addresses_are_at_the_top_of_their_width() {
        for bits in [39, 48] {
            let mut domain = Addresses::new(&space(bits, 0..0), 48);
            assert_eq!(domain.take(PAGE, PageSize::Size4K, 0), Ok((1 << bits) - PAGE));
        }
    }

    #[test]
    fn single_pages_rotate_through_one_block() {
        let mut domain = Addresses::new(&space(32, 0..0), 39);
        let mut cycle = || {
            let start = domain.take(PAGE, PageSize::Size4K, 0).unwrap();
            domain.give_back(start..start + PAGE, PageSize::Size4K);
            start
        };
        let seen: Vec<u64> = (0..2000).map(|_| cycle()).collect();
        assert!(seen.windows(2).all(|pair| pair[0] != pair[1]));
        assert!(seen.iter().all(|start| *start >= CHIPSET.start - LARGE));
    }
}
