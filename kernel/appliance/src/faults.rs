//! DMA faults: counted in full, shown within a ration.

use alloc::collections::VecDeque;
use alloc::format;
use alloc::string::String;
use core::fmt;
use core::time::Duration;
use ringfence_iommu::DmaFault;

const SHOWN_PER_WINDOW: u32 = 8;
const WINDOW: Duration = Duration::from_secs(5);
const REMEMBERED: usize = 8;

struct Blamed {
    fault: DmaFault,
    name: Option<String>,
}

impl fmt::Display for Blamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.fault)?;
        self.name.iter().try_for_each(|name| write!(f, " (port {name})"))
    }
}

#[derive(Default)]
pub(crate) struct FaultLog {
    total: u64,
    latest: VecDeque<(Duration, Blamed)>,
    window_ends: Duration,
    shown: u32,
    withheld: u64,
    overflowed: bool,
}

impl FaultLog {
    /// `name` is that of the port that caused it.
    pub(crate) fn record(&mut self, fault: DmaFault, name: Option<String>, now: Duration) {
        let fault = Blamed { fault, name };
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
