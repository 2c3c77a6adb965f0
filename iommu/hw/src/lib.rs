//! The names of release 0.1, for code that was written against it. Nothing in the image uses them.
//!
//! New code takes them from `ringfence-base`, `ringfence-types`, `ringfence-descriptors` and
//! `ringfence-tables`.

#![no_std]
#![forbid(unsafe_code)]

mod compat;

pub use compat::*;
