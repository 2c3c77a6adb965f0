//! The frames of a replay that may still take up room in the box.

use std::collections::VecDeque;

use ringfence_lab::Window;

pub struct InFlight {
    window: Window,
    frames: VecDeque<Vec<u8>>,
    /// Whether frames leave the box as they came, and in the same order.
    in_order: bool,
}

impl InFlight {
    pub fn new(window: Window, in_order: bool) -> Self {
        Self { window, frames: VecDeque::new(), in_order }
    }

    pub fn count(&self) -> usize {
        self.frames.len()
    }

    /// Takes room for `frame`, if there is any.
    pub fn admit(&mut self, frame: &[u8]) -> bool {
        let fits = self.window.admit(frame.len());
        self.frames.extend(fits.then(|| frame.to_vec()));
        fits
    }

    /// Gives back the room of a frame that has left. Where order is kept, that also shows that the
    /// box has done with all before it, without the long wait for its counters.
    pub fn note_arrival(&mut self, frame: &[u8]) {
        let done = match self.in_order {
            true => self.frames.iter().position(|sent| sent == frame).map_or(0, |place| place + 1),
            false => 1,
        };
        self.release(done);
    }

    /// Gives back the room of the oldest `count` frames.
    pub fn release(&mut self, count: usize) {
        self.frames.drain(..count.min(self.frames.len())).for_each(|_| self.window.release());
    }
}
