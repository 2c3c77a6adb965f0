//! The interface of a forwarding stage: a function from batches of frames to their fate.
//!
//! A [`Stage`] sees private copies of frames and nothing else. This crate knows no device, and no
//! type in it leads to one. What a stage reads is what leaves the box, whatever a card does to its
//! buffers meanwhile. `docs/extending.md` shows how to test a stage and boot a box with it.
//!
//! ```
//! use ringfence_stage::{Batch, Stage};
//!
//! /// Swaps the two addresses of every frame.
//! struct MacSwap;
//!
//! impl Stage for MacSwap {
//!     fn process(&mut self, batch: &mut Batch<'_>) {
//!         for index in batch.pending() {
//!             batch.frame(index).head_mut()[..12].rotate_left(6);
//!         }
//!     }
//! }
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod batch;
mod cause;
mod frame;
mod heads;
mod mask;
#[cfg(test)]
mod tests;

pub use batch::{Batch, NoSuchOutput, Output};
pub use cause::DropCause;
pub use frame::{Frame, ResizeError};
#[doc(hidden)]
pub use heads::Heads;
pub use heads::{MOST_GROWTH, SHORTEST_SNAP_LEN};
pub use mask::FrameMask;
pub use ringfence_types::{LARGEST_BATCH, LONGEST_FRAME, SHORTEST_FRAME};

use core::time::Duration;

/// One step of the copying pipeline. Each forwarding core has an instance of its own.
///
/// The core does nothing else while a method runs, so none should wait. A panic stops the box as
/// any other does.
pub trait Stage: Send {
    /// How many bytes at the start of each frame the stage needs. It is asked once, and may get
    /// more. The rest of a frame is not copied until it is sent, so less is faster.
    fn snap_len(&self) -> usize {
        128
    }

    /// Reads, changes, drops or sends the [pending](Batch::pending) frames. Those that it leaves
    /// pending go on to the next stage, and at last to the wire's other port or through the bridge.
    fn process(&mut self, batch: &mut Batch<'_>);

    /// Called between batches about once a millisecond, with the time since boot.
    fn tick(&mut self, now: Duration) {
        let _ = now;
    }
}
