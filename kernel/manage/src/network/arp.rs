//! ARP with hosts that are on the link but outside the box's subnet, whom the stack ignores.
//!
//! A lease of a /32 has its router there. The stack is told that the box's own address is the next
//! hop, since every subnet holds that one and no neighbour has it, and the two addresses are
//! exchanged in each ARP message on its way in or out.

use core::net::Ipv4Addr;

use ringfence_config::StaticAddress;
use smoltcp::wire::{
    ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetFrame, EthernetProtocol,
};

use super::subnet;
use crate::FramePort;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Arp {
    pub own: StaticAddress,
    pub router: Option<Ipv4Addr>,
}

impl Arp {
    /// The default route, as the stack must know it.
    pub fn next_hop(self) -> Option<Ipv4Addr> {
        self.outside_router().map(|_| self.own.address).or(self.router)
    }

    fn outside_router(self) -> Option<Ipv4Addr> {
        self.router.filter(|router| !subnet(self.own).contains_addr(router))
    }

    /// Gives the frame as the stack must see it, or deals with it here.
    pub fn receive<'f>(
        self,
        frame: &'f mut [u8],
        mac: EthernetAddress,
        port: &mut dyn FramePort,
    ) -> Option<&'f mut [u8]> {
        let Some((mut packet, repr)) = message(frame) else { return Some(frame) };
        let ArpRepr::EthernetIpv4 {
            operation,
            source_hardware_addr: sender_mac,
            source_protocol_addr: sender,
            target_protocol_addr: target,
            ..
        } = repr
        else {
            return None;
        };
        let own = self.own.address;
        if Some(sender) == self.outside_router() {
            packet.set_source_protocol_addr(&own.octets());
            return Some(frame);
        }
        if subnet(self.own).contains_addr(&sender) {
            // A host that claims the box's address must not be taken for the router.
            return (sender != own).then_some(frame);
        }
        // This also answers a host that probes from 0.0.0.0 before it takes an address.
        if operation == ArpOperation::Request && target == own && sender_mac.is_unicast() {
            let answer = ArpRepr::EthernetIpv4 {
                operation: ArpOperation::Reply,
                source_hardware_addr: mac,
                source_protocol_addr: own,
                target_hardware_addr: sender_mac,
                target_protocol_addr: sender,
            };
            answer.emit(&mut packet);
            let length = EthernetFrame::<&[u8]>::buffer_len(answer.buffer_len());
            let mut frame = EthernetFrame::new_unchecked(&mut frame[..length]);
            frame.set_dst_addr(sender_mac);
            frame.set_src_addr(mac);
            port.transmit(frame.into_inner());
        }
        None
    }

    /// Readies a frame of the stack's for the link.
    pub fn send(self, frame: &mut [u8]) {
        if let Some(router) = self.outside_router()
            && let Some((mut packet, _)) = message(frame)
            && packet.target_protocol_addr() == self.own.address.octets()
        {
            packet.set_target_protocol_addr(&router.octets());
        }
    }
}

fn message(frame: &mut [u8]) -> Option<(ArpPacket<&mut [u8]>, ArpRepr)> {
    if EthernetFrame::new_checked(&*frame).ok()?.ethertype() != EthernetProtocol::Arp {
        return None;
    }
    let packet = ArpPacket::new_checked(&mut frame[EthernetFrame::<&[u8]>::header_len()..]).ok()?;
    let repr = ArpRepr::parse(&packet).ok()?;
    Some((packet, repr))
}
