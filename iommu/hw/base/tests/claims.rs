//! Registers have one owner, and the IOMMU has one token.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ringfence_base::{
    ClaimError, Clock, Machine, Mmio, OutOfMemory, Pages, Platform, Registers, VirtualTime,
};

const RAM_END: u64 = 0x1000;
const UNIT: u64 = 0xfed9_0000;

/// Registers at every address but those of its RAM.
struct Board;

impl Registers for Board {
    fn read(&self, _: usize, _: usize) -> u64 {
        0
    }

    fn write(&self, _: usize, _: usize, _: u64) {}
}

impl Machine for Board {
    fn clock(&self) -> Clock {
        Clock::new(VirtualTime::new(Duration::ZERO))
    }

    fn allocate(&self, len: usize, _: usize, _: Option<u32>) -> Result<Pages, OutOfMemory> {
        Err(OutOfMemory { len })
    }

    fn map_registers(&self, physical: u64, len: usize) -> Option<Mmio> {
        (physical >= RAM_END).then(|| Mmio::emulated(Arc::new(Board), len))
    }
}

fn platform() -> Platform {
    Platform::unchecked(Arc::new(Board))
}

fn outcome(claim: Result<Mmio, ClaimError>) -> String {
    claim.map_or_else(|error| error.to_string(), |_| "granted".into())
}

#[test]
fn an_overlapping_claim_names_the_first_owner_and_a_touching_one_is_granted() {
    let platform = platform();
    platform.claim("the first", 0x8010, 0x10).unwrap();
    for (start, len) in [(0x8010, 0x10), (0x800f, 2), (0x801f, 1), (0x8000, 0x1000)] {
        let second = platform.clone().claim("the first", start, len);
        assert_eq!(outcome(second), "0x8010-0x801f belongs to the first");
    }
    for start in [0x8000, 0x8020] {
        assert_eq!(outcome(platform.claim("a neighbour on its page", start, 0x10)), "granted");
    }
}

#[test]
fn a_claim_that_cannot_be_mapped_holds_nothing() {
    let platform = platform();
    for (start, len) in [(0, 0x2000), (u64::MAX, 2), (0x8000, 0)] {
        assert_eq!(platform.claim("a liar", start, len).err(), Some(ClaimError::Unmappable));
    }
    assert_eq!(outcome(platform.claim("another", RAM_END, 0x1000)), "granted");
}

#[test]
fn only_the_token_reaches_the_iommu_and_it_reaches_no_other_owners_registers() {
    let platform = platform();
    platform.reserve_for_iommu("the unit", UNIT..UNIT + 0x1000);
    assert!(outcome(platform.claim("a driver", UNIT, 4096)).ends_with("the unit"));
    // SAFETY: these are no real registers.
    assert!(outcome(unsafe { platform.share("a timer", UNIT, 4) }).ends_with("the unit"));

    let token = platform.take_iommu_token().unwrap();
    assert!(platform.clone().take_iommu_token().is_none());
    assert_eq!(outcome(token.claim("the unit", UNIT, 0x2000)), "granted");
    assert!(outcome(platform.claim("a driver", UNIT + 0x1000, 4)).ends_with("the unit"));
    platform.claim("a driver", 0x8000, 4).unwrap();
    assert!(outcome(token.claim("an inherited queue", 0x8000, 4096)).ends_with("a driver"));
}

#[test]
fn chipset_registers_overlap_each_other_and_configuration_space_but_no_bar() {
    const ECAM: u64 = 0xe000_0000;
    let platform = platform();
    // SAFETY: these are no real registers.
    let share = |owner, start| outcome(unsafe { platform.share(owner, start, 4) });
    assert_eq!([share("a timer", 0x8000), share("a watchdog", 0x8000)], ["granted"; 2]);
    assert!(outcome(platform.claim("a driver", 0x8000, 4096)).ends_with("a timer"));

    assert_eq!(share("a reset register", ECAM + 0x10_0044), "granted");
    let space = platform.claim_config_space("PCI", ECAM, (1 << 20, 4 << 20), |_| usize::MAX);
    assert_eq!(space.unwrap().size(), 4 << 20);
    assert_eq!(share("a watchdog", ECAM + 0xf_80d4), "granted");
}

#[test]
fn of_threads_that_ask_at_once_one_gets_the_registers_and_one_the_token() {
    let platform = platform();
    let ask = || (platform.claim("a thread", UNIT, 4).is_ok(), platform.take_iommu_token());
    let answers =
        thread::scope(|scope| [(); 3].map(|()| scope.spawn(ask)).map(|it| it.join().unwrap()));
    assert_eq!(answers.iter().filter(|(claimed, _)| *claimed).count(), 1);
    assert_eq!(answers.iter().filter(|(_, token)| token.is_some()).count(), 1);
}
