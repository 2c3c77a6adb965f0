//! Ordered allow and drop rules: the first that matches decides.
//!
//! A rule matches a frame that has every field that the rule names, with a value that agrees.
//! `docs/filtering.md` says how each kind of frame is read.
//!
//! An unreadable field might hold anything. If the first rule that might match names such a field,
//! the frame is dropped as [`Reason::Unreadable`], so hiding a field never gets a frame past a drop
//! rule. A filter that drops nothing, such as one that only mirrors, lets these frames pass too.

pub(crate) mod classifier;
mod compile;
mod rate;
#[cfg(test)]
mod tests;

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;

use ringfence_config::{Action, FilterRule, Key, MAX_RULES, Policy, PortId};
use ringfence_tables::RangeMap;
use ringfence_types::heap::{self, HeapFull};

use self::classifier::{Classifier, port_number};
use self::rate::TokenBucket;
use super::columns::{Keys, Wanted};
use super::fields::{Fields, clip};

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

/// Why [`Filter::new`] failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CompileError {
    /// The rules are at fault.
    #[error(transparent)]
    Rules(#[from] FilterError),
    /// The heap has no room for their tables.
    #[error("{}", HeapFull.explain("compiling the filter", "use fewer [[rule]] tables or a smaller [[set]]"))]
    OutOfMemory,
}

impl From<HeapFull> for CompileError {
    fn from(_: HeapFull) -> Self {
        Self::OutOfMemory
    }
}

/// What becomes of a rule's frames, as bits.
pub(crate) mod effect {
    pub const DROP: u32 = 1 << 0;
    pub const MIRROR: u32 = 1 << 1;
    pub const TRACK: u32 = 1 << 2;
    pub const LIMIT: u32 = 1 << 3;
    pub const RECORD: u32 = 1 << 4;
}

/// Compiled rules, which every core can share. Only the tokens of their rates ever change.
///
/// Within the crate, the index after the last rule's stands for the default, and the next for a
/// frame that is unreadable.
pub struct Filter {
    pub(crate) classifier: Classifier,
    /// Each index's [`effect`]s, and all that any has.
    pub(crate) effects: RangeMap<1>,
    pub(crate) all_effects: u32,
    pub(crate) wanted: Wanted,
    rules: Vec<CompiledRule>,
}

struct CompiledRule {
    keys: Keys,
    bucket: Option<Box<TokenBucket>>,
}

impl Filter {
    /// Compiles `policy`. `resolve` gives the number by which stages know a port.
    pub fn new(
        policy: &Policy,
        resolve: impl Fn(PortId) -> Option<usize>,
    ) -> Result<Self, CompileError> {
        if policy.rules.len() > MAX_RULES {
            return Err(FilterError::TooManyRules(policy.rules.len()).into());
        }
        if let Some((rule, port)) = policy.ports().find(|(_, port)| resolve(*port).is_none()) {
            return Err(FilterError::UnknownPort { rule, port }.into());
        }
        let mut rules = heap::with_capacity(policy.rules.len())?;
        for rule in &policy.rules {
            let keys = rule.conditions.iter().map(|condition| Keys::of(&[condition.key]));
            let bucket =
                rule.rate.map(|rate| heap::check_spare().map(|()| TokenBucket::new(rate).into()));
            rules.push(CompiledRule {
                keys: keys.fold(Keys::default(), Keys::with),
                bucket: bucket.transpose()?,
            });
        }
        let drops_by_vlan =
            |rule: &FilterRule| rule.action == Action::Drop && rule.patterns(Key::Vlan).is_some();
        let wanted = Wanted {
            keys: rules.iter().fold(Keys::default(), |keys, rule| keys.with(rule.keys)),
            inner_tags: policy.rules.iter().any(drops_by_vlan),
        };
        let (effects, all_effects) = effects(policy)?;
        let number = |port| resolve(port).map(port_number).unwrap_or_default();
        let classifier = compile::compile(policy, &number)?;
        Ok(Self { classifier, effects, all_effects, wanted, rules })
    }

