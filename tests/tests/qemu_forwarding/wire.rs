//! Bytes out equal bytes in, and what is not forwarded is counted.

use std::time::Duration;

use ringfence_lab::{Lab, Window};
use ringfence_tests::frames::{self, LONGEST};
use ringfence_tests::{
    assert_no_rule_broken, card, drops, exchange, exchange_within, machine, port_status,
};
use serde_json::Value;

use crate::{PORTS, forwarding};

fn count(status: &Value, port: usize, counter: &str) -> u64 {
    port_status(status, PORTS[port])[counter].as_u64().unwrap()
}

fn all_drops(status: &Value) -> u64 {
    PORTS.iter().map(|port| drops(port_status(status, port))).sum()
}

#[test]
fn the_public_captures_cross_byte_for_byte() {
    let Some(captures) = frames::shared_captures() else { return };
    let lab = forwarding(machine().card(card(1)));
    for (name, frames) in captures {
        println!("{name}");
        exchange(&lab, &[(0, 1, &frames), (1, 0, &frames)]);
    }
    assert_eq!(lab.console().status().unwrap()["protection"], "isolated");
    assert_no_rule_broken(&lab);
}

#[test]
fn every_length_crosses_both_ways_at_once_in_64_mib() {
    let lab = forwarding(machine().memory_mib(64).card(card(1)));
    // Each way fills some 24,000 slots of a ring of 512.
    let sent = [1, 2].map(|seed| [frames::awkward(), frames::sweep(14..=LONGEST, seed)].concat());
    exchange(&lab, &[(0, 1, &sent[0]), (1, 0, &sent[1])]);

    let frames = sent[0].len() as u64;
    let bytes: u64 = sent[0].iter().map(|frame| frame.len().max(60) as u64).sum();
    let expected =
        [("rx_frames", frames), ("tx_frames", frames), ("rx_bytes", bytes), ("tx_bytes", bytes)];
    let exact = |status: &Value| {
        (0..2).all(|port| expected.iter().all(|&(name, n)| count(status, port, name) == n))
    };
    let status = lab.wait_for_status(&format!("{expected:?}"), exact).unwrap();
    assert_eq!((all_drops(&status), status["iommu"]["faults"].as_u64()), (0, Some(0)));
    assert_no_rule_broken(&lab);
}

#[test]
fn a_cpu_without_avx2_forwards_through_the_smallest_rings() {
    let lab = forwarding(machine().cpu_model("Nehalem").command_line("ring=64").card(card(1)));
    let sent = [1, 2].map(|seed| {
        [frames::random(1000, 60..=1514, seed), frames::random(100, 60..=LONGEST, seed)].concat()
    });
    exchange_within(&lab, &Window::new(64, 2048), &[(0, 1, &sent[0]), (1, 0, &sent[1])]);
    assert_no_rule_broken(&lab);
}

#[test]
fn a_lone_frame_leaves_with_no_other_behind_it() {
    let lab = forwarding(machine().card(card(1)));
    // More than two batches, so that a frame is alone at every place in one.
    for number in 0..70 {
        let frame = [frames::numbered(number, if number % 9 == 8 { LONGEST } else { 60 })];
        exchange(&lab, &[(0, 1, &frame)]);
        exchange(&lab, &[(1, 0, &frame)]);
    }
    assert_no_rule_broken(&lab);
}

#[test]
fn under_overload_frames_in_equal_frames_out_plus_named_drops() {
    const BURSTS: usize = 4;
    const BURST: usize = 3000;
    let lab = forwarding(machine().card(card(1)));
    let offered = [0, 1].map(|seed| frames::random(BURSTS * BURST, 60..=3000, seed));
    let mut left = [Vec::new(), Vec::new()];
    for burst in 0..BURSTS {
        // The card stands still meanwhile, so each burst outruns both its buffer and the ring.
        lab.card(0).with(|card| {
            for (port, frames) in offered.iter().enumerate() {
                frames[burst * BURST..][..BURST]
                    .iter()
                    .for_each(|frame| card.port(port).offer(frame.as_slice()));
            }
        });
        let frames_in = (2 * (burst + 1) * BURST) as u64;
        let balanced = |status: &Value| {
            take_what_left(&lab, &mut left);
            let counted_out = [0, 1].map(|port| count(status, port, "tx_frames"));
            counted_out == [0, 1].map(|port| left[port].len() as u64)
                && counted_out.iter().sum::<u64>() + all_drops(status) == frames_in
        };
        let status =
            lab.wait_for_status(&format!("{frames_in} frames out or dropped"), balanced).unwrap();
        assert!(all_drops(&status) > frames_in / 2, "that was no overload: {status}");
    }
    for port in 0..2 {
        let mut remaining = offered[port].iter();
        assert!(left[1 - port].len() > 100 * BURSTS);
        assert!(
            left[1 - port].iter().all(|frame| remaining.any(|sent| sent == frame)),
            "altered or reordered"
        );
    }
    exchange(&lab, &[(0, 1, &offered[0][..600]), (1, 0, &offered[1][..600])]);
    assert_no_rule_broken(&lab);
}

fn take_what_left(lab: &Lab, left: &mut [Vec<Vec<u8>>; 2]) {
    for (port, frames) in left.iter_mut().enumerate() {
        frames.extend(std::iter::from_fn(|| lab.port(port).receive(Duration::ZERO).unwrap()));
    }
}
