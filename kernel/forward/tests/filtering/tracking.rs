//! Rules that track, for IPv4 and IPv6, on the short path and off it.

use std::net::SocketAddr;
use std::time::Duration;

use ringfence_forward::DropCause;
use ringfence_forward::policy::track::Counts;

use crate::packet::{ACK, FIN, Fragment, Packet, RST, SYN, TCP, UDP};
use crate::{Core, Shared, simds};

const INSIDE: usize = 0;
const OUTSIDE: usize = 1;
const REQUEST: [u8; 2] = [8, 128];
const REPLY: [u8; 2] = [0, 129];
const ANYTHING_OUT: &str = "{action = 'allow', port = '01:00.0', track = true}";

/// A box whose two ports are on different cores.
struct Firewall {
    shared: Shared,
    cores: [Core; 2],
}

impl Firewall {
    fn new(rules: &str, connections: usize, simds: [ringfence_base::Simd; 2]) -> Self {
        let file = format!(
            "default_action='drop'\nconnections={connections}\nmirror.port='02:00.0'\nrule=[{rules}]"
        );
        let shared = Shared::of(&file);
        Self { cores: simds.map(|simd| shared.core(simd)), shared }
    }

    fn out(&mut self, packet: &Packet) -> bool {
        self.cores[INSIDE].passes(INSIDE, packet)
    }

    fn back(&mut self, packet: &Packet) -> bool {
        self.cores[OUTSIDE].passes(OUTSIDE, packet)
    }

    fn wait(&mut self, seconds: u64) {
        self.cores.iter_mut().for_each(|core| core.wait(Duration::from_secs(seconds)));
    }

    /// Returns a segment of each direction.
    #[track_caller]
    fn shake_hands(&mut self, packet: &Packet) -> [Packet; 2] {
        assert!(self.out(&packet.segment(SYN, [100, 0])));
        assert!(self.back(&packet.reversed().segment(SYN | ACK, [u32::MAX, 101])));
        let segments = [packet.segment(ACK, [101, 0]), packet.reversed().segment(ACK, [0, 101])];
        assert!(self.out(&segments[0]));
        segments
    }

    fn states(&self) -> Vec<&'static str> {
        let connections = self.shared.connections.as_ref().unwrap();
        connections.list(0..usize::MAX, self.cores[0].now).map(|it| it.state).collect()
    }

    fn counts(&mut self) -> Counts {
        let mut counts = self.cores[0].counts();
        counts += self.cores[1].counts();
        counts
    }
}

/// Runs `test` on each kind of packet from inside. Each direction has AVX2 in some of them.
fn each_way(rules: &str, protocol: u8, test: impl Fn(&mut Firewall, Packet)) {
    let ends = [
        ["10.0.0.1:40000", "192.0.2.1:80"],
        ["192.0.2.1:80", "10.0.0.1:40000"],
        ["[2001:db8::2]:40000", "[2001:db8::1]:80"],
        ["[2001:db8::2]:40000", "[2001:db9::1]:80"],
    ];
    let [narrow, wide] = simds();
    for ends in ends {
        for (tags, has_options) in [(0, false), (1, false), (3, false), (0, true)] {
            for simds in [[narrow, wide], [wide, narrow]] {
                let plain = Packet::between(protocol, ends.map(|end| end.parse().unwrap()));
                let packet = Packet { tags: vec![7; tags], has_options, ..plain };
                test(&mut Firewall::new(rules, 1000, simds), packet);
            }
        }
    }
}

#[test]
fn a_tcp_connection_passes_from_its_syn_until_a_while_after_its_fins() {
    let syn_only = "{action = 'allow', port = '01:00.0', tcp_flags = 'syn,!ack', track = true}";
    each_way(syn_only, TCP, |wall, packet| {
        assert!(!wall.back(&packet.reversed().segment(SYN | ACK, [0, 1])));
        assert!(!wall.out(&packet.segment(ACK, [0; 2])));
        let [ours, theirs] = wall.shake_hands(&packet);
        assert_eq!(wall.states(), ["established"]);
        for _ in 0..3 {
            wall.wait(24 * 3600);
            assert!(wall.back(&theirs) && wall.out(&ours));
        }
        for flags in [SYN, SYN | FIN, SYN | RST | ACK, FIN, 0] {
            assert!(!wall.back(&theirs.segment(flags, [0; 2])), "{flags:#x}");
        }
        assert!(wall.out(&ours.segment(FIN | ACK, [101, 0])) && wall.back(&theirs));
        assert_eq!(wall.states(), ["half-closed"]);
        assert!(wall.back(&theirs.segment(FIN | ACK, [0, 102])) && wall.out(&ours));
        wall.wait(100);
        assert!(wall.back(&theirs) && wall.states() == ["time-wait"]);
        wall.wait(23);
        assert!(!wall.back(&theirs) && !wall.out(&ours));
        assert_eq!(wall.cores[INSIDE].hits(), [1]);
    });
}

