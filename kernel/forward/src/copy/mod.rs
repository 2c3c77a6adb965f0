//! The copy loop: for `shadow`, and wherever a frame is inspected.
//!
//! A frame's head is copied to private memory and judged there. That copy and the rest of the frame
//! then go to a buffer that only the sending card can read. No inspected byte is read twice, so a
//! card that rewrites a frame after the verdict gains nothing.

mod arrivals;
mod bridge;
mod inspector;
mod sink;
mod source;

pub use inspector::{Inspector, MirrorTo};
pub use sink::Sink;
pub use source::Source;

use self::arrivals::{Arrivals, Picks};
use self::bridge::Bridge;
use crate::policy::bridge::{HEAD_LEN, MacTable};
use crate::policy::filter::HEADER_LEN;
use crate::{Bulletin, DropReason, Lane, Tally};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_drivers::queue::LARGEST_BATCH;

/// One of a lane's sinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SinkId(usize);

/// A port of a bridge.
pub struct Member {
    /// How the filter knows the port.
    pub port: usize,
    /// Its receive queue.
    pub source: Source,
    /// Its transmit queue.
    pub sink: Sink,
}

enum Destination {
    Sink(SinkId),
    Bridge { bridge: usize, member: usize },
    Nowhere,
}

struct Input {
    source: Source,
    port: usize,
    destination: Destination,
}

/// Everything that one core copies: wires, bridges and the mirror.
#[repr(align(128))]
pub struct CopyLane {
    inputs: Vec<Input>,
    sinks: Vec<Sink>,
    bridges: Vec<Bridge>,
    inspector: Option<Inspector>,
    scratch: Box<Scratch>,
    batch_size: usize,
}

impl CopyLane {
    /// An empty lane that takes up to `batch_size` frames from each source a step.
    pub fn new(batch_size: usize) -> Self {
        Self {
            inputs: Vec::new(),
            sinks: Vec::new(),
            bridges: Vec::new(),
            inspector: None,
            scratch: Box::new(Scratch {
                lengths: [0; _],
                bridge_heads: [[0; _]; _],
                filter_heads: [[0; _]; _],
            }),
            batch_size: batch_size.min(LARGEST_BATCH),
        }
    }

    /// Takes charge of a transmit queue.
    pub fn add_sink(&mut self, sink: Sink) -> SinkId {
        self.sinks.push(sink);
        SinkId(self.sinks.len() - 1)
    }

    /// Joins `source`, which the filter knows as `port`, to a sink.
    pub fn add_wire(&mut self, source: Source, port: usize, to: SinkId) {
        self.inputs.push(Input { source, port, destination: Destination::Sink(to) });
    }

    /// Counts and drops what arrives on a port that only sends.
    pub fn add_ignored(&mut self, source: Source) {
        self.inputs.push(Input { source, port: 0, destination: Destination::Nowhere });
    }

    /// Joins `members` in a bridge. Returns where the number of its stations is published.
    pub fn add_bridge(&mut self, table: MacTable, members: Vec<Member>) -> Bulletin<usize> {
        let first = self.sinks.len();
        for (member, Member { port, source, sink }) in members.into_iter().enumerate() {
            let destination = Destination::Bridge { bridge: self.bridges.len(), member };
            self.inputs.push(Input { source, port, destination });
            self.sinks.push(sink);
        }
        let (bridge, stations) = Bridge::new(table, first..self.sinks.len());
        self.bridges.push(bridge);
        stations
    }

    /// Has every frame of the lane's wires and bridges pass `inspector`.
    pub fn inspect(&mut self, inspector: Inspector) {
        self.inspector = Some(inspector);
    }
}

