//! From a document to a configuration, refusing what cannot work.

mod access;
mod disks;
mod policy;
mod rfc2544;
mod selftest;

use alloc::vec::Vec;
use core::net::{Ipv4Addr, SocketAddrV4};

use ringfence_types::{PageSize, heap};

use crate::document::{Document, Entry, Table};
use crate::error::{Error, Quoted, no_room};
use crate::machine::ON_NMI;
use crate::ports::Ports;
use crate::value::lookup;
use crate::{
    Action, Bridge, Buffers, Config, FilterRule, FullConfig, Generator, MachineSettings,
    Management, Mirror, MirrorFrames, OnPanic, Protection, Rmrr, SetFiles, StaticAddress, Vector,
    Wire,
};

pub(crate) const PAGE_SIZES: [(&str, PageSize); 3] =
    [("4K", PageSize::Size4K), ("2M", PageSize::Size2M), ("1G", PageSize::Size1G)];
const MAX_CORES: u64 = 256;
/// IEEE 802.1Q's recommended ageing time, and its upper limit.
const DEFAULT_AGEING_SECONDS: u32 = 300;
const MAX_AGEING_SECONDS: u64 = 1_000_000;
const SYSLOG_PORT: u16 = 514;
const MIN_FRAME: u64 = 60;
const MAX_FRAME: u64 = 9724;
const MAX_RATE: u64 = 1_000_000_000;

pub(crate) fn config(document: &Document, files: &mut SetFiles<'_>) -> Result<FullConfig, Error> {
    let mut config = plain(&document.plain)?;
    let mut ports = Ports::named_by(document.tables("port"))?;
    heap::check_spare().map_err(no_room)?;
    for table in document.tables("wire") {
        config.wires.push(wire(table, &mut ports, config.link_follow)?);
    }
    for table in document.tables("bridge") {
        config.bridges.push(bridge(table, &mut ports)?);
    }
    let single = |name| document.tables(name).first();
    config.management =
        single("management").map(|table| management(table, &mut ports)).transpose()?;
    config.generator = single("generator").map(|table| generator(table, &mut ports)).transpose()?;
    let buffer = config.buffer;
    let search = single("generator").zip(config.generator.as_mut());
    let rfc2544 = search.map(|(table, it)| rfc2544::read(table, it, buffer)).transpose()?.flatten();
    let mirror_port = single("mirror").map(|table| ports.claim(table)).transpose()?;
    let mut policy = policy::read(document, &ports, files)?;
    let frames = mirror_frames(document, &policy.rules)?;
    config.mirror = mirror_port.map(|port| Mirror { port, frames });
    let selftest = single("selftest").map(|it| selftest::read(it, &ports, config.management));
    let selftest = selftest.transpose()?.flatten();
    let record = disks::record(document, &ports, &config, &mut policy.rules)?;
    let iotlb_probe = disks::iotlb_probe(document, &ports, &config, selftest.as_ref())?;
    config.ports = ports.names;
    check_names(document.tables("wire"))?;
    check_names(document.tables("bridge"))?;
    let hostname = document.plain.read("hostname", access::hostname)?;
    let access = single("management").map(access::read).transpose()?.unwrap_or_default();
    let keep_bus_masters = document.plain.read("keep_bus_masters", Entry::flag)? == Some(true);
    let machine = MachineSettings {
        screen: document.plain.read("screen", Entry::flag)?.unwrap_or(true),
        nmi_panics: document.plain.read("on_nmi", |it| it.choice(&ON_NMI))?.unwrap_or(false),
        nodes: ports.nodes,
        vlans: ports.vlans,
    };
    let config = FullConfig {
        base: config,
        policy,
        hostname,
        access,
        keep_bus_masters,
        machine,
        selftest,
        record,
        iotlb_probe,
        rfc2544,
    };
    check_protection(document, &config)?;
    Ok(config)
}

