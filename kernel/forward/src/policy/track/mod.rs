//! Connection tracking: which frames belong to a connection that a rule has let begin.
//!
//! `docs/filtering.md` gives the states and their time-outs. One [`Connections`] serves all cores,
//! each through a tracker of its own.

mod key;
mod state;
mod steady;
mod tracker;

use alloc::sync::Arc;
use core::fmt;
use core::net::{IpAddr, SocketAddr};
use core::ops::{AddAssign, Range};
use core::time::Duration;

use ringfence_tables::FlowTable;
use ringfence_types::heap::HeapFull;

use self::key::FlowKey;
use self::state::{Entry, State};
pub(crate) use self::steady::{KEYS, Survey};
pub(crate) use self::tracker::{Copies, Tracker};
use super::fields::{Fields, ICMP, ICMPV6, SCTP, TCP, UDP};

/// The connections of a box, in memory of a fixed size.
#[non_exhaustive]
pub struct Connections {
    table: FlowTable,
}

/// What has happened to connections, on one core or on all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Those that were added.
    pub opened: u64,
    /// Those that were taken out after their time.
    pub ended: u64,
    /// Those that were not established, and made room for a new one.
    pub evicted: u64,
    /// Those that found no room.
    pub refused: u64,
    /// Frames that passed as part of one.
    pub frames: u64,
}

impl Counts {
    /// How many the table holds, given the counts of all who use it.
    pub fn held(&self) -> u64 {
        self.opened.saturating_sub(self.ended + self.evicted)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.opened += other.opened;
        self.ended += other.ended;
        self.evicted += other.evicted;
        self.refused += other.refused;
        self.frames += other.frames;
    }
}

/// The heap has no room for the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", HeapFull.explain("tracking connections", "lower `connections`"))]
#[non_exhaustive]
pub struct NoRoomToTrack;

impl Connections {
    /// The memory that a table for so many takes.
    pub fn bytes_for(connections: usize) -> usize {
        FlowTable::bytes_for(connections)
    }

    /// A table that holds at least so many. `seed` is a number that the network cannot guess.
    pub fn new(connections: usize, seed: u64) -> Result<Self, NoRoomToTrack> {
        Ok(Self { table: FlowTable::new(connections, seed).or(Err(NoRoomToTrack))? })
    }

    /// The table is swept and listed a few of these at a time.
    pub fn buckets(&self) -> usize {
        self.table.buckets()
    }

    /// Frees the room of the connections in `buckets` whose time is up. They pass no frame meanwhile.
    pub fn sweep(&self, buckets: Range<usize>, now: Duration, counts: &mut Counts) {
        for (_, found) in self.table.entries(buckets) {
            let entry = Entry::of(found.record);
            if entry.has_expired(seconds(now)) && self.table.remove(&found) {
                counts.ended += u64::from(entry.state != State::Fragments);
            }
        }
    }

    /// Whether a frame that starts with `head` would pass as part of a connection, if it arrived on
    /// port `ingress` now. Asking changes nothing.
    #[doc(hidden)]
    pub fn would_pass(self: &Arc<Self>, ingress: usize, head: &[u8], now: Duration) -> bool {
        let mut tracker = Tracker::new(self.clone());
        tracker.set_time(now);
        tracker.connection_of(&Fields::of(head), Entry::port_of(ingress), false).is_some()
    }

    /// The live connections in `buckets`.
    pub fn list(&self, buckets: Range<usize>, now: Duration) -> impl Iterator<Item = Connection> {
        let entries =
            self.table.entries(buckets).map(|(key, found)| (key, Entry::of(found.record)));
        entries.filter_map(move |(words, entry)| {
            let is_live = !entry.has_expired(seconds(now)) && entry.state != State::Fragments;
            let key = FlowKey::from_words(words);
            let [low, high] = key.ends();
            is_live.then(|| Connection {
                protocol: key.protocol(),
                ends: if entry.is_opener_high { [high, low] } else { [low, high] },
                vlan: Some(key.vlan()).filter(|id| *id != 0),
                state: entry.state.name(),
                rule: entry.rule.into(),
                seconds_left: entry.expiry - seconds(now),
            })
        })
    }
}

fn seconds(now: Duration) -> u32 {
    now.as_secs() as u32
}

/// One tracked connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Connection {
    /// Its IP protocol.
    pub protocol: u8,
    /// Who opened it, and who was asked. A ping has its identifier for both ports.
    pub ends: [SocketAddr; 2],
    /// The id of its outermost tag.
    pub vlan: Option<u16>,
    /// A word such as `established`.
    pub state: &'static str,
    /// The index of the rule that let it begin.
    pub rule: usize,
    /// How long it lasts if no frame comes.
    pub seconds_left: u32,
}

impl Connection {
    /// Whether `host` is one of its ends.
    pub fn involves(&self, host: IpAddr) -> bool {
        self.ends.iter().any(|end| end.ip() == host)
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = self.ends;
        match self.protocol {
            TCP => write!(f, "tcp {from} > {to}"),
            UDP => write!(f, "udp {from} > {to}"),
            SCTP => write!(f, "sctp {from} > {to}"),
            ICMP | ICMPV6 => write!(f, "ping {} > {} id {}", from.ip(), to.ip(), from.port()),
            other => write!(f, "protocol {other} {} > {}", from.ip(), to.ip()),
        }?;
        self.vlan.map_or(Ok(()), |id| write!(f, " vlan {id}"))?;
        write!(f, ", {}, rule {}, {} s left", self.state, self.rule + 1, self.seconds_left)
    }
}
