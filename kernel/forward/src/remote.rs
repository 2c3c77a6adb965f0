//! How housekeeping steers and watches a queue that another core owns, with neither ever waiting.

use crate::Tally;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicU8, Ordering};
use core::time::Duration;
use ringfence_base::MapError;
use ringfence_drivers::queue::QueueFault;
use spin::Mutex;

/// What a port's queues may do. A reset passes through all four, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Leave the card alone: it is about to be stopped.
    Paused,
    /// The card is stopped: take all buffers back, and count what was lost.
    #[default]
    Drained,
    /// The card runs without link: receive, but drop what it should send.
    NoLink,
    /// Receive and send.
    Up,
}

impl Phase {
    const ALL: [Self; 4] = [Self::Paused, Self::Drained, Self::NoLink, Self::Up];

    #[inline]
    pub(crate) fn is_running(self) -> bool {
        matches!(self, Self::NoLink | Self::Up)
    }
}

/// Why a queue paused itself.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The card returned nonsense.
    #[error(transparent)]
    Queue(#[from] QueueFault),
    /// A buffer could not be mapped or unmapped.
    #[error(transparent)]
    Mapping(#[from] MapError),
}

/// A queue's state, as its core last published it.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The last request that it carried out.
    pub phase: Phase,
    /// Its counters.
    pub tally: Tally,
    /// Set until the queue is drained.
    pub fault: Option<Fault>,
    /// How long it has held frames to send without sending any.
    pub stalled_for: Duration,
}

/// A value that shares its cache lines, and those fetched with them, with nothing else.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Apart<T>(pub(crate) T);

/// The latest of something that one core publishes now and then.
pub struct Bulletin<T>(Arc<Apart<Mutex<T>>>);

impl<T: Clone> Bulletin<T> {
    pub(crate) fn new(first: T) -> Self {
        Self(Arc::new(Apart(Mutex::new(first))))
    }

    pub(crate) fn reader(&self) -> Self {
        Self(self.0.clone())
    }

    /// Skipped while a reader is copying: the next one comes soon.
    pub(crate) fn publish(&self, update: impl FnOnce(&mut T)) {
        if let Some(mut latest) = self.0.0.try_lock() {
            update(&mut latest);
        }
    }

    /// Brings `copy` up to date, unless the publisher is writing, or died doing so.
    pub fn refresh(&self, copy: &mut T) {
        if let Some(latest) = self.0.0.try_lock() {
            copy.clone_from(&latest);
        }
    }
}

/// Housekeeping's handle on a queue.
pub struct Remote {
    request: Arc<Apart<AtomicU8>>,
    reports: Bulletin<Report>,
    latest: Report,
}

impl Remote {
    /// Asks for `phase`. Await it in [`Remote::report`] before asking for another.
    pub fn request(&self, phase: Phase) {
        self.request.0.store(phase as u8, Ordering::Release);
    }

    /// The queue's latest report.
    pub fn report(&mut self) -> &Report {
        self.reports.refresh(&mut self.latest);
        &self.latest
    }
}

/// The queue's side of a [`Remote`].
pub(crate) struct Steering {
    /// What the queue may do now: as requested, or paused by a fault.
    pub(crate) phase: Phase,
    acknowledged: Phase,
    fault: Option<Fault>,
    request: Arc<Apart<AtomicU8>>,
    reports: Bulletin<Report>,
}

impl Steering {
    pub(crate) fn new() -> (Self, Remote) {
        let phase = Phase::default();
        let request = Arc::new(Apart(AtomicU8::new(phase as u8)));
        let reports = Bulletin::new(Report::default());
        let remote = Remote {
            request: request.clone(),
            reports: reports.reader(),
            latest: Report::default(),
        };
        (Self { phase, acknowledged: phase, fault: None, request, reports }, remote)
    }

    /// Enters a newly requested phase and returns it. Only draining clears a fault.
    pub(crate) fn take_request(&mut self) -> Option<Phase> {
        let requested = Phase::ALL[usize::from(self.request.0.load(Ordering::Acquire))];
        if requested == self.acknowledged {
            return None;
        }
        self.acknowledged = requested;
        if requested == Phase::Drained {
            self.fault = None;
        }
        self.phase = if self.fault.is_some() { Phase::Paused } else { requested };
        Some(self.phase)
    }

    #[cold]
    pub(crate) fn fail(&mut self, fault: impl Into<Fault>) {
        self.fault.get_or_insert(fault.into());
        self.phase = Phase::Paused;
    }

    pub(crate) fn publish(&self, tally: Tally, stalled_for: Duration) {
        self.reports.publish(|report| {
            *report =
                Report { phase: self.acknowledged, tally, fault: self.fault.clone(), stalled_for };
        });
    }
}
