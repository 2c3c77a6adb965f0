//! Requests that a unit blocked, in plain words.

use core::fmt;
use ringfence_types::PciAddress;

/// What the device tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// To read memory.
    Read,
    /// To write memory.
    Write,
    /// To raise an interrupt.
    Interrupt,
}

/// One blocked request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DmaFault {
    /// The id that the request carried. No such function need exist.
    pub source: PciAddress,
    /// What was tried.
    pub kind: FaultKind,
    /// The page that the device named, or zero for an interrupt.
    pub address: u64,
    /// The unit's code for the cause.
    pub reason: u8,
    /// What that code means on this kind of IOMMU.
    pub cause: &'static str,
}

impl fmt::Display for DmaFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DMA fault: {} ", self.source)?;
        match self.kind {
            FaultKind::Read => write!(f, "read of {:#x}", self.address),
            FaultKind::Write => write!(f, "write to {:#x}", self.address),
            FaultKind::Interrupt => f.write_str("interrupt"),
        }?;
        write!(f, " blocked: {} (reason {:#04x})", self.cause, self.reason)
    }
}

/// What one poll for faults found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Polled {
    /// The faults that were reported.
    pub faults: usize,
    /// Whether a unit blocked more requests than it could record.
    pub overflowed: bool,
}
