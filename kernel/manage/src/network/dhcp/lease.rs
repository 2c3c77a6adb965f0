//! What a server's replies grant.

use core::fmt;
use core::net::Ipv4Addr;
use core::time::Duration;

use ringfence_config::StaticAddress;
use smoltcp::wire::Ipv4Cidr;

use super::Unused;
use super::message::{self, Reply, Server};
use crate::network::{is_host, subnet};

/// RFC 2131 obliges a server to give the time. One that does not is asked again soon.
const ASSUMED_SECONDS: u32 = 120;
const FOR_EVER: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(in crate::network) struct Lease {
    pub own: StaticAddress,
    pub router: Option<Ipv4Addr>,
    pub(super) server: Server,
    mask: Option<Ipv4Addr>,
    seconds: Option<u32>,
    /// RFC 2131's T1 and T2, and the end, as uptimes.
    pub(super) renew_at: Duration,
    pub(super) rebind_at: Duration,
    pub(super) ends_at: Duration,
}

impl Lease {
    /// Reads an offer or an acknowledgement of a question that was sent at `asked_at`. What it leaves
    /// out stays as it was in the `earlier` one, if that was for the same address.
    pub(super) fn read(
        reply: &Reply,
        earlier: Option<&Self>,
        asked_at: Duration,
    ) -> Result<Self, Unused> {
        let address = reply.message().your_ip();
        if !is_usable(address) {
            return Err(Unused::Address(address));
        }
        let server = reply.word(message::SERVER).map(Ipv4Addr::from_bits);
        let server = server.or(earlier.map(|it| it.server.address)).filter(|&it| is_host(it));
        let server = Server { address: server.ok_or(Unused::NoServer)?, next_hop: reply.next_hop };
        let earlier = earlier.filter(|earlier| earlier.own.address == address);

        let mask = reply.word(message::MASK).map(Ipv4Addr::from_bits);
        let mask = mask.or(earlier.and_then(|it| it.mask));
        let length = match mask {
            Some(mask) => {
                Ipv4Cidr::from_netmask(address, mask).or(Err(Unused::Mask(mask)))?.prefix_len()
            }
            None => length_of_class(address),
        };
        let own = StaticAddress { address, length };
        if subnet(own).broadcast() == Some(address) {
            return Err(Unused::Address(address));
        }
        let routers = reply.option(message::ROUTERS);
        let mut listed = routers.as_chunks().0.iter().map(|&octets| Ipv4Addr::from_octets(octets));
        let router = match earlier {
            Some(earlier) if routers.is_empty() => earlier.router,
            _ => listed.find(|&router| is_usable(router) && router != address),
        };

        let seconds = reply.word(message::LEASE_TIME).or(earlier.and_then(|it| it.seconds));
        let time = Duration::from_secs(seconds.unwrap_or(ASSUMED_SECONDS).into());
        if time.is_zero() {
            return Err(Unused::NoTime);
        }
        // RFC 2131, 4.4.5, has the defaults. They also replace times that are out of order.
        let before = |code, limit| {
            let given = Duration::from_secs(reply.word(code)?.into());
            (!given.is_zero() && given < limit).then_some(given)
        };
        let rebind = before(message::REBINDING_TIME, time).unwrap_or(time * 7 / 8);
        let renew = before(message::RENEWAL_TIME, rebind).unwrap_or(rebind.min(time / 2));
        let [renew_at, rebind_at, ends_at] = [renew, rebind, time].map(|span| asked_at + span);
        Ok(Self { own, router, server, mask, seconds, renew_at, rebind_at, ends_at })
    }

    /// Whether it does no more than extend `earlier`.
    pub(super) fn extends(&self, earlier: &Self) -> bool {
        let terms = |it: &Self| (it.own, it.router, it.server.address);
        terms(self) == terms(earlier)
    }

    /// Logs the terms, and any that had to be assumed.
    pub(super) fn announce(&self) {
        let Self { own, server: Server { address: server, .. }, .. } = self;
        let router = fmt::from_fn(|f| match self.router {
            Some(router) => write!(f, "router {router}"),
            None => f.write_str("no router"),
        });
        let time = fmt::from_fn(|f| match self.seconds.unwrap_or(ASSUMED_SECONDS) {
            FOR_EVER => f.write_str("ever"),
            seconds => write!(f, "{seconds} s"),
        });
        log::info!("management: address {own}, from DHCP server {server}, for {time}; {router}");
        if self.mask.is_none() {
            let length = own.length;
            log::warn!(
                "management: DHCP server {server} gave no subnet mask, so /{length} is assumed; \
                 set its option 1"
            );
        }
        if self.seconds.is_none() {
            log::warn!(
                "management: DHCP server {server} gave no lease time, so {time} is assumed; \
                 set its option 51"
            );
        }
    }
}

fn is_usable(address: Ipv4Addr) -> bool {
    is_host(address) && !address.is_loopback()
}

/// What other clients assume too, when a server gives no mask.
fn length_of_class(address: Ipv4Addr) -> u8 {
    match address.octets()[0] {
        ..128 => 8,
        128..192 => 16,
        _ => 24,
    }
}
