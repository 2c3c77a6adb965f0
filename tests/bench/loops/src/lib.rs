//! What the measuring program is asked, and what it answers.
//!
//! It is a program of its own so that it can be built exactly as the kernel is, and run under
//! callgrind. It takes `time` or `count`, a number of rounds, and [`Case`]s, and prints a
//! [`Sample`] for each. With `survey` it prints an [`Outcome`] instead. With `quick` or `profile` and
//! no number it prints a table, for tuning.

pub mod callgrind;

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

/// Who forwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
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
    /// 4,096 rules that nearly every frame nearly matches.
    FilterHostile,
}

const SUBJECTS: [(Subject, &str); 28] = [
    (Subject::Wire, "wire"),
    (Subject::WireBaseline, "wire_no_avx2"),
    (Subject::WireChained, "wire_chained"),
    (Subject::WireThreads, "wire_two_threads"),
    (Subject::Shadow, "shadow"),
    (Subject::ShadowBaseline, "shadow_no_avx2"),
    (Subject::Mapped, "mapped"),
    (Subject::FilterOne, "filter_1"),
    (Subject::FilterThousand, "filter_1000"),
    (Subject::FilterFull, "filter_4096"),
    (Subject::Bridge, "bridge"),
    (Subject::BridgeFlooded, "bridge_flooded"),
    (Subject::BridgeBaseline, "bridge_no_avx2"),
    (Subject::BridgeRenewing, "bridge_renewing"),
    (Subject::BridgeFull, "bridge_full"),
    (Subject::BareCopy, "bare_copy"),
    (Subject::Dpdk, "dpdk"),
    (Subject::FilterDropping, "filter_dropping"),
    (Subject::FilterHostile, "filter_hostile"),
    (Subject::Firewall, "firewall"),
    (Subject::Set, "set"),
    (Subject::Tracked, "tracked"),
    (Subject::DpdkRecycle, "dpdk_recycle"),
    (Subject::DpdkAcl, "dpdk_acl"),
    (Subject::DpdkAclDropping, "dpdk_acl_dropping"),
    (Subject::DpdkAclFirewall, "dpdk_acl_firewall"),
    (Subject::DpdkFib, "dpdk_fib"),
    (Subject::DpdkHash, "dpdk_hash"),
];

impl Subject {
    /// Whether it has stations to learn before it is measured.
    pub fn is_bridge(self) -> bool {
        use Subject::*;
        matches!(self, Bridge | BridgeFlooded | BridgeBaseline | BridgeRenewing | BridgeFull)
    }

    /// Whether it needs DPDK's shim.
    pub fn is_dpdk(self) -> bool {
        matches!(self, Self::Dpdk | Self::DpdkRecycle) || self.is_dpdk_look_up()
    }

    /// Whether it is DPDK with one of its look-up libraries.
    pub fn is_dpdk_look_up(self) -> bool {
        use Subject::*;
        matches!(self, DpdkAcl | DpdkAclDropping | DpdkAclFirewall | DpdkFib | DpdkHash)
    }

    /// Whether its frames range over a table of many megabytes.
    pub fn has_large_table(self) -> bool {
        matches!(self, Self::Set | Self::Tracked | Self::DpdkFib | Self::DpdkHash)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(SUBJECTS.iter().find(|(subject, _)| subject == self).ok_or(fmt::Error)?.1)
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    /// Who forwards.
    pub subject: Subject,
    /// What.
    pub size: Size,
    /// How many frames at a time.
    pub batch: u16,
}

impl From<Subject> for Case {
    fn from(subject: Subject) -> Self {
        Self { subject, size: Size::Bytes(60), batch: 32 }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}/{}", self.subject, self.size, self.batch)
    }
}

impl FromStr for Case {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let names = SUBJECTS.map(|(_, name)| name).join(", ");
        let [subject, size, batch] = match text.split('/').collect::<Vec<_>>()[..] {
            [subject] => [subject, "60", "32"],
            [subject, size, batch] => [subject, size, batch],
            _ => bail!("a case is SUBJECT or SUBJECT/SIZE/BATCH, such as wire/60/32"),
        };
        let subject = SUBJECTS.iter().find(|(_, name)| *name == subject);
        let number = |text: &str, least, most| {
            let number = text.parse().ok().filter(|number| (least..=most).contains(number));
            number.with_context(|| format!("{text} is not a number from {least} to {most}"))
        };
        Ok(Self {
            subject: subject.with_context(|| format!("the subjects are {names}"))?.0,
            size: if size == "IMIX" { Size::Imix } else { Size::Bytes(number(size, 60, 9018)?) },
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
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It ran.
    Timed {
        /// With what the card wrote still in the core's caches.
        warm: Sample,
        /// With that flushed from every cache.
        cold: Sample,
        /// The fastest of the subject's methods, if it has a choice.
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
