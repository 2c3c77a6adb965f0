//! The stages of the copying loop, and the pipeline that lines them up.

mod bridge;
mod filter;
mod tap;

pub(crate) use bridge::BridgeStage;
pub use filter::FilterStage;
pub use tap::{Tap, TransmitterId};

use crate::queue::{BufferedReceiver, BufferedTransmitter};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_stage::{Batch, Heads, Stage};

/// The stages that every batch of a lane passes, in order, with the private memory that they share.
///
/// A bridge is the last stage for its own ports. It is not listed here, because its table has to
/// outlive a pipeline that is replaced.
#[non_exhaustive]
pub struct Pipeline {
    pub(crate) steps: Vec<Step>,
    pub(crate) heads: Box<Heads>,
}

/// A tap is the one stage that needs more than private copies, since it sends whole frames.
pub(crate) enum Step {
    Stage(Box<dyn Stage>),
    Tap(Tap),
}

impl Step {
    #[inline(never)]
    pub(crate) fn run(
        &mut self,
        batch: &mut Batch<'_>,
        count: usize,
        receiver: &BufferedReceiver,
        transmitters: &mut [BufferedTransmitter],
    ) {
        match self {
            Self::Stage(stage) => stage.process(batch),
            Self::Tap(tap) => tap.copy(batch, count, receiver, transmitters),
        }
        batch.end_stage();
    }
}

impl Default for Pipeline {
    fn default() -> Self {
        Self { steps: Vec::new(), heads: Box::new(Heads::packed()) }
    }
}

impl Pipeline {
    /// Adds a stage at the end.
    pub fn with_stage(mut self, stage: Box<dyn Stage>) -> Self {
        *self.heads = Heads::new(stage.snap_len().max(self.heads.snap_len()));
        self.steps.push(Step::Stage(stage));
        self
    }

    /// Adds a tap at the end. It copies frames as the stages before it left them, dropped ones too.
    pub fn with_tap(mut self, tap: Tap) -> Self {
        self.steps.push(Step::Tap(tap));
        self
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub(crate) fn tick(&mut self, now: Duration) {
        for step in &mut self.steps {
            if let Step::Stage(stage) = step {
                stage.tick(now);
            }
        }
    }
}
