//! Why a function cannot be used.

use alloc::string::String;
use ringfence_types::PciAddress;

/// Why a function cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PciError {
    /// Its configuration space reads as all ones, or as another device's.
    #[error("the card does not answer on the bus; check its seating, power and cooling")]
    Gone,
    /// It stays in a low-power state.
    #[error("the card will not wake from its low-power state; power-cycle the machine")]
    Asleep,
    /// A BAR has no address.
    #[error(
        "firmware gave BAR {0} no memory address; enable the slot and \"above 4G decoding\" in \
         the firmware's set-up"
    )]
    Unassigned(usize),
    /// A BAR claims addresses that are not the function's to claim.
    #[error(
        "BAR {index} claims {len:#x} bytes at {start:#x}, which cannot be this card's registers; \
         the card or the firmware is faulty"
    )]
    BadBar {
        /// Which BAR.
        index: usize,
        /// The address that it holds.
        start: u64,
        /// The size that it reports.
        len: u64,
    },
    /// A BAR covers registers that are known to be another's.
    #[error(
        "BAR {index} claims {len:#x} bytes at {start:#x}, over the registers of {owner}; the card \
         is faulty or hostile, or the firmware gave it a wrong address"
    )]
    #[non_exhaustive]
    BarTaken {
        /// Which BAR.
        index: usize,
        /// The address that it holds.
        start: u64,
        /// The size that it reports.
        len: u64,
        /// Whose the registers are.
        owner: String,
    },
    /// A BAR overlaps another function's, and nothing shows which of them lies.
    #[error(
        "BAR {index} claims {len:#x} bytes at {start:#x}, some of which {other} claims too; one \
         of the two is faulty or hostile, so remove each in turn"
    )]
    #[non_exhaustive]
    BarsOverlap {
        /// Which BAR.
        index: usize,
        /// The address that it holds.
        start: u64,
        /// The size that it reports.
        len: u64,
        /// The other function.
        other: PciAddress,
    },
    /// Its DMA cannot be confined.
    #[error(transparent)]
    Refused(#[from] ConfineError),
}

/// Why a function's DMA cannot be confined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfineError {
    /// A bridge above it replaces its requester id.
    #[error(
        "{port} is behind the conventional PCI bridge {bridge}, which hides its identity from the \
         IOMMU; move the card to a PCI Express slot"
    )]
    Aliased {
        /// The function.
        port: PciAddress,
        /// The bridge.
        bridge: PciAddress,
    },
    /// It keeps Address Translation Services enabled.
    #[error(
        "{0} will not turn ATS off, and so may claim to translate for itself; replace the card"
    )]
    KeepsAts(PciAddress),
    /// It keeps phantom functions enabled.
    #[error("{0} will not turn phantom functions off, and so uses others' ids; replace the card")]
    KeepsPhantomFunctions(PciAddress),
    /// Its extended capabilities, and those of its bridges, are out of reach.
    #[error(
        "ACPI has no usable MCFG table, without which ATS cannot be turned off nor ACS on for {0}; \
         update the firmware, or choose protection=off"
    )]
    NoExtendedSpace(PciAddress),
}
