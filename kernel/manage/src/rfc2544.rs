//! What a search after RFC 2544 has found so far, and its table.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Display, Formatter};
use ringfence_types::Decimal;

use crate::Latency;

/// What kept a size from a higher rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RateLimit {
    /// The slower link carries no more.
    #[default]
    LineRate,
    /// The search was not to go higher.
    Ceiling,
    /// Frames were lost between the two ports.
    Device,
    /// A link fell, or a port was reset, at each try.
    Link,
    /// The generator did not keep the pace.
    Sending,
    /// Pause frames held the generator back.
    Paused,
    /// The generator's own port dropped frames that had come back.
    Receiving,
}

impl RateLimit {
    /// The word for it in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::LineRate => "line_rate",
            Self::Ceiling => "ceiling",
            Self::Device => "device",
            Self::Link => "link",
            Self::Sending => "sending",
            Self::Paused => "paused",
            Self::Receiving => "receiving",
        }
    }

    /// Whether the device may do more than was measured, for want of a better generator.
    pub fn is_generator(self) -> bool {
        matches!(self, Self::Sending | Self::Paused | Self::Receiving)
    }

    /// What happens to a trial that meets it.
    pub fn symptom(self) -> &'static str {
        match self {
            Self::LineRate | Self::Ceiling => "no loss",
            Self::Device => "frames were lost",
            Self::Link => "a link fell or a port was reset",
            Self::Sending => "the generator could not keep the pace",
            Self::Paused => "pause frames held the generator back",
            Self::Receiving => "the generator's own port dropped frames",
        }
    }
}

/// The result for one size of frame. It prints as a row of the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Throughput {
    /// Bytes in a frame, with its CRC.
    pub size: usize,
    /// The frames a second that the slower link carries, if it has a speed.
    pub line_rate: Option<u64>,
    /// The highest rate that a full trial kept without loss, or zero if there is none.
    pub rate: u64,
    /// Why it is no higher.
    pub limit: RateLimit,
    /// The least latency in that trial, in nanoseconds, and the rest.
    pub latency_ns: Option<(u64, Latency)>,
}

impl Throughput {
    /// Bits a second in frames, with their CRC.
    pub fn bits_per_second(&self) -> u64 {
        self.rate * self.size as u64 * 8
    }

    /// What the row alone does not make plain.
    pub fn note(&self) -> Option<String> {
        let (size, symptom) = (self.size, self.limit.symptom());
        let start = match self.limit {
            limit if limit.is_generator() => "the device may do more, as",
            _ if self.rate == 0 => "even at the lowest rate",
            RateLimit::Link => "at a higher rate",
            _ => return None,
        };
        Some(format!("{size} bytes: {start} {symptom}"))
    }
}

impl Display for Throughput {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mbps = Decimal::micro(self.bits_per_second());
        let share = self.line_rate.and_then(|line| (100_000 * self.rate).checked_div(line));
        let share = share.map_or("-".into(), |share| format!("{:.1}%", Decimal::milli(share)));
        write!(f, "{:5} {:9} {mbps:8.1} {share:>7}", self.size, self.rate)?;
        match self.latency_ns {
            Some((least, Latency { p50, p99, max, .. })) => [least, p50, p99, max]
                .iter()
                .try_for_each(|ns| write!(f, " {:8.1}", Decimal::milli(*ns)))?,
            None => (0..4).try_for_each(|_| write!(f, " {:>8}", "-"))?,
        }
        match self.limit {
            // Capitals stand out, since the row is then not the device's.
            limit if limit.is_generator() => f.write_str("  GENERATOR"),
            RateLimit::LineRate => f.write_str("  line rate"),
            limit => write!(f, "  {}", limit.name()),
        }
    }
}

/// The whole search.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rfc2544 {
    /// Whether it has ended, well or not.
    pub finished: bool,
    /// Why it ended before the last size.
    pub problem: Option<String>,
    /// What it does now, until it has ended.
    pub progress: Option<String>,
    /// The speed of the slower link, once known.
    pub mbps: Option<u32>,
    /// The length of the trial that confirms a rate.
    pub trial_ms: u32,
    /// One for each size so far.
    pub results: Vec<Throughput>,
}

impl Rfc2544 {
    /// How many times [`Self::line`] can be asked.
    pub fn line_count(&self) -> usize {
        if self.results.is_empty() { 1 } else { 2 * self.results.len() + 3 }
    }

    /// One line of the report, if there is something to say in that place. Each is made alone, so
    /// that a reader does not hold up a trial on the same core.
    pub fn line(&self, index: usize) -> Option<String> {
        const COLUMNS: &str =
            "bytes  frames/s   Mbit/s of line   min us   p50 us   p99 us   max us  limit";
        const LATENCY: &str =
            "Latency is stamped in software, and includes the generator's own queues.";
        let rows = self.results.len();
        match index.checked_sub(2) {
            None if index == 0 => Some(self.title()),
            None => Some(COLUMNS.into()),
            Some(row) if row < rows => Some(self.results[row].to_string()),
            Some(row) => self.results.get(row - rows).map_or(Some(LATENCY.into()), |it| it.note()),
        }
    }

    /// The whole report.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        (0..self.line_count()).filter_map(|index| self.line(index))
    }

    fn title(&self) -> String {
        match (&self.problem, &self.progress) {
            (Some(problem), _) => format!("RFC 2544 failed: {problem}"),
            (None, Some(progress)) => format!("RFC 2544 running: {progress}"),
            (None, None) => {
                let seconds = Decimal::milli(self.trial_ms.into());
                let link = self.mbps.map(|mbps| format!(" at {mbps} Mbit/s")).unwrap_or_default();
                format!("RFC 2544 finished: trials of {seconds} s, one way{link}")
            }
        }
    }
}
