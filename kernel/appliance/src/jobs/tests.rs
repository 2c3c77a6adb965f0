//! Which ports a configuration's jobs get.

use super::*;
use crate::port::Candidate;
use alloc::string::String;
use ringfence_drivers::nic::Family;
use ringfence_types::{MacAddress, PciAddress};

/// Ports at 01:00.0 and up; `x` is an ixgbe.
fn ports(kinds: &str) -> Vec<Candidate> {
    let port = |(index, kind)| Candidate {
        address: PciAddress::new(0, 1, 0, index),
        mac: Some(MacAddress([2, 0, 0, 0, 0, index])),
        model: "card",
        family: if kind == 'x' { Family::Ixgbe } else { Family::Igb },
    };
    (0..).zip(kinds.chars()).map(port).collect()
}

fn plans(command_line: &str) -> Vec<Plan> {
    let config = ringfence_config::load(None, command_line).unwrap();
    plan(&(&config).into(), &Host::new(Vec::new(), 0))
}

/// The function numbers of the first job's ports.
fn wire_among(found: &[Candidate], command_line: &str) -> Result<Vec<u8>, String> {
    let assigned = assign_ports(&plans(command_line), found).map_err(|problem| problem.0)?;
    Ok(assigned[0].iter().map(|port| port.address.function).collect())
}

fn wire(kinds: &str, command_line: &str) -> Result<Vec<u8>, String> {
    wire_among(&ports(kinds), command_line)
}

#[test]
fn the_obvious_pair_is_joined() {
    assert_eq!(wire("oxox", "").unwrap(), [1, 3]);
    assert_eq!(wire("oo", "").unwrap(), [0, 1]);
    assert_eq!(wire("ooo", "management.port=01:00.1").unwrap(), [0, 2]);
}

#[test]
fn any_other_machine_gets_a_configuration_to_paste() {
    for kinds in ["xxx", "xoo", "ooo"] {
        let problem = wire(kinds, "").unwrap_err();
        let pasted: Vec<_> =
            problem.lines().skip_while(|line| *line != "[[wire]]").take(2).collect();
        let config = ringfence_config::load(Some(pasted.join("\n").as_bytes()), "").unwrap();
        assert_eq!(config.wires.len(), 1);
    }
    assert!(wire("", "").unwrap_err().contains("No supported port"));
}

#[test]
fn ports_are_matched_by_either_address_but_only_once() {
    assert_eq!(wire("xxx", "wire=02:00:00:00:00:02,01:00.0").unwrap(), [2, 0]);
    assert!(wire("xx", "wire=02:00:00:00:00:01,01:00.1").unwrap_err().contains("used twice"));
    assert!(wire("xx", "wire=01:00.0,05:00.0").unwrap_err().contains("05:00.0 is not a port"));
}

#[test]
fn a_card_cannot_take_a_job_by_copying_an_address() {
    let mut found = ports("xxx");
    found[0].mac = found[2].mac;
    let problem = wire_among(&found, "wire=02:00:00:00:00:02,01:00.1").unwrap_err();
    assert!(problem.contains("01:00.0 and 01:00.2 both claim"), "{problem}");
}

#[test]
fn ports_that_nothing_asks_for_are_left_alone() {
    let unread: Vec<_> =
        ports("oxxo").into_iter().map(|port| Candidate { mac: None, ..port }).collect();
    let wanted = |command_line| -> Vec<_> {
        wanted_ports(&plans(command_line), &unread).iter().map(|port| port.function).collect()
    };
    assert_eq!(wanted(""), [1, 2]);
    assert_eq!(wanted("wire=01:00.0,01:00.1"), [0, 1]);
    assert_eq!(wanted("wire=01:00.0,02:00:00:00:00:01"), [0, 1, 2, 3]);
}
