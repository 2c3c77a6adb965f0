//! The parts of a box that forwards, and their housekeeping.

use crate::follow::Follower;
use crate::guard::add_new;
use crate::lanes::{Bulletins, Lanes};
use crate::layout::Layout;
use crate::management::ManagementPort;
use crate::placement::BOOT_CORE;
use crate::port::{Port, SharedPort};
use crate::pulse::{Pulse, STOPPED};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::pin::Pin;
use core::task::{Context, Waker};
use core::time::Duration;
use ringfence_base::Clock;
use ringfence_forward::{Measurement, Worker};
use ringfence_manage::{BridgeStatus, GeneratorStatus, Latency, Status, WireStatus};
use ringfence_types::PciAddress;

/// How far the ports have come since boot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Starting,
    /// Each has started, or failed to.
    Tried,
    /// Each has started.
    Ready,
}

pub(crate) struct Running {
    layout: Layout,
    /// The ports in use, by their index in the layout.
    ports: BTreeMap<usize, SharedPort>,
    supervisors: Vec<Pin<Box<dyn Future<Output = ()>>>>,
    next_supervisor: usize,
    followers: Vec<([SharedPort; 2], Follower)>,
    own_worker: Option<Worker>,
    pub(crate) other_workers: Vec<(usize, Worker)>,
    pub(crate) pulse: Pulse,
    pub(crate) management: Option<ManagementPort>,
    bulletins: Bulletins,
}

impl Running {
    pub(crate) fn new(
        layout: Layout,
        ports: BTreeMap<usize, SharedPort>,
        supervisors: impl Iterator<Item = impl Future<Output = ()> + 'static>,
        lanes: Lanes,
        management: Option<ManagementPort>,
        clock: Clock,
    ) -> Self {
        let workers = lanes
            .by_core
            .into_iter()
            .map(|(core, lanes)| (core, Worker::new(lanes, clock.clone())));
        let mut workers: BTreeMap<_, _> = workers.collect();
        let following = layout.wires.iter().filter(|wire| wire.link_follow);
        following
            .clone()
            .flat_map(|wire| wire.ports)
            .for_each(|port| ports[&port].borrow_mut().follows = true);
        Self {
            followers: following
                .map(|wire| (wire.ports.map(|port| ports[&port].clone()), Follower::new()))
                .collect(),
            supervisors: supervisors.map(|supervisor| Box::pin(supervisor) as _).collect(),
            next_supervisor: 0,
            pulse: Pulse::new(workers.values().map(Worker::heartbeat)),
            own_worker: workers.remove(&BOOT_CORE),
            other_workers: workers.into_iter().collect(),
            bulletins: lanes.bulletins,
            layout,
            ports,
            management,
        }
    }

