//! The forwarders that are measured, each between two ports.

mod bare_copy;
mod dpdk;
mod port;
mod shipped;

use anyhow::Result;
use ringfence_base::Simd;
use ringfence_bench_loops::{Case, Subject};
use ringfence_forward::policy::bridge::CAPACITY;

use self::bare_copy::BareCopy;
use self::dpdk::Dpdk;
use self::port::Port;
use crate::card::{Direction, USUAL_BUFFER};
use crate::rig::Core;
use crate::traffic::{Headers, STATIONS_PER_PORT, Traffic, longest};
use crate::{heap, rules};

const RING: u32 = 512;
/// DPDK's vector routines need each frame in one buffer, so both sides get this for jumbo frames.
const JUMBO_BUFFER: usize = 10 << 10;
/// Every filter sees the same frames: those that the first this many rules were made for.
const FILTERED_FLOWS: usize = 1000;

pub trait Forwarder: Send {
    /// Work that is not measured, once the frames have arrived.
    fn prepare(&mut self) {}

    /// Forwards the `frames` that have arrived.
    fn forward(&mut self, frames: u32);
}

/// Stops early if nothing moves, which the card then reports as lost frames.
#[inline(always)]
fn poll_until(mut frames: u32, mut poll: impl FnMut() -> u32) {
    while frames > 0 {
        match poll() {
            0 => return,
            moved => frames = frames.saturating_sub(moved),
        }
    }
}

/// What every subject of a case has in common.
#[derive(Clone, Copy)]
struct Layout {
    buffer: usize,
    longest: usize,
    batch: u16,
    simd: Simd,
}

impl Layout {
    fn of(case: Case) -> Self {
        let longest = longest(case.size);
        // DPDK keeps room for a CRC and two tags.
        let is_jumbo = longest + 12 > USUAL_BUFFER && case.subject != Subject::WireChained;
        let baseline = matches!(
            case.subject,
            Subject::WireBaseline | Subject::ShadowBaseline | Subject::BridgeBaseline
        );
        Self {
            buffer: if is_jumbo { JUMBO_BUFFER } else { USUAL_BUFFER },
            longest,
            batch: case.batch,
            simd: if baseline { Simd::BASELINE } else { Simd::detect() },
        }
    }
}

/// The case's forwarders with their cards, and the heap that the forwarders hold.
pub fn set_up(case: Case) -> Result<(Vec<Core>, u64)> {
    let threads = if case.subject == Subject::WireThreads { 2 } else { 1 };
    let (cores, heaps): (_, Vec<u64>) = (0..threads).map(|_| core(case)).collect::<Result<_>>()?;
    Ok((cores, heaps.iter().sum()))
}

fn core(case: Case) -> Result<(Core, u64)> {
    let layout = Layout::of(case);
    let ports = [Port::new(), Port::new()];
    let (forwarder, heap_bytes) = heap::weigh(|| forwarder(case.subject, &ports, layout));
    let headers = match case.subject {
        Subject::FilterOne | Subject::FilterThousand | Subject::FilterFull => {
            Headers::Drawn(rules::varied(FILTERED_FLOWS).1)
        }
        Subject::BridgeFlooded => Headers::Flood,
        Subject::BridgeFull => Headers::Stations(CAPACITY as u64 / 2),
        _ => Headers::Stations(STATIONS_PER_PORT),
    };
    let forwarder = forwarder?;
    let directions = (0..2).map(|from| {
        let registers = [ports[from].address, ports[1 - from].address];
        Direction::new(registers, layout.buffer, Traffic::new(from, case.size, headers.clone()))
    });
    Ok((Core { forwarder, directions: directions.collect() }, heap_bytes))
}

fn forwarder(subject: Subject, ports: &[Port; 2], layout: Layout) -> Result<Box<dyn Forwarder>> {
    let both_ways = [[&ports[0], &ports[1]], [&ports[1], &ports[0]]];
    let filter = |rules| shipped::shadow(ports, layout, &rules::varied(rules).0);
    let lanes = match subject {
        Subject::Dpdk => {
            return Ok(Box::new(Dpdk::new(ports.each_ref().map(|it| it.address), layout)?));
        }
        Subject::BareCopy => return Ok(Box::new(BareCopy::new(both_ways, layout))),
        Subject::Wire | Subject::WireBaseline | Subject::WireChained | Subject::WireThreads => {
            both_ways.map(|ends| shipped::wire(ends, layout)).into()
        }
        Subject::Mapped => both_ways.map(|ends| shipped::mapped(ends, layout)).into(),
        Subject::Shadow | Subject::ShadowBaseline => vec![shipped::shadow(ports, layout, &[])?],
        Subject::FilterOne => vec![filter(1)?],
        Subject::FilterThousand => vec![filter(1000)?],
        Subject::FilterFull => vec![filter(ringfence_config::MAX_RULES)?],
        Subject::Bridge
        | Subject::BridgeFlooded
        | Subject::BridgeBaseline
        | Subject::BridgeFull => vec![shipped::bridge(ports, layout)],
        Subject::BridgeRenewing => {
            return Ok(shipped::run_against_the_clock(shipped::bridge(ports, layout)));
        }
    };
    Ok(shipped::run(lanes))
}
