//! One direction of a wire, in each of the ways that it can be built.

use crate::card::{BUFFERS, Card, ENTRIES};
use ringfence_base::{HostMemory, Simd};
use ringfence_forward::{
    BufferedReceiver, BufferedTransmitter, Conversion, ConvertibleLane, CopyLane, Copying,
    DropCause, Geometry, Lane, MappedOnce, MappedPerFrame, Pipeline, QueueHandle, QueuePhase,
    Receiver, Transmitter, ZeroCopyLane,
};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Vector,
    Scalar,
    PerFrame,
    Copy,
    Convertible,
}

pub const KINDS: [Kind; 5] =
    [Kind::Vector, Kind::Scalar, Kind::PerFrame, Kind::Copy, Kind::Convertible];

pub fn buffered_receiver(card: &Card, receiver: Receiver, simd: Simd) -> BufferedReceiver {
    let geometry = Geometry::staggered(BUFFERS, ENTRIES);
    let pool = card.pool(geometry.bytes());
    let granted = pool.grant(&*card.mappings).unwrap();
    BufferedReceiver::new(receiver, geometry, pool, granted, simd)
}

pub fn buffered_transmitter(
    card: &Card,
    transmitter: Transmitter,
    simd: Simd,
) -> BufferedTransmitter {
    let pool = card.pool(Geometry::transmit(ENTRIES).bytes());
    let granted = pool.grant(&*card.mappings).unwrap();
    BufferedTransmitter::new(transmitter, pool, granted, simd)
}

pub struct Rig {
    pub from: Card,
    pub to: Card,
    pub lane: Box<dyn Lane>,
    pub receiver: QueueHandle,
    pub transmitter: QueueHandle,
    pub conversion: Conversion,
    now: Duration,
}

impl Rig {
    pub fn new(kind: Kind, batch: usize) -> Self {
        Self::with_pipeline(kind, batch, Pipeline::default())
    }

    /// Only a lane that copies has a use for `pipeline`.
    pub fn with_pipeline(kind: Kind, batch: usize, pipeline: Pipeline) -> Self {
        let conversion = Conversion::default();
        let memory = Arc::new(HostMemory::new(0));
        let (from, to) = (Card::new(&memory), Card::new(&memory));
        let simd = if kind == Kind::Scalar { Simd::BASELINE } else { Simd::detect() };
        let (receiver, rx_handle) = Receiver::new(from.rx_queue(simd));
        let (transmitter, tx_handle) = Transmitter::new(to.tx_queue(simd));
        let lane: Box<dyn Lane> = match kind {
            Kind::Vector | Kind::Scalar => {
                let geometry = Geometry::packed(BUFFERS, ENTRIES);
                let pool = from.pool(geometry.bytes());
                let (granted, lent) =
                    (pool.grant(&*from.mappings).unwrap(), pool.lend(&*to.mappings).unwrap());
                Box::new(ZeroCopyLane::new(
                    receiver,
                    transmitter,
                    MappedOnce { geometry, granted, lent },
                    batch,
                ))
            }
            Kind::PerFrame => {
                let geometry = Geometry::paged(BUFFERS, ENTRIES);
                let pool = from.pool(geometry.bytes());
                let buffers =
                    MappedPerFrame::new(geometry, pool, from.mappings.clone(), to.mappings.clone());
                Box::new(ZeroCopyLane::new(receiver, transmitter, buffers, batch))
            }
            Kind::Copy => {
                let mut lane = CopyLane::new(batch);
                let peer = lane.add_transmitter(buffered_transmitter(&to, transmitter, simd));
                lane.join([0, 1], buffered_receiver(&from, receiver, simd), peer);
                lane.set_pipeline(pipeline);
                Box::new(lane)
            }
            Kind::Convertible => {
                let geometry = Geometry::staggered(BUFFERS, ENTRIES);
                let (received, own) =
                    (from.pool(geometry.bytes()), to.pool(Geometry::transmit(ENTRIES).bytes()));
                let granted = received.grant(&*from.mappings).unwrap();
                let lent = received.lend(&*to.mappings).unwrap();
                let buffers = MappedOnce { geometry, granted, lent };
                let address = own.grant(&*to.mappings).unwrap();
                let copying =
                    Copying { ports: [0, 1], received, sending: Some((own, address)), simd };
                let wire = (ZeroCopyLane::new(receiver, transmitter, buffers, batch), copying);
                Box::new(ConvertibleLane::new(CopyLane::new(batch), vec![wire], conversion.clone()))
            }
        };
        let mut rig = Self {
            from,
            to,
            lane,
            receiver: rx_handle,
            transmitter: tx_handle,
            conversion,
            now: Duration::ZERO,
        };
        rig.receiver.request(QueuePhase::Up);
        rig.transmitter.request(QueuePhase::Up);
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
        self.receiver.request(QueuePhase::Drained);
        self.tend();
        self.from.reset();
        self.receiver.request(QueuePhase::Up);
        self.tend();
    }

    pub fn reset_sender(&mut self) {
        self.transmitter.request(QueuePhase::Drained);
        self.tend();
        self.to.reset();
        self.transmitter.request(QueuePhase::Up);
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

    pub fn dropped(&mut self, reason: DropCause) -> u64 {
        self.receiver.report().tally.drops(reason) + self.transmitter.report().tally.drops(reason)
    }
}
