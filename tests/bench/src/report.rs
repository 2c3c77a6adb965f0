//! Results as text, JSON and plots, in `dist` and on request in the manual.

use std::fmt::{self, Write};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::workspace;

const MANUAL: &str = "docs/performance.md";

/// A Markdown table that also reads well on a terminal.
pub struct Table(Vec<Vec<String>>);

impl Table {
    /// A table with these headings.
    pub fn new(headings: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self(Vec::new());
        table.row(headings);
        table
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.0.push(cells.into_iter().map(|cell| cell.to_string()).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max();
        let widths: Vec<_> = (0..self.0[0].len()).filter_map(width).collect();
        let rule: Vec<_> = widths.iter().map(|width| "-".repeat(*width)).collect();
        for row in [&self.0[0], &rule].into_iter().chain(&self.0[1..]) {
            row.iter()
                .zip(&widths)
                .try_for_each(|(cell, width)| write!(out, "| {cell:width$} "))?;
            writeln!(out, "|")?;
        }
        Ok(())
    }
}

/// What a figure should be.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    /// This or more.
    AtLeast(f64),
    /// This or less.
    AtMost(f64),
}

/// A figure that the project has set itself.
#[derive(Clone, Debug)]
pub struct Target {
    /// What is measured.
    pub name: String,
    /// What it should be.
    pub bound: Bound,
    /// What it is.
    pub measured: f64,
}

impl Target {
    /// `name` should be within `bound`, and is `measured`.
    pub fn new(name: impl Into<String>, bound: Bound, measured: f64) -> Self {
        Self { name: name.into(), bound, measured }
    }

    /// Whether the figure is within its bound.
    pub fn is_met(&self) -> bool {
        match self.bound {
            Bound::AtLeast(least) => self.measured >= least,
            Bound::AtMost(most) => self.measured <= most,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(out, "≥ {least}"),
            Self::AtMost(most) => write!(out, "≤ {most}"),
        }
    }
}

/// The results of one experiment.
pub struct Report {
    name: &'static str,
    text: String,
    /// A line for each target that was missed. The terminal shows these, and the manual does not.
    misses: String,
    json: Map<String, Value>,
    plots: Vec<(String, String)>,
}

impl Report {
    pub(crate) fn new(name: &'static str) -> Self {
        Self {
            name,
            text: String::new(),
            misses: String::new(),
            json: Map::new(),
            plots: Vec::new(),
        }
    }

    pub(crate) fn paragraph(&mut self, text: impl fmt::Display) {
        let _ = write!(self.text, "{}\n\n", text.to_string().trim_end());
    }

    pub(crate) fn record(&mut self, key: impl ToString, value: Value) {
        self.json.insert(key.to_string(), value);
    }

    /// Says on what a comparison with this version of `dpdk` ran, and returns that for the record.
    pub(crate) fn setting(&mut self, dpdk: &str, has_huge_pages: bool) -> Value {
        let pages = match has_huge_pages {
            true => "2 MiB pages",
            false => "one arena and one heap, not all of them in 2 MiB pages",
        };
        let cpu = machine();
        self.paragraph(format_args!("On {cpu}. DPDK {dpdk}. Both on {pages}."));
        json!({"cpu": cpu, "dpdk": dpdk, "pages": pages})
    }

    pub(crate) fn plot(&mut self, name: &str, description: &str, svg: String) {
        self.paragraph(format_args!("![{description}](plots/{name}.svg)"));
        self.plots.push((format!("plots/{name}.svg"), svg));
    }

    pub(crate) fn targets(&mut self, targets: &[Target]) {
        let mut table = Table::new(["Figure", "Measured"]);
        targets.iter().for_each(|it| table.row([&it.name, &crate::plot::figure(it.measured)]));
        self.paragraph(table);
        self.judge(targets);
    }