fn plain(table: &Table) -> Result<Config, Error> {
    let mut config = Config::default();
    macro_rules! set {
        ($($field:ident: $read:expr,)+) => {$(
            if let Some(value) = table.read(stringify!($field), $read)? {
                config.$field = value;
            }
        )+};
    }
    set! {
        protection: |entry| entry.choice(Protection::WORDS),
        page_size: page_size,
        iova_bits: |entry| entry.choice(&[("32", 32), ("39", 39), ("48", 48)]),
        ring: |entry| entry.power_of_two(64..=4096),
        buffer: |entry| entry.power_of_two(256..=16384),
        batch: |entry| entry.number(1..=ringfence_types::LARGEST_BATCH as _),
        cores: |entry| entry.number(1..=MAX_CORES),
        rmrr: |entry| entry.choice(Rmrr::WORDS),
        flow_control: Entry::flag,
        link_follow: Entry::flag,
        vector: |entry| entry.choice(Vector::WORDS),
        console: Entry::console,
        on_panic: |entry| entry.choice(OnPanic::WORDS),
        watchdog: |entry| entry.word_or_number(&[("off", 0), ("false", 0)], 0..=600),
    }
    Ok(config)
}

/// `2M`, `2 MiB`, `2mb` or a number of bytes.
fn page_size(entry: &Entry) -> Result<PageSize, Error> {
    let text = entry.text().replace(' ', "");
    let bytes = crate::value::integer(&text);
    let by_bytes =
        PAGE_SIZES.iter().map(|&(_, size)| size).find(|size| bytes == Some(size.bytes() as u64));
    let by_name =
        lookup(&PAGE_SIZES, text.trim_end_matches(['b', 'B']).trim_end_matches(['i', 'I']));
    by_name.or(by_bytes).ok_or_else(|| entry.invalid("use 4K, 2M or 1G"))
}

fn wrong_count(table: &Table, wanted: &str, found: usize) -> Error {
    let place = table.get("ports").map_or(table.place, |entry| entry.place);
    place.error(format_args!("a {} takes {wanted} ports, not {found}", table.section.name))
}

fn wire<'t>(table: &Table<'t>, ports: &mut Ports<'t>, link_follow: bool) -> Result<Wire, Error> {
    let ends = ports.claim_list(table)?.try_into();
    Ok(Wire {
        ports: ends.map_err(|ends: Vec<_>| wrong_count(table, "exactly two", ends.len()))?,
        name: table.read("name", Entry::name)?,
        link_follow: table.read("link_follow", Entry::flag)?.unwrap_or(link_follow),
    })
}

fn bridge<'t>(table: &Table<'t>, ports: &mut Ports<'t>) -> Result<Bridge, Error> {
    let ports = ports.claim_list(table)?;
    if ports.len() < 2 {
        return Err(wrong_count(table, "two or more", ports.len()));
    }
    let ageing = table.read("ageing", |entry| entry.number(1..=MAX_AGEING_SECONDS))?;
    let name = table.read("name", Entry::name)?;
    Ok(Bridge { ports, name, ageing: ageing.unwrap_or(DEFAULT_AGEING_SECONDS) })
}

fn generator<'t>(table: &Table<'t>, ports: &mut Ports<'t>) -> Result<Generator, Error> {
    let ports = ports.claim_list(table)?;
    if !matches!(ports.len(), 1 | 2) {
        return Err(wrong_count(table, "one or two", ports.len()));
    }
    let size = table.read("size", |entry| entry.number(MIN_FRAME..=MAX_FRAME))?;
    Ok(Generator {
        ports,
        size: size.unwrap_or(MIN_FRAME as usize),
        rate: table.read("rate", |entry| entry.number(1..=MAX_RATE))?,
        frames: table.read("frames", |entry| entry.number(1..=i64::MAX as u64))?,
    })
}

/// What the mirror gets. Unless it is stated, that is what the rules pick if any do, and else everything.
fn mirror_frames(document: &Document, rules: &[FilterRule]) -> Result<MirrorFrames, Error> {
    let picking =
        rules.iter().position(|rule| rule.mirror).map(|index| &document.tables("rule")[index]);
    let stated = match (document.tables("mirror").first(), picking) {
        (None, Some(rule)) => {
            return Err(rule.place.error("this rule mirrors, so add a [mirror] table"));
        }
        (table, _) => table.and_then(|table| table.get("frames")),
    };
    let Some(entry) = stated else {
        return Ok(if picking.is_some() { MirrorFrames::Rules } else { MirrorFrames::All });
    };
    match entry.choice(MirrorFrames::WORDS)? {
        MirrorFrames::Rules if picking.is_none() => {
            Err(entry.invalid("no rule has `mirror = true`"))
        }
        frames => Ok(frames),
    }
}

