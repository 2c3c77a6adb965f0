//! From a command's PRP entries to the pieces of its data.

use std::time::Duration;

use crate::Dma;
use crate::command::status::{INVALID_FIELD, INVALID_PRP_OFFSET, TRANSFER_ERROR};
use crate::command::{Command, Job};
use crate::dma::Owned;
use crate::rules::{Referee, Rule};

/// The specification asks for 8, but some drives need this.
const LIST_ALIGNMENT: u64 = 512;

/// Fills in the pieces of `len` bytes and the lists that name them. Returns how long lists held it up.
pub(crate) fn walk(
    command: &Command,
    (len, page): (u64, u64),
    job: &mut Job,
    referee: &mut Referee,
    dma: &mut dyn Dma,
) -> Result<Duration, u16> {
    let aligned = |referee: &mut Referee, address: u64, to: u64, what: &str| {
        referee.check_width(address);
        if address.is_multiple_of(to) {
            return Ok(address);
        }
        referee.flag(Rule::Prp, format!("{what} {address:#x} is not aligned to {to} bytes"));
        Err(INVALID_PRP_OFFSET)
    };
    let (first, mut next) = (aligned(referee, command.qword(6), 4, "PRP1")?, command.qword(8));
    let head = len.min(page - first % page);
    job.pieces.push((first, head as usize));
    let (mut left, mut delay, mut alignment) = (len - head, Duration::ZERO, LIST_ALIGNMENT);
    if left == 0 {
        referee.require(next == 0, Rule::Reserved, INVALID_FIELD, "PRP2 is set but not needed")?;
    } else if left <= page {
        job.pieces.push((aligned(referee, next, page, "PRP2")?, left as usize));
        left = 0;
    }
    while left > 0 {
        let list = aligned(referee, next, alignment, "the PRP list")?;
        let (needed, room) = (left.div_ceil(page), (page - list % page) / 8);
        if needed == room {
            // Some drives follow that word as a link (Linux's NVME_QUIRK_DMAPOOL_ALIGN_512).
            referee.flag(Rule::Prp, format!("the PRP list at {list:#x} ends with its page"));
        }
        let mut bytes = vec![0; 8 * needed.min(room) as usize];
        delay += dma.delay(list, bytes.len());
        if !dma.read(list, &mut bytes) {
            return Err(TRANSFER_ERROR);
        }
        let mut entries = bytes.as_chunks().0.iter().map(|entry| u64::from_le_bytes(*entry));
        if needed > room {
            (next, alignment) = (entries.next_back().expect("a list has room for 64"), page);
        }
        for entry in entries {
            let len = left.min(page);
            job.pieces.push((aligned(referee, entry, page, "the PRP entry")?, len as usize));
            left -= len;
        }
        job.owned.push(Owned(list, bytes));
    }
    Ok(delay)
}
