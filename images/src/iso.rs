//! A CD that boots on a BIOS and on UEFI, as a BMC's virtual media needs.
//!
//! El Torito's catalogue has two entries. A BIOS starts isolinux, which reads the CD's own files.
//! UEFI cannot read those, and mounts a FAT volume that holds the image and the configuration again.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use ringfence_lab::run_to_end;
use ringfence_lab::setup::Tree;

use crate::payload::Payload;
use crate::syslinux::{self, FILE_TIME, Tools};

const CD_TOOLS: Tree =
    Tree { name: "cd", packages: &["isolinux", "syslinux-common", "xorriso"], dependencies: true };

/// isolinux's own two files: where they are installed, and where they go on the CD.
const LOADER: [(&str, &str); 2] = [
    ("usr/lib/ISOLINUX/isolinux.bin", "syslinux/isolinux.bin"),
    ("usr/lib/syslinux/modules/bios/ldlinux.c32", "syslinux/ldlinux.c32"),
];
const UEFI_VOLUME: &str = "efi.img";
/// That volume is a whole number of these, with one to spare for its tables and folders.
const UEFI_VOLUME_UNIT: u64 = 1 << 20;

/// Whether a file of this name should be a CD.
pub fn is_named_by(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("iso"))
}

/// The whole of a CD. Nothing in it depends on the time or on chance.
pub fn image(payload: &Payload) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut files = syslinux::payload_files(payload);
    let used: u64 = files.iter().map(|(_, contents)| contents.len() as u64).sum();
    let size = used.next_multiple_of(UEFI_VOLUME_UNIT) + UEFI_VOLUME_UNIT;
    let volume = Tools::find()?.make_volume(folder.path(), 0..size, &files)?;
    files.push((UEFI_VOLUME.into(), fs::read(volume)?));

    let modules = syslinux::module_paths();
    let needed: Vec<_> =
        modules.iter().map(String::as_str).chain(LOADER.map(|(path, _)| path)).collect();
    let root = CD_TOOLS.root_with(&needed).context("isolinux is not installed")?;
    files.extend(syslinux::loader_files(&root, "/syslinux/isolinux.cfg")?);
    for (installed, on_cd) in LOADER {
        files.push((on_cd.into(), fs::read(root.join(installed))?));
    }
    for (path, contents) in files {
        let path = folder.path().join("files").join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().context("it names no file")?)?;
        fs::write(path, contents)?;
    }

    let mut xorriso = CD_TOOLS.program("xorriso")?;
    xorriso.current_dir(&folder).env("SOURCE_DATE_EPOCH", FILE_TIME).env("TZ", "UTC");
    xorriso.args(["-no_rc", "-as", "mkisofs", "-quiet", "-o", "cd", "-V", "RINGFENCE", "-r", "-J"]);
    xorriso.args(["--set_all_file_dates", &format!("={FILE_TIME}")]);
    xorriso.args(["-c", "syslinux/boot.cat", "-b", LOADER[0].1]);
    xorriso.args(["-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]);
    run_to_end(xorriso.args(["-eltorito-alt-boot", "-e", UEFI_VOLUME, "-no-emul-boot", "files"]))?;
    Ok(fs::read(folder.path().join("cd"))?)
}
