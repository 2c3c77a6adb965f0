//! Time, and waits that always have a deadline.

use alloc::sync::Arc;
use core::future::poll_fn;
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
