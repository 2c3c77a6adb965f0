//! The format of a recording, and the vector code that writes frames in it.
//!
//! A drive holds a [`Label`], two [`Checkpoint`]s and a ring of records, each of which is a
//! [`Header`] and a payload of frames. `docs/recording-format.md` gives every byte. Recordings are
//! stored data, so nothing that version 1 writes may change its meaning.
//!
//! The crate exists for its siblings, and promises nothing but the format.

#![no_std]
#![deny(unsafe_code)]

extern crate alloc;

mod checksum;
mod draft;
mod fields;
mod handoff;
mod label;
mod layout;
mod payload;
mod record;
#[cfg(test)]
mod tests;
#[allow(unsafe_code, reason = "it holds the vector loads and stores")]
mod vector;
mod verdict;

#[doc(hidden)]
pub use {
    draft::{Draft, Frames},
    handoff::{Buffer, Collector, Filled, Filler},
    label::{Checkpoint, Label, LabelError},
    layout::*,
    payload::{Frame, Malformed, Payload, Port},
    record::Header,
    verdict::{Culprit, Verdict},
};
