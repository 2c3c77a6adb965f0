//! The rules, which every wire and bridge applies, and their replacement while it runs.

use super::builder::Builder;
use super::connections::ConnectionKeeper;
use super::generation::{Generation, Table};
use super::job::{Job, Plan, Ports, Role};
use super::member::Member;
use super::port_choice::find_port;
use crate::cores::Courier;
use crate::host::Host;
use crate::port::Candidate;
use crate::problem::{Problem, check_heap};
use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::fmt::Display;
use core::mem;
use core::net::IpAddr;
use core::time::Duration;
use ringfence_base::Simd;
use ringfence_config::{FullConfig, Policy, PortId};
use ringfence_forward::policy::filter::{Filter, HEADER_LEN, Reason};
use ringfence_forward::{FilterSwap, Pipeline, Update};
use ringfence_manage::{
    ConnectionCounts, ConnectionTable, Culprit, FilterVerdict, Prepared, Status,
};
use ringfence_types::few::SmallMap;

pub(super) fn plan(config: &FullConfig, &Host { seed, .. }: &Host) -> Option<Plan> {
    config.policy.warnings(|warning| log::warn!("configuration: {warning}"));
    (config.policy.filters() || !config.access.operators.is_empty()).then(|| {
        let no_ports = Ports::Named(Vec::new());
        Plan::new(Role::Stage, no_ports, move |_, builder| FilterJob::build(builder, seed))
    })
}

pub(crate) struct FilterJob {
    current: Generation,
    /// The one before, until it is taken, and the origin in it of each current rule.
    replaced: Option<(Generation, Vec<Option<usize>>)>,
    connections: Option<ConnectionKeeper>,
    compiler: Compiler,
}

/// What turning a policy into a filter needs to know of the box.
struct Compiler {
    candidates: Vec<Candidate>,
    forwarding: Vec<Member>,
    simd: Simd,
    seed: u64,
    last_serial: u16,
}

impl Compiler {
    fn compile(&mut self, policy: &Policy, table: Table) -> Result<Generation, Problem> {
        let numbers = self.number_ports(policy)?;
        let number = |id| numbers.get(&id).copied();
        let filter = policy.filters().then(|| Filter::new(policy, number)).transpose()?;
        self.last_serial = self.last_serial.wrapping_add(1);
        Ok(Generation::new(filter, policy.rules.len(), self.last_serial, table))
    }

    /// The number of each port that a rule names, if it is one of a wire or a bridge. A port that
    /// does not work keeps its number, under which no frame ever arrives.
    fn number_ports(&self, policy: &Policy) -> Result<SmallMap<PortId, usize>, Problem> {
        let (mut numbers, mut guessed) = (SmallMap::new(), Vec::new());
        let members = || self.forwarding.iter().enumerate();
        for (rule, id) in policy.ports() {
            if numbers.contains_key(&id) {
                continue;
            }
            if let Some((number, _)) = members().find(|(_, member)| member.id == id) {
                numbers.insert(id, number);
                continue;
            }
            let found = find_port(id, &self.candidates)?;
            let is_found = |member: &Member| found.is_some_and(|it| it.address == member.address);
            if let Some((number, _)) = members().find(|(_, member)| is_found(member)) {
                numbers.insert(id, number);
                continue;
            }
            // The rule may name a missing port by its other address. If it may as well mean one that
            // works, that port's frames would escape it, so the policy is refused.
            let mut likely = members().filter(|(_, member)| member.may_be(id, found));
            if likely.clone().any(|(_, member)| member.works) {
                break;
            }
            let Some((number, member)) = likely.find(|(it, _)| !guessed.contains(it)) else {
                break;
            };
            log::warn!(
                "rule {}: port {id} is taken for one that does not work, such as {}, and matches \
                 no frame",
                rule + 1,
                member.id
            );
            guessed.push(number);
            numbers.insert(id, number);
        }
        Ok(numbers)
    }

    fn new_table(&self, policy: &Policy) -> Result<Option<ConnectionKeeper>, Problem> {
        policy.tracks().then(|| ConnectionKeeper::new(policy.connections, self.seed)).transpose()
    }
}

impl FilterJob {
    fn build(builder: &Builder<'_>, seed: u64) -> Result<Self, Problem> {
        let (candidates, forwarding) = (builder.candidates.into(), builder.forwarding.into());
        let mut compiler =
            Compiler { candidates, forwarding, simd: builder.simd, seed, last_serial: 0 };
        let current = compiler.compile(builder.policy, Table::Shared)?;
        let connections = compiler.new_table(builder.policy)?;
        Ok(Self { current, replaced: None, connections, compiler })
    }

    /// Compiles `policy`, with a stage for each of `cores`.
    pub(crate) fn prepare(
        &mut self,
        policy: &Policy,
        cores: &[usize],
        forget_connections: bool,
    ) -> Result<Prepared, Problem> {
        let kept = self.connections.as_ref().filter(|_| policy.tracks() && !forget_connections);
        if let Some(held) = kept.map(|kept| kept.capacity).filter(|it| *it != policy.connections) {
            return Err(Problem(format!(
                "`connections` cannot change from {held} while they are kept; restart the box, or \
                 add --forget-connections"
            )));
        }
        let mut new = self.compiler.compile(policy, Table::Shared)?;
        let mut table = kept.map(ConnectionKeeper::table);
        if kept.is_none() {
            let own = self.compiler.new_table(policy)?;
            table = own.as_ref().map(ConnectionKeeper::table);
            new.table = Table::Own(own);
        }
        for &core in cores {
            // A core's counters and heads fit in the spare bytes.
            check_heap([], "a core's filter", "use fewer [[rule]] tables")?;
            let stage = new.stage(self.compiler.simd, table.clone());
            new.parked.push((core, FilterSwap::new(stage)));
        }
        Ok(Box::new(new))
    }

