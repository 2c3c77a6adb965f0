//! `ringfence recording`: prepares the flight recorder's drive, and reads it.
//!
//! An export finds the ends of the [`log`] from the [`front`] of a [`medium`], makes a [`plan`] of
//! the stretches that hold the wanted times, and has [`merge`] give their frames to the [`writer`].

mod export;
mod fetch;
mod front;
pub mod init;
mod log;
mod losses;
mod medium;
mod merge;
mod plan;
mod progress;
mod time;
mod walk;
mod writer;

use std::path::Path;

use anyhow::Result;
use ringfence_recording::Checkpoint;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Prepare a drive or a file. The box records on no other
    Init(init::Arguments),
    /// Write the frames on a drive, in a file or on a running box as pcapng
    Export(Box<export::Arguments>),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Init(arguments) => init::run(arguments),
            Self::Export(arguments) => export::run(*arguments),
        }
    }
}

/// Both ends of the log in a file, as a box would find them.
pub fn ends(path: &Path) -> Result<Checkpoint> {
    Ok(front::open(Box::new(medium::Disk::open(path)?), &path.display().to_string())?.ends)
}
