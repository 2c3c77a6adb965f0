//! The custom stage, in an image that `ringfence --stage` builds.
//!
//! That command compiles this binary in a package of its own, which has the feature `stage` and
//! depends on the user's crate under the name `custom_stage`.

#![forbid(unsafe_code)]

use ringfence_appliance::Host;

#[cfg(feature = "stage")]
pub fn add_to(host: Host) -> Host {
    host.with_stage(env!("RINGFENCE_STAGE"), || alloc::boxed::Box::new(custom_stage::stage()))
}

#[cfg(not(feature = "stage"))]
pub fn add_to(host: Host) -> Host {
    host
}
