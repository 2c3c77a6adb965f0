//! A modelled drive for its driver alone, with no appliance and no IOMMU.

use std::ops::DerefMut;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ringfence_base::Platform;
use ringfence_drivers::pci::{Bus, Endpoint};
use ringfence_nvme_model::Drive;

use super::Rig;
use super::board::Board;

/// A drive at 01:00.0. When it is dropped it fails the test if the driver broke a rule.
pub struct LoneDrive {
    board: Arc<Board>,
    platform: Platform,
}

impl LoneDrive {
    /// Returns the drive's function too, as firmware left it.
    pub fn new(drive: Drive) -> (Self, Endpoint) {
        let board = Board::with_drive([], Some(drive), None);
        let platform = Platform::unchecked(board.machine());
        let bus = Bus::enumerate(&platform, &[board.ecam()]);
        let endpoint = bus.endpoint(bus.function(Rig::address(0)).expect("the drive is found"));
        (Self { board, platform }, endpoint)
    }

    /// The machine's memory and clock.
    pub fn platform(&self) -> &Platform {
        &self.platform
    }

    /// Moves time on by one tick, and never past the drive's next event.
    pub fn step(&self) {
        self.board.tick();
    }

    /// Lets time pass until `future` is ready.
    pub fn finish<T>(&self, future: impl Future<Output = T>) -> T {
        self.board.finish(future)
    }

    /// Lets so much time pass.
    pub fn wait(&self, duration: Duration) {
        self.finish(self.platform.clock().sleep(duration));
    }

    /// The drive. Drop it before the driver runs on.
    pub fn drive(&self) -> impl DerefMut<Target = Drive> + use<'_> {
        self.board.drive()
    }
}

impl Drop for LoneDrive {
    fn drop(&mut self) {
        let broken = self.board.drive_violations();
        if !broken.is_empty() {
            eprintln!("--- rules broken\n{broken:#?}");
        }
        assert!(thread::panicking() || broken.is_empty(), "the driver broke the model's rules");
    }
}
