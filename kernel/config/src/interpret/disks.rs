//! The keys of the recorder and of the IOTLB probe.

use ringfence_types::PciAddress;

use crate::document::{Document, Entry, Table};
use crate::error::Error;
use crate::ports::Ports;
use crate::{
    Config, FilterRule, IotlbProbeSettings, PortId, Protection, RecordFrames, RecordSettings,
    SelfTestSettings, address,
};

/// An Ethernet header.
const MIN_SNAP_LENGTH: u64 = 14;

pub(super) fn record(
    document: &Document,
    ports: &Ports,
    config: &Config,
    rules: &mut [FilterRule],
) -> Result<Option<RecordSettings>, Error> {
    // An error names the rule, since a policy that is applied has no [record] of its own.
    let picking = rules.iter().position(|rule| rule.record);
    let picking = picking.map(|index| document.tables("rule")[index].place);
    let Some(table) = document.tables("record").first() else {
        let advice = "this rule records, so add a [record] table that names the `disk`";
        return picking.map_or(Ok(None), |rule| Err(rule.error(advice)));
    };
    if is_off(table)? {
        rules.iter_mut().for_each(|rule| rule.record = false);
        return Ok(None);
    }
    let disk = disk(table, ports)?;
    if config.generator.is_some() && config.wires.is_empty() && config.bridges.is_empty() {
        return Err(table.place.error(
            "[record] takes the frames of wires and bridges, and this box has only a generator; \
             add a [[wire]], or remove [record]",
        ));
    }
    let frames = table.read("frames", |entry| entry.choice(RecordFrames::WORDS))?;
    if let (Some(RecordFrames::Dropped), Some(rule)) = (frames, picking) {
        return Err(rule.error(
            "`record = true` does nothing on a box that records `dropped` frames; remove it, or \
             set record.frames to `rules`",
        ));
    }
    let unstated = if picking.is_some() { RecordFrames::Rules } else { RecordFrames::All };
    let snap_length = table.read("snap_length", snap_length)?.flatten();
    Ok(Some(RecordSettings { disk, frames: frames.unwrap_or(unstated), snap_length }))
}

fn snap_length(entry: &Entry) -> Result<Option<usize>, Error> {
    if crate::value::integer(entry.text()) == Some(0) {
        return Ok(None);
    }
    let (least, most) = (MIN_SNAP_LENGTH, super::MAX_FRAME);
    entry.number(least..=most).map(Some).map_err(|_| {
        entry.invalid(format_args!("use {least} to {most} bytes, or 0 for whole frames"))
    })
}

/// `None` if the table is absent or switched off.
pub(super) fn iotlb_probe(
    document: &Document,
    ports: &Ports,
    config: &Config,
    selftest: Option<&SelfTestSettings>,
) -> Result<Option<IotlbProbeSettings>, Error> {
    let Some(table) = document.tables("iotlb_probe").first() else { return Ok(None) };
    if is_off(table)? {
        return Ok(None);
    }
    if config.protection == Protection::Off {
        return Err(table
            .place
            .error("with protection `off` there is no IOTLB to probe; use `isolated`"));
    }
    if selftest.is_some() {
        return Err(table.place.error(
            "the IOTLB probe and the self-test each take the whole box; run one at a time",
        ));
    }
    Ok(Some(IotlbProbeSettings { disk: disk(table, ports)? }))
}

fn is_off(table: &Table) -> Result<bool, Error> {
    Ok(matches!(table.require("disk")?.flag(), Ok(false)))
}

fn disk(table: &Table, ports: &Ports) -> Result<PciAddress, Error> {
    let entry = table.require("disk")?;
    match address::port(entry.text()) {
        Some(id) if ports.mentions(id) => {
            Err(entry.invalid("it is also named as a port; give the address of an NVMe drive"))
        }
        Some(PortId::Pci(address)) => Ok(address),
        _ => Err(entry.invalid("use the PCI address of an NVMe drive, such as 03:00.0")),
    }
}
