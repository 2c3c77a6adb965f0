//! The box's main job: frames cross the modelled 82599 unchanged, while VT-d confines it.

mod confinement;
mod cores;
mod wire;

use ringfence_lab::Machine;
use ringfence_tests::{TestBox, boot};

const PORTS: [&str; 2] = ["01:00.0", "01:00.1"];

#[track_caller]
fn forwarding(machine: Machine) -> TestBox {
    let lab = boot(machine);
    lab.wait_until_forwarding().unwrap();
    lab
}
