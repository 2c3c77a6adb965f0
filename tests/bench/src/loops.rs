//! The shipped loops beside DPDK's, over frame sizes, batch sizes and modes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ringfence_bench_loops::Subject::{self, *};
use ringfence_bench_loops::{Case, Sample, Size};
use serde_json::{Value, json};

use crate::dpdk::build_shim;
use crate::meter::{Count, Meter};
use crate::plot::{self, Bars, Curve, Curves, figure};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::{Report, Table, Target, machine};

/// What the wire may spend on a 60-byte frame at batch 32.
pub const MOST_INSTRUCTIONS: f64 = 16.0;
/// The same on a CPU without AVX2.
pub const MOST_INSTRUCTIONS_WITHOUT_AVX2: f64 = 40.0;
/// The rounds over which instructions are counted: a whole number of turns of the rings.
pub const COUNTED_ROUNDS: usize = 8;
const TIMED_ROUNDS: usize = 2000;

const MODES: [(Subject, &str); 15] = [
    (Wire, "`isolated`, `shared`, `off`"),
    (WireBaseline, "the same without AVX2"),
    (WireThreads, "two threads, a wire each"),
    (Shadow, "`shadow`"),
    (ShadowBaseline, "the same without AVX2"),
    (Mapped, "`strict`, `deferred`, less the IOMMU's part"),
    (FilterOne, "filter, 1 rule"),
    (FilterThousand, "filter, 1,000 rules"),
    (FilterFull, "filter, 4,096 rules"),
    (Bridge, "bridge, 10,000 stations"),
    (BridgeBaseline, "the same without AVX2"),
    (BridgeRenewing, "the same, every sender due to be renewed"),
    (BridgeFull, "bridge, 65,536 stations"),
    (BridgeFlooded, "bridge, full, every source new"),
    (Dpdk, "DPDK, vector routines"),
];
const BY_SIZE: [Subject; 4] = [Wire, Shadow, Dpdk, BareCopy];
const FIXED_SIZES: [u16; 4] = [60, 512, FULL_SIZE, JUMBO];
const FULL_SIZE: u16 = 1514;
const JUMBO: u16 = 9018;
const BY_BATCH: [Subject; 3] = [Wire, Shadow, Dpdk];
const BATCHES: [u16; 7] = [1, 2, 4, 8, 16, 32, 64];

fn sized(subject: Subject, size: Size) -> Case {
    Case { size, ..subject.into() }
}

fn batched(subject: Subject, batch: u16) -> Case {
    Case { batch, ..subject.into() }
}

fn sizes() -> impl Iterator<Item = Size> {
    FIXED_SIZES.map(Size::Bytes).into_iter().chain([Size::Imix])
}

fn chained_jumbo() -> Case {
    sized(WireChained, Size::Bytes(JUMBO))
}

/// The time and the count of each case, from one run.
struct Figures(BTreeMap<Case, (Sample, Count)>);

impl Figures {
    fn measure(meter: &Meter, cases: &[Case]) -> Result<Self> {
        let times = meter.time(cases, TIMED_ROUNDS)?;
        let counts = meter.count(cases, COUNTED_ROUNDS)?;
        Ok(Self(cases.iter().copied().zip(times.into_iter().zip(counts)).collect()))
    }

    fn ns(&self, case: impl Into<Case>) -> f64 {
        self.0[&case.into()].0.ns_per_frame
    }

    fn instructions(&self, case: impl Into<Case>) -> f64 {
        self.0[&case.into()].1.per_frame()
    }

    fn cell(&self, case: Case) -> String {
        format!("{} ({})", figure(self.ns(case)), figure(self.instructions(case)))
    }

    fn json(&self, case: Case) -> Value {
        json!({
            "ns_per_frame": self.ns(case),
            "instructions_per_frame": self.instructions(case),
            "frames_verified": self.0[&case].0.frames,
            "heap_bytes": self.0[&case].0.heap_bytes,
        })
    }

    fn records(&self) -> impl Iterator<Item = (String, Value)> {
        self.0.keys().map(|case| (case.to_string(), self.json(*case)))
    }

    fn curves(
        &self,
        subjects: &[Subject],
        xs: &[u16],
        case: fn(Subject, u16) -> Case,
    ) -> Vec<Curve> {
        let curve = |subject: &Subject| Curve {
            name: subject.to_string(),
            points: xs.iter().map(|x| (f64::from(*x), self.ns(case(*subject, *x)))).collect(),
        };
        subjects.iter().map(curve).collect()
    }
}

