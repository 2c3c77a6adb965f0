//! Frames are built from a description, so the expected verdict needs no second parser.

use alloc::string::ToString;
use alloc::vec;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fastrand::Rng;
use ringfence_config::{PortRange, Prefix, Rule};
use ringfence_types::MacAddress;

use super::*;

const TCP: u8 = 6;
const UDP: u8 = 17;
const ICMP: u8 = 1;

#[derive(Clone, Debug)]
struct Packet {
    macs: [MacAddress; 2],
    tags: Vec<u16>,
    snap: bool,
    /// Source and destination, or none for ARP.
    hosts: Option<[IpAddr; 2]>,
    /// IPv4 options or IPv6 destination options, in units of eight bytes.
    options: u8,
    /// Offset in units of eight bytes.
    fragment: Option<u16>,
    protocol: u8,
    ports: [u16; 2],
}

impl Packet {
    fn ssh(hosts: [&str; 2]) -> Self {
        Self {
            macs: [mac(1), mac(2)],
            tags: Vec::new(),
            snap: false,
            hosts: Some(hosts.map(|host| host.parse().unwrap())),
            options: 0,
            fragment: None,
            protocol: TCP,
            ports: [40_000, 22],
        }
    }

    fn ether_type(&self) -> u16 {
        self.hosts.map_or(0x0806, |[source, _]| if source.is_ipv4() { 0x0800 } else { 0x86dd })
    }

    fn bytes(&self) -> Vec<u8> {
        let mut frame = [self.macs[1].0, self.macs[0].0].concat();
        for (id, kind) in self.tags.iter().zip([0x88a8u16, 0x8100, 0x9100].iter().cycle()) {
            frame.extend([kind.to_be_bytes(), (id | 0xa000).to_be_bytes()].concat());
        }
        if self.snap {
            frame.extend([0, 100, 0xaa, 0xaa, 3, 0, 0, 0]);
        }
        frame.extend(self.ether_type().to_be_bytes());
        match self.hosts {
            Some([IpAddr::V4(from), IpAddr::V4(to)]) => frame.extend(self.ipv4(from, to)),
            Some([IpAddr::V6(from), IpAddr::V6(to)]) => frame.extend(self.ipv6(from, to)),
            _ => {}
        }
        frame.extend(self.ports.map(u16::to_be_bytes).concat());
        frame
    }

    fn ipv4(&self, from: Ipv4Addr, to: Ipv4Addr) -> Vec<u8> {
        let [high, low] = self.fragment.map_or(0x4000, |offset| offset | 0x2000).to_be_bytes();
        let (first, total) = (0x45 + 2 * self.options, 24 + 8 * self.options);
        let fixed = [first, 0, 0, total, 0, 0, high, low, 64, self.protocol, 0, 0];
        [&fixed[..], &from.octets(), &to.octets(), &vec![1; 8 * self.options as usize]].concat()
    }

    fn ipv6(&self, from: Ipv6Addr, to: Ipv6Addr) -> Vec<u8> {
        let (mut next, mut chain) = (self.protocol, Vec::new());
        if let Some(offset) = self.fragment {
            let [high, low] = (offset << 3 | 1).to_be_bytes();
            (next, chain) = (44, vec![next, 0xff, high, low, 0, 0, 0, 0]);
        }
        if self.options > 0 {
            let padding = vec![0; 8 * self.options as usize - 2];
            (next, chain) = (60, [&[next, self.options - 1], &padding[..], &chain].concat());
        }
        let [high, low] = (chain.len() as u16 + 4).to_be_bytes();
        [&[0x60, 0, 0, 0, high, low, next, 64][..], &from.octets(), &to.octets(), &chain].concat()
    }

    fn matches(&self, rule: &Rule, ingress: u8) -> bool {
        let host = |prefix: Option<Prefix>, side: usize| {
            prefix.is_none_or(|it| self.hosts.is_some_and(|hosts| contains(it, hosts[side])))
        };
        let has_ports =
            self.hosts.is_some() && self.protocol != ICMP && self.fragment.unwrap_or(0) == 0;
        let port = |range: Option<PortRange>, side: usize| {
            range.is_none_or(|it| has_ports && (it.first..=it.last).contains(&self.ports[side]))
        };
        let tags = if rule.action == Action::Drop { self.tags.len() } else { 1 };
        rule.port.is_none_or(|it| it == PortId::Mac(mac(ingress)))
            && rule.source_mac.is_none_or(|it| it == self.macs[0])
            && rule.destination_mac.is_none_or(|it| it == self.macs[1])
            && rule.vlan.is_none_or(|it| self.tags.iter().take(tags).any(|tag| *tag == it))
            && rule.ethertype.is_none_or(|it| it == self.ether_type())
            && rule.protocol.is_none_or(|it| self.hosts.is_some() && it == self.protocol)
            && (host(rule.source, 0) && host(rule.destination, 1))
            && (port(rule.source_port, 0) && port(rule.destination_port, 1))
    }
}

