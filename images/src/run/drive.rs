//! The machine's NVMe drive: its file, its place, and the recorder or the probe that uses it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ringfence_config::FullConfig;
use ringfence_lab::Nvme;
use ringfence_types::PciAddress;

use crate::overwrite::size_text;
use crate::recording::init;
use crate::{stdio, target};

/// A file that the command makes is sparse, and takes up only what is recorded.
const NEW_FILE_BYTES: u64 = 1 << 30;
/// QEMU would round any other size up, and the box's last block would then lengthen the file.
const SECTOR: u64 = 512;

/// Where the drive goes, and what the configuration needs for that.
pub struct Place {
    address: PciAddress,
    /// For the box's command line.
    pub words: Vec<String>,
    notes: Vec<String>,
}

impl Place {
    /// It is in the slot after the `cards`, if the user gave a file or the configuration needs one.
    pub fn find(config: &FullConfig, has_file: bool, cards: u8) -> Option<Self> {
        let probed = config.iotlb_probe.map(|it| ("iotlb_probe", Some(it.disk)));
        let recorded = config.record.map(|it| ("record", Some(it.disk)));
        // A self-test takes the whole box, and leaves the configuration's recorder idle.
        let named = probed.or(recorded).filter(|_| config.selftest.is_none());
        let (table, own) = named.or(has_file.then_some(("record", None)))?;
        let address = PciAddress::new(0, cards + 1, 0, 0);
        let words = (own != Some(address)).then(|| format!("{table}.disk={address}"));
        let moved = own.filter(|own| *own != address);
        let notes = moved.map(|own| format!("The drive is {address} here, in place of {own}."));
        Some(Self { address, words: Vec::from_iter(words), notes: Vec::from_iter(notes) })
    }
}

/// A file that no other command of ours writes to, for as long as this lasts.
pub struct Drive {
    pub path: PathBuf,
    /// Whether the file outlasts the command.
    pub is_kept: bool,
    /// What the user should know of it.
    pub notes: Vec<String>,
    _lock: File,
}

impl Drive {
    /// With no `file`, one is made in `scratch`.
    pub fn open(place: &Place, file: Option<&Path>, scratch: &Path) -> Result<Self> {
        let path = file.map_or_else(|| scratch.join("nvme.img"), Path::to_owned);
        let (name, mut notes) = (path.display(), place.notes.clone());
        ensure!(!stdio::is_dash(&path), "--nvme needs a file, and no stream");
        let is_new = fs::symlink_metadata(&path).is_err();
        if is_new {
            init::create(&path, NEW_FILE_BYTES)?;
        }
        let (address, size) = (place.address, size_text(NEW_FILE_BYTES));
        notes.push(match (file, is_new) {
            (None, _) => format!(
                "The drive at {address} goes when this command ends; --nvme FILE keeps what it holds."
            ),
            (_, true) => format!("The drive at {address} is {name}, a new sparse file of {size}."),
            (_, false) => format!("The drive at {address} is {name}."),
        });
        let _lock = lock(&path).with_context(|| format!("cannot use {name} as a drive"))?;
        Ok(Self { path, is_kept: file.is_some(), notes, _lock })
    }

    pub fn device(&self) -> Nvme {
        Nvme::new(&self.path)
    }
}

fn lock(path: &Path) -> Result<File> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not a plain file");
    ensure!(
        metadata.len() > 0 && metadata.len().is_multiple_of(SECTOR),
        "its {} bytes are not whole sectors; name a new file, and it is made and prepared",
        metadata.len()
    );
    let file = File::options().read(true).write(true).open(path)?;
    target::lock(&file, "a second `ringfence run`")?;
    Ok(file)
}
