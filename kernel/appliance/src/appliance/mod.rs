//! The box as the kernel steps it, and its status.

mod control;
mod hardware;
mod ports;

use crate::assembly::{Assembly, Parts, choose_simd, jobs_of};
use crate::cores::{BOOT_CORE, Liveness, STOPPED, Timing};
use crate::device::{Confined, FaultLog, Strays};
use crate::devices::{Devices, hidden_card_advice};
use crate::first_boot::FirstBoot;
use crate::host::Host;
use crate::isolation::Isolation;
use crate::jobs::{self, FilterJob, Mistake, Plan, ProbeJob, RecordJob, SelfTestJob};
use crate::port::{Candidate, Discovery, IdlePorts};
use crate::problem::Problem;
use crate::roster::Roster;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::Clock;
use ringfence_config::FullConfig;
use ringfence_drivers::nic::Settings;
use ringfence_drivers::nvme::is_nvme;
use ringfence_drivers::pci::Function;
use ringfence_forward::Worker;
use ringfence_iommu::KillSwitch;
use ringfence_manage::{
    ConnectionTable, Control, Cores, FramePort, GeneratorPace, Inspect, IotlbProbe, PortDetails,
    RecorderStatus, SelfTest, Status, Subject,
};
use ringfence_types::PciAddress;

const TEND_INTERVAL: Duration = Duration::from_millis(1);
const FAULTS_PER_POLL: usize = 8;

/// How far the devices have come since boot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Starting,
    /// Each has started, or failed to.
    Tried,
    /// Each has started.
    Ready,
}

/// A box. One that cannot forward says why, and keeps every card confined all the same.
pub struct Appliance {
    clock: Clock,
    /// Missing if the IOMMU could not be taken over.
    isolation: Option<Isolation>,
    parts: Parts,
    candidates: Vec<Candidate>,
    idle: IdlePorts,
    /// Where the ports are, and those that failed at boot.
    details: PortDetails,
    /// There if the box does not know which ports to join.
    first_boot: Option<FirstBoot>,
    /// Every function that the box could drive.
    functions: Vec<Function>,
    liveness: Liveness,
    timing: Timing,
    faults: FaultLog,
    strays: Strays,
    /// All of the status that does not change.
    fixed: Status,
    tend_at: Duration,
    announced: Progress,
    has_described_drives: bool,
    stage_name: Option<&'static str>,
    /// Whether it is known that no wire forwards without a copy.
    copies: bool,
}

impl Appliance {
    /// Turns translation on and readies the ports that `config` names. They start as the box is
    /// stepped. Given a problem in place of a configuration, the box forwards nothing and says why.
    pub fn new(devices: Devices, host: Host, config: Result<&FullConfig, String>) -> Self {
        match config {
            Ok(config) => Self::run(devices, (jobs::plan(config, &host), None), host, config),
            Err(problem) => Self::refused(devices, host, &FullConfig::default(), problem),
        }
    }

    /// A box that forwards nothing because of `problem`. It runs the management port of `config`,
    /// and none of its other jobs.
    #[doc(hidden)]
    pub fn refused(devices: Devices, host: Host, config: &FullConfig, problem: String) -> Self {
        Self::run(devices, (jobs::plan_after_refusal(config, &host), Some(problem)), host, config)
    }

