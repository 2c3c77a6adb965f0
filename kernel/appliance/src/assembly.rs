//! Puts a box together: ports into domains, queues into lanes, lanes onto cores.

use crate::cores::{BOOT_CORE, Courier, Lanes, node_of_port};
use crate::device::Confined;
use crate::drive::Drives;
use crate::executor::Executor;
use crate::host::Host;
use crate::isolation::Isolation;
use crate::jobs::{Builder, DownJob, Job, Member, Plan, Role, wanted_ports};
use crate::live::Live;
use crate::port::{Candidate, Discovery, Port, PortSetup, QueueSizes};
use crate::problem::{Problem, check_heap};
use crate::roster::{Roster, Team};
use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::any::Any;
use core::hint;
use ringfence_base::{Platform, Simd};
use ringfence_config::{Config, Policy, PortId, Vector};
use ringfence_drivers::nic::Settings;
use ringfence_drivers::pci::Bus;
use ringfence_forward::{Conversion, Pipeline, Worker};
use ringfence_manage::memory_to_run;
use ringfence_stage::Heads;
use ringfence_types::few::{SmallMap, sort_few};
use ringfence_types::{PageSize, PciAddress, heap};

const LESS_MEMORY: &str = "lower ring, buffer, page_size or cores, or use fewer [[rule]] tables";
const TO_RUN: &str = "the running box's log and status";

/// All that runs in a box. Nothing masters the bus until the supervisors are first polled.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) jobs: Vec<Box<dyn Job>>,
    /// In order of address.
    pub(crate) ports: Vec<Rc<Port>>,
    pub(crate) drives: Vec<Rc<Confined>>,
    pub(crate) supervisors: Executor<'static>,
    pub(crate) workers: SmallMap<usize, Worker>,
    /// The ports of all wires and bridges, working or not. Stages know each by its index here.
    pub(crate) forwarding: Vec<PciAddress>,
    /// There if the box names an operator, and has a wire or a bridge.
    pub(crate) live: Option<Live>,
}

/// Those of `jobs` that are of one kind.
pub(crate) fn jobs_of<J: Job>(jobs: &mut [Box<dyn Job>]) -> impl Iterator<Item = &mut J> {
    jobs.iter_mut().filter_map(|job| (&mut **job as &mut dyn Any).downcast_mut())
}

impl Parts {
    /// Every confined device, of whatever kind.
    pub(crate) fn devices(&self) -> impl Iterator<Item = &Confined> {
        self.port_devices().chain(self.drives.iter().map(|drive| &**drive))
    }

    pub(crate) fn port_devices(&self) -> impl Iterator<Item = &Confined> {
        self.ports.iter().map(|port| &*port.device)
    }

    /// Adds jobs that have no lanes.
    fn with(mut self, mut other: Self) -> Self {
        self.jobs.append(&mut other.jobs);
        for port in other.ports {
            let at = self.ports.partition_point(|it| it.device.address() < port.device.address());
            self.ports.insert(at, port);
        }
        self.supervisors.append(other.supervisors);
        self
    }
}

pub(crate) struct Assembly<'a> {
    pub(crate) platform: &'a Platform,
    pub(crate) host: &'a Host,
    /// Only the settings that hold for the whole box are read here. Jobs have read their own.
    pub(crate) config: &'a Config,
    pub(crate) policy: &'a Policy,
    pub(crate) has_operators: bool,
    /// The NUMA nodes that the configuration gives to ports.
    pub(crate) nodes: &'a [(PortId, u32)],
    pub(crate) bus: &'a Bus,
    pub(crate) isolation: &'a Isolation,
    pub(crate) discovery: &'a mut Discovery,
    pub(crate) settings: Settings,
    /// Why a card may be missing from the bus.
    pub(crate) hidden: Option<&'a str>,
}

/// The vector instructions that the configuration allows and the CPU has.
pub(crate) fn choose_simd(config: &Config) -> Simd {
    let simd = if config.vector == Vector::Auto { Simd::detect() } else { Simd::BASELINE };
    log::info!("descriptors: {}", if simd.has_avx2() { "AVX2" } else { "scalar" });
    simd
}

