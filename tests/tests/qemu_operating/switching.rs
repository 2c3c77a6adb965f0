//! The bridge, the filter and the mirror, from cable to cable.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ringfence_lab::{Lab, Nic, Window, modelled_card};
use ringfence_model::{Fault, Variant};
use ringfence_tests::{
    assert_no_rule_broken, boot, drops, exchange_within, frames, machine, port_status,
};
use serde_json::{Value, json};

const BROADCAST: [u8; 6] = [0xff; 6];
const BPDU: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0];
const MIRROR: usize = 3;

fn station(number: u8) -> [u8; 6] {
    [2, 0, 0, 0, 1, number]
}

fn frame(from: [u8; 6], to: [u8; 6], vlan: Option<u8>) -> Vec<u8> {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    let tag = vlan.map_or(vec![], |id| vec![0x81, 0, 0, id]);
    frames::with_header(&[&to[..], &from, &tag, &[0x88, 0xb5]].concat(), serial, 100)
}

/// Sends a frame that must leave by `exits`. One that leaves elsewhere too spoils that cable's next check.
#[track_caller]
fn assert_path(lab: &Lab, entry: usize, frame: &[u8], exits: &[usize]) {
    lab.port(entry).send(frame).unwrap();
    for &exit in exits {
        assert_eq!(lab.port(exit).expect().unwrap(), frame, "on cable {exit}");
    }
}

#[track_caller]
fn assert_nothing_else_left(lab: &Lab) {
    for cable in 0..lab.cables() {
        assert_eq!(lab.port(cable).receive(Duration::ZERO).unwrap(), None, "on cable {cable}");
    }
}

#[track_caller]
fn wait_for_drops(lab: &Lab, port: &str, reason: &str, count: u64) -> Value {
    let shows = |status: &Value| port_status(status, port)["drops"][reason] == count;
    lab.wait_for_status(&format!("{count} frames dropped as {reason}"), shows).unwrap()
}

#[test]
fn a_bridge_learns_for_each_vlan_passes_bpdus_and_is_mirrored() {
    let config = "bridge = [{ name = 'rack', ports = ['01:00.0', '01:00.1', '02:00.0'] }]\nmirror.port = '02:00.1'";
    let lab =
        boot(machine().card(modelled_card(Variant::I82599, 1)).pair(Nic::Virtio).config(config));
    lab.wait_until_forwarding().unwrap();
    lab.console().wait_for("it runs no spanning tree").unwrap();
    let [a, b, c] = [0, 1, 2].map(station);

    assert_path(&lab, 0, &frame(a, b, None), &[1, 2, MIRROR]);
    assert_path(&lab, 1, &frame(b, a, None), &[0, MIRROR]);
    assert_path(&lab, 0, &frame(a, b, None), &[1, MIRROR]);
    assert_path(&lab, 2, &frame(c, a, Some(7)), &[0, 1, MIRROR]);
    assert_path(&lab, 0, &frame(a, c, Some(7)), &[2, MIRROR]);
    assert_path(&lab, 1, &frame(b, BPDU, None), &[0, 2, MIRROR]);
    assert_path(&lab, 1, &frame(station(9), b, None), &[MIRROR]);
    wait_for_drops(&lab, "01:00.1", "same_port", 1);
    lab.wait_for_status("five addresses", |status| status["bridges"][0]["addresses"] == 5).unwrap();

    // A station moves, and the mirror port leads nowhere.
    assert_path(&lab, 2, &frame(b, BROADCAST, None), &[0, 1, MIRROR]);
    assert_path(&lab, 0, &frame(a, b, None), &[2, MIRROR]);
    assert_path(&lab, MIRROR, &frame(station(3), BROADCAST, None), &[]);
    wait_for_drops(&lab, "02:00.1", "ignored", 1);

    // A member without link holds up nobody, and its stations are sought elsewhere.
    lab.set_link(0, false).unwrap();
    lab.console().wait_for("port 01:00.0: link down").unwrap();
    let status = lab.console().status().unwrap();
    assert_eq!(status["healthy"], true);
    assert_path(&lab, 2, &frame(b, a, None), &[1, MIRROR]);
    assert_nothing_else_left(&lab);
    assert_no_rule_broken(&lab);
}

