//! Texts about the box, written a small piece at a time from one snapshot.

pub(crate) mod json;
pub(crate) mod metrics;
pub(crate) mod text;

use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use ringfence_config::{FilterRule, FullConfig};
use ringfence_types::PciAddress;

use crate::status::ManagementStatus;
use crate::{ConnectionCounts, GeneratorPace, PortStatus, Status, Subject};

/// A slice stops writing pieces once it has this much.
const SLICE_BYTES: usize = 384;

/// The means to take a snapshot, should a slice need one.
pub(crate) struct Observer<'o> {
    pub now: Duration,
    pub subject: &'o mut dyn Subject,
    pub settings: &'o Option<Arc<FullConfig>>,
    pub management: Option<ManagementStatus>,
}

impl Observer<'_> {
    pub fn snapshot(&mut self) -> Snapshot {
        Snapshot {
            uptime: self.now,
            status: self.subject.status(),
            pace: self.subject.generator_pace(),
            connections: self.subject.connections().map(|table| table.counts()),
            settings: self.settings.clone(),
            management: self.management,
        }
    }
}

pub(crate) struct Snapshot {
    pub uptime: Duration,
    pub status: Status,
    pub pace: GeneratorPace,
    pub connections: Option<ConnectionCounts>,
    pub settings: Option<Arc<FullConfig>>,
    pub management: Option<ManagementStatus>,
}

impl Snapshot {
    pub fn is_forwarding(&self) -> bool {
        self.status.problem.is_none()
    }

    pub fn is_healthy(&self) -> bool {
        self.is_forwarding() && self.paths().all(|path| path.up)
    }

    /// One word or two for the whole box.
    pub fn condition(&self) -> &'static str {
        match (self.is_forwarding(), self.is_healthy()) {
            (false, _) => "not forwarding",
            (true, false) => "degraded",
            (true, true) => "forwarding",
        }
    }

    pub fn rule(&self, index: usize) -> Option<&FilterRule> {
        self.settings.as_ref()?.policy.rules.get(index)
    }

    pub fn rule_name(&self, index: usize) -> Option<&str> {
        self.rule(index)?.name.as_deref()
    }

    /// The wires, then the bridges.
    pub fn paths(&self) -> impl Iterator<Item = Path<'_>> {
        let wires = self.status.wires.iter().map(|wire| Path {
            kind: "wire",
            name: wire.name.as_deref(),
            ports: &wire.ports,
            up: wire.up,
            addresses: None,
        });
        wires.chain(self.status.bridges.iter().map(|bridge| Path {
            kind: "bridge",
            name: bridge.name.as_deref(),
            ports: &bridge.ports,
            up: bridge.up,
            addresses: Some(bridge.addresses),
        }))
    }

    /// `wire core: uplink <-> 01:00.1, up`, not yet escaped.
    pub fn describe(&self, path: &Path) -> String {
        let name_of = |address: &PciAddress| {
            let port = self.status.ports.iter().find(|port| port.address == *address);
            port.and_then(|port| port.name.clone()).unwrap_or_else(|| address.to_string())
        };
        let ports = path.ports.iter().map(name_of).collect::<Vec<_>>().join(" <-> ");
        let name = path.name.map(|name| format!(" {name}")).unwrap_or_default();
        let learnt = path.addresses.map(|count| format!(", {count} addresses, no spanning tree"));
        let state = if path.up { "up" } else { "down" };
        format!("{}{name}: {ports}, {state}{}", path.kind, learnt.unwrap_or_default())
    }
}

/// A wire or a bridge.
pub(crate) struct Path<'s> {
    pub kind: &'static str,
    pub name: Option<&'s str>,
    pub ports: &'s [PciAddress],
    pub up: bool,
    pub addresses: Option<u64>,
}

impl PortStatus {
    pub(crate) fn dropped(&self) -> u64 {
        self.drops.iter().fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }
}

/// `filtered 12, oversize 1`: those of the counters that are not zero.
pub(crate) fn tally(counters: &[(&str, u64)]) -> Option<String> {
    let happened = counters.iter().filter(|(_, count)| *count > 0);
    let parts: Vec<String> = happened.map(|(name, count)| format!("{name} {count}")).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// A run of like pieces, and the function that writes the one with a given index.
pub(crate) type Part = (usize, fn(&Snapshot, usize, &mut String) -> fmt::Result);

pub(crate) struct Report {
    snapshot: Snapshot,
    parts: Vec<Part>,
    part: usize,
    piece: usize,
}

impl Report {
    pub fn new(snapshot: Snapshot, outline: fn(&Snapshot) -> Vec<Part>) -> Self {
        Self { parts: outline(&snapshot), snapshot, part: 0, piece: 0 }
    }

    /// Appends the next slice to `out`, and tells whether more may follow.
    pub fn write_slice(&mut self, out: &mut String) -> bool {
        let enough = out.len() + SLICE_BYTES;
        while let Some(&(count, write)) = self.parts.get(self.part) {
            if out.len() >= enough {
                return true;
            }
            if self.piece < count {
                // Writing to a string cannot fail.
                let _ = write(&self.snapshot, self.piece, out);
                self.piece += 1;
            } else {
                (self.part, self.piece) = (self.part + 1, 0);
            }
        }
        false
    }
}
