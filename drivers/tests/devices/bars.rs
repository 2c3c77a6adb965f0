//! BARs that cover what is not their own. A card on a root bus has no bridge to bound it.

use ringfence_base::Platform;
use ringfence_drivers::nic::Nic;
use ringfence_drivers::pci::{Bus, EcamRegion};

use crate::fake::*;

const LIAR: &str = "00:05.0";
const HONEST: &str = "00:06.0";
const FREE: u32 = 0xa000_0000;
const MIB: u32 = 1 << 20;

fn card_at(start: u32) -> Space {
    Space::x520().set(BAR0, start | 0b100)
}

/// Opens a port, and gives the reason if it is refused.
fn open(bus: &Bus, at: &str) -> Result<(), String> {
    let endpoint = bus.endpoint(bus.function(address(at)).unwrap());
    Nic::open(endpoint, SETTINGS).map(drop).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(bus: &Bus, at: &str, words: &str) {
    let reason = open(bus, at).expect_err("the port is refused");
    assert!(reason.contains(words), "{reason}");
}

#[test]
fn a_bar_over_the_machines_own_registers_is_refused_with_their_name_and_never_mapped() {
    for (start, owner) in [
        (0xfed8_0000, "the IOMMU"),
        (0xfbf8_0000, "the IOMMU"),
        (0xfec0_0000, "the I/O APIC"),
        (0xfee0_0000, "the local APIC"),
        (0xfee8_0000, "the local APIC"),
        (0xfed0_0000, "the chipset"),
        (0xc000_0000, "the framebuffer"),
        (ECAM + (1 << 27), "PCI configuration space"),
    ] {
        let fake = Fake::new();
        fake.add(LIAR, card_at(start as u32).set(BAR0 + 4, (start >> 32) as u32));
        let platform = fake.platform();
        platform.reserve_for_iommu("the IOMMU", 0xfed9_0000..0xfed9_1000);
        platform.reserve_for_iommu("the IOMMU", 0xfbff_c000..0xfbff_d000);
        platform.reserve_shared("the framebuffer", 0xc000_0000..0xc030_0000);
        assert_refused(&Fake::scan_on(&platform), LIAR, &format!("registers of {owner};"));
        assert!(fake.mapped.lock().unwrap().is_empty());
    }
}

#[test]
fn a_bar_over_a_slot_is_refused_and_the_card_there_is_not_in_either_order() {
    for liar_first in [true, false] {
        let (fake, _) = Fake::with_card(&Space::x520());
        fake.add(LIAR, card_at(WINDOW));
        let bus = fake.scan();
        if liar_first {
            assert_refused(&bus, LIAR, "the devices behind bridge 00:01.0");
        }
        assert_eq!(open(&bus, "01:00.0"), Ok(()));
        assert_refused(&bus, LIAR, "BAR 0 of 01:00.0");
        assert_eq!(*fake.mapped.lock().unwrap(), [WINDOW.into()]);
    }
}

#[test]
fn a_neighbour_is_not_blamed_for_a_bar_that_is_false_on_other_evidence() {
    // Each covers the honest card too: one reaches into a slot, and one has a size that no BAR can have.
    let over_a_slot = card_at(FREE).fix(BAR0, 8 * MIB - 1);
    let of_3_mib = card_at(FREE + MIB).fix(BAR0, 3 * MIB - 1);
    for liar in [over_a_slot, of_3_mib] {
        let fake = Fake::new();
        let slot = FREE + 7 * MIB;
        fake.add("00:01.0", Space::bridge(ROOT_PORT, 1, 1).set(0x20, slot | slot >> 16));
        fake.add(LIAR, liar);
        fake.add(HONEST, card_at(FREE + MIB));
        let bus = fake.scan();
        assert_refused(&bus, LIAR, "BAR 0 claims");
        assert_eq!(open(&bus, HONEST), Ok(()));
    }
}

#[test]
fn two_bars_that_overlap_with_nothing_to_tell_them_apart_are_both_refused() {
    let (same, around) = (card_at(FREE + MIB), card_at(FREE).fix(BAR0, 2 * MIB - 1));
    for liar in [same, around] {
        let fake = Fake::new();
        fake.add(LIAR, liar);
        fake.add(HONEST, card_at(FREE + MIB));
        let bus = fake.scan();
        assert_refused(&bus, LIAR, "which 00:06.0 claims too");
        assert_refused(&bus, HONEST, "which 00:05.0 claims too");
        assert!(fake.mapped.lock().unwrap().is_empty());
    }
}

#[test]
fn a_bar_within_a_device_that_has_no_driver_is_refused_and_that_device_is_left_as_it_was() {
    let fake = Fake::new();
    let graphics = Space::endpoint(0x1234, 0x1111).set(BAR0, FREE).fix(BAR0, 16 * MIB - 1);
    fake.add("00:02.0", graphics.clone());
    fake.add(LIAR, card_at(FREE + 8 * MIB));
    fake.add(HONEST, card_at(FREE + 16 * MIB));
    let platform = fake.platform();
    platform.reserve_shared("the framebuffer", FREE.into()..(FREE + MIB).into());
    let bus = Fake::scan_on(&platform);
    assert_refused(&bus, LIAR, "which 00:02.0 claims too");
    assert_eq!(open(&bus, HONEST), Ok(()));
    assert_eq!((graphics.get(BAR0), graphics.get(COMMAND) & MEMORY), (FREE, MEMORY));
}

#[test]
fn a_port_cannot_take_the_registers_of_its_cards_other_port() {
    let (fake, _) = Fake::with_card(&Space::x520().multifunction());
    fake.add("01:00.1", Space::x520());
    assert_refused(&fake.scan(), "01:00.1", "which 01:00.0 claims too");
}

#[test]
fn a_port_that_is_opened_again_gets_the_same_registers() {
    let (fake, _) = Fake::with_card(&Space::x520());
    let bus = fake.scan();
    assert_eq!([open(&bus, "01:00.0"), open(&bus, "01:00.0")], [Ok(()), Ok(())]);
    assert_eq!(fake.mapped.lock().unwrap().len(), 1);
}

#[test]
fn a_second_scan_gets_no_configuration_space() {
    let platform = Fake::with_card(&Space::x520()).0.platform();
    let found = [(); 2].map(|()| Fake::scan_on(&platform).functions().len());
    assert_eq!(found, [2, 0]);
}

/// The bytes of configuration space that a table of 256 buses comes to.
fn configuration_space(platform: &Platform) -> u64 {
    Bus::enumerate(platform, &[EcamRegion { segment: 0, base: ECAM, buses: 0..=0xff }]);
    let is_claimed = |at: &u64| platform.check_unclaimed(&(*at..at + 1)).is_err();
    (ECAM..).step_by(MIB as usize).take_while(is_claimed).count() as u64 * u64::from(MIB)
}

#[test]
fn an_overstated_table_gives_way_to_a_bridges_window_but_not_over_a_bus_in_use() {
    for (window_at_bus, buses) in [(64, 64), (3, 256)] {
        let fake = Fake::new();
        let window = (window_at_bus * MIB) | (window_at_bus * MIB) >> 16 | 0x1_0001;
        let high = (ECAM >> 32) as u32;
        let bridge = Space::bridge(ROOT_PORT, 1, 3).set(0x24, window);
        fake.add("00:01.0", bridge.set(0x28, high).set(0x2c, high));
        assert_eq!(configuration_space(&fake.platform()), buses * u64::from(MIB));
    }
}

#[test]
fn an_overstated_table_gives_way_to_the_iommu() {
    let platform = Fake::with_card(&Space::x520()).0.platform();
    let unit = ECAM + (200 << 20) + 0xc000;
    platform.reserve_for_iommu("the IOMMU", unit..unit + 0x1000);
    assert_eq!(configuration_space(&platform), 200 << 20);
}
