//! A DHCP server that answers as a test tells it to. It lays its messages out byte by byte.

use std::net::Ipv4Addr;
use std::time::Duration;

use smoltcp::wire::{DhcpMessageType, DhcpPacket, DhcpRepr, Ipv4Packet, UdpPacket};

use crate::fixture::{Fixture, MAC};
use crate::logged;
use crate::peer::{BOX, PEER, PEER_MAC};

pub const MASK: u8 = 1;
pub const ROUTERS: u8 = 3;
pub const TIME: u8 = 51;
pub const KIND: u8 = 53;
pub const SERVER: u8 = 54;
pub const NAK: u8 = 6;
const STEP: Duration = Duration::from_millis(10);

/// A message of the box's.
#[derive(Clone, Debug)]
pub struct Question {
    pub at: Duration,
    pub is_search: bool,
    pub transaction: u32,
    pub own: Ipv4Addr,
    pub wanted: Option<Ipv4Addr>,
    pub server: Option<Ipv4Addr>,
    pub to: Ipv4Addr,
    pub frame: Vec<u8>,
}

impl Question {
    fn read(frame: Vec<u8>, at: Duration) -> Option<Self> {
        let ip = Ipv4Packet::new_checked(frame.get(14..)?).ok()?;
        let udp = UdpPacket::new_checked(ip.payload()).ok().filter(|udp| udp.dst_port() == 67)?;
        assert!(ip.verify_checksum());
        assert!(udp.verify_checksum(&ip.src_addr().into(), &ip.dst_addr().into()));
        let packet = DhcpPacket::new_checked(udp.payload()).unwrap();
        let message = DhcpRepr::parse(&packet).unwrap();
        assert_eq!(ip.src_addr(), message.client_ip);
        Some(Self {
            at,
            is_search: message.message_type == DhcpMessageType::Discover,
            transaction: message.transaction_id,
            own: message.client_ip,
            wanted: message.requested_ip,
            server: message.server_identifier,
            to: ip.dst_addr(),
            frame: frame.clone(),
        })
    }

    /// What a sound server would say: [`BOX`] in a /24, for 1,000 seconds.
    pub fn answer(&self) -> Answer {
        let options = vec![
            (KIND, vec![if self.is_search { 2 } else { 5 }]),
            (SERVER, PEER.octets().into()),
            (MASK, vec![255, 255, 255, 0]),
            (ROUTERS, PEER.octets().into()),
            (TIME, 1000u32.to_be_bytes().into()),
        ];
        let transaction = self.transaction;
        Answer { transaction, client: MAC, address: BOX, options, file: vec![], name: vec![] }
    }
}

#[derive(Clone)]
pub struct Answer {
    pub transaction: u32,
    pub client: [u8; 6],
    pub address: Ipv4Addr,
    pub options: Vec<(u8, Vec<u8>)>,
    pub file: Vec<u8>,
    pub name: Vec<u8>,
}

impl Answer {
    pub fn without(mut self, codes: &[u8]) -> Self {
        self.options.retain(|(code, _)| !codes.contains(code));
        self
    }

    pub fn with(self, code: u8, value: impl Into<Vec<u8>>) -> Self {
        self.without(&[code]).and(code, value)
    }

    /// Adds a further part to an option.
    pub fn and(mut self, code: u8, value: impl Into<Vec<u8>>) -> Self {
        self.options.push((code, value.into()));
        self
    }

    pub fn frame(&self) -> Vec<u8> {
        let mut message = vec![0; 236];
        let mut put = |at: usize, bytes: &[u8]| message[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, &[2, 1, 6]);
        put(4, &self.transaction.to_be_bytes());
        put(16, &self.address.octets());
        put(28, &self.client);
        put(44, &self.name);
        put(108, &self.file);
        message.extend([99, 130, 83, 99]);
        for (code, value) in &self.options {
            message.extend([*code, value.len() as u8].iter().chain(value));
        }
        message.push(255);
        let length = |headers: usize| ((headers + message.len()) as u16).to_be_bytes();
        let ip =
            [&[0x45, 0], &length(28), &[0, 0, 0, 0, 64, 17, 0, 0][..], &PEER.octets()].concat();
        let udp = [[0, 67], [0, 68], length(8), [0, 0]].concat();
        let mut frame =
            [&MAC[..], &PEER_MAC.0, &[8, 0], &ip, &self.address.octets(), &udp, &message].concat();
        Ipv4Packet::new_unchecked(&mut frame[14..]).fill_checksum();
        frame
    }
}

/// A box that has just got link, and has logged nothing.
pub fn client() -> Fixture {
    logged::take();
    Fixture::new("[management]\nport = '0:5.0'")
}

/// Runs the box for so many `seconds`, with the frames of `script` for answers. Gives its questions.
pub fn serve<Frames: IntoIterator<Item = Vec<u8>>>(
    fixture: &mut Fixture,
    seconds: u64,
    mut script: impl FnMut(&Question) -> Frames,
) -> Vec<Question> {
    let (end, mut questions) = (fixture.now + Duration::from_secs(seconds), Vec::new());
    while fixture.now < end {
        fixture.now += STEP;
        fixture.operator.step(fixture.now, &mut fixture.subject);
        let cable = &mut fixture.subject.cable;
        for question in cable.from_box.drain(..).filter_map(|it| Question::read(it, fixture.now)) {
            cable.to_box.extend(script(&question));
            questions.push(question);
        }
    }
    questions
}
