//! The ports that a configuration mentions: their names, and the one job that each may have.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem::discriminant;

use crate::document::{Entry, MAX_PORTS, Table};
use crate::error::{Error, Place, Quoted, nearest};
use crate::value::integer;
use crate::{NamedPort, PortId, address};
use ringfence_types::few::sort_few;

const ADDRESS_FORMS: &str =
    "a PCI address such as 01:00.0 or a MAC address such as 00:1b:21:3c:4d:5e";
const VLAN_FORMS: &str = "use numbers from 1 to 4094, or ranges such as \"20-29\"";
const MAX_NAMES_LISTED: usize = 8;
const LAST_VLAN: u64 = 4094;
/// A card has 64 VLAN filters for all functions of a port, and untagged frames take one.
const MAX_VLANS: usize = 63;

/// Numbers and ranges, such as `[10, "20-29"]`.
fn vlan_ids(entry: &Entry) -> Result<Vec<u16>, Error> {
    let mut ids = Vec::new();
    for item in entry.items() {
        let (first, last) = item.split_once(['-', ':', '–']).unwrap_or((item, item));
        let (Some(first @ 1..), Some(last @ ..=LAST_VLAN)) =
            (integer(first.trim()), integer(last.trim()))
        else {
            return Err(entry.invalid_item(item, &VLAN_FORMS));
        };
        if first > last {
            return Err(entry.invalid_item(item, &VLAN_FORMS));
        }
        for id in first as u16..=last as u16 {
            if let Err(at) = ids.binary_search(&id) {
                ids.insert(at, id);
            }
            if ids.len() > MAX_VLANS {
                return Err(entry.place.error(format_args!(
                    "too many VLANs: a virtual function can join {MAX_VLANS}; for more, pass the whole port through"
                )));
            }
        }
    }
    Ok(ids)
}

struct Job<'t> {
    port: PortId,
    section: &'static str,
    place: Place<'t>,
}

impl Job<'_> {
    fn is_filtered(&self) -> bool {
        matches!(self.section, "wire" | "bridge")
    }
}

pub(crate) struct Ports<'t> {
    pub names: Vec<NamedPort>,
    pub nodes: Vec<(PortId, u32)>,
    pub vlans: Vec<(PortId, Vec<u16>)>,
    jobs: Vec<Job<'t>>,
}

