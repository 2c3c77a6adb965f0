//! The record by which an image is known to be whole: its length, its version and a CRC-32.
//!
//! It takes the last 64 bytes of the first page, which the headers leave empty and no loader reads.
//! It guards against accidents; only a signature guards against people. Later releases read it, so
//! its place and form are fixed. The build script includes this file.

use std::ops::Range;

const PLACE: usize = 4096 - 64;
const MAGIC: Range<usize> = PLACE..PLACE + 8;
const LENGTH: Range<usize> = PLACE + 8..PLACE + 12;
const CRC: Range<usize> = PLACE + 12..PLACE + 16;
/// Text, padded with zeros.
const VERSION: Range<usize> = PLACE + 16..PLACE + 64;

/// Seals an unsigned image. The CRC is taken over all of it, with zeros in the CRC's own place.
pub fn apply(image: &mut [u8], version: &str) {
    let length = u32::try_from(image.len()).expect("a PE file is under 4 GiB");
    image[MAGIC.start..VERSION.end].fill(0);
    image[MAGIC].copy_from_slice(b"Ringseal");
    image[LENGTH].copy_from_slice(&length.to_le_bytes());
    image[VERSION].iter_mut().zip(version.bytes()).for_each(|(place, byte)| *place = byte);
    let crc = crc32fast::hash(image);
    image[CRC].copy_from_slice(&crc.to_le_bytes());
}

/// What an image says of itself.
pub struct Seal {
    pub length: usize,
    pub crc: u32,
    pub version: String,
}

/// Reads the seal without checking it. There is none if its place is empty or missing.
pub fn read(image: &[u8]) -> Option<Seal> {
    image.get(MAGIC.start..VERSION.end)?.iter().find(|&&byte| byte != 0)?;
    let word = |place: Range<usize>| image[place].try_into().ok().map(u32::from_le_bytes);
    let version = String::from_utf8_lossy(&image[VERSION]).trim_end_matches('\0').into();
    Some(Seal { length: word(LENGTH)? as usize, crc: word(CRC)?, version })
}

/// Whether the place for a seal is there, and empty.
pub fn has_room(image: &[u8]) -> bool {
    image.len() >= VERSION.end && read(image).is_none()
}
