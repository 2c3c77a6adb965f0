//! Rules that track connections, on scripted exchanges between a client and a server.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::linux::Ruleset;
use crate::packets::{self, Packet, TCP_FLAGS};
use crate::{Step, Trial, compare};

const OURS: &str = "
default_action = 'drop'
rule = [
    { action = 'allow', port = '01:00.0', protocol = ['tcp', 'udp'], destination_port = 80, track = true },
    { action = 'allow', port = '01:00.0', icmp_type = 'echo-request', track = true },
    { action = 'allow', port = '01:00.0', protocol = ['tcp', 'udp'], destination_port = 81 },
]";

/// Linux tracks all that it accepts, so a mark tells the connections of the tracking rules.
const NFTABLES: &str = "
    ct mark 1 ct state established,related accept
    iif eth0 meta l4proto { 6, 17 } th dport 80 ct mark set 1 accept
    iif eth0 icmp type echo-request ct mark set 1 accept
    iif eth0 icmpv6 type echo-request ct mark set 1 accept
    iif eth0 meta l4proto { 6, 17 } th dport 81 accept";

/// What it shows, its steps, and their signs as [`compare`] gives them. Any after a space are IPv6's.
///
/// A step starts with `>` from the client or `<` from the server. Then come TCP flags or another
/// kind of packet, and the words that [`Exchange::step`] knows. `open` is the handshake.
type Script = (&'static str, &'static str, &'static str);

const SCRIPTS: &[Script] = &[
    ("data both ways", "open; > ack data; < ack data; > ack", "++++++"),
    ("the client closes", "open; > fin ack; < ack; < ack data; < fin ack; > ack", "++++++++"),
    ("the server closes", "open; < fin ack; > fin ack; < ack", "++++++"),
    ("both close at once", "open; > fin ack; < fin ack; > ack; < ack", "+++++++"),
    ("a FIN is repeated", "open; > fin ack; < fin ack; > ack; < fin ack again; > ack", "++++++++"),
    ("the handshake is repeated", "> syn; > syn again; < syn ack; < syn ack again; > ack", "+++++"),
    (
        "the ports are used again",
        "open; > fin ack; < fin ack; > ack; open; < ack data",
        "++++++++++",
    ),
    ("the server refuses", "> syn; < rst ack; open", "+++++"),
    ("the server resets", "open; < rst ack; < ack data", "+++++"),
    ("the client resets", "open; > rst; < ack data", "+++++"),
    ("the server opens", "< syn; > syn ack; < ack", "-+-"),
    ("the server answers nothing", "< syn ack; < ack; < rst; < fin ack", "----"),
    ("both open at once", "> syn; < syn; > syn ack again; < syn ack again; < ack data", "+++++"),
    ("data before the handshake", "> syn; < ack data", "++"),
    ("a SYN from the server", "open; < syn; < ack data", "+++-+"),
    ("no handshake", "> ack data; < ack data", "++"),
    ("a stray FIN and RST", "> fin ack; > rst; < ack", "++-"),
    ("impossible flags", "open; < syn fin; < syn rst; < fin; < psh; < ack data", "+++----+"),
    ("impossible flags first", "> syn fin; < syn ack", "+-"),
    ("data outside the window", "open; < ack data wild; < ack data", "+++r+"),
    ("a RST outside the window", "open; < rst wild; < ack data; > ack data", "+++r++"),
    ("another port", "open; < ack data stray", "+++-"),
    ("the wrong side", "open; < ack data astray", "+++n"),
    ("another VLAN", "open; < ack data tagged", "+++n"),
    ("options", "> syn options; < syn ack options; > ack", "+++"),
    ("TCP that no rule tracks", "> syn untracked; < syn ack untracked", "+-"),
    ("UDP both ways", "> udp; < udp; < udp; > udp; < udp stray", "++++-"),
    ("UDP from the server", "< udp; > udp; < udp", "-++"),
    ("UDP that no rule tracks", "> udp untracked; < udp untracked; < unreachable", "+--"),
    ("UDP opens no TCP", "> udp; < syn ack; < ack", "+--"),
    ("ping", "< pong; > ping; < pong; > ping; < pong; < pong stray", "-++++-"),
    ("the server pings", "< ping; > pong", "--"),
    ("the server pings back", "> ping; < pong; < ping; > pong", "++--"),
    ("an error about UDP", "> udp; < unreachable; < expired router; < udp; > unreachable", "+++++"),
    ("an error about TCP", "open; > ack data; < too-big router; < ack", "++++++"),
    ("an error about a SYN", "> syn; < unreachable router", "++"),
    ("an error about a ping", "> ping; < expired router", "++"),
    ("an error about nothing", "> udp; > udp stray unsent; < unreachable", "+-"),
    ("an error to a third host", "> udp; < unreachable elsewhere", "+-"),
    ("a redirect", "> udp; < redirect router", "+n +-"),
    ("UDP in fragments", "> udp long; < udp long; > udp long", "+++"),
    ("ping in fragments", "> ping long; < pong long", "++"),
    ("TCP in fragments", "open; < ack long; > ack long", "+++++"),
    ("fragments of no connection", "< udp long; > udp; < udp long stray", "-+-"),
    ("fragments in reverse", "> udp; < udp long reversed", "+?"),
    ("no first fragment", "> udp; < udp long headless", "+-"),
    ("only a first fragment", "> udp; < udp long tailless", "+r"),
    ("fragments that no rule tracks", "> udp long untracked", "?"),
];

/// One script's two hosts. Each array has the client first.
struct Exchange {
    ends: [SocketAddr; 2],
    router: IpAddr,
    /// The next sequence number, and the one before.
    sequence: [[u32; 2]; 2],
    /// What an ICMP error would be about.
    latest: [Option<Packet>; 2],
    fragmented: u16,
}

impl Exchange {
    fn new(number: u8, ipv6: bool) -> Self {
        let host = |network: u8, host: u8| match ipv6 {
            false => IpAddr::from(Ipv4Addr::new(198, 18, network, host)),
            true => Ipv6Addr::new(0x2001, 0xdb8, network.into(), 0, 0, 0, 0, host.into()).into(),
        };
        Self {
            ends: [(host(1, number), 40000).into(), (host(2, number), 80).into()],
            router: host(3, 1),
            sequence: [[1000; 2], [0xffff_ffc0; 2]],
            latest: [None, None],
            fragmented: 0,
        }
    }

    fn step(&mut self, text: &str) -> Option<Step> {
        let has = |word| text.split(' ').any(|other| other == word);
        let side = usize::from(has("<"));
        let packet = Packet { options: has("options"), ..self.packet(side, &has) };
        let mut frames = vec![packet.frame()];
        if has("long") {
            self.fragmented += 1;
            frames = packet.fragments(self.fragmented);
        }
        self.latest[side] = Some(packet);
        match () {
            () if has("unsent") => return None,
            () if has("reversed") => frames.reverse(),
            () if has("headless") => drop(frames.remove(0)),
            () if has("tailless") => frames.truncate(1),
            () if has("tagged") => frames[0] = packets::tagged(&frames[0], 5),
            () => {}
        }
        Some(Step { port: side ^ usize::from(has("astray")), frames })
    }

    fn packet<'w>(&mut self, side: usize, has: &impl Fn(&'w str) -> bool) -> Packet {
        let [mut client, mut server] = self.ends;
        client.set_port(client.port() + u16::from(has("stray")));
        server.set_port(server.port() + u16::from(has("untracked")));
        let (from, to) = if side == 0 { (client, server) } else { (server, client) };
        let data = if has("long") { 3000 } else { 100 * usize::from(has("data")) };
        let echoes = [("ping", packets::ECHO_REQUEST), ("pong", packets::ECHO_REPLY)];
        if let Some((_, kind)) = echoes.into_iter().find(|(word, _)| has(word)) {
            return Packet::icmp(from.ip(), to.ip(), kind, client.port(), &vec![0; data]);
        }
        let errors = [
            ("unreachable", packets::UNREACHABLE),
            ("too-big", packets::TOO_BIG),
            ("expired", packets::TIME_EXCEEDED),
            ("redirect", packets::REDIRECT),
        ];
        if let Some((_, kind)) = errors.into_iter().find(|(word, _)| has(word)) {
            let or_router = |word, end: SocketAddr| if has(word) { self.router } else { end.ip() };
            let cause = self.latest[1 - side].as_ref().unwrap().quoted();
            return Packet::icmp(
                or_router("router", from),
                or_router("elsewhere", to),
                kind,
                0,
                &cause,
            );
        }
        if has("udp") {
            return Packet::udp(from, to, data);
        }
        let flags = (0..).zip(TCP_FLAGS).map(|(bit, name)| u8::from(has(name)) << bit).sum();
        let acknowledged = if has("ack") { self.sequence[1 - side][0] } else { 0 };
        let [next, before] = self.sequence[side];
        let mut sequence = if has("again") { before } else { next };
        let length = data as u32 + u32::from(has("syn") || has("fin"));
        if has("wild") {
            sequence = sequence.wrapping_add(1 << 30);
        } else if length > 0 && !has("stray") && (has("ack") || self.opens(side, flags)) {
            self.sequence[side] = [sequence.wrapping_add(length), sequence];
        }
        Packet::tcp(from, to, flags, [sequence, acknowledged], data)
    }

    /// Whether a segment without an acknowledgement is one that a real host would send.
    fn opens(&self, side: usize, flags: u8) -> bool {
        const SYN: u8 = 2;
        flags == SYN && (side == 0 || self.latest[side].is_none())
    }
}

