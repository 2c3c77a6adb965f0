//! A clock for tests and models.

use crate::TimeSource;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicU64, Ordering};
use core::time::Duration;

/// Time that passes only when told to, or by a step on each turn of a blocking wait. It lets
/// models run through minutes in microseconds.
pub struct VirtualTime {
    nanoseconds: AtomicU64,
    step: Duration,
}

impl VirtualTime {
    /// Starts at zero. Each turn of a blocking wait takes `step`.
    pub fn new(step: Duration) -> Arc<Self> {
        Arc::new(Self { nanoseconds: AtomicU64::new(0), step })
    }

    /// Moves time on.
    pub fn advance(&self, duration: Duration) {
        self.nanoseconds.fetch_add(duration.as_nanos() as u64, Ordering::Relaxed);
    }
}

impl TimeSource for VirtualTime {
    fn nanoseconds(&self) -> u64 {
        self.nanoseconds.load(Ordering::Relaxed)
    }

    fn relax(&self) {
        self.advance(self.step);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Clock, TimedOut};

    const MILLISECOND: Duration = Duration::from_millis(1);

    #[test]
    fn a_wait_ends_at_its_deadline() {
        let clock = Clock::new(VirtualTime::new(MILLISECOND));
        assert_eq!(clock.spin_until(10 * MILLISECOND, || false), Err(TimedOut));
        assert_eq!(clock.now(), 10 * MILLISECOND);
    }

    #[test]
    fn a_cpu_that_was_held_up_tries_once_more() {
        let time = VirtualTime::new(MILLISECOND);
        let mut answers = [false, true].into_iter();
        let outcome = Clock::new(time.clone()).spin_until(MILLISECOND, || {
            time.advance(1000 * MILLISECOND);
            answers.next().unwrap()
        });
        assert_eq!(outcome, Ok(()));
    }
}
