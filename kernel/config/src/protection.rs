//! What each protection mode means. All other code reads this table, and never matches on the mode.

use crate::Protection;

/// How the buffers of a plain wire get from the port that receives to the port that sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Buffers {
    /// Both ports are granted the whole pool at boot.
    MappedOnce,
    /// Each buffer is mapped for one port at a time. Only plain wires can work this way.
    MappedPerFrame,
    /// Each port has pools of its own, and the CPU copies every frame.
    Copied,
}

/// The choices that make up one protection mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProtectionMode {
    /// Whether an IOMMU translates DMA. Without one, devices use physical addresses.
    pub translates: bool,
    /// Whether the forwarding ports share one domain, instead of having one each.
    pub shared_domain: bool,
    /// Whether the forwarding ports may read and write every page that they are granted.
    pub read_write: bool,
    /// Whether unmapped pages are invalidated in batches, instead of at once.
    pub deferred_invalidation: bool,
    /// How a plain wire's buffers are passed on.
    pub buffers: Buffers,
    /// What the mode gives up, in words for the operator.
    pub weakness: Option<&'static str>,
}

/// The default. Each other mode is written as its differences from this one.
const ISOLATED: ProtectionMode = ProtectionMode {
    translates: true,
    shared_domain: false,
    read_write: false,
    deferred_invalidation: false,
    buffers: Buffers::MappedOnce,
    weakness: None,
};

impl Protection {
    /// What this mode means.
    pub const fn mode(self) -> ProtectionMode {
        match self {
            Self::Isolated => ISOLATED,
            Self::Shadow => ProtectionMode { buffers: Buffers::Copied, ..ISOLATED },
            Self::Shared => ProtectionMode {
                shared_domain: true,
                read_write: true,
                weakness: Some(
                    "protection=shared: every port can read and write all ports' rings and frames",
                ),
                ..ISOLATED
            },
            Self::Strict => ProtectionMode { buffers: Buffers::MappedPerFrame, ..ISOLATED },
            Self::Deferred => ProtectionMode {
                buffers: Buffers::MappedPerFrame,
                deferred_invalidation: true,
                weakness: Some(
                    "protection=deferred: a card can reach a buffer for up to 10 ms after giving \
                     it back",
                ),
                ..ISOLATED
            },
            Self::Off => ProtectionMode {
                translates: false,
                weakness: Some("protection=off: every card can read and write all memory"),
                ..ISOLATED
            },
        }
    }
}
