//! The rules of the search under UEFI. Only absence lets it go on: any other failure ends it, so
//! that a box never runs on defaults because a read went wrong.

use super::netboot;
use crate::names::{self, Name, STEM, WRONG_ENDINGS};
use crate::{BootInfo, FILE_LIMIT};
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

pub struct Search<'a> {
    pub info: &'a mut BootInfo,
    /// One byte longer than the limit, to tell a file that fits from one that does not.
    pub buffer: &'a mut [u8],
    /// Takes the files that are fetched only to see whether they are there.
    pub scratch: &'a mut [u8],
}

impl Search<'_> {
    /// Takes in an attempt to read into the buffer. Returns whether that has ended the search, with
    /// the file or with an error.
    pub fn record(&mut self, name: impl Display, read: Result<usize, Failure>) -> bool {
        match read.and_then(|len| if len > FILE_LIMIT { Err(Failure::Oversized) } else { Ok(len) })
        {
            Ok(len) => {
                self.info.note(format_args!("{name}: {len} bytes"));
                let start = self.buffer.as_ptr().expose_provenance() as u64;
                self.info.configuration = Some(start..start + len as u64);
            }
            Err(absent @ Failure::Absent) => {
                self.info.note(format_args!("{name}: {absent}"));
                return false;
            }
            Err(failure) => self.info.refuse(format_args!("{name}: {failure}")),
        }
        true
    }

    /// Looks in a server's `folder` for the file of the port `mac`, and then for the fleet's. A
    /// server lists nothing, so the likely mistakes are asked for by name.
    pub fn on_server(
        &mut self,
        folder: impl Display,
        mac: [u8; 6],
        mut fetch: impl FnMut(&str, &mut [u8]) -> Result<usize, Failure>,
    ) {
        let own = names::own_stems(mac);
        for stems in [&own.each_ref().map(Name::as_str)[..], &[STEM, "Ringfence"]] {
            let name = join(stems[0], ".toml");
            let read = fetch(&name, self.buffer);
            let ended = self.record(format_args!("{folder}{name}"), read);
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

    /// Searches a server whose `files` hold their own names, and which fails to read `broken`.
    /// Returns the file that was taken, the look-alike, and whether the box must refuse.
    fn search(files: &[&str], broken: &str) -> (Option<String>, Option<String>, bool) {
        let (mut info, mut buffer) = (BootInfo::default(), [0; 64]);
        let mut search = Search { info: &mut info, buffer: &mut buffer, scratch: &mut [0; 64] };
        search.on_server("", [0xaa, 0xbb, 0xcc, 0x0d, 0xee, 0xff], |name, into| {
            if name == broken {
                return Err(Failure::Firmware(Status::TIMEOUT));
            }
            into[..name.len()].copy_from_slice(name.as_bytes());
            files.contains(&name).then_some(name.len()).ok_or(Failure::Absent)
        });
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
