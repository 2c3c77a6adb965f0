//! Disks that hold whatever files a test names.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ringfence_lab::{Boot, Firmware, Machine, Nic};
use ringfence_tests::{Outcome, tool};
use tempfile::TempDir;

/// What UEFI starts from a removable disk.
pub const DEFAULT_LOADER: &str = "EFI/BOOT/BOOTX64.EFI";

pub fn write_files(root: &Path, files: &[(&str, &[u8])]) {
    for (path, contents) in files {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), contents).unwrap();
    }
}

pub struct Disk(TempDir);

impl Disk {
    pub fn fat(files: &[(&str, &[u8])]) -> Self {
        let disk = Self::staged(files);
        let inside = || disk.0.path().join("files");
        tool("mformat")
            .args(["-T", "32768", "-h", "64", "-s", "32", "-i"])
            .arg(disk.path())
            .succeeds();
        let top = fs::read_dir(inside()).unwrap().map(|entry| entry.unwrap().path());
        tool("mcopy").args(["-s", "-i"]).arg(disk.path()).args(top).arg("::").succeeds();
        disk
    }

    /// A file system that GRUB reads and UEFI does not.
    pub fn ext2(files: &[(&str, &[u8])]) -> Self {
        let disk = Self::staged(files);
        tool("mke2fs").current_dir(&disk.0).args(["-q", "-d", "files", "disk"]).succeeds();
        disk
    }

    fn staged(files: &[(&str, &[u8])]) -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        write_files(&disk.0.path().join("files"), files);
        File::create(disk.path()).unwrap().set_len(16 << 20).unwrap();
        disk
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("disk")
    }

    /// A machine with two ports that boots this disk from USB.
    pub fn machine(&self, firmware: Firmware) -> Machine {
        Machine::new(Boot::Usb(self.path())).firmware(firmware).pair(Nic::Virtio)
    }

    /// QEMU's arguments to fit this as a further disk, which the firmware mounts but tries last.
    pub fn fitted(&self) -> [String; 4] {
        let drive =
            format!("if=none,id=other,format=raw,readonly=on,file={}", self.path().display());
        [
            "-drive".into(),
            drive,
            "-device".into(),
            "virtio-blk-pci,drive=other,addr=05.0,bootindex=1".into(),
        ]
    }
}
