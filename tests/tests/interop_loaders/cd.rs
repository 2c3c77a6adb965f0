//! `ringfence image -o box.iso`, in a CD drive.

use std::fs;
use std::path::{Path, PathBuf};

use ringfence_lab::{Boot, Firmware, Machine, Nic};
use ringfence_tests::{Outcome, boot, ringfence};

use crate::{assert_filters_as, config};

fn make_cd(folder: &Path, name: &str, zone: &str) -> PathBuf {
    fs::write(folder.join("box.toml"), config("cd")).unwrap();
    let arguments = ["image", "--config", "box.toml", "-o", name];
    ringfence().current_dir(folder).env("TZ", zone).args(arguments).succeeds();
    folder.join(name)
}

#[test]
#[ignore = "run by make interop"]
fn the_cd_boots_on_a_bios_and_on_uefi_from_sata_and_from_usb() {
    let folder = tempfile::tempdir().unwrap();
    let cd = make_cd(folder.path(), "box.iso", "UTC");
    let medium = format!("if=none,id=cd,media=cdrom,format=raw,readonly=on,file={}", cd.display());
    let sata = ["ahci,id=sata,addr=03.0", "ide-cd,bus=sata.0,drive=cd,bootindex=0"];
    // A BMC's virtual drive is on USB.
    let usb = ["qemu-xhci,addr=03.0", "usb-storage,drive=cd,bootindex=0"];
    for firmware in [Firmware::Bios, Firmware::Uefi] {
        for [controller, drive] in [sata, usb] {
            let devices = ["-drive", &medium, "-device", controller, "-device", drive];
            let machine = Machine::new(Boot::Custom).firmware(firmware).args(devices);
            assert_filters_as(&boot(machine.pair(Nic::Virtio)), "cd");
        }
    }
}

#[test]
#[ignore = "run by make interop"]
fn the_cd_depends_on_neither_time_nor_place() {
    let folder = tempfile::tempdir().unwrap();
    let first = fs::read(make_cd(folder.path(), "box.iso", "Pacific/Kiritimati")).unwrap();
    // The dates on a CD count in seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(first == fs::read(make_cd(folder.path(), "BOX.ISO", "America/Adak")).unwrap());
}
