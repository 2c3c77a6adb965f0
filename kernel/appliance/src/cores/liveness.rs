//! Whether the forwarding cores are alive.

use alloc::vec::Vec;
use core::time::Duration;
use ringfence_forward::Heartbeat;

/// A core beats every millisecond. Firmware may hold one up, but not for this long.
const SILENCE: Duration = Duration::from_secs(3);
/// A longer gap between two checks counts as only this long, because whatever held the boot core up
/// may have held the others up too.
const LONGEST_GAP: Duration = Duration::from_secs(1);

pub(crate) const STOPPED: &str =
    "a forwarding core has stopped; reboot the box, unless its watchdog does";

pub(crate) struct Liveness {
    /// Each core's heartbeat, and its count when all were last seen to have moved.
    heartbeats: Vec<(Heartbeat, u64)>,
    checked_at: Option<Duration>,
    silent_for: Duration,
    unreported_progress: bool,
}

impl Liveness {
    pub(crate) fn new(heartbeats: impl Iterator<Item = Heartbeat>) -> Self {
        let heartbeats = heartbeats.map(|heartbeat| (heartbeat, 0)).collect();
        Self {
            heartbeats,
            checked_at: None,
            silent_for: Duration::ZERO,
            unreported_progress: false,
        }
    }

    pub(crate) fn check(&mut self, now: Duration) {
        let had_stopped = self.has_stopped();
        self.silent_for += LONGEST_GAP.min(now - self.checked_at.replace(now).unwrap_or(now));
        if self.heartbeats.iter().all(|(heartbeat, seen)| heartbeat.count() != *seen) {
            self.heartbeats.iter_mut().for_each(|(heartbeat, seen)| *seen = heartbeat.count());
            (self.silent_for, self.unreported_progress) = (Duration::ZERO, true);
        }
        match (had_stopped, self.has_stopped()) {
            (false, true) => log::error!("{STOPPED}"),
            (true, false) => log::info!("every forwarding core runs again"),
            _ => {}
        }
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.silent_for >= SILENCE
    }

    /// Whether every core has moved since this was last true.
    pub(crate) fn take_progress(&mut self) -> bool {
        core::mem::take(&mut self.unreported_progress)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_has_stopped_only_once_this_one_has_watched_it_be_silent() {
        let mut liveness = Liveness::new([Heartbeat::default()].into_iter());
        let verdicts = [10, 100, 101, 102].map(|second| {
            liveness.check(Duration::from_secs(second));
            liveness.has_stopped()
        });
        assert_eq!(verdicts, [false, false, false, true]);
        assert!(!liveness.take_progress());
    }
}
