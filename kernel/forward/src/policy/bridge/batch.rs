//! Learns from a whole batch of frames from one port, and finds their destinations.
//!
//! This reads only the 16-bit values in the table, and never the exact times. It relies on the
//! sweep for ageing: a station stays known, and keeps its place, until the sweep comes by.

use super::{HEAD_LEN, MacTable, Sighting};
use crate::policy::ethernet::VLAN_TYPES;
use ringfence_base::Simd;
use ringfence_stage::FrameMask;
use ringfence_tables::{BatchValues, positions_of};
use ringfence_types::LARGEST_BATCH;

/// How many ports a table can tell apart.
pub(crate) const MOST_PORTS: usize = Sighting::PORT_BITS as usize;

/// Where the frames of a batch go.
pub(crate) struct Destinations(BatchValues);

impl Destinations {
    pub(crate) const UNKNOWN: Self = Self(BatchValues::EMPTY);

    /// The frames whose destination is on `port`. For frames that were not looked up, the answer
    /// means nothing.
    #[inline(always)]
    pub(crate) fn on(&self, port: usize) -> FrameMask {
        let value = Sighting { second: 0, port: port as u16 }.unstamped_value();
        FrameMask::from_bits(positions_of(value.get(), &self.0.destinations))
    }
}

impl MacTable {
    /// Learns the senders of `frames` and looks up their destinations. The result is the same as if
    /// each frame had been handled before the next.
    #[inline(always)]
    pub(crate) fn learn_and_look_up(
        &mut self,
        simd: Simd,
        ingress: usize,
        heads: &[[u8; HEAD_LEN]; LARGEST_BATCH],
        frames: FrameMask,
        Destinations(values): &mut Destinations,
    ) {
        let count = (u64::BITS - frames.bits().leading_zeros()) as usize;
        self.stations.look_up(simd, heads, count, VLAN_TYPES, values);
        // A sender that was already heard on this port in this second has nothing to teach.
        let heard = self.heard_now_on(ingress);
        let news =
            frames - FrameMask::from_bits(positions_of(heard.value().get(), &values.sources));
        if !news.is_empty() {
            self.learn_from(heads, frames, news, heard, values);
        }
        // Only the port says where a frame goes, so the stamps are cleared. The look-up stored
        // eight values at a time, and loading them in the same groups lets the CPU take them
        // straight from its store buffer.
        for eight in values.destinations.as_chunks_mut::<8>().0.iter_mut().take(count.div_ceil(8)) {
            eight.iter_mut().for_each(|value| *value &= Sighting::PORT_BITS);
        }
    }

    #[inline(never)]
    fn learn_from(
        &mut self,
        heads: &[[u8; HEAD_LEN]; LARGEST_BATCH],
        frames: FrameMask,
        mut news: FrameMask,
        heard: Sighting,
        values: &mut BatchValues,
    ) {
        if self.is_full() {
            news -= FrameMask::from_bits(positions_of(0, &values.sources));
        }
        // Once a station has come or moved, what was found for the frames that follow may be wrong.
        let (mut left, mut is_stale) = (news, false);
        while let Some(index) = left.next() {
            let head = &heads[index];
            let [destination, source] = self.stations.keys(head, VLAN_TYPES);
            if news.contains(index) && self.learn(head, source, heard) {
                (left, is_stale) = (frames - FrameMask::first(index + 1), true);
            }
            if is_stale {
                let found = self.stations.find(destination);
                values.destinations[index] = found.map_or(0, |(_, value)| value.get());
            }
        }
    }
}
