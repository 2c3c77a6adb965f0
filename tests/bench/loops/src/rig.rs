//! Rounds: the card delivers, the subject forwards, the card verifies. Only the middle is measured.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};
use ringfence_bench_loops::{Sample, Scenario};

use crate::card::Direction;
use crate::subjects::{self, Forwarder};
use crate::workloads::connections::{CONNECTIONS, Step};
use crate::{cpus, heap};

/// Enough to wrap every ring and pool and to hear each of 10,000 stations, and so to bring a turn's
/// working set back into the caches.
const WARM_UP_ROUNDS: usize = 32;
/// Enough to fill a bridge's table.
const LEARNING_ROUNDS: usize = 200;
/// The other cases have evicted a large table since its last turn. This many rounds bring in as
/// much of it as the last-level cache keeps.
const LARGE_TABLE_ROUNDS: usize = 1500;
/// Each of a subject's methods gets this many turns of this many rounds to show its speed.
const TRIAL_TURNS: usize = 5;
const TRIAL_ROUNDS: usize = ROUNDS_PER_WRITING_TIME;
/// A subject that records makes a write in only some rounds, which would be left out as
/// interrupted. So each of its times is the mean of this many rounds.
const ROUNDS_PER_WRITING_TIME: usize = 25;
/// So many handshakes are under way at a time. Their frames fit one round at any size.
const HANDSHAKES: u32 = 32;
/// How long a thread spins for the other before it gives up its CPU.
const SPINS: usize = 20_000;

