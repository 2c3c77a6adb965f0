//! The commands that reach a running box over its operator's channel.

pub mod apply;
pub mod capture;
mod changes;
pub mod console;
pub mod host;
mod known_hosts;
pub mod link;
pub mod pcapng;
