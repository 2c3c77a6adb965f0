//! Finds in any frame the values that rules match and that tell connections apart.

use super::ethernet::{ADDRESSES_LEN, VLAN_ID_MASK, bytes_at, is_vlan_tag, word_at};

/// How many stacked VLAN tags are read.
pub const MAX_TAGS: usize = 4;

pub const IPV4: u16 = 0x0800;
pub const IPV6: u16 = 0x86dd;
/// Smaller values in an EtherType's place are IEEE 802.3 lengths.
pub const FIRST_ETHER_TYPE: u16 = 0x0600;
/// The two LLC/SNAP headers that an EtherType follows: RFC 1042's and IEEE 802.1H's.
const SNAP: [[u8; 6]; 2] = [[0xaa, 0xaa, 3, 0, 0, 0], [0xaa, 0xaa, 3, 0, 0, 0xf8]];

pub const IPV4_HEADER_LEN: usize = 20;
pub const IPV4_OFFSET_MASK: u16 = 0x1fff;
pub const IPV4_MORE_FRAGMENTS: u16 = 0x2000;
pub const IPV6_HEADER_LEN: usize = 40;
const IPV6_OFFSET_MASK: u16 = 0xfff8;
const IPV6_MORE_FRAGMENTS: u16 = 1;
/// Extension headers are multiples of this long; a fragment header is exactly so.
const EXTENSION_UNIT: usize = 8;

pub const ICMP: u8 = 1;
pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
const FRAGMENT: u8 = 44;
pub const ICMPV6: u8 = 58;
pub const SCTP: u8 = 132;
/// Hop-by-hop options, routing, fragment and destination options.
pub const STEPPED_OVER: [u8; 4] = [0, 43, FRAGMENT, 60];

pub const TCP_HEADER_LEN: usize = 20;
pub const TCP_FLAGS_AT: usize = 13;
/// What is added to an ICMPv6 type, to tell it from ICMP's.
pub const ICMPV6_TYPES: u16 = 256;

/// What a frame says about one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading<T> {
    Known(T),
    /// The frame has no such thing.
    Absent,
    /// The frame may have one, with any value.
    Unreadable,
}

impl<T> Reading<T> {
    #[inline]
    pub fn known(self) -> Option<T> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    #[inline]
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Reading<U> {
        match self {
            Self::Known(value) => Reading::Known(change(value)),
            Self::Absent => Reading::Absent,
            Self::Unreadable => Reading::Unreadable,
        }
    }

    #[inline]
    fn of(value: Option<T>) -> Self {
        value.map_or(Self::Unreadable, Self::Known)
    }
}

/// The source and the destination of an IP packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hosts {
    V4([u32; 2]),
    V6([u128; 2]),
}

/// Which part of a packet a frame holds, numbered as rules do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    First,
    Later,
}

impl Part {
    fn of(offset: u16, has_more: bool) -> Self {
        match (offset, has_more) {
            (0, false) => Self::Whole,
            (0, true) => Self::First,
            _ => Self::Later,
        }
    }
}

/// Everything that is read in a frame. Each pair is the source, then the destination.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'f> {
    pub macs: Reading<[[u8; 6]; 2]>,
    pub vlan: Reading<u16>,
    /// The ids of the tags inside the outermost; only `inner_tags` of them count.
    pub inner_vlans: [u16; MAX_TAGS - 1],
    pub inner_tags: usize,
    pub ether_type: Reading<u16>,
    pub hosts: Reading<Hosts>,
    pub dscp: Reading<u8>,
    pub part: Reading<Part>,
    /// What the fragments of one packet share.
    pub identification: u32,
    pub protocol: Reading<u8>,
    pub ports: Reading<[u16; 2]>,
    pub tcp_flags: Reading<u8>,
    pub icmp_type: Reading<u16>,
    /// What follows the IP headers, unless that is a later fragment.
    pub transport: &'f [u8],
}

