//! The lane of RFC 2544's trials: sends so many frames at a steady pace, and counts what comes back.
//!
//! Its frames are the generator's, with another sender for each trial. Unlike the self-test's lane
//! it does not wait for its frames to come back before it sends more, since loss is what it seeks.

use crate::control::{OrderReceiver, OrderSender, QueuePhase, orders};
use crate::lane::Lane;
use crate::policy::probe::{Arrival, HEADER_LEN, Histogram, Latency, Pacer, Probe, SequenceWindow};
use crate::queue::{BufferedReceiver, BufferedTransmitter, Geometry};
use core::time::Duration;
use ringfence_base::Clock;
use ringfence_queues::{Frame, LARGEST_BATCH};
use ringfence_types::MacAddress;

/// A trial has not kept its pace once it has fallen behind by one part in so many.
const PACE_TOLERANCE: u64 = 1000;
/// The same for stalls. Firmware that takes every core for a millisecond now and then would
/// otherwise leave no trial standing.
const STALL_TOLERANCE: u64 = 33;
/// A card that keeps up may still hold this many segments, since it gives them back in batches.
const UNREPORTED: u32 = 96;
const SMALLEST_BUFFER: u32 = 1024;

/// What a trial sends.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trial {
    /// The port that otherwise receives sends it, so that bridges learn where that port is.
    pub is_backwards: bool,
    /// The frames' Ethernet source and destination.
    pub addresses: [MacAddress; 2],
    /// Their length, without CRC.
    pub size: usize,
    /// How many go in a second.
    pub rate: u64,
    /// How many go in all.
    pub frames: u64,
    /// How long after the last one they may still come back.
    pub wait: Duration,
}

/// What has become of a trial's frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TrialCounts {
    /// Frames given to the card. A trial that loses its pace or a link stops short.
    pub sent: u64,
    /// How many more the nominal rate would have sent in the same time.
    pub forgone: u64,
    /// The frames that came back in time and at their length, each counted once.
    pub received: u64,
    /// Those of them that came after a later one.
    pub reordered: u64,
    /// No more will be sent or counted.
    pub finished: bool,
    /// A port has been without link since the trial began.
    pub lost_link: bool,
    /// The receive ring may have been full.
    pub crowded: bool,
    /// The least latency and the rest, once it has finished with any frame back.
    pub latency: Option<(u64, Latency)>,
}

/// Housekeeping's handle on a [`TrialLane`].
pub struct TrialControl(OrderSender<Trial, TrialCounts>);

impl TrialControl {
    /// Ends the current trial and begins another.
    pub fn begin(&mut self, trial: Trial) {
        self.0.send(trial);
    }

    /// How the current trial stands.
    pub fn counts(&mut self) -> TrialCounts {
        let (counts, is_current) = self.0.counts();
        if is_current { counts } else { TrialCounts::default() }
    }
}

/// The queues of the two ports between which a device is measured.
#[repr(align(128))]
pub struct TrialLane {
    receiver: BufferedReceiver,
    /// That of the port that sends, and that of the port that receives.
    transmitters: [BufferedTransmitter; 2],
    clock: Clock,
    batch_size: usize,
    boot: u64,
    trial: Trial,
    pacer: Pacer,
    /// The most segments that may wait for the card, which after a pause would send them at once.
    backlog_limit: u32,
    /// When frames are no longer awaited, once no more are sent.
    deadline_ns: Option<u64>,
    /// The buffers that have been taken since the ring was last empty.
    unbroken: u32,
    window: SequenceWindow,
    latencies: Histogram,
    least_ns: u64,
    latest: TrialCounts,
    orders: OrderReceiver<Trial, TrialCounts>,
}

impl TrialLane {
    /// `boot` tells this box's frames from another's.
    pub fn new(
        receiver: BufferedReceiver,
        transmitters: [BufferedTransmitter; 2],
        boot: u64,
        batch_size: usize,
        clock: Clock,
    ) -> (Self, TrialControl) {
        let (control, orders) = orders();
        let lane = Self {
            receiver,
            transmitters,
            clock,
            batch_size: batch_size.min(LARGEST_BATCH),
            boot,
            trial: Trial::default(),
            pacer: Pacer::steady(0, 0),
            backlog_limit: 0,
            deadline_ns: Some(0),
            unbroken: 0,
            window: SequenceWindow::new(0, 0),
            latencies: Histogram::new(),
            least_ns: u64::MAX,
            latest: TrialCounts::default(),
            orders,
        };
        (lane, TrialControl(control))
    }

