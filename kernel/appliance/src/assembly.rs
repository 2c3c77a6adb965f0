//! Puts a box together: ports into domains, queues into lanes, lanes onto cores.

use crate::Host;
use crate::guard::Guard;
use crate::lanes::Builder;
use crate::layout::{Candidate, Layout, Role};
use crate::management::ManagementPort;
use crate::port::Port;
use crate::refusal::Refusal;
use crate::running::Running;
use crate::site::Site;
use crate::supervisor::Supervisor;
use crate::survey::{Opened, Survey};
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::rc::Rc;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::cell::RefCell;
use ringfence_base::Simd;
use ringfence_config::{Config, Vector};
use ringfence_drivers::nic::{NicError, Settings};
use ringfence_drivers::pci::Bus;
use ringfence_forward::policy::filter::Filter;
use ringfence_iommu::{Domain, DomainOptions};
use ringfence_manage::PortStatus;
use ringfence_types::PciAddress;

pub(crate) struct Assembly<'a> {
    pub(crate) host: &'a Host,
    pub(crate) config: &'a Config,
    pub(crate) bus: &'a Bus,
    pub(crate) guard: &'a mut Guard,
    pub(crate) survey: &'a mut Survey,
}

impl Assembly<'_> {
    /// Nothing masters the bus until the result is first stepped.
    pub(crate) fn run(&mut self, wanted: &[bool]) -> Result<Running, Refusal> {
        log::info!("descriptors: {}", if self.simd().has_avx2() { "AVX2" } else { "scalar" });
        let opened = self.open(wanted);
        let layout = Layout::new(self.config, &self.survey.candidates)?;
        let filter = self.filter(&layout)?;
        let shared = self.shared_domain(&layout)?;
        self.join(layout, opened, filter, shared)
    }

    /// After a refusal: a box that forwards nothing, but can say why over the network.
    pub(crate) fn run_management_alone(&mut self) -> Option<Running> {
        let layout = Layout::of_management(self.config, &self.survey.candidates)?;
        let wanted: Vec<_> = layout.roles.iter().map(|role| *role != Role::Unused).collect();
        let opened = self.open(&wanted);
        let running = self.join(layout, opened, None, None);
        running.inspect_err(|Refusal(problem)| log::error!("no management port: {problem}")).ok()
    }

    fn simd(&self) -> Simd {
        if self.config.vector == Vector::Auto { Simd::detect() } else { Simd::BASELINE }
    }

    fn open(&mut self, wanted: &[bool]) -> Vec<Option<Result<Opened, NicError>>> {
        let Config { protection, flow_control, .. } = *self.config;
        let allow_iommu_bypass = !protection.mode().translates;
        let settings = Settings { flow_control, allow_iommu_bypass, simd: self.simd() };
        self.survey.open(self.bus, &self.host.platform.clock(), wanted, settings)
    }

    fn join(
        &mut self,
        layout: Layout,
        opened: Vec<Option<Result<Opened, NicError>>>,
        filter: Option<Filter>,
        shared: Option<Domain>,
    ) -> Result<Running, Refusal> {
        let (host, config, simd) = (self.host, self.config, self.simd());
        let (mut sites, mut resets) = (BTreeMap::new(), Vec::new());
        for (index, port) in opened.into_iter().enumerate() {
            let role = layout.roles[index];
            let Some(port) = port.filter(|_| role != Role::Unused) else { continue };
            let Opened { nic, reset } = usable(port, self.survey.candidates[index].address)?;
            let port = self.port(index, role, shared.as_ref())?;
            let node = self.guard.iommu.node_of(port.function.address());
            let port = Rc::new(RefCell::new(port));
            sites.insert(index, Site::new(nic, port, node, host.platform.clone(), config, simd));
            resets.push(reset);
        }

        let mut lanes = Builder::new(config, host, &layout, &mut sites).build(&layout, filter)?;
        let ports: BTreeMap<_, _> =
            sites.iter().map(|(&index, site)| (index, site.port.clone())).collect();
        let management = lanes.management.take().zip(layout.management);
        let management = management
            .map(|(endpoint, index)| ManagementPort::new(endpoint, ports[&index].clone()));
        let clock = host.platform.clock();
        let supervisors = sites
            .into_values()
            .zip(resets)
            .map(|(site, reset)| Supervisor::new(site.nic, site.port, clock.clone()).run(reset));
        Ok(Running::new(layout, ports, supervisors, lanes, management, clock.clone()))
    }

    fn filter(&self, layout: &Layout) -> Result<Option<Filter>, Refusal> {
        let resolve = |id| {
            let port = self.survey.candidates.iter().position(|port| port.is(id));
            port.filter(|&port| matches!(layout.roles[port], Role::Wire | Role::Bridge))
        };
        let compile = || Filter::compile(&self.config.rules, self.config.default_action, resolve);
        Ok(self.config.inspects_frames().then(compile).transpose()?)
    }

    /// The one domain of `protection=shared`. The management port stays out even of that.
    fn shared_domain(&self, layout: &Layout) -> Result<Option<Domain>, Refusal> {
        let mode = self.config.protection.mode();
        if !mode.shared_domain {
            return Ok(None);
        }
        let ports = self.survey.candidates.iter().zip(&layout.roles);
        let members = ports.filter(|(_, role)| !matches!(role, Role::Unused | Role::Management));
        let members: Vec<_> = members.map(|(port, _)| port.address).collect();
        let options = DomainOptions {
            page_size: self.config.page_size,
            read_write: mode.read_write,
            deferred: mode.deferred_invalidation,
        };
        Ok(Some(self.guard.iommu.domain(&members, options)?))
    }

    fn port(&mut self, index: usize, role: Role, shared: Option<&Domain>) -> Result<Port, Refusal> {
        let function = self.survey.functions[index].clone();
        let weaknesses = self.guard.confine(&function)?;
        let domain = match shared.filter(|_| role != Role::Management) {
            Some(shared) => shared.clone(),
            None => {
                let deferred = self.config.protection.mode().deferred_invalidation;
                let options =
                    DomainOptions { page_size: self.config.page_size, read_write: false, deferred };
                self.guard.iommu.domain(&[function.address()], options)?
            }
        };
        let status = PortStatus {
            role: role.name(),
            ..idle_status(&self.survey.candidates[index], self.config)
        };
        Ok(Port { weaknesses, ..Port::new(function, domain, label(&status), status) })
    }
}

/// A failed reset is tried again later, unless no reset could ever mend it.
fn usable(port: Result<Opened, NicError>, address: PciAddress) -> Result<Opened, Refusal> {
    match port {
        Err(error)
        | Ok(Opened {
            reset: Err(error @ (NicError::BypassesIommu | NicError::BadVirtio(_))),
            ..
        }) => Err(Refusal(format!("port {address}: {error}"))),
        Ok(port) => Ok(port),
    }
}

/// The status of a port that is not at work.
pub(crate) fn idle_status(port: &Candidate, config: &Config) -> PortStatus {
    let name =
        config.ports.iter().find(|named| port.is(named.address)).map(|named| named.name.clone());
    PortStatus { name, mac: port.mac, model: port.model.into(), ..PortStatus::new(port.address) }
}

fn label(port: &PortStatus) -> String {
    match &port.name {
        Some(name) => format!("{} ({name})", port.address),
        None => port.address.to_string(),
    }
}
