//! A box with the operator's network on its management port.
//!
//! That network is a second TCP stack in this process. The command reaches it through a listener
//! on loopback. The consoles have a clock of their own, which moves only as they are stepped.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use ringfence_appliance::Appliance;
use ringfence_channel::{PORT, public_half};
use ringfence_config::SecretKey;
use ringfence_manage::{
    ConnectionTable, Control, FramePort, Inspect, Operator, PortDetails, Status, Subject,
};
use ringfence_model::{Card, CardConfig};
use ringfence_stage::Stage;
use ringfence_tests::{Rig, ringfence};
use ringfence_types::{MacAddress, PciAddress};
use serde_json::Value;
use smoltcp::iface::{self, Interface, SocketHandle, SocketSet};
use smoltcp::phy::{self, DeviceCapabilities};
use smoltcp::socket::tcp;
use smoltcp::wire::{EthernetAddress, Ipv4Cidr};
use tempfile::TempDir;

pub const BOX: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);
pub const OFFICE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 5);
pub const OFFICE_MAC: [u8; 6] = [2, 0, 0, 0, 0, 5];
pub const BOX_MAC: [u8; 6] = [2, 0, 0, 0, 0, 10];
/// Another host on the same network.
pub const ELSEWHERE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 66);
const SLICE: Duration = Duration::from_micros(100);
const REAL_PATIENCE: Duration = Duration::from_secs(120);

pub fn operator_key() -> SecretKey {
    SecretKey::new([1; 32])
}

/// The `[management]` table of a box that names [`operator_key`].
pub fn management() -> String {
    let key = public_half(&operator_key());
    format!("[management]\nport = '02:00.1'\naddress = '{BOX}/24'\noperators = ['{key}']\n")
}

#[derive(Default)]
pub struct Cable {
    pub to_box: VecDeque<Vec<u8>>,
    from_box: VecDeque<Vec<u8>>,
    pub is_cut: bool,
}

/// Stands in for the recorder's drive, given an offset and a length.
pub type ReadDrive = Box<dyn FnMut(u64, usize) -> Result<Option<Vec<u8>>, String>>;

/// The appliance, with [`Cable`] in place of its management port's card.
struct Patched<'p>(&'p mut Appliance, &'p mut Cable, &'p mut Option<ReadDrive>);

impl Subject for Patched<'_> {
    fn status(&mut self) -> Status {
        self.0.status()
    }

    fn management_port(&mut self) -> Option<&mut dyn FramePort> {
        Some(self.1)
    }

    fn port_details(&mut self) -> PortDetails {
        self.0.port_details()
    }

    fn blink(&mut self, port: PciAddress, time: Duration) -> Result<(), String> {
        self.0.blink(port, time)
    }

    fn connections(&mut self) -> Option<&mut dyn ConnectionTable> {
        self.0.connections()
    }

    fn inspect(&mut self) -> Option<&mut dyn Inspect> {
        self.0.inspect()
    }

    fn hardware(&self) -> Option<&dyn ringfence_manage::Hardware> {
        self.0.hardware()
    }

    fn read_recording(&mut self, offset: u64, len: usize) -> Result<Option<Vec<u8>>, String> {
        match self.2 {
            Some(read) => read(offset, len),
            None => self.0.read_recording(offset, len),
        }
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        self.0.control()
    }
}

impl FramePort for Cable {
    fn mac(&self) -> MacAddress {
        MacAddress(BOX_MAC)
    }

    fn link_up(&self) -> bool {
        !self.is_cut
    }

    fn receive(&mut self, into: &mut [u8]) -> Option<usize> {
        let frame = self.to_box.pop_front()?;
        into[..frame.len()].copy_from_slice(&frame);
        Some(frame.len())
    }

    fn transmit(&mut self, frame: &[u8]) {
        self.from_box.push_back(frame.into());
    }
}

pub struct Arrival(Vec<u8>);
pub struct Departure<'c>(&'c mut Cable);

impl phy::Device for Cable {
    type RxToken<'t> = Arrival;
    type TxToken<'t> = Departure<'t>;

    fn receive(&mut self, _: smoltcp::time::Instant) -> Option<(Arrival, Departure<'_>)> {
        Some((Arrival(self.from_box.pop_front()?), Departure(self)))
    }

    fn transmit(&mut self, _: smoltcp::time::Instant) -> Option<Departure<'_>> {
        Some(Departure(self))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.max_transmission_unit = 1514;
        capabilities
    }
}

impl phy::RxToken for Arrival {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl phy::TxToken for Departure<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, fill: F) -> R {
        let mut frame = vec![0; len];
        let result = fill(&mut frame);
        self.0.to_box.extend((!self.0.is_cut).then_some(frame));
        result
    }
}

