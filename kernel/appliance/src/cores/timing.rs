//! How fast each forwarding core runs, and how long it has been away from its rings.

use crate::host::{Gauge, Host};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_forward::{Heartbeat, Worker};
use ringfence_manage::{Cores, WorkerStatus};
use ringfence_types::few::SmallMap;

/// A gap counts as recent in its own period and the next, so a scrape each minute misses none.
const PERIOD: Duration = Duration::from_secs(60);

pub(crate) struct Timing {
    /// Each status is as of the end of the last period.
    workers: Vec<(Heartbeat, Arc<Gauge>, WorkerStatus)>,
    boot_core: Option<Arc<Gauge>>,
    period_ends: Duration,
}

impl Timing {
    pub(crate) fn new(host: &Host, workers: &SmallMap<usize, Worker>) -> Self {
        let watch = |(&core, worker): (&usize, &Worker)| {
            let gauge = host.gauges.get(core).cloned().unwrap_or_else(|| Gauge::new(core as u32));
            let node = host.cores.get(core).copied().flatten();
            let status = WorkerStatus { cpu: gauge.id, node, ..WorkerStatus::default() };
            (worker.heartbeat(), gauge, status)
        };
        let workers = workers.iter().map(watch).collect();
        Self { workers, boot_core: host.gauges.first().cloned(), period_ends: PERIOD }
    }

    pub(crate) fn tend(&mut self, now: Duration) {
        if now >= self.period_ends {
            self.period_ends = now + PERIOD;
            for (heartbeat, _, status) in &mut self.workers {
                status.recent_gap = heartbeat.take_longest_gap();
                status.longest_gap = status.longest_gap.max(status.recent_gap);
            }
        }
    }

    pub(crate) fn report(&self) -> Cores {
        let workers = self.workers.iter().map(|(heartbeat, gauge, status)| {
            let gap = heartbeat.longest_gap();
            WorkerStatus {
                megahertz: gauge.megahertz(),
                longest_gap: status.longest_gap.max(gap),
                recent_gap: status.recent_gap.max(gap),
                ..*status
            }
        });
        // An SMI stops every CPU, so one count stands for all.
        Cores { workers: workers.collect(), smis: self.boot_core.as_ref().and_then(|it| it.smis()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ringfence_base::{Clock, VirtualTime};

    #[test]
    fn a_stall_is_recent_for_a_minute_or_two_and_the_longest_for_ever() {
        let time = VirtualTime::new(Duration::ZERO);
        let clock = Clock::new(time.clone());
        let gauges = Vec::from([0, 6].map(Gauge::new));
        let host = Host::new([Some(0), Some(1)].into(), 0).with_gauges(gauges.clone());
        let mut workers = SmallMap::from_iter([(1, Worker::new(Vec::new(), clock.clone()))]);
        let mut timing = Timing::new(&host, &workers);
        let mut after = |steps: usize, milliseconds| {
            for _ in 0..steps {
                time.advance(Duration::from_millis(milliseconds));
                workers.get_mut(&1).unwrap().step();
                timing.tend(clock.now());
            }
            let worker = timing.report().workers[0];
            (worker.longest_gap.as_millis(), worker.recent_gap.as_millis())
        };
        assert_eq!(after(1, 5000), (0, 0), "the wait for the first step is no gap");
        assert_eq!(after(1, 700), (700, 700));
        assert_eq!(after(1100, 100), (700, 700));
        assert_eq!(after(100, 100), (700, 100));

        let readings =
            |cores: Cores| (cores.workers[0].cpu, cores.workers[0].megahertz, cores.smis);
        assert_eq!(readings(timing.report()), (6, None, None));
        gauges[0].set(Some(800), Some(0));
        gauges[1].set(Some(3300), Some(0));
        assert_eq!(readings(timing.report()), (6, Some(3300), Some(0)));
    }
}
