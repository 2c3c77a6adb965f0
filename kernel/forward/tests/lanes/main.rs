//! The loops against rings in memory, with every descriptor and permission checked.

mod bridge;
mod card;
mod changes;
mod pipeline;
mod rig;
mod trial;

use card::{DONE, END, ENTRIES, ERROR};
use rig::{KINDS, Kind, Rig};
use ringfence_forward::{DropCause, QueueError, QueuePhase};
use ringfence_queues::QueueFault;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

fn frame(number: u32, len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(number.into());
    number
        .to_be_bytes()
        .into_iter()
        .chain(std::iter::repeat_with(|| random.u8(..)))
        .take(len)
        .collect()
}

#[test]
fn a_lone_frame_leaves_at_once_and_is_counted() {
    for kind in KINDS {
        let mut rig = Rig::new(kind, 32);
        rig.from.receive(&frame(1, 60), 0);
        assert_eq!(rig.lane.poll(), 1);
        assert_eq!(rig.to.transmit(9), [frame(1, 60)], "{kind:?}");
        rig.drain();
        assert_eq!(
            rig.transmitter.report().tally.traffic,
            rig.receiver.report().tally.traffic,
            "{kind:?}"
        );
        assert_eq!(rig.transmitter.report().tally.traffic.bytes, 60);
    }
}

#[test]
fn a_trickle_asks_for_one_write_back_in_32_frames() {
    for kind in [Kind::Vector, Kind::Copy] {
        let mut rig = Rig::new(kind, 32);
        for number in 0..320 {
            assert!(rig.from.receive(&frame(number, 60), 0));
            rig.lane.poll();
            assert_eq!(rig.to.transmit(9).len(), 1);
            rig.lane.poll();
        }
        assert_eq!(rig.to.write_backs, 10, "{kind:?}");
    }
}

#[test]
fn a_copied_short_frame_is_padded_with_zeros_over_an_older_one() {
    let mut rig = Rig::new(Kind::Copy, 32);
    for number in 0..ENTRIES {
        rig.from.receive(&frame(number, 100), 0);
        rig.drain();
    }
    rig.from.receive(&[7; 20], 0);
    assert_eq!(rig.drain(), [[&[7; 20][..], &[0; 40]].concat()]);
}

/// Each position in a group of eight takes another lane of the vectors.
#[test]
fn one_odd_descriptor_among_good_ones_is_noticed_wherever_it_stands() {
    let odd = [
        (60, ERROR, DropCause::Damaged),
        (16, 0, DropCause::Undersize),
        (9725, 0, DropCause::Oversize),
    ];
    for (kind, position) in KINDS.into_iter().flat_map(|kind| (0..16).map(move |at| (kind, at))) {
        for (len, status, reason) in odd {
            let mut rig = Rig::new(kind, 32);
            let good: Vec<_> = (0..16).map(|number| frame(number, 60 + number as usize)).collect();
            for (index, next) in good.iter().enumerate() {
                if index == position {
                    rig.from.receive(&frame(99, len), status);
                }
                rig.from.receive(next, 0);
            }
            assert_eq!(rig.drain(), good, "{kind:?}");
            assert_eq!(rig.dropped(reason), 1, "{kind:?} {reason:?}");
        }
    }
}

#[test]
fn a_false_length_stops_the_queue_after_the_good_frames() {
    for (kind, position) in KINDS.into_iter().flat_map(|kind| (0..9).map(move |at| (kind, at))) {
        for (len, status) in
            [(2049, DONE | END), (0xffff, DONE | END), (0, DONE | END), (100, DONE)]
        {
            let mut rig = Rig::new(kind, 32);
            for index in 0..16 {
                rig.from.write_back(
                    if index == position { len } else { 60 },
                    if index == position { status } else { DONE | END },
                );
            }
            assert_eq!(rig.drain().len(), position);
            let fault = QueueFault::BadLength { len: len as u32, size: 2048 };
            assert_eq!(rig.receiver.report().fault, Some(QueueError::Queue(fault)), "{kind:?}");
        }
    }
}

#[test]
fn an_endless_chain_and_a_false_head_are_faults_that_a_reset_clears() {
    for kind in KINDS {
        let mut rig = Rig::new(kind, 32);
        rig.from.receive(&frame(0, 60), 0);
        (0..20).for_each(|_| rig.from.write_back(2048, DONE));
        rig.lane.poll();
        rig.lane.poll();
        rig.to.set_tx_head(7);
        rig.tend();
        assert_eq!(rig.receiver.report().fault, Some(QueueFault::EndlessChain.into()));
        assert_eq!(rig.transmitter.report().fault, Some(QueueFault::BadHead(7).into()));

        rig.reset_receiver();
        rig.reset_sender();
        rig.from.receive(&frame(1, 60), 0);
        assert_eq!(rig.drain(), [frame(1, 60)], "{kind:?}");
    }
}

