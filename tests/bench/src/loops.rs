//! The shipped loops beside DPDK's, over frame sizes, batch sizes and modes.

use std::collections::BTreeSet;

use anyhow::Result;
use ringfence_bench_loops::Benchmark::{self, *};
pub use ringfence_bench_loops::callgrind::COUNTED_ROUNDS;
use ringfence_bench_loops::{Scenario, Size};
use serde_json::Value;

pub use crate::compat::compare;
use crate::dpdk::build_shim;
use crate::figures::{Figures, TIMED_ROUNDS};
use crate::meter::Meter;
use crate::modes;
use crate::plot::{self, Curves, figure};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::{Report, Table, Target};

/// What the wire may spend on a 60-byte frame at batch 32.
pub const MOST_INSTRUCTIONS: f64 = 16.0;
/// The same on a CPU without AVX2.
pub const MOST_INSTRUCTIONS_WITHOUT_AVX2: f64 = 40.0;

const BY_SIZE: [Benchmark; 4] = [Wire, Shadow, Dpdk, BareCopy];
const FIXED_SIZES: [u16; 4] = [60, 512, FULL_SIZE, JUMBO];
const FULL_SIZE: u16 = 1514;
const JUMBO: u16 = 9018;
const BY_BATCH: [Benchmark; 4] = [Wire, Shadow, Dpdk, DpdkRecycle];
const BATCHES: [u16; 7] = [1, 2, 4, 8, 16, 32, 64];

fn sized(subject: Benchmark, size: Size) -> Scenario {
    Scenario { size, ..subject.into() }
}

fn batched(subject: Benchmark, batch: u16) -> Scenario {
    Scenario { batch, ..subject.into() }
}

fn sizes() -> impl Iterator<Item = Size> {
    FIXED_SIZES.map(Size::Bytes).into_iter().chain([Size::Imix])
}

fn chained_jumbo() -> Scenario {
    sized(WireChained, Size::Bytes(JUMBO))
}

/// Measures only `cases`, for tuning. DPDK is needed only if it is among them.
pub fn side_by_side(cases: &[Scenario]) -> Result<Table> {
    let shim = cases.iter().any(|case| case.subject.is_dpdk()).then(build_shim).transpose()?;
    let figures = Figures::survey(&Meter::build(shim.as_ref())?, cases)?;
    let mut table = Table::new(["Case", "ns a frame (instructions)", "Cold"]);
    for &case in cases {
        table.row(match figures.skipped.get(&case) {
            Some(reason) => [case.to_string(), format!("skipped: {reason}"), String::new()],
            None => [case.to_string(), figures.cell(case), figure(figures.cold_ns(case))],
        });
    }
    Ok(table)
}

/// Runs every sweep.
pub fn run() -> Result<Report> {
    let shim = build_shim()?;
    let meter = Meter::build(Some(&shim))?;
    let mut cases = BTreeSet::from([chained_jumbo()]);
    cases.extend(sizes().flat_map(|size| BY_SIZE.map(|subject| sized(subject, size))));
    cases.extend(BATCHES.into_iter().flat_map(|batch| BY_BATCH.map(|it| batched(it, batch))));
    // Most targets compare modes. Without the sweeps between them, their turns meet the same noise.
    let modes = Figures::survey(&meter, &modes::cases())?;
    let sweeps = Figures::measure(&meter, &Vec::from_iter(cases))?;

    let mut report = Report::new("loops");
    let machine = report.setting(&shim.version, modes.has_huge_pages() && sweeps.has_huge_pages());
    report.record("machine", machine);
    modes::describe(&modes, &mut report)?;
    by_size(&sweeps, &mut report)?;
    by_batch(&sweeps, &mut report)?;
    report.targets(&[scaling_targets(&modes, &sweeps), growth_targets(&meter)?].concat());
    report.judge(&instruction_targets(&modes));
    report.record("cases", Value::Object(modes.records().chain(sweeps.records()).collect()));
    Ok(report)
}

