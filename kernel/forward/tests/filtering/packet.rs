//! Frames are built from a description, so the expected verdict needs no second parser.

use std::net::{IpAddr, SocketAddr};

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const ACK: u8 = 0x10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fragment {
    No,
    First,
    /// With its offset in units of eight bytes.
    Later(u16),
}

/// Each pair is the source, then the destination.
#[derive(Clone, Debug)]
pub struct Packet {
    pub macs: [[u8; 6]; 2],
    pub tags: Vec<u16>,
    /// None for ARP.
    pub hosts: Option<[IpAddr; 2]>,
    pub dscp: u8,
    /// Whether it has IPv4 options or IPv6 destination options.
    pub has_options: bool,
    pub fragment: Fragment,
    pub identification: u16,
    pub protocol: u8,
    /// In ICMP, the upper byte of the first is the type.
    pub ports: [u16; 2],
    /// TCP's sequence and acknowledgement numbers. In a ping, the first starts with the identifier.
    pub numbers: [u32; 2],
    pub flags: u8,
    /// What an ICMP error has after its first eight bytes.
    pub quoted: Option<Vec<u8>>,
}

impl Packet {
    pub fn between(protocol: u8, ends: [SocketAddr; 2]) -> Self {
        Self {
            macs: [[2; 6], [4; 6]],
            tags: Vec::new(),
            hosts: Some(ends.map(|end| end.ip())),
            dscp: 0,
            has_options: false,
            fragment: Fragment::No,
            identification: 0,
            protocol,
            ports: ends.map(|end| end.port()),
            numbers: [0; 2],
            flags: 0,
            quoted: None,
        }
    }

    pub fn is_ipv6(&self) -> bool {
        self.hosts.is_some_and(|[source, _]| source.is_ipv6())
    }

    pub fn ether_type(&self) -> u16 {
        self.hosts.map_or(0x0806, |_| if self.is_ipv6() { 0x86dd } else { 0x0800 })
    }

    pub fn reversed(&self) -> Self {
        let hosts = self.hosts.map(|[source, destination]| [destination, source]);
        Self { hosts, ports: [self.ports[1], self.ports[0]], ..self.clone() }
    }

    pub fn segment(&self, flags: u8, numbers: [u32; 2]) -> Self {
        Self { flags, numbers, ..self.clone() }
    }

    /// An ICMP message between its hosts, given its type in each version.
    pub fn icmp(&self, [ipv4, ipv6]: [u8; 2], identifier: u16) -> Self {
        let (protocol, kind) = if self.is_ipv6() { (58, ipv6) } else { (1, ipv4) };
        let (ports, numbers) = ([u16::from(kind) << 8, 0], [u32::from(identifier) << 16, 0]);
        Self { protocol, ports, numbers, ..self.clone() }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut frame = [self.macs[1], self.macs[0]].concat();
        for (id, kind) in self.tags.iter().zip([0x88a8u16, 0x8100, 0x9100].iter().cycle()) {
            frame.extend([kind.to_be_bytes(), (id | 0xa000).to_be_bytes()].concat());
        }
        frame.extend(self.ether_type().to_be_bytes());
        frame.extend(self.ip_packet());
        frame.resize(frame.len().max(60), 0);
        frame
    }

    pub fn ip_packet(&self) -> Vec<u8> {
        let mut payload = self.ports.map(u16::to_be_bytes).concat();
        payload.extend(self.numbers[0].to_be_bytes());
        match &self.quoted {
            Some(quoted) => payload.extend(quoted),
            None if self.protocol == TCP => {
                payload.extend(self.numbers[1].to_be_bytes());
                payload.extend([0x50, self.flags, 0xff, 0xff, 0, 0, 0, 0]);
            }
            None => {}
        }
        let (offset, more) = match self.fragment {
            Fragment::No => (0, 0),
            Fragment::First => (0, 1),
            Fragment::Later(offset) => (offset, offset & 1),
        };
        let word = |number: usize| (number as u16).to_be_bytes();
        let identification = self.identification.to_be_bytes();
        match self.hosts {
            Some([IpAddr::V4(from), IpAddr::V4(to)]) => {
                let options = vec![1; 8 * usize::from(self.has_options)];
                let start = [0x45 + options.len() as u8 / 4, self.dscp << 2 | 3];
                let total = word(20 + options.len() + payload.len());
                let fragment =
                    (offset | more << 13 | u16::from(self.fragment == Fragment::No) << 14)
                        .to_be_bytes();
                let fixed = [start, total, identification, fragment, [64, self.protocol], [0; 2]];
                [fixed.as_flattened(), &from.octets(), &to.octets(), &options, &payload].concat()
            }
            Some([IpAddr::V6(from), IpAddr::V6(to)]) => {
                let mut next = self.protocol;
                if self.fragment != Fragment::No {
                    let header =
                        [[next, 0], (offset << 3 | more).to_be_bytes(), [9; 2], identification];
                    (next, payload) = (44, [header.as_flattened(), &payload].concat());
                }
                if self.has_options {
                    (next, payload) = (60, [&[next, 0, 0, 0, 0, 0, 0, 0], &payload[..]].concat());
                }
                let start = (6 << 28 | u32::from(self.dscp) << 22 | 0x3f_ffff).to_be_bytes();
                [
                    &start[..],
                    &word(payload.len()),
                    &[next, 64],
                    &from.octets(),
                    &to.octets(),
                    &payload,
                ]
                .concat()
            }
            _ => payload,
        }
    }
}
