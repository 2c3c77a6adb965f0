//! Rules of eight shapes, each made for a flow of its own.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fastrand::Rng;
use ringfence_config::{PortRange, Prefix, Rule};
use ringfence_types::MacAddress;

use super::flow::{Flow, TCP, UDP};

const SERVICES: [u16; 6] = [22, 25, 53, 80, 443, 5060];

/// Seeded, so that a shorter list is the start of a longer one. Every rule allows.
pub fn rules_and_flows(count: usize) -> (Vec<Rule>, Vec<Flow>) {
    let mut random = Rng::with_seed(1);
    let pairs = (0..count).map(|_| {
        let flow = random_flow(&mut random);
        (rule_for(&flow, &mut random), flow)
    });
    pairs.unzip()
}

fn random_flow(random: &mut Rng) -> Flow {
    let is_ipv6 = random.u8(..4) == 0;
    let host = |random: &mut Rng| match is_ipv6 {
        true => Ipv6Addr::from_bits(0x2001_0db8 << 96 | random.u128(..1 << 96)).into(),
        false => Ipv4Addr::from_bits(10 << 24 | random.u32(..1 << 24)).into(),
    };
    let service = SERVICES[random.usize(..SERVICES.len())];
    Flow {
        macs: [(); 2].map(|()| [2, 0, 0, random.u8(..), random.u8(..), random.u8(..)]),
        // A tagged IPv6 frame would be longer than 60 bytes.
        vlan: (!is_ipv6 && random.u8(..4) == 0).then(|| random.u16(1..4095)),
        hosts: [host(random), host(random)],
        protocol: if random.bool() { TCP } else { UDP },
        ports: [random.u16(1024..), if random.bool() { service } else { random.u16(1024..) }],
    }
}

/// One of eight shapes, from a lone MAC address to all five of a connection's fields.
fn rule_for(flow: &Flow, random: &mut Rng) -> Rule {
    let [source, destination] = flow.hosts.map(|host| Some(prefix_of(host, random)));
    let [source_mac, destination_mac] = flow.macs.map(|mac| Some(MacAddress(mac)));
    let [from, to] = flow.ports;
    let source_port = Some(PortRange { first: from, last: from.saturating_add(20) });
    let destination_port = Some(PortRange { first: to, last: to });
    let (vlan, protocol, any) = (flow.vlan, Some(flow.protocol), Rule::default());
    match random.u8(..8) {
        0 => Rule { source_mac, ..any },
        1 => Rule { destination_mac, vlan, ..any },
        2 => Rule { source, ..any },
        3 => Rule { destination, protocol, destination_port, ..any },
        4 => Rule { source, destination, vlan, ..any },
        5 => Rule { protocol, source_port, ethertype: Some(flow.ether_type()), ..any },
        6 if vlan.is_some() => Rule { vlan, destination_port, ..any },
        _ => Rule { source, destination, protocol, source_port, destination_port, ..any },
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