#[test]
fn a_bridge_forgets_a_silent_station() {
    let lab = boot(
        machine()
            .pair(Nic::Virtio)
            .nic(Nic::Virtio)
            .command_line("bridge=1:0.0,1:0.1,2:0.0 bridge.ageing=2"),
    );
    lab.wait_until_forwarding().unwrap();
    let holds = |status: &Value, addresses| status["bridges"][0]["addresses"] == addresses;
    let is_learnt = |status: &Value| {
        assert_path(&lab, 0, &frame(station(0), BROADCAST, None), &[1, 2]);
        holds(status, 1)
    };
    lab.wait_for_status("the station", is_learnt).unwrap();
    lab.wait_for_status("an empty table", |status| holds(status, 0)).unwrap();
    assert_path(&lab, 1, &frame(station(1), station(0), None), &[0, 2]);
}

#[test]
fn a_bridge_port_that_stops_sending_holds_up_no_other() {
    const RING: usize = 64;
    let words = format!("bridge=1:0.0,1:0.1,2:0.0 ring={RING}");
    let lab = boot(
        machine().card(modelled_card(Variant::I82599, 1)).nic(Nic::Virtio).command_line(&words),
    );
    lab.wait_until_forwarding().unwrap();
    let flood: Vec<_> = (0..3 * RING).map(|_| frame(station(2), BROADCAST, None)).collect();
    // The box resets a hung port, so on a slow host the hang may have to be repeated.
    let has_overflowed = |status: &Value| {
        lab.card(0).with(|card| card.port(0).inject(Fault::TransmitHang));
        exchange_within(&lab, &Window::new(RING, 2048), &[(2, 1, &flood)]);
        port_status(status, "01:00.0")["drops"]["queue_full"] != 0
    };
    let status = lab.wait_for_status("that the hung port lost frames", has_overflowed).unwrap();
    assert_eq!(drops(port_status(&status, "01:00.1")), 0);
}

const FILTER: &str = r#"
default_action = "drop"
link_follow = false
wire = [{ ports = ["01:00.0", "01:00.1"] }]
rule = [
    { action = "drop", vlan = 66 },
    { action = "drop", name = "tftp", protocol = "udp", destination_port = 69, mirror = true },
    { action = "allow", name = "dns", port = "01:00.0", destination_port = 53, mirror = true },
    { action = "allow", source = "10.0.0.0/8" },
]
mirror.port = "02:00.0"
"#;

#[test]
fn a_filter_judges_in_order_mirrors_what_it_picks_and_counts_the_rest() {
    const MIRROR: usize = 2;
    let lab =
        boot(machine().card(modelled_card(Variant::I82599, 1)).nic(Nic::Virtio).config(FILTER));
    lab.wait_until_forwarding().unwrap();
    let udp = |port| frames::udp(1024, port, 0, 100);
    let edited =
        |at: usize, bytes: &[u8]| [&udp(69)[..at], bytes, &udp(69)[at + bytes.len()..]].concat();
    let stacked =
        |inner| [&udp(80)[..12], &[0x88, 0xa8, 0, 1, 0x81, 0, 0, inner], &udp(80)[12..]].concat();
    let (cut_before_its_ports, later_fragment) = (edited(16, &[0, 22]), edited(20, &[0, 1]));

    assert_path(&lab, 0, &udp(69), &[MIRROR]);
    assert_path(&lab, 0, &frames::udp(1024, 53, 0, frames::LONGEST), &[1, MIRROR]);
    assert_path(&lab, 1, &udp(53), &[0]);
    assert_path(&lab, 0, &frames::numbered(0, 60), &[]);
    assert_path(&lab, 0, &stacked(66), &[]);
    assert_path(&lab, 0, &cut_before_its_ports, &[]);
    assert_path(&lab, 0, &stacked(67), &[1]);
    assert_path(&lab, 0, &later_fragment, &[1]);

    wait_for_drops(&lab, "01:00.0", "filtered", 3);
    wait_for_drops(&lab, "01:00.0", "unreadable", 1);
    let hits = json!([
        {"name": null, "hits": 1}, {"name": "tftp", "hits": 1}, {"name": "dns", "hits": 1}, {"name": null, "hits": 3},
    ]);
    lab.wait_for_status("each rule's hits", |status| status["rules"] == hits).unwrap();
    assert_nothing_else_left(&lab);

    // With links that do not follow, the far side stays lit and what arrives there is counted.
    lab.set_link(0, false).unwrap();
    lab.wait_for_status("that the wire is down", |status| status["healthy"] == false).unwrap();
    assert_path(&lab, 1, &udp(80), &[]);
    wait_for_drops(&lab, "01:00.0", "link_down", 1);
    assert!(lab.card(0).with(|card| card.port(1).transmitter_on()));
}
