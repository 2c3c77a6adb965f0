//! Reads the configuration back from a stick, its partition or a disk image.

use std::io::{self, Read};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use ringfence_config::MAX_FILE_BYTES;
use ringfence_lab::{Tethered, setup};

/// Where every release puts the volume on a disk, however large the disk is.
const VOLUME_OFFSET: u64 = 1 << 20;
/// No release's volume is larger.
const VOLUME_LIMIT: u64 = 15 << 20;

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

/// The `ringfence.toml` of the volume at `offset`, up to one byte beyond the limit of such a file.
pub fn read_configuration(mut disk: impl Read, offset: u64) -> Result<Vec<u8>> {
    // mtools cannot read a pipe, and takes parts of some file names for options.
    let mut volume = tempfile::tempfile().context("cannot make a temporary file")?;
    io::copy(&mut disk.by_ref().take(offset), &mut io::sink())?;
    io::copy(&mut disk.take(VOLUME_LIMIT), &mut volume)?;

    let mut mtype = setup::SYSLINUX.program("mtype")?;
    mtype.args(["-i", "/dev/stdin", "::/ringfence.toml"]).stdin(volume);
    mtype.stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut mtype, mut bytes) = (Tethered::spawn(mtype)?, Vec::new());
    let output = mtype.stdout.take().context("mtype has no output")?;
    output.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() > MAX_FILE_BYTES || mtype.wait()?.success(),
        "the disk has no such file, is damaged, or was not written by `ringfence flash`"
    );
    Ok(bytes)
}
