//! A steady load on the whole appliance, with the modelled 82599 behind the modelled VT-d unit.

use anyhow::{Result, ensure};
use ringfence_model::{Card, CardConfig};
use ringfence_tests::frames;
use ringfence_tests::{Rig, Translation};

/// The frames that reach each port between two polls.
pub const BURST: usize = 32;
/// Enough for the longest ring in use here to wrap twice.
const WARM_UP_BURSTS: usize = 32;
/// A frame takes a step to arrive and a step to leave; more than this many means that it is stuck.
const MOST_BURSTS_IN_FLIGHT: u64 = 4;

/// A two-port wire that is kept busy both ways.
pub struct Load {
    pub rig: Rig,
    size: usize,
    sent: u64,
    verified: [u64; 2],
}

impl Load {
    /// Boots a box with `config`, and warms it up with frames of `size` bytes.
    pub fn new(config: &str, size: usize) -> Result<Self> {
        Self::on(Rig::with_vtd([Card::new(CardConfig::default())], config), size)
    }

    /// The same on a box that has just been switched on.
    pub fn on(mut rig: Rig, size: usize) -> Result<Self> {
        rig.wait_until_forwarding();
        rig.settle();
        let mut load = Self { rig, size, sent: 0, verified: [0; 2] };
        load.run(WARM_UP_BURSTS)?;
        Ok(load)
    }

    /// Sends bursts into both ports and verifies what leaves. Returns the cards' requests.
    pub fn run(&mut self, bursts: usize) -> Result<Vec<Translation>> {
        for _ in 0..bursts {
            for number in self.sent..self.sent + BURST as u64 {
                (0..2).for_each(|port| self.rig.port(port).send(self.frame(port, number)));
            }
            self.sent += BURST as u64;
            self.rig.step();
            (0..2).try_for_each(|from| self.verify(from))?;
        }
        Ok(self.rig.vtd().take_translations())
    }

    /// The frames that have crossed, either way.
    pub fn forwarded(&self) -> u64 {
        self.verified.iter().sum()
    }

    fn frame(&self, port: usize, number: u64) -> Vec<u8> {
        frames::numbered(2 * number + port as u64, self.size)
    }

    fn verify(&mut self, from: usize) -> Result<()> {
        for frame in self.rig.take_frames(1 - from) {
            let number = self.verified[from];
            ensure!(frame == self.frame(from, number), "frame {number} was lost or altered");
            self.verified[from] += 1;
        }
        let behind = self.sent - self.verified[from];
        ensure!(
            behind <= MOST_BURSTS_IN_FLIGHT * BURST as u64,
            "the box is {behind} frames behind"
        );
        Ok(())
    }
}
