//! `ringfence recording init`: marks a drive as one that the box may write to.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use ringfence_recording::{BLOCK, Checkpoint, FRONT_BYTES, Label, LabelError, SMALLEST_DRIVE};

use crate::disk::Extent;
use crate::overwrite::{confirm, size_text, verify, write};
use crate::stdio;
use crate::target::{Purpose, Target};

const PURPOSE: Purpose = Purpose {
    if_missing: "`lsblk` lists the disks, and --size makes a new file, as in --size 1G",
    rival: "`ringfence run --nvme`",
    sectors: (&[512, 1024, 2048, 4096], "a recording needs 512 to 4096"),
};
/// Partition tables, their backups and most other signatures lie this near to an end of a disk.
const WIPED: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The whole drive, such as /dev/nvme1n1, or a file that stands for one
    disk: PathBuf,

    /// Do not ask before overwriting it
    #[arg(short, long)]
    yes: bool,

    /// Allow a disk that is not removable, as no NVMe drive is. One that is mounted or in use is
    /// still refused
    #[arg(long)]
    force: bool,

    /// Make a new sparse file of this size, such as 64M or 2T, in powers of 1,024
    #[arg(long, value_parser = size)]
    size: Option<u64>,
}

fn size(text: &str) -> Result<u64, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text.trim());
    match bytes.or(Err("write it like 64M, 1.5G or 2T"))? {
        ..SMALLEST_DRIVE => Err(format!("a recording needs {}", size_text(SMALLEST_DRIVE))),
        bytes => Ok(bytes - bytes % BLOCK as u64),
    }
}

pub fn run(Arguments { disk, yes, force, size }: Arguments) -> Result<()> {
    let name = disk.display();
    ensure!(!stdio::is_output(&disk), "standard output cannot be read back; name a disk or a file");
    let label = match size.filter(|_| fs::symlink_metadata(&disk).is_err()) {
        Some(size) => create(&disk, size)?,
        None => {
            let target = claim(&disk)?;
            ensure!(
                size.is_none_or(|size| size == target.size),
                "{name} exists, with {}; --size only makes a new file, so leave it out",
                size_text(target.size)
            );
            let (model, size, held) = (&target.model, size_text(target.size), held(&target.file));
            stdio::say(format_args!("{name}: {model}, {size}{held}"))
                .context("nothing was written")?;
            let label = label_for(&target, &disk)?;
            ensure!(
                target.removable || force,
                "{name} is a fixed disk, as every NVMe drive is; add --force if you mean to \
                 overwrite it"
            );
            if !yes {
                confirm(&name.to_string())?;
            }
            prepare(&target, &disk, label)?;
            label
        }
    };
    stdio::say(format_args!(
        "{name} is prepared and verified. Its ring has {}.",
        size_text(label.ring)
    ))
    .with_context(|| format!("{name} is prepared, but that could not be printed"))
}

/// Makes and prepares a sparse file where there is none.
pub fn create(path: &Path, size: u64) -> Result<Label> {
    let cannot = || format!("cannot make {} with {}", path.display(), size_text(size));
    let file = File::create_new(path).with_context(cannot)?;
    let prepared = file.set_len(size).with_context(cannot).and_then(|()| {
        let target = claim(path)?;
        let label = label_for(&target, path)?;
        target.file.write_all_at(&label.front(), 0).with_context(cannot)?;
        target.file.sync_all().with_context(cannot)?;
        verify_quietly(&target.file, label).with_context(cannot)
    });
    prepared.inspect_err(|_| drop(fs::remove_file(path)))
}

fn verify_quietly(file: &File, label: Label) -> Result<Label> {
    let mut front = [0; FRONT_BYTES];
    file.read_exact_at(&mut front, 0)?;
    ensure!(front == label.front(), "it did not keep what was written");
    Ok(label)
}

fn claim(path: &Path) -> Result<Target> {
    Target::claim(path, &PURPOSE).with_context(|| format!("cannot prepare {}", path.display()))
}

fn label_for(target: &Target, path: &Path) -> Result<Label> {
    let id = getrandom::u64().map_err(|error| anyhow!("this system gives no randomness: {error}"));
    Label::new(id?, target.size).with_context(|| {
        format!("{} is too small: {} are needed", path.display(), size_text(SMALLEST_DRIVE))
    })
}

/// Words for what a disk holds, unless its start is blank.
fn held(disk: &File) -> String {
    const ADVICE: &str = "`ringfence recording export` saves it";
    let mut front = vec![0; WIPED as usize];
    let _ = disk.read_exact_at(&mut front, 0);
    let label = Label::read(&front);
    match (label, Checkpoint::latest(&front, label.ok())) {
        (Err(LabelError::Version(_)), _) => ". It holds a recording of a newer Ringfence".into(),
        (_, Some(Checkpoint { head: 0, session: 0, .. })) => ". It is prepared, and unused".into(),
        (_, Some(Checkpoint { head, oldest, .. })) => {
            format!(". It holds a recording of {}; {ADVICE}", size_text(head - oldest))
        }
        (Err(LabelError::Unprepared), None) if front.iter().all(|&byte| byte == 0) => String::new(),
        (Err(LabelError::Unprepared), None) => {
            ". It holds other data, such as a file system; `lsblk -f` names it".into()
        }
        (_, None) => format!(". It holds a damaged recording; {ADVICE}"),
    }
}

fn prepare(Target { file, size, .. }: &Target, path: &Path, label: Label) -> Result<()> {
    let name = path.display();
    let is_file = file.metadata()?.is_file();
    let zeros = |offset, end| Extent { offset, bytes: vec![0; (end - offset) as usize] };
    let is_there = |Extent { offset, bytes }: &Extent| {
        let mut stored = vec![0; bytes.len()];
        file.read_exact_at(&mut stored, *offset).is_ok() && stored == *bytes
    };
    let mut extents = vec![zeros(FRONT_BYTES as u64, WIPED), zeros(size - WIPED, *size)];
    // Zeros that are written over a hole would take up room.
    extents.retain(|extent| !(is_file && is_there(extent)));
    // The label is last, so that a drive is never marked while it still has another's signatures.
    extents.push(Extent { offset: 0, bytes: label.front().into() });
    write(file, &extents).with_context(|| format!("cannot write {name}"))?;
    verify(file, &extents)
        .with_context(|| format!("{name} did not keep what was written; try another drive"))
}
