//! The rules, which every wire and bridge applies.

use super::builder::Builder;
use super::job::{Job, Plan, Ports, Role};
use super::port_choice::find_port;
use crate::problem::Problem;
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ringfence_config::{Action, Config, Rule};
use ringfence_forward::policy::filter::Filter;
use ringfence_forward::{FilterStage, Pipeline, Watch};
use ringfence_manage::Status;

pub(super) fn plan(config: &Config) -> Option<Plan> {
    let default = config.default_action;
    (!config.rules.is_empty() || default != Action::Allow).then(|| {
        let no_ports = Ports::Named(Vec::new());
        Plan::new(Role::Stage, no_ports, move |_, builder| {
            FilterJob::build(builder.rules, default, builder)
        })
    })
}

struct FilterJob {
    filter: Arc<Filter>,
    rules: usize,
    /// Each core's hits, and the latest that were read.
    hits: Vec<(Watch<Vec<u64>>, Vec<u64>)>,
}

impl FilterJob {
    fn build(rules: &[Rule], default: Action, builder: &Builder<'_>) -> Result<Self, Problem> {
        let find = |id| find_port(id, builder.candidates);
        rules.iter().filter_map(|rule| rule.port).try_for_each(|id| find(id).map(drop))?;
        let number = |id| builder.number_at(find(id).ok()??.address);
        let filter = Arc::new(Filter::try_compile(rules, default, number)?);
        Ok(Self { filter, rules: rules.len(), hits: Vec::new() })
    }
}

impl Job for FilterJob {
    fn extend(&mut self, _: usize, pipeline: Pipeline) -> Pipeline {
        let (stage, hits) = FilterStage::new(self.filter.clone(), self.rules);
        self.hits.push((hits, alloc::vec![0; self.rules]));
        pipeline.with_stage(Box::new(stage))
    }

    fn report(&mut self, status: &mut Status, _: bool) {
        for (watch, hits) in &mut self.hits {
            watch.refresh(hits);
            status.rule_hits.iter_mut().zip(&*hits).for_each(|(total, hits)| *total += hits);
        }
    }
}