    fn begin(&mut self, number: u32, trial: Trial) {
        self.pacer = Pacer::steady(trial.rate, trial.frames);
        let segments = trial.size.div_ceil(Geometry::TRANSMIT_SLOT) as u32;
        self.backlog_limit = UNREPORTED + self.pacer.longest_burst() as u32 * segments;
        self.window = SequenceWindow::new(self.boot.wrapping_add(number.into()), 0);
        self.latencies.clear();
        (self.trial, self.deadline_ns, self.least_ns) = (trial, None, u64::MAX);
        self.latest = TrialCounts::default();
    }

    fn send(&mut self) -> u32 {
        let Trial { is_backwards, addresses: [source, destination], size, .. } = self.trial;
        let (sent_ns, first) = (self.clock.nanoseconds(), self.pacer.sent());
        let due = self.pacer.due(sent_ns, self.batch_size);
        let [behind, stalled] = self.pacer.forgone();
        let is_void = behind > self.trial.frames / PACE_TOLERANCE
            || stalled > self.trial.frames / STALL_TOLERANCE
            || self.latest.lost_link;
        let transmitter = &mut self.transmitters[usize::from(is_backwards)];
        transmitter.begin();
        if !is_void && transmitter.pending() <= self.backlog_limit {
            for sequence in first..first + due as u64 {
                if !transmitter.fits(size) {
                    break;
                }
                let probe = Probe { sender: self.window.sender, sequence, sent_ns };
                transmitter.put_private(&probe.header(destination, source), size);
                self.pacer.record(1);
            }
            transmitter.flush();
        }
        (self.latest.sent, self.latest.forgone) = (self.pacer.sent(), behind + stalled);
        if is_void || self.pacer.is_finished() {
            self.deadline_ns = Some(sent_ns + self.trial.wait.as_nanos() as u64);
        }
        (self.latest.sent - first) as u32
    }

    fn receive(&mut self) -> u32 {
        let mut lengths = [0; LARGEST_BATCH];
        let Some(taken) = self.receiver.look(&mut lengths[..self.batch_size]) else {
            self.unbroken = 0;
            return 0;
        };
        self.unbroken =
            self.unbroken.saturating_add(taken.frames.max(taken.bytes / SMALLEST_BUFFER));
        self.latest.crowded |= self.unbroken >= self.receiver.receiver.queue.entries() / 2;
        let (now_ns, mut head) = (self.clock.nanoseconds(), [0; HEADER_LEN]);
        for (index, &len) in lengths.iter().enumerate().take(taken.frames as usize) {
            if len as usize == self.trial.size && !self.latest.finished {
                self.receiver.read(index, &mut head);
                self.count(&head, now_ns);
            }
        }
        self.receiver.finish(taken);
        // A batch is also short at the end of the ring, and where a frame has several buffers.
        let is_short = (taken.frames as usize) < self.batch_size;
        if is_short && self.receiver.receiver.peek(&mut [Frame::default()]).is_empty() {
            self.unbroken = 0;
        }
        taken.frames
    }

    #[inline]
    fn count(&mut self, head: &[u8], now_ns: u64) {
        let Some(Probe { sender, sequence, sent_ns }) = Probe::parse(head) else { return };
        // A frame from behind the window may be a duplicate, which must not make up for a loss.
        if sender != self.window.sender
            || sequence >= self.latest.sent
            || self.window.has_forgotten(sequence)
        {
            return;
        }
        match self.window.arrive(sequence) {
            Arrival::Duplicate => return,
            Arrival::Late => self.latest.reordered += 1,
            Arrival::InOrder => {}
        }
        self.latest.received += 1;
        let latency = now_ns.saturating_sub(sent_ns);
        self.latencies.record(latency);
        self.least_ns = self.least_ns.min(latency);
    }
}

impl Lane for TrialLane {
    fn poll(&mut self) -> u32 {
        let Some(deadline_ns) = self.deadline_ns else { return self.receive() + self.send() };
        // After a stall, frames that came in time are still in the ring. So the trial ends only
        // with a look that began after the deadline and found none of them.
        let (is_late, before) = (self.clock.nanoseconds() >= deadline_ns, self.latest.received);
        let frames = self.receive();
        let TrialCounts { sent, received, .. } = self.latest;
        self.latest.finished |= received == sent || (is_late && received == before);
        frames
    }

    fn tend(&mut self, now: Duration) {
        self.receiver.tend();
        self.transmitters.iter_mut().for_each(|transmitter| transmitter.tend(now));
        if let Some((number, trial)) = self.orders.take() {
            self.begin(number, trial);
        }
        self.latest.lost_link |= !self.transmitters[0].is_open()
            || self.receiver.receiver.control.phase != QueuePhase::Up;
        if self.latest.finished && self.latest.latency.is_none() {
            self.latest.latency = self.latencies.latency().map(|rest| (self.least_ns, rest));
        }
        self.orders.report(self.latest);
    }
}
