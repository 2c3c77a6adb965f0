//! Runs the measuring program under callgrind.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{CASE_END_FUNCTION, MEASURED_FUNCTION};

/// The rounds over which instructions are counted: a whole number of turns of the rings.
pub const COUNTED_ROUNDS: usize = 8;

/// The command that counts, but for its rounds and cases. It leaves a profile of each in `folder`.
pub fn command(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new("valgrind");
    command.current_dir(folder).args(["-q", "--tool=callgrind", "--callgrind-out-file=case"]);
    command.arg(format!("--toggle-collect={MEASURED_FUNCTION}"));
    command.arg(format!("--dump-after={CASE_END_FUNCTION}"));
    command.arg(program).arg("count");
    command
}

/// The profile of the case at `index`, and the instructions that it holds.
pub fn profile(folder: &Path, index: usize) -> Result<(PathBuf, u64)> {
    let path = folder.join(format!("case.{}", index + 1));
    let dump = fs::read_to_string(&path)?;
    let total = dump.lines().find_map(|line| line.strip_prefix("totals: "));
    let instructions = total.context("callgrind wrote no total")?.parse()?;
    ensure!(instructions > 0, "callgrind never saw {MEASURED_FUNCTION}");
    Ok((path, instructions))
}
