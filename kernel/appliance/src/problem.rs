//! Why a box forwards nothing.

use alloc::string::{String, ToString};
use core::fmt::Display;

/// A cause and its remedy, in words for the console.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Problem(pub(crate) String);

impl<E: Display> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}
