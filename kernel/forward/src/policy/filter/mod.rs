//! Ordered allow and drop rules: the first that matches decides.
//!
//! A rule matches a frame that has every field that the rule names, with a value that agrees.
//!
//! | Frame | Outcome |
//! |---|---|
//! | Stacked VLAN tags (0x8100, 0x88a8, 0x9100) | Up to four are stepped over. `vlan` in an allow rule matches the outermost tag; in a drop rule, any tag. With more, all but the MAC addresses is unreadable. |
//! | IEEE 802.3 length | No EtherType, unless an RFC 1042 or 802.1H SNAP header carries one: that is stepped over like a tag. |
//! | IPv6 extension headers | Hop-by-hop, routing, fragment and destination options are stepped over; `protocol` is what follows them. `destination` is the fixed header's. |
//! | First fragment | Judged like a whole packet. Its ports are unreadable unless it holds them; so is its protocol, if an extension header follows the fragment header. |
//! | Later fragment | Has addresses and a protocol but no ports, so no rule with ports matches it. It is useless without the first. If its fragment header names an extension header, protocol and ports are unreadable. |
//! | Wrong IP version, or an IPv4 header length under 20 | Addresses, protocol and ports are unreadable. |
//! | A header cut short by the frame's end, by the IP length, or by the first [`HEADER_LEN`] bytes | Its fields and all later ones are unreadable. |
//! | Tunnels: MPLS, PPPoE, GRE, VXLAN, IP in IP, AH, ESP, MACsec | Not opened; judged by their outer headers. |
//!
//! An unreadable field might hold anything. If the first rule that might match names such a field,
//! the frame is dropped as [`Reason::Unreadable`], so hiding a field never gets a frame past a drop
//! rule. A filter that drops nothing, such as one that only mirrors, lets these frames pass too.

mod axis;
mod classifier;
mod fields;
mod pattern;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;
use core::fmt;

use ringfence_config::{Action, MAX_RULES, PortId, Rule};
use ringfence_types::heap::{self, HeapFull};

use self::classifier::Classifier;
use self::fields::{Fields, Reading, clip};
use self::pattern::{FieldSet, Pattern};

/// How many bytes at the start of a frame the filter reads.
pub const HEADER_LEN: usize = 256;

/// What decided a frame's fate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The rule with this index in the list that was compiled.
    Rule(u16),
    /// No rule matched.
    Default,
    /// A rule needed a field that could not be read.
    Unreadable,
}

/// A frame's fate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// What decided.
    pub reason: Reason,
    /// Whether the frame is forwarded.
    pub allow: bool,
    /// Whether the rule that decided asks for a copy on the mirror port.
    pub mirror: bool,
}

/// Why rules could not be compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterError {
    /// There are this many rules, which is over [`MAX_RULES`].
    TooManyRules(usize),
    /// A rule names a port that the box does not have.
    UnknownPort {
        /// The rule's index in the list.
        rule: usize,
        /// What it names.
        port: PortId,
    },
}

impl fmt::Display for FilterError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooManyRules(count) => {
                write!(out, "{count} rules are too many: merge or remove some to leave {MAX_RULES}")
            }
            Self::UnknownPort { rule, port } => write!(
                out,
                "rule {} names port {port}, which is in no wire or bridge: correct or remove it",
                rule + 1
            ),
        }
    }
}

impl core::error::Error for FilterError {}

/// Why [`Filter::try_compile`] failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CompileError {
    /// The rules are at fault.
    #[error(transparent)]
    Rules(#[from] FilterError),
    /// The heap has no room for their tables.
    #[error("{}", HeapFull.explain("compiling the filter", "use fewer [[rule]] tables"))]
    OutOfMemory,
}

impl From<HeapFull> for CompileError {
    fn from(_: HeapFull) -> Self {
        Self::OutOfMemory
    }
}

/// Compiled rules. Immutable, so that every core can share one.
pub struct Filter {
    classifier: Classifier,
    /// Each rule's verdict, and the fields that it names.
    outcomes: Vec<(Verdict, FieldSet)>,
    default: Verdict,
    unreadable: Verdict,
}

impl Filter {
    /// Compiles `rules`. `resolve` gives the index by which [`Self::judge`] will know a port.
    ///
    /// # Panics
    /// If the heap has no room, which [`Self::try_compile`] reports instead.
    pub fn compile(
        rules: &[Rule],
        default: Action,
        resolve: impl Fn(PortId) -> Option<usize>,
    ) -> Result<Self, FilterError> {
        Self::try_compile(rules, default, resolve).map_err(|error| match error {
            CompileError::Rules(error) => error,
            CompileError::OutOfMemory => panic!("{error}"),
        })
    }

    /// [`Self::compile`] for a heap that may be too small.
    pub fn try_compile(
        rules: &[Rule],
        default: Action,
        resolve: impl Fn(PortId) -> Option<usize>,
    ) -> Result<Self, CompileError> {
        if rules.len() > MAX_RULES {
            return Err(FilterError::TooManyRules(rules.len()).into());
        }
        let mut patterns = heap::with_capacity(rules.len())?;
        let mut outcomes = heap::with_capacity(rules.len())?;
        for (index, rule) in rules.iter().enumerate() {
            let find = |port| resolve(port).ok_or(FilterError::UnknownPort { rule: index, port });
            let pattern = Pattern::of(rule, index as u16, rule.port.map(find).transpose()?);
            let (reason, allow) = (Reason::Rule(pattern.rule), rule.action == Action::Allow);
            outcomes.push((Verdict { reason, allow, mirror: rule.mirror }, pattern.named()));
            patterns.push(pattern);
        }
        let allow = default == Action::Allow;
        let drops_nothing = allow && outcomes.iter().all(|(verdict, _)| verdict.allow);
        Ok(Self {
            classifier: Classifier::new(patterns)?,
            outcomes,
            default: Verdict { reason: Reason::Default, allow, mirror: false },
            unreadable: Verdict { reason: Reason::Unreadable, allow: drops_nothing, mirror: false },
        })
    }

    /// Judges a frame of `frame_len` bytes that arrived on port `ingress`. `header` starts with a
    /// private copy of its first [`HEADER_LEN`] bytes, or of all if it is shorter.
    pub fn judge(&self, ingress: usize, header: &[u8], frame_len: usize) -> Verdict {
        let fields = Fields::of(clip(header, frame_len.min(HEADER_LEN)));
        let first = self.classifier.first_match(ingress, &fields);
        let Some(&(verdict, named)) = self.outcomes.get(usize::from(first)) else {
            return self.default;
        };
        // The ports come last, so they are unreadable whenever anything is.
        if fields.ports == Reading::Unreadable && named.meets(FieldSet::unreadable(&fields)) {
            return self.unreadable;
        }
        verdict
    }
}
