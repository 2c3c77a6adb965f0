//! Reads a list of addresses as blocklists and routing tables are published.

use super::{AddressSet, Builder};
use crate::encoding;
use crate::error::{Error, Place};

/// The largest list that is read: the most prefixes, each with a long comment.
pub const MAX_LIST_BYTES: usize = 256 << 20;

impl AddressSet {
    /// Reads a file with an address or a prefix first on each line. Anything after it is ignored, as
    /// are blank lines and those that start with `#` or `;`.
    pub fn from_list(file: &[u8]) -> Result<Self, Error> {
        if file.len() > MAX_LIST_BYTES {
            let limit = MAX_LIST_BYTES >> 20;
            let advice = "check that it is the right file, or take its comments out";
            return Err(
                Place::File.error(format_args!("it is over the limit of {limit} MiB; {advice}"))
            );
        }
        let mut builder = Builder::default();
        for (number, line) in (1..).zip(encoding::decode(file)?.lines()) {
            // A spreadsheet puts quotes round a cell, and commas after it.
            let line = line.trim_start().trim_start_matches('"');
            if !line.is_empty() && !line.starts_with(['#', ';']) {
                let end = line.find(|c: char| c.is_whitespace() || "#;,\"".contains(c));
                let first = &line[..end.unwrap_or(line.len())];
                builder.add(first).map_err(|cause| Place::Line(number).error(cause))?;
            }
        }
        Ok(builder.finish())
    }
}
