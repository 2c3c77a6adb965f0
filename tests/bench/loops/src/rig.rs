//! Rounds: the card delivers, the subject forwards, the card verifies. Only the middle is measured.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};
use ringfence_bench_loops::{Case, Sample};

use crate::card::Direction;
use crate::subjects::{self, Forwarder};
use crate::{cpus, heap};

/// Enough to wrap every ring and pool and to hear each of 10,000 stations, and so to bring a turn's
/// working set back into the caches.
const WARM_UP_ROUNDS: usize = 32;
/// Enough to fill a bridge's table.
const LEARNING_ROUNDS: usize = 200;
/// How long a thread spins for the other before it gives up its CPU.
const SPINS: usize = 20_000;

/// What one thread forwards.
pub struct Core {
    pub forwarder: Box<dyn Forwarder>,
    pub directions: Vec<Direction>,
}

/// What happened in one round.
#[derive(Clone, Copy)]
struct Round {
    ended: Instant,
    frames: u32,
    ns: f64,
    allocations: u64,
}

impl Round {
    /// Adds the other thread's share. Only if the two ran at once is their time the slower one's.
    fn join(&mut self, other: Self) {
        let (first, last) = if self.ended < other.ended { (*self, other) } else { (other, *self) };
        let overlapped = ((last.ended - first.ended).as_nanos() as f64) < last.ns;
        self.ns = if overlapped { self.ns.max(other.ns) } else { self.ns + other.ns };
        self.frames += other.frames;
        self.allocations += other.allocations;
    }
}

impl Core {
    /// `measure` forwards, and says how long that took.
    fn round(&mut self, measure: impl FnOnce(&mut dyn Forwarder, u32) -> f64) -> Result<Round> {
        let frames = self.directions.iter_mut().map(Direction::deliver).sum();
        self.forwarder.prepare();
        let before = heap::allocations();
        let ns = measure(&mut *self.forwarder, frames);
        let (ended, allocations) = (Instant::now(), heap::allocations() - before);
        self.directions.iter_mut().try_for_each(Direction::verify)?;
        Ok(Round { ended, frames, ns, allocations })
    }

    fn warm_up(&mut self, rounds: usize) -> Result<()> {
        (0..rounds).try_for_each(|_| self.round(timed).map(drop))
    }

    fn time(&mut self, rounds: usize, start_line: &StartLine) -> Result<Vec<Round>> {
        let together = |forwarder: &mut dyn Forwarder, frames| {
            start_line.wait();
            timed(forwarder, frames)
        };
        let warm = self.warm_up(WARM_UP_ROUNDS);
        let rounds = warm.and_then(|()| (0..rounds).map(|_| self.round(together)).collect());
        start_line.abandoned.store(true, Ordering::Relaxed);
        rounds
    }
}

/// Makes threads forward at the same moment, or their rates could not be added.
struct StartLine {
    threads: usize,
    arrivals: AtomicUsize,
    abandoned: AtomicBool,
}

impl StartLine {
    fn wait(&self) {
        let all =
            (self.arrivals.fetch_add(1, Ordering::Relaxed) + 1).next_multiple_of(self.threads);
        let mut spins = 0..SPINS;
        while self.arrivals.load(Ordering::Relaxed) < all && !self.abandoned.load(Ordering::Relaxed)
        {
            if spins.next().is_some() { spin_loop() } else { thread::yield_now() }
        }
    }
}

fn timed(forwarder: &mut dyn Forwarder, frames: u32) -> f64 {
    let start = Instant::now();
    forwarder.forward(frames);
    start.elapsed().as_nanos() as f64
}

/// Callgrind counts what runs inside this.
#[unsafe(no_mangle)]
#[inline(never)]
fn ringfence_measured(forwarder: &mut dyn Forwarder, frames: u32) -> f64 {
    forwarder.forward(frames);
    black_box(0.0)
}

/// Callgrind writes its count out after this.
#[unsafe(no_mangle)]
#[inline(never)]
fn ringfence_case_end(case: Case) {
    black_box(case);
}

/// A case, set up.
pub struct Rig {
    case: Case,
    cores: Vec<Core>,
    heap_bytes: u64,
    rounds: Vec<Round>,
}

impl Rig {
    pub fn new(case: Case) -> Result<Self> {
        let (mut cores, heap_bytes) = subjects::set_up(case)?;
        let rounds = if case.subject.is_bridge() { LEARNING_ROUNDS } else { WARM_UP_ROUNDS };
        cores.iter_mut().try_for_each(|core| core.warm_up(rounds))?;
        Ok(Self { case, cores, heap_bytes, rounds: Vec::new() })
    }

    pub fn count(&mut self, rounds: usize) -> Result<()> {
        for core in &mut self.cores {
            for _ in 0..rounds {
                self.rounds.push(core.round(ringfence_measured).context(self.case)?);
            }
        }
        ringfence_case_end(self.case);
        Ok(())
    }

    /// The first core runs on this thread, the only one that DPDK knows.
    pub fn time(&mut self, rounds: usize) -> Result<()> {
        let threads = self.cores.len();
        let line = &StartLine { threads, arrivals: 0.into(), abandoned: false.into() };
        let mut cores = self.cores.iter_mut();
        let (first, second) = (cores.next().context("no cores")?, cores.next());
        let (mut times, others) = thread::scope(|scope| {
            let second = second.map(|core| {
                scope.spawn(move || {
                    cpus::pin(1);
                    core.time(rounds, line)
                })
            });
            cpus::pin(0);
            let first = first.time(rounds, line);
            let second = second.map(|thread| thread.join().expect("the second thread panicked"));
            anyhow::Ok((first?, second.transpose()?.unwrap_or_default()))
        })
        .context(self.case)?;
        times.iter_mut().zip(others).for_each(|(round, other)| round.join(other));
        self.rounds.append(&mut times);
        Ok(())
    }

    pub fn sample(&self) -> Sample {
        let reading_the_clock = (0..1000).map(|_| Instant::now().elapsed().as_nanos() as f64);
        let overhead = middle_mean(reading_the_clock.collect());
        let per_frame = |round: &Round| (round.ns - overhead).max(0.0) / f64::from(round.frames);
        Sample {
            frames: self.rounds.iter().map(|round| u64::from(round.frames)).sum(),
            ns_per_frame: middle_mean(self.rounds.iter().map(per_frame).collect()),
            heap_bytes: self.heap_bytes,
            allocations: self.rounds.iter().map(|round| round.allocations).sum(),
            huge_pages: false,
        }
    }
}

/// The mean of the middle half, which leaves out rounds that the host interrupted.
fn middle_mean(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let middle = &values[values.len() / 4..values.len() - values.len() / 4];
    middle.iter().sum::<f64>() / middle.len() as f64
}