fn contains(prefix: Prefix, host: IpAddr) -> bool {
    let common_bits = match (prefix.address, host) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    common_bits >= prefix.length.into()
}

fn mac(number: u8) -> MacAddress {
    MacAddress([number; 6])
}

fn compile(rules: &[Rule], default: Action) -> Filter {
    let resolve = |port| (0..4).position(|number| port == PortId::Mac(mac(number)));
    Filter::compile(rules, default, resolve).unwrap()
}

fn judge(filter: &Filter, frame: &[u8]) -> (Reason, bool) {
    let verdict = filter.judge(0, frame, frame.len());
    (verdict.reason, verdict.allow)
}

fn ssh_rule(action: Action) -> Rule {
    Rule { action, destination_port: Some(PortRange { first: 22, last: 22 }), ..Rule::default() }
}

/// Crowds round both ends of a field's range, where neighbours and overflows are.
fn edgy(random: &mut Rng) -> u128 {
    let small = random.u128(..200);
    [small, !small, random.u128(..)][random.usize(..3)]
}

fn random_packet(random: &mut Rng) -> Packet {
    let ipv4 = [(); 2].map(|()| IpAddr::V4((edgy(random) as u32).into()));
    let ipv6 = [(); 2].map(|()| IpAddr::V6(edgy(random).into()));
    Packet {
        macs: [(); 2].map(|()| mac(edgy(random) as u8)),
        tags: (0..random.usize(..5)).map(|_| edgy(random) as u16 & 0xfff).collect(),
        snap: random.u8(..8) == 0,
        hosts: [Some(ipv4), Some(ipv4), Some(ipv6), Some(ipv6), None][random.usize(..5)],
        options: random.u8(..4),
        fragment: [None, None, Some(0), Some(1), Some(0x1000)][random.usize(..5)],
        protocol: [TCP, UDP, 132, ICMP][random.usize(..4)],
        ports: [(); 2].map(|()| edgy(random) as u16),
    }
}

/// A rule that `packet` is likely to match, naming each field with a chance of `tenths` in ten.
fn rule_like(packet: &Packet, tenths: u8, random: &mut Rng) -> Rule {
    let prefixes = [0, 1].map(|side| {
        let address = packet.hosts?[side];
        let bits: u8 = if address.is_ipv4() { 32 } else { 128 };
        let spare = if random.u8(..40) == 0 { random.u8(..=bits) } else { random.u8(..4) };
        Some(Prefix { address, length: bits - spare })
    });
    let ranges = packet.ports.map(|port| PortRange {
        first: port.saturating_sub(random.u16(..3)),
        last: port.saturating_add(random.u16(..3)),
    });
    let named = [(); 10].map(|()| random.u8(..10) < tenths);
    Rule {
        action: if random.bool() { Action::Allow } else { Action::Drop },
        name: None,
        mirror: random.bool(),
        port: named[0].then(|| PortId::Mac(mac(random.u8(..4)))),
        source_mac: named[1].then_some(packet.macs[0]),
        destination_mac: named[2].then_some(packet.macs[1]),
        vlan: random.choice(packet.tags.clone()).filter(|_| named[3]),
        ethertype: named[4].then(|| packet.ether_type()),
        source: prefixes[0].filter(|_| named[5]),
        destination: prefixes[1].filter(|_| named[6]),
        protocol: named[7].then_some(packet.protocol),
        source_port: named[8].then_some(ranges[0]),
        destination_port: named[9].then_some(ranges[1]),
    }
}

fn random_case(seed: u64, count: usize, tenths: u8) -> (Rng, Vec<Packet>, Vec<Rule>) {
    let mut random = Rng::with_seed(seed);
    let packets: Vec<_> = (0..count.max(300)).map(|_| random_packet(&mut random)).collect();
    let rules = packets[..count].iter().map(|it| rule_like(it, tenths, &mut random)).collect();
    (random, packets, rules)
}

