//! Sends frames through the box no faster than it can take them, and accounts for each.

use std::iter::Peekable;
use std::time::{Duration, Instant};

use anyhow::Result;
use ringfence_lab::{Lab, Window};

use super::counters::Counters;
use super::in_flight::InFlight;

/// After this long without a frame, the box is asked whether it dropped the rest.
const QUIET: Duration = Duration::from_millis(30);
/// After this long with no frame and no change in any counter, the rest are given up for lost.
const GIVE_UP: Duration = Duration::from_secs(5);

/// A box, as it is seen from the far ends of its cables and from its console.
pub trait Outside {
    fn ports(&self) -> usize;
    fn send(&self, port: usize, frame: &[u8]) -> Result<()>;
    fn receive(&self, port: usize, patience: Duration) -> Result<Option<Vec<u8>>>;
    /// The answer comes over a serial line, which takes as long as hundreds of frames.
    fn counters(&self) -> Result<Counters>;
}

impl Outside for Lab {
    fn ports(&self) -> usize {
        self.cables()
    }

    fn send(&self, port: usize, frame: &[u8]) -> Result<()> {
        self.port(port).send(frame)
    }

    fn receive(&self, port: usize, patience: Duration) -> Result<Option<Vec<u8>>> {
        self.port(port).receive(patience)
    }

    fn counters(&self) -> Result<Counters> {
        Ok(Counters::from_status(&self.console().status()?))
    }
}

pub struct Traffic<'l> {
    lab: &'l dyn Outside,
    /// Frames sent into any port.
    pub sent: u64,
    /// Frames that left any port.
    pub received: u64,
    /// Frames that neither left nor were counted as drops.
    pub lost: u64,
}

impl<'l> Traffic<'l> {
    pub fn new(lab: &'l dyn Outside) -> Self {
        Self { lab, sent: 0, received: 0, lost: 0 }
    }

    /// Sends one window of `frames` into `port`, and returns them.
    pub fn send(
        &mut self,
        port: usize,
        mut window: Window,
        frames: &mut Peekable<impl Iterator<Item = Vec<u8>>>,
    ) -> Result<Vec<Vec<u8>>> {
        let burst: Vec<_> =
            std::iter::from_fn(|| frames.next_if(|frame| window.admit(frame.len()))).collect();
        for frame in &burst {
            self.lab.send(port, frame)?;
        }
        self.sent += burst.len() as u64;
        Ok(burst)
    }

    /// Sends as many `frames` into the first port as there is room for, and waits for more room.
    /// Returns what has left the second port meanwhile, which after the last frame is all the rest.
    pub fn stream(
        &mut self,
        in_flight: &mut InFlight,
        frames: &mut Peekable<impl Iterator<Item = Vec<u8>>>,
    ) -> Result<Vec<Vec<u8>>> {
        while let Some(frame) = frames.next_if(|frame| in_flight.admit(frame)) {
            self.lab.send(0, &frame)?;
            self.sent += 1;
        }
        if frames.peek().is_some() {
            let mut arrived = [Vec::new(), Vec::new()];
            self.receive([0, 1], &mut arrived)?;
            let [_, left] = arrived;
            if !left.is_empty() {
                left.iter().for_each(|frame| in_flight.note_arrival(frame));
                return Ok(left);
            }
            if self.outstanding(&self.lab.counters()?) == 0 {
                in_flight.release(in_flight.count());
                return Ok(left);
            }
        }
        let [_, left] = self.collect([0, in_flight.count()])?;
        in_flight.release(in_flight.count());
        Ok(left)
    }

    /// Returns what leaves each port, once each port has given as many frames as `expected` says,
    /// or the box has accounted for those that are missing.
    pub fn collect(&mut self, expected: [usize; 2]) -> Result<[Vec<Vec<u8>>; 2]> {
        let mut arrived = [Vec::new(), Vec::new()];
        let mut standstill = (Instant::now(), None);
        while !self.receive(expected, &mut arrived)? {
            let counters = self.lab.counters()?;
            let outstanding = self.outstanding(&counters);
            let state = Some((counters.ports, self.received));
            if state != standstill.1 {
                standstill = (Instant::now(), state);
            } else if outstanding == 0 || standstill.0.elapsed() > GIVE_UP {
                self.lost += outstanding;
                break;
            }
        }
        Ok(arrived)
    }

    /// The box publishes its counters a little late. This waits until they cover what the cables saw.
    pub fn final_counters(&self) -> Result<Counters> {
        let deadline = Instant::now() + GIVE_UP;
        loop {
            let counters = self.lab.counters()?;
            let (taken, sent) = counters
                .ports
                .iter()
                .fold((0, 0), |(taken, sent), port| (taken + port.received, sent + port.sent));
            let dropped: u64 = counters.drops().values().sum();
            let caught_up = sent >= self.received && taken + dropped + self.lost >= self.sent;
            if caught_up || Instant::now() > deadline {
                return Ok(counters);
            }
        }
    }

