//! A firewall without state in front of a small site, and the traffic that it sees.
//!
//! Port 0 faces the Internet. Behind port 1 are servers, some on a VLAN and some with IPv6 too, a
//! management VLAN, and clients.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fastrand::Rng;
use ringfence_config::{Action, PortRange, Prefix, Rule};

use super::PORTS;
use super::flow::{Flow, ICMP, ICMPV6, ROUTERS, TCP, UDP, contains, parse_prefix};

const SERVERS: &str = "198.51.100.0/24";
const SERVERS_V6: &str = "2001:db8:1::/48";
const CLIENTS: &str = "192.0.2.0/24";
const TAGGED_SERVERS: (&str, u16) = ("203.0.113.0/25", 20);
const MANAGEMENT: (&str, u16) = ("203.0.113.128/25", 99);
const SITE: [&str; 5] = [SERVERS, SERVERS_V6, CLIENTS, TAGGED_SERVERS.0, MANAGEMENT.0];
const BOGONS: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
    192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 ::/8 fc00::/7 ff00::/8";
const ARP: u16 = 0x0806;

/// A protocol, and its first and last port.
type Service = (u8, u16, u16);
const WEB: &[Service] = &[(TCP, 80, 80), (TCP, 443, 443), (UDP, 443, 443)];
const MAIL: &[Service] = &[(TCP, 25, 25), (TCP, 465, 465), (TCP, 587, 587), (TCP, 993, 993)];
const NAMES: &[Service] = &[(UDP, 53, 53), (TCP, 53, 53), (UDP, 123, 123)];
const VPN: &[Service] = &[(UDP, 500, 500), (UDP, 4500, 4500), (UDP, 51820, 51820)];
const VOICE: &[Service] = &[(UDP, 5060, 5060), (TCP, 5060, 5061), (UDP, 10000, 20000)];
/// Open to one partner's network only.
const DATABASE: &[Service] = &[(TCP, 5432, 5432), (TCP, 8000, 8099)];
const ROLES: [&[Service]; 11] = [WEB, MAIL, WEB, NAMES, WEB, DATABASE, WEB, VPN, WEB, VOICE, WEB];
const ADMINISTRATION: &[Service] =
    &[(TCP, 22, 22), (TCP, 443, 443), (TCP, 3389, 3389), (UDP, 161, 161)];
const KEPT_INSIDE: &[Service] = &[(TCP, 25, 25), (TCP, 135, 139), (TCP, 445, 445)];

const HOSTS: u8 = 60;
const BLOCKED_NETWORKS: usize = 24;
const ADMINISTRATORS: usize = 4;
const FLOWS_PER_PORT: usize = 2048;

fn prefix(text: &str) -> Option<Prefix> {
    Some(parse_prefix(text).expect("the site's prefixes are well formed"))
}

fn serving(rule: &Rule, services: &[Service]) -> Vec<Rule> {
    let for_service = |&(protocol, first, last): &Service| Rule {
        protocol: Some(protocol),
        destination_port: Some(PortRange { first, last }),
        ..rule.clone()
    };
    services.iter().map(for_service).collect()
}

