//! A port on which the box itself sends and receives, a frame at a time.

use crate::queue::{BufferedReceiver, BufferedTransmitter};
use core::time::Duration;
use ringfence_stage::DropCause;

/// The queues of the management port.
pub struct LocalPort {
    receiver: BufferedReceiver,
    transmitter: BufferedTransmitter,
}

impl LocalPort {
    /// Joins the two queues of one port.
    pub fn new(receiver: BufferedReceiver, transmitter: BufferedTransmitter) -> Self {
        Self { receiver, transmitter }
    }

    /// Copies the oldest frame to `into` and returns its length. One that is flawed or does not fit
    /// is counted and gives `None`, as an empty queue does.
    pub fn receive(&mut self, into: &mut [u8]) -> Option<usize> {
        let count = self.receiver.look(&mut [0])?;
        let frame = into.get_mut(..count.bytes as usize);
        let len = frame.as_deref().map(<[u8]>::len);
        match frame {
            Some(frame) => self.receiver.read(0, frame),
            None => self.receiver.receiver.counters.count_drops(DropCause::Oversize, 1),
        }
        self.receiver.finish(count);
        len
    }

    /// Sends `frame`, or counts it as dropped.
    pub fn send(&mut self, frame: &[u8]) {
        self.transmitter.begin();
        self.transmitter.put_private(frame, frame.len());
        self.transmitter.flush();
    }

    /// As [`Lane::tend`](crate::Lane::tend).
    pub fn tend(&mut self, now: Duration) {
        self.receiver.tend();
        self.transmitter.tend(now);
    }
}
