//! `ringfence check`: reads a configuration exactly as the box would.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringfence_config::{FullConfig, MAX_FILE_BYTES};

use crate::footprint::Footprint;
use crate::{input, stdio, stick};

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
    let (file, config) = read(&arguments.file, &arguments.set.join(" "))?;
    let mut heading =
        "# This configuration is valid. With its defaults filled in, it means:\n".to_owned();
    let base = &config.base;
    if base.wires.is_empty() && base.bridges.is_empty() && base.generator.is_none() {
        heading += "# No wire is named, so the box joins its ports if it finds exactly two.\n";
    }
    heading += &format!("# {}\n", Footprint::of(&config, file.len())?);
    // What is printed is a configuration too, so it keeps to the limit if anything can.
    match as_file(&heading, &config) {
        Some(text) => stdio::print(text),
        None if arguments.set.is_empty() => {
            stdio::warn("it is valid, but over 1 MiB when spelt out, so it is printed as it is");
            stdio::print(file)
        }
        None => {
            stdio::warn("it is valid, but over 1 MiB when spelt out, so no box will read this");
            stdio::print(format!("{heading}{config}"))
        }
    }
}

/// `config` as a file that a box takes, if need be with no spare space in its rules.
pub fn as_file(heading: &str, config: &FullConfig) -> Option<String> {
    let fitting = |text: String| (text.len() <= MAX_FILE_BYTES).then_some(text);
    let text = format!("{heading}{config}");
    let (start, rules) = text.split_at(text.find("\n[[rule]]\n").unwrap_or(text.len()));
    let lines = rules.lines().filter(|line| !line.is_empty());
    let tight =
        lines.fold(start.to_owned(), |text, line| text + &line.replacen(" = ", "=", 1) + "\n");
    fitting(text).or(fitting(tight))
}

/// Returns a file's bytes and what they mean under `command_line`, or the mistake with the file's name.
pub fn read(path: &Path, command_line: &str) -> Result<(Vec<u8>, FullConfig)> {
    let (mut source, mut name, mut bytes) = (input::open(path)?, input::name(path), Vec::new());
    // One byte beyond the limit is enough to refuse a file, however large it is.
    let mut start = source.by_ref().take(MAX_FILE_BYTES as u64 + 1);
    start.read_to_end(&mut bytes).with_context(|| input::cannot_read(path))?;
    if let Some(offset) = stick::find_volume(&bytes) {
        name = format!("ringfence.toml on {name}");
        bytes = stick::read_configuration(bytes.chain(source), offset)
            .with_context(|| format!("cannot read {name}"))?;
    }
    let mut lists = |_: &str| Err("write its prefixes in `entries`".into());
    let config = ringfence_config::load_full(Some(&bytes), command_line, &mut lists);
    let config = config.context(name.clone())?;
    config.policy.warnings(|warning| stdio::warn(format_args!("{name}: {warning}")));
    if let Some(warning) = ringfence_config::decoding_warning(&bytes) {
        stdio::warn(format_args!("{name}: {warning}"));
    }
    // A failed copy or export leaves this, and it means the defaults.
    if bytes.trim_ascii().is_empty() && command_line.is_empty() {
        stdio::warn(format_args!("{name} is empty, so the box will filter nothing"));
    }
    Ok((bytes, config))
}