fn scaling_targets(modes: &Figures, sweeps: &Figures) -> Vec<Target> {
    let ratio = |of: Benchmark, to: Benchmark| modes.ns(of) / modes.ns(to);
    let at = |subject, batch| sweeps.ns(batched(subject, batch));
    let lead = |batch| at(Dpdk, batch).min(at(DpdkRecycle, batch)) / at(Wire, batch);
    let least_lead = BATCHES.map(lead).into_iter().fold(f64::MAX, f64::min);
    let full = |subject| sweeps.ns(sized(subject, Size::Bytes(FULL_SIZE)));
    let targets = [
        ("Wire: speed over DPDK's at its worst batch size", AtLeast(1.0), least_lead),
        ("Wire: speed of two threads over one", AtLeast(1.8), ratio(Wire, WireThreads)),
        ("Shadow: time over a bare copy's, 1,514 B", AtMost(1.25), full(Shadow) / full(BareCopy)),
    ];
    targets.map(|(name, bound, measured)| Target::new(name, bound, measured)).into()
}

fn instruction_targets(modes: &Figures) -> [Target; 2] {
    let targets = [
        ("Wire: instructions a frame", MOST_INSTRUCTIONS, Wire),
        ("Wire: the same without AVX2", MOST_INSTRUCTIONS_WITHOUT_AVX2, WireBaseline),
    ];
    targets.map(|(name, most, it)| {
        Target::new(name, AtMost(most), modes.instructions(it).unwrap_or(f64::NAN))
    })
}

/// Short and long runs are processes of their own, so they alternate and the best of each counts.
fn growth_targets(meter: &Meter) -> Result<Vec<Target>> {
    const TRIES: usize = 7;
    let (mut least_ns, mut allocations) = ([f64::MAX; 2], 0);
    for _ in 0..TRIES {
        for (least, rounds) in least_ns.iter_mut().zip([TIMED_ROUNDS / 10, TIMED_ROUNDS]) {
            let samples = meter.time_each(&[Wire.into(), Shadow.into()], rounds)?;
            *least = least.min(samples.iter().map(|it| it.ns_per_frame * it.frames as f64).sum());
            allocations += samples.iter().map(|it| it.allocations).sum::<u64>();
        }
    }
    Ok(vec![
        Target::new("Ten times the frames: time", AtMost(11.0), least_ns[1] / least_ns[0]),
        Target::new("Ten times the frames: allocations", AtMost(0.0), allocations as f64),
    ])
}

fn grid(
    corner: &str,
    subjects: &[Benchmark],
    rows: impl Iterator<Item = (String, Scenario)>,
    figures: &Figures,
) -> Table {
    let mut table =
        Table::new([corner.into()].into_iter().chain(subjects.iter().map(Benchmark::to_string)));
    for (name, case) in rows {
        let cells =
            subjects.iter().map(|subject| figures.cell(Scenario { subject: *subject, ..case }));
        table.row([name].into_iter().chain(cells));
    }
    table
}

fn by_size(figures: &Figures, report: &mut Report) -> Result<()> {
    let rows = sizes().skip(1).map(|size| (size.to_string(), sized(Wire, size)));
    report.paragraph("Nanoseconds a frame, and instructions in brackets:");
    report.paragraph(grid("Bytes", &BY_SIZE, rows, figures));
    let chained = figures.cell(chained_jumbo());
    report.paragraph(format_args!(
        "Chained over 2 KiB buffers, 9,018 bytes cost the wire {chained}."
    ));
    let title = "Time a frame by frame size, batch 32";
    let curves = figures.curves(&BY_SIZE, &FIXED_SIZES, |it, bytes| sized(it, Size::Bytes(bytes)));
    let marks = &FIXED_SIZES.map(f64::from);
    let plot = Curves { title, x_label: "Bytes", y_label: "ns", marks, log_y: true, curves };
    report.plot("sizes", title, plot::curves(&[plot])?);
    Ok(())
}

fn by_batch(figures: &Figures, report: &mut Report) -> Result<()> {
    let rows = BATCHES.into_iter().map(|batch| (batch.to_string(), batched(Wire, batch)));
    report.paragraph(grid("Batch", &BY_BATCH, rows, figures));
    let title = "Time a frame by batch size, 60 bytes";
    let (curves, marks) = (figures.curves(&BY_BATCH, &BATCHES, batched), &BATCHES.map(f64::from));
    let plot = Curves { title, x_label: "Batch", y_label: "ns", marks, log_y: false, curves };
    report.plot("batches", title, plot::curves(&[plot])?);
    Ok(())
}
