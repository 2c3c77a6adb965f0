//! `ringfence dmar`: what the box would do on the machine that a DMAR table came from.

mod json;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use ringfence_iommu::vtd::{Dmar, Plan};

/// Real tables have under 2 KiB. The limit keeps a disk or an endless device from being read whole.
const LARGEST_TABLE: u64 = 1 << 20;
const LINUX_TABLES: &str = "/sys/firmware/acpi";

#[derive(clap::Args)]
pub struct Arguments {
    /// The table; Linux keeps it at /sys/firmware/acpi/tables/DMAR
    file: PathBuf,
    /// Print the table's fields as JSON instead of the verdict
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { file, json }: Arguments) -> Result<()> {
    let dmar = Dmar::parse(&read(&file)?).with_context(|| file.display().to_string())?;
    let text = if json {
        format!("{:#}\n", json::table(&dmar))
    } else {
        verdict(&Plan::new(&dmar, &[]).context("this machine will not do as it is")?)
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(LARGEST_TABLE).read_to_end(&mut bytes)).map_err(
        |error| {
            let remedy = match error.kind() {
                _ if !path.starts_with(LINUX_TABLES) => "",
                ErrorKind::NotFound => {
                    "; the machine has no VT-d, or its firmware has it turned off"
                }
                ErrorKind::PermissionDenied => "; only root may read ACPI tables, so use sudo",
                _ => "",
            };
            anyhow!("cannot read {}: {error}{remedy}", path.display())
        },
    )?;
    Ok(bytes)
}

fn verdict(plan: &Plan) -> String {
    let section = |title: &str, lines: &[String]| -> String {
        format!("\n{title}:\n")
            + &lines.iter().map(|line| format!("  {line}\n")).collect::<String>()
    };
    let weaknesses = plan.weaknesses();
    let (caveat, weakened) = match weaknesses.is_empty() {
        true => ("with nothing weakened", String::new()),
        false => ("with the weaknesses below", section("Weaknesses", &weaknesses)),
    };
    format!(
        "By its DMAR table this machine will do, {caveat}.\n{}{weakened}\n\
         The table does not show what each unit can do (the invalidation queue, large pages), nor\n\
         whether the card's slot has ACS. The box checks those at boot.\n",
        section("Plan", &plan.describe())
    )
}