impl<'t> Ports<'t> {
    /// Reads the `[[port]]` tables.
    pub fn named_by(tables: &[Table]) -> Result<Self, Error> {
        let mut names: Vec<NamedPort> = Vec::new();
        let mut nodes: Vec<(PortId, u32)> = Vec::new();
        let mut vlans: Vec<(PortId, Vec<u16>)> = Vec::new();
        for table in tables {
            let address_entry = table.require("address")?;
            let address = address::port(address_entry.text())
                .ok_or_else(|| address_entry.invalid(format_args!("use {ADDRESS_FORMS}")))?;
            if let Some(node) = table.read("node", |entry| entry.number(0..=u32::MAX.into()))? {
                if nodes.iter().any(|(other, _)| *other == address) {
                    return Err(table
                        .place
                        .error(format_args!("port {address} already has a node")));
                }
                nodes.push((address, node));
            }
            if let Some(ids) = table.read("vlans", vlan_ids)? {
                if vlans.iter().any(|(other, _)| *other == address) {
                    return Err(table
                        .place
                        .error(format_args!("port {address} already has VLANs")));
                }
                vlans.push((address, ids));
            }
            if table.get("name").is_none() && table.get("node").or(table.get("vlans")).is_some() {
                continue;
            }
            let name_entry = table.require("name")?;
            let name = name_entry.name()?;
            if address::port(&name).is_some() {
                return Err(name_entry.invalid("a name must not read as an address"));
            }
            if let Some(other) =
                names.iter().find(|port| port.address == address || port.name == name)
            {
                let cause =
                    format_args!("port {} is already named {}", other.address, Quoted(&other.name));
                return Err(table.place.error(cause));
            }
            names.push(NamedPort { address, name });
        }
        sort_few(&mut nodes, |(address, _)| *address);
        sort_few(&mut vlans, |(address, _)| *address);
        Ok(Self { names, nodes, vlans, jobs: Vec::new() })
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|port| port.name == name)
    }

    /// Whether `port` has a job or a `[[port]]` table.
    pub fn mentions(&self, port: PortId) -> bool {
        self.job_of(port).is_some()
            || self.names.iter().any(|named| named.address == port)
            || self.nodes.iter().any(|(id, _)| *id == port)
            || self.vlans.iter().any(|(id, _)| *id == port)
    }

    pub fn resolve(&self, entry: &Entry, text: &str) -> Result<PortId, Error> {
        let named = || self.names.iter().find(|port| port.name == text).map(|port| port.address);
        address::port(text)
            .or_else(named)
            .ok_or_else(|| entry.invalid_item(text, &self.advice(text)))
    }

    fn advice(&self, text: &str) -> String {
        let names: Vec<&str> = self.names.iter().map(|port| port.name.as_str()).collect();
        match nearest(text, &names) {
            Some(name) => format!("did you mean {}?", Quoted(name)),
            None if (1..=MAX_NAMES_LISTED).contains(&names.len()) => {
                let names: Vec<String> =
                    names.iter().map(|name| format!("{}", Quoted(name))).collect();
                format!("use {}, {ADDRESS_FORMS}", names.join(", "))
            }
            None => format!("use a name from [[port]], {ADDRESS_FORMS}"),
        }
    }

    /// Gives the table's job to each port that its first key lists.
    pub fn claim_list(&mut self, table: &Table<'t>) -> Result<Vec<PortId>, Error> {
        let entry = table.require("ports")?;
        entry.items().into_iter().map(|text| self.claim_item(table, entry, text)).collect()
    }

    /// Gives the table's job to its one port.
    pub fn claim(&mut self, table: &Table<'t>) -> Result<PortId, Error> {
        let entry = table.require("port")?;
        self.claim_item(table, entry, entry.text())
    }

    fn claim_item(
        &mut self,
        table: &Table,
        entry: &Entry<'t>,
        text: &str,
    ) -> Result<PortId, Error> {
        let port = self.resolve(entry, text)?;
        if let Some(Job { section, place, .. }) = self.job_of(port) {
            return Err(entry.place.error(format_args!(
                "port {port} is used twice: it is already the {section} port at {place}; a port has one job"
            )));
        }
        if self.jobs.len() == MAX_PORTS {
            return Err(entry
                .place
                .error(format_args!("too many ports: the limit is {MAX_PORTS}")));
        }
        self.jobs.push(Job { port, section: table.section.name, place: entry.place });
        Ok(port)
    }

    fn job_of(&self, port: PortId) -> Option<&Job<'t>> {
        self.jobs.iter().find(|job| job.port == port)
    }

    /// The port that a rule matches on, unless it is certain that no filtered frame arrives there.
    pub fn filtered(&self, entry: &Entry) -> Result<PortId, Error> {
        let is_number = entry.text().parse::<u16>().is_ok();
        let port = self.resolve(entry, entry.text()).map_err(|error| {
            let advice = "it names a port of the box; for TCP or UDP use `destination_port`";
            if is_number { entry.invalid(advice) } else { error }
        })?;
        let possible = self.job_of(port).map(Job::is_filtered).unwrap_or_else(|| {
            // It may yet be a port that the box joins by itself, or one given by its other address.
            let mut filtered = self.jobs.iter().filter(|job| job.is_filtered()).peekable();
            filtered.peek().is_none()
                || filtered.any(|job| discriminant(&job.port) != discriminant(&port))
        });
        if possible { Ok(port) } else { Err(entry.invalid("use a port of a wire or a bridge")) }
    }
}