#[test]
fn only_frames_of_the_same_ends_protocol_and_vlan_belong() {
    each_way(ANYTHING_OUT, UDP, |wall, packet| {
        assert!(wall.out(&packet));
        let (reply, [from, to]) = (packet.reversed(), packet.hosts.unwrap());
        let strangers = [
            Packet { ports: [reply.ports[0] + 1, reply.ports[1]], ..reply.clone() },
            Packet { ports: [reply.ports[0], reply.ports[1] + 1], ..reply.clone() },
            Packet { ports: packet.ports, ..reply.clone() },
            Packet { hosts: Some([from, from]), ..reply.clone() },
            Packet { hosts: Some([to, to]), ..reply.clone() },
            Packet { protocol: 132, ..reply.clone() },
            Packet { tags: vec![8], ..reply.clone() },
        ];
        for _ in 0..2 {
            strangers.iter().for_each(|stranger| assert!(!wall.back(stranger), "{stranger:?}"));
            assert!(wall.back(&Packet { has_options: !reply.has_options, ..reply.clone() }));
        }
    });
}

#[test]
fn an_answer_that_arrives_on_the_openers_port_is_not_one() {
    let to_server = "{action = 'allow', destination_port = [80, 40000], dscp = 0, track = true}";
    each_way(to_server, UDP, |wall, packet| {
        let answer = Packet { dscp: 1, ..packet.reversed() };
        assert!(wall.out(&packet) && !wall.out(&answer));
        let error = Packet { quoted: Some(packet.ip_packet()), ..answer.icmp([3, 1], 0) };
        assert!(!wall.out(&error) && wall.back(&error));
        assert!(wall.back(&answer) && !wall.out(&answer));
    });
}

#[test]
fn a_reset_ends_a_connection_soon_unless_its_supposed_sender_goes_on() {
    each_way(ANYTHING_OUT, TCP, |wall, packet| {
        let [ours, theirs] = wall.shake_hands(&packet);
        assert!(wall.back(&theirs.segment(RST, [0; 2])) && wall.out(&ours));
        assert_eq!(wall.states(), ["closed"]);
        assert!(wall.back(&theirs) && wall.states() == ["established"]);
        assert!(wall.out(&ours.segment(RST | ACK, [0; 2])));
        wall.wait(9);
        assert!(wall.back(&theirs));
        wall.wait(2);
        assert!(!wall.back(&theirs));

        wall.shake_hands(&packet);
        assert!(wall.out(&ours.segment(RST, [0; 2])));
        wall.shake_hands(&packet);
        assert_eq!(wall.states(), ["established"]);
        assert_eq!(wall.counts().held(), 1);
    });
}

#[test]
fn neither_a_syn_nor_a_sweep_takes_an_established_connection_from_its_ends() {
    each_way("{action = 'allow', tcp_flags = 'syn,!ack', track = true}", TCP, |wall, packet| {
        let [ours, theirs] = wall.shake_hands(&packet);
        assert!(wall.out(&ours.segment(SYN, [7, 0])) && wall.back(&theirs.segment(SYN, [7, 0])));
        let connections = wall.shared.connections.as_ref().unwrap();
        connections.sweep(0..usize::MAX, Duration::from_secs(3600), &mut Counts::default());
        assert_eq!(wall.states(), ["established"]);
    });
}

#[test]
fn a_segment_that_is_cut_short_or_whose_flags_are_overlapped_does_not_belong() {
    each_way(ANYTHING_OUT, TCP, |wall, packet| {
        let [_, theirs] = wall.shake_hands(&packet);
        let mut cut = theirs.bytes();
        cut.truncate(14 + 4 * theirs.tags.len() + theirs.ip_packet().len() - 1);
        assert!(wall.cores[OUTSIDE].run(OUTSIDE, &[cut]).passed.is_empty());
        let parts = [Fragment::First, Fragment::Later(1), Fragment::Later(3)];
        let passed = parts.map(|fragment| wall.back(&Packet { fragment, ..theirs.clone() }));
        assert_eq!(passed, [true, false, true]);
    });
}

#[test]
fn a_connection_is_established_only_by_an_end_that_saw_the_answer() {
    each_way(ANYTHING_OUT, TCP, |wall, packet| {
        assert!(wall.out(&packet.segment(SYN, [100, 0])));
        assert!(!wall.back(&packet.reversed().segment(FIN | ACK, [0, 101])));
        assert!(wall.back(&packet.reversed().segment(SYN | ACK, [5000, 101])));
        for guess in [0, 5000, 1 << 31] {
            assert!(wall.out(&packet.segment(ACK, [101, guess])));
            assert_eq!(wall.states(), ["syn-received"]);
        }
        assert!(wall.out(&packet.segment(ACK, [101, 5001])) && wall.states() == ["established"]);
    });
}