impl<'f> Fields<'f> {
    const UNREADABLE: Self = Self {
        macs: Reading::Unreadable,
        vlan: Reading::Unreadable,
        inner_vlans: [0; MAX_TAGS - 1],
        inner_tags: 0,
        ether_type: Reading::Unreadable,
        hosts: Reading::Unreadable,
        dscp: Reading::Unreadable,
        part: Reading::Unreadable,
        identification: 0,
        protocol: Reading::Unreadable,
        ports: Reading::Unreadable,
        tcp_flags: Reading::Unreadable,
        icmp_type: Reading::Unreadable,
        transport: &[],
    };

    /// Reads as far as it can. Each step that gives up leaves the later fields unreadable.
    #[inline]
    pub fn of(header: &'f [u8]) -> Self {
        let mut fields = Self::UNREADABLE;
        fields.read_ethernet(header);
        fields
    }

    /// Reads the start of the packet that this ICMP error is about, as if it had this frame's tags.
    pub fn quoted(&self) -> Option<Self> {
        const ICMP_HEADER_LEN: usize = 8;
        let mut fields = Self { vlan: self.vlan, ..Self::UNREADABLE };
        fields.read_packet(self.ether_type.known()?, self.transport.get(ICMP_HEADER_LEN..)?);
        Some(fields)
    }

    #[inline]
    fn read_ethernet(&mut self, header: &'f [u8]) -> Option<()> {
        self.macs = Reading::Known([bytes_at(header, ADDRESSES_LEN / 2)?, bytes_at(header, 0)?]);
        let (ether_type, payload) = self.read_tags(header.get(ADDRESSES_LEN..)?)?;
        self.read_packet(ether_type, payload)
    }

    #[inline]
    fn read_packet(&mut self, ether_type: u16, packet: &'f [u8]) -> Option<()> {
        self.ether_type = match ether_type {
            FIRST_ETHER_TYPE.. => Reading::Known(ether_type),
            _ => Reading::Absent,
        };
        match ether_type {
            IPV4 => self.read_ipv4(packet),
            IPV6 => self.read_ipv6(packet),
            _ => {
                (self.hosts, self.dscp) = (Reading::Absent, Reading::Absent);
                (self.part, self.protocol) = (Reading::Absent, Reading::Absent);
                self.clear_transport();
                Some(())
            }
        }
    }

