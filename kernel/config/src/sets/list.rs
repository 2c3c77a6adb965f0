//! Reads a list of addresses as blocklists and routing tables are published.

use core::net::IpAddr;

use super::{AddressSet, Builder};
use crate::encoding;
use crate::error::{Error, Place};

/// The largest list that is read: the most prefixes, each with a long comment.
pub const MAX_LIST_BYTES: usize = 256 << 20;

impl AddressSet {
    /// Reads a file with an address or a prefix first on each line. Anything after it is ignored, as
    /// are blank lines and those that start with `#` or `;`.
    pub fn from_list(file: &[u8]) -> Result<Self, Error> {
        Self::from_list_with_doubt(file).map(|(set, _)| set)
    }

    /// Also gives the number of the first line whose ignored rest seems meant to add addresses.
    #[doc(hidden)]
    pub fn from_list_with_doubt(file: &[u8]) -> Result<(Self, Option<usize>), Error> {
        if file.len() > MAX_LIST_BYTES {
            let limit = MAX_LIST_BYTES >> 20;
            let advice = "check that it is the right file, or take its comments out";
            return Err(
                Place::File.error(format_args!("it is over the limit of {limit} MiB; {advice}"))
            );
        }
        let (mut builder, mut doubt) = (Builder::default(), None);
        for (number, line) in (1..).zip(encoding::decode(file)?.lines()) {
            // A spreadsheet puts quotes round a cell, and commas after it.
            let line = line.trim_start().trim_start_matches('"');
            if line.starts_with(['#', ';']) || line.chars().all(parts_cells) {
                continue;
            }
            let end = line.find(|c| c == '#' || parts_cells(c));
            let (first, rest) = line.split_at(end.unwrap_or(line.len()));
            // With nothing in the first cell, only the whole line shows what is wrong.
            let first = if first.is_empty() { line } else { first };
            builder.add(first).map_err(|cause| Place::Line(number).error(cause))?;
            doubt = doubt.or_else(|| goes_on(first, rest).then_some(number));
        }
        Ok((builder.finish(), doubt))
    }
}

fn parts_cells(character: char) -> bool {
    character.is_whitespace() || matches!(character, ';' | ',' | '"')
}

/// Whether `rest` starts with a length, a mask, the end of a range or a further prefix. An address
/// after a prefix is a route's next hop.
fn goes_on(first: &str, rest: &str) -> bool {
    let mut cells = rest.split(|c| c == '-' || parts_cells(c)).filter(|cell| !cell.is_empty());
    cells.next().is_some_and(|next| match next.split_once('/') {
        Some((address, _)) => address.is_empty() && !next.starts_with("//") || is_address(address),
        None => !first.contains('/') && is_address(next),
    })
}

fn is_address(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
}
