//! Finding functions, and the addresses that they take.

use ringfence_drivers::pci::{Bus, EcamRegion};

use crate::fake::*;

#[test]
fn functions_are_found_behind_switches_and_on_every_root_bus_and_segment() {
    let fake = Fake::new();
    fake.add("00:01.0", Space::bridge(ROOT_PORT, 1, 4));
    fake.add("01:00.0", Space::bridge(UPSTREAM_PORT, 2, 4));
    fake.add("02:08.0", Space::bridge(DOWNSTREAM_PORT, 4, 4));
    fake.add("04:00.0", Space::x520().multifunction());
    fake.add("04:00.3", Space::x520());
    fake.add("80:02.0", Space::bridge(ROOT_PORT, 0x81, 0x81));
    fake.add("81:00.0", Space::x520());
    fake.add("0001:ff:1f.0", Space::x520());
    let all = "00:01.0 01:00.0 02:08.0 04:00.0 04:00.3 80:02.0 81:00.0 0001:ff:1f.0";
    assert_eq!(fake.found().join(" "), all);
    let above: Vec<_> = fake.function("04:00.3").bridges().map(|it| it.address()).collect();
    assert_eq!(above, ["02:08.0", "01:00.0", "00:01.0"].map(address));
    assert_eq!(fake.function("01:00.0").buses(), Some(2..=4));
}

#[test]
fn echoes_of_a_device_are_not_functions_unless_ari_is_on() {
    let (fake, root_port) = Fake::with_card(&Space::x520());
    fake.add("01:00.1", Space::x520());
    fake.add("01:01.0", Space::x520());
    assert_eq!(fake.found(), ["00:01.0", "01:00.0"]);
    root_port.set(EXPRESS + 0x28, 1 << 5);
    assert_eq!(fake.found(), ["00:01.0", "01:00.0", "01:00.1", "01:01.0"]);
}

#[test]
fn a_card_that_poses_as_a_bridge_cannot_claim_another_slots_bus() {
    for (secondary, subordinate) in [(2, 2), (0, 0xff), (1, 1), (3, 2)] {
        let (fake, _) = Fake::with_card(&Space::bridge(UPSTREAM_PORT, secondary, subordinate));
        fake.add("00:02.0", Space::bridge(ROOT_PORT, 2, 2));
        fake.add("02:00.0", Space::x520());
        assert_eq!(fake.function("01:00.0").buses(), None);
        let above: Vec<_> = fake.function("02:00.0").bridges().map(|it| it.address()).collect();
        assert_eq!(above, [address("00:02.0")]);
    }
}

#[test]
fn capability_lists_that_loop_or_run_off_the_end_are_cut_short() {
    const ATS: u32 = 0x000f;
    let looping = Space::x520().set(EXPRESS, 0x0002_4010).set(EXTENDED, 0x100 << 20 | 0x0b);
    let at_the_end = Space::x520().set(EXTENDED, 0xffc << 20 | 0x0b).set(0xffc, ATS);
    let into_the_header = Space::x520().set(0x34, 0x05);
    for card in [looping, at_the_end, into_the_header] {
        assert_eq!(Fake::with_card(&card).0.function("01:00.0").confine(), Ok(vec![]));
    }
}

#[test]
fn a_region_that_cannot_be_mapped_is_skipped() {
    let (fake, _) = Fake::with_card(&Space::x520());
    let region = |base, buses| EcamRegion { segment: 0, base, buses };
    let (first, last) = (9, 3);
    let regions = [
        region(0, 0..=0xff),
        region(u64::MAX << 20, 0..=0xff),
        region(ECAM + 4, 0..=1),
        region(ECAM, first..=last),
        region(ECAM, 0..=1),
        region(ECAM, 0..=1),
    ];
    assert_eq!(Bus::enumerate(&fake.platform(), &regions).functions().len(), 2);
}

#[test]
fn a_region_that_claims_too_many_buses_is_cut_down_and_kept() {
    let regions = [EcamRegion { segment: 0, base: 0xf800_0000, buses: 0..=0xff }];
    let fake = Fake::new();
    fake.registers.set(0, u32::MAX);
    let windows = Bus::enumerate(&fake.platform(), &regions).windows();
    assert_eq!((windows.len(), &windows[0]), (1, &(0xf800_0000..0xfc00_0000)));
}

#[test]
fn windows_hold_what_root_buses_decode_and_nothing_that_a_card_claims() {
    let (fake, root_port) = Fake::with_card(&Space::x520().set(BAR0, 0x1000_0000));
    root_port.set(0x24, 0x0ff1_0001).set(0x28, 0x38).set(0x2c, 0x38);
    fake.add("00:1f.0", Space::x520().set(BAR0, 0x9100_0000).set(BAR0 + 4, 0xc001));
    let windows = fake.scan().windows();
    assert_eq!(windows[..2], [0x9000_0000..0x9200_0000, 0x38_0000_0000..0x38_1000_0000]);
    assert_eq!((windows[2].start, windows.len()), (ECAM, 4));
}
