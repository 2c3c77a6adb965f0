//! Rules that keep no state.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ringfence_lab::Cable;
use ringfence_tests::frames;

use crate::linux::Ruleset;
use crate::packets::{self, Packet, tagged};
use crate::{Step, Trial, compare};

/// A rule's keys, and the same for nftables, where `;` parts the rules that it takes.
type Pair = (&'static str, &'static str);

/// What `WHOLE` stands for, in a rule each. nftables would read a later fragment's data as a header.
const NOT_LATER: [&str; 3] =
    ["ip frag-off & 0x1fff == 0", "meta protocol ip6 exthdr frag missing", "frag frag-off 0"];

const ON_CAPTURES: &[Pair] = &[
    ("vlan = [19, 2001]", "vlan id { 19, 2001 }"),
    ("destination_port = [2049, 4789]", "PORTS th dport { 2049, 4789 }"),
    ("source_port = '32894-45149'", "PORTS th sport 32894-45149"),
    ("protocol = 'udp'\ndestination_port = '67-137'", "udp dport 67-137"),
    ("source = '192.168.202.0/23'", "ip saddr 192.168.202.0/23"),
    ("fragment = 'later'", "ip frag-off & 0x1fff != 0; frag frag-off != 0"),
    ("icmp_type = 'echo-request'", "icmp type echo-request; icmpv6 type echo-request"),
    ("icmp_type = 'mld2-listener-report'", "icmpv6 type mld2-listener-report"),
    ("tcp_flags = 'psh,ack'", "tcp flags & (psh | ack) == psh | ack"),
    ("destination = ['224.0.0.0/4', 'ff02::/16']", "ip daddr 224.0.0.0/4; ip6 daddr ff02::/16"),
    ("source = '@seen'", "ip saddr @seen4; ip6 saddr @seen6"),
    ("protocol = ['icmp', 'igmp', 'icmpv6']", "meta l4proto { 1, 2, 58 }"),
    ("ethertype = ['arp', 'eapol', 'lacp']", "meta protocol { 0x0806, 0x888e, 0x8809 }"),
    ("destination_mac = '01:80:c2:00:00:00'", "ether daddr 01:80:c2:00:00:00"),
    ("source_mac = '00:04:23:57:a5:7a'", "ether saddr 00:04:23:57:a5:7a"),
    ("dscp = 0", "ip dscp 0; ip6 dscp 0"),
];
const SEEN: [&str; 4] = ["10.118.213.212/32", "169.254.0.0/16", "192.168.1.0/24", "fe80::/10"];

const ON_RANDOM_PACKETS: &[Pair] = &[
    (
        "port = '01:00.1'\nprotocol = 'tcp'\ndestination_port = [22, '80-82']",
        "iif eth1 tcp dport { 22, 80-82 }",
    ),
    ("tcp_flags = 'syn,!ack'", "WHOLE tcp flags & (syn | ack) == syn"),
    (
        "tcp_flags = ['fin,urg', 'rst']",
        "WHOLE tcp flags & (fin | urg) == fin | urg; WHOLE tcp flags & rst == rst",
    ),
    ("icmp_type = 'echo-request'", "icmp type echo-request; icmpv6 type echo-request"),
    ("protocol = 'icmpv6'\nicmp_type = [1, 2]", "icmpv6 type { 1, 2 }"),
    ("icmp_type = 'time-exceeded'", "icmp type time-exceeded; icmpv6 type time-exceeded"),
    ("vlan = 7\ndscp = ['ef', 10]", "vlan id 7 ip dscp { ef, 10 }; vlan id 7 ip6 dscp { ef, 10 }"),
    (
        "source = '@listed'\ndestination = '@listed'",
        "ip saddr @listed4 ip daddr @listed4; ip6 saddr @listed6 ip6 daddr @listed6",
    ),
    ("fragment = 'first'", "ip frag-off & 0x3fff == 0x2000; frag frag-off 0 frag more-fragments 1"),
    ("source_port = '53-80'\ndestination_port = 443", "PORTS th sport 53-80 th dport 443"),
    (
        "protocol = 'udp'\nfragment = 'later'",
        "meta l4proto udp ip frag-off & 0x1fff != 0; meta l4proto udp frag frag-off != 0",
    ),
    ("protocol = ['gre', 'esp']", "meta l4proto { 47, 50 }"),
    ("destination = '@listed'", "ip daddr @listed4; ip6 daddr @listed6"),
    ("ethertype = 'ipv6'\nfragment = 'none'", "meta protocol ip6 exthdr frag missing"),
];

