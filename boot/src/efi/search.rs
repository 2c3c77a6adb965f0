//! The rules of the search under UEFI. Only absence lets it go on: any other failure ends it, so
//! that a box never runs on defaults because a read went wrong.

use super::netboot;
use crate::names::{self, Name, STEM, WRONG_ENDINGS};
use crate::{BootInfo, FILE_LIMIT};
use arrayvec::ArrayString;
use core::fmt::{self, Display, Write};
use uefi_raw::Status;
use uefi_raw::protocol::network::http::HttpStatusCode;

#[cfg(feature = "entry")]
pub const NO_IPV6: &str =
    "ringfence.toml cannot be fetched over IPv6; boot over IPv4, or pass it as an initrd";

/// Why a file was not read.
#[cfg_attr(not(feature = "entry"), expect(dead_code))]
pub enum Failure {
    Absent,
    Oversized,
    NoMemory,
    LongName,
    Firmware(Status),
    /// What a TFTP server said.
    Server([u8; 127]),
    Http(HttpStatusCode),
    /// An HTTP reply that does not say where it ends, and so might be cut short unseen.
    Unframed,
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        match status {
            Status::NOT_FOUND => Self::Absent,
            Status::BUFFER_TOO_SMALL => Self::Oversized,
            other => Self::Firmware(other),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("not found"),
            Self::Oversized => {
                write!(f, "larger than the limit of {} MiB; shorten it", FILE_LIMIT >> 20)
            }
            Self::NoMemory => f.write_str("there is no memory to read it into; add memory"),
            Self::LongName => f.write_str("the name is too long; use a shorter folder"),
            Self::Firmware(status) => {
                write!(f, "the firmware cannot read it ({status:?}); check the disk or the server")
            }
            Self::Server(words) => {
                write!(f, "the server refuses it: {}", netboot::text(words).escape_debug())
            }
            Self::Http(code) => {
                write!(
                    f,
                    "the server answers {code:?}; it must send the file, or 404 if it has none"
                )
            }
            Self::Unframed => {
                f.write_str("the server does not say how long it is; have it send Content-Length")
            }
        }
    }
}

/// Reads the file of some name into a buffer, and returns its length.
pub trait Fetch: FnMut(&str, &mut [u8]) -> Result<usize, Failure> {}

impl<F: FnMut(&str, &mut [u8]) -> Result<usize, Failure>> Fetch for F {}

/// Where files are read to.
pub trait Buffer {
    fn bytes(&mut self) -> &mut [u8];

    /// Changes the length, and keeps the bytes that fit. On failure nothing changes.
    fn resize(&mut self, len: usize) -> Result<(), Failure>;
}

pub struct Search<'a> {
    pub info: &'a mut BootInfo,
    pub buffer: &'a mut dyn Buffer,
    /// Takes the files that are fetched only to see whether they are there.
    pub scratch: &'a mut [u8],
}

