//! Varied filter rules, each with a frame that it matches.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fastrand::Rng;
use ringfence_config::{PortRange, Prefix, Rule};
use ringfence_types::MacAddress;

use crate::traffic::{HEADER_LEN, Header};

const TCP: u8 = 6;
const UDP: u8 = 17;
const SERVICES: [u16; 6] = [22, 25, 53, 80, 443, 5060];

/// Seeded, so that a shorter list is the start of a longer one. Every rule allows, so that every
/// frame comes out to be verified; the action makes no difference to the search.
pub fn varied(count: usize) -> (Vec<Rule>, Vec<Header>) {
    let mut random = Rng::with_seed(1);
    let flows = (0..count).map(|_| {
        let flow = Flow::new(&mut random);
        (flow.rule(&mut random), flow.header())
    });
    flows.unzip()
}

struct Flow {
    macs: [[u8; 6]; 2],
    vlan: Option<u16>,
    hosts: [IpAddr; 2],
    protocol: u8,
    ports: [u16; 2],
}

impl Flow {
    fn new(random: &mut Rng) -> Self {
        let is_ipv6 = random.u8(..4) == 0;
        let host = |random: &mut Rng| match is_ipv6 {
            true => Ipv6Addr::from_bits(0x2001_0db8 << 96 | random.u128(..1 << 96)).into(),
            false => Ipv4Addr::from_bits(10 << 24 | random.u32(..1 << 24)).into(),
        };
        let service = SERVICES[random.usize(..SERVICES.len())];
        Self {
            macs: [(); 2].map(|()| [2, 0, 0, random.u8(..), random.u8(..), random.u8(..)]),
            // A tagged IPv6 frame would be longer than 60 bytes.
            vlan: (!is_ipv6 && random.u8(..4) == 0).then(|| random.u16(1..4095)),
            hosts: [host(random), host(random)],
            protocol: if random.bool() { TCP } else { UDP },
            ports: [random.u16(1024..), if random.bool() { service } else { random.u16(1024..) }],
        }
    }

    /// One of eight shapes, from a lone MAC address to all five of a connection's fields.
    fn rule(&self, random: &mut Rng) -> Rule {
        let [source, destination] = self.hosts.map(|host| Some(prefix_of(host, random)));
        let [source_mac, destination_mac] = self.macs.map(|mac| Some(MacAddress(mac)));
        let [from, to] = self.ports;
        let source_port = Some(PortRange { first: from, last: from.saturating_add(20) });
        let destination_port = Some(PortRange { first: to, last: to });
        let (vlan, protocol, any) = (self.vlan, Some(self.protocol), Rule::default());
        match random.u8(..8) {
            0 => Rule { source_mac, ..any },
            1 => Rule { destination_mac, vlan, ..any },
            2 => Rule { source, ..any },
            3 => Rule { destination, protocol, destination_port, ..any },
            4 => Rule { source, destination, vlan, ..any },
            5 => Rule { protocol, source_port, ethertype: Some(self.ether_type()), ..any },
            6 if vlan.is_some() => Rule { vlan, destination_port, ..any },
            _ => Rule { source, destination, protocol, source_port, destination_port, ..any },
        }
    }

    fn ether_type(&self) -> u16 {
        if self.hosts[0].is_ipv4() { 0x0800 } else { 0x86dd }
    }

    fn header(&self) -> Header {
        let mut bytes = [self.macs[1], self.macs[0]].concat();
        let tag = self.vlan.into_iter().flat_map(|id| [0x8100, id]);
        bytes.extend(tag.chain([self.ether_type()]).flat_map(u16::to_be_bytes));
        match self.hosts[0] {
            IpAddr::V4(_) => bytes.extend([0x45, 0, 0, 40, 0, 0, 0, 0, 64, self.protocol, 0, 0]),
            IpAddr::V6(_) => bytes.extend([0x60, 0, 0, 0, 0, 6, self.protocol, 64]),
        }
        for host in self.hosts {
            match host {
                IpAddr::V4(address) => bytes.extend(address.octets()),
                IpAddr::V6(address) => bytes.extend(address.octets()),
            }
        }
        bytes.extend(self.ports.into_iter().flat_map(u16::to_be_bytes));
        std::array::from_fn::<_, HEADER_LEN, _>(|at| bytes.get(at).copied().unwrap_or(0))
    }
}

fn prefix_of(host: IpAddr, random: &mut Rng) -> Prefix {
    match host {
        IpAddr::V4(address) => {
            let length = random.u8(20..=32);
            let network = address.to_bits() & u32::MAX << (32 - length);
            Prefix { address: Ipv4Addr::from_bits(network).into(), length }
        }
        IpAddr::V6(address) => {
            let length = random.u8(48..=128);
            let network = address.to_bits() & u128::MAX << (128 - length);
            Prefix { address: Ipv6Addr::from_bits(network).into(), length }
        }
    }
}