impl Assembly<'_> {
    /// Builds each job that has its ports. A box that is refused gets only its management port.
    pub(crate) fn build(&mut self, plans: Vec<Plan>) -> (Parts, Roster, Option<Problem>) {
        let wanted = wanted_ports(&plans, &self.discovery.candidates);
        self.discovery.open(&wanted, self.bus, &self.platform.clock(), self.settings);
        let roster = Roster::new(&plans, self.discovery, self.isolation, self.policy);
        let refusal = roster.refusal(self.discovery, self.hidden);
        let (management, others): (Vec<_>, Vec<_>) = plans
            .into_iter()
            .zip(&roster.teams)
            .partition(|(plan, _)| plan.role == Role::Management);

        // Pools are never freed, so what it takes to report a refusal is taken first.
        let first = self.reserve_room_to_run(&roster).and_then(|reserve| {
            let parts = self.build_jobs(management)?;
            Ok((parts, reserve))
        });
        let (parts, problem) = match first {
            Err(problem) => {
                if refusal.is_some() && self.config.management.is_some() {
                    log::error!("no management port: {}", problem.0);
                }
                (Parts::default(), refusal.or(Some(problem)))
            }
            Ok((first, _)) if refusal.is_some() || roster.mistake.is_some() => (first, refusal),
            Ok((first, _reserve)) => match self.build_jobs(others) {
                Ok(parts) => (parts.with(first), None),
                Err(problem) => (first, Some(problem)),
            },
        };
        (parts, roster, problem)
    }

    fn build_jobs(&mut self, jobs: Vec<(Plan, &Team)>) -> Result<Parts, Problem> {
        if jobs.is_empty() {
            return Ok(Parts::default());
        }
        let (config, clock) = (self.config, self.platform.clock());
        let candidates = self.discovery.candidates.clone();
        let (plans, teams): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let mut setups = self.confine(&teams)?;

        let jobs_with = |role| teams.iter().filter(|team| team.runs && team.role == role).count();
        // Each core that copies needs a transmit queue of its own on the mirror port.
        let mirrors = teams.iter().zip(&setups).filter(|(team, _)| team.role == Role::Mirror);
        let mirror_queues = mirrors.flat_map(|(_, ports)| ports).map(PortSetup::max_queues);
        // Handshakes and compiling would hold up a boot core's frames, so it then gets none.
        let cpus = self.host.cores.len().saturating_sub(self.has_operators.into()).max(1);
        let cores = mirror_queues.fold(config.cores.min(cpus), usize::min);
        let wire_cores = cores.saturating_sub(jobs_with(Role::Bridge) + jobs_with(Role::Generator));
        let forwarding = teams.iter().filter(|team| team.role.forwards());
        let forwarding: Vec<_> = forwarding.flat_map(|team| &team.members).cloned().collect();
        let mut builder = Builder {
            lanes: Lanes::new(self.host, cores, self.has_operators, config.batch),
            clock: clock.clone(),
            batch_size: config.batch,
            queues_per_direction: wire_cores.div_ceil(2 * jobs_with(Role::Wire).max(1)),
            candidates: &candidates,
            forwarding: &forwarding,
            members: &[],
            policy: self.policy,
            simd: self.settings.simd,
            bytes_to_run: 0,
            has_operators: self.has_operators,
            loans: Vec::new(),
            drives: Drives {
                platform: self.platform,
                host: self.host,
                bus: self.bus,
                isolation: self.isolation,
                taken: Vec::new(),
                supervisors: Executor::default(),
            },
        };

        let mut parts = Parts::default();
        for ((plan, ports), team) in plans.into_iter().zip(&mut setups).zip(teams) {
            builder.members = &team.members;
            parts.jobs.push(if team.runs {
                (plan.build)(ports, &mut builder)?
            } else {
                Box::new(DownJob {
                    role: plan.role,
                    name: plan.name,
                    ports: addresses(&team.members),
                })
            });
        }
        let Builder { mut lanes, bytes_to_run, loans, drives, .. } = builder;
        (parts.drives, parts.supervisors) = (drives.taken, drives.supervisors);
        let copying_cores = lanes.copying_cores();
        for &core in &copying_cores {
            // The filter's counters and heads fit in the spare bytes, but a custom stage may ask
            // for whole frames.
            let heads = self.host.stage.map(|_| Heads::MOST_BYTES);
            check_heap(heads, "a core's pipeline", "lower cores, or use fewer [[rule]] tables")?;
            let jobs = parts.jobs.iter_mut();
            let pipeline = jobs.fold(Pipeline::default(), |so_far, job| job.extend(core, so_far));
            lanes.copy_lane(core).set_pipeline(pipeline);
        }

        let mut setups: Vec<_> = setups.into_iter().flatten().collect();
        sort_few(&mut setups, |setup| setup.port.device.address());
        for mut setup in setups {
            add_missing_queues(&mut setup, &mut lanes)?;
            parts.ports.push(setup.port.clone());
            parts.supervisors.spawn(setup.into_supervisor(clock.clone()));
        }
        let conversion = Conversion::default();
        parts.workers = lanes.into_workers(&clock, &conversion);
        if self.has_operators && forwarding.iter().any(|member| member.works) {
            let shares_its_core = parts.workers.contains_key(&BOOT_CORE);
            let mailbox = |core| Some((core, parts.workers.get_mut(&core)?.take_mailbox()?));
            let courier = Courier::new(copying_cores.into_iter().filter_map(mailbox));
            parts.live = Some(Live::new(courier, (conversion, loans), shares_its_core));
        }
        parts.forwarding = addresses(&forwarding);
        check_heap(heap::pieces(bytes_to_run), TO_RUN, LESS_MEMORY)?;
        Ok(parts)
    }

    /// A box that would run out of memory under its first load is refused now, while it can say why.
    /// The blocks stand for that load until they are dropped.
    fn reserve_room_to_run(&self, roster: &Roster) -> Result<Vec<Vec<u8>>, Problem> {
        let failed = roster.members().filter(|(_, member)| member.flaw.is_some()).count();
        let ports = self.discovery.idle_status(&self.config.ports).len() + failed;
        let blocks = memory_to_run(self.config, self.policy, ports).map(heap::with_capacity);
        let blocks = blocks.collect::<Result<_, _>>();
        // The compiler may otherwise remove allocations that nothing uses.
        blocks.map(hint::black_box).map_err(|full| Problem(full.explain(TO_RUN, LESS_MEMORY)))
    }

    /// Gives each job's working ports their domains. The management port shares none, in any mode,
    /// and what is set for speed does not make it large.
    fn confine(&mut self, teams: &[&Team]) -> Result<Vec<Vec<PortSetup>>, Problem> {
        let sharing = teams.iter().filter(|team| team.role != Role::Management);
        let shared =
            self.isolation.shared_domain(&addresses(sharing.flat_map(|it| it.working())))?;
        let (config, usual, simd) = (self.config, Config::default(), self.settings.simd);
        let mut set_up = |role: Role, port: &Candidate| {
            let (domain, ring, buffer) = match (role, shared.clone()) {
                (Role::Management, _) => {
                    let domain = self.isolation.own_domain_with(port.address, PageSize::Size4K)?;
                    (domain, config.ring.min(usual.ring), usual.buffer)
                }
                (_, Some(shared)) => (shared, config.ring, config.buffer),
                (_, None) => (self.isolation.own_domain(port.address)?, config.ring, config.buffer),
            };
            let sizes = QueueSizes { entries: ring as u32, buffer, simd };
            let stated = self.nodes.iter().find(|(id, _)| port.is(*id)).map(|&(_, node)| node);
            let listed = self.isolation.iommu.node_of(port.address);
            let node = node_of_port(&self.host.cores, port.address, stated, listed);
            let place = (self.platform, domain, node);
            let names = (role.name(), port.name(&self.config.ports));
            PortSetup::new(self.discovery, port, names, place, sizes)
        };
        let of_job = |team: &&Team| {
            team.working().flat_map(|it| &it.port).map(|port| set_up(team.role, port)).collect()
        };
        teams.iter().map(of_job).collect()
    }
}

fn addresses<'m>(members: impl IntoIterator<Item = &'m Member>) -> Vec<PciAddress> {
    members.into_iter().map(|member| member.address).collect()
}

/// A card needs a queue each way, and what arrives on a port that only sends is still counted.
fn add_missing_queues(setup: &mut PortSetup, lanes: &mut Lanes<'_>) -> Result<(), Problem> {
    let core = lanes.busy_core();
    if !setup.has_receiver() {
        lanes.copy_lane(core).add_ignored(setup.buffered_receiver()?);
    }
    if !setup.has_transmitter() {
        lanes.copy_lane(core).add_transmitter(setup.buffered_transmitter()?);
    }
    Ok(())
}
