//! Finds out what a path is, and whether anything else is using it.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::OFlag;
use nix::sys::stat::{major, minor};

use crate::sysfs::{attribute, entries, name};

/// What differs between the commands that overwrite a disk.
pub struct Purpose {
    /// The advice for a path that leads nowhere.
    pub if_missing: &'static str,
    /// What is likely to hold a file's lock.
    pub rival: &'static str,
    /// The sizes of sector that will do, and the words that say so.
    pub sectors: (&'static [u64], &'static str),
}

/// A device or file that nothing else uses, open for writing.
pub struct Target {
    pub file: File,
    pub model: String,
    pub size: u64,
    pub removable: bool,
}

impl Target {
    pub fn claim(path: &Path, purpose: &Purpose) -> Result<Self> {
        let metadata = fs::metadata(path).context(purpose.if_missing)?;
        refuse_loop_backing(&fs::canonicalize(path)?)?;
        if metadata.is_file() {
            let file = open(path, OFlag::empty())?;
            lock(&file, purpose.rival)?;
            return Ok(Self {
                file,
                model: "a file".into(),
                size: metadata.len(),
                removable: true,
            });
        }
        ensure!(metadata.file_type().is_block_device(), "it is neither a disk nor a file");

        let disk = in_sysfs(&metadata)?;
        refuse_unsuitable(&disk, purpose)?;
        refuse_mounted(&disk)?;
        // The kernel refuses an exclusive open of a disk that is mounted anywhere, swapped to, or in an array.
        let mut file = open(path, OFlag::O_EXCL)?;
        let size = file.seek(SeekFrom::End(0))?;
        Ok(Self { file, model: model(&disk), size, removable: is_removable(&disk) })
    }
}

/// Keeps other commands from `file` while it is open. The error names a likely `rival`.
pub fn lock(file: &File, rival: &str) -> Result<()> {
    // A file has no exclusive open. Where the file system has no locks either, go on without.
    ensure!(
        !matches!(file.try_lock(), Err(TryLockError::WouldBlock)),
        "it is in use by another program, such as {rival}; wait for that"
    );
    Ok(())
}

fn open(path: &Path, flags: OFlag) -> Result<File> {
    match File::options().read(true).write(true).custom_flags(flags.bits()).open(path) {
        Err(error) if error.kind() == ErrorKind::ResourceBusy => {
            bail!(
                "it is in use, as swap, in an array or by another program; `lsblk` shows what holds it"
            )
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!("permission is denied; run this as root")
        }
        opened => Ok(opened?),
    }
}

/// The folder in which the kernel describes a block device.
pub fn in_sysfs(device: &Metadata) -> Result<PathBuf> {
    let number = device.rdev();
    fs::canonicalize(format!("/sys/dev/block/{}:{}", major(number), minor(number)))
        .context("the kernel does not describe it in /sys")
}

pub fn refuse_partition(disk: &Path) -> Result<()> {
    if disk.join("partition").exists() {
        let whole = disk.parent().map(name).unwrap_or_default();
        bail!("it is a partition; name the whole disk, /dev/{whole}");
    }
    Ok(())
}

fn refuse_unsuitable(disk: &Path, purpose: &Purpose) -> Result<()> {
    refuse_partition(disk)?;
    ensure!(attribute(disk, "ro") != "1", "it is write-protected");
    let sector = attribute(disk, "queue/logical_block_size");
    let (sizes, need) = purpose.sectors;
    ensure!(
        sector.parse().is_ok_and(|size| sizes.contains(&size)),
        "its sectors have {sector} bytes, and {need}"
    );
    Ok(())
}

fn refuse_mounted(disk: &Path) -> Result<()> {
    let partitions = entries(disk).into_iter().filter(|entry| entry.join("partition").exists());
    let numbers: Vec<_> =
        partitions.chain([disk.into()]).map(|device| attribute(&device, "dev")).collect();
    for mount in String::from_utf8_lossy(&fs::read("/proc/self/mountinfo")?).lines() {
        if let [_, _, number, _, place, ..] = mount.split(' ').collect::<Vec<_>>()[..]
            && numbers.iter().any(|ours| ours == number)
        {
            bail!("it is mounted on {}; unmount it first", place.replace("\\040", " "));
        }
    }
    Ok(())
}

fn refuse_loop_backing(path: &Path) -> Result<()> {
    let backs = |device: &PathBuf| Path::new(&attribute(device, "loop/backing_file")) == path;
    if let Some(device) = entries(Path::new("/sys/block")).into_iter().find(backs) {
        let name = name(&device);
        bail!("it is in use by /dev/{name}; detach that with `losetup -d /dev/{name}`");
    }
    Ok(())
}

fn model(disk: &Path) -> String {
    let words = ["device/vendor", "device/model", "device/name"]
        .map(|name| attribute(disk, name))
        .join(" ");
    let words: String = words.chars().filter(|character| !character.is_control()).collect();
    match (words.trim(), attribute(disk, "loop/backing_file").as_str()) {
        ("", "") => "unknown model".into(),
        ("", file) => format!("loop device on {file}"),
        (model, _) => model.into(),
    }
}

/// Hard disks in USB cases do not count: they are where people keep their backups.
fn is_removable(disk: &Path) -> bool {
    attribute(disk, "removable") == "1" || attribute(disk, "device/type") == "SD"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_refused_for_its_whole_disk() {
        let sys = tempfile::tempdir().unwrap();
        let partition = sys.path().join("sdz/sdz1");
        fs::create_dir_all(&partition).unwrap();
        fs::write(partition.join("partition"), "1").unwrap();
        let refusal = refuse_partition(&partition).unwrap_err().to_string();
        assert_eq!(refusal, "it is a partition; name the whole disk, /dev/sdz");
    }
}
