//! Tells the modelled devices' use of the heap from the box's.

use std::cell::Cell;

thread_local! {
    pub static CARDS_WORK: Cell<bool> = const { Cell::new(false) };
}

/// Does a modelled device's `work`, whose memory is not the box's.
pub fn as_a_card<T>(work: impl FnOnce() -> T) -> T {
    let before = CARDS_WORK.replace(true);
    let result = work();
    CARDS_WORK.set(before);
    result
}
