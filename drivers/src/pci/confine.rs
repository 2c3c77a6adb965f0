//! Making sure that all of a port's requests reach the IOMMU, under the port's own id.

use super::header::{INTEL, acs, ats, express};
use super::{ConfineError, Function};
use alloc::vec::Vec;
use core::fmt;
use ringfence_types::PciAddress;

const ACS_NAMES: [(u16, &str); 5] = [
    (acs::SOURCE_VALIDATION, "source validation"),
    (acs::TRANSLATION_BLOCKING, "translation blocking"),
    (acs::REQUEST_REDIRECT, "request redirect"),
    (acs::COMPLETION_REDIRECT, "completion redirect"),
    (acs::UPSTREAM_FORWARDING, "upstream forwarding"),
];
const ACS_PEER_TO_PEER: u16 =
    acs::REQUEST_REDIRECT | acs::COMPLETION_REDIRECT | acs::UPSTREAM_FORWARDING;
const ACS_WANTED: u16 = acs::SOURCE_VALIDATION | acs::TRANSLATION_BLOCKING | ACS_PEER_TO_PEER;
/// Where the root ports of the 100 and 200 series chipsets keep the control register.
const MISPLACED_ACS_CONTROL: usize = 0x08;

/// A guarantee that this machine's PCI fabric cannot give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weakness {
    /// A bridge above a port lacks access controls, or they did not stay on.
    AcsGap {
        /// The bridge.
        bridge: PciAddress,
        /// What is off.
        missing: AcsControls,
    },
    /// A port has no bridge above it to check its requester id.
    OnRootBus(PciAddress),
    /// This chipset stepping's interrupt remapping is known to be faulty.
    FaultyInterruptRemapping(PciAddress),
}

impl fmt::Display for Weakness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AcsGap { bridge, missing } => write!(
                f,
                "bridge {bridge} lacks ACS {missing}: a card behind it may pose as another device \
                 or reach its neighbours; a slot wired to the CPU usually has ACS"
            ),
            Self::OnRootBus(port) => {
                write!(f, "{port} is on a root bus, where no bridge checks its requester id")
            }
            Self::FaultyInterruptRemapping(chipset) => {
                write!(f, "chipset {chipset} is a stepping whose interrupt remapping is faulty")
            }
        }
    }
}

/// Some of the access controls of a bridge. It prints as their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AcsControls(u16);

impl fmt::Display for AcsControls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = ACS_NAMES.iter().filter(|(bit, _)| self.0 & bit != 0).map(|(_, name)| *name);
        f.write_str(&names.collect::<Vec<_>>().join(", "))
    }
}

impl Function {
    /// Closes this function's routes round the IOMMU, and returns those that stay open. Ports that
    /// share a bridge return equal weaknesses for it.
    pub fn confine(&self) -> Result<Vec<Weakness>, ConfineError> {
        use express::{DOWNSTREAM_PORT, ROOT_PORT, UPSTREAM_PORT};
        if !self.has_extended_space() {
            return Err(ConfineError::NoExtendedSpace(self.address()));
        }
        self.use_own_id_only()?;
        let mut weaknesses = Vec::new();
        for bridge in self.bridges() {
            match bridge.port_type() {
                Some(UPSTREAM_PORT) => {}
                Some(ROOT_PORT | DOWNSTREAM_PORT) => weaknesses.extend(bridge.enable_acs()),
                _ => {
                    return Err(ConfineError::Aliased {
                        port: self.address(),
                        bridge: bridge.address(),
                    });
                }
            }
        }
        if self.is_on_root_bus() {
            weaknesses.push(Weakness::OnRootBus(self.address()));
        }
        Ok(weaknesses)
    }

    /// Turns ATS and phantom functions off, and reads both back.
    pub(super) fn use_own_id_only(&self) -> Result<(), ConfineError> {
        let stays_on = |offset: usize, bit: u16| {
            self.update16(offset, bit, 0);
            // A function that is gone reads as all ones, and is reported as gone by its driver.
            self.config().read16(offset) & bit != 0 && self.is_present()
        };
        let ats = self.extended_capability(ats::ID);
        if ats.is_some_and(|at| stays_on(at + ats::CONTROL, ats::ENABLE)) {
            return Err(ConfineError::KeepsAts(self.address()));
        }
        let control = self.capability(express::ID).map(|at| at + express::DEVICE_CONTROL);
        if control.is_some_and(|control| stays_on(control, express::PHANTOM_FUNCTIONS)) {
            return Err(ConfineError::KeepsPhantomFunctions(self.address()));
        }
        Ok(())
    }

    fn enable_acs(&self) -> Option<Weakness> {
        let missing = self.extended_capability(acs::ID).map_or(ACS_WANTED, |at| {
            let offered = self.config().read16(at + acs::CAPABILITY);
            let control = at + self.acs_control_offset();
            self.update16(control, acs::DIRECT_TRANSLATED, offered & ACS_WANTED);
            // A root port that cannot do peer-to-peer need not offer to redirect it
            // (Linux drivers/pci/pci.c, pci_acs_flags_enabled).
            let is_root = self.port_type() == Some(express::ROOT_PORT);
            let needless = if is_root { ACS_PEER_TO_PEER & !offered } else { 0 };
            ACS_WANTED & !needless & !self.config().read16(control)
        });
        let gap = Weakness::AcsGap { bridge: self.address(), missing: AcsControls(missing) };
        (missing != 0).then_some(gap)
    }

    /// Linux drivers/pci/quirks.c, pci_quirk_intel_spt_pch_acs_match.
    fn acs_control_offset(&self) -> usize {
        let listed = matches!(
            self.device_id(),
            0xa110..=0xa11f | 0xa167..=0xa16a | 0xa290..=0xa29f | 0xa2e7..=0xa2ee | 0x9d10..=0x9d1b
        );
        if self.vendor_id() == INTEL && listed { MISPLACED_ACS_CONTROL } else { acs::CONTROL }
    }
}
