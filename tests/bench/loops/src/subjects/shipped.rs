//! The loops of `ringfence-forward`, put together as the appliance does it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use ringfence_base::DeviceWrites;
use ringfence_config::{Action, Rule};
use ringfence_drivers::queue::BufferLayout;
use ringfence_forward::policy::bridge::MacTable;
use ringfence_forward::policy::filter::Filter;
use ringfence_forward::{
    CopyLane, Geometry, Inlet, Inspector, Lane, MappedOnce, MappedPerFrame, Member, Outlet, Phase,
    Remote, Sink, Source, Wire,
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
    Wire::new(inlet(from, layout), outlet(to, layout), buffers, layout.batch.into()).into()
}

pub fn mapped([from, to]: [&Port; 2], layout: Layout) -> Box<dyn Lane> {
    let geometry = Geometry::paged(buffers(layout), RING);
    let (pool, _) = granted_pool(geometry.bytes());
    let buffers = MappedPerFrame::new(geometry, pool, Arc::new(Identity), Arc::new(Identity));
    Wire::new(inlet(from, layout), outlet(to, layout), buffers, layout.batch.into()).into()
}

pub fn shadow(ports: &[Port; 2], layout: Layout, rules: &[Rule]) -> Result<Box<dyn Lane>> {
    let mut lane = CopyLane::new(layout.batch.into());
    for from in 0..2 {
        let to = lane.add_sink(sink(&ports[1 - from], layout));
        lane.add_wire(source(&ports[from], layout), from, to);
    }
    if !rules.is_empty() {
        let filter = Filter::compile(rules, Action::Allow, |_| None)?;
        lane.inspect(Inspector::new(Arc::new(filter), rules.len(), None).0);
    }
    Ok(Box::new(lane))
}

pub fn bridge(ports: &[Port; 2], layout: Layout) -> Box<dyn Lane> {
    let member = |(index, port)| Member {
        port: index,
        source: source(port, layout),
        sink: sink(port, layout),
    };
    let mut lane = CopyLane::new(layout.batch.into());
    let members = ports.iter().enumerate().map(member).collect();
    lane.add_bridge(MacTable::new(AGEING_SECONDS, 1), members);
    Box::new(lane)
}

fn buffers(layout: Layout) -> BufferLayout {
    BufferLayout { size: layout.buffer, headroom: 0 }
}

fn up<T>((queue, remote): (T, Remote)) -> T {
    remote.request(Phase::Up);
    queue
}

fn inlet(port: &Port, layout: Layout) -> Inlet {
    up(Inlet::new(port.receive_queue(layout)))
}

fn outlet(port: &Port, layout: Layout) -> Outlet {
    up(Outlet::new(port.transmit_queue(layout)))
}

fn source(port: &Port, layout: Layout) -> Source {
    let geometry = Geometry::staggered(buffers(layout), RING);
    let (pool, address) = granted_pool(geometry.bytes());
    Source::new(inlet(port, layout), geometry, pool, address, layout.simd)
}

fn sink(port: &Port, layout: Layout) -> Sink {
    let (pool, address) = granted_pool(Geometry::transmit(RING).bytes());
    Sink::new(outlet(port, layout), pool, address, layout.simd)
}
