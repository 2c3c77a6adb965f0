//! A box that probes its IOTLB: the lab supplies a drive, and waits for the end.

use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ringfence_lab::Lab;

use super::counters::text;
use super::display::Display;

/// Shows the log until the probe has begun, and fails if the box refuses to run it.
pub fn follow_boot(lab: &Lab, display: &mut Display) -> Result<()> {
    display.follow_until(|lab| Ok(lab.has_booted()), "the box did not boot in time")?;
    match lab.console().status() {
        Ok(status) if status["iotlb_probe"].is_object() => Ok(()),
        _ => display.follow_boot(false).and_then(|()| bail!("this image runs no IOTLB probe")),
    }
}

pub fn is_over(lab: &Lab) -> Result<bool> {
    /// Each answer takes the box's one CPU from the probe for a moment.
    const POLL: Duration = Duration::from_millis(500);
    thread::sleep(POLL);
    let report = &lab.console().status()?["iotlb_probe"];
    Ok(report["finished"] == true || report["problem"].is_string())
}

/// The log has the findings. This fails unless they are complete.
pub fn conclude(lab: &Lab, display: &mut Display) -> Result<()> {
    let report = &lab.console().status()?["iotlb_probe"];
    display.show_log()?;
    let problem = &report["problem"];
    ensure!(!problem.is_string(), "the probe failed: {}", text(problem));
    ensure!(report["finished"] == true, "the probe was stopped before its end");
    display.say("The probe has finished.")
}
