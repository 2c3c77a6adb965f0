//! Overwrites parts of a disk: the question before, the writing, and the read-back after.

use std::fs::File;
use std::io::{self, BufRead, IsTerminal, Read};
use std::os::unix::fs::FileExt;

use anyhow::{Result, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use crate::disk::Extent;
use crate::stdio;

const CHUNK: usize = 1 << 20;

/// Asks whether the disk called `name` may be overwritten, and fails unless it may.
pub fn confirm(name: &str) -> Result<()> {
    const LONGEST_ANSWER: u64 = 80;
    stdio::prompt(format_args!("Everything on {name} will be lost. Write to it? [y/N] "));
    let mut answer = Vec::new();
    io::stdin().lock().take(LONGEST_ANSWER).read_until(b'\n', &mut answer)?;
    let answer = String::from_utf8_lossy(&answer);
    let agreed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(agreed, "nothing was written; answer yes, or add --yes in a script");
    Ok(())
}

/// Each extent is on the medium before the next is begun.
pub fn write(device: &File, extents: &[Extent]) -> Result<()> {
    with_progress("writing", extents, |offset, bytes| {
        device.write_all_at(bytes, offset)?;
        // Each chunk is synced so that the progress shown is the stick's, not the page cache's.
        Ok(device.sync_data()?)
    })
}

/// Reads the extents from the medium, past the page cache.
pub fn verify(device: &File, extents: &[Extent]) -> Result<()> {
    posix_fadvise(device, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    with_progress("reading back", extents, |offset, bytes| {
        let mut stored = vec![0; bytes.len()];
        device.read_exact_at(&mut stored, offset)?;
        ensure!(stored == bytes, "it differs in the MiB at byte {offset}");
        Ok(())
    })
}

fn with_progress(
    stage: &str,
    extents: &[Extent],
    mut each: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let chunks = extents
        .iter()
        .flat_map(|extent| (extent.offset..).step_by(CHUNK).zip(extent.bytes.chunks(CHUNK)));
    let total = chunks.clone().count();
    for (done, (offset, bytes)) in chunks.enumerate() {
        if io::stderr().is_terminal() {
            stdio::prompt(format_args!("{stage}: {}%\r", 100 * done / total));
        }
        each(offset, bytes)?;
    }
    stdio::note(format_args!("{stage}: 100%"));
    Ok(())
}

pub fn size_text(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stick_that_wraps_round_fails_the_read_back() {
        let stick = tempfile::tempfile().unwrap();
        let extents = [Extent { offset: 0, bytes: vec![1; 2 * CHUNK] }];
        write(&stick, &extents).unwrap();
        verify(&stick, &extents).unwrap();
        stick.write_all_at(&[2], CHUNK as u64 + 7).unwrap();
        assert_eq!(
            verify(&stick, &extents).unwrap_err().to_string(),
            "it differs in the MiB at byte 1048576"
        );
    }
}