#[test]
fn verdicts_are_those_of_trying_each_rule_in_turn() {
    let small = (0..60).map(|seed| (seed * 3, 1 + seed as u8 % 7));
    let mut latest_hit = 0;
    for (seed, (count, tenths)) in (0..).zip(small.chain([(1000, 5), (4096, 7), (4096, 10)])) {
        let (mut random, packets, rules) = random_case(seed, count, tenths);
        let filter = compile(&rules, Action::Drop);
        for packet in &packets {
            let (ingress, frame) = (random.u8(..5), packet.bytes());
            let first = rules.iter().position(|rule| packet.matches(rule, ingress));
            let expected = Verdict {
                reason: first.map_or(Reason::Default, |index| Reason::Rule(index as u16)),
                allow: first.is_some_and(|index| rules[index].action == Action::Allow),
                mirror: first.is_some_and(|index| rules[index].mirror),
            };
            let verdict = filter.judge(ingress.into(), &frame, frame.len());
            assert_eq!(verdict, expected, "seed {seed}, port {ingress}: {packet:?}");
            latest_hit = latest_hit.max(first.unwrap_or(0));
        }
    }
    assert!(latest_hit > 4000, "early rules hid the late ones");
}

#[test]
fn cutting_a_frame_short_keeps_its_verdict_or_drops_it_as_unreadable() {
    let (mut kept, mut unreadable) = (0, 0);
    for seed in 0..30 {
        let (_, packets, mut rules) = random_case(seed, seed as usize, 3);
        rules.push(Rule { action: Action::Drop, vlan: Some(7), ..Rule::default() });
        let filter = compile(&rules, Action::Allow);
        for frame in packets[..60].iter().map(Packet::bytes) {
            let whole = judge(&filter, &frame);
            for length in 0..frame.len() {
                // The bytes beyond the frame's end are still there, and must not be believed.
                let verdict = filter.judge(0, &frame, length);
                assert_eq!((verdict.reason, verdict.allow), judge(&filter, &frame[..length]));
                match (verdict.reason, verdict.allow) {
                    (Reason::Unreadable, false) => unreadable += 1,
                    cut if cut == whole => kept += 1,
                    cut => panic!("seed {seed}: {whole:?} became {cut:?} at {length}"),
                }
            }
        }
    }
    assert!(kept > 1000 && unreadable > 1000);
}

#[test]
fn mangled_frames_get_a_verdict_that_ignores_bytes_beyond_the_copy() {
    let (mut random, packets, rules) = random_case(1, 200, 5);
    let filter = compile(&rules, Action::Allow);
    for packet in packets.iter().cycle().take(50_000) {
        let mut frame = packet.bytes();
        for _ in 0..3 {
            let at = random.usize(12..frame.len());
            frame[at] = [0, 43, 44, 60, 0x81, random.u8(..)][random.usize(..6)];
        }
        frame.resize_with(400, || random.u8(..64));
        assert_eq!(judge(&filter, &frame), judge(&filter, &frame[..HEADER_LEN]));
    }
}

#[test]
fn no_disguise_gets_a_frame_past_a_drop_rule() {
    let filter = compile(&[ssh_rule(Action::Drop)], Action::Allow);
    let ipv4 = Packet::ssh(["192.0.2.1", "192.0.2.2"]);
    let ipv6 = Packet::ssh(["2001:db8::1", "2001:db8::2"]);
    let patched = |packet: Packet, patches: &[(usize, u8)]| {
        let mut frame = packet.bytes();
        patches.iter().for_each(|(at, byte)| frame[*at] = *byte);
        frame
    };
    let first_fragment = Packet { fragment: Some(0), ..ipv4.clone() };
    let two_headers = Packet { options: 1, fragment: Some(0), ..ipv6.clone() };
    let seen_through = [
        ("four tags", Packet { tags: vec![0; 4], ..ipv4.clone() }.bytes()),
        ("SNAP", Packet { snap: true, tags: vec![0], ..ipv6.clone() }.bytes()),
        ("802.1H", patched(Packet { snap: true, ..ipv4.clone() }, &[(19, 0xf8)])),
        ("a first fragment", first_fragment.bytes()),
        ("long options", Packet { options: 24, ..ipv6.clone() }.bytes()),
        ("hop-by-hop", patched(two_headers.clone(), &[(20, 0)])),
        ("routing", patched(two_headers.clone(), &[(20, 43)])),
        ("atomic fragment", patched(two_headers.clone(), &[(20, 44), (54, 60), (63, 0)])),
    ];
    for (disguise, frame) in seen_through {
        assert_eq!(judge(&filter, &frame), (Reason::Rule(0), false), "{disguise}");
    }
    let unreadable = [
        ("five tags", Packet { tags: vec![0; 5], ..ipv4.clone() }.bytes()),
        ("ports beyond the copy", Packet { options: 25, ..ipv6.clone() }.bytes()),
        ("IPv4 ports in the padding", patched(first_fragment, &[(17, 20), (37, 80)])),
        ("IPv6 ports in the padding", patched(ipv6.clone(), &[(19, 0), (57, 80)])),
        ("fragmented options", patched(two_headers, &[(20, 44), (54, 60), (57, 1), (63, 0)])),
        ("IPv4 version", patched(ipv4.clone(), &[(14, 0x65)])),
        ("IPv6 version", patched(ipv6, &[(14, 0x40)])),
        ("header length", patched(ipv4, &[(14, 0x44)])),
    ];
    for (disguise, frame) in unreadable {
        assert_eq!(judge(&filter, &frame), (Reason::Unreadable, false), "{disguise}");
    }
}

