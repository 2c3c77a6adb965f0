//! The stages of the copying loop, and the pipeline that lines them up.

mod bridge;
mod capture;
mod fates;
mod filter;
mod record;
mod tap;

pub(crate) use bridge::BridgeStage;
#[doc(hidden)]
pub use capture::{CaptureReader, CaptureTap, Captured};
#[doc(hidden)]
pub use fates::Dropped;
pub use filter::FilterStage;
pub(crate) use record::Arrival;
#[doc(hidden)]
pub use record::RecordTap;
pub use tap::{Tap, TransmitterId};

use crate::queue::{BufferedReceiver, BufferedTransmitter};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;
use core::time::Duration;
use fates::Fates;
use ringfence_stage::{Batch, Heads, Stage};

/// The stages that every batch of a lane passes, in order, with the private memory that they share.
///
/// The filter comes first. A bridge is the last stage for its own ports, and belongs to their route.
#[non_exhaustive]
pub struct Pipeline {
    pub(crate) filter: Option<Box<FilterStage>>,
    pub(crate) steps: Vec<Step>,
    pub(crate) witnesses: Box<Witnesses>,
    pub(crate) heads: Box<Heads>,
    /// Whether it has a capture or a recorder.
    pub(crate) is_witnessed: bool,
    is_empty: bool,
    now: Duration,
}

/// Those that keep copies of frames once it is known what became of them.
#[derive(Default)]
pub(crate) struct Witnesses {
    pub(crate) fates: Fates,
    capture: Option<Box<CaptureTap>>,
    pub(crate) recorder: Option<Box<RecordTap>>,
}

impl Witnesses {
    #[inline(never)]
    pub(crate) fn finish(
        &mut self,
        (receiver, heads): (&BufferedReceiver, &Heads),
        (port, count): (usize, usize),
        filter: Option<&FilterStage>,
    ) {
        if let Some(capture) = &mut self.capture {
            capture.finish((receiver, heads), (port, count), (&self.fates, filter));
        }
        if let Some(recorder) = &mut self.recorder {
            let (buffers, first, lengths) =
                (&receiver.buffers, receiver.buffer_of(0), &heads.lengths);
            let arrival = Arrival { buffers, first, port, count, lengths };
            recorder.add_judged(arrival, heads, (&self.fates, filter));
        }
    }
}

/// A filter, or none, on its way into a running pipeline or out of it.
#[doc(hidden)]
pub struct FilterSwap {
    /// The filter.
    pub stage: Option<Box<FilterStage>>,
    /// For a pipeline whose own are too short, since a worker cannot allocate.
    heads: Box<Heads>,
}

impl FilterSwap {
    /// Readies `stage`.
    pub fn new(stage: Option<FilterStage>) -> Self {
        let heads = stage.as_ref().map_or_else(Heads::packed, |stage| Heads::new(stage.snap_len()));
        Self { stage: stage.map(Box::new), heads: Box::new(heads) }
    }
}

/// A tap is the one step that needs more than private copies, since it sends whole frames.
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
        let (heads, now) = (Box::new(Heads::packed()), Duration::ZERO);
        let (filter, steps, witnesses) = (None, Vec::new(), Box::default());
        Self { filter, steps, witnesses, heads, is_witnessed: false, is_empty: true, now }
    }
}

impl Pipeline {
    /// Has `filter` judge every frame ahead of all stages.
    pub fn with_filter(mut self, filter: FilterStage) -> Self {
        self.swap_filter(&mut FilterSwap::new(Some(filter)));
        self
    }

    /// Adds a stage at the end.
    pub fn with_stage(mut self, stage: Box<dyn Stage>) -> Self {
        *self.heads = Heads::new(stage.snap_len().max(self.heads.snap_len()));
        self.with_step(Step::Stage(stage))
    }

    /// Adds a tap at the end. It copies frames as the stages before it left them, dropped ones too.
    pub fn with_tap(self, tap: Tap) -> Self {
        self.with_step(Step::Tap(tap))
    }

    /// Has `recorder` keep frames as the last stage left them, dropped ones too.
    #[doc(hidden)]
    pub fn with_recorder(mut self, recorder: Box<RecordTap>) -> Self {
        self.witnesses.recorder = Some(recorder);
        self.note_change();
        self
    }

    fn with_step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self.note_change();
        self
    }

    pub(crate) fn swap_filter(&mut self, FilterSwap { stage, heads }: &mut FilterSwap) {
        mem::swap(&mut self.filter, stage);
        if heads.snap_len() > self.heads.snap_len() {
            mem::swap(&mut self.heads, heads);
        }
        // Until it knew the time, its rates would pass nothing and its connections would expire.
        self.filter.iter_mut().for_each(|filter| filter.tick(self.now));
        self.note_change();
    }

    pub(crate) fn swap_capture(&mut self, tap: &mut Option<Box<CaptureTap>>) {
        mem::swap(&mut self.witnesses.capture, tap);
        self.note_change();
    }

    fn note_change(&mut self) {
        self.is_witnessed = self.witnesses.capture.is_some() || self.witnesses.recorder.is_some();
        self.is_empty = self.filter.is_none() && self.steps.is_empty() && !self.is_witnessed;
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.is_empty
    }

    pub(crate) fn tick(&mut self, now: Duration) {
        self.now = now;
        self.filter.iter_mut().for_each(|filter| filter.tick(now));
        self.witnesses.recorder.iter_mut().for_each(|recorder| recorder.tend(now));
        for step in &mut self.steps {
            if let Step::Stage(stage) = step {
                stage.tick(now);
            }
        }
    }
}
