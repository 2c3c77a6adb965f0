//! The filter's table of connections: sweeping it, counting it and listing it.

use crate::problem::Problem;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt::Display;
use core::net::IpAddr;
use core::time::Duration;
use ringfence_forward::policy::track::{Connections, Counts};
use ringfence_forward::{FilterStage, Watch};
use ringfence_manage::{ConnectionCounts, ConnectionTable};

/// So many buckets take a few microseconds. A table for a million is swept in under two seconds.
const BUCKETS_PER_SLICE: usize = 128;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct ConnectionKeeper {
    table: Arc<Connections>,
    capacity: usize,
    /// Each core's counts, and the latest that were read.
    cores: Vec<(Watch<Counts>, Counts)>,
    swept: Counts,
    next_bucket: usize,
    now: Duration,
    /// How many refusals have been warned of, and when the next warning may come.
    warned_of: u64,
    warn_at: Duration,
}

impl ConnectionKeeper {
    pub(super) fn new(capacity: usize, seed: u64) -> Result<Self, Problem> {
        Ok(Self {
            table: Arc::new(Connections::new(capacity, seed)?),
            capacity,
            cores: Vec::new(),
            swept: Counts::default(),
            next_bucket: 0,
            now: Duration::ZERO,
            warned_of: 0,
            warn_at: Duration::ZERO,
        })
    }

    pub(super) fn share_with(&mut self, stage: FilterStage) -> FilterStage {
        self.cores.push((stage.watch_connections(), Counts::default()));
        stage.tracking(self.table.clone())
    }

    pub(super) fn tend(&mut self, now: Duration) {
        let end = self.next_bucket + BUCKETS_PER_SLICE;
        self.table.sweep(self.next_bucket..end, now, &mut self.swept);
        (self.next_bucket, self.now) = (if end < self.table.buckets() { end } else { 0 }, now);
        let ConnectionCounts { refused, capacity, .. } = self.counts();
        if refused > self.warned_of && now >= self.warn_at {
            log::warn!(
                "filter: the table of connections is full, and {} new ones were dropped; raise \
                 `connections` from {capacity}",
                refused - self.warned_of
            );
            (self.warned_of, self.warn_at) = (refused, now + WARNING_INTERVAL);
        }
    }
}

impl ConnectionTable for ConnectionKeeper {
    fn counts(&mut self) -> ConnectionCounts {
        let mut total = self.swept;
        for (watch, counts) in &mut self.cores {
            watch.refresh(counts);
            total += *counts;
        }
        let Counts { opened, evicted, refused, frames, .. } = total;
        let (held, capacity) = (total.held(), self.capacity as u64);
        ConnectionCounts { held, capacity, opened, evicted, refused, frames }
    }

    fn list(
        &self,
        from: usize,
        host: Option<IpAddr>,
        each: &mut dyn FnMut(&dyn Display),
    ) -> Option<usize> {
        let end = from + BUCKETS_PER_SLICE;
        let listed = self.table.list(from..end, self.now);
        listed.filter(|it| host.is_none_or(|host| it.involves(host))).for_each(|it| each(&it));
        (end < self.table.buckets()).then_some(end)
    }
}
