//! A box that records: no frame is sent before its drive is ready, and none is left unwritten.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::statvfs;
use ringfence_lab::Lab;
use ringfence_recording::Checkpoint;

use super::counters::Recorder;
use super::display::Display;
use super::drive::Drive;
use super::rehearsal::quoted;
use crate::{recording, stdio};

/// The box itself gives up on its drive after 65 seconds.
const FINISH_LIMIT: Duration = Duration::from_secs(70);
const POLL: Duration = Duration::from_millis(20);

pub struct Recording<'d> {
    drive: &'d Drive,
    /// The log as it was before the lab sent any frame.
    before: Checkpoint,
}

impl<'d> Recording<'d> {
    /// Shows the log until the box records, and fails if it will not.
    pub fn await_start(lab: &Lab, display: &mut Display, drive: &'d Drive) -> Result<Self> {
        let has_started = |lab: &Lab| Ok(status(lab)?.state != "starting");
        display.follow_until(has_started, "the recorder did not start in time")?;
        require_recording(&status(lab)?, drive)?;
        Ok(Self { drive, before: recording::ends(&drive.path)? })
    }

    /// Has the box put its last frames on the medium, which ends QEMU, and says what was recorded.
    pub fn finish(self, lab: &Lab, display: &mut Display) -> Result<()> {
        let (Self { drive, before }, last) = (self, status(lab)?);
        display.show_log()?;
        if last.missed > 0 && statvfs(&drive.path).is_ok_and(|it| it.blocks_available() == 0) {
            let name = drive.path.display();
            stdio::warn(format_args!("the file system that holds {name} is full; make room there"));
        }
        if let Err(error) = require_recording(&last, drive) {
            let Recorder { recorded, missed, .. } = last;
            let counts = format!("{recorded} frames recorded, {missed} missed");
            return display.say(&format!("{counts}, and any others are lost too")).and(Err(error));
        }
        // No counter says that nothing is left in a core's open record. Before a restart the box
        // sees to that itself.
        lab.console().type_keys("reboot\r")?;
        let deadline = Instant::now() + FINISH_LIMIT;
        while lab.is_running() {
            ensure!(Instant::now() < deadline, "the box did not write its last frames in time");
            thread::sleep(POLL);
        }
        let (after, missed) = (recording::ends(&drive.path)?, last.missed);
        let recorded = after.next_frame.saturating_sub(before.next_frame + missed);
        display.say(&format!("{recorded} frames recorded, {missed} missed"))?;
        if drive.is_kept {
            let file = quoted(Some(&drive.path), "FILE");
            display.say(&format!("  ringfence recording export {file} -o out.pcapng"))?;
        }
        if after.oldest > before.head {
            stdio::warn(
                "the drive filled, so the first frames are overwritten; `ringfence recording init \
                 --size` makes a larger one",
            );
        }
        Ok(())
    }
}

fn status(lab: &Lab) -> Result<Recorder> {
    Recorder::from_status(&lab.console().status()?).context("this image has no recorder")
}

fn require_recording(
    Recorder { disk, state, problem, .. }: &Recorder,
    drive: &Drive,
) -> Result<()> {
    let (name, cause) = (drive.path.display(), if problem.is_empty() { state } else { problem });
    ensure!(state == "recording", "the box does not record on {name}, at {disk}: {cause}");
    Ok(())
}
