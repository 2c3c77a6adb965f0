//! Reads the configuration and its sets back from a stick, its partition or a disk image.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::Stdio;

use anyhow::{Context, Result};
use ringfence_config::{MAX_FILE_BYTES_WITH_SETS, pack};
use ringfence_lab::{Tethered, setup};

/// Where every release puts the volume on a disk, however large the disk is.
const VOLUME_OFFSET: u64 = 1 << 20;
/// No release's volume is larger.
const VOLUME_LIMIT: u64 = 528 << 20;

/// Where the FAT volume lies, if `start` is the start of a GPT disk or of such a volume.
pub fn find_volume(start: &[u8]) -> Option<u64> {
    const BOOT_SIGNATURE: usize = 510;
    const GPT_HEADER: usize = 512;
    const FAT_TYPE: usize = 54;
    let holds = |at: usize, text| start.get(at..).is_some_and(|rest| rest.starts_with(text));
    // Text has no zero bytes, or has them between its letters.
    if !holds(BOOT_SIGNATURE, b"\x55\xaa") || !start.contains(&0) {
        None
    } else if holds(GPT_HEADER, b"EFI PART") {
        Some(VOLUME_OFFSET)
    } else {
        holds(FAT_TYPE, b"FAT").then_some(0)
    }
}

/// The `ringfence.toml` of the volume at `offset`, and its `ringfence.sets` if it has one.
pub fn read(mut disk: impl Read, offset: u64) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
    const SECTOR: usize = 512;
    const SHORT_SECTOR_COUNT: usize = 19;
    const LONG_SECTOR_COUNT: usize = 32;
    const DAMAGED: &str =
        "the disk has no such file, is damaged, or was not written by `ringfence flash`";
    io::copy(&mut disk.by_ref().take(offset), &mut io::sink())?;
    let mut first = [0; SECTOR];
    disk.read_exact(&mut first).context(DAMAGED)?;
    let number =
        |at, len| first[at..][..len].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let size = number(SHORT_SECTOR_COUNT, 2).max(number(LONG_SECTOR_COUNT, 4)) * SECTOR as u64;

    // mtools cannot read a pipe, and takes parts of some file names for options.
    let mut volume = tempfile::tempfile().context("cannot make a temporary file")?;
    volume.write_all(&first)?;
    io::copy(&mut disk.take(size.min(VOLUME_LIMIT)), &mut volume)?;
    let configuration = file(&volume, "ringfence.toml", MAX_FILE_BYTES_WITH_SETS)?;
    Ok((configuration.context(DAMAGED)?, file(&volume, pack::NAME, pack::MAX_BYTES)?))
}

/// A file in the volume's root, up to one byte beyond `limit`.
fn file(volume: &File, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
    let mut mtype = setup::SYSLINUX.program("mtype")?;
    mtype.args(["-i", "/dev/stdin", &format!("::/{name}")]).stdin(volume.try_clone()?);
    mtype.stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut mtype, mut bytes) = (Tethered::spawn(mtype)?, Vec::new());
    let output = mtype.stdout.take().context("mtype has no output")?;
    output.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() > limit || mtype.wait()?.success()).then_some(bytes))
}
