//! Ringfence's filter, made from the text that a user would write.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use ringfence_forward::FilterStage;
use ringfence_forward::policy::filter::Filter;

use crate::workloads::{PORTS, Policy, Skip};

/// The one place where a configuration becomes a stage. A `Policy::Set` holds the prefixes of the
/// file that its text names.
pub fn stage(policy: &Policy) -> Result<FilterStage> {
    if matches!(policy, Policy::Set(_) | Policy::Tracked) {
        bail!(Skip("the filter has no sets and tracks no connections"));
    }
    let text = policy.configuration();
    let config = ringfence_config::load(Some(text.as_bytes()), "").map_err(|it| anyhow!("{it}"))?;
    let number = |id| PORTS.iter().position(|port| *port == id);
    let filter = Filter::compile(&config.rules, config.default_action, number)?;
    Ok(FilterStage::new(Arc::new(filter), config.rules.len()).0)
}
