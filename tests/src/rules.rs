//! Rules that take much memory.

use std::fmt::Write;

/// The text of `count` drop rules that each name many fields, with values that no other has. None
/// matches the frames of [`crate::frames`]. The most that a box takes just fit in a file.
pub fn wide(count: usize) -> String {
    let mut text = String::new();
    for index in 0..count {
        let ([high, low], port) = ((index as u16).to_be_bytes(), 1 + 15 * index);
        let (mac, last) = (format!("{high:02x}:{low:02x}"), port + 20);
        writeln!(
            text,
            "[[rule]]\naction='drop'\nname='r{index}'\nvlan={index}\nprotocol=6\n\
             source='1:{index:x}::/48'\ndestination='2:{index:x}::/48'\n\
             source_mac='02:00:00:{mac}:01'\ndestination_mac='02:00:00:{mac}:02'\n\
             source_port='{port}-{last}'\ndestination_port='{port}-{last}'"
        )
        .unwrap();
    }
    text
}
