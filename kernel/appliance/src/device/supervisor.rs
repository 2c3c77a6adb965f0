//! The life of one device: start it, let it work, and reset it for as long as it takes.
//!
//! It is written as one future, which housekeeping polls between batches, so that a device can
//! spend seconds in a reset while the others work.

use super::confined::Confined;
use super::trouble::{Blame, Trouble};
use alloc::rc::Rc;
use core::convert::Infallible;
use core::time::Duration;
use ringfence_base::{Clock, DmaPermit};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(32);
/// A device that has run this long starts again from the first back-off.
const FORGIVEN: Duration = Duration::from_secs(60);

/// What differs between kinds of device. The methods are called in this order, over and over, and
/// each of their waits has a deadline.
pub(crate) trait Driver {
    /// Starts a device that was just reset and is now attached to its domain.
    async fn start(&mut self, permit: &DmaPermit) -> Result<(), Trouble>;

    /// Watches the running device until it needs a reset, or until [`Confined::check`] fails.
    async fn watch(&mut self) -> Result<Infallible, Trouble>;

    /// Asks the device to stop. It is cut off afterwards, whether or not it obeys.
    async fn stop(&mut self);

    /// Takes back all that the device still had, now that it reaches nothing.
    async fn drain(&mut self);

    /// Prepares for a wait before the next reset. It is skipped if the device is not to blame.
    async fn prepare_to_wait(&mut self) {}

    /// Resets the device, which cannot reach memory meanwhile.
    async fn reset(&mut self) -> Result<(), Trouble>;
}

/// Never returns. `reset` is how the device's first reset went.
pub(crate) async fn supervise(
    device: Rc<Confined>,
    mut driver: impl Driver,
    clock: Clock,
    mut reset: Result<(), Trouble>,
) {
    let mut backoff = FIRST_BACKOFF;
    loop {
        let started_at = clock.now();
        let Err(trouble) = run(&device, &mut driver, reset).await;
        if clock.now() >= started_at + FORGIVEN {
            backoff = FIRST_BACKOFF;
        }

        device.mark_stopping();
        driver.stop().await;
        device.cut_off();
        driver.drain().await;
        let trouble = device.mark_stopped(trouble);

        let wait_ms = backoff.as_millis();
        match trouble.blame {
            Blame::External => log::warn!("{device}: {trouble}; resetting it now"),
            Blame::Failed => log::warn!("{device}: {trouble}; resetting it in {wait_ms} ms"),
            Blame::Suspect => {
                log::error!("{device}: quarantined: {trouble}; next try in {wait_ms} ms");
            }
        }
        if trouble.blame != Blame::External {
            driver.prepare_to_wait().await;
            clock.sleep(backoff).await;
            backoff = (2 * backoff).min(LONGEST_BACKOFF);
        }
        device.count_reset();
        reset = driver.reset().await;
    }
}

async fn run(
    device: &Confined,
    driver: &mut impl Driver,
    reset: Result<(), Trouble>,
) -> Result<Infallible, Trouble> {
    reset?;
    driver.start(&device.attach()?).await?;
    device.check()?;
    device.mark_running();
    driver.watch().await
}
