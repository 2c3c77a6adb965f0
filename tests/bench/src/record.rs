//! The flight recorder beside DPDK with `rte_pcapng`, and beside the loops that record nothing.

use anyhow::Result;
use ringfence_bench_loops::Benchmark::{self, *};
use ringfence_bench_loops::{Scenario, Size};
use serde_json::{Value, json};

use crate::dpdk::build_shim;
use crate::figures::Figures;
use crate::meter::Meter;
use crate::plot::{self, Bars, figure};
use crate::report::Bound::{self, AtLeast, AtMost};
use crate::report::{Report, Table, Target};

const SUBJECTS: [(Benchmark, &str); 7] = [
    (Wire, "`isolated`"),
    (Record, "the same, recorded"),
    (RecordBaseline, "the same without AVX2"),
    (Shadow, "`shadow`"),
    (RecordShadow, "the same, recorded"),
    (Dpdk, "DPDK"),
    (DpdkPcapng, "the same with `rte_pcapng`"),
];
const SIZES: [u16; 2] = [60, 1514];
/// At a size, the time of one subject over another's, and what is wanted of it.
const RATIOS: [(&str, u16, [Benchmark; 2], Option<Bound>); 6] = [
    ("`record`: speed over `dpdk_pcapng`", 60, [DpdkPcapng, Record], Some(AtLeast(2.0))),
    ("`record`: speed over `dpdk_pcapng`", 1514, [DpdkPcapng, Record], None),
    ("`record`: time over `shadow`", 1514, [Record, Shadow], Some(AtMost(1.5))),
    ("`record_shadow`: speed over `dpdk_pcapng`", 60, [DpdkPcapng, RecordShadow], None),
    ("`record_shadow`: speed over `dpdk_pcapng`", 1514, [DpdkPcapng, RecordShadow], None),
    ("`record_shadow`: time over `shadow`", 1514, [RecordShadow, Shadow], None),
];

fn case(subject: Benchmark, bytes: u16) -> Scenario {
    Scenario { size: Size::Bytes(bytes), ..subject.into() }
}

/// Times every case in one process, with warm caches and with cold.
pub fn run() -> Result<Report> {
    let shim = build_shim()?;
    let cases = SIZES.map(|bytes| SUBJECTS.map(|(subject, _)| case(subject, bytes)));
    let figures = Figures::survey(&Meter::build(Some(&shim))?, cases.as_flattened())?;
    let mut report = Report::new("record");
    let machine = report.setting(&shim.version, figures.has_huge_pages());
    let ratios = ratios(&figures, &mut report);

    let mut table =
        Table::new(["ns a frame (instructions)", "Name", "60 B", "cold", "1,514 B", "cold"]);
    for (subject, description) in SUBJECTS {
        let cells = SIZES.map(|bytes| case(subject, bytes));
        let cells = cells.map(|case| [figures.cell(case), figure(figures.cold_ns(case))]);
        table.row([description.into(), subject.to_string()].into_iter().chain(cells.concat()));
    }
    report.paragraph(table);
    let mut table = Table::new(["How it ran", "60 B", "1,514 B"]);
    for subject in [Record, RecordShadow, DpdkPcapng] {
        let methods = SIZES.map(|bytes| figures.methods[&case(subject, bytes)].clone());
        table.row([subject.to_string()].into_iter().chain(methods));
    }
    report.paragraph(table);

    let titles = SIZES.map(|bytes| format!("Nanoseconds a frame: {bytes} bytes, warm"));
    let panels = titles.iter().zip(&cases).map(|(title, cases)| Bars {
        title,
        bars: cases.iter().map(|case| (case.subject.to_string(), figures.ns(*case))).collect(),
    });
    report.plot("record", "Time a frame, recorded and not", plot::bars(&Vec::from_iter(panels))?);
    let cold = cases.as_flattened().iter().map(|case| (case.to_string(), figures.cold_json(*case)));
    let (warm, cold) = (Value::from_iter(figures.records()), Value::from_iter(cold));
    let all = json!({"machine": machine, "ratios": ratios, "cases": warm, "cold": cold});
    report.record("recording", all);
    Ok(report)
}

fn ratios(figures: &Figures, report: &mut Report) -> Value {
    let (mut table, mut records) = (Table::new(["Figure", "Bytes", "Warm", "Cold"]), Vec::new());
    for (name, bytes, subjects, wanted) in RATIOS {
        let [of, to] = subjects.map(|subject| case(subject, bytes));
        let warm = figures.ns(of) / figures.ns(to);
        let cold = figures.cold_ns(of) / figures.cold_ns(to);
        table.row([name.into(), bytes.to_string(), figure(warm), figure(cold)]);
        records.push(json!({"name": name, "bytes": bytes, "warm": warm, "cold": cold}));
        if let Some(bound) = wanted {
            report.judge(&[
                Target::new(format!("{name}, {bytes} B"), bound, warm),
                Target::new(format!("{name}, {bytes} B, cold"), bound, cold),
            ]);
        }
    }
    report.paragraph(table);
    records.into()
}
