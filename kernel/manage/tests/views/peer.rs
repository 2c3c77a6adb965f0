//! Another host on the management port's cable.

use std::net::Ipv4Addr;
use std::time::Duration;

use smoltcp::iface::{Config, Interface, SocketHandle, SocketSet};
use smoltcp::phy::{Device, DeviceCapabilities, RxToken, TxToken};
use smoltcp::socket::{tcp, udp};
use smoltcp::time::Instant;
use smoltcp::wire::{EthernetAddress, Ipv4Cidr};

use crate::fixture::{Cable, Fixture};

pub const BOX: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);
pub const PEER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 5);
pub const PEER_MAC: EthernetAddress = EthernetAddress([2, 0, 0, 0, 0, 5]);
const PATIENCE: Duration = Duration::from_secs(120);

/// The cable's far end, which keeps a copy of what it sends.
struct Plug<'p>(&'p mut Cable, &'p mut Vec<Vec<u8>>);
struct Frame(Vec<u8>);

impl Device for Plug<'_> {
    type RxToken<'t>
        = Frame
    where
        Self: 't;
    type TxToken<'t>
        = Plug<'t>
    where
        Self: 't;

    fn receive(&mut self, _: Instant) -> Option<(Frame, Plug<'_>)> {
        Some((Frame(self.0.from_box.pop_front()?), Plug(self.0, self.1)))
    }

    fn transmit(&mut self, _: Instant) -> Option<Plug<'_>> {
        Some(Plug(self.0, self.1))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = 1514;
        capabilities
    }
}

impl RxToken for Frame {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl TxToken for Plug<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let mut frame = vec![0; length];
        let result = fill(&mut frame);
        self.1.push(frame.clone());
        self.0.to_box.push_back(frame);
        result
    }
}

pub struct Peer {
    pub fixture: Fixture,
    pub sent: Vec<Vec<u8>>,
    pub syslog: Vec<String>,
    interface: Interface,
    sockets: SocketSet<'static>,
    syslog_socket: SocketHandle,
    address: Ipv4Addr,
    next_port: u16,
}

impl Peer {
    /// A box with a static address and this host as its syslog server, and with `rest` in its file.
    pub fn new(rest: &str) -> Self {
        let table =
            format!("[management]\nport = '0:5.0'\naddress = '{BOX}/24'\nsyslog = '{PEER}'\n");
        Self::beside(Fixture::new(&(table + rest)))
    }

    pub fn beside(mut fixture: Fixture) -> Self {
        // The box needs a moment to take its address.
        (0..10).for_each(|_| fixture.step());
        let mut sent = Vec::new();
        let mut plug = Plug(&mut fixture.subject.cable, &mut sent);
        let mut interface = Interface::new(Config::new(PEER_MAC.into()), &mut plug, Instant::ZERO);
        interface.update_ip_addrs(|all| all.push(Ipv4Cidr::new(PEER, 24).into()).unwrap());
        let buffer = || udp::PacketBuffer::new(vec![udp::PacketMetadata::EMPTY; 4], vec![0; 8192]);
        let mut socket = udp::Socket::new(buffer(), buffer());
        socket.bind(514).unwrap();
        let mut sockets = SocketSet::new(Vec::new());
        let syslog_socket = sockets.add(socket);
        Self {
            fixture,
            sent,
            syslog: Vec::new(),
            interface,
            sockets,
            syslog_socket,
            address: PEER,
            next_port: 1024,
        }
    }

    /// Becomes a host on another network, and the router on the way to it.
    pub fn move_behind_a_router(&mut self) {
        self.address = Ipv4Addr::new(198, 51, 100, 7);
        let far = Ipv4Cidr::new(self.address, 24).into();
        self.interface.update_ip_addrs(|all| all.push(far).unwrap());
    }

    pub fn step(&mut self) {
        self.fixture.step();
        let now = Instant::from_micros(self.fixture.now.as_micros() as i64);
        let mut plug = Plug(&mut self.fixture.subject.cable, &mut self.sent);
        self.interface.poll(now, &mut plug, &mut self.sockets);
        while let Ok((message, _)) = self.sockets.get_mut::<udp::Socket>(self.syslog_socket).recv()
        {
            self.syslog.push(String::from_utf8(message.to_vec()).unwrap());
        }
    }

    #[track_caller]
    pub fn until(&mut self, mut condition: impl FnMut(&mut Self) -> bool) {
        let deadline = self.fixture.now + PATIENCE;
        while !condition(self) {
            assert!(self.fixture.now < deadline, "it never happened");
            self.step();
        }
    }

    pub fn wait(&mut self, time: Duration) {
        let end = self.fixture.now + time;
        self.until(|peer| peer.fixture.now >= end);
    }

    pub fn socket(&mut self, handle: SocketHandle) -> &mut tcp::Socket<'static> {
        self.sockets.get_mut(handle)
    }

    /// Connects and sends `request`, or gives nothing if the box refuses the connection.
    pub fn open(&mut self, request: &str) -> Option<SocketHandle> {
        let buffer = || tcp::SocketBuffer::new(vec![0; 65536]);
        let mut socket = tcp::Socket::new(buffer(), buffer());
        self.next_port += 1;
        socket
            .connect(self.interface.context(), (BOX, 80), (self.address, self.next_port))
            .unwrap();
        let handle = self.sockets.add(socket);
        self.until(|peer| peer.socket(handle).state() != tcp::State::SynSent);
        assert_eq!(self.socket(handle).send_slice(request.as_bytes()).ok()?, request.len());
        Some(handle)
    }

    /// Reads to the end and closes. The error is what came before a reset.
    pub fn finish(&mut self, handle: SocketHandle) -> Result<String, String> {
        let (mut bytes, mut end) = (Vec::new(), None);
        self.until(|peer| {
            end =
                peer.socket(handle).recv(|data| (data.len(), bytes.extend_from_slice(data))).err();
            end.is_some()
        });
        self.socket(handle).close();
        self.until(|peer| !peer.socket(handle).is_open());
        self.sockets.remove(handle);
        let text = String::from_utf8_lossy(&bytes).into_owned();
        if end == Some(tcp::RecvError::Finished) { Ok(text) } else { Err(text) }
    }

    /// The status code and the body.
    pub fn ask(&mut self, request: &str) -> (u16, String) {
        let handle = self.open(request).expect("the box takes the connection");
        let response = self.finish(handle).expect("the response ends in order");
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head["HTTP/1.1 ".len()..][..3].parse().unwrap(), body.into())
    }

    pub fn get(&mut self, path: &str) -> (u16, String) {
        self.ask(&format!("GET {path} HTTP/1.1\r\nHost: box\r\n\r\n"))
    }
}
