//! `ringfence.sets`: the lists that a configuration names, as one file that any boot loader can carry.
//!
//! The box gets it behind the configuration, as loaders join initrds, perhaps with zeros before and
//! after it. docs/filtering.md gives the format, which later releases must go on reading.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use ringfence_types::heap;

use super::{AddressSet, no_room};
use crate::error::Quoted;

/// The name of the pack that goes with `ringfence.toml`.
pub const NAME: &str = "ringfence.sets";
/// The largest pack.
pub const MAX_BYTES: usize = 128 << 20;

/// No text that the decoder accepts holds this, in any encoding, as it has a zero character inside.
const MAGIC: &[u8; 16] = b"RFSETS\0\0\0\0\0\0\0\0\r\n";
const VERSION: u32 = 1;
const HEADER_LEN: usize = MAGIC.len() + 3 * size_of::<u32>();
const REMEDY: &str = "write the stick or the boot server's files again";

/// The pack of some lists, each under the name by which a configuration's `file` asks for it.
pub fn write<'s>(
    lists: impl IntoIterator<Item = (&'s str, &'s AddressSet)>,
) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    for (name, set) in lists {
        let counts = [name.len(), set.listed, set.ipv4.len(), set.ipv6.len()];
        body.extend(counts.into_iter().flat_map(|count| (count as u32).to_le_bytes()));
        body.extend(name.bytes());
        body.extend(set.ipv4.as_flattened().iter().flat_map(|address| address.to_le_bytes()));
        body.extend(set.ipv6.as_flattened().iter().flat_map(|address| address.to_le_bytes()));
        if HEADER_LEN + body.len() > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(format!(
                "the sets take more than the limit of {limit} MiB; list fewer prefixes"
            ));
        }
    }
    let header = [VERSION, body.len() as u32, crc32fast::hash(&body)].map(u32::to_le_bytes);
    Ok([MAGIC, header.as_flattened(), &body].concat())
}

/// Parts what a loader delivered into the configuration and the pack, if there is one.
pub fn split(delivered: &[u8]) -> (&[u8], Option<&[u8]>) {
    let start = delivered.array_windows().position(|window| window == MAGIC);
    let Some((file, pack)) = start.map(|start| delivered.split_at(start)) else {
        return (delivered, None);
    };
    // Padding can leave a wide encoding with a part of a character, or an empty file with zeros.
    let text = file.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    (&file[..text.next_multiple_of(size_of::<u32>()).min(file.len())], Some(pack))
}

/// The list that `pack` holds under `name`.
pub fn read(pack: Option<&[u8]>, name: &str) -> Result<Arc<AddressSet>, String> {
    let wanted = Quoted(name);
    let Some(pack) = pack else {
        return Err(format!(
            "{wanted} reaches a box in {NAME}, which was not delivered; {REMEDY}, or make that file \
             with `ringfence sets` and load it after ringfence.toml"
        ));
    };
    let damaged = || format!("{NAME} is damaged or cut short; {REMEDY}");
    let mut header = Cursor(pack.strip_prefix(MAGIC).ok_or_else(damaged)?);
    let [version, length, checksum] = header.numbers().ok_or_else(damaged)?;
    if version != VERSION as usize {
        return Err(format!(
            "{NAME} has format {version}, which this release cannot read; {REMEDY}"
        ));
    }
    let body = header.take(length).filter(|body| crc32fast::hash(body) as usize == checksum);
    let mut body = Cursor(body.ok_or_else(damaged)?);
    while !body.0.is_empty() {
        let [name_len, listed, ipv4, ipv6] = body.numbers().ok_or_else(damaged)?;
        let parts = [name_len, ipv4 * size_of::<[u32; 2]>(), ipv6 * size_of::<[u128; 2]>()];
        let [Some(its_name), Some(ipv4), Some(ipv6)] = parts.map(|len| body.take(len)) else {
            return Err(damaged());
        };
        if its_name == name.as_bytes() {
            let ipv4 = ranges(ipv4, u32::from_le_bytes)?.ok_or_else(damaged)?;
            let ipv6 = ranges(ipv6, u128::from_le_bytes)?.ok_or_else(damaged)?;
            return Ok(Arc::new(AddressSet { ipv4, ipv6, listed }));
        }
    }
    Err(format!(
        "{NAME} does not hold {wanted}, so it was made for another configuration; {REMEDY}"
    ))
}

/// The ranges in `bytes`, unless they are out of order or touch.
fn ranges<T: Copy + Ord + Into<u128>, const N: usize>(
    bytes: &[u8],
    address: fn([u8; N]) -> T,
) -> Result<Option<Vec<[T; 2]>>, String> {
    let pairs = bytes.as_chunks::<N>().0.as_chunks::<2>().0;
    let mut ranges = heap::with_capacity(pairs.len()).map_err(no_room)?;
    ranges.extend(pairs.iter().map(|pair| pair.map(address)));
    let apart =
        |[[_, end], [start, _]]: &[[T; 2]; 2]| (*end).into().saturating_add(1) < (*start).into();
    let is_sound =
        ranges.iter().all(|[first, last]| first <= last) && ranges.array_windows().all(apart);
    Ok(is_sound.then_some(ranges))
}

struct Cursor<'b>(&'b [u8]);

impl<'b> Cursor<'b> {
    fn take(&mut self, len: usize) -> Option<&'b [u8]> {
        self.0.split_off(..len)
    }

    fn numbers<const N: usize>(&mut self) -> Option<[usize; N]> {
        let words: [_; N] = self.take(N * size_of::<u32>())?.as_chunks().0.try_into().ok()?;
        Some(words.map(|word| u32::from_le_bytes(word) as usize))
    }
}