#[test]
#[ignore = "run by make interop"]
fn verdicts_on_scripted_connections_are_the_same_but_for_the_known_differences() {
    let (mut steps, mut scripts) = (Vec::new(), Vec::new());
    for ipv6 in [false, true] {
        for (number, &(what, text, expected)) in (1..).zip(SCRIPTS) {
            let (mut exchange, start) = (Exchange::new(number, ipv6), steps.len());
            let text = text.replace("open", "> syn; < syn ack; > ack");
            steps.extend(text.split("; ").filter_map(|step| exchange.step(step)));
            let (for_ipv4, for_ipv6) = expected.split_once(' ').unwrap_or((expected, expected));
            scripts.push((what, ipv6, if ipv6 { for_ipv6 } else { for_ipv4 }, start..steps.len()));
        }
    }
    let trial = Trial { ours: OURS.into(), nftables: Ruleset::on_bridge(NFTABLES), steps };
    let signs = compare(&[trial]).concat();
    let faults = scripts.into_iter().filter_map(|(what, ipv6, expected, steps)| {
        let (found, version) = (&signs[steps], if ipv6 { 6 } else { 4 });
        (found != expected).then(|| format!("{what}, in IPv{version}: {found}, not {expected}\n"))
    });
    let faults: String = faults.collect();
    assert!(faults.is_empty(), "{faults}");
}
