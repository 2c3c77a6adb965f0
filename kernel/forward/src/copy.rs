//! The copying loop: for `shadow`, and wherever a frame is inspected.
//!
//! A frame's head is copied to private memory, and the stages see only that copy. The copy and the
//! rest of the frame then go to a buffer that only the sending card can read. No inspected byte is
//! read twice, so a card that rewrites a frame after the verdict gains nothing.

use crate::control::Watch;
use crate::lane::{Lane, Update};
use crate::policy::bridge::{MacTable, StationPages};
use crate::queue::{BufferedReceiver, BufferedTransmitter};
use crate::stages::{BridgeStage, Pipeline, RecordTap, TransmitterId};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::Simd;
use ringfence_stage::{Batch, DropCause, MOST_GROWTH, Output, Stage};
use ringfence_types::{BatchCount, LARGEST_BATCH};

/// A port of a bridge.
#[non_exhaustive]
pub struct BridgePort {
    port: usize,
    receiver: BufferedReceiver,
    transmitter: BufferedTransmitter,
}

impl BridgePort {
    /// The two queues of the port that stages know as `port`.
    pub fn new(port: usize, receiver: BufferedReceiver, transmitter: BufferedTransmitter) -> Self {
        Self { port, receiver, transmitter }
    }
}

/// Receive queues that share their outputs: one direction of a wire, or a bridge.
struct Route {
    /// Each receive queue, with the number by which stages know its port. In a bridge, the n-th
    /// input and the n-th output are the same port.
    inputs: Vec<(usize, BufferedReceiver)>,
    outputs: Box<[Output]>,
    /// The transmitter of the first output. Those of the others follow it.
    first_transmitter: usize,
    /// Without one, frames that no stage has taken go to the only output.
    bridge: Option<Box<BridgeStage>>,
}

/// Everything that one core copies: wires, bridges and the mirror.
#[repr(align(128))]
pub struct CopyLane {
    routes: Vec<Route>,
    ignored: Vec<BufferedReceiver>,
    transmitters: Vec<BufferedTransmitter>,
    pipeline: Pipeline,
    batch_size: usize,
    /// That of the receive queues.
    simd: Simd,
}

impl CopyLane {
    /// An empty lane that takes up to `batch_size` frames from each receive queue a step.
    pub fn new(batch_size: usize) -> Self {
        Self {
            routes: Vec::new(),
            ignored: Vec::new(),
            transmitters: Vec::new(),
            pipeline: Pipeline::default(),
            batch_size: batch_size.min(LARGEST_BATCH),
            simd: Simd::BASELINE,
        }
    }

    /// Takes charge of a transmit queue.
    pub fn add_transmitter(&mut self, transmitter: BufferedTransmitter) -> TransmitterId {
        self.transmitters.push(transmitter);
        TransmitterId(self.transmitters.len() - 1)
    }

    /// Adds one direction of a wire. Stages know its two `ports` by these numbers.
    pub fn join(&mut self, ports: [usize; 2], from: BufferedReceiver, to: TransmitterId) {
        self.simd = from.simd();
        self.routes.push(Route {
            inputs: Vec::from([(ports[0], from)]),
            outputs: Box::new([Output::new(ports[1], false)]),
            first_transmitter: to.0,
            bridge: None,
        });
    }

    /// Makes room for a direction whose queues come later, and returns its number.
    pub(crate) fn reserve(&mut self, to_port: usize) -> usize {
        self.routes.push(Route {
            inputs: Vec::with_capacity(1),
            outputs: Box::new([Output::new(to_port, false)]),
            first_transmitter: usize::MAX,
            bridge: None,
        });
        self.transmitters.reserve(self.routes.len());
        self.routes.len() - 1
    }

    /// Gives a [reserved](Self::reserve) direction its queues. It does not allocate.
    pub(crate) fn adopt(
        &mut self,
        route: usize,
        from: (usize, BufferedReceiver),
        to: BufferedTransmitter,
    ) {
        self.simd = from.1.simd();
        self.routes[route].outputs[0].is_up = to.is_open();
        self.routes[route].first_transmitter = self.add_transmitter(to).0;
        self.routes[route].inputs.push(from);
    }

    /// The recorder of its pipeline, which the core's zero-copy wires share.
    pub(crate) fn recorder(&mut self) -> Option<&mut RecordTap> {
        self.pipeline.witnesses.recorder.as_deref_mut()
    }

    /// Whether it has any queue to poll.
    pub(crate) fn has_inputs(&self) -> bool {
        !self.ignored.is_empty() || self.routes.iter().any(|route| !route.inputs.is_empty())
    }

    /// A reader for the table of the bridge that was joined last.
    #[doc(hidden)]
    pub fn last_bridge(&self) -> Option<StationPages> {
        self.routes.iter().rev().find_map(|route| Some(route.bridge.as_ref()?.pages.clone()))
    }

    /// Joins `ports` in a bridge. Returns where the number of its stations is published.
    pub fn join_in_bridge(&mut self, table: MacTable, ports: Vec<BridgePort>) -> Watch<usize> {
        self.simd = ports.first().map_or(self.simd, |first| first.receiver.simd());
        let (bridge, stations) = BridgeStage::new(table, ports.len(), self.simd);
        let mut route = Route {
            inputs: Vec::new(),
            outputs: ports.iter().map(|member| Output::new(member.port, false)).collect(),
            first_transmitter: self.transmitters.len(),
            bridge: Some(Box::new(bridge)),
        };
        for BridgePort { port, receiver, transmitter } in ports {
            route.inputs.push((port, receiver));
            self.transmitters.push(transmitter);
        }
        self.routes.push(route);
        stations
    }

