//! One direction of a conversation: its headers, and which rule it meets.

use std::net::IpAddr;

use ringfence_config::{PortRange, Prefix, Rule};

use super::PORTS;
use crate::traffic::SHORT_HEADER;

pub const IPV4: u16 = 0x0800;
pub const IPV6: u16 = 0x86dd;
const VLAN_TAG: u16 = 0x8100;
pub const ICMP: u8 = 1;
pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
pub const ICMPV6: u8 = 58;
pub const SYN: u8 = 0x02;
pub const ACK: u8 = 0x10;
/// The routers on either side.
pub const ROUTERS: [[u8; 6]; 2] = [[2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2]];
/// TCP in IPv6 behind a tag and a header of options.
pub const LONGEST_HEADER: usize = 86;
const IPV4_HEADER_LEN: u8 = 20;
const HOP_LIMIT: u8 = 64;
/// Where an untagged IPv6 header has the low byte of its payload's length, and where it ends.
const IPV6_LENGTH_AT: usize = 19;
const IPV6_END: usize = 54;

/// The start of a frame, and whether the frame may pass.
#[derive(Clone, Copy)]
pub struct Header {
    bytes: [u8; LONGEST_HEADER],
    len: u8,
    pub passes: bool,
}

impl Default for Header {
    fn default() -> Self {
        Self { bytes: [0; LONGEST_HEADER], len: 0, passes: true }
    }
}

impl Header {
    pub fn push<const N: usize>(&mut self, bytes: [u8; N]) {
        self.bytes[self.len.into()..][..N].copy_from_slice(&bytes);
        self.len += N as u8;
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    pub fn passing(self, passes: bool) -> Self {
        Self { passes, ..self }
    }
}

/// Each pair is the source, then the destination.
#[derive(Clone, Copy)]
pub struct Flow {
    pub macs: [[u8; 6]; 2],
    pub vlan: Option<u16>,
    pub hosts: [IpAddr; 2],
    pub protocol: u8,
    pub ports: [u16; 2],
}

impl Flow {
    pub fn reply(mut self) -> Self {
        self.macs.reverse();
        self.hosts.reverse();
        self.ports.reverse();
        self
    }

    pub fn ether_type(&self) -> u16 {
        if self.hosts[0].is_ipv4() { IPV4 } else { IPV6 }
    }

    /// A bare acknowledgement, an empty datagram or a ping.
    pub fn header(&self) -> Header {
        self.segment(ACK, [1, 1])
    }

    /// The same within 60 bytes, where an IPv6 packet ends soon after its ports.
    pub fn short_header(&self) -> Header {
        let mut header = self.header();
        if usize::from(header.len) > SHORT_HEADER {
            header.len = SHORT_HEADER as u8;
            header.bytes[IPV6_LENGTH_AT] = (60 - IPV6_END) as u8;
        }
        header
    }

    /// The same for a tagged IPv6 flow, with destination options that are all padding.
    pub fn header_with_options(&self) -> Header {
        const TAG_LEN: usize = 4;
        const DESTINATION_OPTIONS: u8 = 60;
        let (plain, options) = (self.header(), [self.protocol, 0, 1, 4, 0, 0, 0, 0]);
        let mut header = Header { len: (TAG_LEN + IPV6_END) as u8, ..plain };
        header.bytes[TAG_LEN + IPV6_LENGTH_AT] += options.len() as u8;
        header.bytes[TAG_LEN + IPV6_LENGTH_AT + 1] = DESTINATION_OPTIONS;
        header.push(options);
        plain.bytes()[TAG_LEN + IPV6_END..].iter().for_each(|byte| header.push([*byte]));
        header
    }

    /// The flags, and the sequence and acknowledgement numbers, are TCP's. Checksums are left zero.
    pub fn segment(&self, flags: u8, numbers: [u32; 2]) -> Header {
        let mut header = Header::default();
        header.push(self.macs[1]);
        header.push(self.macs[0]);
        let tag = self.vlan.into_iter().flat_map(|id| [VLAN_TAG, id]);
        tag.chain([self.ether_type()]).for_each(|word| header.push(word.to_be_bytes()));
        let (protocol, payload) = (self.protocol, if self.protocol == TCP { 20 } else { 8 });
        match self.hosts[0] {
            IpAddr::V4(_) => {
                header.push([0x45, 0, 0, IPV4_HEADER_LEN + payload]);
                header.push([0, 0, 0, 0, HOP_LIMIT, protocol, 0, 0]);
            }
            IpAddr::V6(_) => header.push([0x60, 0, 0, 0, 0, payload, protocol, HOP_LIMIT]),
        }
        for host in self.hosts {
            match host {
                IpAddr::V4(address) => header.push(address.octets()),
                IpAddr::V6(address) => header.push(address.octets()),
            }
        }
        if self.has_ports() {
            self.ports.into_iter().for_each(|port| header.push(port.to_be_bytes()));
        }
        match protocol {
            TCP => {
                numbers.into_iter().for_each(|number| header.push(number.to_be_bytes()));
                header.push([0x50, flags, 0xff, 0xff, 0, 0, 0, 0]);
            }
            UDP => header.push([0, payload, 0, 0]),
            ICMP => header.push([8, 0, 0, 0, 0, 1, 0, 1]),
            _ => header.push([128, 0, 0, 0, 0, 1, 0, 1]),
        }
        header
    }

    fn has_ports(&self) -> bool {
        matches!(self.protocol, TCP | UDP)
    }

    /// The reference: it tries each rule in turn.
    pub fn first_match(&self, port: usize, rules: &[Rule]) -> Option<usize> {
        let within =
            |range: PortRange, port| self.has_ports() && (range.first..=range.last).contains(&port);
        rules.iter().position(|rule| {
            rule.source_mac.is_none_or(|mac| mac.0 == self.macs[0])
                && rule.destination_mac.is_none_or(|mac| mac.0 == self.macs[1])
                && rule.source.is_none_or(|prefix| contains(prefix, self.hosts[0]))
                && rule.destination.is_none_or(|prefix| contains(prefix, self.hosts[1]))
                && rule.source_port.is_none_or(|range| within(range, self.ports[0]))
                && rule.destination_port.is_none_or(|range| within(range, self.ports[1]))
                && rule.protocol.is_none_or(|protocol| protocol == self.protocol)
                && rule.ethertype.is_none_or(|ether_type| ether_type == self.ether_type())
                && rule.vlan.is_none_or(|vlan| Some(vlan) == self.vlan)
                && rule.port.is_none_or(|id| id == PORTS[port])
        })
    }
}

pub fn contains(prefix: Prefix, host: IpAddr) -> bool {
    let common = match (prefix.address, host) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    common >= prefix.length.into()
}

/// Reads `192.0.2.0/24`.
pub fn parse_prefix(text: &str) -> Option<Prefix> {
    let (address, length) = text.split_once('/')?;
    Some(Prefix { address: address.parse().ok()?, length: length.parse().ok()? })
}
