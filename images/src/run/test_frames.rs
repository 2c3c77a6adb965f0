//! The frames that `ringfence run` sends when it is given no others.

use ringfence_config::Config;
use ringfence_lab::LONGEST_FRAME;

const TEST_HEADER: usize = 14;

/// A `buffer` under 1,024 bytes is also the card's limit on a frame, with its checksum and a VLAN tag.
pub fn longest_test_frame(config: &Config) -> usize {
    const CHECKSUM_AND_TAG: usize = 8;
    if config.buffer < 1024 { config.buffer - CHECKSUM_AND_TAG } else { LONGEST_FRAME }
}

/// A frame for `port` whose length and contents follow from `number`, which it carries.
pub fn test_frame(port: u8, number: u64, longest: usize) -> Vec<u8> {
    const LENGTHS: [usize; 12] = [60, 60, 590, 60, 60, 590, 60, 1514, 590, 60, 60, 590];
    // Local addresses, and IEEE 802's EtherType for experiments.
    let header: [u8; TEST_HEADER] = [2, 0, 0, 0, 0, 2 - port, 2, 0, 0, 0, 0, 1 + port, 0x88, 0xb5];
    let length = LENGTHS[(number % LENGTHS.len() as u64) as usize].min(longest);
    header.into_iter().chain(number.to_be_bytes().into_iter().cycle()).take(length).collect()
}

pub fn is_test_frame(port: u8, frame: &[u8], longest: usize) -> bool {
    let number = frame.get(TEST_HEADER..).and_then(<[u8]>::first_chunk);
    number.is_some_and(|number| frame == test_frame(port, u64::from_be_bytes(*number), longest))
}
