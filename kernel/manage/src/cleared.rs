//! `clear counters`: what the console and the screen leave out. Metrics and JSON never fall.

use alloc::vec::Vec;
use core::time::Duration;

use crate::{PortStatus, RecorderStatus, Status};

#[derive(Default)]
pub(crate) struct Cleared {
    /// When it was last done.
    pub at: Option<Duration>,
    ports: Vec<PortStatus>,
    rule_hits: Vec<u64>,
    recorder: Option<RecorderStatus>,
}

impl Cleared {
    pub fn new(status: Status, recorder: Option<RecorderStatus>, now: Duration) -> Self {
        Self { at: Some(now), ports: status.ports, rule_hits: status.rule_hits, recorder }
    }

    /// Keeps each rule's share when the rules are replaced. A rule that an undo brings back has none.
    pub fn follow_rules(&mut self, origins: &[Option<usize>]) {
        if !self.rule_hits.is_empty() {
            let hits = |origin: &Option<usize>| origin.map_or(0, |origin| self.rule_hits[origin]);
            self.rule_hits = origins.iter().map(hits).collect();
        }
    }

    /// Resets and DMA faults are left, since they are a port's record and not its traffic.
    pub fn subtract_from(&self, status: &mut Status, recorder: Option<&mut RecorderStatus>) {
        let less = |count: &mut u64, then: u64| *count = count.saturating_sub(then);
        status.rule_hits.iter_mut().zip(&self.rule_hits).for_each(|(now, then)| less(now, *then));
        if let Some((now, then)) = recorder.zip(self.recorder.as_ref()) {
            less(&mut now.recorded, then.recorded);
            less(&mut now.missed, then.missed);
            less(&mut now.bytes_written, then.bytes_written);
        }
        for (now, then) in status.ports.iter_mut().zip(&self.ports) {
            less(&mut now.rx_frames, then.rx_frames);
            less(&mut now.rx_bytes, then.rx_bytes);
            less(&mut now.tx_frames, then.tx_frames);
            less(&mut now.tx_bytes, then.tx_bytes);
            less(&mut now.pause_rx, then.pause_rx);
            less(&mut now.pause_tx, then.pause_tx);
            for (now, then) in [(&mut now.drops, &then.drops), (&mut now.errors, &then.errors)] {
                for (name, count) in now {
                    less(count, then.iter().find(|it| it.0 == *name).map_or(0, |it| it.1));
                }
            }
        }
    }
}