impl Search<'_> {
    /// Reads the configuration `name`, and behind it any sets that lie beside it. Returns whether
    /// that has ended the search, with the file or with an error.
    pub fn read(&mut self, folder: impl Display, name: &str, mut fetch: impl Fetch) -> bool {
        let ended = self.read_alone(&folder, name, &mut fetch);
        // Only the configuration knows whether it needs them, so a failure is left for it to judge.
        if self.info.configuration.is_some()
            && let Err(failure) = self.append_sets(&folder, name, fetch)
        {
            let [stem, ending] = names::sets_of(name);
            self.info.note(format_args!("{folder}{stem}{ending}: {failure}"));
        }
        ended
    }

    /// Like [`read`](Self::read), for a source that has one file only.
    pub fn read_alone(&mut self, folder: impl Display, name: &str, fetch: impl Fetch) -> bool {
        match self.append(&folder, name, fetch) {
            Ok(()) => {}
            Err(absent @ Failure::Absent) => {
                self.info.note(format_args!("{folder}{name}: {absent}"));
                return false;
            }
            Err(failure) => self.info.refuse(format_args!("{folder}{name}: {failure}")),
        }
        true
    }

    /// Reads the sets of the absent configuration `name`, since they show that the box was meant to
    /// filter. Returns whether that has ended the search.
    pub fn read_stray_sets(&mut self, folder: impl Display, name: &str, fetch: impl Fetch) -> bool {
        if let Err(failure) = self.append_sets(&folder, name, fetch) {
            let [stem, ending] = names::sets_of(name);
            self.info.refuse(format_args!("{folder}{stem}{ending}: {failure}"));
            return true;
        }
        self.info.configuration.is_some()
    }

    /// Their absence is no failure.
    fn append_sets(
        &mut self,
        folder: impl Display,
        configuration: &str,
        fetch: impl Fetch,
    ) -> Result<(), Failure> {
        let [stem, ending] = names::sets_of(configuration);
        let mut name = ArrayString::<{ crate::MESSAGE_LIMIT }>::new();
        write!(name, "{stem}{ending}").map_err(|_| Failure::LongName)?;
        match self.append(folder, &name, fetch) {
            Err(Failure::Absent) => Ok(()),
            read => read,
        }
    }

    /// Reads a file to behind what has been read. Not every source tells a file's length, so one
    /// that fills the buffer is read again into a larger one.
    fn append(
        &mut self,
        folder: impl Display,
        name: &str,
        mut fetch: impl Fetch,
    ) -> Result<(), Failure> {
        const GROWTH: usize = 4;
        let held =
            self.info.configuration.as_ref().map_or(0, |held| held.end - held.start) as usize;
        let read = loop {
            let room = self.buffer.bytes().len();
            match fetch(name, &mut self.buffer.bytes()[held..]) {
                Ok(len) if held + len < room => break Ok(len),
                Ok(_) | Err(Failure::Oversized) if room > FILE_LIMIT => {
                    break Err(Failure::Oversized);
                }
                Ok(_) | Err(Failure::Oversized) => {}
                Err(failure) => break Err(failure),
            }
            if let Err(failure) = self.buffer.resize((GROWTH * room).min(FILE_LIMIT + 1)) {
                break Err(failure);
            }
        };
        // The buffer may have moved, whatever became of this file.
        if read.is_ok() || self.info.configuration.is_some() {
            let start = self.buffer.bytes().as_ptr().expose_provenance() as u64;
            let len = held + read.as_ref().unwrap_or(&0);
            self.info.configuration = Some(start..start + len as u64);
        }
        read.map(|len| self.info.note(format_args!("{folder}{name}: {len} bytes")))
    }

    /// Looks in a server's `folder` for the file of the port `mac`, and then for the fleet's. A
    /// server lists nothing, so the likely mistakes are asked for by name.
    pub fn on_server(&mut self, folder: impl Display, mac: [u8; 6], mut fetch: impl Fetch) {
        let own = names::own_stems(mac);
        for stems in [&own.each_ref().map(Name::as_str)[..], &[STEM, "Ringfence"]] {
            let ended = self.read(&folder, &join(stems[0], ".toml"), &mut fetch);
            if self.info.unreadable.is_some() {
                return;
            }
            // A server that ignores case would give the file itself for another spelling.
            let spellings = stems[1..].iter().filter(|_| !ended).map(|stem| join(stem, ".toml"));
            for other in
                WRONG_ENDINGS.map(|ending| join(stems[0], ending)).into_iter().chain(spellings)
            {
                match fetch(&other, self.scratch) {
                    Ok(_) | Err(Failure::Oversized) => {
                        return self.info.note_lookalike(format_args!("{folder}{other}"));
                    }
                    Err(Failure::Absent) => {}
                    // The file itself is in hand.
                    Err(_) if ended => return,
                    // Servers on Windows call a name with colons illegal.
                    Err(Failure::Server(_) | Failure::Http(_)) if other.contains(':') => {}
                    Err(failure) => {
                        return self.info.refuse(format_args!("{folder}{other}: {failure}"));
                    }
                }
            }
            if ended {
                return;
            }
        }
        for stem in [own[0].as_str(), STEM] {
            if self.read_stray_sets(&folder, &join(stem, ".toml"), &mut fetch) {
                return;
            }
        }
    }
}

