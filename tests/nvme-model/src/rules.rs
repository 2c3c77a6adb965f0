//! What a driver must not do.

use std::fmt;

/// A driver with a bug in a loop must not fill memory with the evidence.
const MOST_KEPT: usize = 100;

/// A kind of mistake. `docs/model-nvme.md` says what each covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Rule {
    UnknownRegister,
    Reserved,
    LiveRegister,
    EnableSequence,
    EarlyStatusRead,
    Configuration,
    Doorbell,
    QueueOverrun,
    QueueGeometry,
    QueueOrder,
    Interrupts,
    Priority,
    UnknownCommand,
    DuplicateId,
    TransferSize,
    Prp,
    WideAddress,
    BlockRange,
    Metadata,
    Ownership,
}

/// One breach of a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The rule.
    pub rule: Rule,
    /// What the driver did.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the drive's rule {:?} was broken: {}", self.rule, self.detail)
    }
}

#[derive(Default)]
pub(crate) struct Referee {
    pub violations: Vec<Violation>,
    /// A driver is not to blame for believing a false completion.
    pub false_completions: bool,
    /// Nor for believing a false limit.
    pub false_limits: bool,
}

impl Referee {
    pub fn flag(&mut self, rule: Rule, detail: impl Into<String>) {
        use Rule::*;
        let excused = match rule {
            QueueOverrun | DuplicateId | Ownership => self.false_completions,
            TransferSize | BlockRange | QueueGeometry => self.false_limits,
            _ => false,
        };
        if !excused && self.violations.len() < MOST_KEPT {
            self.violations.push(Violation { rule, detail: detail.into() });
        }
    }

    /// Flags a command unless `holds`, and then gives the status with which it fails.
    pub fn require(&mut self, holds: bool, rule: Rule, status: u16, what: &str) -> Result<(), u16> {
        if !holds {
            self.flag(rule, what);
            return Err(status);
        }
        Ok(())
    }

    pub fn check_width(&mut self, address: u64) {
        if address >> 48 != 0 {
            self.flag(Rule::WideAddress, format!("{address:#x} needs more than 48 bits"));
        }
    }
}
