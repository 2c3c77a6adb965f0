//! Assembles ports, domains and loops into a box and keeps it running.
//!
//! It needs only a [`Platform`], so the box that boots is also the box that runs against models on
//! the host. It reports through the `log` crate.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod assembly;
#[cfg(feature = "unchecked")]
mod compat;
mod devices;
mod faults;
mod follow;
mod guard;
mod lanes;
mod layout;
mod management;
mod placement;
mod port;
mod pulse;
mod refusal;
mod running;
mod site;
mod supervisor;
mod survey;

#[cfg(feature = "unchecked")]
#[doc(hidden)]
pub use compat::*;
pub use devices::Devices;
pub use ringfence_drivers::pci::EcamRegion;
pub use ringfence_forward::Worker;
pub use ringfence_iommu::{FirmwareTable, KillSwitch};

use alloc::string::String;
use alloc::vec::Vec;
use assembly::{Assembly, idle_status};
use core::time::Duration;
use faults::FaultLog;
use guard::Guard;
use refusal::Refusal;
use ringfence_base::{Clock, Platform};
use ringfence_config::Config;
use ringfence_drivers::pci::Function;
use ringfence_manage::{FramePort, Status, Subject};
use running::{Running, Stage};
use survey::Survey;

const TEND_INTERVAL: Duration = Duration::from_millis(1);
const FAULTS_PER_POLL: usize = 8;

/// What the box runs on, apart from its devices.
struct Host {
    platform: Platform,
    cores: Vec<Option<u32>>,
    seed: u64,
}

/// A box. One that cannot forward says why, and keeps every card confined all the same.
pub struct Appliance {
    clock: Clock,
    functions: Vec<Function>,
    guard: Option<Guard>,
    running: Option<Running>,
    faults: FaultLog,
    /// All of the status that does not change.
    fixed: Status,
    tend_at: Duration,
    announced: Stage,
}

impl Appliance {
    /// Turns translation on and readies the ports that `config` names. They start as the box is
    /// stepped. Given a problem in place of a configuration, the box forwards nothing and says why.
    ///
    /// `cores` holds the NUMA node of each CPU that can run a [`Worker`], the boot core first.
    /// `seed` is a number that the network cannot guess.
    pub fn new(
        devices: Devices,
        cores: Vec<Option<u32>>,
        seed: u64,
        config: Result<&Config, String>,
    ) -> Self {
        let Devices { token, bus, firmware, ram } = devices;
        let host = &Host { platform: token.platform().clone(), cores, seed };
        let (config, problem) = match config {
            Ok(config) => (config, None),
            Err(problem) => (&Config::default(), Some(problem)),
        };
        let mut survey = Survey::of(&bus);
        let wanted =
            if problem.is_none() { layout::wanted(config, &survey.candidates) } else { Vec::new() };
        let ports = survey.candidates.iter().zip(&wanted).filter(|(_, wanted)| **wanted);
        let ports = ports.map(|(port, _)| port.address).collect();
        let mut guard = Guard::take_over(token, &firmware, ram, &bus, config, ports);
        let (running, problem) = match (problem, &mut guard) {
            (Some(problem), _) => (None, Some(problem)),
            (None, Err(Refusal(problem))) => (None, Some(problem.clone())),
            (None, Ok(guard)) => {
                let mut assembly = Assembly { host, config, bus: &bus, guard, survey: &mut survey };
                match assembly.run(&wanted) {
                    Ok(running) => (Some(running), None),
                    Err(Refusal(problem)) => (assembly.run_management_alone(), Some(problem)),
                }
            }
        };

        let idle = survey.candidates.iter().map(|port| idle_status(port, config));
        let fixed = Status {
            problem,
            protection: config.protection,
            cores: running.as_ref().map_or(0, |running| running.pulse.cores()),
            ports: idle.chain(survey.undriven).collect(),
            rule_hits: alloc::vec![0; config.rules.len()],
            ..Status::default()
        };
        let mut appliance = Self {
            clock: host.platform.clock(),
            functions: survey.functions,
            guard: guard.ok(),
            running,
            faults: FaultLog::default(),
            fixed,
            tend_at: Duration::ZERO,
            announced: Stage::Starting,
        };
        appliance.announce_assembly(config, host.cores.len());
        appliance
    }

