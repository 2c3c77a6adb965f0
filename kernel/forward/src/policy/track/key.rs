//! What tells one connection from another. Both directions have the same key.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ringfence_tables::KEY_WORDS;

use crate::policy::fields::Hosts;

/// The ports of a protocol that has none.
pub const NO_PORTS: [u16; 2] = [u16::MAX; 2];

/// The first word holds the ports, then these.
const VLAN_SHIFT: u32 = 32;
const PROTOCOL_SHIFT: u32 = 48;
const IS_IPV6: u64 = 1 << 56;
/// Two hosts may send each other pings or fragments with one identifier, and these are kept apart.
const STARTS_AT_HIGH: u64 = 1 << 57;
const IS_OF_FRAGMENTS: u64 = 1 << 58;

/// The words of an IPv4 key.
pub const IPV4_WORDS: usize = 2;

/// The lower end, by address and then port, comes first.
#[derive(Clone, Copy, Default)]
pub struct FlowKey {
    pub words: [u64; KEY_WORDS],
    /// Whether the frame that it was made from comes from the higher end.
    pub is_from_high: bool,
}

impl FlowKey {
    /// An untagged frame has the `vlan` 0, as one with only a priority does.
    #[inline(always)]
    pub fn new(hosts: Hosts, ports: [u16; 2], protocol: u8, vlan: u16) -> Self {
        let ports = u32::from(ports[0]) << 16 | u32::from(ports[1]);
        let first = |is_from_high: bool| {
            let ports =
                core::hint::select_unpredictable(is_from_high, ports.rotate_left(16), ports);
            u64::from(protocol) << PROTOCOL_SHIFT | u64::from(vlan) << VLAN_SHIFT | u64::from(ports)
        };
        match hosts {
            Hosts::V4([source, destination]) => {
                let both = u64::from(source) << 32 | u64::from(destination);
                let swapped = both.rotate_left(32);
                let is_from_high = (u128::from(both) << 64 | u128::from(ports))
                    > (u128::from(swapped) << 64 | u128::from(ports.rotate_left(16)));
                Self { words: [first(is_from_high), both.min(swapped), 0, 0, 0], is_from_high }
            }
            Hosts::V6([source, destination]) => {
                let is_from_high = (source, ports) > (destination, ports.rotate_left(16));
                let (low, high) = (source.min(destination), source.max(destination));
                let [a, b, c, d] = [low >> 64, low, high >> 64, high].map(|half| half as u64);
                Self { words: [first(is_from_high) | IS_IPV6, a, b, c, d], is_from_high }
            }
        }
    }

    pub fn of_ping(hosts: Hosts, identifier: u16, protocol: u8, vlan: u16, is_reply: bool) -> Self {
        let mut key = Self::new(hosts, [identifier; 2], protocol, vlan);
        key.words[0] |= if key.is_from_high != is_reply { STARTS_AT_HIGH } else { 0 };
        key
    }

    /// The key that the fragments of one packet share.
    pub fn of_fragments(hosts: Hosts, identification: u32, protocol: u8, vlan: u16) -> Self {
        let ports = [(identification >> 16) as u16, identification as u16];
        let mut key = Self::new(hosts, ports, protocol, vlan);
        key.words[0] |= IS_OF_FRAGMENTS | if key.is_from_high { STARTS_AT_HIGH } else { 0 };
        key
    }

    pub fn from_words(words: [u64; KEY_WORDS]) -> Self {
        Self { words, is_from_high: false }
    }

    /// The words that count.
    pub fn used(&self) -> &[u64] {
        if self.words[0] & IS_IPV6 != 0 { &self.words } else { &self.words[..IPV4_WORDS] }
    }

    pub fn protocol(&self) -> u8 {
        (self.words[0] >> PROTOCOL_SHIFT) as u8
    }

    pub fn vlan(&self) -> u16 {
        (self.words[0] >> VLAN_SHIFT) as u16
    }

    /// The lower, then the higher.
    pub fn ends(&self) -> [SocketAddr; 2] {
        let ipv6 =
            |high: u64, low: u64| Ipv6Addr::from_bits(u128::from(high) << 64 | u128::from(low));
        let hosts: [IpAddr; 2] = match *self.used() {
            [_, a, b, c, d] => [ipv6(a, b).into(), ipv6(c, d).into()],
            _ => {
                [self.words[1] >> 32, self.words[1]].map(|it| Ipv4Addr::from_bits(it as u32).into())
            }
        };
        let ports = [self.words[0] >> 16, self.words[0]];
        [0, 1].map(|end| SocketAddr::new(hosts[end], ports[end] as u16))
    }
}
