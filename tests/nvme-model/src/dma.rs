//! The drive's way to memory.

use std::time::Duration;

/// Memory as the drive sees it.
pub trait Dma {
    /// Reads. False if the request was blocked.
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool;

    /// Writes. False if the request was blocked.
    fn write(&mut self, address: u64, from: &[u8]) -> bool;

    /// Looks again at what the drive has just read, without leaving a trace, to tell whether the
    /// driver changed it. Returning false skips that check.
    fn peek(&mut self, address: u64, into: &mut [u8]) -> bool;

    /// How long translation holds up a request. It is called once, ahead of each of a command's.
    fn delay(&mut self, _address: u64, _len: usize) -> Duration {
        Duration::ZERO
    }
}

/// The data of one command.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// The submission queue, which is 0 for an admin command.
    pub queue: u16,
    /// Whether the drive writes to memory, as for a Read.
    pub to_memory: bool,
    /// The address and length of each PRP entry.
    pub pieces: Vec<(u64, usize)>,
    /// When the drive fetched the command.
    pub fetched: Duration,
    /// When it posted the completion, if it has.
    pub completed: Option<Duration>,
}

/// Bytes that the drive has read and still owns, and their address.
pub(crate) struct Owned(pub u64, pub Vec<u8>);

pub(crate) fn has_changed(dma: &mut dyn Dma, address: u64, was: &[u8]) -> bool {
    let mut is = vec![0; was.len()];
    dma.peek(address, &mut is) && is != was
}
