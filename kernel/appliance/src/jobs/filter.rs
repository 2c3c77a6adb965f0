//! The rules, which every wire and bridge applies.

use super::builder::Builder;
use super::connections::ConnectionKeeper;
use super::job::{Job, Plan, Ports, Role};
use super::port_choice::find_port;
use crate::host::Host;
use crate::problem::Problem;
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::Simd;
use ringfence_config::Policy;
use ringfence_forward::policy::filter::Filter;
use ringfence_forward::{FilterStage, Pipeline, Watch};
use ringfence_manage::{ConnectionTable, Status};

pub(super) fn plan(policy: &Policy, &Host { seed, .. }: &Host) -> Option<Plan> {
    policy.warnings(|warning| log::warn!("configuration: {warning}"));
    policy.filters().then(|| {
        let no_ports = Ports::Named(Vec::new());
        Plan::new(Role::Stage, no_ports, move |_, builder| FilterJob::build(builder, seed))
    })
}

struct FilterJob {
    filter: Arc<Filter>,
    simd: Simd,
    rules: usize,
    /// Each core's hits, and the latest that were read.
    hits: Vec<(Watch<Vec<u64>>, Vec<u64>)>,
    connections: Option<ConnectionKeeper>,
}

impl FilterJob {
    fn build(builder: &Builder<'_>, seed: u64) -> Result<Self, Problem> {
        let (policy, find) = (builder.policy, |id| find_port(id, builder.candidates));
        policy.ports().try_for_each(|(_, id)| find(id).map(drop))?;
        let number = |id| builder.number_at(find(id).ok()??.address);
        let filter = Arc::new(Filter::new(policy, number)?);
        let connections = policy.tracks().then(|| ConnectionKeeper::new(policy.connections, seed));
        let (rules, connections) = (policy.rules.len(), connections.transpose()?);
        Ok(Self { filter, simd: builder.simd, rules, hits: Vec::new(), connections })
    }
}

impl Job for FilterJob {
    fn extend(&mut self, _: usize, pipeline: Pipeline) -> Pipeline {
        let mut stage = FilterStage::new(self.filter.clone(), self.simd);
        self.hits.push((stage.watch_hits(), alloc::vec![0; self.rules]));
        if let Some(connections) = &mut self.connections {
            stage = connections.share_with(stage);
        }
        pipeline.with_stage(Box::new(stage))
    }

    fn tend(&mut self, now: Duration, _: bool) {
        self.connections.iter_mut().for_each(|connections| connections.tend(now));
    }

    fn report(&mut self, status: &mut Status, _: bool) {
        for (watch, hits) in &mut self.hits {
            watch.refresh(hits);
            status.rule_hits.iter_mut().zip(&*hits).for_each(|(total, hits)| *total += hits);
        }
    }

    fn connections(&mut self) -> Option<&mut dyn ConnectionTable> {
        Some(self.connections.as_mut()?)
    }
}
