//! The cases of release 0.1, which callers can match and so gain no members.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

use crate::{Benchmark, Scenario, Size};

macro_rules! subjects {
    ($($name:ident),*) => {
        /// Who forwards, among those that release 0.1 measured.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Subject {
            $(#[doc = concat!("[`Benchmark::", stringify!($name), "`].")] $name),*
        }

        const SUBJECTS: &[(Subject, Benchmark)] = &[$((Subject::$name, Benchmark::$name)),*];
    };
}

subjects! { Wire, WireBaseline, WireChained, WireThreads, Shadow, ShadowBaseline, Mapped, FilterOne, FilterThousand, FilterFull, Bridge, BridgeFlooded, BareCopy, Dpdk, BridgeBaseline, BridgeRenewing, BridgeFull }

impl From<Subject> for Benchmark {
    fn from(subject: Subject) -> Self {
        SUBJECTS[subject as usize].1
    }
}

impl Subject {
    /// Whether it has stations to learn before it is measured.
    pub fn is_bridge(self) -> bool {
        Benchmark::from(self).is_bridge()
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Benchmark::from(*self).fmt(out)
    }
}

/// One thing to measure, written `wire/60/32`.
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

impl From<Case> for Scenario {
    fn from(Case { subject, size, batch }: Case) -> Self {
        Self { subject: subject.into(), size, batch }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Scenario::from(*self).fmt(out)
    }
}

impl FromStr for Case {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Scenario { subject, size, batch } = text.parse()?;
        let known = SUBJECTS.iter().find(|(_, benchmark)| *benchmark == subject);
        let known =
            known.with_context(|| format!("{subject} is no `Subject`; parse a `Scenario`"))?;
        Ok(Self { subject: known.0, size, batch })
    }
}
