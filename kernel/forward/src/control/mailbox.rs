//! Hands a worker a new value, and brings the old one back.
//!
//! The sender allocates the new value and frees the old. The worker only moves them, through two
//! wait-free queues of one slot each.

use rtrb::{Consumer, Producer, PushError, RingBuffer};

/// Housekeeping's end. One value is under way at a time.
#[non_exhaustive]
pub struct Mailbox<T> {
    requests: Producer<T>,
    replies: Consumer<Result<T, T>>,
    awaits_reply: bool,
}

/// The worker's end.
pub(crate) struct Inbox<T> {
    requests: Consumer<T>,
    replies: Producer<Result<T, T>>,
}

pub(crate) fn mailbox<T>() -> (Mailbox<T>, Inbox<T>) {
    let (requests, replies) = (RingBuffer::new(1), RingBuffer::new(1));
    (
        Mailbox { requests: requests.0, replies: replies.1, awaits_reply: false },
        Inbox { requests: requests.1, replies: replies.0 },
    )
}

impl<T> Mailbox<T> {
    /// Offers `value` to the worker. It is returned if the last one's reply has not been received.
    pub fn send(&mut self, value: T) -> Result<(), T> {
        if core::mem::replace(&mut self.awaits_reply, true) {
            return Err(value);
        }
        self.requests.push(value).map_err(|PushError::Full(value)| value)
    }

    /// The reply, once there is one: `Ok` with the value that was replaced, or `Err` with the one
    /// that was sent, if the worker had no use for it.
    pub fn receive(&mut self) -> Option<Result<T, T>> {
        let reply = self.replies.pop().ok()?;
        self.awaits_reply = false;
        Some(reply)
    }
}

impl<T> Inbox<T> {
    /// If a value has come, lets `swap` exchange it for the old one and say whether it did.
    #[inline]
    pub(crate) fn serve(&mut self, swap: impl FnOnce(&mut T) -> bool) {
        if let Ok(mut value) = self.requests.pop() {
            let reply = if swap(&mut value) { Ok(value) } else { Err(value) };
            let pushed = self.replies.push(reply);
            assert!(pushed.is_ok(), "a mailbox sends nothing until it has the last reply");
        }
    }
}
