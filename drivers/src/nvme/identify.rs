//! What a drive says of itself (Linux `struct nvme_id_ctrl` and `struct nvme_id_ns`).

use super::PAGE;
use alloc::string::String;
use core::time::Duration;

/// What Identify fills.
pub(super) type Answer = [u8; PAGE];

fn number_at<const N: usize>(answer: &Answer, at: usize) -> u64 {
    let mut bytes = [0; 8];
    bytes[..N].copy_from_slice(&answer[at..at + N]);
    u64::from_le_bytes(bytes)
}

/// A controller.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// Its model and serial number, in printable ASCII.
    pub name: String,
    /// The most bytes in one command: two pages or more.
    pub largest_transfer: usize,
    /// Whether a completed write may still be lost until it is flushed.
    pub has_cache: bool,
    pub(super) highest_namespace: u32,
    pub(super) shutdown_time: Duration,
}

impl Identity {
    pub(super) fn read(answer: &Answer) -> Self {
        let text = |field: &[u8]| {
            let printable = |&byte: &u8| if byte.is_ascii_graphic() { byte as char } else { ' ' };
            String::from(field.iter().map(printable).collect::<String>().trim())
        };
        let (shortest, longest) = (Duration::from_secs(5), Duration::from_secs(60));
        Self {
            name: alloc::format!("{}, serial {}", text(&answer[24..64]), text(&answer[4..24])),
            largest_transfer: match answer[77] {
                order @ 1..16 => PAGE << order,
                _ => usize::MAX,
            },
            has_cache: answer[525] & 1 != 0,
            highest_namespace: number_at::<4>(answer, 516) as u32,
            // RTD3E, within the bounds of Linux `nvme_init_identify`.
            shutdown_time: Duration::from_micros(number_at::<4>(answer, 88))
                .clamp(shortest, longest),
        }
    }
}

/// A range of blocks that the driver can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Namespace {
    /// Its number.
    pub id: u32,
    /// The bytes of a block, from 512 to 4,096.
    pub block: usize,
    /// Those of all blocks.
    pub bytes: u64,
}

impl Namespace {
    /// For a drive that is played in memory.
    #[cfg(feature = "unchecked")]
    pub fn new(id: u32, block: usize, bytes: u64) -> Self {
        Self { id, block, bytes }
    }

    /// `None` if it is not in use, and an error if it has blocks of another kind.
    pub(super) fn read(id: u32, answer: &Answer) -> Option<Result<Self, &'static str>> {
        let (blocks, last_format, choice) = (number_at::<8>(answer, 0), answer[25], answer[26]);
        // Drives with up to 16 formats may have anything in the upper bits.
        let format = choice & 0xf | if last_format > 15 { (choice & 0x60) >> 1 } else { 0 };
        let at = 128 + 4 * usize::from(format);
        let (metadata, order) = (number_at::<2>(answer, at), answer[at + 2]);
        (blocks > 0).then(|| {
            if metadata != 0 || !(9..=12).contains(&order) {
                return Err(
                    "its blocks have metadata, or are not of 512 to 4,096 bytes; choose another \
                     format with `nvme format` under Linux",
                );
            }
            Ok(Self { id, block: 1 << order, bytes: blocks.saturating_mul(1 << order) })
        })
    }
}