#[test]
fn a_connection_from_before_the_boot_is_picked_up_from_the_side_that_may_open_one() {
    each_way(ANYTHING_OUT, TCP, |wall, packet| {
        let [ours, theirs] = [packet.segment(ACK, [7, 9]), packet.reversed().segment(ACK, [9, 7])];
        for flags in [SYN | ACK, FIN | ACK, RST] {
            assert!(wall.out(&ours.segment(flags, [7, 9])) && wall.states().is_empty());
        }
        assert!(!wall.back(&theirs) && wall.out(&ours) && wall.back(&theirs));
        assert_eq!(wall.states(), ["established"]);
    });
}

#[test]
fn datagrams_last_half_a_minute_unanswered_and_three_once_answered() {
    for protocol in [UDP, 47] {
        each_way(ANYTHING_OUT, protocol, |wall, packet| {
            assert!(wall.out(&packet));
            wall.wait(31);
            assert!(!wall.back(&packet.reversed()));
            for _ in 0..3 {
                assert!(wall.out(&packet));
                wall.wait(30);
            }
            for _ in 0..3 {
                assert!(wall.back(&packet.reversed()));
                wall.wait(180);
            }
            wall.wait(3);
            assert!(!wall.back(&packet.reversed()));
        });
    }
}

#[test]
fn a_ping_lets_in_its_replies_and_no_requests() {
    each_way(ANYTHING_OUT, UDP, |wall, packet| {
        let back = packet.reversed();
        assert!(wall.out(&packet.icmp(REPLY, 5)) && !wall.back(&back.icmp(REQUEST, 5)));
        assert!(wall.out(&packet.icmp(REQUEST, 5)) && wall.back(&back.icmp(REPLY, 5)));
        assert!(!wall.back(&back.icmp(REPLY, 6)) && !wall.back(&back.icmp(REQUEST, 5)));
        wall.wait(31);
        assert!(!wall.back(&back.icmp(REPLY, 5)));
    });
}

#[test]
fn an_icmp_error_passes_to_the_sender_of_what_it_quotes() {
    each_way(ANYTHING_OUT, TCP, |wall, packet| {
        let [client, server] = packet.hosts.unwrap();
        let router =
            if client.is_ipv4() { "203.0.113.1" } else { "2001:db8:ffff::1" }.parse().unwrap();
        let datagram = Packet { protocol: UDP, ..packet.clone() };
        for sent in [packet.segment(SYN, [0; 2]), datagram, packet.icmp(REQUEST, 5)] {
            // RFC 792 promises only eight bytes after the IP header.
            let mut quoted = sent.ip_packet();
            quoted.truncate(quoted.len() - if sent.protocol == TCP { 12 } else { 0 });
            let error = |kind, to| Packet {
                hosts: Some([router, to]),
                quoted: Some(quoted.clone()),
                ..packet.icmp(kind, 0)
            };
            assert!(!wall.back(&error([3, 1], client)) && wall.out(&sent));
            for kind in [[3, 1], [3, 2], [11, 3], [12, 4]] {
                assert!(wall.back(&error(kind, client)), "{kind:?} about {sent:?}");
            }
            assert!(!wall.back(&error([3, 1], server)) && !wall.back(&error([5, 137], client)));
        }
        assert!(!wall.states().contains(&"established"));
    });
}

#[test]
fn later_fragments_follow_their_first_in_both_directions() {
    let by_port =
        "{action = 'allow', port = '01:00.0', destination_port = [80, 40000], track = true}";
    each_way(by_port, UDP, |wall, packet| {
        for (ingress, packet) in [(INSIDE, packet.clone()), (OUTSIDE, packet.reversed())] {
            let part = |fragment, identification| {
                Packet { fragment, identification, ..packet.clone() }.bytes()
            };
            let (first, later) = (Fragment::First, Fragment::Later(185));
            let frames = [part(later, 1), part(first, 1), part(later, 1), part(later, 2)];
            assert_eq!(wall.cores[ingress].run(ingress, &frames).passed.bits(), 0b0110);
            assert!(wall.cores[1 - ingress].run(1 - ingress, &frames[2..]).passed.is_empty());
            wall.wait(6);
            assert!(wall.cores[ingress].run(ingress, &frames[2..]).passed.is_empty());
        }
        assert_eq!(wall.counts().held(), 1);
    });
}