/// What none of them matches is dropped.
pub fn rules() -> Vec<Rule> {
    let mut random = Rng::with_seed(3);
    let mut network = || {
        let address = Ipv4Addr::from_bits(random.u32(11 << 16..100 << 16) << 8).into();
        Some(Prefix { address, length: 24 })
    };
    let on = |port: usize, action| Rule { action, port: Some(PORTS[port]), ..Rule::default() };
    let inbound = || on(0, Action::Allow);
    let mut rules = vec![Rule { ethertype: Some(ARP), ..Rule::default() }];

    let spoofed = BOGONS.split(' ').chain(SITE).map(prefix);
    let refused = spoofed.chain((0..BLOCKED_NETWORKS).map(|_| network()));
    rules.extend(refused.map(|source| Rule { source, ..on(0, Action::Drop) }));
    for _ in 0..ADMINISTRATORS {
        let (destination, vlan) = (prefix(MANAGEMENT.0), Some(MANAGEMENT.1));
        let rule = Rule { source: network(), destination, vlan, ..inbound() };
        rules.extend(serving(&rule, ADMINISTRATION));
    }
    rules.push(Rule { vlan: Some(MANAGEMENT.1), ..on(0, Action::Drop) });

    for (host, role) in (10..10 + HOSTS).zip(ROLES.into_iter().cycle()) {
        let vlan = (host % 4 == 0).then_some(TAGGED_SERVERS.1);
        let address = if vlan.is_some() { [203, 0, 113, host] } else { [198, 51, 100, host] };
        let destination = Some(Prefix { address: address.into(), length: 32 });
        let source = (role == DATABASE).then(&mut network).flatten();
        rules.extend(serving(&Rule { source, destination, vlan, ..inbound() }, role));
        if host % 3 == 0 && source.is_none() {
            let destination = prefix(&format!("2001:db8:1::{host}/128"));
            rules.extend(serving(&Rule { destination, ..inbound() }, role));
        }
    }
    for (network, protocol) in [(SERVERS, ICMP), (TAGGED_SERVERS.0, ICMP), (SERVERS_V6, ICMPV6)] {
        rules.push(Rule { destination: prefix(network), protocol: Some(protocol), ..inbound() });
    }
    let ephemeral = Some(PortRange { first: 32768, last: 65535 });
    let asked =
        serving(&Rule { destination: prefix(CLIENTS), ..inbound() }, &[WEB, NAMES].concat());
    let answer =
        |it: Rule| Rule { source_port: it.destination_port, destination_port: ephemeral, ..it };
    rules.extend(asked.into_iter().map(answer));

    rules.extend(serving(&Rule { source: prefix(CLIENTS), ..on(1, Action::Drop) }, KEPT_INSIDE));
    rules.extend(SITE.map(|network| Rule { source: prefix(network), ..on(1, Action::Allow) }));
    rules
}

/// The flows that arrive on each port. Of those from outside, a tenth are scans and a twentieth
/// are made for a rule that drops. Those from inside answer the rest, but for a twentieth.
pub fn flows(rules: &[Rule]) -> [Vec<Flow>; 2] {
    let random = &mut Rng::with_seed(4);
    let those = |port: usize, action| -> Vec<&Rule> {
        rules.iter().filter(|it| it.port == Some(PORTS[port]) && it.action == action).collect()
    };
    let (allowed, refused) = (those(0, Action::Allow), [0, 1].map(|it| those(it, Action::Drop)));
    let one_of =
        |rules: &[&Rule], random: &mut Rng| flow_for(rules[random.usize(..rules.len())], random);
    let pair = |_| {
        let wanted = one_of(&allowed, random);
        let inbound = match random.u8(..20) {
            0 => one_of(&refused[0], random),
            1 | 2 => flow_for(&Rule::default(), random),
            _ => wanted,
        };
        (inbound, if random.u8(..20) == 0 { one_of(&refused[1], random) } else { wanted.reply() })
    };
    <(Vec<_>, Vec<_>)>::into((0..FLOWS_PER_PORT).map(pair).unzip())
}

/// A flow that matches `rule`, and is random where the rule leaves it free.
fn flow_for(rule: &Rule, random: &mut Rng) -> Flow {
    let is_ipv6 = rule.source.or(rule.destination).is_some_and(|it| it.address.is_ipv6());
    let anywhere = prefix(if is_ipv6 { "2000::/3" } else { "0.0.0.0/0" });
    let inside = match rule.vlan {
        _ if rule.port == Some(PORTS[1]) => anywhere,
        Some(_) => prefix(MANAGEMENT.0),
        None => prefix(if is_ipv6 { SERVERS_V6 } else { SERVERS }),
    };
    let hosts = [rule.source.or(anywhere), rule.destination.or(inside)]
        .map(|prefix| host_in(prefix.expect("each end has a fallback"), random));
    let ports = [rule.source_port, rule.destination_port]
        .map(|range| random.u16(range.map_or(1024..=u16::MAX, |it| it.first..=it.last)));
    let is_on = |network| prefix(network).is_some_and(|it| contains(it, hosts[1]));
    let vlan = [TAGGED_SERVERS, MANAGEMENT].into_iter().find(|it| is_on(it.0)).map(|it| it.1);
    let protocol = rule.protocol.unwrap_or(if random.u8(..4) == 0 { UDP } else { TCP });
    Flow { macs: ROUTERS, vlan, hosts, protocol, ports }
}

fn host_in(prefix: Prefix, random: &mut Rng) -> IpAddr {
    let length = prefix.length.into();
    match prefix.address {
        IpAddr::V4(it) => (it | Ipv4Addr::from_bits(random.u32(..).unbounded_shr(length))).into(),
        IpAddr::V6(it) => (it | Ipv6Addr::from_bits(random.u128(..).unbounded_shr(length))).into(),
    }
}
