//! The releases, taken from git's history, and the check that code written against them compiles.
//!
//! The usual tools (`cargo-semver-checks`, `cargo-public-api`) compare one crate's rustdoc listing
//! with its successor's. Rustdoc leaves out an item that is re-exported from another crate, and
//! shows an alias without its members, so they cannot follow an item that has moved. Here only the
//! release is listed. A [program] is written that uses everything in that listing, and the compiler
//! judges it against today's crates.

#![forbid(unsafe_code)]

mod callers;
mod cargo;
mod listing;
pub mod program;
mod release;

pub use callers::check_callers;
pub use release::{RELEASES, Release};
