//! Each loader and medium starts the image with its configuration, and none of them gives an open
//! wire when the configuration is misnamed or out of reach.

mod cd;
mod disks;
mod grub;
mod http;
mod sets;
mod shim;
mod tftp;
mod uefi;
mod variables;

use std::time::Duration;

use ringfence_lab::Lab;
use ringfence_tests::{assert_forwards, frames};

/// A configuration that drops all but the tests' frames, and that the status shows by `name`.
fn config(name: &str) -> Vec<u8> {
    format!(
        "default_action = \"drop\"\n[[wire]]\nname = \"{name}\"\nports = [\"01:00.0\", \"01:00.1\"]\n\
         [[rule]]\naction = \"allow\"\nethertype = 0x88b5\n"
    )
    .into()
}

/// A frame that [`config`] drops.
fn forbidden_frame() -> Vec<u8> {
    let mut frame = frames::numbered(1, 100);
    frame[12..14].copy_from_slice(&[0x88, 0xb6]);
    frame
}

/// Throws away what the firmware sent while it had the ports.
fn clear_cables(lab: &Lab) {
    for port in 0..2 {
        while lab.port(port).receive(Duration::from_millis(50)).unwrap().is_some() {}
    }
}

#[track_caller]
fn assert_filters_as(lab: &Lab, name: &str) {
    assert_eq!(lab.wait_until_forwarding().unwrap()["wires"][0]["name"], name);
    clear_cables(lab);
    // Frames keep their order, so this one would come out ahead of those that are expected.
    lab.port(0).offer(&forbidden_frame()).unwrap();
    assert_forwards(lab);
}

#[track_caller]
fn assert_is_the_default_wire(lab: &Lab) {
    lab.wait_until_forwarding().unwrap();
    clear_cables(lab);
    assert_forwards(lab);
    lab.console().wait_for("configuration: there is no file, or it is empty").unwrap();
}

#[track_caller]
fn assert_refuses(lab: &Lab, words: &str) {
    let refusal = lab.wait_until_ready().expect_err("the box forwards").to_string();
    assert!(refusal.contains("not forwarding") && refusal.contains(words), "{refusal}");
    clear_cables(lab);
    lab.port(0).offer(&forbidden_frame()).unwrap();
    assert_eq!(lab.console().status().unwrap()["forwarding"], false);
    assert_eq!(lab.port(1).receive(Duration::from_millis(200)).unwrap(), None);
}