    fn run(
        devices: Devices,
        (plans, refusal): (Vec<Plan>, Option<String>),
        host: Host,
        full: &FullConfig,
    ) -> Self {
        let Devices { token, bus, firmware, ram, stopped } = devices;
        let platform = token.platform().clone();
        let config = &full.base;
        let mut discovery = Discovery::new(&bus);
        let mut ours = jobs::wanted_ports(&plans, &discovery.candidates);
        let disk = full.iotlb_probe.map(|it| it.disk).or(full.record.map(|it| it.disk));
        let drive = disk.and_then(|disk| bus.function(disk)).filter(|it| is_nvme(it)).cloned();
        ours.extend(drive.iter().map(Function::address));
        let isolation = Isolation::new(token, &firmware, ram, &bus, config, ours, stopped);
        if full.keep_bus_masters && stopped {
            log::warn!("keep_bus_masters was read too late; put it on the first line of the file");
        }
        let hidden = hidden_card_advice(&bus).inspect(|advice| log::info!("{advice}"));

        let settings = Settings {
            flow_control: config.flow_control,
            allow_iommu_bypass: isolation.as_ref().is_ok_and(|it| !it.iommu.confines()),
            simd: choose_simd(config),
        };
        let (parts, roster, problem) = match &isolation {
            Err(problem) => {
                if refusal.is_some() && config.management.is_some() {
                    log::error!("no management port: {}", problem.0);
                }
                (Parts::default(), Roster::default(), Some(problem.clone()))
            }
            Ok(isolation) => Assembly {
                platform: &platform,
                host: &host,
                config,
                policy: &full.policy,
                has_operators: !full.access.operators.is_empty(),
                nodes: &full.machine.nodes,
                bus: &bus,
                isolation,
                discovery: &mut discovery,
                settings,
                hidden: hidden.as_deref(),
            }
            .build(plans),
        };
        let problem = refusal.or(problem.map(|Problem(problem)| problem));
        let details = PortDetails {
            places: ports::places(
                (&discovery, &bus),
                (&host, isolation.as_ref().ok()),
                &full.machine.nodes,
            ),
            failed: roster.failed_ports(&discovery, &config.ports, hidden.as_deref()),
        };
        let lacks_pair = problem.is_none() && matches!(roster.mistake, Some(Mistake::NoPair));
        let first_boot = lacks_pair.then(|| FirstBoot {
            began: platform.clock().now(),
            is_logged: false,
            wants_management: config.management.is_none(),
            hidden,
        });
        // The status has the listing in place of this.
        let problem = problem.or(lacks_pair.then(String::new));
        let is_busy = |address| parts.devices().any(|device| device.address() == address);

        let mut appliance = Self {
            clock: platform.clock(),
            candidates: discovery.candidates.clone(),
            idle: IdlePorts::new(&discovery, &bus, settings, is_busy),
            details,
            first_boot,
            isolation: isolation.ok(),
            functions: discovery.functions().into_iter().chain(drive).collect(),
            liveness: Liveness::new(parts.workers.values().map(Worker::heartbeat)),
            timing: Timing::new(&host, &parts.workers),
            faults: FaultLog::default(),
            strays: Strays::new(bus),
            fixed: Status {
                problem,
                protection: config.protection,
                cores: parts.workers.len(),
                ports: discovery.idle_status(&config.ports),
                rule_hits: alloc::vec![0; full.policy.rules.len()],
                ..Status::default()
            },
            has_described_drives: parts.drives.is_empty(),
            parts,
            tend_at: Duration::ZERO,
            announced: Progress::Starting,
            stage_name: host.stage.map(|stage| stage.name),
            copies: false,
        };
        appliance.charge_idle_ports(&roster);
        appliance.announce_assembly(config.cores, host.cores.len());
        appliance
    }

    /// The work of the other cores, each with its index among the [`Host`]'s. Each must be stepped
    /// from now on.
    pub fn take_workers(&mut self) -> Vec<(usize, Worker)> {
        let workers = &mut self.parts.workers;
        let others: Vec<_> = workers.keys().copied().filter(|&core| core != BOOT_CORE).collect();
        others.into_iter().filter_map(|core| Some((core, workers.remove(&core)?))).collect()
    }

    /// Whether the boot core has a share of the forwarding.
    #[doc(hidden)]
    pub fn boot_core_forwards(&self) -> bool {
        self.parts.workers.contains_key(&BOOT_CORE)
    }

    /// Does a bounded slice of housekeeping, and of forwarding if the boot core has a share.
    pub fn step(&mut self) {
        if let Some(worker) = self.parts.workers.get_mut(&BOOT_CORE) {
            worker.step();
        }
        self.parts.supervisors.step();
        self.idle.step();
        let now = self.clock.now();
        if now >= self.tend_at {
            self.tend_at = now + TEND_INTERVAL;
            self.poll_faults(now);
            self.parts.ports.iter().for_each(|port| port.check_queues());
            self.liveness.check(now);
            self.timing.tend(now);
            let stalled = self.liveness.has_stopped();
            self.parts.jobs.iter_mut().for_each(|job| job.tend(now, stalled));
            self.poll_updates();
            self.announce_first_boot(now);
            self.announce_progress();
        }
    }

