//! Runs a box in QEMU with cables on its ports.
//!
//! Describe a [`Machine`], [start](Machine::start) it, and use the [`Lab`] that comes back: its
//! [`Console`], a [`Cable`] for each port, and QEMU's monitor. Dropping the lab ends QEMU.

mod cable;
pub mod capture;
mod console;
pub mod guest;
mod launch;
mod machine;
mod monitor;
mod nvme;
mod process;
mod qemu;
mod running;
pub mod setup;
pub mod stage;
mod tap;

pub use cable::{Cable, LONGEST_FRAME, Window};
pub use console::{Console, Mark};
pub use machine::{Boot, Firmware, Machine, Nic, modelled_card, modelled_vfs};
pub use nvme::Nvme;
pub use process::{Tethered, run_to_end};
pub use qemu::Qemu;
pub use running::Lab;
pub use tap::Tap;

/// How long the lab waits for anything that should happen. Emulation on a busy host is slow.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(180);
