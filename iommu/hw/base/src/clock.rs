//! Time, and waits that always have a deadline.

use alloc::sync::Arc;
use core::future::poll_fn;
use core::sync::atomic::{AtomicU64, Ordering};
use core::task::Poll;
use core::time::Duration;

/// A monotonic clock.
pub trait TimeSource: Send + Sync {
    /// Nanoseconds since an arbitrary start.
    fn nanoseconds(&self) -> u64;

    /// Called on each turn of a blocking wait.
    fn relax(&self) {
        core::hint::spin_loop();
    }
}

/// A deadline passed before its condition held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("timed out")]
pub struct TimedOut;

/// A shared handle on a [`TimeSource`].
///
/// Its futures register no waker: whoever owns one polls it on every turn of a loop.
#[derive(Clone)]
pub struct Clock(Arc<dyn TimeSource>);

impl Clock {
    /// Wraps `source`.
    pub fn new(source: Arc<dyn TimeSource>) -> Self {
        Self(source)
    }

    /// The time since the source's start.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds())
    }

    /// [`Clock::now`] as a plain count, for the packet path.
    #[inline]
    pub fn nanoseconds(&self) -> u64 {
        self.0.nanoseconds()
    }

    /// Blocks for at least `duration`.
    pub fn spin(&self, duration: Duration) {
        let end = self.now() + duration;
        while self.now() < end {
            self.0.relax();
        }
    }

    /// Blocks until `done` holds. It gets a last try after the deadline, so that a CPU which was
    /// held up (by SMM or a hypervisor) does not blame the device.
    pub fn spin_until(
        &self,
        timeout: Duration,
        mut done: impl FnMut() -> bool,
    ) -> Result<(), TimedOut> {
        let deadline = self.now() + timeout;
        loop {
            let late = self.now() >= deadline;
            if done() {
                return Ok(());
            }
            if late {
                return Err(TimedOut);
            }
            self.0.relax();
        }
    }

    /// Lets other work run for at least `duration`.
    pub async fn sleep(&self, duration: Duration) {
        let end = self.now() + duration;
        poll_fn(|_| if self.now() >= end { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// Tries `done` every `interval`, letting other work run between tries, with a last try after
    /// the deadline.
    pub async fn until(
        &self,
        timeout: Duration,
        interval: Duration,
        mut done: impl FnMut() -> bool,
    ) -> Result<(), TimedOut> {
        let deadline = self.now() + timeout;
        loop {
            let late = self.now() >= deadline;
            if done() {
                return Ok(());
            }
            if late {
                return Err(TimedOut);
            }
            yield_now().await;
            self.sleep(interval).await;
        }
    }
}

/// Ends the current slice of work, so that a long run of register accesses delays no frame.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(
        |_| if core::mem::replace(&mut yielded, true) { Poll::Ready(()) } else { Poll::Pending },
    )
    .await;
}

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
