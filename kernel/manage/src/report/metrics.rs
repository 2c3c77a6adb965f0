//! The status in Prometheus's text format, version 0.0.4.

use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;
use core::fmt::{Result, Write};

use super::{Part, Snapshot, cores};
use crate::escape::LabelValue;
use crate::policy::PolicyStatus;
use crate::status::{ChannelStatus, ManagementStatus};
use crate::{ConnectionCounts, GeneratorStatus, PortStatus, RecorderStatus, VERSION};

/// A metric's name after `ringfence_`, its help, and how to read it.
type Metric<T> = (&'static str, &'static str, fn(&T) -> u64);
/// The same for a port's counters that have reasons.
type Breakdown = (&'static str, &'static str, fn(&PortStatus) -> &[(&'static str, u64)]);

const BYTES_PER_MEGABIT: u64 = 125_000;

const BOX_METRICS: [Metric<Snapshot>; 8] = [
    ("uptime_seconds", "Time since boot.", |s| s.uptime.as_secs()),
    ("forwarding", "Whether the box is set up and every forwarding core runs.", |s| {
        s.is_forwarding().into()
    }),
    (
        "healthy",
        "Whether the box forwards, every wire and bridge is up, and no port has failed.",
        |s| s.is_healthy().into(),
    ),
    ("failed_ports", "Ports that have a job and are absent, refused or dead.", |s| {
        s.details.failed.len() as u64
    }),
    ("cores", "Cores that forward.", |s| s.status.cores as u64),
    ("iommu_faults_total", "DMA faults from any device.", |s| s.status.iommu.faults),
    ("iommu_weaknesses", "Ways in which isolation is incomplete.", |s| {
        s.status.iommu.weaknesses.len() as u64
    }),
    ("rules", "Filter rules in force.", |s| s.status.rule_hits.len() as u64),
];

const PORT_METRICS: [Metric<PortStatus>; 10] = [
    ("link_up", "Whether the port has link.", |port| port.link.up.into()),
    ("link_speed_bytes", "Link speed in bytes a second.", |port| {
        u64::from(port.link.mbps) * BYTES_PER_MEGABIT
    }),
    ("rx_frames_total", "Frames received.", |port| port.rx_frames),
    ("rx_bytes_total", "Bytes received.", |port| port.rx_bytes),
    ("tx_frames_total", "Frames sent.", |port| port.tx_frames),
    ("tx_bytes_total", "Bytes sent.", |port| port.tx_bytes),
    ("rx_pause_frames_total", "Pause frames received.", |port| port.pause_rx),
    ("tx_pause_frames_total", "Pause frames sent.", |port| port.pause_tx),
    ("port_resets_total", "Resets of the port since it first started.", |port| port.resets),
    ("port_dma_faults_total", "DMA faults that the port caused.", |port| port.faults),
];

const DROPS: Breakdown = ("dropped_frames_total", "Frames lost, by reason.", |port| &port.drops);
const ERRORS: Breakdown =
    ("link_errors_total", "Faults of the cable or the far end.", |port| &port.errors);

const MANAGEMENT_METRICS: [Metric<ManagementStatus>; 3] = [
    ("http_requests_total", "HTTP requests served.", |status| status.served),
    (
        "http_refused_total",
        "HTTP requests refused as malformed, large, slow or frequent.",
        |status| status.refused,
    ),
    ("syslog_lost_total", "Events forgotten before they could be sent.", |status| {
        status.syslog_lost
    }),
];

const FREE_MEMORY: Metric<u64> = ("memory_free_bytes", "Memory that nothing uses.", |bytes| *bytes);

const POLICY_METRICS: [Metric<PolicyStatus>; 2] = [
    ("policy_differs_from_boot", "Whether a restart would change the rules or sets.", |policy| {
        policy.differs_from_boot().into()
    }),
    ("policy_undo_seconds", "Time until an unconfirmed policy is undone, or zero.", |policy| {
        policy.undo_in.unwrap_or(0).into()
    }),
];

const CHANNEL_METRICS: [Metric<ChannelStatus>; 3] = [
    ("operator_channel_open", "Whether operators can connect.", |it| it.identity.is_some().into()),
    ("operator_sessions_total", "Connections on which an operator proved a key.", |it| it.sessions),
    ("operator_refused_total", "Connections on which none did.", |it| it.refused),
];

const CONNECTION_METRICS: [Metric<ConnectionCounts>; 6] = [
    ("connections", "Connections in the table.", |counts| counts.held),
    ("connections_capacity", "Connections that the table is sure to hold.", |counts| {
        counts.capacity
    }),
    ("connections_opened_total", "Connections that were added.", |counts| counts.opened),
    (
        "connections_evicted_total",
        "Connections not established that made room for new ones.",
        |counts| counts.evicted,
    ),
    ("connections_refused_total", "Connections dropped as the table was full.", |counts| {
        counts.refused
    }),
    ("connection_frames_total", "Frames that passed as part of a connection.", |counts| {
        counts.frames
    }),
];

const GENERATOR_METRICS: [Metric<GeneratorStatus>; 4] = [
    ("generator_sent_frames_total", "Frames generated.", |status| status.sent),
    ("generator_received_frames_total", "Generated frames that came back.", |status| {
        status.received
    }),
    ("generator_reordered_frames_total", "Generated frames that came back late.", |status| {
        status.reordered
    }),
    ("generator_lost_frames", "Generated frames that have not come back.", |status| status.lost),
];

const RECORD_METRICS: [Metric<RecorderStatus>; 8] = [
    ("record_up", "Whether the recorder is recording.", |it| (it.state == "recording").into()),
    ("record_frames_total", "Frames that have reached the drive.", |it| it.recorded),
    ("record_missed_frames_total", "Frames that were to be recorded and were not.", |it| it.missed),
    ("record_written_bytes_total", "Bytes written to the drive.", |it| it.bytes_written),
    ("record_capacity_bytes", "The size of the drive's ring.", |it| it.capacity),
    ("record_used_bytes", "How much of the ring holds a recording.", |it| it.used),
    ("record_resets_total", "Resets of the drive.", |it| it.resets),
    ("record_dma_faults_total", "DMA faults that the drive caused.", |it| it.dma_faults),
];

pub(crate) fn outline(snapshot: &Snapshot) -> Vec<Part> {
    let status = &snapshot.status;
    vec![
        (1, info),
        (BOX_METRICS.len(), |s, index, out| unlabelled(&BOX_METRICS[index], Some(s), out)),
        (1, cores::smi_metric),
        cores::metrics(snapshot),
        (status.ports.len(), port_info),
        (PORT_METRICS.len() * status.ports.len(), port_metric),
        (status.ports.len(), |s, index, out| by_reason(&DROPS, &s.status.ports, index, out)),
        (status.ports.len(), |s, index, out| by_reason(&ERRORS, &s.status.ports, index, out)),
        (snapshot.details.failed.len(), failed_port),
        (status.wires.len(), wire),
        (2 * status.bridges.len(), bridge),
        (status.rule_hits.len(), rule),
        (1, |s, _, out| unlabelled(&FREE_MEMORY, s.free_memory.as_ref(), out)),
        (1, policy_info),
        (POLICY_METRICS.len(), |s, index, out| {
            unlabelled(&POLICY_METRICS[index], s.policy.as_ref(), out)
        }),
        (CHANNEL_METRICS.len(), |s, index, out| {
            let channel = s.management.and_then(|management| management.channel);
            unlabelled(&CHANNEL_METRICS[index], channel.as_ref(), out)
        }),
        (CONNECTION_METRICS.len(), |s, index, out| {
            unlabelled(&CONNECTION_METRICS[index], s.connections.as_ref(), out)
        }),
        (MANAGEMENT_METRICS.len(), |s, index, out| {
            unlabelled(&MANAGEMENT_METRICS[index], s.management.as_ref(), out)
        }),
        (GENERATOR_METRICS.len(), |s, index, out| {
            unlabelled(&GENERATOR_METRICS[index], s.status.generator.as_ref(), out)
        }),
        (1, record_info),
        (RECORD_METRICS.len(), |s, index, out| {
            unlabelled(&RECORD_METRICS[index], s.recorder.as_ref(), out)
        }),
    ]
}

/// Writes a sample's name, after the metric's description if it is the first sample.
fn start(name: &str, help: &str, is_first: bool, out: &mut String) -> Result {
    if is_first {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(out, "# HELP ringfence_{name} {help}\n# TYPE ringfence_{name} {kind}")?;
    }
    write!(out, "ringfence_{name}")
}

fn optional_label(label: &str, value: Option<&str>, out: &mut String) -> Result {
    value.map_or(Ok(()), |value| write!(out, ",{label}={}", LabelValue(value)))
}

/// Leaves the braces open for more labels.
fn port_labels(port: &PortStatus, out: &mut String) -> Result {
    write!(out, r#"{{port="{}""#, port.address)?;
    optional_label("name", port.name.as_deref(), out)
}

fn unlabelled<T>(&(name, help, read): &Metric<T>, source: Option<&T>, out: &mut String) -> Result {
    let Some(source) = source else { return Ok(()) };
    start(name, help, true, out)?;
    writeln!(out, " {}", read(source))
}

fn info(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    start("info", "The version, the protection in force and the box's name.", true, out)?;
    write!(out, r#"{{version="{VERSION}",protection="{}""#, snapshot.status.protection)?;
    optional_label("hostname", snapshot.hostname(), out)?;
    out.write_str("} 1\n")
}

fn policy_info(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let Some(policy) = snapshot.policy else { return Ok(()) };
    start("policy_info", "The hash of the rules and sets in force.", true, out)?;
    writeln!(out, r#"{{hash="{}"}} 1"#, policy.hash)
}

fn record_info(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let Some(recorder) = &snapshot.recorder else { return Ok(()) };
    start("record_info", "The recorder's drive and its state.", true, out)?;
    let [model, state] = [&recorder.model, recorder.state].map(LabelValue);
    writeln!(out, r#"{{disk="{}",model={model},state={state}}} 1"#, recorder.disk)
}

fn port_info(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let port = &snapshot.status.ports[index];
    start("port_info", "What the port is and does.", index == 0, out)?;
    port_labels(port, out)?;
    optional_label("mac", port.mac.map(|mac| mac.to_string()).as_deref(), out)?;
    optional_label("module", port.module.as_deref(), out)?;
    let [model, role, state] = [&port.model, port.role, port.state].map(LabelValue);
    writeln!(out, ",model={model},role={role},state={state}}} 1")
}

fn failed_port(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let port = &snapshot.details.failed[index];
    start("port_failed", "A port that has a job and is absent, refused or dead.", index == 0, out)?;
    write!(out, r#"{{port="{}""#, port.id)?;
    optional_label("name", port.name.as_deref(), out)?;
    writeln!(out, ",role={}}} 1", LabelValue(port.role))
}

fn port_metric(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let ports = &snapshot.status.ports;
    let (name, help, read) = PORT_METRICS[index / ports.len()];
    let index = index % ports.len();
    // A port with no job needs no link, so a zero for it would only trip an alert.
    let is_shown = |port: &PortStatus| port.role != "unused" || !name.starts_with("link_");
    if !is_shown(&ports[index]) {
        return Ok(());
    }
    start(name, help, !ports[..index].iter().any(is_shown), out)?;
    port_labels(&ports[index], out)?;
    writeln!(out, "}} {}", read(&ports[index]))
}

fn by_reason(
    &(name, help, read): &Breakdown,
    ports: &[PortStatus],
    index: usize,
    out: &mut String,
) -> Result {
    let mut is_first = ports[..index].iter().all(|port| read(port).is_empty());
    for (reason, count) in read(&ports[index]) {
        start(name, help, core::mem::take(&mut is_first), out)?;
        port_labels(&ports[index], out)?;
        writeln!(out, ",reason={}}} {count}", LabelValue(reason))?;
    }
    Ok(())
}

/// Ends a sample of something that is known by its number in the configuration, and perhaps by a name.
fn numbered(label: &str, index: usize, name: Option<&str>, value: u64, out: &mut String) -> Result {
    write!(out, r#"{{{label}="{}""#, index + 1)?;
    optional_label("name", name, out)?;
    writeln!(out, "}} {value}")
}

fn wire(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let wire = &snapshot.status.wires[index];
    start("wire_up", "Whether both ends of the wire run and have link.", index == 0, out)?;
    numbered("wire", index, wire.name.as_deref(), wire.up.into(), out)
}

fn bridge(snapshot: &Snapshot, piece: usize, out: &mut String) -> Result {
    let bridges = &snapshot.status.bridges;
    let index = piece % bridges.len();
    let bridge = &bridges[index];
    let (name, help, value) = if piece < bridges.len() {
        ("bridge_up", "Whether two or more of the bridge's ports have link.", bridge.up.into())
    } else {
        ("bridge_addresses", "Addresses in the bridge's table.", bridge.addresses)
    };
    start(name, help, index == 0, out)?;
    numbered("bridge", index, bridge.name.as_deref(), value, out)
}

fn rule(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    start("rule_hits_total", "Frames that the rule decided.", index == 0, out)?;
    numbered("rule", index, snapshot.rule_name(index), snapshot.status.rule_hits[index], out)
}
