//! The forwarding cores, in each kind of report.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::{Display, Result, Write};
use core::time::Duration;

use super::json_values::separate;
use super::{Part, Snapshot};
use crate::WorkerStatus;

/// A gauge's name after `ringfence_core_`, its help, and its value if there is one.
type Gauge = (&'static str, &'static str, fn(&WorkerStatus) -> Option<String>);

const GAUGES: [Gauge; 3] = [
    ("frequency_hertz", "The core's mean speed over a second.", |worker| {
        worker.megahertz.map(|megahertz| format!("{megahertz}000000"))
    }),
    ("longest_gap_seconds", "The longest gap between polls since boot.", |worker| {
        Some(seconds(worker.longest_gap))
    }),
    ("recent_gap_seconds", "The longest gap between polls in the last minute or two.", |worker| {
        Some(seconds(worker.recent_gap))
    }),
];

fn seconds(time: Duration) -> String {
    format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
}

fn or(absent: &str, value: Option<impl Display>) -> String {
    value.map_or(absent.into(), |value| value.to_string())
}

pub(crate) fn text(snapshot: &Snapshot) -> Vec<Part> {
    vec![
        (snapshot.cores.workers.len(), row),
        (1, |s, _, out| match s.cores.smis {
            _ if s.cores.workers.is_empty() => out.write_str("no core forwards\n"),
            Some(count) => writeln!(out, "SMIs since boot: {count}"),
            None => Ok(()),
        }),
    ]
}

fn row(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    if index == 0 {
        out.push_str(" cpu  node    MHz  longest gap   recent gap\n");
    }
    let WorkerStatus { cpu, node, megahertz, longest_gap, recent_gap } =
        snapshot.cores.workers[index];
    write!(out, "{cpu:4}  {:>4}  {:>5}", or("-", node), or("-", megahertz))?;
    writeln!(out, "{:10} us{:10} us", longest_gap.as_micros(), recent_gap.as_micros())
}

pub(super) fn smi_metric(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let Some(count) = snapshot.cores.smis else { return Ok(()) };
    out.push_str("# HELP ringfence_smis_total Times that firmware has stopped the CPUs.\n");
    writeln!(out, "# TYPE ringfence_smis_total counter\nringfence_smis_total {count}")
}

pub(super) fn metrics(snapshot: &Snapshot) -> Part {
    (GAUGES.len() * snapshot.cores.workers.len(), |s, piece, out| {
        let workers = &s.cores.workers;
        let ((name, help, read), index) = (GAUGES[piece / workers.len()], piece % workers.len());
        let Some(value) = read(&workers[index]) else { return Ok(()) };
        if workers[..index].iter().all(|earlier| read(earlier).is_none()) {
            writeln!(
                out,
                "# HELP ringfence_core_{name} {help}\n# TYPE ringfence_core_{name} gauge"
            )?;
        }
        writeln!(out, r#"ringfence_core_{name}{{cpu="{}"}} {value}"#, workers[index].cpu)
    })
}

/// Ends the list before it, and opens that of the workers.
pub(super) fn json_head(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    write!(out, r#"],"smis":{},"workers":["#, or("null", snapshot.cores.smis))
}

pub(super) fn json_worker(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let WorkerStatus { cpu, node, megahertz, longest_gap, recent_gap } =
        snapshot.cores.workers[index];
    let (node, megahertz) = (or("null", node), or("null", megahertz));
    let (longest, recent) = (longest_gap.as_nanos(), recent_gap.as_nanos());
    separate(index, out);
    write!(out, r#"{{"cpu":{cpu},"node":{node},"mhz":{megahertz},"#)?;
    write!(out, r#""longest_gap_ns":{longest},"recent_gap_ns":{recent}}}"#)
}
