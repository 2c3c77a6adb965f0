//! Why a reply was not used, and the log of such replies.

use alloc::string::String;
use core::net::Ipv4Addr;
use core::time::Duration;

/// The log takes so many lines at once, and then one in each [`INTERVAL`].
const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub(super) enum Unused {
    #[error("it is tagged for VLAN {0}; make that VLAN untagged on the switch's port")]
    Tagged(u16),
    #[error("it came in fragments; have the server send fewer options")]
    Fragmented,
    #[error("its checksum or its length is wrong")]
    Damaged,
    #[error("it has no message type (option 53), like a BOOTP reply")]
    Untyped,
    #[error("it answers no question that is still open")]
    Late,
    #[error("the offer of {0} was taken")]
    OtherServer(Ipv4Addr),
    #[error("it offered {0}, but the server never granted that")]
    NeverGranted(Ipv4Addr),
    #[error("its message type, {0}, does not fit the question")]
    Unexpected(u8),
    #[error("it names no server (option 54)")]
    NoServer,
    #[error("{0} is no address for a host")]
    Address(Ipv4Addr),
    #[error("{0} is no subnet mask")]
    Mask(Ipv4Addr),
    #[error("its lease time is 0 s")]
    NoTime,
    /// With the server's own words, if it gave any.
    #[error("it refuses the address (NAK{}{})", if .0.is_empty() { "" } else { ": " }, .0)]
    Refused(String),
}

/// Keeps a server that answers badly, and often, from pushing all else out of the journal.
#[derive(Default)]
pub(super) struct UnusedLog {
    /// When the lines so far would have been written at the steady rate.
    paid_until: Duration,
    /// The last reply for which there was no line, and how many there have been.
    waiting: Option<(Ipv4Addr, Unused, u64)>,
}

impl UnusedLog {
    pub fn record(&mut self, sender: Ipv4Addr, reason: Unused) {
        let count = self.waiting.take().map_or(0, |(_, _, count)| count);
        self.waiting = Some((sender, reason, count + 1));
    }

    /// Writes a line if one waits and the rate allows it.
    pub fn step(&mut self, now: Duration) {
        let has_room = self.paid_until <= now + INTERVAL * (BURST - 1);
        let Some((sender, reason, count)) = self.waiting.take_if(|_| has_room) else { return };
        self.paid_until = self.paid_until.max(now) + INTERVAL;
        match count {
            1 => log::warn!("management: DHCP reply from {sender} not used: {reason}"),
            _ => log::warn!(
                "management: {count} DHCP replies not used, the last from {sender}: {reason}"
            ),
        }
    }
}
