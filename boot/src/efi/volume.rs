//! Reads files on a volume that the firmware has mounted, and finds those that were misnamed.

use super::firmware::{Firmware, check};
use super::interrupts::call;
use super::search::Failure;
use crate::names;
use arrayvec::{ArrayString, ArrayVec};
use core::fmt::Write;
use core::mem;
use core::ptr::{self, NonNull};
use uefi_raw::protocol::file_system::{
    FileAttribute, FileInfo, FileMode, FileProtocolV1, SimpleFileSystemProtocol,
};
use uefi_raw::{Handle, Status};

/// FAT's longest name, with its terminator and room to spare.
const NAME_LIMIT: usize = 264;
/// A damaged folder may never end.
const ENTRY_LIMIT: usize = 65_536;

/// A path from the root of a volume, as far as it fits.
pub type Path = ArrayString<1024>;

/// A mounted file system.
pub struct Volume(NonNull<SimpleFileSystemProtocol>);

impl Volume {
    pub fn of(firmware: &Firmware, device: Handle) -> Option<Self> {
        firmware.protocol(device, &SimpleFileSystemProtocol::GUID).map(Self)
    }

    pub fn read(&self, path: &str, into: &mut [u8]) -> Result<usize, Failure> {
        File::root(self.0)?.open(path)?.read(into)
    }

    /// The first file, other than `wanted`, that looks like a configuration and lies within `depth`
    /// folders of the root.
    pub fn lookalike(&self, wanted: &str, depth: usize) -> Result<Option<Path>, Failure> {
        let mut walk = Walk { wanted, path: Path::new(), entries: 0 };
        Ok(walk.finds_one(&File::root(self.0)?, depth)?.then_some(walk.path))
    }
}

struct Walk<'a> {
    wanted: &'a str,
    path: Path,
    entries: usize,
}

impl Walk<'_> {
    /// Leaves `path` at the file that it finds.
    fn finds_one(&mut self, folder: &File, depth: usize) -> Result<bool, Failure> {
        let parent = self.path.len();
        while let Some((name, is_folder)) = folder.next_entry().map_err(Failure::Firmware)? {
            self.entries += 1;
            if self.entries > ENTRY_LIMIT {
                return Err(Failure::Firmware(Status::VOLUME_CORRUPTED));
            }
            self.path.truncate(parent);
            let _ = write!(self.path, "/{name}");
            let found = if is_folder {
                depth > 0
                    && names::is_searched(&name)
                    && self.finds_one(&folder.open(&name)?, depth - 1)?
            } else {
                names::is_lookalike(&name) && !names::is_same_path(&self.path, self.wanted)
            };
            if found {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// An open file or folder.
struct File(*mut FileProtocolV1);

impl File {
    fn root(volume: NonNull<SimpleFileSystemProtocol>) -> Result<Self, Failure> {
        let mut root = ptr::null_mut();
        // SAFETY: the firmware gave us the protocol, and writes one pointer.
        check(unsafe { call(|| (volume.as_ref().open_volume)(volume.as_ptr(), &mut root)) })
            .map_err(Failure::Firmware)?;
        Ok(Self(root))
    }

    fn open(&self, name: &str) -> Result<Self, Failure> {
        let mut wide = ArrayVec::<u16, NAME_LIMIT>::new();
        let units = name.encode_utf16().chain([0]);
        for unit in units.map(|unit| if unit == b'/'.into() { b'\\'.into() } else { unit }) {
            wide.try_push(unit).map_err(|_| Failure::LongName)?;
        }
        let mut file = ptr::null_mut();
        let attributes = FileAttribute::empty();
        // SAFETY: this folder is open, and the name is terminated.
        check(unsafe {
            call(|| ((*self.0).open)(self.0, &mut file, wide.as_ptr(), FileMode::READ, attributes))
        })?;
        Ok(Self(file))
    }

    /// Reads until the file ends or `into` is full.
    fn read(&self, into: &mut [u8]) -> Result<usize, Failure> {
        let mut done = 0;
        while let Some(rest) = into.get_mut(done..).filter(|rest| !rest.is_empty()) {
            let mut len = rest.len();
            // SAFETY: this file is open, and the firmware writes at most `len` bytes.
            check(unsafe { call(|| ((*self.0).read)(self.0, &mut len, rest.as_mut_ptr().cast())) })
                .map_err(Failure::Firmware)?;
            if len == 0 {
                break;
            }
            done += len;
        }
        Ok(done)
    }

    /// The name of this folder's next entry, and whether that is a folder.
    fn next_entry(&self) -> Result<Option<(Path, bool)>, Status> {
        #[repr(C)]
        struct Entry(FileInfo, [u16; NAME_LIMIT]);
        // SAFETY: it is all numbers.
        let mut entry: Entry = unsafe { mem::zeroed() };
        let (mut len, into) = (size_of_val(&entry), (&raw mut entry).cast());
        // SAFETY: this folder is open, and the firmware writes at most `len` bytes.
        check(unsafe { call(|| ((*self.0).read)(self.0, &mut len, into)) })?;
        let mut name = Path::new();
        for character in char::decode_utf16(entry.1.into_iter().take_while(|&unit| unit != 0)) {
            let _ = name.try_push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        Ok((len > 0).then_some((name, entry.0.attribute.contains(FileAttribute::DIRECTORY))))
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again.
        let _ = unsafe { call(|| ((*self.0).close)(self.0)) };
    }
}
