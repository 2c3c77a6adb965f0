//! Reads the numbers in an image's headers, and holds the file to them.

use anyhow::{Result, ensure};

/// The little-endian 32-bit number at `at`.
pub fn word(file: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize)
}

pub fn ensure_length(actual: usize, declared: usize) -> Result<()> {
    ensure!(actual >= declared, "it is cut short, at {actual} of {declared} bytes");
    ensure!(actual == declared, "it has {actual} bytes, and its header says {declared}");
    Ok(())
}