fn join(stem: &str, ending: &str) -> Name {
    let mut name = Name::new();
    // There is room for the longest stem and ending.
    let _ = write!(name, "{stem}{ending}");
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: &str = "ringfence-aa-bb-cc-0d-ee-ff.toml";
    const COMMON: &str = "ringfence.toml";

    impl Buffer for Vec<u8> {
        fn bytes(&mut self) -> &mut [u8] {
            self
        }

        fn resize(&mut self, len: usize) -> Result<(), Failure> {
            self.resize(len, 0);
            Ok(())
        }
    }

    /// Searches a server whose `files` hold their own names, and which fails to read `broken`.
    /// Returns the file that was taken, the look-alike, and whether the box must refuse.
    fn search(files: &[&str], broken: &str) -> (Option<String>, Option<String>, bool) {
        let (mut info, mut buffer) = (BootInfo::default(), vec![0; 4]);
        let mut search = Search { info: &mut info, buffer: &mut buffer, scratch: &mut [0; 64] };
        search.on_server("", [0xaa, 0xbb, 0xcc, 0x0d, 0xee, 0xff], |name, into| {
            if name == broken {
                return Err(Failure::Firmware(Status::TIMEOUT));
            }
            if !files.contains(&name) {
                return Err(Failure::Absent);
            }
            into.get_mut(..name.len()).ok_or(Failure::Oversized)?.copy_from_slice(name.as_bytes());
            Ok(name.len())
        });
        assert!(info.configuration.iter().all(|file| file.start == buffer.as_ptr().addr() as u64));
        let len = info.configuration.clone().map(Iterator::count);
        let file = len.map(|len| String::from_utf8_lossy(&buffer[..len]).into());
        (file, info.lookalike().map(Into::into), info.unreadable.is_some())
    }

    #[test]
    fn the_machines_own_file_comes_first() {
        assert_eq!(search(&[COMMON, OWN], ""), (Some(OWN.into()), None, false));
        assert_eq!(search(&[COMMON], ""), (Some(COMMON.into()), None, false));
        assert_eq!(search(&[], ""), (None, None, false));
    }

    #[test]
    fn a_files_own_sets_follow_it() {
        let own_sets = "ringfence-aa-bb-cc-0d-ee-ff.sets";
        let files = [COMMON, "ringfence.sets", OWN, own_sets];
        assert_eq!(search(&files, ""), (Some(format!("{OWN}{own_sets}")), None, false));
        assert_eq!(search(&files[..3], ""), (Some(OWN.into()), None, false));
        assert_eq!(search(&files, own_sets), (Some(OWN.into()), None, false));
        assert_eq!(search(&files[..2], "").0.unwrap(), "ringfence.tomlringfence.sets");
    }

    #[test]
    fn sets_on_a_server_that_has_no_configuration_are_not_taken_for_nothing() {
        for sets in ["ringfence-aa-bb-cc-0d-ee-ff.sets", "ringfence.sets"] {
            assert_eq!(search(&[sets], ""), (Some(sets.into()), None, false));
            assert_eq!(search(&[], sets), (None, None, true));
        }
    }

    #[test]
    fn a_file_that_never_ends_is_refused_at_the_limit() {
        let (mut info, mut buffer) = (BootInfo::default(), vec![0; 1 << 20]);
        let mut search = Search { info: &mut info, buffer: &mut buffer, scratch: &mut [] };
        assert!(search.read("", COMMON, |_, into| Ok(into.len())));
        assert!(
            info.unreadable.unwrap().contains("limit of 256 MiB") && info.configuration.is_none()
        );
    }

    #[test]
    fn the_fleets_file_never_stands_in_for_a_misnamed_or_unreadable_one() {
        for misnamed in [
            "ringfence-aa-bb-cc-0d-ee-ff.toml.txt",
            "ringfence-aa-bb-cc-0d-ee-ff.toml.toml",
            "ringfence-aa-bb-cc-0d-ee-ff.txt",
            "ringfence-AA-BB-CC-0D-EE-FF.toml",
            "ringfence-aa:bb:cc:0d:ee:ff.toml",
            "ringfence-aabbcc0deeff.toml",
        ] {
            assert_eq!(search(&[COMMON, misnamed], ""), (None, Some(misnamed.into()), false));
            assert_eq!(search(&[COMMON], misnamed), (None, None, true));
        }
        assert_eq!(search(&[COMMON], OWN), (None, None, true));
    }

    #[test]
    fn a_lookalike_beside_the_file_is_noted_and_the_file_kept() {
        let other = "ringfence.toml.txt";
        assert_eq!(search(&[COMMON, other], ""), (Some(COMMON.into()), Some(other.into()), false));
        assert_eq!(search(&[COMMON, "Ringfence.toml"], other), (Some(COMMON.into()), None, false));
        assert_eq!(search(&["Ringfence.toml"], ""), (None, Some("Ringfence.toml".into()), false));
    }
}