#[test]
fn tunnels_are_judged_by_their_outer_headers() {
    let inner = Packet::ssh(["192.0.2.1", "192.0.2.2"]).bytes();
    let (macs, packet) = (&inner[..12], &inner[14..]);
    let drop = |rule| {
        compile(&[ssh_rule(Action::Drop), Rule { action: Action::Drop, ..rule }], Action::Allow)
    };
    let mpls_pppoe_macsec: [(u16, &[u8]); 3] = [
        (0x8847, &[0, 1, 1, 64]),
        (0x8864, &[0x11, 0, 0, 1, 0, 26, 0, 0x21]),
        (0x88e5, &[0, 0, 0, 0, 0, 1, 8, 0]),
    ];
    for (ethertype, shim) in mpls_pppoe_macsec {
        let frame = [macs, &ethertype.to_be_bytes(), shim, packet].concat();
        let filter = drop(Rule { ethertype: Some(ethertype), ..Rule::default() });
        assert_eq!(judge(&filter, &frame), (Reason::Rule(1), false), "{ethertype:#x}");
    }
    let ip_gre_esp_ah_vxlan = [
        (4, packet.to_vec()),
        (47, [&[0, 0, 8, 0], packet].concat()),
        (50, packet[20..].to_vec()),
        (51, [&[TCP, 1], &[0; 10][..], &packet[20..]].concat()),
        (UDP, [&[0, 1, 0x12, 0xb5, 0, 54, 0, 0, 8], &[0; 7][..], &inner].concat()),
    ];
    for (protocol, payload) in ip_gre_esp_ah_vxlan {
        let filter = drop(Rule { protocol: Some(protocol), ..Rule::default() });
        for (hosts, length_at) in [(["192.0.2.3", "192.0.2.4"], 17), (["::3", "::4"], 19)] {
            let mut frame = Packet { protocol, ..Packet::ssh(hosts) }.bytes();
            frame.splice(frame.len() - 4.., payload.clone());
            frame[length_at] += payload.len() as u8 - 4;
            assert_eq!(judge(&filter, &frame), (Reason::Rule(1), false), "{protocol} {hosts:?}");
        }
    }
}

#[test]
fn an_unreadable_frame_passes_if_no_rule_needs_the_field_or_nothing_is_ever_dropped() {
    let cut = &Packet::ssh(["192.0.2.1", "192.0.2.2"]).bytes()[..35];
    let udp_only = Rule { protocol: Some(UDP), ..ssh_rule(Action::Drop) };
    assert_eq!(judge(&compile(&[udp_only], Action::Allow), cut), (Reason::Default, true));
    let allow = [ssh_rule(Action::Allow)];
    assert_eq!(judge(&compile(&allow, Action::Allow), cut), (Reason::Unreadable, true));
    assert_eq!(judge(&compile(&allow, Action::Drop), cut), (Reason::Unreadable, false));
}

#[test]
fn too_many_rules_and_unknown_ports_are_refused_by_name() {
    let refusal = |rules: &[Rule]| Filter::compile(rules, Action::Allow, |_| None).err().unwrap();
    let message = refusal(&vec![Rule::default(); MAX_RULES + 1]).to_string();
    assert!(message.contains("4097 rules") && message.contains("4096"), "{message}");
    let stray = Rule { port: Some(PortId::Mac(mac(2))), ..Rule::default() };
    let message = refusal(&[Rule::default(), stray]).to_string();
    assert!(message.contains("rule 2 names port 02:02:02:02:02:02"), "{message}");
}
