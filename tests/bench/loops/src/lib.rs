//! What the measuring program is asked, and what it answers.
//!
//! It is a program of its own so that it can be built exactly as the kernel is, and run under
//! callgrind. It takes `time` or `count`, a number of rounds, and [`Scenario`]s, and prints a
//! [`Sample`] for each. With `survey` it prints an [`Outcome`] instead. With `quick` or `profile` and
//! no number it prints a table, for tuning. With `transfers`, rounds and lengths it times the ways to
//! lend a buffer to a device.

#[doc(hidden)]
pub mod callgrind;
mod compat;
mod lending;

pub use compat::{Case, Subject};
#[doc(hidden)]
pub use lending::{Lending, Transfer};

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail};

/// Holds the path of DPDK's shim.
pub const SHIM_VARIABLE: &str = "RINGFENCE_DPDK_SHIM";
/// The shim's name in cargo's target folder, where it is sought otherwise.
pub const SHIM_FILE: &str = "dpdk-shim.so";
/// The function whose instructions count.
pub const MEASURED_FUNCTION: &str = "ringfence_measured";
/// The function that is called after each case.
pub const CASE_END_FUNCTION: &str = "ringfence_case_end";

/// Who forwards, and what work it has.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Benchmark {
    /// The zero-copy loop of `isolated`, `shared` and `off`.
    Wire,
    /// The same without AVX2.
    WireBaseline,
    /// The same with 2 KiB buffers whatever the frame, so that jumbo frames are chained.
    WireChained,
    /// Two wires, with a thread for each.
    WireThreads,
    /// The copying loop of `shadow`.
    Shadow,
    /// The same without AVX2.
    ShadowBaseline,
    /// The loop of `strict` and `deferred`, with a mapper that does nothing.
    Mapped,
    /// The copying loop with one rule.
    FilterOne,
    /// The same with 1,000 varied rules.
    FilterThousand,
    /// The same with 4,096.
    FilterFull,
    /// A bridge among 10,000 stations.
    Bridge,
    /// The same with a full table, and a new source address in every frame.
    BridgeFlooded,
    /// The C library's `memcpy` between the buffers of `shadow`, and nothing else.
    BareCopy,
    /// DPDK's vector routines.
    Dpdk,
    /// The bridge among 10,000 stations without AVX2.
    BridgeBaseline,
    /// The same bridge when every frame is its sender's first in that second.
    BridgeRenewing,
    /// A bridge among as many stations as it holds.
    BridgeFull,
    /// The 1,000 rules, with every fourth turned into a drop.
    FilterDropping,
    /// A few hundred rules, shaped like a real firewall's.
    Firewall,
    /// One rule that drops the sources of a whole routing table.
    Set,
    /// A million established connections.
    Tracked,
    /// DPDK's vector routines with `rte_eth_recycle_mbufs`.
    DpdkRecycle,
    /// DPDK with `rte_acl`, on the work of [`Self::FilterThousand`].
    DpdkAcl,
    /// The same on that of [`Self::FilterDropping`].
    DpdkAclDropping,
    /// The same on that of [`Self::Firewall`].
    DpdkAclFirewall,
    /// DPDK with `rte_fib`, on the work of [`Self::Set`].
    DpdkFib,
    /// DPDK with `rte_hash`, on the work of [`Self::Tracked`].
    DpdkHash,
    /// 4,096 rules that nearly every frame nearly matches, and frames that the short path leaves.
    FilterHostile,
    /// The zero-copy loop, with every frame recorded.
    Record,
    /// The same without AVX2.
    RecordBaseline,
    /// The copying loop of `shadow`, with every frame recorded.
    RecordShadow,
    /// DPDK with `rte_pcapng`, which writes every frame to `/dev/null`.
    DpdkPcapng,
}

const NAMES: [(Benchmark, &str); 32] = [
    (Benchmark::Wire, "wire"),
    (Benchmark::WireBaseline, "wire_no_avx2"),
    (Benchmark::WireChained, "wire_chained"),
    (Benchmark::WireThreads, "wire_two_threads"),
    (Benchmark::Shadow, "shadow"),
    (Benchmark::ShadowBaseline, "shadow_no_avx2"),
    (Benchmark::Mapped, "mapped"),
    (Benchmark::FilterOne, "filter_1"),
    (Benchmark::FilterThousand, "filter_1000"),
    (Benchmark::FilterFull, "filter_4096"),
    (Benchmark::Bridge, "bridge"),
    (Benchmark::BridgeFlooded, "bridge_flooded"),
    (Benchmark::BridgeBaseline, "bridge_no_avx2"),
    (Benchmark::BridgeRenewing, "bridge_renewing"),
    (Benchmark::BridgeFull, "bridge_full"),
    (Benchmark::BareCopy, "bare_copy"),
    (Benchmark::Dpdk, "dpdk"),
    (Benchmark::FilterDropping, "filter_dropping"),
    (Benchmark::FilterHostile, "filter_hostile"),
    (Benchmark::Firewall, "firewall"),
    (Benchmark::Set, "set"),
    (Benchmark::Tracked, "tracked"),
    (Benchmark::DpdkRecycle, "dpdk_recycle"),
    (Benchmark::DpdkAcl, "dpdk_acl"),
    (Benchmark::DpdkAclDropping, "dpdk_acl_dropping"),
    (Benchmark::DpdkAclFirewall, "dpdk_acl_firewall"),
    (Benchmark::DpdkFib, "dpdk_fib"),
    (Benchmark::DpdkHash, "dpdk_hash"),
    (Benchmark::Record, "record"),
    (Benchmark::RecordBaseline, "record_no_avx2"),
    (Benchmark::RecordShadow, "record_shadow"),
    (Benchmark::DpdkPcapng, "dpdk_pcapng"),
];

