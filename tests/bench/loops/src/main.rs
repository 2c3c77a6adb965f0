//! Measures forwarders on rings in memory. `ringfence-bench` builds and runs this.

mod arena;
mod card;
mod cpus;
mod drive;
mod heap;
mod pages;
mod rig;
mod subjects;
mod traffic;
mod transfers;
mod tuning;
mod unit;
mod workloads;

use std::env;

use anyhow::{Context, Result, bail};
use ringfence_bench_loops::{Outcome, Sample, Scenario};

use crate::arena::ARENA;
use crate::rig::Caches::{self, Cold, Warm};
use crate::rig::{Rig, low_quantile, middle_mean};
use crate::workloads::Skip;

/// Timed cases take turns of this many rounds, so that all meet the same noise.
const ROUNDS_PER_TURN: usize = 100;
const QUICK_ROUNDS: usize = 1000;
const LONGEST_TRANSFER: usize = 16 << 20;
/// The allocator's own notes at the heap's edge may lie in small pages.
const LEAST_HUGE_SHARE: f64 = 0.95;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let number = |rounds: &str| rounds.parse().context("ROUNDS is not a number");
    match &arguments[..] {
        ["count", rounds, cases @ ..] => {
            for mut rig in cases.iter().map(|case| rig(case)).collect::<Result<Vec<_>>>()? {
                rig.count(number(rounds)?)?;
                println!("{}", rig.sample(Warm, middle_mean));
            }
        }
        ["time", rounds, cases @ ..] => {
            for outcome in time(cases, number(rounds)?, &[Warm], middle_mean)? {
                match outcome {
                    Outcome::Timed { warm, .. } => println!("{warm}"),
                    Outcome::Skipped(reason) => bail!(reason),
                }
            }
        }
        ["survey", rounds, cases @ ..] => {
            let outcomes = time(cases, number(rounds)?, &[Warm, Cold], middle_mean)?;
            outcomes.iter().for_each(|outcome| println!("{outcome}"));
        }
        ["quick", cases @ ..] => {
            tuning::show_times(cases, &time(cases, QUICK_ROUNDS, &[Warm, Cold], low_quantile)?);
        }
        ["profile", cases @ ..] => tuning::show_instructions(cases)?,
        ["transfers", rounds, lengths @ ..] => {
            let length = |text: &&str| {
                let len = text.parse().ok().filter(|len| (1..=LONGEST_TRANSFER).contains(len));
                len.with_context(|| format!("{text} is not a number from 1 to {LONGEST_TRANSFER}"))
            };
            let lengths = lengths.iter().map(length).collect::<Result<Vec<_>>>()?;
            transfers::measure(number(rounds)?, &lengths)?.iter().for_each(|it| println!("{it}"));
        }
        _ => bail!(
            "usage: ringfence-bench-loops (time|survey|count ROUNDS | quick|profile) CASE...\n       \
             ringfence-bench-loops transfers ROUNDS BYTES..."
        ),
    }
    Ok(())
}

fn rig(case: &str) -> Result<Rig> {
    Rig::new(case.parse::<Scenario>()?).with_context(|| case.to_owned())
}

fn time(
    cases: &[&str],
    rounds: usize,
    states: &[Caches],
    typical: fn(Vec<f64>) -> f64,
) -> Result<Vec<Outcome>> {
    let heap = pages::back_heap_with_huge_pages();
    let rig_or_skip = |case: &&str| match rig(case) {
        Ok(rig) => Ok(Ok(rig)),
        Err(error) => error.downcast::<Skip>().map(Err),
    };
    let mut rigs = cases.iter().map(rig_or_skip).collect::<Result<Vec<_>>>()?;
    for rig in rigs.iter_mut().flatten() {
        rig.begin_turn()?;
        states.iter().try_for_each(|caches| rig.choose_method(*caches))?;
    }
    for _ in 0..rounds.div_ceil(ROUNDS_PER_TURN) {
        for rig in rigs.iter_mut().flatten() {
            rig.begin_turn()?;
            states.iter().try_for_each(|caches| rig.time(*caches, ROUNDS_PER_TURN))?;
        }
    }
    let huge_pages = ARENA.has_huge_pages() && pages::huge_share(heap) >= Some(LEAST_HUGE_SHARE);
    let outcome = |rig: Result<Rig, Skip>| match rig {
        Ok(rig) => {
            let [warm, cold] =
                [Warm, Cold].map(|it| Sample { huge_pages, ..rig.sample(it, typical) });
            Outcome::Timed { warm, cold, method: rig.method() }
        }
        Err(skip) => Outcome::Skipped(skip.to_string()),
    };
    Ok(rigs.into_iter().map(outcome).collect())
}