pub struct Desk {
    pub rig: Rig,
    pub operator: Operator,
    pub now: Duration,
    pub cable: Cable,
    pub drive: Option<ReadDrive>,
    interface: Interface,
    sockets: SocketSet<'static>,
    next_port: u16,
    /// The command's working folder and home, which holds `operator.key`.
    pub folder: Arc<TempDir>,
    pub listener: Arc<TcpListener>,
    relays: Vec<(TcpStream, SocketHandle)>,
    /// How many more bytes from the command get through before its connection is cut.
    pub cut_after: usize,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ended {
    code: Option<i32>,
    pub output: Vec<u8>,
    pub errors: String,
}

impl Ended {
    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn succeeds(&self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.errors);
        String::from_utf8_lossy(&self.output).into()
    }

    #[track_caller]
    pub fn fails_saying(&self, parts: &[&str]) {
        assert_eq!(self.code, Some(1), "{}", self.errors);
        crate::assert_holds(&self.errors, parts);
    }
}

fn cards() -> [Card; 2] {
    [1, 2].map(|card| {
        let macs = [0, 1].map(|port| [2, 0, 0, 0, card, port]);
        Card::new(CardConfig { macs, ..CardConfig::default() })
    })
}

impl Desk {
    /// A box whose configuration is `config` and then the usual `[management]`.
    pub fn new(config: &str) -> Self {
        Self::whole(&format!("{config}\n{}", management()))
    }

    pub fn whole(config: &str) -> Self {
        Self::of(Rig::with_vtd(cards(), config), config, Some([9; 32]))
    }

    pub fn with_stage(config: &str, create: fn() -> Box<dyn Stage>) -> Self {
        let config = format!("{config}\n{}", management());
        Self::of(Rig::with_stage(cards(), &config, create), &config, Some([9; 32]))
    }

    pub fn with_seed(config: &str, seed: Option<[u8; 32]>) -> Self {
        Self::of(Rig::with_vtd(cards(), config), config, seed)
    }

    fn of(mut rig: Rig, config: &str, seed: Option<[u8; 32]>) -> Self {
        let loaded = ringfence_config::load_full(Some(config.as_bytes()), "", &mut |_| panic!());
        let mut operator = Operator::start(Some(Arc::new(loaded.unwrap())), 1);
        operator.open_channel(seed, "");
        if rig.status().problem.is_none() && rig.appliance().port_details().failed.is_empty() {
            rig.wait_until_forwarding();
        }
        let (mut cable, own) =
            (Cable::default(), iface::Config::new(EthernetAddress(OFFICE_MAC).into()));
        let mut interface = Interface::new(own, &mut cable, smoltcp::time::Instant::ZERO);
        let addresses = [OFFICE, ELSEWHERE].map(|address| Ipv4Cidr::new(address, 24).into());
        interface.update_ip_addrs(|all| all.extend(addresses));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut desk = Self {
            rig,
            operator,
            now: Duration::ZERO,
            cable,
            drive: None,
            interface,
            sockets: SocketSet::new(Vec::new()),
            next_port: 1024,
            folder: Arc::new(TempDir::new().unwrap()),
            listener: Arc::new(listener),
            relays: Vec::new(),
            cut_after: usize::MAX,
        };
        let key = desk.write("operator.key", operator_key().reveal().to_string());
        fs::set_permissions(key, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        desk.steps(10);
        desk
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn step(&mut self) {
        self.rig.step();
        self.now += SLICE;
        self.operator
            .step(self.now, &mut Patched(self.rig.appliance(), &mut self.cable, &mut self.drive));
        let now = smoltcp::time::Instant::from_micros(self.now.as_micros() as i64);
        self.interface.poll(now, &mut self.cable, &mut self.sockets);
    }

    pub fn steps(&mut self, count: usize) {
        (0..count).for_each(|_| self.step());
    }

    /// Lets so much time pass for the consoles, a second at a time.
    pub fn wait(&mut self, time: Duration) {
        for _ in 0..time.as_secs() {
            self.now += crate::SECOND - 20 * SLICE;
            self.steps(20);
        }
    }

    pub fn dial(&mut self, from: Ipv4Addr, port: u16) -> SocketHandle {
        let buffer = || tcp::SocketBuffer::new(vec![0; 32 * 1024]);
        let mut socket = tcp::Socket::new(buffer(), buffer());
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        self.next_port += 1;
        socket.connect(self.interface.context(), (BOX, port), (from, self.next_port)).unwrap();
        self.sockets.add(socket)
    }

    pub fn socket(&mut self, handle: SocketHandle) -> &mut tcp::Socket<'static> {
        self.sockets.get_mut(handle)
    }

    pub fn hang_up(&mut self, handle: SocketHandle) {
        self.socket(handle).abort();
        self.steps(3);
        self.sockets.remove(handle);
    }

    /// Drops a connection without a word to the box.
    pub fn forget(&mut self, handle: SocketHandle) {
        self.sockets.remove(handle);
    }

    /// Carries the command's bytes to the box and back. Says whether there were any.
    pub fn relay(&mut self) -> bool {
        if let Ok((stream, _)) = self.listener.accept() {
            stream.set_nonblocking(true).and_then(|()| stream.set_nodelay(true)).unwrap();
            let socket = self.dial(OFFICE, PORT);
            self.relays.push((stream, socket));
        }
        let mut has_moved = !self.cable.to_box.is_empty();
        for (mut stream, handle) in std::mem::take(&mut self.relays) {
            let socket = self.sockets.get_mut::<tcp::Socket>(handle);
            let mut is_over = !socket.is_open() || (socket.may_send() && !socket.may_recv());
            let mut count = |moved: std::io::Result<usize>| {
                is_over |= !matches!(&moved, Ok(1..))
                    && !moved.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
                has_moved |= moved.is_ok();
                (moved.unwrap_or(0), ())
            };
            if socket.can_recv() {
                socket.recv(|bytes| count(stream.write(bytes))).unwrap();
            }
            if socket.can_send() {
                let read = |room: &mut [u8]| {
                    let most = room.len().min(self.cut_after);
                    let read = count(stream.read(&mut room[..most]));
                    self.cut_after -= read.0;
                    read
                };
                socket.send(read).unwrap();
            }
            if is_over {
                self.hang_up(handle);
            } else {
                self.relays.push((stream, handle));
            }
        }
        has_moved
    }

    pub fn host(&self) -> String {
        self.listener.local_addr().unwrap().to_string()
    }

    /// `ringfence VERB HOST --key operator.key` and then `rest`.
    pub fn command(&self, verb: &str, rest: &[&str]) -> Command {
        let (mut command, folder) = (ringfence(), self.folder.path());
        command.current_dir(folder).env("HOME", folder).env_remove("XDG_CONFIG_HOME");
        command.args(verb.split(' ')).arg(self.host()).args(rest);
        if !rest.contains(&"--key") {
            command.args(["--key", "operator.key"]);
        }
        let [output, errors] =
            ["output", "errors"].map(|it| File::create(folder.join(it)).unwrap());
        command.stdout(output).stderr(errors);
        command
    }

    /// What the latest command has written to standard error so far.
    pub fn errors(&self) -> String {
        fs::read_to_string(self.folder.path().join("errors")).unwrap()
    }

    /// Runs the box until `done` says so, which it is asked at each step.
    #[track_caller]
    pub fn serve_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + REAL_PATIENCE;
        while !done(self) {
            assert!(Instant::now() < deadline, "it never happened: {}", self.errors());
            self.step();
            // The consoles' clock must not outrun the command's.
            if !self.relay() {
                thread::sleep(SLICE);
            }
        }
    }

