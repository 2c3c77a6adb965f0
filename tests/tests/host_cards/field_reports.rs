//! Situations in which other products' users lost frames or links.

use std::collections::BTreeSet;

use ringfence_model::{Fault, Module, ModuleKind};

use crate::links::card_with;
use crate::*;

const SOURCE: [u8; 6] = [2, 0, 0, 0, 0, 1];
const PAUSE_FOR_LONG: [u8; 6] = [0x88, 0x08, 0x00, 0x01, 0xff, 0xff];

fn to_reserved(last: u8, rest: &[u8]) -> Vec<u8> {
    frames::with_header(&[&[0x01, 0x80, 0xc2, 0, 0, last], &SOURCE, rest].concat(), 1, 60)
}

/// A frame of the flow that comes from 10.0.`flow`.1.
fn of_flow(flow: u8, number: u64) -> Vec<u8> {
    let mut frame = frames::udp(1000, 2000, number, 100);
    frame[28] = flow;
    frame
}

fn recording() -> Card {
    Card::new(CardConfig { record: true, ..CardConfig::default() })
}

/// The values written to a register of port 0.
fn writes(rig: &Rig, offset: u32) -> Vec<u32> {
    let port = rig.port(0);
    port.register_writes().iter().filter(|it| it.offset == offset).map(|it| it.value).collect()
}

#[test]
fn lldp_lacp_and_every_other_reserved_address_pass() {
    let reserved = (0..=0xf).map(|last| to_reserved(last, &[0x88, 0xcc]));
    let other_mac_control = to_reserved(1, &[0x88, 0x08, 0x00, 0x02]);
    let frames: Vec<_> = reserved.chain([other_mac_control]).collect();
    for variant in VARIANTS {
        assert_carries(&mut forwarding(card(variant), ""), 0, &frames);
    }
}

#[test]
fn vlan_tags_are_not_stripped() {
    let tags = [0, 1, 0x1064, 0xe00a, 4095].map(u16::to_be_bytes);
    let tagged = |[high, low]: [u8; 2]| {
        frames::with_header(
            &[&SOURCE[..], &SOURCE, &[0x81, 0, high, low, 0x88, 0xb5]].concat(),
            1,
            64,
        )
    };
    assert_carries(&mut forwarding(card(Variant::I82599), ""), 0, &tags.map(tagged));
}

#[test]
fn jumbo_frames_arrive_and_longer_ones_are_counted_as_oversize() {
    for variant in VARIANTS {
        let mut rig = forwarding(card(variant), "");
        let fitting = frames::sweep([1515, 9000, frames::LONGEST], 1);
        let tagged = frames::with_header(&frames::awkward()[0][..18], 1, frames::LONGEST + 1);
        let too_long =
            [frames::numbered(1, frames::LONGEST + 1), frames::numbered(2, 15_000), tagged];
        assert_eq!(rig.carry(0, 1, &[&too_long[..], &fitting].concat()), fitting);
        assert_eq!(rig.drops(0, "oversize"), 3);
    }
}

#[test]
fn third_party_optics_work_on_every_port_and_are_named() {
    let optics = Module::third_party(ModuleKind::LongReach, "ACME OPTICS");
    let mut rig = forwarding(card_with(Some(optics)), "");
    assert_forwards(&mut rig);
    assert_logged(&rig, "port 01:00.0: module: ACME OPTICS ");
    assert_logged(&rig, "port 01:00.1: module: ACME OPTICS ");
}

#[test]
fn a_link_that_is_down_at_boot_comes_up_minutes_later_with_no_help() {
    for variant in VARIANTS {
        let mut card = card(variant);
        card.port(0).set_cable(false);
        let mut rig = Rig::with_cards([card], "");
        rig.run_for(SECOND);
        assert_logged(&rig, "ready: ");
        rig.run_for(300 * SECOND);
        assert!(rig.port_status(0).resets <= 7);
        rig.port(0).set_cable(true);
        assert_forwards(&mut rig);
    }
}

