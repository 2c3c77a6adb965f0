//! Filter rules: what they hold, how they are read, and which could never match.

use alloc::string::String;
use core::fmt;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ringfence_types::MacAddress;

use crate::document::{Entry, Table};
use crate::error::Error;
use crate::ports::Ports;
use crate::{Action, PortId};

/// The most rules that a configuration may hold.
pub const MAX_RULES: usize = 4096;

const MAX_VLAN: u64 = 4095;
const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
/// Below this, the field is an 802.3 length.
const FIRST_ETHERTYPE: u64 = 0x0600;
const VLAN_TAGS: [u16; 3] = [0x8100, 0x88a8, 0x9100];
pub(crate) const ETHERTYPES: &[(&str, u64)] = &[
    ("ipv4", IPV4 as u64),
    ("ipv6", IPV6 as u64),
    ("arp", 0x0806),
    ("lacp", 0x8809),
    ("mpls", 0x8847),
    ("eapol", 0x888e),
    ("lldp", 0x88cc),
    ("ptp", 0x88f7),
];

const TCP: u8 = 6;
const UDP: u8 = 17;
const SCTP: u8 = 132;
pub(crate) const PROTOCOLS: &[(&str, u64)] = &[
    ("icmp", 1),
    ("igmp", 2),
    ("tcp", TCP as u64),
    ("udp", UDP as u64),
    ("gre", 47),
    ("esp", 50),
    ("icmpv6", 58),
    ("ospf", 89),
    ("vrrp", 112),
    ("sctp", SCTP as u64),
];

/// One `[[rule]]`. It matches a frame that agrees with every field that is set; the first match decides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    /// The verdict.
    pub action: Action,
    /// A label for its hit counter.
    pub name: Option<String>,
    /// Whether matching frames are also copied to the mirror port.
    pub mirror: bool,
    /// The port on which the frame arrived.
    pub port: Option<PortId>,
    /// The Ethernet source.
    pub source_mac: Option<MacAddress>,
    /// The Ethernet destination.
    pub destination_mac: Option<MacAddress>,
    /// The VLAN id, below 4096.
    pub vlan: Option<u16>,
    /// The EtherType behind any VLAN tags.
    pub ethertype: Option<u16>,
    /// The IP source. If both prefixes are set they are of one family.
    pub source: Option<Prefix>,
    /// The IP destination.
    pub destination: Option<Prefix>,
    /// The IP protocol number.
    pub protocol: Option<u8>,
    /// The TCP, UDP or SCTP source port.
    pub source_port: Option<PortRange>,
    /// The TCP, UDP or SCTP destination port.
    pub destination_port: Option<PortRange>,
}

/// An IPv4 or IPv6 network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix {
    /// The network's address, with no bit set beyond `length`.
    pub address: IpAddr,
    /// How many leading bits count.
    pub length: u8,
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.length)
    }
}

/// Transport ports from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortRange {
    /// The lowest port.
    pub first: u16,
    /// The highest port, never below `first`.
    pub last: u16,
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.first)?;
        if self.last != self.first {
            write!(f, "-{}", self.last)?;
        }
        Ok(())
    }
}

impl Rule {
    pub(crate) fn read(table: &Table, ports: &Ports) -> Result<Self, Error> {
        let ethertypes = FIRST_ETHERTYPE..=u16::MAX.into();
        let rule = Self {
            action: table.require("action")?.choice(Action::WORDS)?,
            name: table.read("name", Entry::name)?,
            mirror: table.read("mirror", Entry::flag)?.unwrap_or(false),
            port: table.read("port", |entry| ports.filtered(entry))?,
            source_mac: table.read("source_mac", Entry::mac)?,
            destination_mac: table.read("destination_mac", Entry::mac)?,
            vlan: table.read("vlan", |entry| entry.number(0..=MAX_VLAN))?,
            ethertype: table
                .read("ethertype", |entry| entry.word_or_number(ETHERTYPES, ethertypes))?,
            source: table.read("source", prefix)?,
            destination: table.read("destination", prefix)?,
            protocol: table.read("protocol", |entry| entry.word_or_number(PROTOCOLS, 0..=255))?,
            source_port: table.read("source_port", port_range)?,
            destination_port: table.read("destination_port", port_range)?,
        };
        match rule.contradiction() {
            Some(cause) => {
                Err(table.place.error(format_args!("this rule can never match: {cause}")))
            }
            None => Ok(rule),
        }
    }

    fn contradiction(&self) -> Option<&'static str> {
        let family = |prefix: Prefix| if prefix.address.is_ipv4() { IPV4 } else { IPV6 };
        let families = [self.source.map(family), self.destination.map(family), self.ethertype];
        let has_ports = self.source_port.is_some() || self.destination_port.is_some();
        let needs_ip = has_ports || self.protocol.is_some();
        if self.ethertype.is_some_and(|ethertype| VLAN_TAGS.contains(&ethertype)) {
            Some("`ethertype` is the type behind any VLAN tags; match a tag with `vlan`")
        } else if families.iter().flatten().min() != families.iter().flatten().max() {
            Some("`source`, `destination` and `ethertype` must be all IPv4 or all IPv6")
        } else if needs_ip && !matches!(self.ethertype, None | Some(IPV4 | IPV6)) {
            Some("only IPv4 and IPv6 have protocols and ports; remove `ethertype`")
        } else if has_ports && !matches!(self.protocol, None | Some(TCP | UDP | SCTP)) {
            Some("only tcp, udp and sctp have ports")
        } else {
            None
        }
    }
}

/// `10.0.0.0/8`, `2001:db8::/32`, or one address.
fn prefix(entry: &Entry) -> Result<Prefix, Error> {
    let text = entry.text();
    let (address, length) = text.split_once('/').map_or((text, None), |(a, l)| (a, Some(l)));
    let invalid =
        || entry.invalid("write an address or a prefix, such as 10.0.0.0/8 or 2001:db8::/32");
    let written: IpAddr = address.parse().map_err(|_| invalid())?;
    let bits = if written.is_ipv4() { Ipv4Addr::BITS } else { Ipv6Addr::BITS };
    let length =
        length.map_or(Ok(bits), str::parse).ok().filter(|&l| l <= bits).ok_or_else(invalid)?;
    let mask = u128::MAX.unbounded_shl(bits - length);
    let address = match written {
        IpAddr::V4(v4) => Ipv4Addr::from_bits(v4.to_bits() & mask as u32).into(),
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() & mask).into(),
    };
    let prefix = Prefix { address, length: length as u8 };
    if address != written {
        let advice = format_args!("write {prefix} for the network or {written} for the host");
        return Err(entry.invalid(advice));
    }
    Ok(prefix)
}

/// `53` or `1024-65535`.
fn port_range(entry: &Entry) -> Result<PortRange, Error> {
    let text = entry.text();
    let (first, last) = text.split_once(['-', ':', '–']).unwrap_or((text, text));
    let port = |text: &str| u16::try_from(crate::value::integer(text.trim())?).ok();
    match (port(first), port(last)) {
        (Some(first), Some(last)) if first <= last => Ok(PortRange { first, last }),
        _ => {
            Err(entry.invalid("write a port up to 65535 or a rising range, such as \"1024-65535\""))
        }
    }
}
