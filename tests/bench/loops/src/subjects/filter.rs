//! Ringfence's filter, made from the text that a user would write.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use ringfence_base::Simd;
use ringfence_config::AddressSet;
use ringfence_forward::FilterStage;
use ringfence_forward::policy::filter::Filter;
use ringfence_forward::policy::track::Connections;

use crate::workloads::{PORTS, Policy};

/// The one place where a configuration becomes a stage.
pub fn stage(policy: &Policy, simd: Simd) -> Result<FilterStage> {
    let prefixes = if let Policy::Set(routes) = policy { &routes.prefixes[..] } else { &[] };
    let mut list = |_: &str| {
        let text: String = prefixes.iter().map(|prefix| format!("{prefix}\n")).collect();
        AddressSet::from_list(text.as_bytes()).map(Arc::new).map_err(|error| error.to_string())
    };
    let config =
        ringfence_config::load_full(Some(policy.configuration().as_bytes()), "", &mut list);
    let policy = config.map_err(|error| anyhow!("{error}"))?.policy;
    let number = |id| PORTS.iter().position(|port| *port == id);
    let stage = FilterStage::new(Arc::new(Filter::new(&policy, number)?), simd);
    if !policy.tracks() {
        return Ok(stage);
    }
    Ok(stage.tracking(Arc::new(Connections::new(policy.connections, 1)?)))
}