    /// Whether every forwarding core has moved since this last said so.
    pub fn making_progress(&mut self) -> bool {
        self.fixed.cores == 0 || self.liveness.take_progress()
    }

    /// Lets a self-test ask whether the serial console `has_sent_all` of the log, before a step
    /// that may stop the machine. Call it several times a second.
    #[doc(hidden)]
    pub fn note_console(&mut self, has_sent_all: impl FnOnce() -> bool) {
        if let Some(test) = jobs_of::<SelfTestJob>(&mut self.parts.jobs).next() {
            test.note_console(has_sent_all);
        }
    }

    /// Has a recorder's drive save all that it holds, and says whether the machine may restart. Step
    /// the box until it does, which has a deadline.
    #[doc(hidden)]
    pub fn prepare_restart(&mut self) -> bool {
        jobs_of::<RecordJob>(&mut self.parts.jobs).all(|job| job.prepare_restart())
    }

    /// A handle that stops all DMA, for the panic path.
    pub fn kill_switch(&self) -> KillSwitch {
        let iommu = self.isolation.as_ref().map(|isolation| isolation.iommu.kill_switch());
        let functions = self.functions.clone();
        let stop = move || functions.iter().for_each(Function::disable_bus_master);
        iommu.unwrap_or_default().preceded_by(stop)
    }

    fn poll_faults(&mut self, now: Duration) {
        let Some(isolation) = &self.isolation else { return };
        let polled = isolation.iommu.take_faults(FAULTS_PER_POLL, |fault| {
            jobs_of::<SelfTestJob>(&mut self.parts.jobs).for_each(|test| test.note_fault(fault));
            let culprit = self.parts.devices().find(|device| device.address() == fault.source);
            match culprit {
                Some(device) => device.blame_for_fault(),
                None => self.strays.count(fault.source, now),
            }
            self.faults.record(fault, culprit, now);
        });
        self.strays.stop_one(&isolation.iommu, &isolation.spared);
        if polled.faults < FAULTS_PER_POLL {
            self.strays.caught_up();
        }
        self.faults.polled(polled.overflowed, now);
    }

