//! EFI load options, which may be UTF-16, ASCII, a whole boot entry, or a vendor's private bytes.

use super::device_path;
use crate::{BootInfo, command_line};

fn is_text(byte: u8) -> bool {
    byte.is_ascii_graphic() || byte.is_ascii_whitespace()
}

/// Sets the command line from `options`.
pub fn read(options: &[u8], info: &mut BootInfo) {
    let options = optional_data(options).unwrap_or(options);
    let options = options.strip_prefix(b"\xff\xfe").unwrap_or(options);
    let narrow = options.split(|&byte| byte == 0).next().unwrap_or_default();
    match *options {
        [first, 0, ..] if is_text(first) => {
            let units = options.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair));
            let text = char::decode_utf16(units.take_while(|&unit| unit != 0));
            info.set_command_line(text.map(|read| read.unwrap_or(char::REPLACEMENT_CHARACTER)));
        }
        // What efibootmgr stores without --unicode.
        _ if narrow.iter().all(|&byte| is_text(byte))
            && str::from_utf8(narrow).is_ok_and(is_for_us) =>
        {
            info.set_command_line(narrow.iter().map(|&byte| char::from(byte)));
        }
        _ if mentions_initrd(options) => info.refuse(format_args!(
            "the load options name an initrd, but are not text; store them as UTF-16, as \
             `efibootmgr --unicode` does"
        )),
        [] | [0, ..] => {}
        _ => info.note(format_args!("load options: not text, so left to the firmware")),
    }
    drop_image_name(info);
    command_line::read_reports(info);
}

/// The options proper, if `options` is a whole `EFI_LOAD_OPTION`, as some of Dell's firmware passes
/// (Linux's drivers/firmware/efi/libstub/efi-stub-helper.c). That is 32 bits of attributes, the
/// length of the device paths, a description, those paths, and then the options.
fn optional_data(options: &[u8]) -> Option<&[u8]> {
    let [_, _, 0, 0, low, high, ref rest @ ..] = *options else { return None };
    let description = rest.as_chunks().0.iter().position(|unit| unit == &[0, 0])?;
    let paths_len = u16::from_le_bytes([low, high]).into();
    let (paths, data) = rest[2 * (description + 1)..].split_at_checked(paths_len)?;
    device_path::whole(paths).map(|_| data)
}

/// Whether `text` could be neither a vendor's tag nor the image's name.
fn is_for_us(text: &str) -> bool {
    text.contains('=') || text.split_whitespace().any(command_line::is_about_the_file)
}

fn mentions_initrd(options: &[u8]) -> bool {
    let phrases: [&[u8]; 2] = [b"initrd=", b"i\0n\0i\0t\0r\0d\0="];
    phrases.iter().any(|phrase| options.windows(phrase.len()).any(|place| place == *phrase))
}

/// The EFI shell and iPXE put the image's own name first.
fn drop_image_name(info: &mut BootInfo) {
    let line = info.command_line;
    let (first, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((&line, ""));
    if !is_for_us(first) {
        info.command_line.clear();
        info.command_line.push_str(rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command_line(options: &[u8]) -> String {
        let mut info = BootInfo::default();
        read(options, &mut info);
        info.command_line.to_string()
    }

    fn wide(text: &str) -> Vec<u8> {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn text_is_read_in_either_width_without_the_image_name() {
        assert_eq!(command_line(&wide("ring=64 batch=8\0junk")), "ring=64 batch=8");
        assert_eq!(command_line(&wide(r"fs0:\ringfence.efi ring=64")), "ring=64");
        assert_eq!(command_line(&wide("ringfence.efi\0")), "");
        assert_eq!(command_line(b"ring=64 batch=8"), "ring=64 batch=8");
    }

    #[test]
    fn a_vendors_private_bytes_are_no_command_line() {
        for options in [&b"\x4e\xac\x08\x81\x11\x9f=\x4d"[..], b"\0\0BO", b"WINDOWS\0\x01=", b"x"] {
            assert_eq!(command_line(options), "");
        }
    }

    #[test]
    fn a_first_word_about_the_file_is_not_taken_for_the_image_name() {
        assert_eq!(command_line(&wide("noinitrd ring=64")), "noinitrd ring=64");
        assert_eq!(command_line(b"box.toml"), "box.toml");
    }

    #[test]
    fn a_whole_boot_entry_is_unpacked() {
        let paths = [&[4, 4, 16, 0][..], &wide("\\a.ef\0"), &[0x7f, 0xff, 4, 0]].concat();
        for attributes in [0, 1] {
            let entry = [&[attributes, 0, 0, 0, 20, 0][..], &wide("Ringfence\0"), &paths].concat();
            assert_eq!(command_line(&entry), "");
            for options in [wide("initrd=a ring=64"), b"initrd=a ring=64".into()] {
                assert_eq!(command_line(&[&entry[..], &options].concat()), "initrd=a ring=64");
            }
        }
    }

    #[test]
    fn an_initrd_that_is_named_among_private_bytes_is_not_passed_over() {
        assert_eq!(command_line(&wide("\u{feff}initrd=a")), "initrd=a");
        for options in [wide("\u{1}initrd=a"), wide("\0initrd=a"), b"\x81initrd=a".into()] {
            let mut info = BootInfo::default();
            read(&options, &mut info);
            assert!(info.unreadable.unwrap().contains("not text"));
        }
    }
}
