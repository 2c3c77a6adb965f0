//! Random frames and rules, and the plainest way to say which rule a frame meets.
//!
//! A condition is its text in a file together with a function that says the same.

use std::net::IpAddr;
use std::rc::Rc;

use fastrand::Rng;

use crate::packet::{Fragment, Packet, TCP, UDP};

type Test = Box<dyn Fn(&Packet, usize) -> bool>;
type Network = (IpAddr, u32);

pub struct Rule {
    pub drops: bool,
    pub mirrors: bool,
    /// Each key, with the items of its list.
    conditions: Vec<(&'static str, Vec<(String, Test)>)>,
}

pub struct Case {
    pub packets: Vec<Packet>,
    pub rules: Vec<Rule>,
    pub drops_by_default: bool,
    sets: Vec<Rc<Vec<Network>>>,
}

/// Crowds round both ends of a field's range, where neighbours and overflows are.
fn edgy(random: &mut Rng) -> u128 {
    let small = random.u128(..40) << [0, 0, 32, 64, 96][random.usize(..5)];
    [small, !small, random.u128(..)][random.usize(..3)]
}

/// Most are such as the short path takes.
fn packet(random: &mut Rng) -> Packet {
    let ipv4 = [(); 2].map(|()| IpAddr::V4((edgy(random) as u32).into()));
    let ipv6 = [(); 2].map(|()| IpAddr::V6(edgy(random).into()));
    let mac = |random: &mut Rng| *edgy(random).to_le_bytes().first_chunk().unwrap();
    let tags = [0, 0, 0, 0, 1, 1, 2, 3, 4][random.usize(..9)];
    let fragment = [Fragment::First, Fragment::Later(2), Fragment::Later(0x1fff)]
        .get(random.usize(..20))
        .copied();
    Packet {
        macs: [mac(random), mac(random)],
        tags: (0..tags).map(|_| edgy(random) as u16 & 0xfff).collect(),
        hosts: (random.u8(..20) > 0).then_some(if random.u8(..3) == 0 { ipv6 } else { ipv4 }),
        dscp: edgy(random) as u8 & 63,
        has_options: random.u8(..12) == 0,
        fragment: fragment.unwrap_or(Fragment::No),
        identification: random.u16(..),
        protocol: [TCP, TCP, TCP, UDP, UDP, 132, 1, 58, 47][random.usize(..9)],
        ports: [(); 2].map(|()| edgy(random) as u16),
        numbers: [random.u32(..), random.u32(..)],
        flags: random.u8(..),
        quoted: None,
    }
}

/// As a number whose top bit is the address's first.
fn aligned(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn network_of(host: IpAddr, random: &mut Rng) -> Network {
    let bits = if host.is_ipv4() { 32 } else { 128 };
    let length = bits - if random.u8(..30) == 0 { random.u32(..=bits) } else { random.u32(..4) };
    let start = aligned(host) & !u128::MAX.unbounded_shr(length);
    (
        if host.is_ipv4() {
            IpAddr::V4(((start >> 96) as u32).into())
        } else {
            IpAddr::V6(start.into())
        },
        length,
    )
}

fn contains((network, length): Network, host: IpAddr) -> bool {
    network.is_ipv4() == host.is_ipv4()
        && (aligned(network) ^ aligned(host)).leading_zeros() >= length
}

fn carries(packet: &Packet, protocols: &[u8]) -> bool {
    let is_later = matches!(packet.fragment, Fragment::Later(_));
    packet.hosts.is_some() && !is_later && protocols.contains(&packet.protocol)
}

fn icmp_type(packet: &Packet) -> Option<u16> {
    carries(packet, &[if packet.is_ipv6() { 58 } else { 1 }]).then_some(packet.ports[0] >> 8)
}

const KEYS: [&str; 14] = [
    "port",
    "source_mac",
    "destination_mac",
    "vlan",
    "ethertype",
    "source",
    "destination",
    "dscp",
    "fragment",
    "protocol",
    "source_port",
    "destination_port",
    "tcp_flags",
    "icmp_type",
];

impl Case {
    /// Each rule is made for one packet, and names each key with a chance of `tenths` in ten. Only
    /// the first `keys` are used, so that the short path stops at every depth in some case.
    pub fn new(random: &mut Rng, rules: usize, tenths: u8, keys: usize) -> Self {
        let packets: Vec<_> = (0..rules.max(400)).map(|_| packet(random)).collect();
        let mut set = || {
            let hosts = packets.iter().filter_map(|it| it.hosts).flatten();
            let hosts: Vec<_> = hosts.filter(|_| random.u8(..12) == 0).collect();
            let chosen = hosts.into_iter().map(|host| network_of(host, random));
            Rc::new(chosen.filter(|(_, length)| *length > 8).collect())
        };
        let sets = vec![set(), set(), set()];
        let mut case = Self { packets, rules: Vec::new(), drops_by_default: random.bool(), sets };
        for index in 0..rules {
            let (drops, mirrors) = (random.bool(), random.bool());
            let mut conditions = Vec::new();
            for key in KEYS[..keys].iter().copied() {
                let own = (random.u8(..10) < tenths).then(|| case.item(key, index, drops, random));
                if let Some(Some(own)) = own {
                    let more = if rules < 2000 && random.u8(..3) == 0 { 3 } else { 0 };
                    let others = (0..more)
                        .filter_map(|_| case.item(key, random.usize(..400), drops, random));
                    conditions.push((key, [own].into_iter().chain(others).collect()));
                }
            }
            case.rules.push(Rule { drops, mirrors, conditions });
        }
        case
    }

    /// An item that the packet with this index is likely to match, if it has the field.
    fn item(
        &self,
        key: &str,
        index: usize,
        drops: bool,
        random: &mut Rng,
    ) -> Option<(String, Test)> {
        let (model, side) =
            (self.packets[index].clone(), usize::from(key.starts_with("destination")));
        let is_ip = |it: &Packet| it.hosts.is_some();
        let (text, test): (String, Test) = match key {
            "port" => {
                let port = random.usize(..3);
                (format!("01:00.{port}"), Box::new(move |_, ingress| ingress == port))
            }
            "source_mac" | "destination_mac" => {
                let mac = model.macs[side];
                (
                    mac.map(|byte| format!("{byte:02x}")).join(":"),
                    Box::new(move |it, _| it.macs[side] == mac),
                )
            }
            "vlan" => {
                let (id, seen) = (*random.choice(&model.tags)?, if drops { 4 } else { 1 });
                let ids = id..=(id + random.u16(..2)).min(4095);
                let text = format!("{id}-{}", ids.end());
                (
                    text,
                    Box::new(move |it, _| it.tags.iter().take(seen).any(|tag| ids.contains(tag))),
                )
            }
            "ethertype" => (
                model.ether_type().to_string(),
                Box::new(move |it, _| it.ether_type() == model.ether_type()),
            ),
            "source" | "destination" => {
                let (own, set) = (network_of(model.hosts?[side], random), random.usize(..12));
                let (text, networks) = match self.sets.get(set) {
                    Some(networks) => (format!("@set{set}"), networks.clone()),
                    None => (format!("{}/{}", own.0, own.1), Rc::new(vec![own])),
                };
                let holds = move |host| networks.iter().any(|network| contains(*network, host));
                (text, Box::new(move |it, _| it.hosts.is_some_and(|hosts| holds(hosts[side]))))
            }
            _ if !is_ip(&model) => return None,
            "dscp" => {
                (model.dscp.to_string(), Box::new(move |it, _| is_ip(it) && it.dscp == model.dscp))
            }
            "fragment" => {
                let word = |it: &Packet| match it.fragment {
                    Fragment::No => "none",
                    Fragment::First => "first",
                    Fragment::Later(_) => "later",
                };
                let own =
                    if word(&model) != "none" && random.bool() { "any" } else { word(&model) };
                let agrees = move |word| word == own || (own == "any" && word != "none");
                (own.into(), Box::new(move |it, _| is_ip(it) && agrees(word(it))))
            }
            "protocol" => (
                model.protocol.to_string(),
                Box::new(move |it, _| is_ip(it) && it.protocol == model.protocol),
            ),
            "source_port" | "destination_port" if carries(&model, &[TCP, UDP, 132]) => {
                let port = model.ports[side];
                let ports =
                    port.saturating_sub(random.u16(..3))..=port.saturating_add(random.u16(..3));
                let text = format!("{}-{}", ports.start(), ports.end());
                (
                    text,
                    Box::new(move |it, _| {
                        carries(it, &[TCP, UDP, 132]) && ports.contains(&it.ports[side])
                    }),
                )
            }
            "tcp_flags" if carries(&model, &[TCP]) => {
                let mask = random.u8(..) | 1 << random.u8(..8);
                let names = ["fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"]
                    .into_iter()
                    .enumerate();
                let named = names.filter(|(bit, _)| mask >> bit & 1 != 0);
                let words = named.map(|(bit, name)| {
                    format!("{}{name}", ["!", ""][usize::from(model.flags >> bit & 1)])
                });
                let text = words.collect::<Vec<_>>().join(",");
                (
                    text,
                    Box::new(move |it, _| {
                        carries(it, &[TCP]) && (it.flags ^ model.flags) & mask == 0
                    }),
                )
            }
            "icmp_type" => match icmp_type(&model)? {
                0 if !model.is_ipv6() => {
                    let is_reply =
                        |it: &Packet| icmp_type(it) == Some(if it.is_ipv6() { 129 } else { 0 });
                    ("echo-reply".into(), Box::new(move |it, _| is_reply(it)))
                }
                kind => (kind.to_string(), Box::new(move |it, _| icmp_type(it) == Some(kind))),
            },
            _ => return None,
        };
        Some((format!("'{text}'"), test))
    }

    pub fn file(&self) -> String {
        let action = |drops| if drops { "drop" } else { "allow" };
        let mut file =
            format!("default_action='{}'\nmirror.port='02:00.0'\n", action(self.drops_by_default));
        for (index, set) in self.sets.iter().enumerate() {
            let entries: Vec<_> =
                set.iter().map(|(address, length)| format!("'{address}/{length}'")).collect();
            file += &format!("[[set]]\nname='set{index}'\nentries=[{}]\n", entries.join(","));
        }
        for rule in &self.rules {
            file +=
                &format!("[[rule]]\naction='{}'\nmirror={}\n", action(rule.drops), rule.mirrors);
            for (key, items) in &rule.conditions {
                let items: Vec<_> = items.iter().map(|(text, _)| text.as_str()).collect();
                file += &format!("{key}=[{}]\n", items.join(","));
            }
        }
        file
    }

    pub fn first_match(&self, packet: &Packet, ingress: usize) -> Option<usize> {
        self.rules.iter().position(|rule| {
            rule.conditions
                .iter()
                .all(|(_, items)| items.iter().any(|(_, test)| test(packet, ingress)))
        })
    }
}
