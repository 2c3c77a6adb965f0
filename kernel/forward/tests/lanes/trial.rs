//! When a trial takes its own receive ring to have been full.

use crate::card::{Card, ENTRIES};
use crate::rig::{buffered_receiver, buffered_transmitter};
use ringfence_base::{Clock, HostMemory, Simd, VirtualTime};
use ringfence_forward::{Lane, QueuePhase, Receiver, Transmitter, Trial, TrialLane};
use std::sync::Arc;
use std::time::Duration;

/// So many frames of `len` bytes arrive before each poll, which takes 16 at most.
fn is_crowded(len: usize, arrivals: &[u32]) -> bool {
    let (memory, simd) = (Arc::new(HostMemory::new(0)), Simd::detect());
    let mut cards = [(); 2].map(|()| Card::new(&memory));
    let (receiver, handle) = Receiver::new(cards[1].rx_queue(simd));
    let receiver = buffered_receiver(&cards[1], receiver, simd);
    let transmitters = cards
        .each_ref()
        .map(|card| buffered_transmitter(card, Transmitter::new(card.tx_queue(simd)).0, simd));
    let clock = Clock::new(VirtualTime::new(Duration::ZERO));
    let (mut lane, mut control) = TrialLane::new(receiver, transmitters, 0, 16, clock);
    handle.request(QueuePhase::Up);
    control.begin(Trial::default());
    lane.tend(Duration::ZERO);
    for &frames in arrivals {
        (0..frames).for_each(|_| assert!(cards[1].receive(&vec![0; len], 0)));
        assert!(lane.poll() > 0);
    }
    lane.tend(Duration::ZERO);
    control.counts().crowded
}

#[test]
fn a_ring_that_each_poll_drains_is_not_crowded_though_no_poll_finds_it_empty() {
    assert!(!is_crowded(60, &[4; 100]));
}

#[test]
fn a_batch_that_is_short_for_another_reason_does_not_hide_a_crowded_ring() {
    assert!(is_crowded(60, &[ENTRIES / 2, 0]));
    // Frames of several buffers come one at a time.
    assert!(is_crowded(4096, &[8, 0, 0, 0, 0, 0, 0, 0]));
    // A batch stops at the end of the ring, here after 8 frames.
    assert!(is_crowded(60, &[8, 8, 8, 8, 8, 8, 8, ENTRIES / 2, 0, 0]));
}