    fn announce_assembly(&mut self, config: &Config, cpus: usize) {
        self.fixed.iommu.weaknesses = self.guard.iter().flat_map(Guard::weaknesses).collect();
        self.fixed.iommu.description = self.guard.iter().flat_map(Guard::describe).collect();
        self.fixed.iommu.weaknesses.iter().for_each(|line| log::warn!("isolation: {line}"));
        self.running.iter().for_each(Running::announce_jobs);
        if let Some(problem) = self.fixed.problem.clone() {
            if self.running.is_none() {
                self.announce_reach();
            }
            log::error!("not forwarding: {problem}");
        } else if self.fixed.cores < config.cores {
            log::warn!(
                "{} of the {} cores asked for forward: the machine has {cpus}, and no port has more queues to share out",
                self.fixed.cores,
                config.cores
            );
        }
    }

    fn announce_reach(&mut self) {
        self.fixed.iommu.description = self.guard.iter().flat_map(Guard::describe).collect();
        self.fixed.iommu.description.iter().for_each(|line| log::info!("iommu: {line}"));
    }

    fn announce_readiness(&self) {
        let Status { protection, cores, .. } = self.fixed;
        log::info!(
            "ready: protection {protection}, forwarding on {cores} core{}",
            if cores == 1 { "" } else { "s" }
        );
    }

    /// The work of the other cores, each with its index in [`Appliance::new`]'s `cores`. Each must be
    /// stepped from now on.
    pub fn take_workers(&mut self) -> Vec<(usize, Worker)> {
        self.running.iter_mut().flat_map(|running| running.other_workers.drain(..)).collect()
    }

    /// Does a bounded slice of housekeeping, and of forwarding if the boot core has a share.
    pub fn step(&mut self) {
        self.running.iter_mut().for_each(Running::step);
        let now = self.clock.now();
        if now < self.tend_at {
            return;
        }
        self.tend_at = now + TEND_INTERVAL;
        self.poll_faults(now);
        if let Some(running) = &mut self.running {
            running.tend(now);
            let stage = running.stage();
            if stage > self.announced {
                self.announced = stage;
                // A port reaches nothing until it is started, so this is the time to tell.
                self.announce_reach();
                if stage == Stage::Ready && self.fixed.problem.is_none() {
                    self.announce_readiness();
                }
            }
        }
    }

    fn poll_faults(&mut self, now: Duration) {
        let Some(guard) = &self.guard else { return };
        let polled = guard.iommu.take_faults(FAULTS_PER_POLL, |fault| {
            let name = self.running.as_ref().and_then(|running| running.blame(fault.source));
            self.faults.record(fault, name, now);
        });
        self.faults.polled(polled.overflowed, now);
    }

    /// Whether every forwarding core has moved since this last said so.
    pub fn making_progress(&mut self) -> bool {
        self.running.as_mut().is_none_or(|running| running.pulse.take_progress())
    }

    /// A handle that stops all DMA, for the panic path.
    pub fn kill_switch(&self) -> KillSwitch {
        let switch = self.guard.as_ref().map(|guard| guard.iommu.kill_switch()).unwrap_or_default();
        let ports = self.functions.clone();
        switch.preceded_by(move || ports.iter().for_each(Function::disable_bus_master))
    }
}

impl Subject for Appliance {
    fn status(&mut self) -> Status {
        let mut status = self.fixed.clone();
        self.running.iter_mut().for_each(|running| running.fill_in(&mut status));
        status.ports.sort_unstable_by_key(|port| port.address);
        status.iommu.faults = self.faults.total();
        status.iommu.last_faults = self.faults.latest().collect();
        status
    }

    fn management_port(&mut self) -> Option<&mut dyn FramePort> {
        let port = self.running.as_mut()?.management.as_mut()?;
        port.knows_its_address().then_some(port)
    }
}
