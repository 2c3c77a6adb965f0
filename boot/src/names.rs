//! The configuration's names, and the names that people give it by mistake.
//!
//! The scripts for syslinux, pxelinux and iPXE in images/src follow the same rules.

use arrayvec::ArrayString;
use core::fmt::Write;

/// The name of the configuration on every medium.
pub const FILE_NAME: &str = "ringfence.toml";
/// That name without its ending.
pub const STEM: &str = "ringfence";
/// The endings that editors and file managers leave in place of `.toml`.
pub const WRONG_ENDINGS: [&str; 3] = [".toml.txt", ".toml.toml", ".txt"];
/// The ending of the file that holds a configuration's sets.
pub const SETS_ENDING: &str = ".sets";
/// How many folders deep a disk is searched for look-alikes.
pub const SEARCH_DEPTH: usize = 3;

/// A file's name, with or without its ending.
pub type Name = ArrayString<48>;

/// The stem of the file for the box that boots from the port `mac`, and three ways to misspell it.
pub fn own_stems(mac: [u8; 6]) -> [Name; 4] {
    [("-", false), ("-", true), (":", false), ("", false)].map(|(separator, capitals)| {
        let mut stem = Name::new();
        // A name has room for all of this.
        let _ = write!(stem, "{STEM}-{:02x}", mac[0]);
        for byte in &mac[1..] {
            let _ = write!(stem, "{separator}{byte:02x}");
        }
        if capitals {
            stem[STEM.len()..].make_ascii_uppercase();
        }
        stem
    })
}

/// The path of the sets that go with the configuration at `path`, in two parts.
pub fn sets_of(path: &str) -> [&str; 2] {
    let stem = path.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case("toml"));
    [stem.map_or(path, |(stem, _)| stem), SETS_ENDING]
}

/// Whether a file of this name seems meant as a configuration.
pub fn is_lookalike(name: &str) -> bool {
    // macOS keeps a file's attributes beside it, under its name with this prefix.
    if name.starts_with("._") {
        return false;
    }
    let (stem, ending) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_text = |ending: &str| {
        ["", "txt", "rtf", "tml", "cfg", "conf", "ini"]
            .iter()
            .any(|text| text.eq_ignore_ascii_case(ending))
    };
    // A name that is cut to 8.3 characters ends in `.TOM`.
    contains(name, "toml")
        || ending.eq_ignore_ascii_case("tom")
        || contains(stem, STEM) && is_text(ending)
}

/// Whether a folder is searched for look-alikes. A deleted file waits in a hidden folder or in
/// `$RECYCLE.BIN`, and `loader` holds boot entries that bear our name.
pub fn is_searched(folder: &str) -> bool {
    !folder.starts_with(['.', '$']) && !folder.eq_ignore_ascii_case("loader")
}

/// Whether two paths from the root of a FAT volume name the same file.
pub fn is_same_path(first: &str, second: &str) -> bool {
    fn plain(path: &str) -> impl Iterator<Item = char> {
        let parts = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
        parts.flat_map(|part| part.chars().chain(['/'])).map(|letter| letter.to_ascii_lowercase())
    }
    plain(first).eq(plain(second))
}

/// Whether `text` holds `phrase`, in either case.
pub fn contains(text: &str, phrase: &str) -> bool {
    text.as_bytes().windows(phrase.len()).any(|place| place.eq_ignore_ascii_case(phrase.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_people_save_by_mistake_looks_alike_and_a_boot_disks_own_files_do_not() {
        let mistakes = "ringfence.toml.txt|box.toml|RINGFE~1.TOM|ringfence (1).toml|Ringfence.txt|\
                        ringfence|ringfence.conf|ringfence.toml~|ringfence-aa-bb-cc-dd-ee-ff.txt";
        for name in mistakes.split('|') {
            assert!(is_lookalike(name), "{name}");
        }
        let others = "ringfence.efi|ringfence.ipxe|ringfence.lua|ringfence.img|._ringfence.toml|\
                      README.txt|grub.cfg|initrd|ldlinux.sys|ringfence.sets";
        for name in others.split('|') {
            assert!(!is_lookalike(name), "{name}");
        }
    }

    #[test]
    fn sets_are_named_after_their_configuration() {
        let sets =
            ["ringfence.toml", r"\a.b\EDGE.TOML", "rules"].map(|path| sets_of(path).concat());
        assert_eq!(sets, ["ringfence.sets", r"\a.b\EDGE.sets", "rules.sets"]);
    }

    #[test]
    fn paths_are_compared_as_fat_does() {
        assert!(is_same_path("/EFI/Box.toml", r"efi\box.TOML"));
        assert!(!is_same_path("/EFI/ringfence.toml", "ringfence.toml"));
    }
}
