//! Reports for people at a terminal.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::{Error, Result, Write};

use ringfence_config::FullConfig;
use ringfence_types::Decimal;

use super::{Part, Snapshot, disks, since, tally};
use crate::escape::Printable;
use crate::{GeneratorStatus, PortStatus, Rfc2544, VERSION, units};

/// A serial console would take hours over a large inline set.
const MOST_ENTRIES: usize = 256;

pub(crate) fn status(snapshot: &Snapshot) -> Vec<Part> {
    let (paths, ports) = (snapshot.paths().count(), snapshot.status.ports.len());
    vec![
        (1, title),
        failed_ports(snapshot),
        (1, disks::failure),
        (1, summary),
        (snapshot.rfc2544.as_ref().map_or(0, Rfc2544::line_count), |s, index, out| {
            let line = s.rfc2544.as_ref().and_then(|search| search.line(index));
            line.map_or(Ok(()), |line| lines("", &line, out))
        }),
        (1, disks::recorder),
        (1, disks::probe),
        (paths, path),
        (ports, port_row),
        (1, since),
    ]
}

pub(crate) fn ports(snapshot: &Snapshot) -> Vec<Part> {
    counted((snapshot.status.ports.len(), port), |_, _, out| out.write_str("no ports\n"))
}

pub(crate) fn rules(snapshot: &Snapshot) -> Vec<Part> {
    counted((snapshot.status.rule_hits.len(), rule), |_, _, out| out.write_str("no rules\n"))
}

pub(crate) fn iommu(snapshot: &Snapshot) -> Vec<Part> {
    let iommu = &snapshot.status.iommu;
    vec![
        (1, |s, _, out| writeln!(out, "protection: {}", s.status.protection)),
        (iommu.description.len(), |s, index, out| {
            lines("", &s.status.iommu.description[index], out)
        }),
        (iommu.weaknesses.len(), |s, index, out| {
            lines("weakness: ", &s.status.iommu.weaknesses[index], out)
        }),
        (1, |s, _, out| writeln!(out, "faults: {}", s.status.iommu.faults)),
        (iommu.last_faults.len(), |s, index, out| {
            lines("  ", &s.status.iommu.last_faults[index], out)
        }),
    ]
}

pub(crate) fn config(snapshot: &Snapshot) -> Vec<Part> {
    let Some(FullConfig { policy, .. }) = snapshot.settings.as_deref() else {
        return vec![(1, |_, _, out| {
            out.write_str("the configuration was refused; `status` says why\n")
        })];
    };
    fn print(
        snapshot: &Snapshot,
        out: &mut String,
        text: impl Fn(&FullConfig) -> String,
    ) -> Result {
        snapshot.settings.as_deref().map_or(Ok(()), |config| lines("", &text(config), out))
    }
    vec![
        (1, |s, _, out| print(s, out, |config| config.display_settings().to_string())),
        (policy.sets.len(), |s, index, out| {
            print(s, out, |config| config.policy.sets[index].display(MOST_ENTRIES).to_string())
        }),
        (policy.rules.len(), |s, index, out| {
            print(s, out, |FullConfig { policy, .. }| {
                policy.rules[index].display(&policy.sets).to_string()
            })
        }),
    ]
}

/// The configuration without its sets' addresses, for the command to read. So it is not escaped.
pub(crate) fn outline(snapshot: &Snapshot) -> Vec<Part> {
    let Some(FullConfig { policy, .. }) = snapshot.settings.as_deref() else { return Vec::new() };
    fn config(snapshot: &Snapshot) -> core::result::Result<&FullConfig, Error> {
        snapshot.settings.as_deref().ok_or(Error)
    }
    vec![
        (1, |s, _, out| write!(out, "{}", config(s)?.display_settings())),
        (policy.sets.len(), |s, index, out| {
            write!(out, "{}", config(s)?.policy.sets[index].outline())
        }),
        (policy.rules.len(), |s, index, out| {
            let policy = &config(s)?.policy;
            write!(out, "{}", policy.rules[index].display(&policy.sets))
        }),
    ]
}

/// `ok`, or each thing that is wrong.
pub(crate) fn health(snapshot: &Snapshot) -> Vec<Part> {
    vec![
        (1, |s, _, out| if s.is_healthy() { out.write_str("ok\n") } else { problem(s, out) }),
        failed_ports(snapshot),
        (1, disks::failure),
        (snapshot.paths().count(), |s, index, out| match s.paths().nth(index) {
            Some(one) if !one.up => path(s, index, out),
            _ => Ok(()),
        }),
    ]
}

/// A list of counters, or `instead` if it is empty.
fn counted(part: Part, instead: fn(&Snapshot, usize, &mut String) -> Result) -> Vec<Part> {
    if part.0 == 0 { vec![(1, instead)] } else { vec![part, (1, since)] }
}

fn lines(prefix: &str, text: &str, out: &mut String) -> Result {
    out.push_str(prefix);
    text.lines().try_for_each(|line| writeln!(out, "{}", Printable(line)))
}

