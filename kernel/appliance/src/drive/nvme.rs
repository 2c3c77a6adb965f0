//! What every use of a drive needs: starting it, finding its label, and watching over it.

use crate::device::{Confined, Trouble};
use alloc::rc::Rc;
use alloc::string::String;
use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;
use core::time::Duration;
use ringfence_base::{Clock, DmaPermit};
use ringfence_drivers::nvme::{Controller, Io, Namespace, NvmeError};
use ringfence_recorder::{Reader, Refusal, find_label};
use ringfence_recording::Checkpoint;

/// How often a drive's status is read.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Drive {
    pub(crate) device: Rc<Confined>,
    pub(super) controller: Controller,
    pub(super) io: Io,
    pub(crate) reader: Reader,
    pub(super) clock: Clock,
}

pub(super) fn trouble_of(error: NvmeError) -> Trouble {
    if error.is_suspect() { Trouble::suspect(error) } else { Trouble::failed(error) }
}

/// Ends `work` as soon as `device` is quarantined, and not only when its commands time out.
pub(super) async fn unless_cut_off<T>(
    device: &Confined,
    work: impl Future<Output = Result<T, NvmeError>>,
) -> Result<T, Trouble> {
    let mut work = pin!(work);
    poll_fn(|context| match device.check() {
        Ok(()) => work.as_mut().poll(context).map_err(trouble_of),
        Err(trouble) => Poll::Ready(Err(trouble)),
    })
    .await
}

impl Drive {
    pub(super) async fn reset(&mut self) -> Result<(), Trouble> {
        self.controller.reset().await.map_err(trouble_of)
    }

    /// Starts it, and chooses the namespace that was prepared. Nothing is written.
    pub(super) async fn start(
        &mut self,
        permit: &DmaPermit,
    ) -> Result<Result<(Namespace, Checkpoint), Refusal>, Trouble> {
        let Self { device, controller, io, reader, clock } = self;
        unless_cut_off(device, async {
            controller.start(permit, io).await?;
            find_label(controller, (io, clock), reader).await
        })
        .await
    }

    /// What it last called itself.
    pub(super) fn name(&self) -> String {
        self.controller.identity().map(|identity| identity.name.clone()).unwrap_or_default()
    }

    pub(super) fn check(&self) -> Result<(), Trouble> {
        self.device.check()?;
        self.controller.check().map_err(trouble_of)
    }
}
