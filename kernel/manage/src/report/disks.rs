//! The flight recorder and the IOTLB probe, in each kind of report. A box without them shows nothing.

use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt::{Result, Write};

use super::json_values::{self, separate};
use super::{Part, Snapshot};
use crate::escape::{JsonString, Printable};
use crate::{IotlbKnee, RecorderStatus, units};

impl RecorderStatus {
    /// Whether the box is degraded by it.
    pub(crate) fn has_failed(&self) -> bool {
        !matches!(self.state, "starting" | "recording")
    }

    /// `recorder 03:00.0: recording, 1.25 k frames, missed 0, 3% of 960 GB`.
    pub(crate) fn summary(&self) -> String {
        let Self { disk, state, .. } = self;
        let [recorded, missed] = [self.recorded, self.missed].map(units::scaled);
        let percent = self.used.saturating_mul(100).checked_div(self.capacity);
        let used = percent.map(|it| format!(", {it}% of {}", units::bytes(self.capacity)));
        let used = used.unwrap_or_default();
        format!("recorder {disk}: {state}, {recorded} frames, missed {missed}{used}")
    }
}

/// The line for `status` and `/healthz`, if the recorder has failed.
pub(super) fn failure(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let Some(recorder) = snapshot.recorder.as_ref().filter(|it| it.has_failed()) else {
        return Ok(());
    };
    let cause = Printable(recorder.problem.as_deref().unwrap_or(recorder.state));
    writeln!(out, "degraded: recorder {}: {cause}", recorder.disk)
}

/// The answer to `record`.
pub(crate) fn text(snapshot: &Snapshot) -> Vec<Part> {
    match snapshot.recorder {
        Some(_) => vec![(1, failure), (1, recorder), (1, super::since)],
        None => vec![(1, |_, _, out| out.write_str("the box does not record\n"))],
    }
}

pub(super) fn recorder(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let Some(recorder) = &snapshot.recorder else { return Ok(()) };
    let RecorderStatus { disk, state, recorded, missed, resets, dma_faults, .. } = recorder;
    writeln!(out, "recorder {disk}: {state}, recorded {recorded} frames, missed {missed}")?;
    if let Some(problem) = recorder.problem.as_ref().filter(|_| !recorder.has_failed()) {
        writeln!(out, "  {}", Printable(problem))?;
    }
    let [used, capacity, written] =
        [recorder.used, recorder.capacity, recorder.bytes_written].map(units::bytes);
    let model = Printable(if recorder.model.is_empty() { "no drive" } else { &recorder.model });
    writeln!(out, "  {model}: {used} of {capacity} used, {written} written")?;
    writeln!(out, "  resets {resets}, DMA faults {dma_faults}")
}

pub(super) fn probe(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let Some(probe) = &snapshot.iotlb_probe else { return Ok(()) };
    write!(out, "IOTLB probe on {}: ", probe.disk)?;
    match &probe.problem {
        Some(problem) => writeln!(out, "failed: {}", Printable(problem))?,
        None => out.push_str(if probe.finished { "finished\n" } else { "running\n" }),
    }
    probe.sweeps.iter().try_for_each(|sweep| writeln!(out, "  {}", Printable(&format!("{sweep}"))))
}

pub(super) fn json_recorder(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let Some(recorder) = &snapshot.recorder else { return Ok(()) };
    let RecorderStatus { disk, recorded, missed, bytes_written, capacity, used, .. } = recorder;
    let [model, state] = [&recorder.model, recorder.state].map(JsonString);
    write!(out, r#","record":{{"disk":"{disk}","model":{model},"state":{state},"#)?;
    write!(out, r#""problem":{},"#, json_values::text(recorder.problem.as_ref()))?;
    write!(out, r#""recorded":{recorded},"missed":{missed},"bytes_written":{bytes_written},"#)?;
    write!(out, r#""capacity":{capacity},"used":{used},"#)?;
    write!(out, r#""resets":{},"dma_faults":{}}}"#, recorder.resets, recorder.dma_faults)
}

/// The probe's head, each of its sweeps, and its end.
pub(super) fn json_probe(snapshot: &Snapshot) -> Part {
    (snapshot.iotlb_probe.as_ref().map_or(0, |it| it.sweeps.len() + 2), |s, piece, out| {
        let Some(probe) = &s.iotlb_probe else { return Ok(()) };
        let Some(index) = piece.checked_sub(1) else {
            let (disk, problem) = (probe.disk, json_values::text(probe.problem.as_ref()));
            write!(out, r#","iotlb_probe":{{"disk":"{disk}","finished":{},"#, probe.finished)?;
            return write!(out, r#""problem":{problem},"sweeps":["#);
        };
        let Some(sweep) = probe.sweeps.get(index) else { return out.write_str("]}") };
        separate(index, out);
        let (bytes, skipped) = (sweep.page_size.bytes(), json_values::text(sweep.skipped.as_ref()));
        write!(out, r#"{{"page_size":{bytes},"skipped":{skipped},"#)?;
        match sweep.knee {
            Some(IotlbKnee { entries, miss_ns }) => {
                write!(out, r#""entries":{entries},"miss_ns":{miss_ns},"times":["#)?
            }
            None => out.push_str(r#""entries":null,"miss_ns":null,"times":["#),
        }
        for (index, (pages, ns)) in sweep.times.iter().enumerate() {
            separate(index, out);
            write!(out, r#"{{"pages":{pages},"ns":{ns}}}"#)?;
        }
        out.write_str("]}")
    })
}
