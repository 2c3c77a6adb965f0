//! Builds, checks, flashes and runs the Ringfence image.

// These macros panic on a closed or full stream; `stdio` has what to use instead.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod check;
mod cli;
mod configuration;
mod disk;
mod dmar;
mod efi;
mod flash;
mod footprint;
mod image;
mod input;
mod interrupt;
mod iommu;
mod iso;
pub mod kernel;
mod key;
mod lists;
mod overwrite;
mod payload;
mod pxe;
mod recording;
mod remote;
mod replace;
mod run;
mod scratch;
mod sets;
mod stage;
mod stdio;
mod stick;
mod sysfs;
mod syslinux;
mod target;

pub use cli::main;
