//! A channel that keeps only its latest value.

use alloc::sync::Arc;
use crossbeam_utils::CachePadded;
use spin::Mutex;

/// The latest value of something that one core publishes now and then.
///
/// Each side only tries the lock, and gives up if the other has it. So neither ever waits, not even
/// for a core that has died.
pub struct Watch<T>(Arc<CachePadded<Mutex<T>>>);

impl<T: Clone> Watch<T> {
    pub(crate) fn new(first: T) -> Self {
        Self(Arc::new(CachePadded::new(Mutex::new(first))))
    }

    pub(crate) fn reader(&self) -> Self {
        Self(self.0.clone())
    }

    /// Does nothing while a reader is copying, since the next value comes soon.
    pub(crate) fn publish(&self, update: impl FnOnce(&mut T)) {
        if let Some(mut latest) = self.0.try_lock() {
            update(&mut latest);
        }
    }

    /// Brings `copy` up to date, unless the publisher is writing, or died doing so.
    pub fn refresh(&self, copy: &mut T) {
        if let Some(latest) = self.0.try_lock() {
            copy.clone_from(&latest);
        }
    }
}
