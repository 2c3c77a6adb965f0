//! One core's part of the flight recorder: it copies frames, with their fate, into records.

use super::fates::{Dropped, Fates};
use super::filter::FilterStage;
use crate::policy::filter::Reason;
use crate::queue::ReceiveBuffers;
use alloc::boxed::Box;
use alloc::vec;
use core::time::Duration;
use ringfence_base::Clock;
use ringfence_config::RecordFrames;
use ringfence_recording::{Culprit, Filler, Frames, UNIT, Verdict};
use ringfence_stage::{DropCause, FrameMask, Heads, LARGEST_BATCH, LONGEST_FRAME};

const SCRATCH_BYTES: usize = LONGEST_FRAME.next_multiple_of(UNIT);

/// It never waits. A frame that finds no buffer is counted.
#[doc(hidden)]
pub struct RecordTap {
    filler: Filler,
    clock: Clock,
    frames: RecordFrames,
    snap_len: usize,
    /// Those of the current batch. Between batches, all are `FORWARDED`.
    verdicts: [Verdict; LARGEST_BATCH],
    /// For a frame whose bytes must first be gathered.
    scratch: Box<[u8]>,
}

/// Frames that still lie in their receive buffers.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub(crate) buffers: &'a ReceiveBuffers,
    /// The buffer in which the first starts. The others follow, unless it is alone and fills several.
    pub(crate) first: u32,
    pub(crate) port: usize,
    pub(crate) count: usize,
    pub(crate) lengths: &'a [u32; LARGEST_BATCH],
}

impl RecordTap {
    /// Records the chosen `frames`, up to `snap_len` bytes of each.
    pub fn new(
        filler: Filler,
        frames: RecordFrames,
        snap_len: Option<usize>,
        clock: Clock,
    ) -> Box<Self> {
        Box::new(Self {
            filler,
            clock,
            frames,
            snap_len: snap_len.unwrap_or(LONGEST_FRAME),
            verdicts: [Verdict::FORWARDED; _],
            scratch: vec![0; SCRATCH_BYTES].into(),
        })
    }

    pub(crate) fn tend(&mut self, now: Duration) {
        self.filler.tend(now.as_nanos() as u64);
    }

    fn choose(&self, count: usize, dropped: FrameMask, by_rules: FrameMask) -> FrameMask {
        match self.frames {
            RecordFrames::Dropped => dropped,
            RecordFrames::Rules => by_rules,
            _ => FrameMask::first(count),
        }
    }

    /// Records a batch that has passed a pipeline. What the stages saw of a frame is what is kept.
    #[inline(never)]
    pub(crate) fn add_judged(
        &mut self,
        arrival: Arrival<'_>,
        heads: &Heads,
        (fates, filter): (&Fates, Option<&FilterStage>),
    ) {
        let (dropped, by_rules) = (fates.dropped(), filter.map(|filter| filter.recorded));
        let wanted = self.choose(arrival.count, dropped, by_rules.unwrap_or_default());
        for index in wanted & dropped {
            self.verdicts[index] = verdict_of(fates.culprit(index, filter));
        }
        // A bridge's heads are too short to be worth a second copy, and no stage can change them.
        self.add(arrival, wanted, Some(heads).filter(|heads| heads.as_packed().is_none()));
        (wanted & dropped).for_each(|index| self.verdicts[index] = Verdict::FORWARDED);
    }

    /// Records frames that a wire has sent as they came, or else that `port` had to refuse.
    #[inline(never)]
    pub(crate) fn add_relayed(
        &mut self,
        arrival: Arrival<'_>,
        refusal: Option<(DropCause, usize)>,
    ) {
        let all = FrameMask::first(arrival.count);
        let wanted =
            self.choose(arrival.count, refusal.map_or(FrameMask::NONE, |_| all), FrameMask::NONE);
        if let Some((cause, port)) = refusal {
            self.verdicts.fill(verdict_of(Dropped::Egress(cause, port as u16)));
        }
        self.add(arrival, wanted, None);
        if refusal.is_some() {
            self.verdicts.fill(Verdict::FORWARDED);
        }
    }

    fn add(&mut self, arrival: Arrival<'_>, wanted: FrameMask, heads: Option<&Heads>) {
        if wanted.is_empty() {
            return;
        }
        let Arrival { buffers, first, port, lengths, .. } = arrival;
        let (time, port, simd) = (self.clock.nanoseconds(), port as u16, buffers.slots.simd());
        let (verdicts, snap_len) = (&self.verdicts, self.snap_len);
        let is_regular = |it: &Heads| it.hold_short_frames() && it.snap_len().is_multiple_of(UNIT);
        if lengths[0] as usize <= buffers.geometry.size && heads.is_none_or(is_regular) {
            let heads =
                heads.map_or((&[][..], 0, 0), |it| (it.rows().0, it.rows().1, it.snap_len()));
            let tails = Some((&buffers.slots, first));
            let frames = Frames { time, port, lengths, verdicts, snap_len, heads, tails };
            return self.filler.add(simd, &frames, wanted.bits());
        }

        let mut gathered = [0; LARGEST_BATCH];
        for index in wanted {
            let (head, tail) = match heads {
                Some(heads) => (heads.head(index), heads.tail(index)),
                None => (&[][..], 0..lengths[index] as usize),
            };
            buffers.read(first.wrapping_add(index as u32), &mut self.scratch[..tail.end]);
            self.scratch.copy_within(tail.clone(), head.len());
            self.scratch[..head.len()].copy_from_slice(head);
            gathered[index] = (head.len() + tail.len()) as u32;
            let (lengths, heads) = (&gathered, (&self.scratch[..], 0, SCRATCH_BYTES));
            let frames = Frames { time, port, lengths, verdicts, snap_len, heads, tails: None };
            self.filler.add(simd, &frames, FrameMask::only(index).bits());
        }
    }
}

fn verdict_of(dropped: Dropped) -> Verdict {
    let (cause, culprit) = match dropped {
        Dropped::Filter(cause, Reason::Rule(rule), _) => (cause, Culprit::Rule(rule)),
        Dropped::Filter(cause, Reason::Default, _) => (cause, Culprit::DefaultAction),
        Dropped::Filter(cause, Reason::Unreadable, _) | Dropped::Stage(cause) => {
            (cause, Culprit::Unnamed)
        }
        Dropped::Egress(cause, port) => (cause, Culprit::Port(port)),
    };
    Verdict::dropped(cause as usize, culprit)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Recordings hold the numbers, so a new cause goes at the end of both lists.
    #[test]
    fn a_recording_knows_every_cause_by_its_name() {
        for &cause in DropCause::ALL {
            assert_eq!(verdict_of(Dropped::Stage(cause)).cause(), Some(cause.name()));
        }
    }
}