impl Lane for CopyLane {
    fn poll(&mut self) -> u32 {
        let Self { inputs, sinks, bridges, inspector, scratch, batch_size } = self;
        let mut frames = 0;
        for Input { source, port, destination } in inputs {
            let lengths = scratch.lengths.get_mut(..*batch_size).unwrap_or_default();
            let Some(mut taken) = source.look(lengths) else { continue };
            let lengths = lengths.get(..taken.frames as usize).unwrap_or_default();
            let (port, inspector) = (*port, inspector.as_mut());
            match *destination {
                Destination::Sink(to) => {
                    let Some(sink) = sinks.get_mut(to.0) else { continue };
                    sink.begin();
                    if inspector.is_some() || !sink.send_all::<0>(source, lengths, &[]) {
                        taken = taken.only(sink.admit(lengths));
                        let count = taken.frames as usize;
                        Step { source, port, count, scratch, sinks, inspector }.wire(to);
                    }
                }
                Destination::Bridge { bridge, member } => {
                    let Some(bridge) = bridges.get_mut(bridge) else { continue };
                    let count = taken.frames as usize;
                    Step { source, port, count, scratch, sinks, inspector }.bridge(bridge, member);
                }
                Destination::Nowhere => {
                    source.inlet.tally.count_drops(DropReason::Ignored, taken.frames.into())
                }
            }
            source.finish(taken);
            frames += taken.frames;
        }
        frames
    }

    fn tend(&mut self, now: Duration) {
        self.inputs.iter_mut().for_each(|input| input.source.tend());
        self.sinks.iter_mut().for_each(|sink| sink.tend(now));
        self.bridges.iter_mut().for_each(|bridge| bridge.tend(now));
        self.inspector.iter_mut().for_each(|inspector| inspector.tend(now));
    }
}

/// Private room for what is known of a batch.
#[repr(align(64))]
struct Scratch {
    lengths: [u32; LARGEST_BATCH],
    bridge_heads: [[u8; HEAD_LEN]; LARGEST_BATCH],
    filter_heads: [[u8; HEADER_LEN]; LARGEST_BATCH],
}

/// One batch whose frames need a look each.
struct Step<'a> {
    source: &'a mut Source,
    port: usize,
    count: usize,
    scratch: &'a mut Scratch,
    sinks: &'a mut [Sink],
    inspector: Option<&'a mut Inspector>,
}

impl Step<'_> {
    #[inline(never)]
    fn wire(mut self, to: SinkId) {
        let judged = self.judge(|arrivals, allowed, sinks| {
            sinks.get_mut(to.0).into_iter().for_each(|sink| sink.send_picks(arrivals, allowed));
        });
        if judged.is_none()
            && let Some(sink) = self.sinks.get_mut(to.0)
        {
            let no_heads = &mut [[]; LARGEST_BATCH];
            let arrivals = Arrivals::read(self.source, &self.scratch.lengths, self.count, no_heads);
            sink.send_picks(&arrivals, arrivals.all);
        }
    }

    #[inline(never)]
    fn bridge(mut self, bridge: &mut Bridge, member: usize) {
        let judged =
            self.judge(|arrivals, allowed, sinks| bridge.switch(member, arrivals, allowed, sinks));
        let unsent = judged.unwrap_or_else(|| {
            self.source.slots.simd().run(
                &mut self,
                #[inline(always)]
                |step| {
                    let Scratch { lengths, bridge_heads, .. } = step.scratch;
                    let arrivals = Arrivals::read(step.source, lengths, step.count, bridge_heads);
                    bridge.switch(member, &arrivals, arrivals.all, step.sinks)
                },
            )
        });
        unsent.count_in(&mut self.source.inlet.tally);
    }

    /// Hands the frames that the inspector allows to `send`. `None` if there is no inspector.
    #[inline(always)]
    fn judge<R>(
        &mut self,
        send: impl FnOnce(&Arrivals<'_, HEADER_LEN>, Picks, &mut [Sink]) -> R,
    ) -> Option<R> {
        let inspector = self.inspector.as_mut()?;
        let Scratch { lengths, filter_heads, .. } = self.scratch;
        let arrivals = Arrivals::read(self.source, lengths, self.count, filter_heads);
        let mut drops = Tally::default();
        let allowed = inspector.judge(self.port, &arrivals, self.sinks, &mut drops);
        let sent = send(&arrivals, allowed, self.sinks);
        self.source.inlet.tally += drops;
        Some(sent)
    }
}
