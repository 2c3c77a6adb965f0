//! DMA faults: all are counted, and their lines in the log are rate-limited.

use super::confined::Confined;
use alloc::collections::VecDeque;
use alloc::format;
use alloc::string::String;
use core::time::Duration;
use ringfence_iommu::DmaFault;

const SHOWN_PER_WINDOW: u32 = 8;
const WINDOW: Duration = Duration::from_secs(5);
const REMEMBERED: usize = 8;

#[derive(Default)]
pub(crate) struct FaultLog {
    total: u64,
    latest: VecDeque<(Duration, String)>,
    window_ends: Duration,
    shown: u32,
    withheld: u64,
    overflowed: bool,
}

impl FaultLog {
    pub(crate) fn record(&mut self, fault: DmaFault, culprit: Option<&Confined>, now: Duration) {
        let fault = match culprit.and_then(|device| Some((device.kind(), device.name()?))) {
            Some((kind, name)) => format!("{fault} ({kind} {name})"),
            None => format!("{fault}"),
        };
        self.total += 1;
        if self.latest.len() == REMEMBERED {
            self.latest.pop_front();
        }
        if self.shown < SHOWN_PER_WINDOW {
            self.shown += 1;
            log::warn!("{fault}");
        } else {
            self.withheld += 1;
        }
        self.latest.push_back((now, fault));
    }

    /// Notes whether a poll found that records were lost, and sums up a window that has ended.
    pub(crate) fn polled(&mut self, overflowed: bool, now: Duration) {
        self.overflowed |= overflowed;
        if now < self.window_ends {
            return;
        }
        if self.withheld > 0 {
            log::warn!("{} more blocked requests were counted and not shown", self.withheld);
        }
        if self.overflowed {
            log::warn!("the IOMMU blocked more requests than it could record");
        }
        (self.window_ends, self.shown, self.withheld, self.overflowed) =
            (now + WINDOW, 0, 0, false);
    }

    pub(crate) fn total(&self) -> u64 {
        self.total
    }

    pub(crate) fn latest(&self) -> impl Iterator<Item = String> {
        self.latest.iter().map(|(at, fault)| format!("at {} s: {fault}", at.as_secs()))
    }
}
