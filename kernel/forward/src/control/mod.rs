//! How housekeeping controls and watches what another core owns, with neither ever waiting.

mod counters;
mod handle;
mod mailbox;
mod orders;
mod watch;

pub use counters::QueueCounters;
pub(crate) use handle::QueueControl;
pub use handle::{QueueError, QueueHandle, QueuePhase, QueueReport};
pub use mailbox::Mailbox;
pub(crate) use mailbox::{Inbox, mailbox};
pub(crate) use orders::{OrderReceiver, OrderSender, orders};
pub use watch::Watch;
