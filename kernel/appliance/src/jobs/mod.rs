//! What ports are used for, a file each.
//!
//! Each file has a `plan`, which reads its own part of the configuration and nothing else. What it
//! returns names the ports that it needs, and builds the running [`Job`] once they are confined.

mod bridge;
mod builder;
mod connections;
mod down;
mod filter;
mod generation;
mod generator;
mod host_needs;
mod iotlb_probe;
mod job;
mod link_follow;
mod management;
mod member;
mod mirror;
mod port_choice;
mod record;
mod rfc2544;
mod selftest;
mod stage;
#[cfg(test)]
mod tests;
mod wire;

pub(crate) use bridge::BridgeJob;
pub(crate) use builder::{Builder, Loan};
pub(crate) use down::DownJob;
pub(crate) use filter::FilterJob;
pub(crate) use iotlb_probe::ProbeJob;
pub(crate) use job::{Job, Plan, Role};
pub(crate) use member::{Flaw, Member};
pub(crate) use port_choice::{Mistake, assign_ports, list_ports, wanted_ports};
pub(crate) use record::RecordJob;
pub(crate) use rfc2544::Rfc2544Job;
pub(crate) use selftest::SelfTestJob;

use crate::host::Host;
use alloc::vec::Vec;
use ringfence_config::FullConfig;

/// Every job, in the order in which they are built. Those that add a stage to the pipeline do so in
/// this order too. The mirror and the recorder follow the wires and bridges, whose cores they serve.
pub(crate) fn plan(full: &FullConfig, host: &Host) -> Vec<Plan> {
    let (mut plans, config) = (Vec::new(), &full.base);
    plans.extend(full.selftest.as_ref().map(|settings| selftest::plan(settings, host)));
    plans.extend(full.iotlb_probe.map(|settings| iotlb_probe::plan(settings.disk)));
    if !plans.is_empty() {
        plans.extend(management::plan(config));
        return host_needs::state(plans, full, host);
    }
    plans.extend(filter::plan(full, host));
    plans.extend(wire::plan(full, host));
    plans.extend(bridge::plan(config, host));
    plans.extend(mirror::plan(config));
    plans.extend(stage::plan(config, host));
    plans.extend(record::plan(full, host));
    plans.extend(rfc2544::plan(full, host).or_else(|| generator::plan(config, host)));
    plans.extend(management::plan(config));
    host_needs::state(plans, full, host)
}

/// The jobs of a box that was refused: it forwards nothing, but can say why over the network.
pub(crate) fn plan_after_refusal(full: &FullConfig, host: &Host) -> Vec<Plan> {
    host_needs::state(management::plan(&full.base).into_iter().collect(), full, host)
}
