//! A box that does nothing but report what a test tells it to.

use std::collections::VecDeque;
use std::time::Duration;

use ringfence_manage::*;
use ringfence_types::{MacAddress, PciAddress};

pub const MAC: [u8; 6] = [2, 0, 0, 0, 0, 0x10];
pub const TICK: Duration = Duration::from_micros(100);
/// What a module with a mind of its own might call itself.
pub const AWKWARD: &str = "a\"b\\c\n\u{1b}[2J\u{9b}\u{202e}é🦀";

pub struct Cable {
    pub up: bool,
    pub to_box: VecDeque<Vec<u8>>,
    pub from_box: VecDeque<Vec<u8>>,
}

impl FramePort for Cable {
    fn mac(&self) -> MacAddress {
        MacAddress(MAC)
    }

    fn link_up(&self) -> bool {
        self.up
    }

    fn receive(&mut self, frame: &mut [u8]) -> Option<usize> {
        let next = self.to_box.pop_front()?;
        frame.get_mut(..next.len())?.copy_from_slice(&next);
        Some(next.len())
    }

    fn transmit(&mut self, frame: &[u8]) {
        self.from_box.push_back(frame.to_vec());
    }
}

pub struct Pretend {
    pub status: Status,
    pub pace: GeneratorPace,
    pub cores: Cores,
    pub recorder: Option<RecorderStatus>,
    pub iotlb_probe: Option<IotlbProbe>,
    pub rfc2544: Option<Rfc2544>,
    pub snapshots: usize,
    pub cable: Cable,
    pub machine: crate::report::Machine,
}

impl Subject for Pretend {
    fn status(&mut self) -> Status {
        self.snapshots += 1;
        self.status.clone()
    }

    fn management_port(&mut self) -> Option<&mut dyn FramePort> {
        Some(&mut self.cable)
    }

    fn hardware(&self) -> Option<&dyn Hardware> {
        Some(&self.machine)
    }

    fn cores(&mut self) -> Cores {
        self.cores.clone()
    }

    fn recorder(&mut self) -> Option<RecorderStatus> {
        self.recorder.clone()
    }

    fn iotlb_probe(&mut self) -> Option<IotlbProbe> {
        self.iotlb_probe.clone()
    }

    fn rfc2544(&mut self) -> Option<Rfc2544> {
        self.rfc2544.clone()
    }

    fn generator_pace(&mut self) -> GeneratorPace {
        self.pace
    }
}

pub struct Fixture {
    pub operator: Operator,
    pub subject: Pretend,
    pub now: Duration,
}

pub fn port(function: u8) -> PortStatus {
    PortStatus {
        model: "82599ES".into(),
        role: "wire",
        state: "running",
        link: LinkStatus { up: true, mbps: 10_000 },
        drops: vec![("filtered", 0), ("oversize", 0)],
        ..PortStatus::new(PciAddress::from_requester_id(0, 0x100 + u16::from(function)))
    }
}

impl Fixture {
    /// One wire that is up, under the configuration in `file`.
    pub fn new(file: &str) -> Self {
        let config =
            ringfence_config::load_full(Some(file.as_bytes()), "", &mut |_| unreachable!())
                .unwrap();
        let uplink = PortStatus {
            name: Some("uplink".into()),
            module: Some(AWKWARD.into()),
            rx_frames: 1000,
            errors: vec![("crc", 2)],
            drops: vec![("filtered", 7), ("oversize", 0)],
            ..port(0)
        };
        let ports = [uplink.address, port(1).address];
        let status = Status {
            cores: 1,
            wires: vec![WireStatus { name: Some("core".into()), ports, up: true }],
            ports: vec![uplink, PortStatus { tx_frames: 993, ..port(1) }],
            rule_hits: (0..config.policy.rules.len() as u64).collect(),
            ..Status::default()
        };
        let cable = Cable { up: true, to_box: VecDeque::new(), from_box: VecDeque::new() };
        let subject = Pretend {
            status,
            pace: GeneratorPace::default(),
            cores: Cores::default(),
            recorder: None,
            iotlb_probe: None,
            rfc2544: None,
            snapshots: 0,
            cable,
            machine: Default::default(),
        };
        Self { operator: Operator::start(Some(config.into()), 1), subject, now: Duration::ZERO }
    }

    pub fn step(&mut self) {
        self.now += TICK;
        self.operator.step(self.now, &mut self.subject);
    }

    pub fn log(&mut self, level: log::Level, text: &str) {
        self.operator.record(self.now, level, text);
    }
}

/// Two cores, of which only the second knows its speed and its node.
pub fn cores() -> Cores {
    let [longest_gap, recent_gap] = [1_250_000_700, 8400].map(Duration::from_nanos);
    let first = WorkerStatus { cpu: 2, longest_gap, recent_gap, ..WorkerStatus::default() };
    let second = WorkerStatus { cpu: 36, node: Some(1), megahertz: Some(3300), ..first };
    Cores { workers: vec![first, second], smis: Some(0) }
}

pub fn rules(count: usize) -> String {
    (0..count)
        .map(|n| format!("[[rule]]\naction = 'drop'\nname = 'r\"{n}'\nvlan = {n}\n"))
        .collect()
}
