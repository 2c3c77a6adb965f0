//! The image in QEMU on each family of card and each mix of them. QEMU's igb and virtio are models
//! that we did not write.

mod refusals;
mod traffic;
mod troubles;

use ringfence_lab::{Lab, Window};
use ringfence_tests::exchange_within;

/// The configuration of wires between these cables, in a machine whose cards all have two ports.
fn wiring(wires: &[[usize; 2]]) -> String {
    let wire = |ends: &[usize; 2]| format!("[[wire]]\nports = {:?}\n", ends.map(address));
    wires.iter().map(wire).collect()
}

fn address(cable: usize) -> String {
    format!("{:02x}:00.{}", cable / 2 + 1, cable % 2)
}

/// Sends `frames[0]` along a wire and `frames[1]` back, at once.
#[track_caller]
fn cross(lab: &Lab, [one, other]: [usize; 2], frames: [&[Vec<u8>]; 2]) {
    // Within the smallest rings that these tests use.
    let window = Window::new(64, 2048);
    exchange_within(lab, &window, &[(one, other, frames[0]), (other, one, frames[1])]);
}
