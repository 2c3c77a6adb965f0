//! Texts about the box, written a small piece at a time from one snapshot.

pub(crate) mod cores;
pub(crate) mod disks;
pub(crate) mod json;
mod json_values;
pub(crate) mod metrics;
pub(crate) mod text;

use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt::{self, Write};
use core::time::Duration;

use ringfence_config::{FilterRule, FullConfig, PortId};
use ringfence_types::PciAddress;

use crate::escape::Printable;
use crate::policy::PolicyStatus;
use crate::state::State;
use crate::status::ManagementStatus;
use crate::{
    ConnectionCounts, Cores, FailedPort, GeneratorPace, IotlbProbe, PortDetails, PortPlace,
    PortStatus, RecorderStatus, Rfc2544, SelfTest, Status, Subject, units,
};

/// A slice stops writing pieces once it has this much.
const SLICE_BYTES: usize = 384;
/// How many ports a refusal suggests.
const MOST_NAMES: usize = 16;

/// The means to take a snapshot, should a slice need one.
pub(crate) struct Observer<'o> {
    pub now: Duration,
    pub subject: &'o mut dyn Subject,
    pub state: &'o mut State,
    pub management: Option<ManagementStatus>,
}

impl Observer<'_> {
    /// With every counter from boot.
    pub fn snapshot(&mut self) -> Snapshot {
        let policies = self.state.policies.as_ref();
        Snapshot {
            uptime: self.now,
            status: self.subject.status(),
            details: self.subject.port_details(),
            cores: self.subject.cores(),
            selftest: self.subject.selftest(),
            recorder: self.subject.recorder(),
            iotlb_probe: self.subject.iotlb_probe(),
            rfc2544: self.subject.rfc2544(),
            pace: self.subject.generator_pace(),
            connections: self.subject.connections().map(|table| table.counts()),
            settings: policies.map(|policies| policies.current.config.clone()),
            policy: policies.map(|policies| policies.status(self.now)),
            cleared_at: None,
            free_memory: self.state.free_memory.map(|free| free()),
            management: self.management,
        }
    }

    /// With the counters as people are shown them.
    pub fn shown(&mut self) -> Snapshot {
        let mut snapshot = self.snapshot();
        self.subtract_cleared(&mut snapshot);
        snapshot
    }

    pub fn subtract_cleared(&self, snapshot: &mut Snapshot) {
        self.state.cleared.subtract_from(&mut snapshot.status, snapshot.recorder.as_mut());
        snapshot.cleared_at = self.state.cleared.at;
    }
}

pub(crate) struct Snapshot {
    pub uptime: Duration,
    pub status: Status,
    pub details: PortDetails,
    pub cores: Cores,
    pub selftest: Option<SelfTest>,
    pub recorder: Option<RecorderStatus>,
    pub iotlb_probe: Option<IotlbProbe>,
    pub rfc2544: Option<Rfc2544>,
    pub pace: GeneratorPace,
    pub connections: Option<ConnectionCounts>,
    pub settings: Option<Arc<FullConfig>>,
    pub policy: Option<PolicyStatus>,
    pub free_memory: Option<u64>,
    /// When the counters start, unless that is at boot.
    pub cleared_at: Option<Duration>,
    pub management: Option<ManagementStatus>,
}

impl Snapshot {
    pub fn is_forwarding(&self) -> bool {
        self.status.problem.is_none()
    }

    pub fn is_healthy(&self) -> bool {
        self.is_forwarding()
            && self.details.failed.is_empty()
            && self.paths().all(|path| path.up)
            && !self.recorder.as_ref().is_some_and(RecorderStatus::has_failed)
    }

    /// One word or two for the whole box.
    pub fn condition(&self) -> &'static str {
        match (self.is_forwarding(), self.is_healthy()) {
            (false, _) => "not forwarding",
            (true, false) => "degraded",
            (true, true) => "forwarding",
        }
    }

    pub fn hostname(&self) -> Option<&str> {
        self.settings.as_ref()?.hostname.as_deref()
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

    /// A port that is on the bus.
    pub fn port(&self, address: PciAddress) -> Option<&PortStatus> {
        self.status.ports.iter().find(|port| port.address == address)
    }

    pub fn place_of(&self, address: PciAddress) -> Option<&PortPlace> {
        self.details.places.iter().find(|place| place.address == address)
    }

    pub fn failed(&self, address: PciAddress) -> Option<&FailedPort> {
        self.details.failed.iter().find(|port| port.address == address)
    }

    /// The address to show for a member of a wire or a bridge, which may be absent.
    pub fn id_of(&self, address: PciAddress) -> PortId {
        self.failed(address).map_or(PortId::Pci(address), |port| port.id)
    }

    /// A port's configured name, or else its address. It is not yet escaped.
    pub fn name_of(&self, address: PciAddress) -> String {
        let name = self.port(address).and_then(|port| port.name.clone());
        let name = name.or_else(|| self.failed(address)?.name.clone());
        name.unwrap_or_else(|| self.id_of(address).to_string())
    }

    /// The port that an operator means by a name or either kind of address. It is an error to mean
    /// one that the configuration names and the machine lacks.
    pub fn port_called(&self, text: &str) -> Result<Option<PciAddress>, String> {
        let id = PortId::parse(text);
        let is_meant = |port: &&PortStatus| match id {
            Some(PortId::Pci(address)) => port.address == address,
            Some(PortId::Mac(address)) => port.mac == Some(address),
            None => port.name.as_deref() == Some(text),
        };
        if let Some(port) = self.status.ports.iter().find(is_meant) {
            return Ok(Some(port.address));
        }
        let mut failed = self.details.failed.iter();
        let absent = failed.find(|port| Some(port.id) == id || port.name.as_deref() == Some(text));
        absent.map_or(Ok(None), |port| Err(Printable(&port.to_string()).to_string()))
    }

    /// The same among the ports of wires and bridges.
    pub fn forwarding_port(&self, text: &str) -> Result<PciAddress, String> {
        let forwarding = || self.paths().flat_map(|path| path.ports);
        let meant = self.port_called(text)?;
        meant.filter(|meant| forwarding().any(|port| port == meant)).ok_or_else(|| {
            let names = forwarding().take(MOST_NAMES).map(|port| self.name_of(*port));
            let (text, names) = (&text[..text.floor_char_boundary(256)], names.collect::<Vec<_>>());
            let cause =
                format!("`{text}` is no port of a wire or a bridge; use {}", names.join(", "));
            Printable(&cause).to_string()
        })
    }

    /// `wire core: uplink <-> 01:00.1, up`, not yet escaped.
    pub fn describe(&self, path: &Path) -> String {
        let ports = path.ports.iter().map(|port| self.name_of(*port));
        let ports = ports.collect::<Vec<_>>().join(" <-> ");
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

fn since(snapshot: &Snapshot, _: usize, out: &mut String) -> fmt::Result {
    let ago = snapshot.cleared_at.map(|at| units::uptime(snapshot.uptime.saturating_sub(at)));
    ago.map_or(Ok(()), |ago| writeln!(out, "(counters were cleared {ago} ago)"))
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

    /// Starts on another text about the same snapshot.
    pub fn begin(&mut self, outline: fn(&Snapshot) -> Vec<Part>) {
        (self.parts, self.part, self.piece) = (outline(&self.snapshot), 0, 0);
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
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
