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
pub struct Fault {
    /// The id that the request carried. No such function need exist.
    pub source: PciAddress,
    /// What was tried.
    pub kind: FaultKind,
    /// The page that the device named, or zero for an interrupt.
    pub address: u64,
    /// The unit's code for the cause.
    pub reason: u8,
}

impl Fault {
    /// The codes are those of dmar.c, `dma_remap_fault_reasons` and `irq_remap_fault_reasons`.
    fn cause(&self) -> &'static str {
        match self.reason {
            0x01 | 0x02 => "the device has no domain",
            0x03 => "the unit rejects the device's context entry",
            0x04 => "the address is wider than the domain",
            0x05 => "the page is not granted for writing",
            0x06 => "the page is not granted for reading",
            0x07..=0x09 | 0x23 => "the unit could not read its tables",
            0x0a..=0x0c | 0x24 => "a table entry has reserved bits set",
            0x0d => "the device may not use translated addresses (ATS)",
            0x20 => "the message is malformed",
            0x21 | 0x22 | 0x26 => "no interrupt is granted",
            0x25 => "compatibility-format interrupts are not allowed",
            _ => "the cause is not a known one",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DMA fault: {} ", self.source)?;
        match self.kind {
            FaultKind::Read => write!(f, "read of {:#x}", self.address),
            FaultKind::Write => write!(f, "write to {:#x}", self.address),
            FaultKind::Interrupt => f.write_str("interrupt"),
        }?;
        write!(f, " blocked: {} (reason {:#04x})", self.cause(), self.reason)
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
