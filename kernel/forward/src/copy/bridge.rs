//! A learning bridge's part in the copy loop. It never waits, so a stalled port holds up no other.

use super::Sink;
use super::arrivals::{Arrivals, Picks};
use crate::policy::bridge::{Batch, MOST_MEMBERS, MacTable, STEPS};
use crate::{Bulletin, DropReason, Tally};
use alloc::boxed::Box;
use alloc::vec;
use core::ops::Range;
use core::time::Duration;

pub(super) struct Bridge {
    table: MacTable,
    batch: Batch,
    /// The members' sinks, in the members' order.
    sinks: Range<usize>,
    /// For each member, the frames of the current batch whose destination is there.
    bound_for: Box<[Picks]>,
    tended_at: Duration,
    stations: Bulletin<usize>,
}

impl Bridge {
    pub(super) fn new(table: MacTable, sinks: Range<usize>) -> (Self, Bulletin<usize>) {
        assert!(sinks.len() <= MOST_MEMBERS, "a bridge has too many members");
        let stations = Bulletin::new(0);
        let reader = stations.reader();
        let bound_for = vec![Picks::NONE; sinks.len()].into();
        let (batch, tended_at) = (Batch::EMPTY, Duration::ZERO);
        (Self { table, batch, sinks, bound_for, tended_at, stations }, reader)
    }

    #[inline(always)]
    fn second(&self) -> u32 {
        self.tended_at.as_secs() as u32
    }

    pub(super) fn tend(&mut self, now: Duration) {
        // A step for each millisecond, so that stations age by the clock however often this runs.
        let due = now.saturating_sub(core::mem::replace(&mut self.tended_at, now)).as_millis();
        for _ in 0..due.clamp(1, STEPS as u128) {
            if let Some(live) = self.table.census_step(self.second()) {
                self.stations.publish(|stations| *stations = live);
            }
        }
    }

    /// Sends on the `allowed` frames that came from member `ingress`.
    #[inline(always)]
    pub(super) fn switch<const HEAD: usize>(
        &mut self,
        ingress: usize,
        arrivals: &Arrivals<'_, HEAD>,
        allowed: Picks,
        sinks: &mut [Sink],
    ) -> Unsent {
        let (simd, second) = (arrivals.source.slots.simd(), self.second());
        let Self { table, batch, bound_for, .. } = self;
        table.sort(simd, (ingress, second), arrivals.heads, allowed.0, batch);
        let members = sinks.get_mut(self.sinks.clone()).unwrap_or_default();
        let takes = |member: usize, sink: &Sink| member != ingress && sink.is_open();

        // The rest includes frames for a port without link: their station may have moved by now.
        let mut rest = allowed.0;
        for (member, (sink, known)) in members.iter().zip(&mut *bound_for).enumerate() {
            *known = Picks(if takes(member, sink) { batch.bound_for(member) & rest } else { 0 });
            rest &= !known.0;
        }
        let same_port = Picks(if rest == 0 { 0 } else { batch.bound_for(ingress) & rest });
        let flooded = rest & !same_port.0;

        let mut link_down = Picks(flooded);
        for (member, (sink, known)) in members.iter_mut().zip(bound_for).enumerate() {
            if takes(member, sink) {
                sink.send_picks(arrivals, Picks(known.0 | flooded));
                link_down = Picks::NONE;
            }
        }
        Unsent { same_port, link_down }
    }
}

/// The frames of a batch that were offered to no member.
pub(super) struct Unsent {
    same_port: Picks,
    link_down: Picks,
}

impl Unsent {
    #[inline(always)]
    pub(super) fn count_in(self, tally: &mut Tally) {
        if self.same_port != Picks::NONE || self.link_down != Picks::NONE {
            tally.count_drops(DropReason::SamePort, self.same_port.count() as u64);
            tally.count_drops(DropReason::LinkDown, self.link_down.count() as u64);
        }
    }
}
