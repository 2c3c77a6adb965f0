//! Says when the text of a file may not be what its author saw.

use alloc::format;
use alloc::string::String;

use crate::encoding;

const REMEDY: &str = "save it as UTF-8";

/// A line for the operator if [`load`](crate::load) guesses the encoding of `file` or replaces any of it.
pub fn decoding_warning(file: &[u8]) -> Option<String> {
    let text = encoding::decode(file).ok()?;
    // The decoder refuses a zero byte inside the text, so one that it accepted is part of a wide character.
    let length = file.iter().rposition(|byte| !matches!(byte, 0 | 0x1a)).map_or(0, |last| last + 1);
    let is_marked = matches!(file, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 0, 0xfe, 0xff, ..]);
    if is_marked || file[..length].contains(&0) {
        return match text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)) {
            Some(index) => {
                Some(format!("line {}: a damaged character was replaced; type it again", index + 1))
            }
            None if is_marked => None,
            None => Some(format!(
                "the file has no byte order mark, and was taken for UTF-16 or UTF-32; {REMEDY}"
            )),
        };
    }
    let sound = str::from_utf8(file).err()?.valid_up_to();
    // Through the decoder again, since it knows every kind of line end.
    let line = encoding::decode(&file[..=sound]).ok()?.lines().count();
    Some(format!("line {line}: this is not UTF-8, and was taken for Windows-1252; {REMEDY}"))
}
