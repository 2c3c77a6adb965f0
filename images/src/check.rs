//! `ringfence check`: says whether a configuration is valid, and what it means.

use std::path::PathBuf;

use anyhow::Result;
use ringfence_config::RecordFrames;

use crate::configuration::Configuration;
use crate::footprint::Footprint;
use crate::stdio;

#[derive(clap::Args)]
pub struct Arguments {
    /// The configuration, a stick or disk image that holds one, or - for standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// A word of the kernel command line, which wins over the file
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let read = Configuration::read(&arguments.file, &arguments.set.join(" "))?;
    let config = &read.meaning;
    let mut heading =
        "# This configuration is valid. With its defaults filled in, it means:\n".to_owned();
    let base = &config.base;
    if config.selftest.is_some() {
        heading += "# The box runs its self-test, and forwards nothing.\n";
    } else if config.iotlb_probe.is_some() {
        heading += "# The box probes its IOTLB, and forwards nothing.\n";
    } else if base.wires.is_empty() && base.bridges.is_empty() && base.generator.is_none() {
        heading += "# No wire is named, so the box joins its ports if it finds exactly two.\n";
    }
    if config.record.is_some_and(|it| it.frames == RecordFrames::Rules)
        && !config.policy.rules.iter().any(|rule| rule.record)
    {
        heading += "# Nothing is recorded until a rule with `record = true` is applied.\n";
    }
    heading += &format!("# {}\n", Footprint::of(&read)?);
    heading += &format!("# A box shows its policy as {}.\n", config.policy.fingerprint().whole);
    // What is printed is a configuration too, so it keeps to the limit if anything can.
    match read.spelt_out(&heading) {
        Some(text) => stdio::print(text),
        None if arguments.set.is_empty() => {
            stdio::warn("it is valid, but over 1 MiB when spelt out, so it is printed as it is");
            stdio::print(read.file)
        }
        None => {
            stdio::warn("it is valid, but over 1 MiB when spelt out, so no box will read this");
            stdio::print(format!("{heading}{config}"))
        }
    }
}
