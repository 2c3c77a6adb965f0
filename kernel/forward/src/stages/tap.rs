//! The stage that copies frames to a mirror port.

use crate::queue::{BufferedReceiver, BufferedTransmitter};
use ringfence_config::MirrorFrames;
use ringfence_stage::{Batch, FrameMask};

/// One of a copying lane's transmitters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransmitterId(pub(crate) usize);

/// Copies frames to one more port, whatever their fate. It never waits: a copy that finds no room
/// is counted as dropped on that port.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Tap {
    to: TransmitterId,
    frames: MirrorFrames,
}

impl Tap {
    /// Copies all frames, or those that rules ask for, to a transmitter of the same lane.
    pub fn new(to: TransmitterId, frames: MirrorFrames) -> Self {
        Self { to, frames }
    }

    pub(super) fn copy(
        self,
        batch: &Batch<'_>,
        count: usize,
        receiver: &BufferedReceiver,
        transmitters: &mut [BufferedTransmitter],
    ) {
        let all = self.frames == MirrorFrames::All;
        let frames = if all { FrameMask::first(count) } else { batch.marked() };
        if let Some(transmitter) = transmitters.get_mut(self.to.0) {
            transmitter.send_some(receiver, batch.heads(), count, frames);
        }
    }
}
