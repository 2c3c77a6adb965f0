//! The stage that applies rules, rates and connections to a batch.
//!
//! Frames of established connections pass first. The rest are classified, all at once where the
//! short path took them. Only those that open or change a connection are then handled one by one.

use crate::control::Watch;
use crate::policy::columns::{Columns, Wanted};
use crate::policy::fields::{Fields, clip};
use crate::policy::filter::classifier::Scratch;
use crate::policy::filter::{Filter, HEADER_LEN, Reason, effect};
use crate::policy::track::{self, Connections, Copies, Counts, Survey, Tracker};
use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::array;
use core::time::Duration;
use ringfence_base::Simd;
use ringfence_stage::{Batch, DropCause, FrameMask, Stage};
use ringfence_tables::{Column, Lanes};

/// Thousands of counters are too many to copy every millisecond.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(10);
/// The kernel's heap aligns a block to its size, so no other core shares the lines of this many.
const FEWEST_COUNTERS: usize = 16;
/// With no more rules than this, their hits are counted rule by rule and not frame by frame.
const FEW_RULES: usize = 6;

/// A filter that all cores share, with one core's counters and working memory.
#[non_exhaustive]
pub struct FilterStage {
    filter: Arc<Filter>,
    /// Tells the policies of one box apart, for whoever is given a rule's index.
    #[doc(hidden)]
    pub serial: u16,
    /// The frames of the last batch that rules chose for the recorder.
    pub(crate) recorded: FrameMask,
    simd: Simd,
    wanted: Wanted,
    work: Box<Work>,
    tracking: Option<Box<Tracking>>,
    hits: Vec<u64>,
    published_hits: Watch<Vec<u64>>,
    published_counts: Watch<Counts>,
    now: Duration,
    publish_at: Duration,
}

#[derive(Default)]
struct Work {
    columns: Columns,
    scratch: Scratch,
    /// The index that decides each frame, and its effects.
    rules: Column,
    effects: Column,
}

struct Tracking {
    tracker: Tracker,
    survey: Survey,
}

impl FilterStage {
    /// Applies `filter`. A rule that tracks only allows, until [`Self::tracking`] gives it a table.
    pub fn new(filter: Arc<Filter>, simd: Simd) -> Self {
        let mut hits = Vec::with_capacity(filter.rules().max(FEWEST_COUNTERS));
        hits.resize(filter.rules(), 0);
        Self {
            wanted: filter.wanted,
            filter,
            serial: 0,
            recorded: FrameMask::NONE,
            simd,
            work: Box::default(),
            tracking: None,
            published_hits: Watch::new(hits.clone()),
            published_counts: Watch::new(Counts::default()),
            hits,
            now: Duration::ZERO,
            publish_at: Duration::ZERO,
        }
    }

    /// Passes the frames of `connections` ahead of the rules, and adds those that rules track.
    pub fn tracking(mut self, connections: Arc<Connections>) -> Self {
        let (tracker, survey) = (Tracker::new(connections), Survey::default());
        self.tracking = Some(Box::new(Tracking { tracker, survey }));
        self.wanted.keys = self.wanted.keys.with(track::KEYS);
        self
    }

    /// Where it publishes the hits of each rule.
    pub fn watch_hits(&self) -> Watch<Vec<u64>> {
        self.published_hits.reader()
    }

    /// Where it publishes what it has done to connections.
    pub fn watch_connections(&self) -> Watch<Counts> {
        self.published_counts.reader()
    }

    /// All that it has counted. It starts again from zero, so that it can be put back in its lane.
    #[doc(hidden)]
    pub fn take_counts(&mut self) -> (Vec<u64>, Counts) {
        let hits = self.hits.clone();
        self.hits.fill(0);
        let counts = self.tracking.as_mut().map(|it| core::mem::take(&mut it.tracker.counts));
        self.publish();
        (hits, counts.unwrap_or_default())
    }

    /// What decided a frame of the last batch, if this stage dropped it.
    pub(crate) fn reason_of(&self, frame: usize) -> Reason {
        self.filter.reason(self.work.rules.0[frame] as usize)
    }

