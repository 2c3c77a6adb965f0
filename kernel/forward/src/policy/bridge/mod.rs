//! A learning bridge's address table.
//!
//! Stations are learned per VLAN, by the id of the outermost tag; untagged and priority-tagged
//! frames share VLAN 0. Frames to group addresses flood, BPDUs among them: the bridge runs no
//! spanning tree and lets its neighbours run theirs through it.
//!
//! The table holds [`CAPACITY`] stations in memory that is allocated once. A full table gives a
//! new station only the place of one that has aged out, so a flood of new addresses cannot push a
//! live station out; until there is room, frames to the new station flood. The hash is seeded and
//! a look-up reads four cache lines at most, so the flood cannot slow look-ups much either.

mod batch;
#[cfg(test)]
mod tests;

pub(crate) use batch::{Batch, MOST_MEMBERS};

use alloc::boxed::Box;
use alloc::vec;
use core::num::NonZero;
use ringfence_tables::{StationKey, StationTable};

use super::ethernet::{ADDRESS_LEN, VLAN_TYPES};

/// How many stations a table holds.
pub const CAPACITY: usize = StationTable::PLACES / 2;
pub(crate) const HEAD_LEN: usize = StationTable::HEAD_LEN;

/// A sweep through the table takes this many steps.
pub(crate) const STEPS: usize = 256;
/// The bit of an address's first byte that marks multicast and broadcast.
const GROUP_BIT: u8 = 1;

/// Where a frame goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// To this port only.
    Port(usize),
    /// To every port but the one that it came from.
    Flood,
    /// Nowhere: its destination is on the port that it came from.
    SamePort,
}

/// When and where a station was last heard.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Sighting {
    second: u32,
    port: u16,
}

impl Sighting {
    /// The bits of a note that hold the port, counted from one.
    const PORT_BITS: u16 = 0x0fff;

    /// As much as a batch needs, in the 16 bits that lie beside an address: the port, and above it
    /// a stamp that tells this second from the fourteen before. A sweep wipes older stamps.
    #[inline(always)]
    fn note(self) -> NonZero<u16> {
        let stamp = (self.second % 15) as u16 + 1;
        self.unstamped_note() | stamp << Self::PORT_BITS.count_ones()
    }

    #[inline(always)]
    fn unstamped_note(self) -> NonZero<u16> {
        NonZero::<u16>::MIN.saturating_add(self.port.min(Self::PORT_BITS - 1))
    }

    #[inline]
    fn is_live(self, now: u32, ageing: u32) -> bool {
        now.wrapping_sub(self.second) <= ageing
    }
}

/// How far the count of live stations has come.
#[derive(Default)]
struct Census {
    steps: usize,
    live: usize,
}

/// Which station is on which port. One core owns it.
pub struct MacTable {
    stations: StationTable,
    /// For each of its places. A batch touches these only to learn.
    sightings: Box<[Sighting]>,
    ageing: u32,
    census: Census,
    /// The step that `decide` sweeps next while the table is full.
    hand: usize,
    /// A second, and how many such steps were taken in it. More than a sweep's would find nothing.
    searched: (u32, usize),
}

impl MacTable {
    /// An empty table that forgets a station after more than `ageing` seconds of silence.
    /// `seed` must be hard for the stations to guess.
    pub fn new(ageing: u32, seed: u64) -> Self {
        Self {
            stations: StationTable::new(seed),
            sightings: vec![Sighting::default(); StationTable::PLACES].into(),
            ageing,
            census: Census::default(),
            hand: 0,
            searched: (0, 0),
        }
    }

    /// Learns the sender of the frame that starts with `header` (16 bytes are enough), and says
    /// where the frame goes. `now` is in seconds and never runs backwards.
    pub fn decide(&mut self, ingress: usize, header: &[u8], now: u32) -> Decision {
        let Some(head) = header.first_chunk() else { return Decision::Flood };
        let [destination, source] = self.stations.keys(head, VLAN_TYPES);
        if self.is_full() {
            self.make_room(now);
        }
        self.learn(head, source, Sighting { second: now, port: ingress as u16 });
        match self.sighting(destination, now).map(|sighting| usize::from(sighting.port)) {
            Some(port) if port == ingress => Decision::SamePort,
            Some(port) => Decision::Port(port),
            None => Decision::Flood,
        }
    }