    /// Devices behind one bridge share its weaknesses, and each is listed once.
    fn add_weaknesses_of_devices(&self, lines: &mut Vec<String>) {
        for line in self.parts.devices().flat_map(Confined::weaknesses).map(|it| it.to_string()) {
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
    }

    fn announce_assembly(&mut self, wanted_cores: usize, cpus: usize) {
        let mut weaknesses = self.isolation.iter().flat_map(Isolation::weaknesses).collect();
        self.add_weaknesses_of_devices(&mut weaknesses);
        weaknesses.iter().for_each(|line| log::warn!("isolation: {line}"));
        self.fixed.iommu.weaknesses = weaknesses;
        self.describe_reach();
        self.parts.jobs.iter().for_each(|job| job.announce());
        if self.parts.devices().next().is_none() {
            self.announce_progress();
        }
        let cores = self.fixed.cores;
        self.announce_failed_ports();
        if self.first_boot.is_some() {
            self.announce_first_boot(self.clock.now());
        } else if let Some(problem) = &self.fixed.problem {
            log::error!("not forwarding: {problem}");
        } else if (1..wanted_cores).contains(&cores) {
            let kept = if self.parts.live.is_some() { ", one is kept for operators" } else { "" };
            log::warn!(
                "{cores} of the {wanted_cores} cores asked for forward: the machine has {cpus}{kept}, and no port has more queues to share out"
            );
        }
        if self.parts.live.as_ref().is_some_and(|live| live.shares_its_core) {
            log::warn!(
                "with one CPU, forwarding pauses for each operator's handshake and while a policy \
                 is compiled; give the box two"
            );
        }
    }

    fn describe_reach(&mut self) {
        self.fixed.iommu.description =
            self.isolation.iter().flat_map(|it| it.iommu.describe()).collect();
    }

    fn announce_progress(&mut self) {
        // Forwarding does not wait for a drive, whose reach is described whenever it comes to run.
        if !self.has_described_drives && self.parts.drives.iter().all(|drive| drive.has_run()) {
            self.has_described_drives = true;
            self.describe_reach();
        }
        let progress = if self.parts.port_devices().all(Confined::has_run) {
            Progress::Ready
        } else if self.parts.port_devices().all(Confined::has_been_tried) {
            Progress::Tried
        } else {
            Progress::Starting
        };
        if progress <= self.announced {
            return;
        }
        self.announced = progress;
        // A device reaches nothing until it is started, so only now is there something to tell.
        self.describe_reach();
        self.fixed.iommu.description.iter().for_each(|line| log::info!("iommu: {line}"));
        if self.selftest().is_some() || self.iotlb_probe().is_some() {
            return;
        }
        if let (Progress::Ready, Status { problem: None, protection, cores, .. }) =
            (progress, &self.fixed)
        {
            let plural = if *cores == 1 { "" } else { "s" };
            log::info!("ready: protection {protection}, forwarding on {cores} core{plural}");
        }
    }
}

impl Subject for Appliance {
    fn status(&mut self) -> Status {
        let (mut status, stalled) = (self.fixed.clone(), self.liveness.has_stopped());
        if stalled {
            status.problem = Some(STOPPED.into());
        }
        status.ports.iter_mut().for_each(|port| self.refresh(port));
        if let Some(first_boot) = &self.first_boot {
            let ports = (&status.ports[..], &self.details.places[..]);
            status.problem = Some(first_boot.explain(ports, &self.idle, self.clock.now()));
        }
        self.parts.jobs.iter_mut().for_each(|job| job.report(&mut status, stalled));
        self.add_weaknesses_of_devices(&mut status.iommu.weaknesses);
        status.iommu.weaknesses.extend(self.strays.weaknesses());
        status.iommu.faults = self.faults.total();
        status.iommu.last_faults = self.faults.latest().collect();
        status
    }

    fn management_port(&mut self) -> Option<&mut dyn FramePort> {
        self.parts.jobs.iter_mut().find_map(|job| job.frame_port())
    }

    fn port_details(&mut self) -> PortDetails {
        self.current_details()
    }

    fn blink(&mut self, port: PciAddress, time: Duration) -> Result<(), String> {
        self.start_blinking(port, time).map_err(|Problem(why)| why)
    }

    fn connections(&mut self) -> Option<&mut dyn ConnectionTable> {
        jobs_of::<FilterJob>(&mut self.parts.jobs).next()?.connections()
    }

    fn inspect(&mut self) -> Option<&mut dyn Inspect> {
        self.fixed.problem.is_none().then_some(self)
    }

    fn control(&mut self) -> Option<&mut dyn Control> {
        self.parts.live.is_some().then_some(self)
    }

    fn selftest(&mut self) -> Option<SelfTest> {
        jobs_of::<SelfTestJob>(&mut self.parts.jobs).next().map(|test| test.findings())
    }

    fn recorder(&mut self) -> Option<RecorderStatus> {
        jobs_of::<RecordJob>(&mut self.parts.jobs).next().map(|job| job.status())
    }

    fn read_recording(&mut self, offset: u64, len: usize) -> Result<Option<Vec<u8>>, String> {
        let job = jobs_of::<RecordJob>(&mut self.parts.jobs).next();
        job.ok_or("the box does not record; its configuration has no [record]")?.read(offset, len)
    }

    fn iotlb_probe(&mut self) -> Option<IotlbProbe> {
        jobs_of::<ProbeJob>(&mut self.parts.jobs).next().map(|job| job.findings())
    }

    fn hardware(&self) -> Option<&dyn ringfence_manage::Hardware> {
        Some(self)
    }

    fn cores(&mut self) -> Cores {
        self.timing.report()
    }

    fn rfc2544(&mut self) -> Option<ringfence_manage::Rfc2544> {
        jobs_of::<jobs::Rfc2544Job>(&mut self.parts.jobs).next().map(|job| job.findings())
    }

    fn generator_pace(&mut self) -> GeneratorPace {
        self.parts.jobs.iter().find_map(|job| job.generator_pace()).unwrap_or_default()
    }
}