    /// Sends a prepared policy's stages to their cores. Its counters are the box's from now on.
    pub(crate) fn install(
        &mut self,
        prepared: Prepared,
        origins: Vec<Option<usize>>,
        courier: &mut Courier,
    ) {
        let new = prepared.downcast().expect("it was prepared here");
        let mut old = mem::replace(&mut self.current, *new);
        if let Some((new, old)) = self.current.filter.as_ref().zip(old.filter.as_ref()) {
            new.inherit_rates(old, &origins);
        }
        for (hits, origin) in self.current.hits.iter_mut().zip(&origins) {
            *hits = origin.map_or(*hits, |origin| old.hits[origin]);
        }
        if let Table::Own(own) = mem::replace(&mut self.current.table, Table::Shared) {
            old.table = Table::Own(mem::replace(&mut self.connections, own));
        }
        for (core, swap) in self.current.parked.drain(..) {
            courier.send(core, Update::Filter(swap));
        }
        self.replaced = Some((old, origins));
    }

    /// Takes back the stage that `core` has given up, with its last counts.
    pub(crate) fn retire(&mut self, core: usize, mut swap: FilterSwap) {
        let (old, origins) = self.replaced.as_mut().expect("it is kept until all cores are done");
        if let Some((hits, counts)) = swap.stage.as_mut().map(|stage| stage.take_counts()) {
            add(&mut old.hits, &hits);
            add_by_origin(&mut self.current.hits, &hits, origins);
            let keeper = match &mut old.table {
                Table::Shared => &mut self.connections,
                Table::Own(own) => own,
            };
            keeper.iter_mut().for_each(|keeper| keeper.settled += counts);
            // The copies that were last read would count twice, should the stage be put back.
            old.hits_of_cores(|_| {});
            old.connections_of_cores();
        }
        old.parked.push((core, swap));
    }

    /// The policy before, once each of so many `cores` has given it up.
    pub(crate) fn take_replaced(&mut self, cores: usize) -> Option<Prepared> {
        let (old, _) = self.replaced.take_if(|(old, _)| old.parked.len() == cores)?;
        Some(Box::new(old))
    }

    /// Names a reason that the filter with this `serial` gave.
    pub(crate) fn culprit(&self, reason: Reason, serial: u16) -> Culprit {
        match reason {
            Reason::Rule(rule) if serial == self.current.serial => Culprit::Rule(rule.into()),
            Reason::Rule(rule) => Culprit::EarlierRule(rule.into()),
            Reason::Default => Culprit::DefaultAction,
            Reason::Unreadable => Culprit::Unnamed,
        }
    }

    /// What the filter would make of `frame`, if it arrived on the port with this number.
    pub(crate) fn judge(&self, port: usize, frame: &[u8]) -> FilterVerdict {
        let Some(filter) = &self.current.filter else { return FilterVerdict::NoFilter };
        let head = &frame[..frame.len().min(HEADER_LEN)];
        if self.connections.as_ref().is_some_and(|keeper| keeper.would_pass(port, head)) {
            return FilterVerdict::Tracked;
        }
        let verdict = filter.judge(port, head, frame.len());
        let culprit = self.culprit(verdict.reason, self.current.serial);
        if verdict.allow {
            FilterVerdict::Allowed(culprit)
        } else {
            FilterVerdict::Dropped(culprit)
        }
    }

    /// The connections that it tracks, if it does.
    pub(crate) fn connections(&mut self) -> Option<&mut dyn ConnectionTable> {
        self.connections.is_some().then_some(self)
    }
}

fn add(totals: &mut [u64], hits: &[u64]) {
    totals.iter_mut().zip(hits).for_each(|(total, hits)| *total += hits);
}

fn add_by_origin(totals: &mut [u64], earlier: &[u64], origins: &[Option<usize>]) {
    for (total, origin) in totals.iter_mut().zip(origins) {
        *total += origin.map_or(0, |origin| earlier[origin]);
    }
}

impl Job for FilterJob {
    fn extend(&mut self, _: usize, pipeline: Pipeline) -> Pipeline {
        let table = self.connections.as_ref().map(ConnectionKeeper::table);
        let stage = self.current.stage(self.compiler.simd, table);
        stage.into_iter().fold(pipeline, Pipeline::with_filter)
    }

    fn tend(&mut self, now: Duration, _: bool) {
        let of_cores = self.current.connections_of_cores();
        self.connections.iter_mut().for_each(|connections| connections.tend(now, of_cores));
    }

    fn report(&mut self, status: &mut Status, _: bool) {
        let totals = &mut status.rule_hits;
        totals.clone_from(&self.current.hits);
        self.current.hits_of_cores(|hits| add(totals, hits));
        if let Some((old, origins)) = &mut self.replaced {
            old.hits_of_cores(|hits| add_by_origin(totals, hits, origins));
        }
    }
}

impl ConnectionTable for FilterJob {
    fn counts(&mut self) -> ConnectionCounts {
        let mut of_cores = self.current.connections_of_cores();
        if let Some((old @ Generation { table: Table::Shared, .. }, _)) = &mut self.replaced {
            of_cores += old.connections_of_cores();
        }
        self.connections.as_ref().map(|keeper| keeper.counts(of_cores)).unwrap_or_default()
    }

    fn list(
        &self,
        from: usize,
        host: Option<IpAddr>,
        each: &mut dyn FnMut(&dyn Display),
    ) -> Option<usize> {
        self.connections.as_ref()?.list(from, host, each)
    }
}
