//! Debian 12's and Debian 13's GRUB on UEFI. The older ends boot services and uses the 32-bit entry.
//! The newer starts the image as an EFI application.

use std::fs;

use ringfence::kernel::IMAGE;
use ringfence_lab::setup::Tree;
use ringfence_lab::{Boot, Firmware, Machine, Nic};
use ringfence_tests::boot;

use crate::disks::{DEFAULT_LOADER, Disk, write_files};
use crate::{assert_filters_as, assert_is_the_default_wire, assert_refuses, config};

pub const GRUB_2_06: Tree =
    Tree { name: "grub-2.06", packages: &["grub-efi-amd64-bin/bookworm"], dependencies: false };
pub const GRUB_2_12: Tree =
    Tree { name: "grub-2.12", packages: &["grub-efi-amd64-unsigned"], dependencies: false };
pub const SCRIPT: &str = "EFI/debian/grub.cfg";

pub fn program(grub: Tree) -> Vec<u8> {
    fs::read(grub.fetch().unwrap().join("usr/lib/grub/x86_64-efi/monolithic/grubx64.efi")).unwrap()
}

/// A disk on which `grub` runs `commands`, with the image and, as `name`, a configuration.
fn disk(grub: Tree, commands: &str, name: &str) -> Disk {
    Disk::fat(&[
        (DEFAULT_LOADER, &program(grub)),
        (SCRIPT, format!("{commands}\nboot\n").as_bytes()),
        ("ringfence.efi", IMAGE),
        (name, &config("grub")),
    ])
}

#[test]
#[ignore = "run by make interop"]
fn linux_with_initrd_boots_with_vt_d_and_the_file() {
    for (grub, entry) in [(GRUB_2_06, "the Linux boot protocol"), (GRUB_2_12, "UEFI")] {
        let disk =
            disk(grub, "linux /ringfence.efi protection=shadow\ninitrd /box.toml", "box.toml");
        let lab = boot(disk.machine(Firmware::Uefi));
        assert_filters_as(&lab, "grub");
        assert_eq!(lab.console().status().unwrap()["protection"], "shadow");
        lab.console().wait_for(&format!("started by {entry}")).unwrap();
        lab.console().wait_for(&format!("initrd: {} bytes", config("grub").len())).unwrap();
    }
}

#[test]
#[ignore = "run by make interop"]
fn chainloader_boots_with_the_file_in_the_root() {
    for grub in [GRUB_2_06, GRUB_2_12] {
        let disk = disk(grub, "chainloader /ringfence.efi", "ringfence.toml");
        assert_filters_as(&boot(disk.machine(Firmware::Uefi)), "grub");
    }
}

#[test]
#[ignore = "run by make interop"]
fn an_initrd_that_grub_did_not_find_is_not_taken_for_no_configuration() {
    for grub in [GRUB_2_06, GRUB_2_12] {
        // Nor does a file that GRUB was not told to load stand in for it.
        let disk = disk(grub, "linux /ringfence.efi\ninitrd /edge.toml", "ringfence.toml");
        assert_refuses(&boot(disk.machine(Firmware::Uefi)), "the loader passed no initrd");
    }
}

#[test]
#[ignore = "run by make interop"]
fn noinitrd_asks_for_the_default_wire() {
    let disk = disk(GRUB_2_12, "linux /ringfence.efi noinitrd", "unused");
    assert_is_the_default_wire(&boot(disk.machine(Firmware::Uefi)));
}

#[test]
#[ignore = "run by make interop"]
fn chainloading_from_a_disk_that_only_grub_reads_forwards_nothing() {
    let linux = Disk::ext2(&[("boot/ringfence.efi", IMAGE), ("ringfence.toml", &config("unseen"))]);
    let commands = "search --set=root --file /boot/ringfence.efi\nchainloader /boot/ringfence.efi";
    let disk = disk(GRUB_2_12, commands, "unused");
    assert_refuses(&boot(disk.machine(Firmware::Uefi).args(linux.fitted())), "was not looked for");
}

/// DHCP named GRUB, so the folder of the boot file is not the image's.
#[test]
#[ignore = "run by make interop"]
fn chainloading_over_the_network_forwards_nothing() {
    let root = tempfile::tempdir().unwrap();
    let grub = GRUB_2_12.fetch().unwrap().join("usr/lib/grub/x86_64-efi/monolithic/grubnetx64.efi");
    let files = [
        ("grubx64.efi", &fs::read(grub).unwrap()[..]),
        ("grub/grub.cfg", b"chainloader /fleet/ringfence.efi\nboot\n"),
        ("fleet/ringfence.efi", IMAGE),
        ("fleet/ringfence.toml", &config("unseen")),
    ];
    write_files(root.path(), &files);
    let network = Boot::Network { root: root.path().into(), file: "grubx64.efi".into() };
    let machine = Machine::new(network).firmware(Firmware::Uefi).pair(Nic::Virtio);
    assert_refuses(&boot(machine), "was not looked for");
}