    /// Counts and drops what arrives on a port that only sends.
    pub fn add_ignored(&mut self, receiver: BufferedReceiver) {
        self.ignored.push(receiver);
    }

    /// Has every frame of the lane's wires and bridges pass `pipeline` first.
    pub fn set_pipeline(&mut self, pipeline: Pipeline) {
        self.pipeline = pipeline;
    }

    #[inline(always)]
    fn poll_routes(&mut self) -> u32 {
        let mut frames = if self.ignored.is_empty() { 0 } else { self.drop_ignored() };
        let Self { routes, transmitters, pipeline, batch_size, .. } = self;
        for Route { inputs, outputs, first_transmitter, bridge } in routes {
            for (member, (port, receiver)) in inputs.iter_mut().enumerate() {
                let lengths = pipeline.heads.lengths.get_mut(..*batch_size).unwrap_or_default();
                let Some(mut count) = receiver.look(lengths) else { continue };
                if let Some(bridge) = bridge {
                    bridge.ingress = member;
                } else if let Some(peer) = transmitters.get_mut(*first_transmitter) {
                    let lengths = pipeline.heads.lengths.get(..count.frames as usize);
                    let lengths = lengths.unwrap_or_default();
                    peer.begin();
                    if pipeline.is_empty() && peer.send_all::<0>(receiver, lengths, &[]) {
                        receiver.finish(count);
                        frames += count.frames;
                        continue;
                    }
                    // A wire leaves frames in the receive queue until its peer has room for them.
                    if !peer.admits_any(count.frames) {
                        count =
                            peer.admit(lengths, if pipeline.is_empty() { 0 } else { MOST_GROWTH });
                    }
                }
                let route = (&mut **outputs, *first_transmitter, bridge.as_deref_mut());
                run_stages(receiver, (*port, count), pipeline, route, transmitters);
                receiver.finish(count);
                frames += count.frames;
            }
        }
        frames
    }

    #[inline(never)]
    fn drop_ignored(&mut self) -> u32 {
        let lengths = &mut self.pipeline.heads.lengths[..self.batch_size];
        let drop_batch = |ignored: &mut BufferedReceiver| {
            let count = ignored.look(lengths)?;
            ignored.receiver.counters.count_drops(DropCause::Ignored, count.frames.into());
            ignored.finish(count);
            Some(count.frames)
        };
        self.ignored.iter_mut().filter_map(drop_batch).sum()
    }
}

impl Lane for CopyLane {
    fn poll(&mut self) -> u32 {
        self.simd.run(
            self,
            #[inline(always)]
            |lane| lane.poll_routes(),
        )
    }

    fn tend(&mut self, now: Duration) {
        self.ignored.iter_mut().for_each(BufferedReceiver::tend);
        self.transmitters.iter_mut().for_each(|transmitter| transmitter.tend(now));
        for route in &mut self.routes {
            route.inputs.iter_mut().for_each(|(_, receiver)| receiver.tend());
            let transmitters = self.transmitters.iter().skip(route.first_transmitter);
            for (output, transmitter) in route.outputs.iter_mut().zip(transmitters) {
                output.is_up = transmitter.is_open();
            }
            route.bridge.iter_mut().for_each(|bridge| bridge.tick(now));
        }
        self.pipeline.tick(now);
    }

    fn exchange(&mut self, update: &mut Update) -> bool {
        match update {
            Update::Filter(swap) => self.pipeline.swap_filter(swap),
            Update::Capture(tap) => self.pipeline.swap_capture(tap),
        }
        true
    }
}

/// Takes one batch through the pipeline and its route's bridge, and sends what is left of it.
#[inline(never)]
fn run_stages(
    receiver: &mut BufferedReceiver,
    (port, count): (usize, BatchCount),
    Pipeline { filter, steps, witnesses, heads, is_witnessed, .. }: &mut Pipeline,
    (outputs, first_transmitter, bridge): (&mut [Output], usize, Option<&mut BridgeStage>),
    transmitters: &mut [BufferedTransmitter],
) {
    let count = count.frames as usize;
    receiver.simd().run(
        receiver,
        #[inline(always)]
        |receiver| {
            receiver.read_heads(count, heads);
            let mut batch = Batch::new(heads, count, port, outputs);
            if let Some(filter) = filter {
                filter.process(&mut batch);
                batch.end_stage();
            }
            for step in steps {
                step.run(&mut batch, count, receiver, transmitters);
            }
            match bridge {
                Some(bridge) => bridge.process(&mut batch),
                None => batch.send_to_output(batch.pending(), 0),
            }
            for (&cause, frames) in DropCause::ALL.iter().zip(batch.drops().into_iter().flatten()) {
                receiver.receiver.counters.count_drops(cause, frames.into());
            }
            if *is_witnessed {
                witnesses.fates.begin(batch.dropped_by_cause());
            }
            let transmitters = transmitters.get_mut(first_transmitter..).unwrap_or_default();
            for (output, transmitter) in outputs.iter_mut().zip(transmitters) {
                let unsent = transmitter.send_some(receiver, heads, count, output.take_frames());
                if *is_witnessed && !unsent.is_empty() {
                    witnesses.fates.note_unsent(unsent, transmitter.refusal(), output.port);
                }
            }
            if *is_witnessed {
                witnesses.finish((receiver, heads), (port, count), filter.as_deref());
            }
        },
    );
}
