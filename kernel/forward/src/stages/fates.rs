//! What became of each frame of a batch, for a capture and for the recorder.

use super::filter::FilterStage;
use crate::policy::filter::Reason;
use ringfence_stage::{DropCause, FrameMask};

/// Who dropped a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Dropped {
    /// The filter, under the policy with this [serial](FilterStage::serial).
    Filter(DropCause, Reason, u16),
    /// A bridge or a custom stage.
    Stage(DropCause),
    /// The port with this number could not send it.
    Egress(DropCause, u16),
}

pub(crate) struct Fates {
    by_cause: [FrameMask; DropCause::ALL.len()],
    unsent: FrameMask,
    unsent_by: Dropped,
}

impl Default for Fates {
    fn default() -> Self {
        let unsent_by = Dropped::Stage(DropCause::QueueFull);
        Self { by_cause: [FrameMask::NONE; _], unsent: FrameMask::NONE, unsent_by }
    }
}

impl Fates {
    /// Starts on a batch that has passed its stages.
    #[inline(never)]
    pub(crate) fn begin(&mut self, by_cause: [FrameMask; DropCause::ALL.len()]) {
        (self.by_cause, self.unsent) = (by_cause, FrameMask::NONE);
    }

    /// Notes the frames that `port` could not send. Of several ports, the last is named.
    #[inline(never)]
    pub(crate) fn note_unsent(&mut self, frames: FrameMask, cause: DropCause, port: usize) {
        self.unsent |= frames;
        self.unsent_by = Dropped::Egress(cause, port as u16);
    }

    pub(crate) fn dropped(&self) -> FrameMask {
        self.by_cause.iter().fold(self.unsent, |all, frames| all | *frames)
    }

    /// Who dropped one of those.
    pub(crate) fn culprit(&self, index: usize, filter: Option<&FilterStage>) -> Dropped {
        use DropCause::{Filtered, RateLimited, TableFull, Unreadable};
        let cause = self.by_cause.iter().position(|frames| frames.contains(index));
        match (cause.map(|cause| DropCause::ALL[cause]), filter) {
            (Some(cause @ (Filtered | Unreadable | RateLimited | TableFull)), Some(filter)) => {
                Dropped::Filter(cause, filter.reason_of(index), filter.serial)
            }
            (Some(cause), _) => Dropped::Stage(cause),
            (None, _) => self.unsent_by,
        }
    }
}