    fn publish(&self) {
        self.published_hits.publish(|hits| hits.copy_from_slice(&self.hits));
        if let Some(tracking) = &self.tracking {
            self.published_counts.publish(|counts| *counts = tracking.tracker.counts);
        }
    }

    #[inline(always)]
    fn process_with<const AVX2: bool>(&mut self, lanes: Lanes<AVX2>, batch: &mut Batch<'_>) {
        let (ingress, wanted, heads) = (batch.ingress(), self.wanted, batch.heads());
        let mut judged = batch.pending();
        let plain = lanes.run(
            &mut self.work.columns,
            #[inline(always)]
            move |columns| columns.read(lanes, heads, judged, wanted),
        );
        let unusual = judged - plain;
        self.recorded = FrameMask::NONE;
        if let Some(tracking) = &mut self.tracking {
            let Tracking { tracker, survey } = &mut **tracking;
            survey.take(lanes, tracker, (ingress, &self.work.columns, plain));
            batch.mark(survey.mirrored);
            self.recorded = survey.recorded;
            judged -= survey.established;
            if judged.is_empty() {
                return;
            }
        }

        let (Work { columns, scratch, rules, effects }, filter) = (&mut *self.work, &*self.filter);
        filter.classifier.classify(lanes, (ingress, columns, judged & plain), scratch, rules);
        if !unusual.is_empty() {
            decide_singly(filter, batch, unusual, rules);
        }
        filter.effects.look_up(lanes, array::from_ref(rules), judged.bits(), effects);

        // A frame that opens a connection has met its rate by then.
        let mut to_limit = judged;
        if self.tracking.is_some() {
            let tracked = self.with_effect(lanes, judged, effect::TRACK);
            let (belonging, opening) = self.track_singly(batch, judged, unusual, tracked);
            judged -= belonging;
            to_limit = judged - opening;
        }
        self.count_hits(lanes, judged);
        batch.mark(self.with_effect(lanes, judged, effect::MIRROR));
        self.recorded |= self.with_effect(lanes, judged, effect::RECORD);
        let dropped = self.with_effect(lanes, judged, effect::DROP);
        if !(dropped & unusual).is_empty() {
            let unreadable = self.of_rule(lanes, dropped, self.filter.unreadable() as u32);
            batch.discard_as(unreadable, DropCause::Unreadable);
        }
        batch.discard_as(dropped, DropCause::Filtered);

        let mut limited = self.with_effect(lanes, to_limit, effect::LIMIT);
        while let Some(rule) = { limited }.next().map(|frame| self.work.rules.0[frame]) {
            let mut frames = self.of_rule(lanes, limited, rule);
            limited -= frames;
            let admitted = self.filter.admit(rule as usize, frames.len(), self.now);
            frames.by_ref().take(admitted).count();
            batch.discard_as(frames, DropCause::RateLimited);
        }
    }

    #[inline(always)]
    fn with_effect<const AVX2: bool>(
        &self,
        lanes: Lanes<AVX2>,
        frames: FrameMask,
        effect: u32,
    ) -> FrameMask {
        if self.filter.all_effects & effect == 0 {
            return FrameMask::NONE;
        }
        FrameMask::from_bits(self.work.effects.select(
            lanes,
            frames.bits(),
            #[inline(always)]
            |effects| effects << effect.leading_zeros(),
        ))
    }

    #[inline(always)]
    fn of_rule<const AVX2: bool>(
        &self,
        lanes: Lanes<AVX2>,
        frames: FrameMask,
        rule: u32,
    ) -> FrameMask {
        FrameMask::from_bits(self.work.rules.select(
            lanes,
            frames.bits(),
            #[inline(always)]
            |rules| rules.equals(rule),
        ))
    }

