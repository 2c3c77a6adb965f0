//! IPv4 and IPv6 packets with right checksums, since Linux tracks no others.

use std::net::{IpAddr, SocketAddr};

use ringfence_lab::Cable;

const ADDRESSES: [u8; 12] = [2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1];
const ICMP: u8 = 1;
const TCP: u8 = 6;
const UDP: u8 = 17;
const ICMPV6: u8 = 58;
const FRAGMENT_HEADER: u8 = 44;
const FRAGMENT_BYTES: usize = 1232;
const QUOTED_BYTES: usize = 128;

pub const TCP_FLAGS: [&str; 6] = ["fin", "syn", "rst", "psh", "ack", "urg"];

/// A message's type and code in ICMP, and in ICMPv6.
pub type IcmpKind = [[u8; 2]; 2];
pub const ECHO_REQUEST: IcmpKind = [[8, 0], [128, 0]];
pub const ECHO_REPLY: IcmpKind = [[0, 0], [129, 0]];
pub const UNREACHABLE: IcmpKind = [[3, 3], [1, 4]];
pub const TOO_BIG: IcmpKind = [[3, 4], [2, 0]];
pub const TIME_EXCEEDED: IcmpKind = [[11, 0], [3, 0]];
pub const REDIRECT: IcmpKind = [[5, 1], [137, 0]];

#[derive(Clone)]
pub struct Packet {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub protocol: u8,
    pub dscp: u8,
    /// Whether it has IPv4 options, or an IPv6 header of destination options.
    pub options: bool,
    pub payload: Vec<u8>,
}

impl Packet {
    pub fn new(source: IpAddr, destination: IpAddr, protocol: u8, payload: Vec<u8>) -> Self {
        Self { source, destination, protocol, dscp: 0, options: false, payload }
    }

    /// `numbers` are those of the sequence and of the acknowledgement.
    pub fn tcp(
        from: SocketAddr,
        to: SocketAddr,
        flags: u8,
        numbers: [u32; 2],
        data: usize,
    ) -> Self {
        let numbers = numbers.map(u32::to_be_bytes).concat();
        let rest = [0x50, flags, 0x20, 0, 0, 0, 0, 0];
        let payload = [&words([from.port(), to.port()])[..], &numbers, &rest, &vec![7; data]];
        Self::new(from.ip(), to.ip(), TCP, payload.concat()).with_checksum_at(16)
    }

    pub fn udp(from: SocketAddr, to: SocketAddr, data: usize) -> Self {
        let payload = [words([from.port(), to.port(), 8 + data as u16, 0]), vec![7; data]];
        Self::new(from.ip(), to.ip(), UDP, payload.concat()).with_checksum_at(6)
    }

    /// `word` is an echo's identifier, and `body` follows the header.
    pub fn icmp(from: IpAddr, to: IpAddr, kind: IcmpKind, word: u16, body: &[u8]) -> Self {
        let (protocol, kind) = if from.is_ipv4() { (ICMP, kind[0]) } else { (ICMPV6, kind[1]) };
        let payload = [&kind[..], &words([0, word, 1280]), body].concat();
        Self::new(from, to, protocol, payload).with_checksum_at(2)
    }

    /// The start of the packet, as an ICMP error holds it.
    pub fn quoted(&self) -> Vec<u8> {
        self.bytes(None, &self.payload).into_iter().take(QUOTED_BYTES).collect()
    }

    pub fn frame(&self) -> Vec<u8> {
        self.framed(&self.bytes(None, &self.payload))
    }

    pub fn fragments(&self, id: u16) -> Vec<Vec<u8>> {
        let fragment = |(index, part): (usize, &[u8])| {
            let offset = index * FRAGMENT_BYTES;
            let more = offset + part.len() < self.payload.len();
            self.framed(&self.bytes(Some((id, offset as u16, more)), part))
        };
        self.payload.chunks(FRAGMENT_BYTES).enumerate().map(fragment).collect()
    }

    fn framed(&self, packet: &[u8]) -> Vec<u8> {
        let ethertype = if self.source.is_ipv4() { 0x0800 } else { 0x86dd };
        Cable::padded(&[&ADDRESSES[..], &words([ethertype]), packet].concat())
    }

    /// `fragment` has the identifier, the offset, and whether more follow.
    fn bytes(&self, fragment: Option<(u16, u16, bool)>, payload: &[u8]) -> Vec<u8> {
        let (class, length) = (u16::from(self.dscp) << 2, payload.len() as u16);
        if self.source.is_ipv4() {
            let (id, offset, more) = fragment.unwrap_or_default();
            let options = if self.options { &[1, 1, 1, 0][..] } else { &[] };
            let size = 20 + options.len() as u16;
            let (first, place) = (0x4000 | size << 6 | class, u16::from(more) << 13 | (offset / 8));
            let start =
                words([first, size + length, id, place, 0x4000 | u16::from(self.protocol), 0]);
            let mut header = [&start[..], &self.addresses(), options].concat();
            let sum = checksum(&header);
            header[10..12].copy_from_slice(&sum);
            return [&header, payload].concat();
        }
        let (mut next, mut extensions) = (self.protocol, Vec::new());
        if let Some((id, offset, more)) = fragment {
            extensions = words([u16::from(next) << 8, offset | u16::from(more), 0, id]);
            next = FRAGMENT_HEADER;
        }
        if self.options {
            extensions.splice(..0, [next, 0, 1, 4, 0, 0, 0, 0]);
            next = 60;
        }
        let length = length + extensions.len() as u16;
        let start = words([0x6000 | class << 4, 0, length, u16::from(next) << 8 | 64]);
        [&start, &self.addresses(), &extensions, payload].concat()
    }

    fn addresses(&self) -> Vec<u8> {
        let octets = |address| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        [octets(self.source), octets(self.destination)].concat()
    }

    fn with_checksum_at(mut self, offset: usize) -> Self {
        let rest = words([self.protocol.into(), self.payload.len() as u16]);
        let pseudo_header =
            if self.protocol == ICMP { vec![] } else { [self.addresses(), rest].concat() };
        let sum = checksum(&[&pseudo_header[..], &self.payload].concat());
        self.payload[offset..][..2].copy_from_slice(&sum);
        self
    }
}

/// `frame` with one more VLAN tag, in front of any others.
pub fn tagged(frame: &[u8], vlan: u16) -> Vec<u8> {
    [&frame[..12], &words([0x8100, vlan]), &frame[12..]].concat()
}

fn words<const N: usize>(words: [u16; N]) -> Vec<u8> {
    words.map(u16::to_be_bytes).concat()
}

fn checksum(bytes: &[u8]) -> [u8; 2] {
    let word = |pair: &[u8]| u32::from(pair[0]) << 8 | u32::from(*pair.get(1).unwrap_or(&0));
    (!((bytes.chunks(2).map(word).sum::<u32>() % 0xffff) as u16)).to_be_bytes()
}