/// Whether what the card wrote is in the core's caches when the subject runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caches {
    Warm,
    Cold,
}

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
    fn round(
        &mut self,
        caches: Caches,
        measure: impl FnOnce(&mut dyn Forwarder, u32) -> f64,
    ) -> Result<Round> {
        let frames = self.directions.iter_mut().map(Direction::deliver).sum();
        self.forwarder.prepare();
        if caches == Caches::Cold {
            self.directions.iter_mut().for_each(Direction::flush);
            self.forwarder.flush();
        }
        let before = heap::allocations();
        let ns = measure(&mut *self.forwarder, frames);
        let (ended, allocations) = (Instant::now(), heap::allocations() - before);
        self.directions.iter_mut().try_for_each(Direction::verify)?;
        self.forwarder.verify(&mut self.directions)?;
        Ok(Round { ended, frames, ns, allocations })
    }

    fn check(&self) -> Result<()> {
        self.forwarder.check(self.directions.iter().map(Direction::delivered).sum())
    }

    fn warm_up(&mut self, rounds: usize) -> Result<()> {
        (0..rounds).try_for_each(|_| self.round(Caches::Warm, timed).map(drop))
    }

    /// Sends the three-way handshake of every connection through the subject.
    pub fn establish(&mut self) -> Result<()> {
        for first in (0..CONNECTIONS).step_by(HANDSHAKES as usize) {
            for step in Step::ALL {
                let connections = first..CONNECTIONS.min(first + HANDSHAKES);
                self.directions.iter_mut().for_each(|it| it.open(step, connections.clone()));
                self.warm_up(1).with_context(|| format!("{step:?} of {connections:?}"))?;
            }
        }
        self.directions.iter_mut().for_each(Direction::resume);
        Ok(())
    }

    /// Tries each of the subject's methods, and leaves it with the fastest, which it names.
    fn choose_method(&mut self, case: Scenario, caches: Caches) -> Result<Option<(usize, String)>> {
        let methods = self.forwarder.methods();
        let mut times = vec![Vec::new(); methods.len()];
        for _ in 0..TRIAL_TURNS {
            for (method, times) in times.iter_mut().enumerate() {
                self.forwarder.use_method(method);
                self.warm_up(WARM_UP_ROUNDS)?;
                for _ in 0..TRIAL_ROUNDS {
                    times.push(self.round(caches, timed)?.ns);
                }
            }
        }
        let tried = times.into_iter().map(|times| low_quantile(smoothed(case, times)));
        let tried = tried.zip(methods.into_iter().enumerate());
        Ok(tried.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, method)| method))
    }

    fn time(
        &mut self,
        caches: Caches,
        rounds: usize,
        start_line: &StartLine,
    ) -> Result<Vec<Round>> {
        let together = |forwarder: &mut dyn Forwarder, frames| {
            start_line.wait();
            timed(forwarder, frames)
        };
        let warm = self.warm_up(WARM_UP_ROUNDS);
        let rounds =
            warm.and_then(|()| (0..rounds).map(|_| self.round(caches, together)).collect());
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
fn ringfence_case_end(case: Scenario) {
    black_box(case);
}

/// A case, set up.
pub struct Rig {
    case: Scenario,
    cores: Vec<Core>,
    heap_bytes: u64,
    /// The rounds with warm caches and with cold.
    rounds: [Vec<Round>; 2],
    /// The fastest method with each, and its name.
    methods: [Option<(usize, String)>; 2],
}

impl Rig {
    pub fn new(case: Scenario) -> Result<Self> {
        let (mut cores, heap_bytes) = subjects::set_up(case)?;
        let rounds = if case.subject.is_bridge() { LEARNING_ROUNDS } else { WARM_UP_ROUNDS };
        cores.iter_mut().try_for_each(|core| core.warm_up(rounds))?;
        cores.iter().try_for_each(Core::check)?;
        Ok(Self { case, cores, heap_bytes, rounds: Default::default(), methods: [None, None] })
    }

    pub fn choose_method(&mut self, caches: Caches) -> Result<()> {
        self.methods[caches as usize] =
            self.cores[0].choose_method(self.case, caches).context(self.case)?;
        Ok(())
    }

    /// The methods that were chosen, if there was a choice, or else the subject's remark.
    pub fn method(&self) -> String {
        match &self.methods {
            [Some((_, warm)), Some((_, cold))] if warm != cold => format!("{warm} (cold: {cold})"),
            [Some((_, warm)), _] => warm.clone(),
            _ => self.cores[0].forwarder.remark(),
        }
    }

    /// Brings a large table back into the caches, after other cases have run.
    pub fn begin_turn(&mut self) -> Result<()> {
        cpus::pin(0);
        let rounds = if self.case.subject.has_large_table() { LARGE_TABLE_ROUNDS } else { 0 };
        self.cores[0].warm_up(rounds).context(self.case)
    }

    pub fn count(&mut self, rounds: usize) -> Result<()> {
        for core in &mut self.cores {
            for _ in 0..rounds {
                let round = core.round(Caches::Warm, ringfence_measured).context(self.case)?;
                self.rounds[Caches::Warm as usize].push(round);
            }
        }
        ringfence_case_end(self.case);
        Ok(())
    }

    /// The first core runs on this thread, the only one that DPDK knows.
    pub fn time(&mut self, caches: Caches, rounds: usize) -> Result<()> {
        if let Some((method, _)) = self.methods[caches as usize] {
            self.cores[0].forwarder.use_method(method);
        }
        let threads = self.cores.len();
        let line = &StartLine { threads, arrivals: 0.into(), abandoned: false.into() };
        let mut cores = self.cores.iter_mut();
        let (first, second) = (cores.next().context("no cores")?, cores.next());
        let (mut times, others) = thread::scope(|scope| {
            let second = second.map(|core| {
                scope.spawn(move || {
                    cpus::pin(1);
                    core.time(caches, rounds, line)
                })
            });
            cpus::pin(0);
            let first = first.time(caches, rounds, line);
            let second = second.map(|thread| thread.join().expect("the second thread panicked"));
            anyhow::Ok((first?, second.transpose()?.unwrap_or_default()))
        })
        .context(self.case)?;
        self.cores.iter().try_for_each(Core::check).context(self.case)?;
        times.iter_mut().zip(others).for_each(|(round, other)| round.join(other));
        self.rounds[caches as usize].append(&mut times);
        Ok(())
    }

    /// `typical` makes one time out of those of all the rounds.
    pub fn sample(&self, caches: Caches, typical: fn(Vec<f64>) -> f64) -> Sample {
        let rounds = &self.rounds[caches as usize];
        let overhead = clock_overhead();
        let per_frame = |round: &Round| (round.ns - overhead).max(0.0) / f64::from(round.frames);
        Sample {
            frames: rounds.iter().map(|round| u64::from(round.frames)).sum(),
            ns_per_frame: typical(smoothed(self.case, rounds.iter().map(per_frame).collect())),
            heap_bytes: self.heap_bytes,
            allocations: rounds.iter().map(|round| round.allocations).sum(),
            huge_pages: false,
        }
    }
}

/// What reading the clock adds to a time.
pub fn clock_overhead() -> f64 {
    middle_mean((0..1000).map(|_| Instant::now().elapsed().as_nanos() as f64).collect())
}

fn smoothed(case: Scenario, times: Vec<f64>) -> Vec<f64> {
    let rounds = if case.subject.records() { ROUNDS_PER_WRITING_TIME } else { 1 };
    times.chunks(rounds).map(|times| times.iter().sum::<f64>() / times.len() as f64).collect()
}

/// The mean of the middle half, which leaves out rounds that the host interrupted.
pub fn middle_mean(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let middle = &values[values.len() / 4..values.len() - values.len() / 4];
    middle.iter().sum::<f64>() / middle.len() as f64
}

/// What a tenth of the rounds beat. A busy host moves this less than it moves the middle.
pub fn low_quantile(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 10]
}
