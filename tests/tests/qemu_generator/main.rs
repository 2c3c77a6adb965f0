//! The built-in generator, in QEMU, over a loop cable that loses, swaps and repeats known frames.

use std::time::Duration;

use ringfence_tests::{assert_no_rule_broken, boot, card, machine};
use serde_json::json;

const FRAMES: usize = 1000;
const SIZE: usize = 200;
const SEQUENCE_AT: usize = 26;
/// Of each hundred frames: the one that is lost, the one sent late and the one sent twice. The
/// very last frame is among the lost, which leaves no gap to notice.
const LOST: usize = 99;
const LATE: usize = 10;
const REPEATED: usize = 50;

#[test]
fn the_report_shows_what_a_faulty_loop_cable_did() {
    let settings = format!(
        "[generator]\nports = ['01:00.0', '01:00.1']\nsize = {SIZE}\nrate = 2000\nframes = {FRAMES}"
    );
    let lab = boot(machine().card(card(1)).config(settings));
    lab.wait_until_ready().unwrap();

    let mut held = None;
    for number in 0..FRAMES {
        let frame = lab.port(0).expect().unwrap();
        assert_eq!((frame.len(), &frame[12..18]), (SIZE, &b"\x88\xb5RFP1"[..]));
        assert_eq!(frame[SEQUENCE_AT..][..8], (number as u64).to_be_bytes());
        let arrivals = match number % 100 {
            LOST => vec![],
            LATE => Vec::from_iter(held.replace(frame)),
            REPEATED => vec![frame.clone(), frame],
            _ => [Some(frame), held.take()].into_iter().flatten().collect(),
        };
        arrivals.iter().for_each(|frame| lab.port(1).send(frame).unwrap());
    }

    let faults = FRAMES / 100;
    let status = lab.wait_for_status("the end of the run", |status| {
        status["generator"]["finished"] == true
            && status["generator"]["received"].as_u64() >= Some((FRAMES - faults) as u64)
    });
    let report = &status.unwrap()["generator"];
    let counts = ["sent", "received", "lost", "reordered"].map(|key| report[key].clone());
    assert_eq!(counts, [FRAMES, FRAMES - faults, faults, faults], "{report}");
    let latencies = ["p50", "p99", "p999", "max"].map(|key| report["latency_ns"][key].as_u64());
    assert!(latencies[0] > Some(0) && latencies.is_sorted(), "{report}");
    assert!(report["frames_per_second"].as_u64() > Some(0), "{report}");
    lab.console().wait_for("generator: finished").unwrap();

    let sent = lab.card(0).with(|card| [0, 1].map(|port| card.port(port).counts().transmitted));
    assert_eq!(sent, [FRAMES as u64, 0]);
    assert_no_rule_broken(&lab);
}

#[test]
fn a_rate_that_it_cannot_keep_is_flagged_and_nothing_received_gives_no_latency() {
    // No port takes 9,000-byte frames at anything near this rate.
    let settings =
        "[generator]\nports = '01:00.0, 01:00.1'\nsize = 9000\nrate = 10_000_000\nframes = 200";
    let lab = boot(machine().card(card(1)).config(settings));
    lab.wait_until_ready().unwrap();
    (0..200).for_each(|_| drop(lab.port(0).expect().unwrap()));

    let warning = lab.console().wait_for("generator: shortfall").unwrap();
    let report = &lab.console().status().unwrap()["generator"];
    let achieved = report["sent_per_second"].as_u64().unwrap();
    assert!(
        achieved > 0 && warning.contains(&format!("sent {achieved} of the 10000000")),
        "{warning}"
    );
    assert!(report["shortfall"] == true && report["received"] == 0, "{report}");
    assert_eq!(report["latency_ns"].get("p50"), Some(&serde_json::Value::Null));
    assert!(lab.console().wait_for("generator: finished").unwrap().contains("no latency"));
}

#[test]
fn the_search_of_rfc_2544_finds_the_size_that_a_loop_cable_loses() {
    // So low a rate leaves a busy host 160 ms to be late in.
    let settings = "[generator]\nports = '01:00.0, 01:00.1'\nrfc2544 = true\nsizes = [64, 1518]\n\
                    rate = 100\ntrial_ms = 100\nwait_ms = 300";
    let lab = boot(machine().card(card(1)).config(settings));
    lab.wait_until_ready().unwrap();
    let carry = |frame: Vec<u8>| (frame.len() < 1514).then(|| lab.port(1).send(&frame).unwrap());
    // The console is left alone until the last trial, since the cable stands still while it answers.
    while carry(lab.port(0).expect().unwrap()).is_some() {}
    let status = lab.wait_for_status("the end of the search", |status| {
        while let Some(frame) = lab.port(0).receive(Duration::from_millis(20)).unwrap() {
            carry(frame);
        }
        status["rfc2544"]["finished"] == true
    });
    let report = &status.unwrap()["rfc2544"];
    let row =
        |row: usize| ["size", "frames_per_second", "limit"].map(|key| &report["results"][row][key]);
    assert_eq!(
        json!([row(0), row(1)]),
        json!([[64, 100, "ceiling"], [1518, 0, "device"]]),
        "{report}"
    );
    assert!(report["results"][0]["latency_ns"]["min"].as_u64() > Some(0), "{report}");
    lab.console().wait_for("generator: RFC 2544 finished").unwrap();
    assert_no_rule_broken(&lab);
}
