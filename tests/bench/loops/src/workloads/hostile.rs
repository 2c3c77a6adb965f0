//! As many rules as a box takes, made to defeat the usual shortcuts of a classifier.
//!
//! No two rules have the same pair of prefix lengths, so grouping them by mask gains nothing. A
//! frame meets most rules in every field but one, and that field alternates from rule to rule, so
//! no field rules out a whole stretch of the list. Nearly all frames match no rule at all. Each has an
//! extension header, so the short path looks at it and then leaves it to the general parser.

use std::net::Ipv6Addr;

use fastrand::Rng;
use ringfence_config::{Action, MAX_RULES, PortRange, Prefix, Rule};
use ringfence_types::MacAddress;

use super::flow::{Flow, ROUTERS, TCP};

const HOSTS: [u128; 2] = [0x2001_0db8_0001 << 80, 0x2001_0db8_0002 << 80];
/// Each end's prefixes have this many lengths, from /64 on.
const LENGTHS: usize = 64;
const VLAN: u16 = 7;
/// Every rule takes all of these at one end. At the other it takes one port above them.
const COMMON_PORTS: std::ops::Range<u16> = 8192..32768;
const FLOWS: usize = 2048;
/// One flow in this many is made for a rule, so that a filter which passes everything fails.
const MATCHING: usize = 16;

fn own_port(rule: usize) -> u16 {
    COMMON_PORTS.end + 2 * rule as u16
}

/// Each drops, and what none matches is allowed.
pub fn rules() -> Vec<Rule> {
    let rule = |number: usize| {
        let prefix = |end: usize, step: usize| {
            let address = Ipv6Addr::from_bits(HOSTS[end]).into();
            Some(Prefix { address, length: (64 + step % LENGTHS) as u8 })
        };
        let mut ports =
            [PortRange { first: COMMON_PORTS.start - number as u16, last: u16::MAX }; 2];
        ports[number % 2] = PortRange { first: own_port(number), last: own_port(number) };
        Rule {
            action: Action::Drop,
            source_mac: Some(MacAddress(ROUTERS[0])),
            destination_mac: Some(MacAddress(ROUTERS[1])),
            vlan: Some(VLAN),
            source: prefix(0, number),
            destination: prefix(1, number / LENGTHS),
            protocol: Some(TCP),
            source_port: Some(ports[0]),
            destination_port: Some(ports[1]),
            ..Rule::default()
        }
    };
    (0..MAX_RULES).map(rule).collect()
}

pub fn flows() -> Vec<Flow> {
    let mut random = Rng::with_seed(5);
    let flow = |number| {
        let mut ports = [(); 2].map(|()| random.u16(COMMON_PORTS));
        if number % MATCHING == 0 {
            let rule = random.usize(..MAX_RULES);
            ports[rule % 2] = own_port(rule);
        }
        let hosts = HOSTS.map(|host| Ipv6Addr::from_bits(host | random.u128(..16)).into());
        Flow { macs: ROUTERS, vlan: Some(VLAN), hosts, protocol: TCP, ports }
    };
    (0..FLOWS).map(flow).collect()
}