    /// Steps over tags and SNAP headers, in any order, to the last EtherType and what follows.
    #[inline]
    fn read_tags<'a>(&mut self, mut rest: &'a [u8]) -> Option<(u16, &'a [u8])> {
        let mut outermost = Reading::Absent;
        loop {
            let ether_type = word_at(rest, 0)?;
            rest = rest.get(2..)?;
            if is_vlan_tag(ether_type) {
                let id = word_at(rest, 0)? & VLAN_ID_MASK;
                rest = rest.get(2..)?;
                if outermost == Reading::Absent {
                    outermost = Reading::Known(id);
                } else {
                    *self.inner_vlans.get_mut(self.inner_tags)? = id;
                    self.inner_tags += 1;
                }
            } else if ether_type < FIRST_ETHER_TYPE && SNAP.contains(&bytes_at(rest, 0)?) {
                rest = rest.get(SNAP[0].len()..)?;
            } else {
                self.vlan = outermost;
                return Some((ether_type, rest));
            }
        }
    }

    #[inline]
    fn read_ipv4(&mut self, packet: &'f [u8]) -> Option<()> {
        let header: &[u8; IPV4_HEADER_LEN] = packet.first_chunk()?;
        let [version_and_length, service, _, _, _, _, _, _, _, protocol, ..] = *header;
        let header_len = usize::from(version_and_length & 0xf) * 4;
        if version_and_length >> 4 != 4 || header_len < IPV4_HEADER_LEN {
            return None;
        }
        let host_at = |offset| bytes_at(header, offset).map(u32::from_be_bytes);
        self.hosts = Reading::Known(Hosts::V4([host_at(12)?, host_at(16)?]));
        self.dscp = Reading::Known(service >> 2);
        let (total_len, fragment) = (usize::from(word_at(header, 2)?), word_at(header, 6)?);
        let offset = fragment & IPV4_OFFSET_MASK;
        self.part = Reading::Known(Part::of(offset, fragment & IPV4_MORE_FRAGMENTS != 0));
        self.identification = word_at(header, 4)?.into();
        let payload = clip(packet, total_len).get(header_len..).unwrap_or_default();
        self.read_transport(protocol, payload, offset);
        Some(())
    }

    #[inline]
    fn read_ipv6(&mut self, packet: &'f [u8]) -> Option<()> {
        let (header, payload) = packet.split_first_chunk::<IPV6_HEADER_LEN>()?;
        let [version_and_class, _, _, _, _, _, mut next, ..] = *header;
        if version_and_class >> 4 != 6 {
            return None;
        }
        let host_at = |offset| bytes_at(header, offset).map(u128::from_be_bytes);
        self.hosts = Reading::Known(Hosts::V6([host_at(8)?, host_at(24)?]));
        self.dscp = Reading::Known((word_at(header, 0)? >> 6) as u8 & 0x3f);
        let mut rest = clip(payload, usize::from(word_at(header, 4)?));
        let (mut part, mut offset) = (Part::Whole, 0);
        while STEPPED_OVER.contains(&next) {
            // An overlapping fragment could rewrite a header here, and move the ports with it.
            if part != Part::Whole {
                self.part = Reading::Known(part);
                return None;
            }
            let [following, extra_units] = bytes_at(rest, 0)?;
            let mut length = EXTENSION_UNIT;
            if next == FRAGMENT {
                let fragment = word_at(rest, 2)?;
                offset = (fragment & IPV6_OFFSET_MASK) / EXTENSION_UNIT as u16;
                part = Part::of(offset, fragment & IPV6_MORE_FRAGMENTS != 0);
                self.identification = u32::from_be_bytes(bytes_at(rest, 4)?);
            } else {
                length += usize::from(extra_units) * EXTENSION_UNIT;
            }
            (next, rest) = (following, rest.get(length..)?);
        }
        self.part = Reading::Known(part);
        self.read_transport(next, rest, offset);
        Some(())
    }

    /// `offset` is where the bytes lie in their packet, in units of eight.
    #[inline]
    fn read_transport(&mut self, protocol: u8, bytes: &'f [u8], offset: u16) {
        self.protocol = Reading::Known(protocol);
        self.clear_transport();
        if offset != 0 {
            // A fragment there overwrites the flags that the first one showed (RFC 1858).
            if protocol == TCP && usize::from(offset) == TCP_FLAGS_AT / 8 {
                self.tcp_flags = Reading::Unreadable;
            }
            return;
        }
        self.transport = bytes;
        if matches!(protocol, TCP | UDP | SCTP) {
            self.ports = Reading::of(word_at(bytes, 0).zip(word_at(bytes, 2)).map(Into::into));
        }
        let first_byte = Reading::of(bytes.first()).map(|byte| u16::from(*byte));
        match (protocol, self.ether_type) {
            (TCP, _) => self.tcp_flags = Reading::of(bytes.get(TCP_FLAGS_AT).copied()),
            (ICMP, Reading::Known(IPV4)) => self.icmp_type = first_byte,
            (ICMPV6, Reading::Known(IPV6)) => {
                self.icmp_type = first_byte.map(|it| it + ICMPV6_TYPES)
            }
            _ => {}
        }
    }

    #[inline]
    fn clear_transport(&mut self) {
        (self.ports, self.tcp_flags) = (Reading::Absent, Reading::Absent);
        self.icmp_type = Reading::Absent;
    }
}

/// The first `length` bytes, or as many as there are.
#[inline]
pub fn clip(bytes: &[u8], length: usize) -> &[u8] {
    bytes.get(..length).unwrap_or(bytes)
}