    /// Runs the box until `child` has ended, with `beside` called at each step.
    #[track_caller]
    pub fn finish(&mut self, mut child: Child, mut beside: impl FnMut(&mut Self)) -> Ended {
        self.serve_until(|desk| {
            beside(desk);
            desk.relays.is_empty() && child.try_wait().unwrap().is_some()
        });
        let output = fs::read(self.folder.path().join("output")).unwrap();
        Ended { code: child.wait().unwrap().code(), output, errors: self.errors() }
    }

    #[track_caller]
    pub fn run(&mut self, verb: &str, rest: &[&str]) -> Ended {
        let child = self.command(verb, rest).spawn().unwrap();
        self.finish(child, |_| {})
    }

    /// Starts `ringfence apply` with a file that holds `config`.
    pub fn start_apply(&mut self, config: impl AsRef<[u8]>, flags: &[&str]) -> Child {
        self.write("new.toml", config);
        self.command("apply", &[&["new.toml"], flags].concat()).spawn().unwrap()
    }

    #[track_caller]
    pub fn apply(&mut self, config: impl AsRef<[u8]>, flags: &[&str]) -> Ended {
        let child = self.start_apply(config, flags);
        self.finish(child, |_| {})
    }

    /// What the serial console answers, without the echo and the prompt.
    pub fn serial(&mut self, line: &str) -> String {
        let (mut keys, mut shown) = (line.bytes().chain([b'\r']).peekable(), Vec::new());
        while keys.peek().is_some() || self.operator.mid_reply() {
            if let Some(key) = keys.next_if(|_| self.operator.accepts_input()) {
                self.operator.type_byte(key);
            }
            self.step();
            let output = self.operator.output();
            shown.extend(output);
            self.operator.consume_output(output.len());
        }
        let shown = String::from_utf8(shown).unwrap().replace("\r\n", "\n");
        shown[line.len() + 1..].trim_end_matches("ringfence> ").into()
    }

    pub fn status(&mut self) -> Value {
        self.serial("status json").parse().unwrap()
    }

    pub fn policy(&mut self) -> Value {
        self.status()["policy"].clone()
    }

    /// Those of the UDP `ports` to which a frame crosses the first wire.
    pub fn passes(&mut self, ports: &[u16]) -> Vec<u16> {
        let frames: Vec<_> =
            ports.iter().map(|port| crate::to_port(*port, (*port).into())).collect();
        self.rig.carry(0, 1, &frames).iter().map(|frame| crate::number_of(frame) as u16).collect()
    }
}
