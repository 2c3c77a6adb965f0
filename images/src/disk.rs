//! One GPT disk that boots on a BIOS, on UEFI and under rust-hypervisor-firmware.
//!
//! Its only partition is an EFI system partition. Nothing in it depends on the time or on chance.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use gpt::mbr::ProtectiveMBR;
use gpt::partition::Partition;

use crate::payload::{CONFIG_NAME, Payload};
use crate::syslinux::{self, IMAGE_PATH, Tools};

pub const SECTOR: u64 = 512;
const MIB: u64 = 1 << 20;
/// The size of a disk image, unless its sets need more.
const SMALLEST: u64 = 16 * MIB;
const PARTITION_START: u64 = MIB;
/// Written at the end of the device. It holds the backup GPT, and wipes labels that others keep there.
const TAIL_SIZE: u64 = MIB;
/// For the loaders and the volume's tables, and for the owner's edits.
const SPARE: u64 = 4 * MIB;
/// rust-hypervisor-firmware loads one initrd only, so it gets the configuration and its sets joined.
const JOINED_PATH: &str = "/loader/ringfence.initrd";

const DISK_GUID: &str = "52696e67-6665-4e63-a500-6469736b0001";
const PARTITION_GUID: &str = "52696e67-6665-4e63-a500-626f6f740001";
/// The partition attribute that syslinux's boot code looks for.
const LEGACY_BIOS_BOOTABLE: u64 = 1 << 2;

/// Bytes, and where on the device they go.
pub struct Extent {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

/// The size of the disk image, and of the smallest device that takes it.
pub fn size_for(payload: &Payload) -> u64 {
    let copies = if payload.pack.is_empty() { 1 } else { 2 };
    let files = payload.image.len() + copies * (payload.config.len() + payload.pack.len());
    SMALLEST.max(PARTITION_START + (files as u64).next_multiple_of(MIB) + SPARE + TAIL_SIZE)
}

/// The whole of a disk image.
pub fn image(payload: &Payload) -> Result<Vec<u8>> {
    Ok(extents(payload, size_for(payload))?.map(|extent| extent.bytes).concat())
}

/// The start and the end of a device of `size` bytes, which is at least [`size_for`] the payload.
pub fn extents(payload: &Payload, size: u64) -> Result<[Extent; 2]> {
    let partition = PARTITION_START..size_for(payload) - TAIL_SIZE;
    let size = size - size % SECTOR;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let disk = File::create_new(folder.path().join("disk"))?;
    disk.set_len(size)?;
    let tools = Tools::find()?;
    write_partition_table(&disk, size, &partition, &tools)?;
    let volume = file_system(payload, partition.clone(), &tools, folder.path())?;
    disk.write_all_at(&volume, partition.start)?;

    let extent = |offset, length: u64| {
        let mut bytes = vec![0; usize::try_from(length)?];
        disk.read_exact_at(&mut bytes, offset)?;
        anyhow::Ok(Extent { offset, bytes })
    };
    Ok([extent(0, partition.end)?, extent(size - TAIL_SIZE, TAIL_SIZE)?])
}

fn write_partition_table(
    mut disk: &File,
    size: u64,
    place: &Range<u64>,
    tools: &Tools,
) -> Result<()> {
    let path = tools.root().join(syslinux::GPT_BOOT_CODE);
    let boot_code =
        fs::read(&path)?.try_into().map_err(|_| anyhow!("{} is not boot code", path.display()))?;
    let mut mbr = ProtectiveMBR::with_lb_size(u32::try_from(size / SECTOR - 1).unwrap_or(u32::MAX));
    mbr.set_bootcode(boot_code);
    mbr.overwrite_lba0(&mut disk)?;

    let partition = Partition {
        part_type_guid: gpt::partition_types::EFI,
        part_guid: PARTITION_GUID.parse()?,
        first_lba: place.start / SECTOR,
        last_lba: place.end / SECTOR - 1,
        flags: LEGACY_BIOS_BOOTABLE,
        name: "Ringfence".into(),
    };
    let mut table =
        gpt::GptConfig::new().writable(true).create_from_device(disk, Some(DISK_GUID.parse()?))?;
    table.update_partitions(BTreeMap::from([(1, partition)]))?;
    table.write()?;
    Ok(())
}

fn file_system(
    payload: &Payload,
    place: Range<u64>,
    tools: &Tools,
    folder: &Path,
) -> Result<Vec<u8>> {
    let mut files = syslinux::payload_files(payload);
    let mut initrd = format!("/{CONFIG_NAME}");
    if !payload.pack.is_empty() {
        initrd = JOINED_PATH.into();
        files.push((JOINED_PATH.into(), payload.initrd()));
    }
    let entry = format!("title Ringfence\nlinux {IMAGE_PATH}\ninitrd {initrd}\n");
    files.extend(syslinux::loader_files(tools.root(), "/syslinux/syslinux.cfg")?);
    files.push(("/loader/loader.conf".into(), b"default ringfence.conf\n".into()));
    files.push(("/loader/entries/ringfence.conf".into(), entry.into()));
    let volume = tools.make_volume(folder, place, &files)?;
    tools.install(&volume)?;
    Ok(fs::read(volume)?)
}
