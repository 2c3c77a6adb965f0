//! The hybrid path that Markuze, Morrison and Tsafrir propose, beside copying and mapping whole.

use anyhow::Result;
use ringfence_bench_loops::{Lending, Transfer};
use serde_json::{Value, json};

use crate::markuze::ASSUMED_NS_PER_INVALIDATION;
use crate::meter::Meter;
use crate::plot::{self, Curve, Curves, figure};
use crate::report::{Report, Table, machine};

const KIBIBYTES: [usize; 12] = [4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 1024];
const NAMES: [&str; Lending::ALL.len()] = ["copy", "hybrid", "map"];
const CACHES: [&str; 2] = ["warm", "cold"];
const TIMED_ROUNDS: usize = 1000;

/// The three ways with one length.
type Row = [Transfer; Lending::ALL.len()];

fn total_ns(transfer: &Transfer, caches: usize) -> f64 {
    transfer.ns[caches] + transfer.invalidations as f64 * ASSUMED_NS_PER_INVALIDATION
}

/// The KiB from which the hybrid path stays faster than a copy, between two sizes that were timed.
/// `losses` has each size with the time by which it is slower.
fn break_even(losses: &[(f64, f64)]) -> Option<f64> {
    let last = losses.iter().rposition(|(_, loss)| *loss > 0.0);
    let Some(last) = last else { return losses.first().map(|(size, _)| *size) };
    let ((below, loss), (above, gain)) = (losses[last], *losses.get(last + 1)?);
    Some(below + (above - below) * loss / (loss - gain))
}

/// Compares the three ways by the size of a transfer.
pub fn run() -> Result<Report> {
    let rows = Meter::build(None)?.transfers(&KIBIBYTES.map(|it| it << 10), TIMED_ROUNDS)?;
    let sized = || KIBIBYTES.into_iter().zip(&rows);
    let mut report = Report::new("hybrid");
    let cpu = machine();
    report.paragraph(format_args!(
        "On {cpu}. Nanoseconds a transfer, with an assumed {ASSUMED_NS_PER_INVALIDATION} for each invalidation:"
    ));
    let headings = NAMES.map(|name| [name.to_owned(), format!("{name}, cold")]);
    let mut table = Table::new(["KiB".into()].into_iter().chain(headings.concat()));
    for (size, row) in sized() {
        let times = row.iter().flat_map(|it| [0, 1].map(|caches| total_ns(it, caches).round()));
        table.row([size.to_string()].into_iter().chain(times.map(figure)));
    }
    report.paragraph(table);

    let [warm, cold] = [0, 1].map(|caches| {
        let loss = |[copy, hybrid, _]: &Row| total_ns(hybrid, caches) - total_ns(copy, caches);
        break_even(&Vec::from_iter(sized().map(|(size, row)| (size as f64, loss(row)))))
    });
    let size = |it: Option<f64>| it.map_or("no size here".into(), |it| format!("{it:.0} KiB"));
    report.paragraph(format_args!(
        "The hybrid path beats a copy from {} with warm caches, and from {} with cold.",
        size(warm),
        size(cold)
    ));
    report.plot("hybrid", "Time a transfer by its size", draw(&rows)?);
    let record = |(size, row): (usize, &Row)| {
        let ways = NAMES.iter().zip(row).map(|(name, it)| {
            json!({
                "way": name, "measured_ns": it.ns[0], "measured_cold_ns": it.ns[1],
                "invalidations": it.invalidations, "bytes_copied": it.copied,
                "neighbours_bytes_exposed": it.exposed,
            })
        });
        json!({"bytes": size << 10, "ways": ways.collect::<Value>()})
    };
    let all = json!({
        "cpu": cpu, "assumed_ns_per_invalidation": ASSUMED_NS_PER_INVALIDATION,
        "pays_from_kibibytes": {"warm": warm, "cold": cold},
        "transfers": sized().map(record).collect::<Value>(),
    });
    report.record("hybrid", all);
    Ok(report)
}

fn draw(rows: &[Row]) -> Result<String> {
    let titles = CACHES.map(|caches| {
        format!("A transfer, {caches}, assuming {ASSUMED_NS_PER_INVALIDATION} ns an invalidation")
    });
    let panels = titles.iter().enumerate().map(|(caches, title)| {
        let curve = |(way, name): (usize, &str)| {
            let times = rows.iter().map(|row| total_ns(&row[way], caches));
            let sizes = KIBIBYTES.into_iter().map(|it| it as f64);
            Curve { name: name.into(), points: sizes.zip(times).collect() }
        };
        let curves = NAMES.into_iter().enumerate().map(curve).collect();
        let marks = &[4.0, 16.0, 64.0, 256.0, 1024.0];
        Curves { title, x_label: "KiB", y_label: "ns", marks, log_y: true, curves }
    });
    plot::curves(&Vec::from_iter(panels))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_break_even_follows_the_last_size_that_loses() {
        let losses = [(4.0, -1.0), (16.0, 300.0), (32.0, -100.0), (64.0, -900.0)];
        assert_eq!(break_even(&losses), Some(28.0));
        assert_eq!(break_even(&losses[..2]), None);
        assert_eq!(break_even(&losses[2..]), Some(32.0));
    }
}
