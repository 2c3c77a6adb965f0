//! Where a recording's bytes come from.

use std::fs::{self, File};
use std::io::{ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

use crate::{stdio, target};

/// A file, a disk or a running box. Offsets and lengths are whole blocks.
pub trait Medium {
    /// Fills `bytes`, or says that this part cannot be read. After an error no other part can.
    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<bool>;

    /// The first offset from this one on that is not known to be a hole or beyond the end.
    fn next_data(&mut self, offset: u64) -> Option<u64> {
        Some(offset)
    }

    /// Its bytes, if it knows them.
    fn size(&self) -> Option<u64> {
        None
    }

    /// How far beyond the checkpoint's head it is worth looking for records.
    fn longest_tail(&self) -> u64 {
        u64::MAX
    }
}

/// A file or a block device, open for reading only.
pub struct Disk {
    file: File,
    size: u64,
}

impl Disk {
    pub fn open(path: &Path) -> Result<Self> {
        let given = stdio::is_dash(path).then(|| stdio::as_file(std::io::stdin())).transpose()?;
        // Opening a named pipe to look at it would wait for its writer.
        let metadata = given.as_ref().map_or_else(|| fs::metadata(path), File::metadata);
        let metadata =
            metadata.context("`lsblk` lists the disks, and a running box needs --key")?;
        let kind = metadata.file_type();
        ensure!(
            !kind.is_fifo() && !kind.is_socket(),
            "it is a pipe, and a recording is not read from start to end; save it as a file first"
        );
        ensure!(
            kind.is_file() || kind.is_block_device(),
            "it is neither a disk nor a file; an NVMe drive has a name like /dev/nvme1n1"
        );
        if let Some(disk) =
            kind.is_block_device().then(|| target::in_sysfs(&metadata).ok()).flatten()
        {
            target::refuse_partition(&disk)?;
        }
        let mut file = match given.map_or_else(|| File::open(path), Ok) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!("permission is denied; run this as root")
            }
            opened => opened?,
        };
        let size = file.seek(SeekFrom::End(0))?;
        Ok(Self { file, size })
    }
}

impl Medium for Disk {
    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<bool> {
        let there = self.size.saturating_sub(offset).min(bytes.len() as u64);
        // What a short file has is given too, so that the caller can tell what kind of file it is.
        let Err(error) = self.file.read_exact_at(&mut bytes[..there as usize], offset) else {
            return Ok(there == bytes.len() as u64);
        };
        // Direct reads give ENODATA for a bad sector, and EILSEQ for one that fails its protection.
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::EIO | Errno::ENODATA | Errno::EILSEQ | Errno::EBADMSG) => Ok(false),
            None => bail!("it has become shorter, or was unplugged"),
            Some(_) => Err(error.into()),
        }
    }

    fn next_data(&mut self, offset: u64) -> Option<u64> {
        let offset = Some(offset).filter(|offset| *offset < self.size)?;
        match lseek(&self.file, offset as i64, Whence::SeekData) {
            Ok(data) => Some(data as u64),
            Err(Errno::ENXIO) => None,
            Err(_) => Some(offset),
        }
    }

    fn size(&self) -> Option<u64> {
        Some(self.size)
    }
}
