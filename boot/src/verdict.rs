//! Records how the search for the configuration ended.
//!
//! There are four endings: the file was read; there is none; it could not be read or looked for;
//! or something like it is there. Only the second lets the defaults stand in.

use crate::BootInfo;
#[cfg(any(feature = "entry", test))]
use crate::message;
#[cfg(any(feature = "entry", test))]
use core::fmt::{Arguments, Display};

/// Starts the note that names a look-alike.
const LOOKALIKE: &str = "not read, for its name or place: ";

/// GRUB goes on to boot after an `initrd` command has failed, and leaves no sign of it.
#[cfg(any(feature = "entry", test))]
pub const NO_INITRD: &str = "the loader passed no initrd, or an empty one, as GRUB does when it cannot \
                             read the file; put `initrd /ringfence.toml` after `linux`, and check that name";

impl BootInfo {
    /// A file that seems meant as the configuration, but that has the wrong name or place.
    pub fn lookalike(&self) -> Option<&str> {
        self.notes.iter().find_map(|note| note.strip_prefix(LOOKALIKE))
    }
}

#[cfg(any(feature = "entry", test))]
impl BootInfo {
    pub(crate) fn note(&mut self, text: Arguments) {
        // There is room for every source of a configuration, and for one look-alike.
        let _ = self.notes.try_push(message(text));
    }

    /// The first one is kept.
    pub(crate) fn note_lookalike(&mut self, name: impl Display) {
        if self.lookalike().is_none() {
            self.note(format_args!("{LOOKALIKE}{name}"));
        }
    }

    /// The first cause is kept.
    pub(crate) fn refuse(&mut self, cause: Arguments) {
        self.unreadable.get_or_insert_with(|| message(cause));
    }

    /// Refuses, unless the command line says that there is no file to look for.
    pub(crate) fn could_not_look(&mut self, cause: Arguments) {
        if !crate::command_line::wants_no_file(&self.command_line) {
            self.refuse(format_args!(
                "{cause}; to run without a file, add `noinitrd` to the command line"
            ));
        }
    }

    /// For when iPXE has brought no file. With no word for us either, DHCP or a menu named the image
    /// in place of its script, and the image is not told which folder it came from.
    pub(crate) fn judge_ipxe(&mut self) {
        if !self.command_line.contains('=') && self.lookalike().is_none() {
            self.could_not_look(format_args!(
                "iPXE started the image with no initrd and no settings, so ringfence.toml was not \
                 looked for beside it; have iPXE start the ringfence.ipxe of `ringfence pxe`"
            ));
        }
    }

    pub(crate) fn set_command_line(&mut self, mut text: impl Iterator<Item = char>) {
        if text.try_for_each(|character| self.command_line.try_push(character)).is_err() {
            self.refuse(format_args!(
                "the command line is longer than {} bytes; move settings to ringfence.toml",
                crate::COMMAND_LINE_LIMIT
            ));
        }
    }
}
