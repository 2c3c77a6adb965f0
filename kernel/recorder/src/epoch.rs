//! The time of day, from a clock that gives only whole seconds.
//!
//! Each reading bounds the moment at which the box started. The estimate moves only when a reading
//! rules it out, so it closes in on the tick, and then follows the drift between the two clocks.

use core::ops::RangeInclusive;
use core::time::Duration;

const SECOND: u64 = 1_000_000_000;
/// The first tick is found to this much.
const AT_FIRST: Duration = Duration::from_millis(5);
/// No whole number of these is a whole number of seconds for long, so readings fall on every part
/// of a second.
const LATER: Duration = Duration::from_micros(1_618_034);

/// The nanoseconds from 1970 to the box's start.
#[derive(Default)]
pub struct Epoch {
    estimate: u64,
    first_read: Option<Duration>,
    read_at: Duration,
}

impl Epoch {
    /// Zero until the clock has been read.
    pub fn get(&self) -> u64 {
        self.estimate
    }

    /// Whether it wants another reading.
    pub fn is_due(&self, now: Duration) -> bool {
        now >= self.read_at
    }

    /// Takes the `seconds` since 1970 that the clock gave, if any, at some moment of `during`.
    pub fn observe(&mut self, seconds: Option<u64>, during: RangeInclusive<Duration>) {
        let (before, after) = during.into_inner();
        let is_new = after < *self.first_read.get_or_insert(after) + LATER;
        self.read_at = after + if is_new { AT_FIRST } else { LATER };
        if let Some(seconds) = seconds {
            let less = |seconds: u64, uptime: Duration| {
                (seconds * SECOND).saturating_sub(uptime.as_nanos() as u64)
            };
            self.estimate = self.estimate.clamp(less(seconds, after), less(seconds + 1, before));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_tick_and_follows_a_drifting_clock_for_a_day() {
        const START: u64 = 1_800_000_000 * SECOND + 730_000_000;
        for drift_ppm in [-100, 0, 100] {
            let mut epoch = Epoch::default();
            while epoch.read_at < Duration::from_secs(86_400) {
                let (now, uptime) = (epoch.read_at, epoch.read_at.as_nanos() as u64);
                let truth = START + uptime.strict_add_signed(uptime as i64 / 1_000_000 * drift_ppm);
                let error_ms = (epoch.get() + uptime).abs_diff(truth) / 1_000_000;
                assert!(uptime < SECOND || error_ms <= 50, "{error_ms} ms off at {now:?}");
                epoch.observe(Some(truth / SECOND), now..=now);
            }
        }
    }
}
