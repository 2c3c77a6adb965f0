//! `ringfence flash`: writes the USB disk to a stick.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::overwrite::{confirm, size_text, verify, write};
use crate::target::{Purpose, Target};
use crate::{disk, efi, payload, scratch, stdio};

const PURPOSE: Purpose = Purpose {
    if_missing: "`lsblk` lists the disks, and `ringfence image` makes a new file",
    rival: "a second `ringfence flash`",
    sectors: (&[disk::SECTOR], "the boot loaders need 512"),
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The whole stick, such as /dev/sdb, or an existing file that stands for one
    device: PathBuf,

    /// Do not ask before overwriting it
    #[arg(short, long)]
    yes: bool,

    /// Allow a disk that is not removable. One that is mounted or in use is still refused
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    payload: payload::Arguments,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let name = arguments.device.display();
    ensure!(
        !stdio::is_output(&arguments.device),
        "standard output cannot be read back as a stick is; `ringfence image -o -` writes there"
    );
    let (payload, _) = arguments.payload.load("the stick", &arguments.device)?;
    let target = Target::claim(&arguments.device, &PURPOSE)
        .with_context(|| format!("cannot flash {name}"))?;
    stdio::say(format_args!("{name}: {}, {}", target.model, size_text(target.size)))
        .context("nothing was written")?;
    let needed = disk::size_for(&payload);
    ensure!(target.size >= needed, "{name} is too small: {} are needed", size_text(needed));
    ensure!(
        target.removable || arguments.force,
        "{name} is a fixed disk, not a stick; add --force if you mean to overwrite it"
    );
    let _scratch = scratch::folder()?;
    let extents = disk::extents(&payload, target.size)?;
    if !arguments.yes {
        confirm(&name.to_string())?;
    }
    write(&target.file, &extents).with_context(|| format!("cannot write {name}"))?;
    verify(&target.file, &extents)
        .with_context(|| format!("{name} did not keep what was written; try another stick"))?;
    stdio::say(format_args!(
        "{name} is written and verified, with {}. Its configuration is {} on the RINGFENCE volume.",
        efi::describe(&payload.image),
        payload::CONFIG_NAME
    ))
    .with_context(|| format!("{name} is written and verified, but that could not be printed"))
}
