//! Which rows a screen of a given size shows. What matters most gets its room first.

use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use super::Colour;
use crate::Rfc2544;
use crate::journal::Journal;
use crate::report::{Snapshot, tally, text};

const MAX_FAULT_ROWS: usize = 3;
const MIN_GRAPH_ROWS: usize = 2;
const MAX_GRAPH_ROWS: usize = 12;
/// The rows that graph and events must have before any are spent on gaps between sections.
const ROWS_BEFORE_GAPS: usize = 20;
/// Where a port's further rows start.
pub(super) const DETAIL_INDENT: usize = 3;

pub(super) enum Row {
    Title,
    Gap,
    Heading(&'static str),
    Text(Colour, String),
    PortColumns,
    Port(usize),
    /// A port's role, card and module.
    Hardware(usize),
    /// A port's drops or errors by reason.
    Drops(String),
    Path(usize),
    /// So many rows above the bottom of a graph of `height`.
    Graph {
        level: usize,
        height: usize,
    },
    Event(usize),
}

pub(super) fn plan(
    snapshot: &Snapshot,
    journal: &Journal,
    columns: usize,
    rows: usize,
) -> Vec<Row> {
    let width = columns.saturating_sub(2).max(1);
    let mut plan = vec![Row::Title];
    for line in snapshot.status.problem.iter().flat_map(|problem| problem.lines()).take(rows) {
        plan.extend(wrap(line, " ", width).map(|line| Row::Text(Colour::Yellow, line)));
    }
    let failed = snapshot.details.failed.iter().take(rows).map(|port| format!("{port}"));
    let failed = failed.flat_map(|text| wrap(&text, " ", width).collect::<Vec<_>>());
    let mut failed = failed.map(|line| Row::Text(Colour::Yellow, line)).collect();
    shorten(&mut failed, rows / 3, "`status`");
    plan.extend(failed);
    if let Some(policy) = snapshot.policy.filter(|policy| policy.differs_from_boot()) {
        plan.push(Row::Text(Colour::Yellow, format!("{policy}")));
    }
    let isolation = isolation(snapshot, width, rows);
    let room = rows.saturating_sub(plan.len() + isolation.len());
    let mut traffic = traffic(snapshot, width, true);
    if traffic.len() > room {
        traffic = self::traffic(snapshot, width, false);
    }
    shorten(&mut traffic, room, "`ports`");
    plan.extend(traffic.into_iter().chain(isolation));

    let is_roomy = rows >= plan.len() + ROWS_BEFORE_GAPS;
    let spaced = |row: Row| {
        let starts_section = matches!(row, Row::Heading(_) | Row::PortColumns);
        (is_roomy && starts_section).then_some(Row::Gap).into_iter().chain([row])
    };
    let mut plan: Vec<Row> = plan.into_iter().flat_map(spaced).collect();
    let room = rows.saturating_sub(plan.len());
    if snapshot.is_forwarding() && room > MIN_GRAPH_ROWS {
        let height = (room * 2 / 5).clamp(MIN_GRAPH_ROWS, MAX_GRAPH_ROWS);
        plan.extend(spaced(Row::Heading("Throughput, bit/s")));
        plan.extend((0..height).rev().map(|level| Row::Graph { level, height }));
    }
    if let Some(room @ 1..) = rows.checked_sub(plan.len() + 1 + usize::from(is_roomy)) {
        let held = journal.held();
        plan.extend(spaced(Row::Heading("Events")));
        plan.extend((held.end.saturating_sub(room).max(held.start)..held.end).map(Row::Event));
    }
    plan
}

fn traffic(snapshot: &Snapshot, width: usize, in_detail: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for (index, port) in snapshot.status.ports.iter().enumerate() {
        if index == 0 {
            rows.push(Row::PortColumns);
        }
        rows.push(Row::Port(index));
        if in_detail {
            rows.push(Row::Hardware(index));
        }
        for (what, counters) in [("dropped", &port.drops), ("errors", &port.errors)] {
            if let Some(tally) = tally(counters) {
                let text = format!("{what}: {tally}");
                rows.extend(wrap(&text, ", ", width.saturating_sub(DETAIL_INDENT)).map(Row::Drops));
            }
        }
    }
    let paths = (0..snapshot.paths().count()).map(Row::Path);
    let search = snapshot.rfc2544.iter().flat_map(Rfc2544::lines);
    let search = search.flat_map(|line| wrap(&line, " ", width + 1).collect::<Vec<_>>());
    let generator = text::generator(snapshot).into_iter().chain(search);
    let notes = generator.chain(snapshot.management.map(|management| format!("{management}")));
    let mut services = paths.chain(notes.map(|note| Row::Text(Colour::LightGrey, note))).peekable();
    if services.peek().is_some() {
        rows.push(Row::Heading("Paths"));
    }
    rows.extend(services);
    if let Some(recorder) = &snapshot.recorder {
        let is_sound = !recorder.has_failed() && recorder.missed == 0;
        let colour = if is_sound { Colour::LightGrey } else { Colour::Yellow };
        rows.push(Row::Text(colour, recorder.summary()));
    }
    if let Some(channel) = snapshot.management.and_then(|management| management.channel) {
        let text = format!("{channel}");
        rows.extend(wrap(&text, " ", width).map(|line| Row::Text(Colour::LightGrey, line)));
    }
    rows
}

fn isolation(snapshot: &Snapshot, width: usize, screen_rows: usize) -> Vec<Row> {
    let iommu = &snapshot.status.iommu;
    if !snapshot.is_forwarding() && iommu.faults == 0 {
        return Vec::new();
    }
    let colour = if iommu.faults == 0 { Colour::LightGrey } else { Colour::LightRed };
    let summary =
        format!("protection {}, DMA faults: {}", snapshot.status.protection, iommu.faults);
    let mut rows = vec![Row::Heading("IOMMU"), Row::Text(colour, summary)];
    let latest = &iommu.last_faults[iommu.last_faults.len().saturating_sub(MAX_FAULT_ROWS)..];
    rows.extend(latest.iter().map(|fault| Row::Text(Colour::LightRed, fault.clone())));
    let lines = iommu.weaknesses.iter().flat_map(|weakness| wrap(weakness, " ", width));
    let mut weaknesses =
        lines.take(screen_rows).map(|line| Row::Text(Colour::Yellow, line)).collect();
    shorten(&mut weaknesses, screen_rows / 8, "`iommu`");
    rows.extend(weaknesses);
    rows
}

fn shorten(rows: &mut Vec<Row>, room: usize, command: &str) {
    if rows.len() > room {
        rows.truncate(room.saturating_sub(1));
        let note = format!("... {command} on the serial console shows the rest");
        rows.extend((room > 0).then_some(Row::Text(Colour::LightGrey, note)));
    }
}

/// Lines of at most `width` bytes, broken after `separator` where that can be done.
fn wrap<'t>(text: &'t str, separator: &'t str, width: usize) -> impl Iterator<Item = String> + 't {
    let mut rest = Some(text);
    core::iter::from_fn(move || {
        let text = rest.take()?;
        if text.len() <= width {
            return Some(text.into());
        }
        let most = text.ceil_char_boundary(width.max(1));
        let (line, after) =
            text.split_at(text[..most].rfind(separator).map_or(most, |at| at + separator.len()));
        rest = Some(after);
        Some(line.into())
    })
}
