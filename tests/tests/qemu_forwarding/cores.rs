//! Four CPUs share one wire.

use std::collections::VecDeque;
use std::thread;

use ringfence_lab::{Lab, Window};
use ringfence_model::{Card, CardConfig};
use ringfence_tests::{assert_no_rule_broken, frames, machine};

use crate::forwarding;

const FLOWS: u8 = 32;
const FRAMES: usize = 3000;
const IP_ID_AT: usize = 18;
const SOURCE_HOST_AT: usize = 29;
/// `TDT[1]`: a driver moves it only when it sends on a second queue.
const SECOND_TRANSMIT_TAIL: u32 = 0x6058;

#[test]
fn four_cores_spread_flows_over_queues_and_reorder_none() {
    let card = Card::new(CardConfig { record: true, ..CardConfig::default() });
    let lab = forwarding(machine().cpus(4).command_line("cores=4").card(card));
    assert_eq!(lab.console().status().unwrap()["cores"], 4);

    let shared: &Lab = &lab;
    thread::scope(|scope| {
        scope.spawn(|| carry_flows(shared, 0));
        scope.spawn(|| carry_flows(shared, 1));
    });
    for port in 0..2 {
        let second_queue_sent = lab.card(0).with(|card| {
            let mut writes = card.port(port).register_writes().iter();
            writes.any(|write| write.offset == SECOND_TRANSMIT_TAIL && write.value != 0)
        });
        assert!(second_queue_sent, "port {port} used one queue");
    }
    assert_no_rule_broken(&lab);
}

/// Flows may overtake each other. Each frame must be the next one of its own flow.
fn carry_flows(lab: &Lab, from: usize) {
    let mut random = fastrand::Rng::with_seed(from as u64);
    let frame = |number| flow_frame(random.u8(..FLOWS), number as u64, random.usize(60..=1514));
    let flow_of = |frame: &[u8]| usize::from(frame[SOURCE_HOST_AT] - 1);
    let mut unsent = (0..FRAMES).map(frame).peekable();
    let mut in_flight = vec![VecDeque::new(); FLOWS.into()];
    let mut window = Window::default();
    for _ in 0..FRAMES {
        while let Some(frame) = unsent.next_if(|frame| window.admit(frame.len())) {
            lab.port(from).send(&frame).unwrap();
            in_flight[flow_of(&frame)].push_back(frame);
        }
        let frame = lab.port(1 - from).expect().unwrap();
        assert!(
            in_flight[flow_of(&frame)].pop_front().as_ref() == Some(&frame),
            "flow {}",
            flow_of(&frame)
        );
        window.release();
    }
}

/// A UDP frame from host `flow + 1`. Its IP id makes up for the change, so the checksum holds.
fn flow_frame(flow: u8, number: u64, length: usize) -> Vec<u8> {
    let mut frame = frames::udp(9, 9, number, length);
    frame[SOURCE_HOST_AT] += flow;
    frame[IP_ID_AT..][..2].copy_from_slice(&(!u16::from(flow)).to_be_bytes());
    frame
}