/// Measures only `cases`, for tuning. DPDK is needed only if it is among them.
pub fn compare(cases: &[Case]) -> Result<Table> {
    let shim = cases.iter().any(|case| case.subject == Dpdk).then(build_shim).transpose()?;
    let figures = Figures::measure(&Meter::build(shim.as_ref())?, cases)?;
    let mut table = Table::new(["Case", "ns a frame (instructions)"]);
    cases.iter().for_each(|case| table.row([case.to_string(), figures.cell(*case)]));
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
    let modes = Figures::measure(&meter, &MODES.map(|(subject, _)| subject.into()))?;
    let sweeps = Figures::measure(&meter, &Vec::from_iter(cases))?;

    let mut report = Report::new("loops");
    let huge_pages = modes.0.values().chain(sweeps.0.values()).all(|(sample, _)| sample.huge_pages);
    let pages = if huge_pages { "2 MiB pages" } else { "one arena, not all of it in 2 MiB pages" };
    report.paragraph(format_args!("On {}. DPDK {}. Both on {pages}.", machine(), shim.version));
    report.record("machine", json!({"cpu": machine(), "dpdk": shim.version, "pages": pages}));
    report.targets(&[speed_targets(&modes, &sweeps), growth_targets(&meter)?].concat());
    by_mode(&modes, &mut report)?;
    by_size(&sweeps, &mut report)?;
    by_batch(&sweeps, &mut report)?;
    report.record("cases", Value::Object(modes.records().chain(sweeps.records()).collect()));
    Ok(report)
}

fn speed_targets(modes: &Figures, sweeps: &Figures) -> Vec<Target> {
    let ratio = |of: Subject, to: Subject| modes.ns(of) / modes.ns(to);
    let lead = |batch| sweeps.ns(batched(Dpdk, batch)) / sweeps.ns(batched(Wire, batch));
    let least_lead = BATCHES.map(lead).into_iter().fold(f64::MAX, f64::min);
    let full = |subject| sweeps.ns(sized(subject, Size::Bytes(FULL_SIZE)));
    let targets = [
        ("Wire: speed over DPDK's", AtLeast(10.0), ratio(Dpdk, Wire)),
        ("Wire: the same, at its worst batch size", AtLeast(1.0), least_lead),
        ("Wire: instructions a frame", AtMost(MOST_INSTRUCTIONS), modes.instructions(Wire)),
        (
            "Wire: the same without AVX2",
            AtMost(MOST_INSTRUCTIONS_WITHOUT_AVX2),
            modes.instructions(WireBaseline),
        ),
        ("Wire: speed of two threads over one", AtLeast(1.8), ratio(Wire, WireThreads)),
        ("Shadow: speed over DPDK's", AtLeast(2.0), ratio(Dpdk, Shadow)),
        ("Shadow: time over a bare copy's, 1,514 B", AtMost(1.25), full(Shadow) / full(BareCopy)),
        ("Filter: time of 1,000 rules over one", AtMost(3.0), ratio(FilterThousand, FilterOne)),
        ("Bridge: speed over DPDK's plain forwarding", AtLeast(1.0), ratio(Dpdk, Bridge)),
    ];
    targets.map(|(name, bound, measured)| Target::new(name, bound, measured)).into()
}

/// Short and long runs are processes of their own, so they alternate and the best of each counts.
fn growth_targets(meter: &Meter) -> Result<Vec<Target>> {
    const TRIES: usize = 7;
    let (mut least_ns, mut allocations) = ([f64::MAX; 2], 0);
    for _ in 0..TRIES {
        for (least, rounds) in least_ns.iter_mut().zip([TIMED_ROUNDS / 10, TIMED_ROUNDS]) {
            let samples = meter.time(&[Wire.into(), Shadow.into()], rounds)?;
            *least = least.min(samples.iter().map(|it| it.ns_per_frame * it.frames as f64).sum());
            allocations += samples.iter().map(|it| it.allocations).sum::<u64>();
        }
    }
    Ok(vec![
        Target::new("Ten times the frames: time", AtMost(11.0), least_ns[1] / least_ns[0]),
        Target::new("Ten times the frames: allocations", AtMost(0.0), allocations as f64),
    ])
}

fn by_mode(figures: &Figures, report: &mut Report) -> Result<()> {
    let mut table = Table::new(["60 bytes, batch 32", "Name", "ns", "Instructions", "Heap, KiB"]);
    for (subject, description) in MODES {
        let heap = figures.0[&subject.into()].0.heap_bytes.div_ceil(1024);
        let heap = if subject == Dpdk { String::new() } else { heap.to_string() };
        let [ns, instructions] = [figures.ns(subject), figures.instructions(subject)].map(figure);
        table.row([description.into(), subject.to_string(), ns, instructions, heap]);
        report.record(subject, figures.json(subject.into()));
    }
    report.paragraph(table);
    let bars = MODES.map(|(subject, _)| (subject.to_string(), figures.ns(subject))).into();
    let svg = plot::bars(&[Bars { title: "Nanoseconds a frame: 60 bytes, batch 32", bars }])?;
    report.plot("modes", "Time a frame in each mode", svg);
    Ok(())
}

fn grid(
    corner: &str,
    subjects: &[Subject],
    rows: impl Iterator<Item = (String, Case)>,
    figures: &Figures,
) -> Table {
    let mut table =
        Table::new([corner.into()].into_iter().chain(subjects.iter().map(Subject::to_string)));
    for (name, case) in rows {
        let cells = subjects.iter().map(|subject| figures.cell(Case { subject: *subject, ..case }));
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