#[test]
fn ports_named_by_mac_keep_their_wire_when_cards_change_slots() {
    let config = r#"wire = [{ ports = ["02:00:00:00:02:00", "02:00:00:00:02:01"] }]"#;
    let first = || card(Variant::I82599);
    for (cards, port) in [([second_card(), first()], 0), ([first(), second_card()], 2)] {
        let mut rig = Rig::with_cards(cards, config);
        rig.wait_until_forwarding();
        assert_carries(&mut rig, port, &frames::random(5, 60..=1514, 1));
    }
}

#[test]
fn pause_frames_are_passed_on_and_not_obeyed_by_default() {
    for variant in VARIANTS {
        let mut rig = forwarding(card(variant), "");
        let pause = to_reserved(1, &PAUSE_FOR_LONG);
        rig.port(1).offer(pause.clone());
        rig.port(0).offer(frames::numbered(1, 60));
        // The pause asks for 3.3 ms.
        (0..20).for_each(|_| rig.step());
        assert_eq!(rig.take_frames(1).len(), 1);
        assert_eq!(rig.take_frames(0), [pause]);
    }
}

#[test]
fn pause_frames_are_shown_and_kept_from_the_wire_when_flow_control_is_asked_for() {
    for variant in VARIANTS {
        let mut rig = forwarding(card(variant), "flow_control = true");
        assert_eq!(rig.carry(1, 0, &vec![to_reserved(1, &PAUSE_FOR_LONG); 3]).len(), 0);
        assert_eq!(rig.port_status(1).pause_rx, 3);
        assert_forwards(&mut rig);
    }
}

#[test]
fn frames_that_the_card_had_no_room_for_are_reported() {
    let mut rig = forwarding(card(Variant::I82599), "");
    (0..20_000).for_each(|number| rig.port(0).offer(frames::numbered(number, 200)));
    assert_balances(&mut rig);
    let by_the_card = rig.drops(0, "no_buffer") + rig.drops(0, "missed");
    assert!(by_the_card > 0);
    assert_eq!(by_the_card + rig.port_status(0).rx_frames, 20_000);
}

#[test]
fn reserved_bits_stay_clear_and_filters_are_set_before_receiving() {
    const EIMC: u32 = 0x888;
    const DTXMXSZRQ: u32 = 0x8100;
    const FCTRL: u32 = 0x5080;
    const RXCTRL: u32 = 0x3000;
    let rig = forwarding(recording(), "");
    assert_eq!(BTreeSet::from_iter(writes(&rig, EIMC)), [0x7fff_ffff].into());
    assert_eq!(writes(&rig, DTXMXSZRQ), [0xfff]);
    let port = rig.port(0);
    let last = |offset| port.register_writes().iter().rposition(|it| it.offset == offset).unwrap();
    assert!(last(FCTRL) < last(RXCTRL));
}

#[test]
fn several_queues_each_carry_their_flows_in_order() {
    for variant in VARIANTS {
        let mut rig = forwarding(card(variant), "cores = 8");
        let before = rig.port(0).addresses();
        assert!(before.receive_rings.len() >= 4, "{:?}", before.receive_rings);
        let frames: Vec<_> = (0..2048).map(|number| of_flow(number as u8 % 64, number)).collect();
        let mut left = rig.carry(0, 1, &frames);
        assert_ne!(left, frames, "all flows took one queue");
        let mut expected = frames;
        [&mut left, &mut expected].iter_mut().for_each(|frames| frames.sort_by_key(|it| it[28]));
        assert!(left == expected);
    }
}

#[test]
fn drops_are_reported_from_every_queue() {
    let mut rig = forwarding(card(Variant::I82599), "cores = 8\nring = 64");
    (0..4000).for_each(|number| rig.port(0).offer(of_flow(number as u8, number)));
    assert_balances(&mut rig);
    assert!(rig.drops(0, "no_buffer") > 3000);
}