impl Benchmark {
    /// Whether it has stations to learn before it is measured.
    pub fn is_bridge(self) -> bool {
        use Benchmark::*;
        matches!(self, Bridge | BridgeFlooded | BridgeBaseline | BridgeRenewing | BridgeFull)
    }

    /// Whether it needs DPDK's shim.
    pub fn is_dpdk(self) -> bool {
        matches!(self, Self::Dpdk | Self::DpdkRecycle | Self::DpdkPcapng) || self.is_dpdk_look_up()
    }

    /// Whether it is DPDK with one of its look-up libraries.
    pub fn is_dpdk_look_up(self) -> bool {
        use Benchmark::*;
        matches!(self, DpdkAcl | DpdkAclDropping | DpdkAclFirewall | DpdkFib | DpdkHash)
    }

    /// Whether it keeps its frames, and so has a write to make in some rounds and not in others.
    pub fn records(self) -> bool {
        matches!(self, Self::Record | Self::RecordBaseline | Self::RecordShadow | Self::DpdkPcapng)
    }

    /// Whether its frames range over a table of many megabytes.
    pub fn has_large_table(self) -> bool {
        matches!(self, Self::Set | Self::Tracked | Self::DpdkFib | Self::DpdkHash)
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(NAMES.iter().find(|(subject, _)| subject == self).ok_or(fmt::Error)?.1)
    }
}

/// The lengths of the frames, without CRC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    /// All this long.
    Bytes(u16),
    /// 60, 590 and 1,514 bytes, in the ratio 7 : 4 : 1.
    Imix,
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => bytes.fmt(out),
            Self::Imix => out.pad("IMIX"),
        }
    }
}

/// One thing to measure, written `wire/60/32`, or `wire` for that size and batch.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scenario {
    /// Who forwards.
    pub subject: Benchmark,
    /// What.
    pub size: Size,
    /// How many frames at a time.
    pub batch: u16,
}

impl From<Benchmark> for Scenario {
    fn from(subject: Benchmark) -> Self {
        Self { subject, size: Size::Bytes(60), batch: 32 }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}/{}", self.subject, self.size, self.batch)
    }
}

impl FromStr for Scenario {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let names = NAMES.map(|(_, name)| name).join(", ");
        let [subject, size, batch] = match text.split('/').collect::<Vec<_>>()[..] {
            [subject] => [subject, "60", "32"],
            [subject, size, batch] => [subject, size, batch],
            _ => bail!("a case is SUBJECT or SUBJECT/SIZE/BATCH, such as wire/60/32"),
        };
        let subject = NAMES.iter().find(|(_, name)| *name == subject);
        let number = |text: &str, least, most| {
            let number = text.parse().ok().filter(|number| (least..=most).contains(number));
            number.with_context(|| format!("{text} is not a number from {least} to {most}"))
        };
        Ok(Self {
            subject: subject.with_context(|| format!("the subjects are {names}"))?.0,
            size: if size == "IMIX" { Size::Imix } else { Size::Bytes(number(size, 60, 9724)?) },
            batch: number(batch, 1, 64)?,
        })
    }
}

/// What was seen of one case.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    /// The frames forwarded or dropped, and verified, while measuring.
    pub frames: u64,
    /// The mean over the middle half of the rounds; zero when only counting.
    pub ns_per_frame: f64,
    /// What the subject holds on the heap.
    pub heap_bytes: u64,
    /// How often it allocated while it forwarded.
    pub allocations: u64,
    /// Whether the host backed every ring and buffer, and the heap, with 2 MiB pages.
    pub huge_pages: bool,
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { frames, ns_per_frame, heap_bytes, allocations, huge_pages } = self;
        write!(out, "{frames} {ns_per_frame} {heap_bytes} {allocations} {huge_pages}")
    }
}

impl FromStr for Sample {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let [frames, ns, heap, allocations, huge] = line.split(' ').collect::<Vec<_>>()[..] else {
            bail!("not a sample: {line}");
        };
        Ok(Self {
            frames: frames.parse()?,
            ns_per_frame: ns.parse()?,
            heap_bytes: heap.parse()?,
            allocations: allocations.parse()?,
            huge_pages: huge.parse()?,
        })
    }
}

/// What came of timing one case with warm caches and with cold.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It ran.
    Timed {
        /// With what the card wrote still in the core's caches.
        warm: Sample,
        /// With that flushed from every cache.
        cold: Sample,
        /// The fastest of the subject's methods, if it has a choice, or else a remark on how it ran.
        method: String,
    },
    /// It cannot run here, for this reason.
    Skipped(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Timed { warm, cold, method } => write!(out, "{warm}\t{cold}\t{method}"),
            Self::Skipped(reason) => write!(out, "skipped\t{reason}"),
        }
    }
}

impl FromStr for Outcome {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        Ok(match line.split('\t').collect::<Vec<_>>()[..] {
            ["skipped", reason] => Self::Skipped(reason.into()),
            [warm, cold, method] => {
                Self::Timed { warm: warm.parse()?, cold: cold.parse()?, method: method.into() }
            }
            _ => bail!("not an outcome: {line}"),
        })
    }
}