#[test]
fn a_batch_sees_the_connection_that_an_earlier_frame_of_it_opened_and_mirrors_all_of_it() {
    let syn_only = "{action = 'allow', tcp_flags = 'syn,!ack', track = true, mirror = true}";
    each_way(syn_only, TCP, |wall, packet| {
        let frames = [RST, SYN, RST].map(|flags| packet.segment(flags, [0; 2]).bytes());
        let outcome = wall.cores[INSIDE].run(INSIDE, &frames);
        assert_eq!([outcome.passed.bits(), outcome.mirrored.bits()], [0b110; 2]);
        let [_, theirs] = wall.shake_hands(&packet);
        assert_eq!(wall.cores[OUTSIDE].run(OUTSIDE, &[theirs.bytes()]).mirrored.len(), 1);
    });
}

fn client(number: u32) -> Packet {
    let from = SocketAddr::from(((10 << 24 | number >> 8).to_be_bytes(), number as u16 & 0xff));
    Packet::between(TCP, [from, ([192, 0, 2, 1], 443).into()])
}

#[test]
fn a_million_connections_outlast_a_flood_of_answered_syns() {
    const HELD: u32 = 1_000_000;
    let mut wall = Firewall::new(ANYTHING_OUT, HELD as usize, [simds()[1]; 2]);
    // Only the client's address and port differ, so each frame is a patched copy of the first.
    let mut send = |ingress: usize, flags, first: u32| {
        let packet = if ingress == INSIDE { client(0) } else { client(0).reversed() };
        let model = packet.segment(flags, [0, 1]).bytes();
        let patched = |number: u32| {
            let (mut frame, [_, a, b, port]) = (model.clone(), number.to_be_bytes());
            let host = 26 + 4 * ingress;
            (frame[host + 2], frame[host + 3], frame[35 + 2 * ingress]) = (a, b, port);
            frame
        };
        let frames: Vec<_> = (first..first + 64).map(patched).collect();
        wall.cores[ingress].run(ingress, &frames).passed.len()
    };
    for first in (0..HELD).step_by(64) {
        assert_eq!(
            [send(INSIDE, SYN, first), send(OUTSIDE, SYN | ACK, first), send(INSIDE, ACK, first)],
            [64; 3]
        );
    }
    for first in (HELD..2 * HELD).step_by(64) {
        send(INSIDE, SYN, first);
        send(OUTSIDE, SYN | ACK, first);
    }
    assert!((0..HELD).step_by(64).all(|first| send(OUTSIDE, ACK, first) == 64));
    let counts = wall.counts();
    assert!(counts.evicted > 300_000 && counts.refused < 100, "{counts:?}");
    assert_eq!(
        wall.states().iter().filter(|state| **state == "established").count(),
        HELD as usize
    );
    assert_eq!(counts.held(), wall.states().len() as u64);
}

#[test]
fn half_closed_connections_outlast_a_flood_of_syns() {
    let mut wall = Firewall::new(ANYTHING_OUT, 1000, simds());
    for number in 0..100 {
        let [ours, theirs] = wall.shake_hands(&client(number));
        assert!(match number % 2 {
            0 => wall.out(&ours.segment(FIN | ACK, [101, 0])),
            _ => wall.back(&theirs.segment(FIN | ACK, [0, 101])),
        });
    }
    assert!((100..10_000).all(|number| wall.out(&client(number).segment(SYN, [0; 2]))));
    assert_eq!(wall.states().iter().filter(|state| **state == "half-closed").count(), 100);
}

#[test]
fn a_table_full_of_established_connections_drops_and_counts_new_ones_until_it_is_swept() {
    let mut wall = Firewall::new(ANYTHING_OUT, 1000, simds());
    let try_to_open = |wall: &mut Firewall, number| {
        let syn = client(number).segment(SYN, [100, 0]).bytes();
        let refused = wall.cores[INSIDE].run(INSIDE, &[syn]).dropped(DropCause::TableFull);
        if refused == 0 {
            wall.shake_hands(&client(number));
        }
        refused as u64
    };
    let refusals: Vec<_> = (0..3000).map(|number| try_to_open(&mut wall, number)).collect();
    let (mut counts, refused) = (wall.counts(), refusals.iter().sum::<u64>());
    assert!(!refusals[..1000].contains(&1) && refused >= 1400, "{refused}");
    assert_eq!((counts.refused, counts.held(), counts.evicted), (refused, 3000 - refused, 0));

    wall.wait(25 * 3600);
    wall.shared.connections.as_ref().unwrap().sweep(0..usize::MAX, wall.cores[0].now, &mut counts);
    assert_eq!((counts.held(), try_to_open(&mut wall, 5000)), (0, 0));
}
