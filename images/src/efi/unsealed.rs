//! Images of release 0.1, which carry no seal.
//!
//! The build is reproducible, so the image that Rust 1.95.0 gives is known to the byte. Of another
//! compiler's, only the layout can be checked.

use anyhow::{Context, Result, ensure};

use super::fields::{ensure_length, word};
use super::seal;

pub const VERSION: &str = "0.1.0";

const PAGE: usize = 4096;

/// How Rust 1.95.0 names its standard library in the image's panic messages.
const KNOWN_COMPILER: &[u8] = b"/rustc/59807616e1fa2540724bfbac14d7976d7e4a3860/";
const KNOWN_LENGTH: usize = 987_136;
/// The CRC-32 of each eighth of that compiler's image.
const KNOWN_PARTS: [u32; 8] = [
    0xc555_5956,
    0xc9c4_ee87,
    0x3217_4e19,
    0x8af7_0827,
    0x383a_f175,
    0x6b56_f466,
    0x0b33_c470,
    0x816a_768e,
];

/// Checks an unsigned image. Returns what is left in doubt, if anything is.
pub fn check(image: &[u8]) -> Result<Option<&'static str>> {
    check_layout(image)?;
    let parts = image.chunks(KNOWN_LENGTH / KNOWN_PARTS.len()).map(crc32fast::hash);
    let matching = parts.zip(KNOWN_PARTS).filter(|(found, known)| found == known).count();
    if image.len() == KNOWN_LENGTH && matching == KNOWN_PARTS.len() {
        return Ok(None);
    }
    // Other sources or tools move code about, which changes most parts. Damage leaves most as they were.
    let is_known_build = matching >= KNOWN_PARTS.len() / 2
        && image.windows(KNOWN_COMPILER.len()).any(|text| text == KNOWN_COMPILER);
    ensure!(
        !is_known_build,
        "it differs in places from release 0.1 as the same compiler builds it"
    );
    Ok(Some("is of release 0.1, which has no checksum, so only its length and layout are checked"))
}

/// Release 0.1 has four sections that follow each other, and its headers give each size more than once.
fn check_layout(image: &[u8]) -> Result<()> {
    const SECTION_COUNT: usize = 0x46;
    const SECTIONS: usize = 0xf8;
    const SECTION_BYTES: usize = 40;
    const SIZE_OF_IMAGE: usize = 0x90;
    const SYSSIZE: usize = 0x1f4;
    const INIT_SIZE: usize = 0x260;
    /// A base relocation block for the second page, with two empty entries.
    const RELOCATIONS: [u8; 12] = [0, 0x10, 0, 0, 12, 0, 0, 0, 0, 0, 0, 0];

    let field = |at| word(image, at).context("it is cut short in its header");
    ensure_length(image.len(), PAGE + 16 * field(SYSSIZE)?)?;
    ensure!(seal::has_room(image) && field(SECTION_COUNT)? == 4, "it has lost its checksum");

    let (mut sections, mut file_end, mut memory_end) = (Vec::new(), PAGE, PAGE);
    for section in (SECTIONS..).step_by(SECTION_BYTES).take(4) {
        let (memory_size, address) = (field(section + 8)?, field(section + 12)?);
        let (file_size, offset) = (field(section + 16)?, field(section + 20)?);
        ensure!((address, offset) == (memory_end, file_end), "its sections do not join up");
        (file_end, memory_end) = (offset + file_size, address + memory_size);
        sections.push(image.get(offset..file_end).context("a section lies beyond its end")?);
    }
    let stated = (image.len(), field(SIZE_OF_IMAGE)?, PAGE + field(INIT_SIZE)?);
    ensure!(stated == (file_end, memory_end, memory_end), "its headers disagree on its size");

    // A copy that failed part of the way often has the right length, and zeros where the data should be.
    let (code, relocations) = (sections[0], sections[2]);
    let has_hole = code.chunks(PAGE).any(|page| page.iter().all(|&byte| byte == 0));
    ensure!(!has_hole && relocations.starts_with(&RELOCATIONS), "part of it is missing");
    Ok(())
}