fn management<'t>(table: &Table<'t>, ports: &mut Ports<'t>) -> Result<Management, Error> {
    let port = ports.claim(table)?;
    let address = table.read("address", static_address)?.flatten();
    let gateway = table.read("gateway", |entry| {
        let gateway = host(entry.text()).ok_or_else(|| entry.invalid("write it like 192.0.2.1"))?;
        match address {
            None => Err(entry.invalid("DHCP supplies the gateway; set `address` too, or neither")),
            Some(own) if own.is_neighbour(gateway) => Ok(gateway),
            Some(own) => {
                Err(entry.invalid(format_args!("use another address in the subnet of {own}")))
            }
        }
    })?;
    let syslog = table.read("syslog", |entry| {
        let server = syslog_server(entry)?;
        match address {
            Some(own) if gateway.is_none() && !own.is_neighbour(*server.ip()) => {
                Err(entry.invalid(format_args!("it is not a neighbour of {own}, so set `gateway`")))
            }
            _ => Ok(server),
        }
    })?;
    Ok(Management { port, address, gateway, syslog })
}

impl StaticAddress {
    fn host_mask(self) -> u32 {
        u32::MAX.unbounded_shr(self.length.into())
    }

    fn is_neighbour(self, other: Ipv4Addr) -> bool {
        (1..=self.host_mask()).contains(&(self.address.to_bits() ^ other.to_bits()))
    }
}

/// An address that one machine on a network can have.
fn host(text: &str) -> Option<Ipv4Addr> {
    let address: Ipv4Addr = text.parse().ok()?;
    let special = address.is_multicast() || address.is_broadcast() || address.is_loopback();
    (!special && !address.is_unspecified()).then_some(address)
}

fn static_address(entry: &Entry) -> Result<Option<StaticAddress>, Error> {
    let text = entry.text();
    if text.eq_ignore_ascii_case("dhcp") {
        return Ok(None);
    }
    let parsed = text.split_once('/').and_then(|(address, length)| {
        let length = length.parse().ok().filter(|length| (1..=32).contains(length))?;
        Some(StaticAddress { address: host(address)?, length })
    });
    let forms = "use dhcp, or an IPv4 address with its prefix length, such as 192.0.2.10/24";
    let own = parsed.ok_or_else(|| entry.invalid(forms))?;
    let mask = own.host_mask();
    if mask > 1 && [0, mask].contains(&(own.address.to_bits() & mask)) {
        return Err(
            entry.invalid("that is the subnet's own or its broadcast address; use a host's")
        );
    }
    Ok(Some(own))
}

fn syslog_server(entry: &Entry) -> Result<SocketAddrV4, Error> {
    let text = entry.text();
    let text = text.strip_prefix("udp://").unwrap_or(text);
    let (address, port) = match text.split_once(':') {
        Some((address, port)) => (address, port.parse().ok().filter(|&port| port != 0)),
        None => (text, Some(SYSLOG_PORT)),
    };
    let server = host(address).zip(port).map(|(address, port)| SocketAddrV4::new(address, port));
    server.ok_or_else(|| {
        entry.invalid("use the server's IPv4 address, as in 192.0.2.5 or 192.0.2.5:514")
    })
}

/// Names label metrics, so two wires or two bridges must not share one.
fn check_names(tables: &[Table]) -> Result<(), Error> {
    let mut seen = Vec::new();
    for entry in tables.iter().filter_map(|table| table.get("name")) {
        let name = entry.text();
        if seen.contains(&name) {
            return Err(entry.place.error(format_args!("the name {} is used twice", Quoted(name))));
        }
        seen.push(name);
    }
    Ok(())
}

fn check_protection(document: &Document, config: &FullConfig) -> Result<(), Error> {
    let protection = config.base.protection;
    if protection.mode().buffers != Buffers::MappedPerFrame {
        return Ok(());
    }
    let tables =
        ["rule", "mirror", "bridge", "generator"].map(|name| document.tables(name).first());
    let recorder = config.record.and(document.tables("record").first());
    let drops = document
        .plain
        .get("default_action")
        .filter(|_| config.policy.default_action == Action::Drop);
    let table = tables.into_iter().flatten().next().map(|table| (table.place, table.section.name));
    let table = table.or(recorder.map(|table| (table.place, "recorder")));
    match table.or(drops.map(|entry| (entry.place, "filter"))) {
        None => Ok(()),
        Some((place, what)) => Err(place.error(format_args!(
            "protection `{protection}` takes plain wires only, so a {what} cannot work; use `isolated` or `shadow`"
        ))),
    }
}
