//! The stage that applies rules.

use crate::control::Watch;
use crate::policy::filter::{Filter, HEADER_LEN, Reason};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_stage::{Batch, DropCause, FrameMask, Stage};

/// Thousands of counters are too many to copy every millisecond.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(10);
/// The kernel's heap aligns a block to its size, so no other core shares the lines of this many.
const FEWEST_COUNTERS: usize = 16;

/// A filter that all cores share, with one core's hit counters.
pub struct FilterStage {
    filter: Arc<Filter>,
    hits: Vec<u64>,
    published: Watch<Vec<u64>>,
    publish_at: Duration,
}

impl FilterStage {
    /// Applies `filter`, which has `rules` rules. Returns where their hits are published.
    pub fn new(filter: Arc<Filter>, rules: usize) -> (Self, Watch<Vec<u64>>) {
        let mut hits = Vec::with_capacity(rules.max(FEWEST_COUNTERS));
        hits.resize(rules, 0);
        let published = Watch::new(hits.clone());
        let reader = published.reader();
        (Self { filter, hits, published, publish_at: Duration::ZERO }, reader)
    }

    fn publish(&self) {
        self.published.publish(|hits| hits.copy_from_slice(&self.hits));
    }
}

impl Stage for FilterStage {
    fn snap_len(&self) -> usize {
        HEADER_LEN
    }

    fn process(&mut self, batch: &mut Batch<'_>) {
        let [mut marked, mut filtered, mut unreadable] = [FrameMask::NONE; 3];
        for index in batch.pending() {
            let head = batch.heads().head(index);
            let verdict = self.filter.judge(batch.ingress(), head, head.len());
            if let Reason::Rule(rule) = verdict.reason
                && let Some(hits) = self.hits.get_mut(usize::from(rule))
            {
                *hits += 1;
            }
            if verdict.mirror {
                marked |= FrameMask::only(index);
            }
            match verdict.reason {
                _ if verdict.allow => {}
                Reason::Unreadable => unreadable |= FrameMask::only(index),
                Reason::Rule(_) | Reason::Default => filtered |= FrameMask::only(index),
            }
        }
        batch.mark(marked);
        batch.discard_as(filtered, DropCause::Filtered);
        batch.discard_as(unreadable, DropCause::Unreadable);
    }

    fn tick(&mut self, now: Duration) {
        if now >= self.publish_at {
            self.publish_at = now + PUBLISH_INTERVAL;
            self.publish();
        }
    }
}

/// A stage that has been replaced still accounts for its last frames.
impl Drop for FilterStage {
    fn drop(&mut self) {
        self.publish();
    }
}
