//! Rate, loss, reordering and latency of the probes that arrive.

use alloc::vec::Vec;

use super::histogram::{Histogram, Latency};
use super::window::{Arrival, SequenceWindow};
use super::{Probe, mean_rate};

/// How many senders are followed at once. One more displaces the one longest silent.
const MAX_STREAMS: usize = 16;

/// What has arrived so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Analysis {
    /// Probes, duplicates apart.
    pub received: u64,
    /// Sequence numbers that are missing. Another box's count from the first that was heard.
    pub lost: u64,
    /// Probes that came after one with a higher number.
    pub reordered: u64,
    /// The mean rate from the first probe to the last.
    pub frames_per_second: u64,
    /// Of this box's own probes only, as two boxes share no clock.
    pub latency: Option<Latency>,
}

/// Follows the probes that reach a box.
#[derive(Clone)]
pub struct Analyser {
    own: u64,
    streams: Vec<SequenceWindow>,
    latencies: Histogram,
    counts: Analysis,
    first_ns: u64,
    last_ns: u64,
}

impl Analyser {
    /// An analyser for the box whose own probes name `own` as their sender.
    pub fn new(own: u64) -> Self {
        Self {
            own,
            streams: Vec::with_capacity(MAX_STREAMS),
            latencies: Histogram::new(),
            counts: Analysis::default(),
            first_ns: u64::MAX,
            last_ns: 0,
        }
    }

    /// Takes note of the frame that starts with `header`, if it is a probe.
    #[inline]
    pub fn observe(&mut self, header: &[u8], now_ns: u64) {
        let Some(probe) = Probe::parse(header) else { return };
        let is_own = probe.sender == self.own;
        let first = if is_own { 0 } else { probe.sequence };
        let Some(stream) = self.stream_of(probe.sender, first) else { return };
        stream.heard_ns = now_ns;
        match stream.arrive(probe.sequence) {
            Arrival::Duplicate => return,
            Arrival::Late => self.counts.reordered += 1,
            Arrival::InOrder => {}
        }
        self.counts.received += 1;
        self.first_ns = self.first_ns.min(now_ns);
        self.last_ns = now_ns;
        if is_own {
            self.latencies.record(now_ns.saturating_sub(probe.sent_ns));
        }
    }

    /// Says that this box sent `frames` in all and that none is still on its way, so that the
    /// loss of its last frames, which leaves no gap, is counted too.
    pub fn settle(&mut self, frames: u64) {
        if let Some(stream) = self.stream_of(self.own, 0) {
            stream.settled = frames;
        }
    }

    /// The figures so far. Takes a few microseconds.
    pub fn report(&self) -> Analysis {
        let lost = self
            .streams
            .iter()
            .map(SequenceWindow::lost)
            .fold(self.counts.lost, u64::saturating_add);
        let rate = mean_rate(self.counts.received, self.first_ns, self.last_ns).unwrap_or(0);
        let latency = self.latencies.latency();
        Analysis { lost, frames_per_second: rate, latency, ..self.counts }
    }

    #[inline]
    fn stream_of(&mut self, sender: u64, first: u64) -> Option<&mut SequenceWindow> {
        match self.streams.iter().position(|stream| stream.sender == sender) {
            Some(index) => self.streams.get_mut(index),
            None => self.follow(SequenceWindow::new(sender, first)),
        }
    }

    #[cold]
    fn follow(&mut self, stream: SequenceWindow) -> Option<&mut SequenceWindow> {
        if self.streams.len() < MAX_STREAMS {
            self.streams.push(stream);
            return self.streams.last_mut();
        }
        // Our own stream stays: on coming back it would count all its past as lost.
        let own = self.own;
        let worth = |stream: &&mut SequenceWindow| (stream.sender == own, stream.heard_ns);
        let displaced = self.streams.iter_mut().min_by_key(worth)?;
        self.counts.lost = self.counts.lost.saturating_add(displaced.lost());
        *displaced = stream;
        Some(displaced)
    }
}
