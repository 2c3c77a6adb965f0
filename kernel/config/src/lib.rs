//! The configuration parser and validator of kernel and host.
//!
//! The file and the command line are read into one document of known keys with their text and place. The
//! document then becomes a [`FullConfig`], so both sources get the same checks and the same messages.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod address;
#[doc(hidden)]
pub mod change;
mod choice;
mod command_line;
mod compat;
mod decoding_warning;
mod disks;
mod document;
mod encoding;
mod error;
mod hints;
mod interpret;
mod keys;
mod load;
mod machine;
mod model;
mod policy;
mod ports;
mod prefix;
mod protection;
mod rfc2544;
mod salvage;
mod selftest;
mod sets;
mod span;
mod syntax;
mod value;
mod write;

pub use address::PortId;
#[doc(hidden)]
pub use address::mac as parse_mac;
pub use choice::{Action, MirrorFrames, OnPanic, Protection, RecordFrames, Rmrr, Vector};
pub use compat::{PortRange, Rule, load};
pub use decoding_warning::decoding_warning;
pub use disks::{IotlbProbeSettings, RecordSettings};
#[doc(hidden)]
pub use encoding::decode;
pub use error::Error;
pub use keys::{Access, KeyError, PublicKey, SecretKey};
#[doc(hidden)]
pub use load::first_look;
pub use load::{MAX_FILE_BYTES, MAX_FILE_BYTES_WITH_SETS, load_full, may_be_large, recover};
pub use machine::MachineSettings;
pub use model::{
    Bridge, Config, Console, FullConfig, Generator, Management, Mirror, NamedPort, StaticAddress,
    Wire,
};
pub use policy::{
    Condition, FilterRule, Key, MAX_RULES, MAX_SETS, NamedSet, Pattern, Policy, Rate,
};
#[doc(hidden)]
pub use policy::{Digest, Fingerprint};
pub use prefix::Prefix;
pub use protection::{Buffers, ProtectionMode};
pub use rfc2544::Rfc2544Settings;
#[doc(hidden)]
pub use salvage::recover_management;
pub use selftest::SelfTestSettings;
pub use sets::{AddressSet, MAX_LIST_BYTES, MAX_SET_PREFIXES, SetFiles, pack};
pub use span::Span;
