//! A frame port as smoltcp wants it.

use alloc::vec;
use alloc::vec::Vec;

use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::time::Instant;
use smoltcp::wire::{EthernetFrame, EthernetProtocol, Ipv4Packet};

use super::arp::Arp;
use crate::FramePort;

const MAX_FRAME: usize = 1514;
const ADDRESS_BYTES: usize = 12;
const TAG_BYTES: usize = 4;

pub(super) struct Buffers {
    pub received: Vec<u8>,
    pub sending: Vec<u8>,
}

impl Buffers {
    pub fn new() -> Self {
        Self { received: vec![0; MAX_FRAME + TAG_BYTES], sending: Vec::with_capacity(MAX_FRAME) }
    }
}

/// The port's next frame. A tag of VLAN 0 carries only a priority, and is taken off.
pub(super) fn receive<'b>(port: &mut dyn FramePort, buffer: &'b mut [u8]) -> Option<&'b mut [u8]> {
    let length = port.receive(buffer)?;
    let frame = buffer.get_mut(..length)?;
    if vlan(frame).is_some_and(|(id, _)| id == 0) {
        frame.copy_within(..ADDRESS_BYTES, TAG_BYTES);
        return Some(&mut frame[TAG_BYTES..]);
    }
    Some(frame)
}

/// The VLAN of a tagged frame, and all that follows the tag.
pub(super) fn vlan(frame: &[u8]) -> Option<(u16, &[u8])> {
    match frame.get(ADDRESS_BYTES..)? {
        [0x81, 0x00, high, low, rest @ ..] => Some((u16::from_be_bytes([high & 0xf, *low]), rest)),
        _ => None,
    }
}

pub(super) struct Device<'d> {
    pub port: &'d mut dyn FramePort,
    pub received: Option<&'d [u8]>,
    pub sending: &'d mut Vec<u8>,
    pub arp: Option<Arp>,
}

pub(super) struct Received<'f>(&'f [u8]);

pub(super) struct Sender<'s> {
    port: &'s mut dyn FramePort,
    buffer: &'s mut Vec<u8>,
    arp: Option<Arp>,
}

impl phy::Device for Device<'_> {
    type RxToken<'t>
        = Received<'t>
    where
        Self: 't;
    type TxToken<'t>
        = Sender<'t>
    where
        Self: 't;

    fn receive(&mut self, now: Instant) -> Option<(Received<'_>, Sender<'_>)> {
        let frame = self.received.take().filter(|frame| !is_unanswerable(frame))?;
        Some((Received(frame), self.transmit(now)?))
    }

    fn transmit(&mut self, _: Instant) -> Option<Sender<'_>> {
        Some(Sender { port: self.port, buffer: self.sending, arp: self.arp })
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = MAX_FRAME;
        capabilities
    }
}

/// The stack accepts a packet from 0.0.0.0, and would panic if it came to send anything there.
fn is_unanswerable(frame: &[u8]) -> bool {
    let frame = EthernetFrame::new_checked(frame).ok();
    let frame = frame.filter(|frame| frame.ethertype() == EthernetProtocol::Ipv4);
    let packet = frame.and_then(|frame| Ipv4Packet::new_checked(frame.payload()).ok());
    packet.is_some_and(|packet| !super::is_host(packet.src_addr()))
}

impl phy::RxToken for Received<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for Sender<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        self.buffer.clear();
        self.buffer.resize(length, 0);
        let result = fill(self.buffer);
        self.arp.inspect(|arp| arp.send(self.buffer));
        self.port.transmit(self.buffer);
        result
    }
}
