//! A million TCP connections, from clients on port 0 to servers on port 1.
//!
//! Each is a function of its number, so that making a frame takes no room in the caches.

use std::net::Ipv4Addr;

use fastrand::Rng;

use super::flow::{ACK, Flow, Header, ROUTERS, SYN, TCP};

pub const CONNECTIONS: u32 = 1_000_000;
/// One in this many of the frames on port 1 belongs to no connection, and must be dropped.
const STRAYS: u8 = 32;
const SERVICES: [u16; 4] = [443, 443, 80, 22];

/// A frame of the three-way handshake.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Syn,
    SynAck,
    Ack,
}

impl Step {
    pub const ALL: [Self; 3] = [Self::Syn, Self::SynAck, Self::Ack];
}

/// The client's direction, and both ends' first sequence numbers.
fn connection(number: u32) -> (Flow, [u32; 2]) {
    let mut random = Rng::with_seed(number.into());
    // The factor is odd, so no two numbers below 2^24 share a client's address and port.
    let [low, middle, high, _] = number.wrapping_mul(0x9e37_79b9).to_le_bytes();
    let client = Ipv4Addr::new(10, 1, high, middle);
    let server = Ipv4Addr::from_bits(random.u32(11 << 24..127 << 24));
    let ports = [u16::from_be_bytes([random.u8(128..), low]), SERVICES[random.usize(..4)]];
    let hosts = [client.into(), server.into()];
    let flow = Flow { macs: ROUTERS, vlan: None, hosts, protocol: TCP, ports };
    (flow, [random.u32(..u32::MAX), random.u32(..u32::MAX)])
}

/// That step of a connection's handshake, if it arrives on `port`.
pub fn opening(port: usize, step: Step, number: u32) -> Option<Header> {
    let (flow, [client, server]) = connection(number);
    match (port, step) {
        (0, Step::Syn) => Some(flow.segment(SYN, [client, 0])),
        (1, Step::SynAck) => Some(flow.reply().segment(SYN | ACK, [server, client + 1])),
        (0, Step::Ack) => Some(flow.segment(ACK, [client + 1, server + 1])),
        _ => None,
    }
}

/// An acknowledgement in a random connection.
pub fn established(port: usize, random: &mut Rng) -> Header {
    let is_stray = port == 1 && random.u8(..STRAYS) == 0;
    let number = random.u32(..CONNECTIONS) + if is_stray { CONNECTIONS } else { 0 };
    let (flow, [client, server]) = connection(number);
    match port {
        0 => flow.segment(ACK, [client + 1, server + 1]),
        _ => flow.reply().segment(ACK, [server + 1, client + 1]).passing(!is_stray),
    }
}
