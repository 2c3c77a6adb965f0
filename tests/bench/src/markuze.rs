//! The comparison of Markuze, Morrison and Tsafrir: what each mode invalidates, copies and exposes.
//!
//! All three are read from the modelled VT-d unit, not from the box's own account.

use std::collections::HashSet;

use anyhow::{Context, Result};
use ringfence_bench_loops::{Benchmark, Scenario, Size};
use ringfence_tests::Translation;
use serde_json::json;

use crate::load::{BURST, Load};
use crate::meter::Meter;
use crate::plot::{self, Bars, figure};
use crate::report::{Report, Table, machine};

/// The paper's figure for one core. No unit was timed here.
pub(crate) const ASSUMED_NS_PER_INVALIDATION: f64 = 610.0;
const MODES: [(&str, Benchmark); 4] = [
    ("strict", Benchmark::Mapped),
    ("deferred", Benchmark::Mapped),
    ("shadow", Benchmark::Shadow),
    ("isolated", Benchmark::Wire),
];
const SIZE: u16 = 1514;
const COUNTED_BURSTS: usize = 64;
/// Frames whose buffers are watched, one from each of as many bursts.
const WATCHED: usize = 16;
/// Longer than a ring takes to wrap: a buffer that stays open so long never closes.
const LONGEST_WATCH_BURSTS: usize = 40;
const TIMED_ROUNDS: usize = 500;
const PAGE: u64 = 4096;

/// What one mode does for each 1,514-byte frame.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// IOTLB invalidations.
    pub invalidations: f64,
    /// Bytes sent from memory that no card wrote.
    pub bytes_copied: f64,
    /// For how many more frames of its own the receiving port can write to the memory that a frame
    /// is sent from, once the loop has taken the frame. None if it always can.
    pub window: Option<f64>,
}

impl Costs {
    /// Runs a box with this `protection`.
    pub fn measure(protection: &str) -> Result<Self> {
        let mut load = Load::new(&format!("protection = '{protection}'"), SIZE.into())?;
        let invalidations = |load: &Load| load.rig.vtd().unit().invalidations().len();
        let (invalidated, forwarded) = (invalidations(&load), load.forwarded());
        let requests = load.run(COUNTED_BURSTS)?;
        let frames = (load.forwarded() - forwarded) as f64;
        let invalidations = (invalidations(&load) - invalidated) as f64 / frames;

        let page = |request: &Translation| request.physical / PAGE;
        let written: HashSet<_> = requests.iter().filter(|it| it.write).map(page).collect();
        let copied = requests.iter().filter(|it| !written.contains(&page(it))).map(|it| it.len);
        let bytes_copied = copied.sum::<usize>() as f64 / frames;

        let mut total = Some(0);
        for _ in 0..WATCHED {
            total = total.zip(open_bursts(&mut load)?).map(|(total, open)| total + open);
        }
        let window = total.map(|bursts| (bursts * BURST) as f64 / WATCHED as f64);
        Ok(Self { invalidations, bytes_copied, window })
    }
}

/// Has a port keep writing to where it put a frame, and counts the bursts for which that reaches
/// the memory that the frame is sent from.
fn open_bursts(load: &mut Load) -> Result<Option<usize>> {
    let is_frame = |request: &&Translation| request.write && request.len == usize::from(SIZE);
    let arrival = *load.run(1)?.iter().find(is_frame).context("no frame arrived")?;
    let probe = load.rig.vtd().watch(arrival.port, arrival.address);
    if !load.run(1)?.iter().any(|it| !it.write && it.physical == arrival.physical) {
        return Ok(Some(0));
    }
    for bursts in 0..LONGEST_WATCH_BURSTS {
        if load.rig.vtd().unit().outcomes(probe) != [Some(arrival.physical)] {
            return Ok(Some(bursts));
        }
        load.run(1)?;
    }
    Ok(None)
}

/// Compares the four modes.
pub fn run() -> Result<Report> {
    let cases = MODES.map(|(_, subject)| Scenario { size: Size::Bytes(SIZE), ..subject.into() });
    let times = Meter::build(None)?.time_each(&cases, TIMED_ROUNDS)?;
    let mut table = Table::new([
        "For each 1,514-byte frame",
        "Invalidations",
        "Bytes copied",
        "Open window, frames",
        "Loop + assumed invalidations, ns",
    ]);
    let (mut records, mut bars) = (Vec::new(), Vec::new());
    for ((mode, _), time) in MODES.into_iter().zip(times) {
        let Costs { invalidations, bytes_copied, window } = Costs::measure(mode)?;
        let ns = time.ns_per_frame + invalidations * ASSUMED_NS_PER_INVALIDATION;
        let open = window.map_or("always".into(), figure);
        table.row([
            format!("`{mode}`"),
            figure(invalidations),
            figure(bytes_copied),
            open,
            figure(ns),
        ]);
        bars.push((mode.into(), ns));
        records.push(json!({
            "mode": mode, "invalidations": invalidations, "bytes_copied": bytes_copied,
            "window_frames": window, "ns_with_assumed_invalidations": ns,
        }));
    }
    let mut report = Report::new("markuze");
    report.paragraph(table);
    report.paragraph(format_args!(
        "An invalidation is assumed to take the paper's {ASSUMED_NS_PER_INVALIDATION} ns. Loops timed on {}.",
        machine()
    ));
    let title = &format!(
        "ns a 1,514-byte frame, assuming {ASSUMED_NS_PER_INVALIDATION} ns an invalidation"
    );
    report.plot("markuze", "The cost of each mode", plot::bars(&[Bars { title, bars }])?);
    report.record("markuze", records.into());
    Ok(report)
}
