//! The words of a command line that say where the configuration is, or what became of it.
//!
//! Under syslinux, pxelinux and iPXE a script of ours looks for the file, and reports here:
//!
//! | Word | Means |
//! |---|---|
//! | `unreadable=NAME` | NAME could not be read, though it may be there |
//! | `lookalike=NAME` | The file is missing, and NAME is there |
//! | `lookalike:NAME` | The file is the initrd, and NAME is there too |
//!
//! The first two have the form of a setting so that an image of release 0.1, which knows none of
//! them, refuses them as unknown. It ignores the third.

use crate::{BootInfo, names};

/// Linux's word for "use no initrd".
const NO_FILE: &str = "noinitrd";

/// The file that the last `initrd=` names.
pub fn initrd_name(line: &str) -> Option<&str> {
    line.split_whitespace().filter_map(named_initrd).next_back()
}

/// Sets are found by their configuration's name, so a word that names them is passed over.
fn named_initrd(word: &str) -> Option<&str> {
    word.strip_prefix("initrd=").filter(|name| !name.ends_with(names::SETS_ENDING))
}

pub fn wants_no_file(line: &str) -> bool {
    line.split_whitespace().any(|word| word == NO_FILE)
}

/// Whether a word without `=` says something about the configuration.
pub fn is_about_the_file(word: &str) -> bool {
    word == NO_FILE || is_file_name(word)
}

/// People write `ringfence.efi box.toml`, and mean `initrd=box.toml`.
fn is_file_name(word: &str) -> bool {
    !word.contains('=') && names::contains(word, ".toml")
}

/// Takes in what the loader's script reported, and notes files that are named but not read.
pub fn read_reports(info: &mut BootInfo) {
    let line = info.command_line;
    for word in line.split_whitespace() {
        let reported =
            word.strip_prefix("lookalike").and_then(|rest| rest.strip_prefix(['=', ':']));
        let earlier = named_initrd(word).filter(|&name| Some(name) != initrd_name(&line));
        if let Some(name) = word.strip_prefix("unreadable=") {
            info.refuse(format_args!(
                "{name}: the loader cannot read it; check the disk or the server"
            ));
        } else if let Some(name) = reported.or(earlier).or(is_file_name(word).then_some(word)) {
            info.note_lookalike(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> BootInfo {
        let mut info = BootInfo::default();
        info.set_command_line(line.chars());
        read_reports(&mut info);
        info
    }

    #[test]
    fn the_last_initrd_is_the_configuration() {
        assert_eq!(initrd_name("initrd=a ring=64 initrd=b.toml"), Some("b.toml"));
        assert_eq!(initrd_name("initrd=a.toml initrd=a.sets"), Some("a.toml"));
        assert_eq!(initrd_name("ring=64"), None);
    }

    #[test]
    fn a_file_that_is_named_but_not_read_is_a_lookalike() {
        for line in
            ["lookalike=a.toml", "lookalike:a.toml", "quiet a.toml", "initrd=a.toml initrd=b"]
        {
            assert_eq!(read(line).lookalike(), Some("a.toml"), "{line}");
        }
        for line in ["initrd=a.toml initrd=a.sets", "BOOT_IMAGE=/ringfence.efi quiet", "ringfence"]
        {
            assert_eq!(read(line).lookalike(), None, "{line}");
        }
    }

    #[test]
    fn noinitrd_does_not_excuse_a_file_that_could_not_be_read() {
        assert!(read("noinitrd unreadable=a.toml").unreadable.unwrap().starts_with("a.toml: "));
    }
}
