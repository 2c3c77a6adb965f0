//! Benchmarks of the shipped loops beside their peers. docs/performance.md describes the method.

pub mod boxes;
pub mod card;
mod compat;
pub mod dpdk;
pub mod drive;
mod figures;
pub mod huber;
pub mod hybrid;
mod iotlb;
mod load;
pub mod loops;
pub mod markuze;
pub mod meter;
mod modes;
mod plot;
pub mod record;
pub mod report;

use std::env;
use std::path::{Path, PathBuf};

/// The root of the source tree.
fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is two levels down")
}

/// Where cargo builds.
fn target_folder() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}