/// A set by the name of `name`, as both filters declare it. nftables takes one for each IP version.
fn set(name: &str, entries: &[String]) -> [String; 2] {
    let of_version = |version| {
        let entries = entries.iter().filter(|entry| entry.contains(':') == (version == 6));
        let entries = entries.cloned().collect::<Vec<_>>().join(", ");
        format!(
            "set {name}{version} {{ type ipv{version}_addr; flags interval; auto-merge; \
             elements = {{ {entries} }}; }}\n"
        )
    };
    [format!("[[set]]\nname = '{name}'\nentries = {entries:?}\n"), of_version(4) + &of_version(6)]
}

/// `rules` each come with whether they allow. The default is the opposite of the first.
fn trial(set: &[String; 2], rules: &[(Pair, bool)], steps: &[Step]) -> Trial {
    let words = |allows| if allows { ["allow", "accept"] } else { ["drop", "drop"] };
    let [default, policy] = words(!rules[0].1);
    let (mut ours, mut theirs) = (format!("default_action = '{default}'\n"), String::new());
    for &((keys, matches), allows) in rules {
        let [action, verdict] = words(allows);
        ours += &format!("[[rule]]\naction = '{action}'\n{keys}\n");
        let matches = matches.replace("PORTS", "meta l4proto { 6, 17, 132 }");
        for matches in matches.split(';') {
            let guards = if matches.contains("WHOLE") { &NOT_LATER[..] } else { &[""] };
            let rule = |guard: &&str| format!("{} {verdict}\n", matches.replace("WHOLE", guard));
            theirs.extend(guards.iter().map(rule));
        }
    }
    let [our_set, their_set] = if ours.contains('@') { set.clone() } else { Default::default() };
    let nftables = Ruleset::on_wire(&their_set, &theirs, policy);
    Trial { ours: ours + &our_set, nftables, steps: steps.into() }
}

