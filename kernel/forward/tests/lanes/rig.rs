//! One direction of a wire, in each of the ways that it can be built.

use crate::card::{BUFFERS, Card, ENTRIES};
use ringfence_base::{HostMemory, Simd};
use ringfence_forward::{
    CopyLane, DropReason, Geometry, Inlet, Lane, MappedOnce, MappedPerFrame, Outlet, Phase, Remote,
    Sink, Source, Wire,
};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Vector,
    Scalar,
    PerFrame,
    Copy,
}

pub const KINDS: [Kind; 4] = [Kind::Vector, Kind::Scalar, Kind::PerFrame, Kind::Copy];

pub fn source(card: &Card, inlet: Inlet, simd: Simd) -> Source {
    let geometry = Geometry::staggered(BUFFERS, ENTRIES);
    let pool = card.pool(geometry.bytes());
    let granted = pool.grant(&*card.mappings).unwrap();
    Source::new(inlet, geometry, pool, granted, simd)
}

pub fn sink(card: &Card, outlet: Outlet, simd: Simd) -> Sink {
    let pool = card.pool(Geometry::transmit(ENTRIES).bytes());
    let granted = pool.grant(&*card.mappings).unwrap();
    Sink::new(outlet, pool, granted, simd)
}

pub struct Rig {
    pub from: Card,
    pub to: Card,
    pub lane: Box<dyn Lane>,
    pub inlet: Remote,
    pub outlet: Remote,
    now: Duration,
}

impl Rig {
    pub fn new(kind: Kind, batch: usize) -> Self {
        let memory = Arc::new(HostMemory::new(0));
        let (from, to) = (Card::new(&memory), Card::new(&memory));
        let simd = if kind == Kind::Scalar { Simd::BASELINE } else { Simd::detect() };
        let (inlet, inlet_remote) = Inlet::new(from.rx_queue(simd));
        let (outlet, outlet_remote) = Outlet::new(to.tx_queue(simd));
        let lane: Box<dyn Lane> = match kind {
            Kind::Vector | Kind::Scalar => {
                let geometry = Geometry::packed(BUFFERS, ENTRIES);
                let pool = from.pool(geometry.bytes());
                let (granted, lent) =
                    (pool.grant(&*from.mappings).unwrap(), pool.lend(&*to.mappings).unwrap());
                Box::new(Wire::new(inlet, outlet, MappedOnce { geometry, granted, lent }, batch))
            }
            Kind::PerFrame => {
                let geometry = Geometry::paged(BUFFERS, ENTRIES);
                let pool = from.pool(geometry.bytes());
                let buffers =
                    MappedPerFrame::new(geometry, pool, from.mappings.clone(), to.mappings.clone());
                Box::new(Wire::new(inlet, outlet, buffers, batch))
            }
            Kind::Copy => {
                let mut lane = CopyLane::new(batch);
                let sink = lane.add_sink(sink(&to, outlet, simd));
                lane.add_wire(source(&from, inlet, simd), 0, sink);
                Box::new(lane)
            }
        };
        let mut rig = Self {
            from,
            to,
            lane,
            inlet: inlet_remote,
            outlet: outlet_remote,
            now: Duration::ZERO,
        };
        rig.inlet.request(Phase::Up);
        rig.outlet.request(Phase::Up);
        rig.tend();
        rig
    }

    /// Lets enough time pass for an idle queue to be settled.
    pub fn tend(&mut self) {
        for _ in 0..2 {
            self.now += Duration::from_millis(20);
            self.lane.tend(self.now);
        }
    }

    pub fn reset_receiver(&mut self) {
        self.inlet.request(Phase::Drained);
        self.tend();
        self.from.reset();
        self.inlet.request(Phase::Up);
        self.tend();
    }

    pub fn reset_sender(&mut self) {
        self.outlet.request(Phase::Drained);
        self.tend();
        self.to.reset();
        self.outlet.request(Phase::Up);
        self.tend();
    }

    /// Everything that is still inside.
    pub fn drain(&mut self) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        for _ in 0..2 * ENTRIES {
            self.lane.poll();
            frames.extend(self.to.transmit(usize::MAX));
            self.tend();
        }
        frames
    }

    pub fn dropped(&mut self, reason: DropReason) -> u64 {
        self.inlet.report().tally.dropped(reason) + self.outlet.report().tally.dropped(reason)
    }
}