    /// Takes frames until the cables fall quiet. Returns whether all that are expected have come.
    fn receive(&mut self, expected: [usize; 2], arrived: &mut [Vec<Vec<u8>>; 2]) -> Result<bool> {
        for (port, frames) in arrived.iter_mut().enumerate() {
            let patience = |taken| if taken < expected[port] { QUIET } else { Duration::ZERO };
            while let Some(frame) = self.lab.receive(port, patience(frames.len()))? {
                self.received += 1;
                frames.push(frame);
            }
        }
        // A bridge or a mirror sends on further ports.
        for port in arrived.len()..self.lab.ports() {
            while self.lab.receive(port, Duration::ZERO)?.is_some() {
                self.received += 1;
            }
        }
        Ok(arrived.iter().zip(expected).all(|(frames, expected)| frames.len() >= expected))
    }

    /// Frames that are still inside the box, or that it has sent and that are still on a cable.
    fn outstanding(&self, counters: &Counters) -> u64 {
        let forwarded: u64 = counters.forwarding_ports().map(|port| port.sent).sum();
        let dropped: u64 = counters.drops().values().sum();
        self.sent.saturating_sub(forwarded.min(self.received) + dropped + self.lost)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::collections::VecDeque;

    use serde_json::json;

    use super::*;

    const FRAMES: u32 = 10_000;
    const WINDOW: usize = 128;

    /// A wire that drops the frames whose numbers a rule picks. It works only while it is waited for.
    struct Wire {
        rule: fn(u32) -> bool,
        in_order: bool,
        ring: RefCell<VecDeque<Vec<u8>>>,
        passed: Cell<u64>,
        dropped: Cell<u64>,
        /// How often it was waited for in vain, or asked for its counters.
        delays: Cell<usize>,
    }

    impl Outside for Wire {
        fn ports(&self) -> usize {
            2
        }

        fn send(&self, _: usize, frame: &[u8]) -> Result<()> {
            let mut ring = self.ring.borrow_mut();
            assert!(ring.len() < WINDOW, "the ring is overrun");
            if self.in_order {
                ring.push_back(frame.into())
            } else {
                ring.push_front(frame.into())
            }
            Ok(())
        }

        fn receive(&self, _: usize, patience: Duration) -> Result<Option<Vec<u8>>> {
            if patience.is_zero() {
                return Ok(None);
            }
            while let Some(frame) = self.ring.borrow_mut().pop_front() {
                if !(self.rule)(u32::from_be_bytes(frame[..].try_into()?)) {
                    self.passed.update(|count| count + 1);
                    return Ok(Some(frame));
                }
                self.dropped.update(|count| count + 1);
            }
            self.delays.update(|count| count + 1);
            Ok(None)
        }

        fn counters(&self) -> Result<Counters> {
            self.delays.update(|count| count + 1);
            let drops = json!({ "filtered": self.dropped.get() });
            let port = json!({ "role": "wire", "tx_frames": self.passed.get(), "drops": drops });
            Ok(Counters::from_status(&json!({ "ports": [port] })))
        }
    }

    /// Checks that a replay gives all that `rule` lets pass, and returns its delays.
    fn delays_of_replay(rule: fn(u32) -> bool, in_order: bool) -> usize {
        let (ring, passed, dropped, delays) = Default::default();
        let wire = Wire { rule, in_order, ring, passed, dropped, delays };
        let frame = |number: u32| number.to_be_bytes().to_vec();
        let (mut traffic, mut frames) = (Traffic::new(&wire), (0..FRAMES).map(frame).peekable());
        let (mut in_flight, mut left) = (InFlight::new(Window::default(), in_order), Vec::new());
        while frames.peek().is_some() {
            left.extend(traffic.stream(&mut in_flight, &mut frames).unwrap());
        }
        left.sort();
        assert!(left.into_iter().eq((0..FRAMES).filter(|&number| !rule(number)).map(frame)));
        assert_eq!((traffic.sent, traffic.lost), (FRAMES.into(), 0));
        wire.delays.get()
    }

    #[test]
    fn a_replay_waits_for_dropped_frames_only_at_its_end() {
        assert_eq!(delays_of_replay(|_| false, true), 0);
        assert_eq!(delays_of_replay(|number| number % 100 == 99, true), 4);
        assert_eq!(delays_of_replay(|number| number % 100 != 0, true), 4);
    }

    #[test]
    fn without_order_or_without_arrivals_it_waits_once_for_each_window_of_drops() {
        assert_eq!(delays_of_replay(|number| number % 100 == 99, false), 4);
        let whole_windows = FRAMES as usize / WINDOW;
        assert_eq!(delays_of_replay(|_| true, true), 2 * whole_windows + 4);
        assert!(delays_of_replay(|number| number % 2 == 0, false) <= whole_windows + 4);
    }
}
