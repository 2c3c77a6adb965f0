//! The management port's IPv4 stack: an address, ping, HTTP and syslog.

mod device;
mod request;
mod server;
mod syslog;

use alloc::vec::Vec;
use core::net::Ipv4Addr;
use core::time::Duration;

use ringfence_config::{Management, StaticAddress};
use smoltcp::iface::{self, Interface, SocketHandle, SocketSet};
use smoltcp::socket::dhcpv4;
use smoltcp::time::Instant;
use smoltcp::wire::{EthernetAddress, Ipv4Cidr};

use crate::journal::Journal;
use crate::report::Observer;
use crate::status::ManagementStatus;
use device::{Buffers, Device};
use server::Server;
pub(crate) use server::{BUFFER_BYTES, CONNECTIONS};
use syslog::Syslog;

/// Short, because a switch port often drops frames for a while after its link has come up.
const DHCP_RETRY: smoltcp::time::Duration = smoltcp::time::Duration::from_secs(2);
const GROUP_BIT: u8 = 1;

pub(crate) struct Network {
    settings: Management,
    seed: u64,
    /// Made once the port's own address is known.
    interface: Option<Interface>,
    buffers: Buffers,
    sockets: SocketSet<'static>,
    dhcp: Option<SocketHandle>,
    server: Server,
    syslog: Option<Syslog>,
    address: Option<StaticAddress>,
    had_link: bool,
}

impl Network {
    pub fn new(settings: Management, seed: u64) -> Self {
        let mut sockets = SocketSet::new(Vec::new());
        let dhcp = settings.address.is_none().then(|| {
            let mut socket = dhcpv4::Socket::new();
            let mut retries = socket.get_retry_config();
            retries.discover_timeout = DHCP_RETRY;
            retries.initial_request_timeout = DHCP_RETRY;
            socket.set_retry_config(retries);
            sockets.add(socket)
        });
        Self {
            server: Server::new(&mut sockets),
            syslog: settings.syslog.map(|server| Syslog::new(server, &mut sockets)),
            settings,
            seed,
            interface: None,
            buffers: Buffers::new(),
            sockets,
            dhcp,
            address: None,
            had_link: false,
        }
    }

    pub fn status(&self) -> ManagementStatus {
        ManagementStatus {
            address: self.address,
            served: self.server.served,
            refused: self.server.refused,
            syslog_lost: self.syslog.as_ref().map_or(0, |syslog| syslog.lost),
        }
    }

    /// Takes at most one frame, sends at most one for each socket, and serves one connection. Tells whether there
    /// was a link on which to do so.
    pub fn step(&mut self, observer: &mut Observer, journal: &Journal) -> bool {
        let Some(port) = observer.subject.management_port().filter(|port| port.link_up()) else {
            self.had_link = false;
            return false;
        };
        let now = instant(observer.now);
        // The card says what its address is, and the stack panics at a group address.
        let mut mac = EthernetAddress(port.mac().0);
        mac.0[0] &= !GROUP_BIT;
        let mut device = Device { port, buffers: &mut self.buffers };
        let interface = self.interface.get_or_insert_with(|| {
            let mut config = iface::Config::new(mac.into());
            config.random_seed = self.seed;
            Interface::new(config, &mut device, now)
        });
        interface.poll_ingress_single(now, &mut device, &mut self.sockets);
        interface.poll_egress(now, &mut device, &mut self.sockets);
        self.tend_address();
        self.server.step(&mut self.sockets, observer);
        if let (Some(syslog), Some(own)) = (&mut self.syslog, self.address) {
            syslog.step(&mut self.sockets, own.address, journal, observer.now);
        }
        true
    }

    fn tend_address(&mut self) {
        let link_is_new = !core::mem::replace(&mut self.had_link, true);
        let Some(handle) = self.dhcp else {
            return self.assign(self.settings.address, self.settings.gateway);
        };
        let socket = self.sockets.get_mut::<dhcpv4::Socket>(handle);
        if link_is_new {
            // The cable may now lead to another network.
            socket.reset();
        }
        match socket.poll() {
            Some(dhcpv4::Event::Configured(lease)) => {
                let own = StaticAddress {
                    address: lease.address.address(),
                    length: lease.address.prefix_len(),
                };
                let router = lease.router.filter(|&router| is_host(router));
                self.assign(Some(own), router);
            }
            Some(dhcpv4::Event::Deconfigured) => self.assign(None, None),
            None => {}
        }
    }

    fn assign(&mut self, address: Option<StaticAddress>, gateway: Option<Ipv4Addr>) {
        let Some(interface) = &mut self.interface else { return };
        // Each table has just been emptied, so neither can be full.
        interface.routes_mut().remove_default_ipv4_route();
        if let Some(gateway) = gateway {
            let _ = interface.routes_mut().add_default_ipv4_route(gateway);
        }
        if core::mem::replace(&mut self.address, address) == address {
            return;
        }
        interface.update_ip_addrs(|addresses| {
            addresses.clear();
            addresses.extend(address.map(|own| Ipv4Cidr::new(own.address, own.length).into()));
        });
        match address {
            Some(own) if self.dhcp.is_some() => log::info!("management: address {own}, from DHCP"),
            Some(own) => log::info!("management: address {own}"),
            None => log::warn!("management: the DHCP lease has ended; asking again"),
        }
    }
}

fn instant(uptime: Duration) -> Instant {
    Instant::from_micros(uptime.as_micros() as i64)
}

/// The stack panics when it is asked to reach a neighbour at any other kind of address.
fn is_host(address: Ipv4Addr) -> bool {
    !(address.is_unspecified() || address.is_multicast() || address.is_broadcast())
}
