//! The forwarders that are measured, each between two ports.

mod bare_copy;
mod dpdk;
mod filter;
mod port;
mod recorded;
mod shipped;

use anyhow::Result;
use ringfence_base::Simd;
use ringfence_bench_loops::{Benchmark, Scenario};
use ringfence_forward::Pipeline;

use self::port::Port;
use self::recorded::Recorded;
use crate::card::{Direction, USUAL_BUFFER};
use crate::heap;
use crate::rig::Core;
use crate::traffic::{Traffic, longest};
use crate::workloads::{Policy, Workload};

const RING: u32 = 512;
/// DPDK's vector routines need each frame in one buffer, so both sides get this for jumbo frames.
const JUMBO_BUFFER: usize = 10 << 10;

pub trait Forwarder: Send {
    /// Work that is not measured, once the frames have arrived.
    fn prepare(&mut self) {}

    /// Forwards the `frames` that have arrived.
    fn forward(&mut self, frames: u32);

    /// Takes what its other devices have touched out of every cache, before a cold round.
    fn flush(&mut self) {}

    /// Plays those devices after a round, and fails unless they got what the `directions` delivered.
    fn verify(&mut self, _directions: &mut [Direction]) -> Result<()> {
        Ok(())
    }

    /// What a reader of its times should know.
    fn remark(&self) -> String {
        String::new()
    }

    /// The names of the ways in which it can do its work, if there is a choice.
    fn methods(&self) -> Vec<String> {
        Vec::new()
    }

    /// Changes to one of those.
    fn use_method(&mut self, _method: usize) {}

    /// Fails if it did not forward its frames so far in the way that its name says.
    fn check(&self, _frames: u64) -> Result<()> {
        Ok(())
    }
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
    fn of(case: Scenario) -> Self {
        let longest = longest(case.size);
        // DPDK keeps room for a CRC and two tags.
        let is_jumbo = longest + 12 > USUAL_BUFFER && case.subject != Benchmark::WireChained;
        let baseline = matches!(
            case.subject,
            Benchmark::WireBaseline
                | Benchmark::ShadowBaseline
                | Benchmark::BridgeBaseline
                | Benchmark::RecordBaseline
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
pub fn set_up(case: Scenario) -> Result<(Vec<Core>, u64)> {
    let threads = if case.subject == Benchmark::WireThreads { 2 } else { 1 };
    let (cores, heaps): (_, Vec<u64>) = (0..threads).map(|_| core(case)).collect::<Result<_>>()?;
    Ok((cores, heaps.iter().sum()))
}

fn core(case: Scenario) -> Result<(Core, u64)> {
    let layout = Layout::of(case);
    let ports = [Port::new(), Port::new()];
    let Workload { policy, headers } = Workload::of(case.subject)?;
    let (forwarder, heap_bytes) = heap::weigh(|| forwarder(case.subject, &policy, &ports, layout));
    let forwarder = forwarder?;
    let directions = headers.into_iter().enumerate().map(|(from, headers)| {
        let registers = [ports[from].address, ports[1 - from].address];
        Direction::new(registers, layout.buffer, Traffic::new(from, case.size, headers))
    });
    let mut core = Core { forwarder, directions: directions.collect() };
    if matches!(policy, Policy::Tracked) {
        core.establish()?;
    }
    Ok((core, heap_bytes))
}

fn forwarder(
    subject: Benchmark,
    policy: &Policy,
    ports: &[Port; 2],
    layout: Layout,
) -> Result<Box<dyn Forwarder>> {
    use Benchmark::*;
    let both_ways = [[&ports[0], &ports[1]], [&ports[1], &ports[0]]];
    let lanes = match subject {
        Dpdk | DpdkRecycle | DpdkAcl | DpdkAclDropping | DpdkAclFirewall | DpdkFib | DpdkHash => {
            let registers = ports.each_ref().map(|it| it.address);
            return Ok(Box::new(dpdk::Dpdk::new(registers, layout, subject != Dpdk, policy)?));
        }
        DpdkPcapng => {
            let registers = ports.each_ref().map(|it| it.address);
            return Ok(Box::new(
                dpdk::Dpdk::new(registers, layout, true, policy)?.capturing(layout)?,
            ));
        }
        Record | RecordBaseline => {
            let lane = |pipeline| shipped::recorded_wires(ports, layout, pipeline);
            return Ok(Box::new(Recorded::new(false, lane)?));
        }
        RecordShadow => {
            let lane = |pipeline| shipped::shadow(ports, layout, pipeline);
            return Ok(Box::new(Recorded::new(true, lane)?));
        }
        BareCopy => return Ok(Box::new(bare_copy::BareCopy::new(both_ways, layout))),
        Wire | WireBaseline | WireChained | WireThreads => {
            both_ways.map(|ends| shipped::wire(ends, layout)).into()
        }
        Mapped => both_ways.map(|ends| shipped::mapped(ends, layout)).into(),
        Shadow | ShadowBaseline => vec![shipped::shadow(ports, layout, Pipeline::default())],
        FilterOne | FilterThousand | FilterFull | FilterDropping | FilterHostile | Firewall
        | Set | Tracked => {
            let pipeline = Pipeline::default().with_filter(filter::stage(policy, layout.simd)?);
            vec![shipped::shadow(ports, layout, pipeline)]
        }
        Bridge | BridgeFlooded | BridgeBaseline | BridgeFull => {
            vec![shipped::bridge(ports, layout)]
        }
        BridgeRenewing => {
            return Ok(shipped::run_against_the_clock(shipped::bridge(ports, layout)));
        }
    };
    Ok(shipped::run(lanes))
}
