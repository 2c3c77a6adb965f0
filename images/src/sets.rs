//! `ringfence sets`: compiles a configuration's lists into the file that a box reads.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ringfence_config::pack;

use crate::configuration::Configuration;
use crate::input::{self, Inputs};
use crate::{lists, replace, stdio};

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration that names the lists, or - for standard input
    #[arg(value_name = "FILE")]
    config: PathBuf,

    /// The file to write, or - for standard output [default: FILE, with .sets for .toml; ringfence.sets for a stick or a pipe]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

pub fn run(Arguments { config, output }: Arguments) -> Result<()> {
    let beside =
        if lists::has_no_folder(&config) { pack::NAME.into() } else { lists::pack_path(&config) };
    let output = output.unwrap_or(beside);
    let read = Configuration::read(&config, "")?;
    ensure!(
        !read.pack.is_empty(),
        "no set of {} has a `file`, so the configuration is all that a box needs",
        input::name(&config)
    );
    let inputs = Inputs::new([("the configuration", Some(&*config))])?;
    inputs.and_lists(&read.sources.lists).keep_from("--output", &output)?;
    replace::write(&output, &read.pack)?;
    let size = read.pack.len().div_ceil(1024);
    stdio::note(format_args!("wrote {} ({size} KiB)", replace::name(&output)));
    Ok(())
}
