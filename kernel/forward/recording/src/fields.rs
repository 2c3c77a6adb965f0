//! Little-endian fields, one after the other.

/// Stores `fields` at the start of `block`, and the CRC-32 of all but its last four bytes in those.
pub(crate) fn seal(block: &mut [u8], fields: &[&[u8]]) {
    block.fill(0);
    let (body, crc) = block.split_last_chunk_mut().expect("a block has room for its CRC");
    body.iter_mut().zip(fields.iter().copied().flatten()).for_each(|(into, from)| *into = *from);
    *crc = crc32fast::hash(body).to_le_bytes();
}

pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl<'a> Fields<'a> {
    /// What follows `magic` in a `block` that [`seal`] made.
    pub(crate) fn unseal(block: &'a [u8], magic: &[u8]) -> Option<Self> {
        let (body, crc) = block.split_last_chunk()?;
        let fields = body.strip_prefix(magic)?;
        (crc32fast::hash(body).to_le_bytes() == *crc).then_some(Self(fields))
    }

    pub(crate) fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub(crate) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A position, a count or a time, which later code may add to others.
    pub(crate) fn number(&mut self) -> Option<u64> {
        self.u64().filter(|&number| number < crate::LARGEST_NUMBER)
    }
}
