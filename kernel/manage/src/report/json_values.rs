//! The values and lists of which each part of the JSON status is made.

use alloc::string::{String, ToString};
use core::fmt::Display;

use crate::escape::JsonString;

pub(super) fn text(value: Option<impl Display>) -> String {
    value.map_or("null".into(), |value| JsonString(&value.to_string()).to_string())
}

pub(super) fn number(value: Option<u64>) -> String {
    value.map_or("null".into(), |value| value.to_string())
}

/// Goes before the item of a list that has this `index`.
pub(super) fn separate(index: usize, out: &mut String) {
    if index > 0 {
        out.push(',');
    }
}
