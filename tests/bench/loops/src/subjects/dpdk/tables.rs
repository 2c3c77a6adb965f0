//! Rules and prefixes as the shim takes them.

use std::net::IpAddr;

use ringfence_config::{Action, Prefix, Rule};

use crate::workloads::PORTS;
use crate::workloads::flow::{IPV4, IPV6};

/// Where a field starts in the key of `acl.c`, in bytes, and how long that key is.
const PORT: usize = 0;
const VLAN: usize = 2;
const MACS: [usize; 2] = [10, 4];
const HOSTS: [usize; 2] = [16, 32];
const KEY_LEN: usize = 48;

/// `struct rule` in `acl.c`.
#[repr(C)]
pub struct AclRule {
    words: [[u32; 2]; KEY_LEN / 4],
    ports: [[u16; 2]; 2],
    protocol: [u8; 2],
    families: [bool; 2],
    allows: bool,
}

impl From<&Rule> for AclRule {
    fn from(rule: &Rule) -> Self {
        let mut values_and_masks = [[0; KEY_LEN]; 2];
        let mut require = |at: usize, bytes: &[u8], bits: usize| {
            let [values, masks] = &mut values_and_masks;
            values[at..][..bytes.len()].copy_from_slice(bytes);
            (0..bits).for_each(|bit| masks[at + bit / 8] |= 0x80 >> (bit % 8));
        };
        if let Some(port) = PORTS.iter().position(|port| rule.port == Some(*port)) {
            require(PORT, &(port as u16).to_be_bytes(), 16);
        }
        rule.vlan.inspect(|vlan| require(VLAN, &vlan.to_be_bytes(), 16));
        for (at, mac) in MACS.into_iter().zip([rule.source_mac, rule.destination_mac]) {
            mac.inspect(|mac| require(at, &mac.0, 48));
        }
        let mut families = [IPV4, IPV6].map(|family| rule.ethertype.is_none_or(|it| it == family));
        for (at, prefix) in HOSTS.into_iter().zip([rule.source, rule.destination]) {
            let Some(Prefix { address, length }) = prefix else { continue };
            match address {
                IpAddr::V4(address) => require(at, &address.octets(), length.into()),
                IpAddr::V6(address) => require(at, &address.octets(), length.into()),
            }
            families[usize::from(address.is_ipv4())] = false;
        }
        let word = |word| values_and_masks.map(|it| u32::from_be_bytes(it.as_chunks().0[word]));
        Self {
            words: std::array::from_fn(word),
            ports: [rule.source_port, rule.destination_port]
                .map(|range| range.map_or([0, u16::MAX], |it| [it.first, it.last])),
            protocol: rule.protocol.map_or([0, 0], |protocol| [protocol, u8::MAX]),
            families,
            allows: rule.action == Action::Allow,
        }
    }
}

/// `struct prefix` in `fib.c`.
#[repr(C)]
pub struct FibPrefix {
    address: u32,
    length: u8,
}

impl From<(u32, u8)> for FibPrefix {
    fn from((address, length): (u32, u8)) -> Self {
        Self { address, length }
    }
}
