//! The loops of `ringfence-forward`, put together as the appliance does it.

use std::sync::Arc;
use std::time::Duration;

use ringfence_base::DeviceWrites;
use ringfence_drivers::queue::BufferLayout;
use ringfence_forward::policy::bridge::MacTable;
use ringfence_forward::{
    BridgePort, BufferedReceiver, BufferedTransmitter, Conversion, ConvertibleLane, CopyLane,
    Copying, Geometry, Lane, MappedOnce, MappedPerFrame, Pipeline, QueueHandle, QueuePhase,
    Receiver, Transmitter, ZeroCopyLane,
};

use super::port::{Port, granted_pool};
use super::{Forwarder, Layout, RING, poll_until};
use crate::arena::Identity;

const AGEING_SECONDS: u32 = 300;

struct Lanes(Vec<Box<dyn Lane>>);

impl Forwarder for Lanes {
    fn forward(&mut self, frames: u32) {
        poll_until(frames, || self.0.iter_mut().map(|lane| lane.poll()).sum());
    }
}

/// Starts `lanes` and polls them in turn, as a worker does between its millisecond chores.
pub fn run(mut lanes: Vec<Box<dyn Lane>>) -> Box<dyn Forwarder> {
    lanes.iter_mut().for_each(|lane| lane.tend(Duration::ZERO));
    Box::new(Lanes(lanes))
}

/// A lane for which a second passes before each round.
struct Hurried {
    lanes: Lanes,
    now: Duration,
}

impl Forwarder for Hurried {
    fn prepare(&mut self) {
        self.now += Duration::from_secs(1);
        self.lanes.0.iter_mut().for_each(|lane| lane.tend(self.now));
    }

    fn forward(&mut self, frames: u32) {
        self.lanes.forward(frames);
    }
}

pub fn run_against_the_clock(mut lane: Box<dyn Lane>) -> Box<dyn Forwarder> {
    lane.tend(Duration::ZERO);
    Box::new(Hurried { lanes: Lanes(vec![lane]), now: Duration::ZERO })
}

pub fn wire([from, to]: [&Port; 2], layout: Layout) -> Box<dyn Lane> {
    let geometry = Geometry::packed(buffers(layout), RING);
    let (_, address) = granted_pool::<DeviceWrites>(geometry.bytes());
    let buffers = MappedOnce { geometry, granted: address, lent: address };
    Box::new(ZeroCopyLane::new(
        receiver(from, layout),
        transmitter(to, layout),
        buffers,
        layout.batch.into(),
    ))
}

/// Both directions of a wire, which share the recorder of `pipeline`.
pub fn recorded_wires(ports: &[Port; 2], layout: Layout, pipeline: Pipeline) -> Box<dyn Lane> {
    let wire = |[from, to]: [usize; 2]| {
        let geometry = Geometry::staggered(buffers(layout), RING);
        let (received, address) = granted_pool(geometry.bytes());
        let buffers = MappedOnce { geometry, granted: address, lent: address };
        let queues = (receiver(&ports[from], layout), transmitter(&ports[to], layout));
        let lane = ZeroCopyLane::new(queues.0, queues.1, buffers, layout.batch.into());
        (lane, Copying { ports: [from, to], received, sending: None, simd: layout.simd })
    };
    let mut copy = CopyLane::new(layout.batch.into());
    copy.set_pipeline(pipeline);
    Box::new(ConvertibleLane::new(copy, [[0, 1], [1, 0]].map(wire).into(), Conversion::default()))
}

pub fn mapped([from, to]: [&Port; 2], layout: Layout) -> Box<dyn Lane> {
    let geometry = Geometry::paged(buffers(layout), RING);
    let (pool, _) = granted_pool(geometry.bytes());
    let buffers = MappedPerFrame::new(geometry, pool, Arc::new(Identity), Arc::new(Identity));
    Box::new(ZeroCopyLane::new(
        receiver(from, layout),
        transmitter(to, layout),
        buffers,
        layout.batch.into(),
    ))
}

pub fn shadow(ports: &[Port; 2], layout: Layout, pipeline: Pipeline) -> Box<dyn Lane> {
    let mut lane = CopyLane::new(layout.batch.into());
    for from in 0..2 {
        let to = lane.add_transmitter(buffered_transmitter(&ports[1 - from], layout));
        lane.join([from, 1 - from], buffered_receiver(&ports[from], layout), to);
    }
    lane.set_pipeline(pipeline);
    Box::new(lane)
}

pub fn bridge(ports: &[Port; 2], layout: Layout) -> Box<dyn Lane> {
    let member = |(index, port)| {
        BridgePort::new(index, buffered_receiver(port, layout), buffered_transmitter(port, layout))
    };
    let mut lane = CopyLane::new(layout.batch.into());
    let members = ports.iter().enumerate().map(member).collect();
    lane.join_in_bridge(MacTable::new(AGEING_SECONDS, 1), members);
    Box::new(lane)
}

fn buffers(layout: Layout) -> BufferLayout {
    BufferLayout { size: layout.buffer, headroom: 0 }
}

fn up<T>((queue, handle): (T, QueueHandle)) -> T {
    handle.request(QueuePhase::Up);
    queue
}

fn receiver(port: &Port, layout: Layout) -> Receiver {
    up(Receiver::new(port.receive_queue(layout)))
}

fn transmitter(port: &Port, layout: Layout) -> Transmitter {
    up(Transmitter::new(port.transmit_queue(layout)))
}

fn buffered_receiver(port: &Port, layout: Layout) -> BufferedReceiver {
    let geometry = Geometry::staggered(buffers(layout), RING);
    let (pool, address) = granted_pool(geometry.bytes());
    BufferedReceiver::new(receiver(port, layout), geometry, pool, address, layout.simd)
}

fn buffered_transmitter(port: &Port, layout: Layout) -> BufferedTransmitter {
    let (pool, address) = granted_pool(Geometry::transmit(RING).bytes());
    BufferedTransmitter::new(transmitter(port, layout), pool, address, layout.simd)
}