    #[inline(always)]
    fn count_hits<const AVX2: bool>(&mut self, lanes: Lanes<AVX2>, frames: FrameMask) {
        if self.hits.len() <= FEW_RULES {
            for rule in 0..self.hits.len() {
                self.hits[rule] += self.of_rule(lanes, frames, rule as u32).len() as u64;
            }
            return;
        }
        let (rules, hits) = (&self.work.rules, &mut self.hits[..]);
        let count = hits.len() as u32;
        let by_rule = rules.select(
            lanes,
            frames.bits(),
            #[inline(always)]
            |rules| lanes.splat(count).exceeds(rules),
        );
        for frame in FrameMask::from_bits(by_rule) {
            hits[rules.0[frame] as usize] += 1;
        }
    }

    /// Deals in order with the frames that may change a connection or open one. Returns those that
    /// belong to one, and those that tried to open one.
    #[inline(never)]
    fn track_singly(
        &mut self,
        batch: &mut Batch<'_>,
        judged: FrameMask,
        unusual: FrameMask,
        tracked: FrameMask,
    ) -> (FrameMask, FrameMask) {
        let [mut belonging, mut opening] = [FrameMask::NONE; 2];
        let Some(Tracking { tracker, survey }) = self.tracking.as_deref_mut() else {
            return (belonging, opening);
        };
        let (unsettled, ingress) = (survey.unsettled | unusual, batch.ingress());
        let Some(first) = (unsettled | (tracked - survey.unanswered)).next() else {
            return (belonging, opening);
        };
        survey.prepare_to_open(tracker, tracked - unsettled - survey.unanswered);
        for frame in judged - survey.unanswered - FrameMask::first(first) {
            // An earlier frame of this batch may have opened this one's connection.
            let may_belong = unsettled.contains(frame) || survey.may_be_known(tracker, frame);
            if !may_belong && !tracked.contains(frame) {
                continue;
            }
            let (fields, only) = (fields_of(batch, frame), FrameMask::only(frame));
            if may_belong && let Some(copies) = tracker.follow(&fields, ingress) {
                belonging |= only;
                batch.mark(if copies.mirrors { only } else { FrameMask::NONE });
                self.recorded |= if copies.records { only } else { FrameMask::NONE };
            } else if tracked.contains(frame) {
                opening |= only;
                let rule = self.work.rules.0[frame] as usize;
                let has = |effect| self.work.effects.0[frame] & effect != 0;
                let copies = Copies { mirrors: has(effect::MIRROR), records: has(effect::RECORD) };
                let refusal = if self.filter.admit(rule, 1, self.now) == 0 {
                    Some(DropCause::RateLimited)
                } else {
                    tracker.open(&fields, ingress, rule, copies).err().map(|_| DropCause::TableFull)
                };
                batch.mark(if copies.mirrors { only } else { FrameMask::NONE });
                refusal.into_iter().for_each(|cause| batch.discard_as(only, cause));
            }
        }
        (belonging, opening)
    }
}

#[inline(always)]
fn fields_of<'b>(batch: &'b Batch<'_>, frame: usize) -> Fields<'b> {
    Fields::of(clip(batch.heads().head(frame), HEADER_LEN))
}

#[inline(never)]
fn decide_singly(filter: &Filter, batch: &Batch<'_>, frames: FrameMask, rules: &mut Column) {
    for frame in frames {
        rules.0[frame] = filter.decide(batch.ingress(), &fields_of(batch, frame)) as u32;
    }
}

impl Stage for FilterStage {
    fn snap_len(&self) -> usize {
        HEADER_LEN
    }

    #[inline(never)]
    fn process(&mut self, batch: &mut Batch<'_>) {
        match Lanes::avx2(self.simd) {
            Some(lanes) => lanes.run(
                self,
                #[inline(always)]
                move |stage| stage.process_with(lanes, batch),
            ),
            None => self.process_with(Lanes::SSE2, batch),
        }
    }

    fn tick(&mut self, now: Duration) {
        self.now = now;
        self.tracking.iter_mut().for_each(|tracking| tracking.tracker.set_time(now));
        if now >= self.publish_at {
            self.publish_at = now + PUBLISH_INTERVAL;
            self.publish();
        }
    }
}
