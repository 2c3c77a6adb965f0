//! A driver's queues as a lane holds them: with counters, and under housekeeping's control.
//!
//! A [`Receiver`] and a [`Transmitter`] own no buffers, so a zero-copy wire can pass one pool
//! between them. Their buffered forms each own a pool, which frames are copied out of or into.

mod buffered_receiver;
mod buffered_transmitter;
mod geometry;
mod receive_buffers;
mod receiver;
mod transmitter;

pub use buffered_receiver::BufferedReceiver;
pub use buffered_transmitter::BufferedTransmitter;
pub use geometry::Geometry;
pub(crate) use receive_buffers::ReceiveBuffers;
pub use receiver::Receiver;
pub(crate) use receiver::flaw;
pub use transmitter::Transmitter;
