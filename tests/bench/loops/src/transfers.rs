//! Times three ways to let a device read a private buffer that does not start on a page.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ringfence_base::{DeviceReads, Mapper, Pool, SendBuffer};
use ringfence_bench_loops::{Lending, Transfer};
use ringfence_drivers::nvme::{Data, PAGE};
use ringfence_iommu::Domain;
use ringfence_recorder::Hybrid;

use crate::arena::{ARENA, CACHE_LINE};
use crate::cpus;
use crate::rig::Caches::{self, Cold, Warm};
use crate::rig::{clock_overhead, middle_mean};
use crate::unit::Unit;

/// How far into a page each transfer starts. Record buffers start at multiples of 512 too.
const OFFSET: usize = 1536;
/// With shadow buffers of this size, `Hybrid` maps all that it ever can.
const SMALLEST_SHADOW: usize = 2 * PAGE;
const ROUNDS_PER_TURN: usize = 20;
const WARM_UP_ROUNDS: usize = 4;

struct Lender {
    len: usize,
    domain: Domain,
    /// Without one, every page that the transfer touches is mapped, and `buffer` is those pages.
    hybrid: Option<Hybrid>,
    buffer: SendBuffer,
    /// Where the transfer's bytes lie, and the shadow buffer's.
    ranges: [(u64, usize); 2],
    times: [Vec<f64>; 2],
}

impl Lender {
    fn new(lending: Lending, len: usize, domain: &Domain) -> Result<Self> {
        let shadow_len = match lending {
            Lending::Copy => len.next_multiple_of(PAGE),
            Lending::Hybrid | Lending::Map => SMALLEST_SHADOW,
        };
        let pages = [(OFFSET + len).next_multiple_of(PAGE), shadow_len].map(|it| ARENA.pages(it));
        let ranges =
            [(pages[0].physical() + OFFSET as u64, len), (pages[1].physical(), shadow_len)];
        let [buffer, shadow] = pages.map(Pool::<DeviceReads>::new);
        let (mut buffer, mut hybrid) = (SendBuffer::from(buffer), None);
        fastrand::Rng::with_seed(len as u64).fill(buffer.bytes());
        if lending != Lending::Map {
            let at = shadow.grant(domain)?;
            hybrid = Some(Hybrid::new(domain.mapper(), (shadow.into(), at), 1, shadow_len));
            buffer.split_front(OFFSET);
        }
        Ok(Self { len, domain: domain.clone(), hybrid, buffer, ranges, times: Default::default() })
    }

    /// Lends the transfer, lets `device` see it, and takes it back.
    fn transfer<T>(&mut self, device: impl FnOnce(Data) -> T) -> Result<T> {
        let Some(hybrid) = &mut self.hybrid else {
            let whole = self.buffer.bytes().len();
            let start = self.buffer.lend(0..whole, &self.domain)?;
            let seen = device(Data::at(start.offset(OFFSET), self.len));
            self.domain.unmap(start, whole)?;
            return Ok(seen);
        };
        let (loan, data) = hybrid.lend(&mut self.buffer, self.len)?;
        let seen = device(data);
        hybrid.recall(loan)?;
        Ok(seen)
    }

    fn take_turn(&mut self, caches: Caches) -> Result<()> {
        (0..WARM_UP_ROUNDS).try_for_each(|_| self.transfer(drop))?;
        for _ in 0..ROUNDS_PER_TURN {
            if caches == Cold {
                let lines = |(start, len)| (start..start + len as u64).step_by(CACHE_LINE);
                ARENA.flush(self.ranges.into_iter().flat_map(lines));
            }
            let start = Instant::now();
            self.transfer(drop)?;
            // A copy is not over while its stores still wait for their cache lines.
            ARENA.flush(std::iter::empty());
            self.times[caches as usize].push(start.elapsed().as_nanos() as f64);
        }
        Ok(())
    }

    /// Reads the transfer through the domain's grants, which must give its bytes and then end.
    /// Returns how many came from elsewhere, and how many of its neighbours' were in reach.
    fn verify(&mut self) -> Result<(usize, usize)> {
        let (domain, (start, len)) = (self.domain.clone(), self.ranges[0]);
        let before = domain.grants();
        let (Data(runs), grants) = self.transfer(|data| (data, domain.grants()))?;
        let (mut read, mut copied) = (Vec::new(), 0);
        for (address, len) in runs.into_iter().filter(|run| run.1 > 0) {
            let (from, to) = (address.get(), address.get() + len as u64);
            let grant = grants.iter().find(|it| it.iova <= from && to <= it.iova + it.len);
            let grant = grant.context("a part of the transfer is not mapped")?;
            ARENA.append_to(&mut read, grant.physical + (from - grant.iova), len);
            copied += if before.contains(grant) { len } else { 0 };
        }
        ensure!(read.len() == len && ARENA.holds(start, &read), "the device read other bytes");
        ensure!(domain.grants() == before, "the device kept a mapping");
        let mapped: u64 = grants.iter().filter(|it| !before.contains(it)).map(|it| it.len).sum();
        Ok((copied, mapped as usize + copied - len))
    }
}

/// Each way with each of `lengths`. They take turns, so that all meet the same noise.
pub fn measure(rounds: usize, lengths: &[usize]) -> Result<Vec<Transfer>> {
    cpus::pin(0);
    let (unit, domain) = Unit::with_domain()?;
    let cases = lengths.iter().flat_map(|len| Lending::ALL.map(|lending| (lending, *len)));
    let lenders = cases.map(|(lending, len)| Lender::new(lending, len, &domain));
    let mut lenders = lenders.collect::<Result<Vec<_>>>()?;
    for _ in 0..rounds.div_ceil(ROUNDS_PER_TURN) {
        for lender in &mut lenders {
            [Warm, Cold].into_iter().try_for_each(|caches| lender.take_turn(caches))?;
        }
    }
    let overhead = clock_overhead();
    let describe = |mut lender: Lender| {
        let before = unit.invalidations();
        let (copied, exposed) = lender.verify()?;
        let ns = lender.times.map(|times| (middle_mean(times) - overhead).max(0.0));
        Ok(Transfer { ns, invalidations: unit.invalidations() - before, copied, exposed })
    };
    lenders.into_iter().map(describe).collect()
}
