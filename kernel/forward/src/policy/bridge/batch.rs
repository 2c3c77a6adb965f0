//! [`MacTable::decide`] for a whole batch of frames from one port.
//!
//! It goes by notes alone, and so relies on the census: a station that has aged out stays
//! known, and keeps its place, until that comes by.

use super::{HEAD_LEN, MacTable, Sighting};
use crate::policy::ethernet::VLAN_TYPES;
use ringfence_base::Simd;
use ringfence_drivers::queue::LARGEST_BATCH;
use ringfence_tables::{Notes, positions_of};

/// How many ports notes can tell apart.
pub(crate) const MOST_MEMBERS: usize = Sighting::PORT_BITS as usize;

/// Where the frames of a batch go.
pub(crate) struct Batch(Notes);

impl Batch {
    pub(crate) const EMPTY: Self = Self(Notes::EMPTY);

    /// A bit for each frame whose destination is on `port`. Those of frames that were not to be
    /// sorted mean nothing.
    #[inline(always)]
    pub(crate) fn bound_for(&self, port: usize) -> u64 {
        let note = Sighting { second: 0, port: port as u16 }.unstamped_note();
        positions_of(note.get(), &self.0.destinations)
    }
}

impl MacTable {
    /// Learns from the frames that have a bit in `frames`, in order, and finds their destinations.
    #[inline(always)]
    pub(crate) fn sort<const N: usize>(
        &mut self,
        simd: Simd,
        (ingress, now): (usize, u32),
        heads: &[[u8; N]; LARGEST_BATCH],
        frames: u64,
        Batch(notes): &mut Batch,
    ) {
        let count = (u64::BITS - frames.leading_zeros()) as usize;
        self.stations.look_up(simd, heads, count, VLAN_TYPES, notes);
        let heard = Sighting { second: now, port: ingress as u16 };
        let unsettled = frames & !positions_of(heard.note().get(), &notes.sources);
        if unsettled != 0 {
            self.learn_from(heads, frames, unsettled, heard, notes);
        }
        // Only the port says where a frame goes. Eight at a step is how the look-up wrote them.
        for eight in notes.destinations.as_chunks_mut::<8>().0.iter_mut().take(count.div_ceil(8)) {
            eight.iter_mut().for_each(|note| *note &= Sighting::PORT_BITS);
        }
    }

    #[inline(never)]
    fn learn_from<const N: usize>(
        &mut self,
        heads: &[[u8; N]; LARGEST_BATCH],
        frames: u64,
        mut unsettled: u64,
        heard: Sighting,
        notes: &mut Notes,
    ) {
        if self.is_full() {
            unsettled &= !positions_of(0, &notes.sources);
        }
        // Once a station has come or moved, what was found for the frames that follow may be wrong.
        let (mut left, mut is_stale) = (unsettled, false);
        while left != 0 {
            let index = left.trailing_zeros() as usize % LARGEST_BATCH;
            let Some(head) = heads[index].first_chunk::<HEAD_LEN>() else { return };
            let [destination, source] = self.stations.keys(head, VLAN_TYPES);
            if unsettled >> index & 1 != 0 {
                is_stale |= self.learn(head, source, heard);
            }
            if is_stale {
                let found = self.stations.find(destination);
                notes.destinations[index] = found.map_or(0, |(_, note)| note.get());
                left = frames;
            }
            left &= !1 << index;
        }
    }
}