    /// The memory that its tables take.
    pub fn bytes(&self) -> usize {
        let buckets = self.rules.iter().filter(|rule| rule.bucket.is_some()).count();
        let rules = size_of_val(&*self.rules) + buckets * size_of::<TokenBucket>();
        self.classifier.bytes() + self.effects.bytes() + rules
    }

    /// Judges a frame of `frame_len` bytes that arrived on port `ingress`, by the rules alone: no
    /// rate or connection counts. `header` starts with a private copy of its first [`HEADER_LEN`]
    /// bytes, or of all if it is shorter.
    pub fn judge(&self, ingress: usize, header: &[u8], frame_len: usize) -> Verdict {
        let index = self.decide(ingress, &Fields::of(clip(header, frame_len.min(HEADER_LEN))));
        let reason = self.reason(index);
        let effects = self.effects.get([index as u32]);
        Verdict {
            reason,
            allow: effects & effect::DROP == 0,
            mirror: effects & effect::MIRROR != 0,
        }
    }

    /// Has each rule go on with the tokens that its origin has left in `earlier`, so that a change
    /// of policy lets no extra burst through.
    #[doc(hidden)]
    pub fn inherit_rates(&self, earlier: &Self, origins: &[Option<usize>]) {
        for (rule, origin) in self.rules.iter().zip(origins) {
            let old = origin.and_then(|origin| earlier.rules.get(origin)?.bucket.as_ref());
            rule.bucket.iter().zip(old).for_each(|(new, old)| new.inherit(old));
        }
    }

    /// What an index stands for.
    pub(crate) fn reason(&self, index: usize) -> Reason {
        match index.checked_sub(self.rules()) {
            None => Reason::Rule(index as u16),
            Some(0) => Reason::Default,
            Some(_) => Reason::Unreadable,
        }
    }

    /// The index that decides a frame.
    pub(crate) fn decide(&self, ingress: usize, fields: &Fields<'_>) -> usize {
        let (first, unreadable) = self.classifier.first_match(ingress, fields);
        let is_in_doubt = self.rules.get(first).is_some_and(|rule| rule.keys.meets(unreadable));
        if is_in_doubt { self.unreadable() } else { first }
    }

    pub(crate) fn rules(&self) -> usize {
        self.rules.len()
    }

    pub(crate) fn unreadable(&self) -> usize {
        self.rules() + 1
    }

    /// How many of `frames` more the rate of a rule allows now.
    pub(crate) fn admit(&self, rule: usize, frames: usize, now: core::time::Duration) -> usize {
        let bucket = self.rules.get(rule).and_then(|rule| rule.bucket.as_ref());
        bucket.map_or(frames, |bucket| bucket.take(frames, now))
    }
}

fn effects(policy: &Policy) -> Result<(RangeMap<1>, u32), HeapFull> {
    let when = |holds: bool, effect| if holds { effect } else { 0 };
    let of_rules = policy.rules.iter().map(|rule| {
        when(rule.action == Action::Drop, effect::DROP)
            | when(rule.mirror, effect::MIRROR)
            | when(rule.record, effect::RECORD)
            | when(rule.track, effect::TRACK)
            | when(rule.rate.is_some(), effect::LIMIT)
    });
    let default = when(policy.default_action == Action::Drop, effect::DROP);
    let any = of_rules.clone().fold(default, |any, effects| any | effects);
    let unreadable = when(any & (effect::DROP | effect::LIMIT) != 0, effect::DROP);
    let mut steps = heap::with_capacity(policy.rules.len() + 2)?;
    steps.extend((0..).zip(of_rules.chain([default, unreadable])).map(|(index, it)| ([index], it)));
    steps.dedup_by_key(|(_, effects)| *effects);
    Ok((RangeMap::new(steps[0].1, &steps[1..])?, any | unreadable))
}
