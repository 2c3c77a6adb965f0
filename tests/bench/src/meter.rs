//! Builds the measuring program as the kernel is built, and runs it natively or under callgrind.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use ringfence_bench_loops::{
    Lending, Outcome, SHIM_VARIABLE, Sample, Scenario, Transfer, callgrind,
};
use ringfence_lab::run_to_end;
use ringfence_lab::setup::find_program;

use crate::dpdk::Shim;
use crate::{target_folder, workspace};

const PROGRAM: &str = "ringfence-bench-loops";
const PROFILE: &str = "kernel";

/// The measuring program.
pub struct Meter {
    program: PathBuf,
    shim: Option<PathBuf>,
}

/// What callgrind saw of one case.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    /// Instructions while forwarding.
    pub instructions: u64,
    /// Frames and memory.
    pub sample: Sample,
}

impl Count {
    /// Instructions a frame.
    pub fn per_frame(&self) -> f64 {
        self.instructions as f64 / self.sample.frames as f64
    }
}

impl Meter {
    /// Builds the program. It can measure DPDK only with a `shim`.
    pub fn build(shim: Option<&Shim>) -> Result<Self> {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.current_dir(workspace()).args(["build", "--locked", "--profile", PROFILE]);
        run_to_end(cargo.args(["--package", PROGRAM]))?;
        let program = target_folder().join(PROFILE).join(PROGRAM);
        Ok(Self { program, shim: shim.map(|shim| shim.path.clone()) })
    }

    /// Times `cases`, which take turns in one process.
    pub fn time_each(&self, cases: &[Scenario], rounds: usize) -> Result<Vec<Sample>> {
        self.run(Command::new(&self.program).arg("time"), cases, rounds)
    }

    /// The same with warm caches and with cold. A case that cannot run here says why.
    pub fn survey(&self, cases: &[Scenario], rounds: usize) -> Result<Vec<Outcome>> {
        self.run(Command::new(&self.program).arg("survey"), cases, rounds)
    }

    /// Counts the instructions of `cases`.
    pub fn count_each(&self, cases: &[Scenario], rounds: usize) -> Result<Vec<Count>> {
        find_program("valgrind").context("valgrind is missing: install it")?;
        let folder = tempfile::tempdir()?;
        let mut command = callgrind::command(&self.program, folder.path());
        let count = |(index, sample)| {
            Ok(Count { instructions: callgrind::profile(folder.path(), index)?.1, sample })
        };
        self.run(&mut command, cases, rounds)?.into_iter().enumerate().map(count).collect()
    }

    /// Times each way to lend a transfer of each of `lengths`.
    #[doc(hidden)]
    pub fn transfers(
        &self,
        lengths: &[usize],
        rounds: usize,
    ) -> Result<Vec<[Transfer; Lending::ALL.len()]>> {
        let mut command = Command::new(&self.program);
        command.args(["transfers", &rounds.to_string()]).args(lengths.iter().map(usize::to_string));
        let printed = run_to_end(&mut command)?;
        let transfers = printed.lines().map(str::parse).collect::<Result<Vec<_>>>()?;
        let by_length = transfers.as_chunks().0.to_vec();
        ensure!(by_length.len() == lengths.len(), "{PROGRAM} answered: {printed}");
        Ok(by_length)
    }

    fn run<T: FromStr<Err = Error>>(
        &self,
        command: &mut Command,
        cases: &[Scenario],
        rounds: usize,
    ) -> Result<Vec<T>> {
        command.arg(rounds.to_string()).args(cases.iter().map(Scenario::to_string));
        let printed = run_to_end(command.envs(self.shim.iter().map(|path| (SHIM_VARIABLE, path))))?;
        let samples = printed.lines().map(str::parse).collect::<Result<Vec<T>>>()?;
        ensure!(samples.len() == cases.len(), "{PROGRAM} answered: {printed}");
        Ok(samples)
    }
}
