//! From the paths of the DMAR table to the functions of a running machine.

use super::Scope;
use crate::Topology;
use alloc::vec::Vec;
use core::fmt;
use core::ops::RangeInclusive;
use ringfence_types::PciAddress;

const ENDPOINT: u8 = 1;
const BRIDGE: u8 = 2;
const ACPI_DEVICE: u8 = 5;

/// A scope that names a source of DMA, rather than one of interrupts.
#[derive(Clone, Debug)]
pub(super) struct DevicePath {
    segment: u16,
    scope: Scope,
}

impl DevicePath {
    pub(super) fn all(segment: u16, scopes: &[Scope]) -> Vec<Self> {
        let masters = scopes.iter().filter(|s| matches!(s.kind, ENDPOINT | BRIDGE | ACPI_DEVICE));
        masters.map(|scope| Self { segment, scope: scope.clone() }).collect()
    }

    /// Whether every hop has numbers that PCI can have.
    pub(super) fn is_possible(&self) -> bool {
        self.scope.path.iter().all(|&[device, function]| {
            let kept = PciAddress::new(self.segment, 0, device, function);
            (kept.device, kept.function) == (device, function)
        })
    }

    /// Whether this may name a card in a slot, which is always behind a root port.
    pub(super) fn may_be_a_card(&self) -> bool {
        self.scope.path.len() > 1 || self.scope.kind == BRIDGE
    }

    /// `None` if a bridge on the way is missing, as when firmware lists a disabled device.
    pub(super) fn resolve(&self, topology: &dyn Topology) -> Option<ResolvedScope> {
        let behind = |bridge: PciAddress| {
            // A bridge that firmware never numbered claims bus 0.
            topology.buses_behind(bridge).filter(|buses| *buses.start() > bridge.bus)
        };
        let on = |bus, hop: &[u8; 2]| PciAddress::new(self.segment, bus, hop[0], hop[1]);
        let (last, bridges) = self.scope.path.split_last().filter(|_| self.is_possible())?;
        let mut bus = self.scope.bus;
        for hop in bridges {
            bus = *behind(on(bus, hop))?.start();
        }
        let function = on(bus, last);
        let buses = if self.scope.kind == BRIDGE { behind(function) } else { None };
        Some(ResolvedScope { function, buses, hidden: self.scope.kind == ACPI_DEVICE })
    }
}

/// Prints as `lspci -P` does: `00:1c.4/00.1`.
impl fmt::Display for DevicePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.segment != 0 {
            write!(f, "{:04x}:", self.segment)?;
        }
        write!(f, "{:02x}", self.scope.bus)?;
        for (index, [device, function]) in self.scope.path.iter().enumerate() {
            write!(f, "{}{device:02x}.{function}", if index == 0 { ':' } else { '/' })?;
        }
        f.write_str(if self.scope.kind == BRIDGE { " and all behind it" } else { "" })
    }
}

/// The functions that one scope names.
pub(super) struct ResolvedScope {
    function: PciAddress,
    buses: Option<RangeInclusive<u8>>,
    /// An ACPI device has a source id but no configuration space, so no scan finds it.
    hidden: bool,
}

impl ResolvedScope {
    /// `None` unless `function` is one of these. Otherwise the count of buses that are covered
    /// with it, so that the narrowest of several scopes can win.
    pub(super) fn breadth_covering(&self, function: PciAddress) -> Option<usize> {
        if function == self.function {
            return Some(0);
        }
        let buses = self.buses.as_ref().filter(|_| function.segment == self.function.segment)?;
        buses.contains(&function.bus).then(|| buses.len())
    }

    /// Those of them that exist, given the `functions` that a scan found.
    pub(super) fn present(&self, functions: &[PciAddress]) -> Vec<PciAddress> {
        if self.hidden {
            return Vec::from([self.function]);
        }
        functions
            .iter()
            .copied()
            .filter(|function| self.breadth_covering(*function).is_some())
            .collect()
    }
}