#[test]
fn a_port_that_wedges_at_reset_is_reset_again() {
    let mut card = card(Variant::I82599);
    card.port(0).inject(Fault::WedgeAtReset);
    let mut rig = forwarding(card, "");
    assert!(rig.now() < 3 * SECOND);
    assert_eq!(rig.port_status(0).resets, 1);
    assert_forwards(&mut rig);
}

#[test]
fn a_card_that_needs_many_initialisations_gets_them() {
    let mut card = card(Variant::I82599);
    card.port(0).inject(Fault::WedgeAtReset);
    let mut rig = Rig::with_cards([card], "");
    for resets in 1..=5 {
        rig.port(0).inject(Fault::WedgeAtReset);
        rig.wait_for("another reset", |rig| rig.port(0).counts().resets > resets);
    }
    assert!(rig.run_until(300 * SECOND, Rig::is_forwarding));
    assert_forwards(&mut rig);
}

#[test]
fn nothing_is_queued_on_copper_until_its_slow_link_is_up() {
    let mut card = card(Variant::X540);
    card.port(1).set_cable(false);
    let mut rig = Rig::with_cards([card], INDEPENDENT_LINKS);
    rig.wait_for("one link", |rig| rig.port_status(0).link.up);
    assert!(rig.carry(0, 1, &frames::random(10, 60..=1514, 1)).is_empty());
    rig.run_for(9 * SECOND - rig.now());
    rig.port(1).set_cable(true);
    rig.wait_until_forwarding();
    assert_eq!((rig.drops(1, "link_down"), rig.port_status(1).resets), (10, 0));
    assert!(rig.take_frames(1).is_empty());
}

#[test]
fn transmit_descriptors_are_prefetched() {
    const TXDCTL: u32 = 0x6028;
    let txdctl = *writes(&forwarding(recording(), ""), TXDCTL).last().unwrap();
    let [prefetch, host, write_back] = [0, 8, 16].map(|shift| txdctl >> shift & 0x7f);
    assert!(prefetch >= 32 && host >= 1 && write_back == 0, "{txdctl:#x}");
}

#[test]
fn the_last_frames_of_a_burst_do_not_stay_pending_for_ever() {
    let mut rig = forwarding(card(Variant::I82599), "");
    assert_carries(&mut rig, 0, &frames::random(3, 60..=60, 1));
    rig.run_for(10 * SECOND);
    assert_eq!((rig.port_status(1).tx_frames, rig.port_status(1).resets), (3, 0));
}

#[test]
fn a_ring_that_a_pulled_cable_fills_is_dropped_and_its_buffers_come_back() {
    let mut rig = forwarding(card(Variant::I82599), INDEPENDENT_LINKS);
    rig.port(1).set_cable(false);
    assert!(rig.carry(0, 1, &frames::random(3000, 60..=1514, 1)).is_empty());
    rig.run_for(SECOND);
    assert!(!rig.port_status(1).link.up);
    assert_eq!(all_drops(&rig.port_status(0)) + all_drops(&rig.port_status(1)), 3000);
    rig.port(1).set_cable(true);
    rig.wait_until_forwarding();
    assert_carries(&mut rig, 0, &frames::random(3000, 60..=1514, 2));
}

#[test]
fn a_queue_that_hangs_on_mixed_sizes_is_found_and_reset() {
    let mut rig = forwarding(card(Variant::I82599), "");
    assert_carries(&mut rig, 0, &frames::random(2000, 60..=4000, 1));
    rig.port(1).inject(Fault::TransmitHang);
    rig.carry(0, 1, &frames::random(5, 60..=4000, 2));
    rig.wait_for("a reset", |rig| rig.port_status(1).resets == 1);
    assert_forwards(&mut rig);
    assert_eq!(rig.drops(1, "port_reset"), 5);
}
