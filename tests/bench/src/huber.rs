//! Table 5.1 of Huber's thesis, with the addresses that our loop gives the card.

use anyhow::Result;
use ringfence_types::PageSize;
use serde_json::{Value, json};

use crate::iotlb::Iotlb;
use crate::load::Load;
use crate::plot::{self, Curve, Curves, figure};
use crate::report::{Report, Table};

const BUFFERS: [usize; 5] = [4096, 2048, 1024, 512, 256];
/// Pages touched and Mpps, as Huber gives them.
type Published = (usize, f64);
/// For each ring, his figures with each of `BUFFERS`.
const HUBER: [(usize, [Published; 5]); 3] = [
    (512, [(1160, 7.92), (584, 8.14), (296, 8.66), (152, 10.04), (80, 21.18)]),
    (256, [(644, 7.94), (324, 8.44), (164, 9.70), (84, 14.40), (44, 21.02)]),
    (128, [(388, 7.94), (196, 9.02), (100, 12.40), (52, 20.86), (28, 20.82)]),
];
/// His rates are either about 21 Mpps, where the IOMMU costs nothing, or far lower.
const UNHINDERED_MPPS: f64 = 20.0;
/// His set-up first, then ours with small and with large pages.
const SET_UPS: [(&str, &str, PageSize); 3] = [
    ("shared", "4K", PageSize::Size4K),
    ("isolated", "4K", PageSize::Size4K),
    ("isolated", "2M", PageSize::Size2M),
];
/// Twice round the longest ring.
const BURSTS: usize = 32;

/// What the IOTLB saw of one set-up, once warm.
#[derive(Clone, Copy, Debug)]
pub struct Pressure {
    /// The pages that the cards touched, counted once for each domain.
    pub pages: usize,
    /// Misses for each frame forwarded.
    pub misses: f64,
}

/// One cell of the table.
#[derive(Clone, Debug)]
pub struct Cell {
    ring: usize,
    buffer: usize,
    /// With `shared` and 4 KiB pages, then `isolated` with 4 KiB and with 2 MiB.
    pub ours: Vec<Pressure>,
}

impl Cell {
    /// Forwards 60-byte frames with these sizes in each set-up.
    pub fn measure(ring: usize, buffer: usize) -> Result<Self> {
        let pressure = |(protection, page_name, page_size)| {
            let sizes = format!("ring = {ring}\nbuffer = {buffer}\npage_size = '{page_name}'");
            let mut load = Load::new(&format!("protection = '{protection}'\n{sizes}"), 60)?;
            let mut iotlb = Iotlb::new(page_size, protection);
            iotlb.serve(&load.run(BURSTS)?);
            iotlb.take_misses();
            let before = load.forwarded();
            iotlb.serve(&load.run(BURSTS)?);
            let misses = iotlb.take_misses() as f64 / (load.forwarded() - before) as f64;
            Ok(Pressure { pages: iotlb.pages_touched(), misses })
        };
        Ok(Self { ring, buffer, ours: SET_UPS.into_iter().map(pressure).collect::<Result<_>>()? })
    }
}

/// Runs all fifteen sizes.
pub fn run() -> Result<Report> {
    let mut rows = Vec::new();
    for (ring, figures) in HUBER {
        for (buffer, published) in BUFFERS.into_iter().zip(figures) {
            rows.push((Cell::measure(ring, buffer)?, published));
        }
    }
    rows.sort_by_key(|(_, (pages, _))| *pages);

    let mut report = Report::new("huber");
    let headings = ["Ring", "Buffer", "Huber: pages", "Huber: Mpps"].map(String::from);
    let mut table = Table::new(headings.into_iter().chain(set_up_names()).chain(["Knee".into()]));
    for (cell, (pages, mpps)) in &rows {
        let sizes = [cell.ring, cell.buffer, *pages].map(|it| it.to_string());
        let ours = cell.ours.iter().map(|it| format!("{} ({})", it.pages, figure(it.misses)));
        let agrees = (*mpps < UNHINDERED_MPPS) == (cell.ours[0].misses > 0.0);
        let verdict = if agrees { "agrees" } else { "differs" }.into();
        table.row(sizes.into_iter().chain([format!("{mpps:.2}")]).chain(ours).chain([verdict]));
    }
    report.paragraph("Our columns give pages touched, and misses a frame in brackets:");
    report.paragraph(table);
    report.plot("huber", "Huber's rates and our simulated misses", draw(&rows)?);
    let record = |(cell, _): &(Cell, Published)| {
        let ours = set_up_names().into_iter().zip(&cell.ours).map(
            |(name, it)| json!({"set_up": name, "pages": it.pages, "misses_per_frame": it.misses}),
        );
        json!({"ring": cell.ring, "buffer": cell.buffer, "ours": ours.collect::<Value>()})
    };
    report.record("huber", rows.iter().map(record).collect());
    Ok(report)
}

fn set_up_names() -> [String; 3] {
    SET_UPS.map(|(protection, page_name, _)| format!("{protection}, {page_name}"))
}

fn draw(rows: &[(Cell, Published)]) -> Result<String> {
    let curve = |name: String, height: &dyn Fn(&(Cell, Published)) -> f64| Curve {
        name,
        points: rows.iter().map(|row| (row.1.0 as f64, height(row))).collect(),
    };
    let panel = |title, y_label, curves| Curves {
        title,
        x_label: "4 KiB pages by Huber's count",
        y_label,
        marks: &[32.0, 64.0, 128.0, 256.0, 512.0, 1024.0],
        log_y: false,
        curves,
    };
    let ours = set_up_names().into_iter().enumerate();
    let ours = ours.map(|(index, name)| curve(name, &|(cell, _)| cell.ours[index].misses));
    plot::curves(&[
        panel(
            "Huber's measurement, on hardware",
            "Mpps",
            vec![curve("ixy, 4K".into(), &|(_, (_, mpps))| *mpps)],
        ),
        panel("Our loop in a simulated 64-entry IOTLB", "Misses a frame", ours.collect()),
    ])
}
