//! A drive as the flight recorder uses it.

use super::nvme::{CHECK_INTERVAL, Drive, trouble_of, unless_cut_off};
use crate::device::{Driver, Trouble};
use alloc::format;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::convert::Infallible;
use core::time::Duration;
use ringfence_base::{DmaPermit, yield_now};
use ringfence_recorder::{Error, Recorder, Refusal, roll_forward};

/// Before a restart, the last frames get this long to reach the medium.
const LAST_FRAMES: Duration = Duration::from_secs(2);

/// What the drive's supervisor shares with the job. Only the boot core has it.
pub(crate) struct Recording {
    pub(crate) recorder: RefCell<Recorder>,
    pub(crate) is_recording: Cell<bool>,
    /// What the drive calls itself, and why it is not written to, if it works and is not.
    pub(crate) name: RefCell<String>,
    pub(crate) refusal: RefCell<Option<String>>,
    /// When a restart was asked for.
    pub(crate) restart_at: Cell<Option<Duration>>,
    pub(crate) is_shut_down: Cell<bool>,
}

impl Recording {
    pub(crate) fn new(recorder: Recorder) -> Rc<Self> {
        Rc::new(Self {
            recorder: recorder.into(),
            is_recording: false.into(),
            name: RefCell::default(),
            refusal: None.into(),
            restart_at: None.into(),
            is_shut_down: false.into(),
        })
    }
}

pub(crate) struct RecordDriver {
    pub(crate) drive: Drive,
    pub(crate) shared: Rc<Recording>,
    /// Room for a record, taken at boot so that a recovery needs no memory.
    pub(crate) scratch: Vec<u8>,
}

impl RecordDriver {
    /// Steps the recorder, if it has the drive, until `is_done`.
    async fn run_until(
        &mut self,
        is_done: &dyn Fn(&Recording, Duration) -> bool,
    ) -> Result<(), Trouble> {
        let (Self { drive, shared, .. }, mut check_at) = (self, Duration::ZERO);
        loop {
            let now = drive.clock.now();
            if now >= check_at || drive.device.has_trouble() {
                drive.check()?;
                check_at = now + CHECK_INTERVAL;
            }
            if shared.refusal.borrow().is_none() {
                shared.recorder.borrow_mut().step(&mut drive.io, now).map_err(
                    |error| match error {
                        Error::Drive(error) => trouble_of(error),
                        error => Trouble::failed(error),
                    },
                )?;
            }
            if is_done(shared, now) {
                return Ok(());
            }
            yield_now().await;
        }
    }
}

impl Driver for RecordDriver {
    async fn start(&mut self, permit: &DmaPermit) -> Result<(), Trouble> {
        let found = self.drive.start(permit).await;
        let name = self.drive.name();
        let Drive { device, io, reader, clock, .. } = &mut self.drive;
        self.shared.name.replace(name.clone());
        let checkpoint = match found? {
            Ok((_, checkpoint)) => checkpoint,
            Err(Refusal(why)) => {
                log::error!(
                    "{device}: {name}: not recording, and the drive is left as it is: {why}"
                );
                self.shared.refusal.replace(Some(format!("the drive is left as it is: {why}")));
                return Ok(());
            }
        };
        let end = roll_forward((io, clock), (reader, &mut self.scratch), checkpoint);
        let end = unless_cut_off(device, end).await?;
        self.shared.recorder.borrow_mut().resume(end);
        self.run_until(&|shared, _| shared.recorder.borrow().has_begun()).await?;
        self.shared.is_recording.set(true);
        let (used, ring) = ((end.head - end.oldest) >> 20, end.label.ring >> 20);
        log::info!("{}: {name}: recording; {used} of {ring} MiB are in use", self.drive.device);
        Ok(())
    }

    async fn watch(&mut self) -> Result<Infallible, Trouble> {
        self.run_until(&|shared, _| shared.restart_at.get().is_some()).await?;
        let asked_at = self.drive.clock.now();
        self.shared.recorder.borrow_mut().end_at(asked_at);
        self.run_until(&|shared, now| {
            !shared.is_recording.get()
                || shared.recorder.borrow().has_ended()
                || now > asked_at + LAST_FRAMES
        })
        .await?;
        self.drive.controller.shut_down().await.map_err(trouble_of)?;
        self.shared.is_shut_down.set(true);
        core::future::pending().await
    }

    async fn stop(&mut self) {
        self.shared.is_recording.set(false);
        self.shared.refusal.take();
        self.drive.controller.stop().await;
    }

    async fn drain(&mut self) {
        if let Err(error) = self.shared.recorder.borrow_mut().abandon() {
            log::error!(
                "{}: a buffer that it was lent is out of use for good: {error}",
                self.drive.device
            );
        }
    }

    async fn reset(&mut self) -> Result<(), Trouble> {
        self.drive.reset().await
    }
}
