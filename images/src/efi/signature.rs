//! What signing adds to an image: a certificate table at its end, and two fields of the PE header.
//!
//! The offsets are those of Microsoft's "PE Format", for a PE32+ file.

use anyhow::{Context, Result, ensure};

use super::fields::{ensure_length, word};

const PE_HEADER_POINTER: usize = 0x3c;
/// From the start of the PE header.
const CHECKSUM: usize = 0x58;
/// From the start of the PE header: the table's offset in the file, and then its length.
const CERTIFICATE_TABLE: usize = 0xa8;

/// The fields that a signing tool fills in. The build leaves them zero.
pub struct Fields {
    header: usize,
    checksum: usize,
    table_offset: usize,
    table_length: usize,
}

impl Fields {
    pub fn read(file: &[u8]) -> Option<Self> {
        let header = word(file, PE_HEADER_POINTER)?;
        Some(Self {
            header,
            checksum: word(file, header + CHECKSUM)?,
            table_offset: word(file, header + CERTIFICATE_TABLE)?,
            table_length: word(file, header + CERTIFICATE_TABLE + 4)?,
        })
    }

    pub fn is_signed(&self) -> bool {
        self.table_length > 0
    }

    pub fn has_checksum(&self) -> bool {
        self.checksum != 0
    }

    /// The image as it was before it was signed.
    pub fn strip(&self, file: &[u8]) -> Result<Vec<u8>> {
        let mut image = file.to_vec();
        if self.is_signed() || self.table_offset != 0 {
            ensure_length(file.len(), self.table_offset + self.table_length)?;
            image.truncate(self.table_offset);
        }
        for (field, length) in [(CHECKSUM, 4), (CERTIFICATE_TABLE, 8)] {
            let field = self.header + field;
            image.get_mut(field..field + length).context("its PE header is wrong")?.fill(0);
        }
        Ok(image)
    }

    /// Checks the PE checksum, if there is one. It alone covers the signature's own bytes.
    pub fn verify_checksum(&self, file: &[u8]) -> Result<()> {
        let mut file = file.to_vec();
        file[self.header + CHECKSUM..][..4].fill(0);
        // The one's complement sum of the 16-bit words, plus the length.
        let sum = file.chunks(2).fold(0, |sum, pair| {
            let sum = sum + usize::from(u16::from_le_bytes([pair[0], *pair.get(1).unwrap_or(&0)]));
            (sum & 0xffff) + (sum >> 16)
        });
        ensure!(
            !self.has_checksum() || self.checksum == sum + file.len(),
            "its PE checksum is wrong, so it changed after it was signed"
        );
        Ok(())
    }
}