#[test]
fn frames_in_a_card_that_reset_itself_are_not_counted_as_sent() {
    let mut rig = Rig::new(Kind::Vector, 32);
    for number in 0..70 {
        rig.from.receive(&frame(number, 60), 0);
        if number < 20 {
            rig.drain();
        }
        rig.lane.poll();
    }
    rig.to.reset();
    rig.reset_sender();
    assert_eq!(rig.transmitter.report().tally.traffic.frames, 20);
    assert_eq!(rig.dropped(DropCause::PortReset), 50);
}

/// The buffers of dropped frames queue up behind a sent one that the card was not asked to report.
#[test]
fn drops_behind_an_unreported_frame_do_not_starve_the_ring() {
    for kind in KINDS {
        let mut rig = Rig::new(kind, 32);
        rig.from.receive(&frame(0, 60), 0);
        rig.lane.poll();
        rig.to.transmit(1);
        while rig.from.receive(&frame(1, 60), ERROR) {}
        rig.drain();
        assert!(rig.from.free_buffers() >= 32, "{kind:?}");
    }
}

#[test]
fn frames_stay_whole_ordered_and_counted_through_random_resets() {
    for (kind, seed) in KINDS.into_iter().flat_map(|kind| (0..12).map(move |seed| (kind, seed))) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::new(kind, [1, 7, 32, 64][seed as usize % 4]);
        let (mut offered, mut sent) = (Vec::new(), Vec::new());
        for _ in 0..1500 {
            match random.u32(..100) {
                0 => rig.reset_receiver(),
                1 => rig.reset_sender(),
                2..8 => {
                    rig.transmitter.request(if random.u8(..4) == 0 {
                        QueuePhase::NoLink
                    } else {
                        QueuePhase::Up
                    });
                    rig.tend();
                }
                8..30 => sent.extend(rig.to.transmit(random.usize(..50))),
                30..50 => {
                    for _ in 0..random.usize(..30) {
                        let len = if random.u8(..10) == 0 {
                            random.usize(60..=9724)
                        } else {
                            random.usize(60..200)
                        };
                        let next = frame(offered.len() as u32, len);
                        if rig.from.receive(&next, if random.u8(..50) == 0 { ERROR } else { 0 }) {
                            offered.push(next);
                        }
                    }
                }
                _ => drop(rig.lane.poll()),
            }
        }
        sent.extend(rig.drain());

        let mut rest = offered.iter();
        assert!(sent.iter().all(|frame| rest.any(|offered| offered == frame)), "{kind:?} {seed}");
        let dropped: u64 = DropCause::ALL.iter().copied().map(|reason| rig.dropped(reason)).sum();
        let (received, left) =
            (rig.receiver.report().tally.traffic, rig.transmitter.report().tally.traffic);
        assert_eq!(received.frames, offered.len() as u64, "{kind:?} {seed}");
        assert_eq!((left.frames, left.bytes), (sent.len() as u64, sent.concat().len() as u64));
        assert_eq!(received.frames, left.frames + dropped, "{kind:?} {seed}");
        assert!(sent.len() > 300 && dropped > 0);
        if kind == Kind::PerFrame {
            let rings = 2;
            assert_eq!(rig.from.free_buffers(), ENTRIES as usize - 1);
            assert_eq!(rig.from.mappings.count(), rings + rig.from.free_buffers());
            assert_eq!(rig.to.mappings.count(), rings);
        }
    }
}

/// The card is played on the lane's thread, while this one does what a supervisor does.
#[test]
fn a_queue_on_another_thread_follows_each_request_and_reports_what_it_dropped() {
    let Rig { mut from, mut lane, mut transmitter, .. } = Rig::new(Kind::Vector, 32);
    let (stop, deadline) = (AtomicBool::new(false), Instant::now() + Duration::from_secs(60));
    let wait = || {
        assert!(Instant::now() < deadline, "the other thread has stopped");
        thread::yield_now();
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                from.receive(&frame(0, 60), 0);
                lane.poll();
                lane.tend(Duration::ZERO);
                wait();
            }
        });
        let closed = [
            (QueuePhase::Drained, DropCause::PortReset),
            (QueuePhase::NoLink, DropCause::LinkDown),
        ];
        for (phase, cause) in closed.repeat(10) {
            let before = transmitter.report().tally.drops(cause);
            transmitter.request(phase);
            while transmitter.report().phase != phase
                || transmitter.report().tally.drops(cause) == before
            {
                wait();
            }
        }
        stop.store(true, Ordering::Relaxed);
    });
}

#[test]
fn a_wire_passes_link_local_frames() {
    for kind in KINDS {
        let mut rig = Rig::new(kind, 32);
        let to = |last| [&[0x01, 0x80, 0xc2, 0, 0, last], &frame(0, 54)[..]].concat();
        let frames: Vec<_> = (0..16).map(to).collect();
        frames.iter().for_each(|frame| assert!(rig.from.receive(frame, 0)));
        assert_eq!(rig.drain(), frames, "{kind:?}");
    }
}
