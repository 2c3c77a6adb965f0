//! The status as one line of JSON.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt::{Result, Write};

use super::json_values::{number, separate, text};
use super::{Part, Snapshot, cores, disks};
use crate::escape::JsonString;
use crate::status::ChannelStatus;
use crate::{
    ConnectionCounts, GeneratorPace, GeneratorStatus, Latency, SelfTest, Throughput, VERSION,
};

pub(crate) fn outline(snapshot: &Snapshot) -> Vec<Part> {
    let status = &snapshot.status;
    vec![
        (1, head),
        (status.ports.len(), port),
        (1, |_, _, out| out.write_str(r#"],"failed_ports":["#)),
        (snapshot.details.failed.len(), failed_port),
        (1, |_, _, out| out.write_str(r#"],"wires":["#)),
        (status.wires.len(), path),
        (1, |_, _, out| out.write_str(r#"],"bridges":["#)),
        (status.bridges.len(), |s, index, out| path(s, s.status.wires.len() + index, out)),
        (1, cores::json_head),
        (snapshot.cores.workers.len(), cores::json_worker),
        (1, |_, _, out| out.write_str(r#"],"rules":["#)),
        (status.rule_hits.len(), rule),
        (1, |_, _, out| out.write_str(r#"],"iommu":{"description":["#)),
        (status.iommu.description.len(), |s, index, out| {
            line(&s.status.iommu.description, index, out)
        }),
        (1, |_, _, out| out.write_str(r#"],"weaknesses":["#)),
        (status.iommu.weaknesses.len(), |s, index, out| {
            line(&s.status.iommu.weaknesses, index, out)
        }),
        (1, |s, _, out| write!(out, r#"],"faults":{},"last_faults":["#, s.status.iommu.faults)),
        (status.iommu.last_faults.len(), |s, index, out| {
            line(&s.status.iommu.last_faults, index, out)
        }),
        (1, tail),
        (1, disks::json_recorder),
        disks::json_probe(snapshot),
        (snapshot.rfc2544.as_ref().map_or(0, |search| search.results.len() + 2), rfc2544),
        (1, |_, _, out| out.write_str("}\n")),
    ]
}

fn head(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    let status = &snapshot.status;
    write!(out, r#"{{"version":"{VERSION}","uptime_ms":{},"#, snapshot.uptime.as_millis())?;
    write!(out, r#""hostname":{},"#, text(snapshot.hostname()))?;
    write!(out, r#""forwarding":{},"#, snapshot.is_forwarding())?;
    write!(
        out,
        r#""problem":{},"healthy":{},"#,
        text(status.problem.as_ref()),
        snapshot.is_healthy()
    )?;
    write!(out, r#""protection":"{}","cores":{},"ports":["#, status.protection, status.cores)
}

fn port(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let port = &snapshot.status.ports[index];
    separate(index, out);
    write!(out, r#"{{"address":"{}","name":{},"#, port.address, text(port.name.as_ref()))?;
    write!(out, r#""mac":{},"model":{},"#, text(port.mac), JsonString(&port.model))?;
    write!(out, r#""role":{},"state":{},"#, JsonString(port.role), JsonString(port.state))?;
    write!(out, r#""link":{{"up":{},"mbps":{}}},"#, port.link.up, port.link.mbps)?;
    write!(out, r#""module":{},"#, text(port.module.as_ref()))?;
    let place = snapshot.place_of(port.address);
    match place.and_then(|place| place.slot.as_ref()) {
        Some((link, lanes)) => {
            write!(out, r#""slot":{{"link":{},"lanes":{lanes}}},"#, JsonString(link))?
        }
        None => out.push_str(r#""slot":null,"#),
    }
    write!(out, r#""node":{},"#, number(place.and_then(|place| place.node).map(u64::from)))?;
    write!(out, r#""rx_frames":{},"rx_bytes":{},"#, port.rx_frames, port.rx_bytes)?;
    write!(out, r#""tx_frames":{},"tx_bytes":{},"#, port.tx_frames, port.tx_bytes)?;
    for (key, counters) in [("drops", &port.drops), ("errors", &port.errors)] {
        write!(out, r#""{key}":{{"#)?;
        for (index, (name, count)) in counters.iter().enumerate() {
            separate(index, out);
            write!(out, "{}:{count}", JsonString(name))?;
        }
        out.push_str("},");
    }
    write!(out, r#""pause_rx":{},"pause_tx":{},"#, port.pause_rx, port.pause_tx)?;
    write!(out, r#""resets":{},"faults":{}}}"#, port.resets, port.faults)
}

fn failed_port(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let port = &snapshot.details.failed[index];
    separate(index, out);
    write!(out, r#"{{"address":"{}","name":{},"#, port.id, text(port.name.as_ref()))?;
    write!(out, r#""role":{},"cause":{}}}"#, JsonString(port.role), JsonString(&port.cause))
}

fn path(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    let Some(path) = snapshot.paths().nth(index) else { return Ok(()) };
    separate(index.checked_sub(snapshot.status.wires.len()).unwrap_or(index), out);
    write!(out, r#"{{"name":{},"ports":["#, text(path.name))?;
    for (index, address) in path.ports.iter().enumerate() {
        separate(index, out);
        write!(out, r#""{}""#, snapshot.id_of(*address))?;
    }
    write!(out, r#"],"up":{}"#, path.up)?;
    if let Some(addresses) = path.addresses {
        write!(out, r#","addresses":{addresses}"#)?;
    }
    out.write_char('}')
}

fn rule(snapshot: &Snapshot, index: usize, out: &mut String) -> Result {
    separate(index, out);
    let hits = snapshot.status.rule_hits[index];
    write!(out, r#"{{"name":{},"hits":{hits}}}"#, text(snapshot.rule_name(index)))
}

fn line(lines: &[String], index: usize, out: &mut String) -> Result {
    separate(index, out);
    write!(out, "{}", JsonString(&lines[index]))
}

fn tail(snapshot: &Snapshot, _: usize, out: &mut String) -> Result {
    out.push_str(r#"]},"management":"#);
    match snapshot.management {
        Some(management) => write!(out, r#"{{"address":{}}}"#, text(management.address))?,
        None => out.push_str("null"),
    }
    out.push_str(r#","channel":"#);
    match snapshot.management.and_then(|management| management.channel) {
        Some(ChannelStatus { identity, sessions, refused }) => {
            let (key, lasts) = (identity.map(|it| it.0), identity.is_some_and(|it| it.1));
            write!(out, r#"{{"open":{},"identity":{},"#, key.is_some(), text(key))?;
            write!(out, r#""identity_lasts":{lasts},"sessions":{sessions},"refused":{refused}}}"#)?;
        }
        None => out.push_str("null"),
    }
    out.push_str(r#","policy":"#);
    match snapshot.policy {
        Some(policy) => {
            write!(out, r#"{{"hash":"{}","boot_hash":"{}","#, policy.hash, policy.boot_hash)?;
            write!(out, r#""differs_from_boot":{},"#, policy.differs_from_boot())?;
            write!(out, r#""undo_in_s":{}}}"#, number(policy.undo_in.map(u64::from)))?;
        }
        None => out.push_str("null"),
    }
    out.push_str(r#","connections":"#);
    match snapshot.connections {
        Some(ConnectionCounts { held, capacity, opened, evicted, refused, frames }) => {
            write!(out, r#"{{"held":{held},"capacity":{capacity},"opened":{opened},"#)?;
            write!(out, r#""evicted":{evicted},"refused":{refused},"frames":{frames}}}"#)?;
        }
        None => out.push_str("null"),
    }
    out.push_str(r#","selftest":"#);
    match &snapshot.selftest {
        Some(test) => selftest(test, out)?,
        None => out.push_str("null"),
    }
    out.push_str(r#","generator":"#);
    match &snapshot.status.generator {
        Some(status) => generator(status, snapshot.pace, out)?,
        None => out.push_str("null"),
    }
    Ok(())
}

/// The search's head, each of its results, and its end.
fn rfc2544(snapshot: &Snapshot, piece: usize, out: &mut String) -> Result {
    let Some(search) = &snapshot.rfc2544 else { return Ok(()) };
    let Some(index) = piece.checked_sub(1) else {
        let [problem, progress] = [&search.problem, &search.progress].map(|it| text(it.as_ref()));
        write!(out, r#","rfc2544":{{"finished":{},"problem":{problem},"#, search.finished)?;
        write!(out, r#""progress":{progress},"mbps":{},"#, number(search.mbps.map(u64::from)))?;
        return write!(out, r#""trial_ms":{},"results":["#, search.trial_ms);
    };
    let Some(result) = search.results.get(index) else { return out.write_str("]}") };
    let Throughput { size, line_rate, rate, limit, latency_ns } = *result;
    separate(index, out);
    write!(out, r#"{{"size":{size},"frames_per_second":{rate},"#)?;
    write!(out, r#""bits_per_second":{},"#, result.bits_per_second())?;
    write!(out, r#""line_rate":{},"limit":"{}","#, number(line_rate), limit.name())?;
    write!(out, r#""generator_limited":{},"latency_ns":"#, limit.is_generator())?;
    let Some((min, Latency { p50, p99, p999, max })) = latency_ns else {
        return out.write_str("null}");
    };
    write!(out, r#"{{"min":{min},"p50":{p50},"p99":{p99},"p999":{p999},"max":{max}}}}}"#)
}

fn selftest(test: &SelfTest, out: &mut String) -> Result {
    write!(out, r#"{{"result":"{}","steps":["#, test.result.name())?;
    for (index, step) in test.steps.iter().enumerate() {
        separate(index, out);
        write!(out, r#"{{"name":"{}","result":"{}","#, step.name, step.result.name())?;
        write!(out, r#""detail":{}}}"#, JsonString(&step.detail))?;
    }
    out.write_str("]}")
}

fn generator(status: &GeneratorStatus, pace: GeneratorPace, out: &mut String) -> Result {
    let GeneratorStatus { finished, sent, received, lost, reordered, frames_per_second, .. } =
        status;
    let Latency { p50, p99, p999, max } = status.latency_ns;
    let [p50, p99, p999, max] =
        [p50, p99, p999, max].map(|ns| number(status.latency_ns.is_measured().then_some(ns)));
    write!(out, r#"{{"finished":{finished},"sent":{sent},"received":{received},"lost":{lost},"#)?;
    write!(out, r#""reordered":{reordered},"frames_per_second":{frames_per_second},"#)?;
    let (sent_per_second, shortfall) = (number(pace.achieved), pace.shortfall().is_some());
    write!(out, r#""sent_per_second":{sent_per_second},"shortfall":{shortfall},"#)?;
    write!(out, r#""latency_ns":{{"p50":{p50},"p99":{p99},"p999":{p999},"max":{max}}}}}"#)
}
