//! A box that an operator changes and inspects: the real command and the whole appliance, on our
//! models of the card and of VT-d.

mod apply;
mod capture;
mod client;
mod console;
mod degraded;
mod desk;
mod fetch;
mod identity;
mod keys;
#[path = "../host_memory/limit.rs"]
mod limit;
mod memory;
mod mishaps;
mod report;
mod strangers;
mod undo;

use std::time::Duration;

use ringfence_tests::frames;

const SECOND: Duration = Duration::from_secs(1);
const WIRE: &str = "[[wire]]\nports = ['01:00.0', '01:00.1']\n";

/// A rule for the UDP frames to one port.
fn rule(action: &str, port: u16) -> String {
    format!("[[rule]]\naction = '{action}'\nname = 'to {port}'\ndestination_port = {port}\n")
}

fn to_port(port: u16, number: u64) -> Vec<u8> {
    frames::udp(1000, port, number, 60)
}

/// The number in a [`frames::udp`] frame.
fn number_of(frame: &[u8]) -> u64 {
    u64::from_be_bytes(frame[42..50].try_into().unwrap())
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