fn problem(snapshot: &Snapshot, out: &mut String) -> Result {
    snapshot
        .status
        .problem
        .as_ref()
        .map_or(Ok(()), |problem| lines("not forwarding: ", problem, out))
}

fn failed_ports(snapshot: &Snapshot) -> Part {
    (snapshot.details.failed.len(), |s, index, out| {
        writeln!(out, "degraded: {}", Printable(&s.details.failed[index].to_string()))
    })
}

fn title(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let uptime = units::uptime(snapshot.uptime);
    let host = snapshot.hostname().map(|name| format!(" on {name}")).unwrap_or_default();
    writeln!(out, "Ringfence {VERSION}{host}: {}, up {uptime}", snapshot.condition())?;
    problem(snapshot, out)
}

fn summary(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let status = &snapshot.status;
    write!(out, "protection {}, cores {}, ", status.protection, status.cores)?;
    writeln!(
        out,
        "DMA faults {}, weaknesses {}",
        status.iommu.faults,
        status.iommu.weaknesses.len()
    )?;
    if let Some(management) = snapshot.management {
        writeln!(out, "{management}")?;
        management.channel.map_or(Ok(()), |channel| writeln!(out, "{channel}"))?;
    }
    snapshot.policy.map_or(Ok(()), |policy| writeln!(out, "{policy}"))?;
    snapshot.connections.map_or(Ok(()), |counts| writeln!(out, "{counts}"))?;
    generator(snapshot).iter().try_for_each(|line| writeln!(out, "{line}"))
}

/// The generator's lines, if it sends a plain stream.
pub(crate) fn generator(snapshot: &Snapshot) -> Vec<String> {
    let (Some(status), None) = (&snapshot.status.generator, &snapshot.rfc2544) else {
        return Vec::new();
    };
    let GeneratorStatus { sent, received, lost, reordered, frames_per_second: rate, .. } = status;
    let state = if status.finished { "finished" } else { "running" };
    let mpps = format!("{:.6} Mpps", Decimal::micro(*rate));
    let mut lines = vec![
        format!(
            "generator {state}: sent {sent}, received {received}, lost {lost}, reordered {reordered}"
        ),
        format!("  {mpps}, {}", status.latency_ns),
    ];
    lines.extend(snapshot.pace.shortfall().map(|shortfall| format!("  {shortfall}")));
    lines
}

fn path(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let path = snapshot.paths().nth(index);
    path.map_or(Ok(()), |path| writeln!(out, "{}", Printable(&snapshot.describe(&path))))
}

/// The link of a port that the box leaves alone may well be up.
fn link(port: &PortStatus) -> String {
    match port.state {
        "stopped" | "unsupported" if !port.link.up => "unknown".into(),
        _ => units::link(port.link),
    }
}

fn port_row(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    if index == 0 {
        out.push_str(
            "port     name         link     state            received         sent    dropped\n",
        );
    }
    let port = &snapshot.status.ports[index];
    let name = Printable(port.name.as_deref().unwrap_or("-"));
    write!(out, "{}  {name:12} {:8} {:12} ", port.address, link(port), port.state)?;
    writeln!(out, "{:12} {:12} {:10}", port.rx_frames, port.tx_frames, port.dropped())
}

fn port(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let port = &snapshot.status.ports[index];
    let name =
        port.name.as_deref().map(|name| format!(" ({})", Printable(name))).unwrap_or_default();
    let link = link(port);
    writeln!(out, "port {}{name}: {}, {}, link {link}", port.address, port.role, port.state)?;
    writeln!(out, "  card      {}", Printable(&port.model))?;
    if let Some(mac) = port.mac {
        writeln!(out, "  mac       {mac}")?;
    }
    if let Some(place) = snapshot.place_of(port.address) {
        place.slot.iter().try_for_each(|(link, _)| writeln!(out, "  slot      PCIe {link}"))?;
        place.node.iter().try_for_each(|node| writeln!(out, "  node      {node}"))?;
    }
    if let Some(module) = &port.module {
        writeln!(out, "  module    {}", Printable(module))?;
    }
    writeln!(
        out,
        "  received  {} frames, {} bytes, {} pause",
        port.rx_frames, port.rx_bytes, port.pause_rx
    )?;
    writeln!(
        out,
        "  sent      {} frames, {} bytes, {} pause",
        port.tx_frames, port.tx_bytes, port.pause_tx
    )?;
    writeln!(out, "  dropped   {}", tally(&port.drops).as_deref().unwrap_or("none"))?;
    writeln!(out, "  errors    {}", tally(&port.errors).as_deref().unwrap_or("none"))?;
    writeln!(out, "  resets    {}\n  faults    {}", port.resets, port.faults)
}

fn rule(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    if index == 0 {
        out.push_str("rule  action          hits  name\n");
    }
    let action = snapshot.rule(index).map(|rule| rule.action).unwrap_or_default();
    let name = Printable(snapshot.rule_name(index).unwrap_or("-"));
    writeln!(out, "{:4}  {action:6}{:14}  {name}", index + 1, snapshot.status.rule_hits[index])
}
