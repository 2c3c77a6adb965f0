//! The parts of the box's status that the command shows and counts on.

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Clone, Default)]
pub struct Counters {
    pub uptime_ms: u64,
    pub protection: String,
    pub faults: u64,
    /// The ports that have a role.
    pub ports: Vec<Port>,
    /// The generator's report, or null. A search has none, since its table is in the log.
    pub generator: Value,
    pub recorder: Option<Recorder>,
}

#[derive(Clone)]
pub struct Recorder {
    pub disk: String,
    pub state: String,
    /// Why it does not record, or nothing.
    pub problem: String,
    pub recorded: u64,
    pub missed: u64,
}

#[derive(Clone, PartialEq)]
pub struct Port {
    /// Its address, and its name if it has one.
    pub label: String,
    pub model: String,
    pub role: String,
    /// Its speed while it has link.
    pub mbps: Option<u64>,
    pub received: u64,
    pub sent: u64,
    pub pauses_received: u64,
    /// Only the reasons that have occurred.
    pub drops: BTreeMap<String, u64>,
}

impl Counters {
    pub fn from_status(status: &Value) -> Self {
        let ports = status["ports"].as_array().into_iter().flatten().map(Port::from_status);
        Self {
            uptime_ms: number(&status["uptime_ms"]),
            protection: text(&status["protection"]),
            faults: number(&status["iommu"]["faults"]),
            ports: ports.filter(|port| port.role != "unused").collect(),
            generator: match status["rfc2544"] {
                Value::Null => status["generator"].clone(),
                _ => Value::Null,
            },
            recorder: Recorder::from_status(status),
        }
    }

    /// The ports that carry traffic, as opposed to copies of it or metrics.
    pub fn forwarding_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| !matches!(port.role.as_str(), "management" | "mirror"))
    }

    /// Frames that the box did not forward, by reason. A pause frame is meant for the port, and ends there.
    pub fn drops(&self) -> BTreeMap<&str, u64> {
        let mut totals = BTreeMap::new();
        for port in self.forwarding_ports() {
            let named = port.drops.iter().map(|(reason, &count)| (reason.as_str(), count));
            for (reason, count) in
                named.chain([("pause", port.pauses_received)]).filter(|&(_, count)| count > 0)
            {
                *totals.entry(reason).or_default() += count;
            }
        }
        totals
    }
}

impl Recorder {
    pub fn from_status(status: &Value) -> Option<Self> {
        let record = status.get("record")?;
        Some(Self {
            disk: text(&record["disk"]),
            state: text(&record["state"]),
            problem: text(&record["problem"]),
            recorded: number(&record["recorded"]),
            missed: number(&record["missed"]),
        })
    }
}

impl Port {
    fn from_status(port: &Value) -> Self {
        let drops = port["drops"].as_object().into_iter().flatten();
        let drops = drops.map(|(reason, count)| (reason.clone(), number(count)));
        Self {
            label: format!("{} {}", text(&port["address"]), text(&port["name"])).trim_end().into(),
            model: text(&port["model"]),
            role: text(&port["role"]),
            mbps: (port["link"]["up"] == true).then(|| number(&port["link"]["mbps"])),
            received: number(&port["rx_frames"]),
            sent: number(&port["tx_frames"]),
            pauses_received: number(&port["pause_rx"]),
            drops: drops.filter(|&(_, count)| count > 0).collect(),
        }
    }
}

/// Such as `3 oversize, 12 rule`.
pub fn list_drops<'a>(
    drops: impl IntoIterator<Item = (impl std::fmt::Display, &'a u64)>,
) -> String {
    drops
        .into_iter()
        .map(|(reason, count)| format!("{count} {reason}"))
        .collect::<Vec<_>>()
        .join(", ")
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace(char::is_control, "?")
}
