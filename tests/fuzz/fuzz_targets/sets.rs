//! The reader of lists, and that of the pack into which they are compiled.

#![no_main]

use ringfence_config::{AddressSet, pack};

/// What comes before a pack's length and checksum.
const PREAMBLE_LEN: usize = 20;

/// Writing a set out, either way, and reading it again gives the same addresses.
fn assert_round_trips(set: &AddressSet) {
    let text: String = set.prefixes().map(|prefix| format!("{prefix}\n")).collect();
    assert!(AddressSet::from_list(text.as_bytes()).unwrap().spans().eq(set.spans()));
    let delivered = [b"ring = 64\0", &pack::write([("", set)]).unwrap()[..]].concat();
    assert_eq!(*pack::read(pack::split(&delivered).1, "").unwrap(), *set);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(set) = AddressSet::from_list(bytes) {
        assert_round_trips(&set);
    }
    // The checksum stops nearly every mutation, so each input is also tried behind a right one.
    let header = [bytes.len() as u32, crc32fast::hash(bytes)].map(u32::to_le_bytes);
    let sealed = [&pack::write([]).unwrap()[..PREAMBLE_LEN], header.as_flattened(), bytes].concat();
    for delivered in [bytes, &sealed] {
        if let Ok(set) = pack::read(pack::split(delivered).1, "") {
            assert_round_trips(&set);
        }
    }
});