    /// For targets whose figures another table shows.
    pub(crate) fn judge(&mut self, targets: &[Target]) {
        let key = format!("{}_targets", self.name);
        let mut records =
            self.json.get(&key).and_then(Value::as_array).cloned().unwrap_or_default();
        for target @ Target { name, bound, measured } in targets {
            let (bound, met) = (bound.to_string(), target.is_met());
            let figure = crate::plot::figure(*measured);
            if !met {
                let _ = writeln!(self.misses, "MISSED {name}: {figure}, and {bound} is wanted");
            }
            records.push(json!({"name": name, "wanted": bound, "measured": measured, "met": met}));
        }
        self.record(key, records.into());
    }

    /// Writes the plots to `dist/plots`, and adds the figures to those in `dist/bench.json`.
    pub fn save(&self) -> Result<()> {
        let dist = workspace().join("dist");
        self.save_plots(&dist)?;
        let path = dist.join("bench.json");
        let earlier = fs::read(&path).ok().and_then(|text| serde_json::from_slice(&text).ok());
        let mut figures: Map<String, Value> = earlier.unwrap_or_default();
        figures.extend(self.json.clone());
        write(&path, &format!("{:#}\n", Value::from(figures)))
    }

    /// Replaces this experiment's part of the manual, and its plots.
    pub fn update_manual(&self) -> Result<()> {
        let path = workspace().join(MANUAL);
        let manual = replace_part(&fs::read_to_string(&path)?, self.name, &self.text);
        write(&path, &manual.with_context(|| format!("{MANUAL} has no part for {}", self.name))?)?;
        self.save_plots(&workspace().join("docs"))
    }

    fn save_plots(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder.join("plots"))?;
        self.plots.iter().try_for_each(|(name, svg)| write(&folder.join(name), svg))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut paragraphs = self.text.split_inclusive("\n\n").filter(|it| !it.starts_with("!["));
        paragraphs.try_for_each(|paragraph| out.write_str(paragraph))?;
        out.write_str(&self.misses)?;
        self.plots.iter().try_for_each(|(name, _)| writeln!(out, "Plot: dist/{name}"))
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

fn replace_part(manual: &str, name: &str, text: &str) -> Option<String> {
    let (start, end) = (format!("<!-- measured: {name} -->\n"), "<!-- end -->");
    let (before, rest) = manual.split_once(&start)?;
    let (_, after) = rest.split_once(end)?;
    Some(format!("{before}{start}\n{text}{end}{after}"))
}

/// The host's processor, how much of it there is, and how busy it has just been.
pub(crate) fn machine() -> String {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    let field = |key| {
        let value =
            cpus.lines().find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(": "));
        value.unwrap_or("?")
    };
    format!(
        "{} (family {}, model {}, {} MHz), {} CPUs{}, load average {}",
        field("model name"),
        field("cpu family"),
        field("model"),
        field("cpu MHz").split('.').next().unwrap_or_default(),
        std::thread::available_parallelism().map_or(1, usize::from),
        if field("flags").contains("hypervisor") { " of a virtual machine" } else { "" },
        load.split(' ').next().unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_part_of_the_manual_is_replaced() {
        let part = |name, text| format!("<!-- measured: {name} -->\n\n{text}<!-- end -->\nprose\n");
        let manual = part("a", "old\n") + &part("b", "old\n") + &part("c", "old\n");
        let expected = part("a", "old\n") + &part("b", "new\n") + &part("c", "old\n");
        assert_eq!(replace_part(&manual, "b", "new\n"), Some(expected));
        assert_eq!(replace_part(&manual, "d", "new\n"), None);
    }

    #[test]
    fn a_figure_that_is_not_a_number_misses_its_target() {
        for bound in [Bound::AtLeast(1.0), Bound::AtMost(1.0)] {
            assert!(Target::new("", bound, 1.0).is_met());
            assert!(!Target::new("", bound, f64::NAN).is_met());
        }
    }
}
