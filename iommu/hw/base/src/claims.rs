//! The record of who holds which registers.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

/// Why registers could not be claimed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClaimError {
    /// Some of them were claimed before.
    #[error("{:#x}-{:#x} belongs to {owner}", .range.start, .range.end - 1)]
    #[non_exhaustive]
    Taken {
        /// Who claimed them first.
        owner: String,
        /// All that the first claim covers.
        range: Range<u64>,
    },
    /// They are RAM, or the CPU cannot address them.
    #[error("the range is memory, or cannot be addressed")]
    Unmappable,
}

/// What a claim is for, which decides what it may overlap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It overlaps nothing.
    Exclusive,
    /// The one holder of the IOMMU token may claim a range again, as it learns a unit's size.
    Iommu,
    /// Firmware names the same chipset register for several purposes, and may name one that lies
    /// in PCI configuration space.
    Chipset,
    /// PCI configuration space.
    ConfigSpace,
}

impl Kind {
    fn may_overlap(self, other: Self) -> bool {
        use Kind::{Chipset, ConfigSpace, Iommu};
        matches!(
            (self, other),
            (Iommu, Iommu) | (Chipset, Chipset | ConfigSpace) | (ConfigSpace, Chipset)
        )
    }
}

struct Claim {
    kind: Kind,
    owner: String,
    range: Range<u64>,
}

/// Claims are exact to the byte, as an [`Mmio`](crate::Mmio) is, so two owners may share a page.
/// None is ever given up, because a mapping is never taken back.
#[derive(Default)]
pub(crate) struct Claims(Vec<Claim>);

impl Claims {
    /// Fails if an earlier claim stands in the way of one of `kind`.
    pub(crate) fn check(&self, kind: Kind, range: &Range<u64>) -> Result<(), ClaimError> {
        self.check_against(range, |earlier| !kind.may_overlap(earlier))
    }

    /// Fails if a claim that is not shared overlaps `range`.
    pub(crate) fn check_owners(&self, range: &Range<u64>) -> Result<(), ClaimError> {
        self.check_against(range, |earlier| earlier != Kind::Chipset)
    }

    fn check_against(
        &self,
        range: &Range<u64>,
        counts: impl Fn(Kind) -> bool,
    ) -> Result<(), ClaimError> {
        let overlaps =
            |claim: &Claim| claim.range.start < range.end && range.start < claim.range.end;
        match self.0.iter().find(|claim| counts(claim.kind) && overlaps(claim)) {
            Some(first) => {
                Err(ClaimError::Taken { owner: first.owner.clone(), range: first.range.clone() })
            }
            None => Ok(()),
        }
    }

    pub(crate) fn record(&mut self, kind: Kind, owner: &str, range: Range<u64>) {
        if !self.0.iter().any(|claim| claim.kind == kind && claim.range == range) {
            self.0.push(Claim { kind, owner: owner.into(), range });
        }
    }
}