    /// Forwards if this core does, and gives one port's supervisor its turn.
    pub(crate) fn step(&mut self) {
        if let Some(worker) = &mut self.own_worker {
            worker.step();
        }
        self.next_supervisor = (self.next_supervisor + 1) % self.supervisors.len();
        let _ = self.supervisors[self.next_supervisor]
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()));
    }

    /// What is due about every millisecond.
    pub(crate) fn tend(&mut self, now: Duration) {
        self.management.iter_mut().for_each(|management| management.tend(now));
        self.ports.values().for_each(|port| port.borrow_mut().check_queues());
        self.pulse.check(now);
        // Lit links would keep the neighbours sending into a box that forwards nothing.
        let has_stopped = self.pulse.has_stopped();
        for (ports, follower) in &mut self.followers {
            let dark = follower.update(ports.each_ref().map(|port| port.borrow().is_up()), now);
            ports
                .iter()
                .zip(dark)
                .for_each(|(port, dark)| port.borrow_mut().dark = dark || has_stopped);
        }
        self.report_generator();
    }

    pub(crate) fn stage(&self) -> Stage {
        let all = |test: fn(&Port) -> bool| self.ports.values().all(|port| test(&port.borrow()));
        match (all(Port::has_been_tried), all(|port| port.has_run)) {
            (_, true) => Stage::Ready,
            (true, false) => Stage::Tried,
            (false, false) => Stage::Starting,
        }
    }

    pub(crate) fn announce_jobs(&self) {
        let labels = |ports: &[usize]| -> Vec<_> {
            ports.iter().map(|port| self.ports[port].borrow().label.clone()).collect()
        };
        let titled = |kind, name: &Option<_>| {
            name.as_ref().map_or(String::from(kind), |name| format!("{kind} {name}"))
        };
        for wire in &self.layout.wires {
            log::info!("{}: {}", titled("wire", &wire.name), labels(&wire.ports).join(" <-> "));
        }
        for bridge in &self.layout.bridges {
            let (title, ports) = (titled("bridge", &bridge.name), labels(&bridge.ports).join(", "));
            log::info!("{title}: {ports}; it runs no spanning tree, and passes BPDUs");
        }
    }

    /// Holds a DMA fault against the port at `source`, if there is one. Returns that port's name.
    pub(crate) fn blame(&self, source: PciAddress) -> Option<String> {
        let port = self.ports.values().find(|port| port.borrow().function.address() == source)?;
        port.borrow_mut().blame_for_fault();
        port.borrow().status.name.clone()
    }

    fn report_generator(&mut self) {
        let Some((bulletin, latest)) = &mut self.bulletins.generator else { return };
        let was_finished = latest.finished;
        bulletin.refresh(latest);
        if latest.finished && !was_finished {
            let GeneratorStatus {
                sent,
                received,
                lost,
                reordered,
                frames_per_second,
                latency_ns,
                ..
            } = generator_status(latest);
            let (mpps, micro) = (frames_per_second / 1_000_000, frames_per_second % 1_000_000);
            let Latency { p50, p99, p999, max } = latency_ns;
            log::info!(
                "generator: finished: sent {sent}, received {received}, lost {lost}, reordered {reordered}, \
                 {mpps}.{micro:06} Mpps; latency in ns: p50 {p50}, p99 {p99}, p99.9 {p999}, max {max}"
            );
        }
    }

    /// `status.ports` starts with every candidate, in the layout's order.
    pub(crate) fn fill_in(&mut self, status: &mut Status) {
        let has_stopped = self.pulse.has_stopped();
        if has_stopped {
            status.problem = Some(STOPPED.into());
        }
        for (&index, port) in &self.ports {
            status.ports[index] = port.borrow_mut().status();
            add_new(&mut status.iommu.weaknesses, &port.borrow().weaknesses);
        }
        let ports = &status.ports;
        let links_up = |members: &[usize]| {
            members.iter().filter(|&&port| ports[port].link.up && !has_stopped).count()
        };
        for wire in &self.layout.wires {
            let (name, up) = (wire.name.clone(), links_up(&wire.ports) == 2);
            status.wires.push(WireStatus {
                name,
                ports: wire.ports.map(|port| ports[port].address),
                up,
            });
        }
        for (bridge, (bulletin, stations)) in
            self.layout.bridges.iter().zip(&mut self.bulletins.stations)
        {
            bulletin.refresh(stations);
            status.bridges.push(BridgeStatus {
                name: bridge.name.clone(),
                ports: bridge.ports.iter().map(|&port| ports[port].address).collect(),
                up: links_up(&bridge.ports) >= 2,
                addresses: *stations as u64,
            });
        }
        for (bulletin, hits) in &mut self.bulletins.rule_hits {
            bulletin.refresh(hits);
            status.rule_hits.iter_mut().zip(&*hits).for_each(|(total, hits)| *total += hits);
        }
        status.generator =
            self.bulletins.generator.as_ref().map(|(_, latest)| generator_status(latest));
    }
}

fn generator_status(&Measurement { sent, finished, report }: &Measurement) -> GeneratorStatus {
    let latency = report.latency.map(|it| Latency {
        p50: it.p50_ns,
        p99: it.p99_ns,
        p999: it.p999_ns,
        max: it.max_ns,
    });
    GeneratorStatus {
        finished,
        sent,
        received: report.received,
        lost: report.lost,
        reordered: report.reordered,
        frames_per_second: report.frames_per_second,
        latency_ns: latency.unwrap_or_default(),
    }
}
