//! Quick answers about a few cases, for whoever is tuning a loop.

use std::process::Stdio;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use ringfence_bench_loops::callgrind::{self, COUNTED_ROUNDS};
use ringfence_bench_loops::{Outcome, Sample};

pub fn show_times(cases: &[&str], outcomes: &[Outcome]) {
    println!("{:20} {:>8} {:>8} {:>10}", "ns a frame", "warm", "cold", "heap, KiB");
    for (case, outcome) in cases.iter().zip(outcomes) {
        match outcome {
            Outcome::Timed { warm, cold, method } => println!(
                "{case:20} {:8.2} {:8.2} {:10}  {method}{}",
                warm.ns_per_frame,
                cold.ns_per_frame,
                warm.heap_bytes / 1024,
                if warm.huge_pages { "" } else { " (not all in huge pages)" }
            ),
            Outcome::Skipped(reason) => println!("{case:20} skipped: {reason}"),
        }
    }
}

/// Keeps the profiles beside this program, for `callgrind_annotate`.
pub fn show_instructions(cases: &[&str]) -> Result<()> {
    let program = env::current_exe()?;
    let folder = program.with_file_name("callgrind");
    fs::create_dir_all(&folder)?;
    let mut command = callgrind::command(&program, &folder);
    command.arg(COUNTED_ROUNDS.to_string()).args(cases).stderr(Stdio::inherit());
    let output = command.output().context("cannot start valgrind: install it")?;
    ensure!(output.status.success(), "the count failed");
    let samples = String::from_utf8(output.stdout)?;
    println!("{:20} {:>12}  profile", "a frame", "instructions");
    for (index, (case, sample)) in cases.iter().zip(samples.lines()).enumerate() {
        let (path, instructions) = callgrind::profile(&folder, index)?;
        let per_frame = instructions as f64 / sample.parse::<Sample>()?.frames as f64;
        println!("{case:20} {per_frame:12.1}  {}", path.display());
    }
    Ok(())
}