    /// [`Self::decide`] for as many of `headers` in a row as have nothing to teach: the sender was
    /// already heard this second on this port, and the destination is known. Notes each
    /// destination's port and says how many.
    pub fn look_up<const N: usize>(
        &self,
        ingress: usize,
        headers: &[[u8; N]],
        now: u32,
        ports: &mut [u16],
    ) -> usize {
        let heard = Sighting { second: now, port: ingress as u16 };
        let settled = |header: &[u8; N]| {
            let [destination, source] = self.stations.keys(header.first_chunk()?, VLAN_TYPES);
            self.sighting(source, now).filter(|sighting| *sighting == heard)?;
            self.sighting(destination, now)
        };
        let settled = ports.iter_mut().zip(headers.iter().map_while(settled));
        settled.map(|(port, sighting)| *port = sighting.port).count()
    }

    /// Counts some more of the stations heard within the ageing time, and forgets the others that
    /// it meets. Returns their number each time that it has been through the table: in one call if
    /// there are 256 at most, and in 256 calls at most.
    pub fn census(&mut self, now: u32) -> Option<usize> {
        let enough = self.census.live + CAPACITY / STEPS;
        loop {
            let total = self.census_step(now);
            if total.is_some() || self.census.live > enough {
                return total;
            }
        }
    }

    /// The same for one of the table's [`STEPS`] parts, however few stations that holds.
    pub(crate) fn census_step(&mut self, now: u32) -> Option<usize> {
        if self.stations.count() == 0 {
            self.census = Census::default();
            return Some(0);
        }
        self.census.live += self.sweep(self.census.steps, now);
        self.census.steps += 1;
        (self.census.steps == STEPS).then(|| core::mem::take(&mut self.census).live)
    }

    /// Group addresses are never admitted, so they are as unknown as strangers.
    #[inline]
    fn sighting(&self, key: StationKey, now: u32) -> Option<Sighting> {
        let sighting = *self.sightings.get(self.stations.find(key)?.0)?;
        sighting.is_live(now, self.ageing).then_some(sighting)
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.stations.count() >= CAPACITY
    }

    /// Notes that `source` sent the frame with this `head`. Says whether it is new to the port.
    #[inline(always)]
    fn learn(&mut self, head: &[u8; HEAD_LEN], source: StationKey, heard: Sighting) -> bool {
        let note = heard.note();
        let (place, is_news) = match self.stations.renew(source, note) {
            Some((place, earlier)) => {
                (Some(place), (earlier.get() ^ note.get()) & Sighting::PORT_BITS != 0)
            }
            None if head[ADDRESS_LEN] & GROUP_BIT != 0 || self.is_full() => return false,
            None => (self.stations.insert(source, note), true),
        };
        if let Some(sighting) = place.and_then(|place| self.sightings.get_mut(place)) {
            *sighting = heard;
        }
        is_news
    }

    /// Lets a newcomer in even if nobody takes a census.
    fn make_room(&mut self, now: u32) {
        let steps = if self.searched.0 == now { self.searched.1 } else { 0 };
        if steps < STEPS {
            self.sweep(self.hand, now);
            (self.hand, self.searched) = ((self.hand + 1) % STEPS, (now, steps + 1));
        }
    }

    /// Forgets the aged stations in one part of the table, and counts the rest.
    #[inline(never)]
    fn sweep(&mut self, step: usize, now: u32) -> usize {
        const ROWS: usize = StationTable::ROWS / STEPS;
        let mut live = 0;
        self.stations.revise(step * ROWS..(step + 1) * ROWS, |place, note| {
            let sighting = self.sightings.get(place).filter(|it| it.is_live(now, self.ageing))?;
            live += 1;
            Some(if sighting.second == now { note } else { sighting.unstamped_note() })
        });
        live
    }
}