/// Tries each rule alone, and then all as one list whose actions take turns, from either end.
fn assert_agreement(set: &[String; 2], pairs: &[Pair], steps: &[Step]) {
    let mut lists: Vec<_> = pairs.iter().map(|&pair| vec![(pair, false)]).collect();
    lists.push(pairs.iter().copied().zip([true, false].into_iter().cycle()).collect());
    lists.push(pairs.iter().copied().rev().zip([false, true].into_iter().cycle()).collect());
    let trials: Vec<_> = lists.iter().map(|rules| trial(set, rules, steps)).collect();
    let mut faults = Vec::new();
    for (rules, signs) in lists.iter().zip(compare(&trials)) {
        let mut differing = signs.chars().zip(steps).filter(|(sign, _)| !"+-".contains(*sign));
        if let Some((sign, step)) = differing.next() {
            let (more, start) = (differing.count(), &step.frames[0][..60]);
            faults.push(format!("{rules:?}: {sign} for {start:02x?}, and {more} more differ"));
        } else if !signs.contains('+') || !signs.contains('-') {
            faults.push(format!("{rules:?} tells no frames apart"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn has_two_tags(frame: &[u8]) -> bool {
    [12, 16].iter().all(|&at| matches!(frame[at..at + 2], [0x81, 0x00] | [0x88, 0xa8]))
}

#[test]
#[ignore = "run by make interop"]
fn verdicts_on_the_public_captures_are_the_same() {
    let Some(captures) = frames::shared_captures() else { return };
    let frames = captures.iter().flat_map(|(_, frames)| frames).map(|frame| Cable::padded(frame));
    // nftables looks behind one tag only, so it is shown what is behind two without the outer one.
    let frames =
        frames.map(|it| if has_two_tags(&it) { [&it[..12], &it[16..]].concat() } else { it });
    let steps: Vec<_> = frames.map(|frame| Step { port: 0, frames: vec![frame] }).collect();
    assert_agreement(&set("seen", &SEEN.map(String::from)), ON_CAPTURES, &steps);
}

/// An address in a small space, so that about half are in [`random_prefixes`].
fn random_address(random: &mut fastrand::Rng, ipv6: bool, host_bits: u32) -> IpAddr {
    let low = random.u32(..1 << 16) >> host_bits << host_bits;
    match ipv6 {
        false => Ipv4Addr::from_bits(0xc612_0000 | low).into(),
        // These prefixes end on both sides of the address's middle.
        true => Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(low) << 60).into(),
    }
}

/// Some overlap, as in published lists.
fn random_prefixes(random: &mut fastrand::Rng) -> Vec<String> {
    let prefix = |number| {
        let (ipv6, host_bits) = (number % 2 == 1, random.u32(..10));
        let length = if ipv6 { 68 } else { 32 } - host_bits;
        format!("{}/{length}", random_address(random, ipv6, host_bits))
    };
    (0..800).map(prefix).collect()
}

/// The frames of a packet, which may be in fragments.
fn random_packet(random: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    use packets::{ECHO_REPLY, ECHO_REQUEST, TIME_EXCEEDED, TOO_BIG, UNREACHABLE};
    let ipv6 = random.bool();
    let [from, to] = [(); 2].map(|()| {
        let port = random.choice([22, 52, 53, 79, 80, 82, 83, 443]).unwrap();
        SocketAddr::new(random_address(random, ipv6, 0), port)
    });
    let data = random.choice([0, 8, 100, 100, 3000]).unwrap();
    let kinds = [ECHO_REQUEST, ECHO_REPLY, UNREACHABLE, TOO_BIG, TIME_EXCEEDED];
    let mut packet = match random.u8(..7) {
        0..3 => Packet::tcp(from, to, random.u8(..64), [1, 1], data),
        3 => Packet::udp(from, to, data),
        4..6 => Packet::icmp(from.ip(), to.ip(), random.choice(kinds).unwrap(), 1, &vec![0; data]),
        _ => Packet {
            protocol: random.choice([47, 50, 132]).unwrap(),
            ..Packet::udp(from, to, data + 8)
        },
    };
    (packet.dscp, packet.options) = (random.choice([0, 10, 11, 46]).unwrap(), random.u8(..4) == 0);
    let frames = if data > 1000 { packet.fragments(random.u16(..)) } else { vec![packet.frame()] };
    match random.choice([None, None, Some(7), Some(8)]).unwrap() {
        Some(vlan) => frames.iter().map(|frame| tagged(frame, vlan)).collect(),
        None => frames,
    }
}

#[test]
#[ignore = "run by make interop"]
fn verdicts_on_random_packets_are_the_same() {
    let mut random = fastrand::Rng::with_seed(1);
    let set = set("listed", &random_prefixes(&mut random));
    let mut steps = Vec::new();
    for port in [0, 1] {
        let frames = (0..200).flat_map(|_| random_packet(&mut random));
        steps.extend(frames.map(|frame| Step { port, frames: vec![frame] }));
    }
    assert_agreement(&set, ON_RANDOM_PACKETS, &steps);
}

#[test]
#[ignore = "run by make interop"]
fn what_hides_from_a_drop_rule_of_nftables_does_not_hide_from_ours() {
    let ends = |from: &str, to: &str| (from.parse().unwrap(), to.parse().unwrap());
    let (from, to) = ends("192.0.2.1:1000", "198.51.100.1:22");
    let packet = Packet::tcp(from, to, 2, [1, 0], 0);
    let (plain, (from6, to6)) = (packet.frame(), ends("[2001:db8::1]:1000", "[2001:db8::2]:22"));
    let snap = [0, 48, 0xaa, 0xaa, 3, 0, 0, 0];
    let mut bad_version = plain.clone();
    bad_version[14] ^= 0x10;
    let mut far_port = Packet::tcp(from6, to6, 2, [1, 0], 0);
    // Destination options of 256 bytes come before a header for a port that the rule does not name.
    far_port.payload[3] = 23;
    far_port.payload.splice(..0, [[6, 31, 1, 252].as_slice(), &[0; 252]].concat());
    far_port.protocol = 60;
    let cases = [
        ("the plain packet", plain.clone(), '-'),
        ("one tag", tagged(&plain, 5), '-'),
        ("two tags", tagged(&tagged(&plain, 5), 6), 'n'),
        ("a SNAP header", [&plain[..12], &snap, &plain[12..]].concat(), 'n'),
        ("a wrong IP version", bad_version, 'n'),
        (
            "a header cut short",
            Packet { payload: packet.payload[..2].into(), ..packet }.frame(),
            'n',
        ),
        ("headers beyond 256 bytes", far_port.frame(), 'n'),
    ];
    let steps = cases.clone().map(|(_, frame, _)| Step { port: 0, frames: vec![frame] });
    let rule = (("protocol = 'tcp'\ndestination_port = 22", "tcp dport 22"), false);
    let signs = compare(&[trial(&Default::default(), &[rule], &steps)]).concat();
    let found: Vec<_> =
        cases.iter().zip(signs.chars()).map(|(case, sign)| (case.0, sign)).collect();
    assert_eq!(found, cases.map(|(what, _, sign)| (what, sign)));
}
