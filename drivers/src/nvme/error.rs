//! What goes wrong with a drive.

use crate::pci::PciError;
use core::fmt;

/// Why a drive must be reset, or cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NvmeError {
    /// Its registers or its configuration space no longer answer.
    #[error("the drive does not answer on the bus; check its seating, power and cooling")]
    Gone,
    /// Its PCI function cannot be used.
    #[error(transparent)]
    Pci(PciError),
    /// It does not become ready, or does not stop.
    #[error("the drive did not {0} within {1} ms; power-cycle the machine, or replace the drive")]
    Stuck(&'static str, u128),
    /// It says so itself, or has lost its state.
    #[error("the drive has stopped with a fatal error; if that recurs, replace it")]
    Fatal,
    /// A command's deadline has passed.
    #[error("the drive did not complete a command within {0} s; if that recurs, replace it")]
    TimedOut(u64),
    /// It completed something that it was not given, or not any more.
    #[error("the drive reported a false completion, of command {0:#x}; replace it")]
    FalseCompletion(u16),
    /// A command that it cannot do without has failed.
    #[error("the drive failed to {0}: {1}")]
    Failed(&'static str, Status),
    /// It is a kind that this driver does not know, or says so.
    #[error("the drive {0}; use another")]
    Unsupported(&'static str),
}

impl NvmeError {
    /// Whether no working drive would do this.
    pub fn is_suspect(&self) -> bool {
        matches!(self, Self::FalseCompletion(_))
    }
}

impl From<PciError> for NvmeError {
    fn from(error: PciError) -> Self {
        if error == PciError::Gone { Self::Gone } else { Self::Pci(error) }
    }
}

/// The type and code of a failed command. It prints with a remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    code: u16,
    may_be_retried: bool,
}

impl Status {
    /// Reads a completion's status (Linux `NVME_SCT_SC_MASK` and `NVME_STATUS_DNR`).
    pub(super) fn outcome(field: u16) -> Result<(), Self> {
        let (code, may_be_retried) = (field & 0x7ff, field & 0x4000 == 0);
        if code == 0 { Ok(()) } else { Err(Self { code, may_be_retried }) }
    }

    /// Whether the same command may work a little later, as while a drive recovers from a power cut.
    /// That excludes a wrong opcode, field or namespace, and errors of the medium.
    pub fn may_pass(self) -> bool {
        self.may_be_retried && !matches!(self.code, 0x01 | 0x02 | 0x0b | 0x200..0x300)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Linux `NVME_SC_*`.
        let advice = match self.code {
            0x020 | 0x182 => {
                ", read-only; lift its write protection, or replace it if it is worn out"
            }
            0x280 | 0x281 => ", a bad block; if there are many, replace it",
            0x286 => ", access denied; unlock it, or turn its self-encryption off",
            _ => "; check it with `nvme smart-log` under Linux",
        };
        write!(f, "status {:#x}{advice}", self.code)
    }
}
