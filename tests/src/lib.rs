//! End-to-end tests and what they share.

mod background;
mod boxes;
mod command;
mod debugger;
mod exchange;
pub mod frames;
pub mod isolation;
pub mod ivrs;
pub mod lists;
mod managed;
mod namespace;
mod old_image;
pub mod pcapng;
mod qtest;
pub mod recordings;
pub mod rig;
pub mod rules;
mod skip;

pub use background::Background;
pub use boxes::{
    TestBox, assert_no_rule_broken, boot, card, drops, machine, port_status, take_turn,
};
pub use command::{Outcome, ringfence};
pub use debugger::Debugger;
pub use exchange::{Flow, assert_forwards, exchange, exchange_within};
pub use managed::Managed;
pub use namespace::{Namespace, tool};
pub use old_image::like_release_0_1;
pub use qtest::Qtest;
pub use rig::{Gate, IommuKind, LonePort, Ram, Rig, Translation, Vtd};
pub use skip::{is_root_or_skip, shared, skip};
