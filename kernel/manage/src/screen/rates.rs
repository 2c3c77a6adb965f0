//! Rates, from the change in counters between two snapshots.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;

use crate::report::Snapshot;

/// Frames and bits received, then frames and bits sent.
pub(super) type PortRates = [u64; 4];
const BITS_SENT: usize = 3;

pub(super) struct Rates {
    taken_at: Duration,
    totals: Vec<PortRates>,
    /// Each port's traffic in a second.
    pub ports: Vec<PortRates>,
    /// Bits a second out of all ports but the management port, newest first.
    pub history: VecDeque<u64>,
    history_length: usize,
}

impl Rates {
    pub fn new(history_length: usize) -> Self {
        let (totals, ports, history) = Default::default();
        Self { taken_at: Duration::ZERO, totals, ports, history, history_length }
    }

    pub fn update(&mut self, snapshot: &Snapshot) {
        let ports = &snapshot.status.ports;
        let elapsed_ms = (snapshot.uptime.saturating_sub(self.taken_at).as_millis() as u64).max(1);
        let bits = |bytes: u64| bytes.wrapping_mul(8);
        let totals =
            ports.iter().map(|p| [p.rx_frames, bits(p.rx_bytes), p.tx_frames, bits(p.tx_bytes)]);
        let totals: Vec<PortRates> = totals.collect();
        let rates = totals.iter().enumerate().map(|(port, now)| {
            let before = self.totals.get(port).unwrap_or(now);
            core::array::from_fn(|i| {
                now[i].saturating_sub(before[i]).saturating_mul(1000) / elapsed_ms
            })
        });
        self.ports = rates.collect();
        let forwarding =
            ports.iter().zip(&self.ports).filter(|(port, _)| port.role != "management");
        self.history
            .push_front(forwarding.fold(0, |sum, (_, rates)| rates[BITS_SENT].saturating_add(sum)));
        self.history.truncate(self.history_length);
        (self.totals, self.taken_at) = (totals, snapshot.uptime);
    }
}
