//! One GPT disk that boots on a BIOS, on UEFI and under rust-hypervisor-firmware.
//!
//! Its only partition is an EFI system partition. Nothing in it depends on the time or on chance.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use gpt::mbr::ProtectiveMBR;
use gpt::partition::Partition;

use crate::payload::{CONFIG_NAME, Payload};
use crate::syslinux::{self, IMAGE_PATH, Tools};

pub const SECTOR: u64 = 512;
/// The size of a disk image, and of the smallest device that takes one.
pub const SMALLEST: u64 = 16 << 20;
const PARTITION_START: u64 = 1 << 20;
const PARTITION_SIZE: u64 = SMALLEST - 2 * PARTITION_START;
/// Written at the end of the device. It holds the backup GPT, and wipes labels that others keep there.
const TAIL_SIZE: u64 = SMALLEST - PARTITION_START - PARTITION_SIZE;

const DISK_GUID: &str = "52696e67-6665-4e63-a500-6469736b0001";
const PARTITION_GUID: &str = "52696e67-6665-4e63-a500-626f6f740001";
/// The partition attribute that syslinux's boot code looks for.
const LEGACY_BIOS_BOOTABLE: u64 = 1 << 2;

/// Bytes, and where on the device they go.
pub struct Extent {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

/// The whole of a disk image.
pub fn image(payload: &Payload) -> Result<Vec<u8>> {
    Ok(extents(payload, SMALLEST)?.map(|extent| extent.bytes).concat())
}

/// The start and the end of a device of `size` bytes, which is at least [`SMALLEST`].
pub fn extents(payload: &Payload, size: u64) -> Result<[Extent; 2]> {
    let size = size - size % SECTOR;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let disk = File::create_new(folder.path().join("disk"))?;
    disk.set_len(size)?;
    let tools = Tools::find()?;
    write_partition_table(&disk, size, &tools)?;
    disk.write_all_at(&file_system(payload, &tools, folder.path())?, PARTITION_START)?;

    let extent = |offset, length: u64| {
        let mut bytes = vec![0; usize::try_from(length)?];
        disk.read_exact_at(&mut bytes, offset)?;
        anyhow::Ok(Extent { offset, bytes })
    };
    Ok([extent(0, SMALLEST - TAIL_SIZE)?, extent(size - TAIL_SIZE, TAIL_SIZE)?])
}

fn write_partition_table(mut disk: &File, size: u64, tools: &Tools) -> Result<()> {
    let path = tools.root().join(syslinux::GPT_BOOT_CODE);
    let boot_code =
        fs::read(&path)?.try_into().map_err(|_| anyhow!("{} is not boot code", path.display()))?;
    let mut mbr = ProtectiveMBR::with_lb_size(u32::try_from(size / SECTOR - 1).unwrap_or(u32::MAX));
    mbr.set_bootcode(boot_code);
    mbr.overwrite_lba0(&mut disk)?;

    let partition = Partition {
        part_type_guid: gpt::partition_types::EFI,
        part_guid: PARTITION_GUID.parse()?,
        first_lba: PARTITION_START / SECTOR,
        last_lba: (PARTITION_START + PARTITION_SIZE) / SECTOR - 1,
        flags: LEGACY_BIOS_BOOTABLE,
        name: "Ringfence".into(),
    };
    let mut table =
        gpt::GptConfig::new().writable(true).create_from_device(disk, Some(DISK_GUID.parse()?))?;
    table.update_partitions(BTreeMap::from([(1, partition)]))?;
    table.write()?;
    Ok(())
}

fn file_system(payload: &Payload, tools: &Tools, folder: &Path) -> Result<Vec<u8>> {
    let entry = format!("title Ringfence\nlinux {IMAGE_PATH}\ninitrd /{CONFIG_NAME}\n");
    let mut files = syslinux::payload_files(payload);
    files.extend(syslinux::loader_files(tools.root(), "/syslinux/syslinux.cfg")?);
    files.push(("/loader/loader.conf".into(), b"default ringfence.conf\n".into()));
    files.push(("/loader/entries/ringfence.conf".into(), entry.into()));
    let volume =
        tools.make_volume(folder, PARTITION_START..PARTITION_START + PARTITION_SIZE, &files)?;
    tools.install(&volume)?;
    Ok(fs::read(volume)?)
}
