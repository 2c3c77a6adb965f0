//! The filter's verdicts beside tcpdump's, for rules and expressions that say the same.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Seek;
use std::time::Duration;

use pcap_file::pcap::{PcapPacket, PcapReader, PcapWriter};
use ringfence_forward::policy::filter::{Filter, Reason};
use ringfence_lab::setup::Tree;
use ringfence_tests::frames;

const TCPDUMP: Tree = Tree { name: "tcpdump", packages: &["tcpdump"], dependencies: true };

/// A rule's keys, and tcpdump's expression. `TAGS(x)` stands for `x` behind up to two VLAN tags.
type Pair = (&'static str, &'static str);

const ON_CAPTURES: &[Pair] = &[
    ("vlan = 2001", "vlan 2001 or vlan 2001"),
    ("vlan = 19\ndestination_port = 42102", "vlan 19 and dst port 42102"),
    ("vlan = 200", "vlan 200 or vlan 200"),
    ("destination_port = 2049", "TAGS(dst port 2049)"),
    ("source_port = '32894-45149'", "TAGS(src portrange 32894-45149)"),
    ("protocol = 17\ndestination_port = '67-137'", "TAGS(udp dst portrange 67-137)"),
    ("source = '192.168.202.0/23'", "TAGS(ip src net 192.168.202.0/23)"),
    ("source = '10.118.213.212/32'\nprotocol = 17", "TAGS(ip src 10.118.213.212 and udp)"),
    ("destination = '224.0.0.0/4'", "TAGS(ip dst net 224.0.0.0/4)"),
    ("destination = 'ff02::10/124'", "TAGS(ip6 dst net ff02::10/124)"),
    ("source = '2604:1380::/32'\nprotocol = 6", "TAGS(ip6 src net 2604:1380::/32 and tcp)"),
    ("protocol = 58", "ip6 protochain 58"),
    ("protocol = 1", "TAGS(icmp)"),
    ("ethertype = 0x0806", "TAGS(arp)"),
    ("ethertype = 0x888e", "TAGS(ether proto 0x888e)"),
    ("ethertype = 0x8864", "TAGS(ether proto 0x8864)"),
    ("destination_mac = '01:80:c2:00:00:00'", "ether dst 01:80:c2:00:00:00"),
    ("source_mac = '00:04:23:57:a5:7a'", "ether src 00:04:23:57:a5:7a"),
    ("source = '0.0.0.0/0'", "TAGS(ip)"),
];

const ON_GENERATED_FRAMES: &[Pair] = &[
    ("destination_port = '20-29'", "TAGS(dst portrange 20-29)"),
    (
        "source = '10.0.0.0/31'\nsource_port = 1007",
        "TAGS(ip src net 10.0.0.0/31 and src port 1007)",
    ),
    ("vlan = 20", "vlan 20 or vlan 20"),
    ("destination_mac = '01:80:c2:00:00:02'", "ether dst 01:80:c2:00:00:02"),
    ("ethertype = 0x88b5", "TAGS(ether proto 0x88b5)"),
    ("protocol = 17", "TAGS(udp)"),
];

/// In tcpdump, each `vlan` moves all that follows it past one more tag.
fn expand(expression: &str) -> String {
    match expression.strip_prefix("TAGS") {
        Some(inner) => format!("{inner} or (vlan and ({inner} or (vlan and {inner})))"),
        None => expression.into(),
    }
}

/// A capture in which each frame's time in seconds is its index.
fn numbered_capture(frames: &[Vec<u8>]) -> File {
    let mut writer = PcapWriter::new(tempfile::tempfile().unwrap()).unwrap();
    for (index, frame) in (0..).zip(frames) {
        let packet = PcapPacket::new(Duration::from_secs(index), frame.len() as u32, frame);
        writer.write_packet(&packet).unwrap();
    }
    writer.into_writer()
}

fn picked_by_tcpdump(mut capture: &File, expression: &str) -> BTreeSet<usize> {
    capture.rewind().unwrap();
    let mut tcpdump = TCPDUMP.program("tcpdump").unwrap();
    // Run as root, it would otherwise change to a user that only an installed package creates.
    tcpdump.args(["-Z", "root", "-r", "-", "-w", "-"]).arg(expand(expression));
    let output = tcpdump.stdin(capture.try_clone().unwrap()).output().unwrap();
    assert!(output.status.success(), "{expression}: {}", String::from_utf8_lossy(&output.stderr));
    let mut reader = PcapReader::new(&output.stdout[..]).unwrap();
    std::iter::from_fn(|| Some(reader.next_packet()?.unwrap().timestamp.as_secs() as usize))
        .collect()
}

fn reasons(pairs: &[Pair], frames: &[Vec<u8>]) -> Vec<Reason> {
    let rule = |(keys, _): &Pair| format!("[[rule]]\naction = 'drop'\n{keys}\n");
    let file: String = pairs.iter().map(rule).collect();
    let config = ringfence_config::load(Some(file.as_bytes()), "").unwrap();
    let filter = Filter::compile(&config.rules, config.default_action, |_| None).unwrap();
    frames.iter().map(|frame| filter.judge(0, frame, frame.len()).reason).collect()
}

/// Checks each rule alone, then all of them as one ordered list.
fn assert_agreement(pairs: &[Pair], frames: &[Vec<u8>]) {
    let capture = numbered_capture(frames);
    let picks: Vec<_> = pairs.iter().map(|(_, it)| picked_by_tcpdump(&capture, it)).collect();
    for (pair, picked) in pairs.iter().zip(&picks) {
        assert!((1..frames.len()).contains(&picked.len()), "{pair:?} tells no frames apart");
        let verdicts = reasons(&[*pair], frames).into_iter().enumerate();
        let dropped = verdicts.filter(|(_, reason)| *reason != Reason::Default);
        assert_eq!(&dropped.map(|(index, _)| index).collect::<BTreeSet<_>>(), picked, "{pair:?}");
    }
    for (index, reason) in reasons(pairs, frames).into_iter().enumerate() {
        let first = picks.iter().position(|picked| picked.contains(&index));
        let expected = first.map_or(Reason::Default, |rule| Reason::Rule(rule as u16));
        assert_eq!(reason, expected, "frame {index}");
    }
}

#[test]
fn verdicts_on_the_public_captures_are_tcpdumps() {
    let Some(captures) = frames::shared_captures() else { return };
    let frames: Vec<_> = captures.into_iter().flat_map(|(_, frames)| frames).collect();
    assert_agreement(ON_CAPTURES, &frames);
}

#[test]
fn verdicts_on_generated_frames_are_tcpdumps() {
    let mut frames = frames::awkward();
    frames.extend((0..40).map(|port| frames::udp(1000 + port, port, port.into(), 100)));
    assert_agreement(ON_GENERATED_FRAMES, &frames);
}
