//! The signatures of release 0.1.

use alloc::sync::Arc;

use ringfence_config::Config;

use crate::Operator;

#[doc(hidden)]
impl Operator {
    /// Now [`Operator::start`].
    pub fn new(config: Option<&Config>, seed: u64) -> Self {
        Self::start(config.map(|config| Arc::new(config.into())), seed)
    }
}
