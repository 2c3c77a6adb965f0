//! Compiles each release's tests, and a use of each of its public items, against today's crates.

use std::process::ExitCode;

use ringfence_releases::{RELEASES, check_callers};

fn main() -> ExitCode {
    match RELEASES.iter().try_for_each(check_callers) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
