//! The disk, on each firmware.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ringfence_lab::{Boot, Firmware, Machine, Nic, setup};
use ringfence_tests::{Outcome, boot, card, ringfence, skip, take_turn, tool};

use crate::{assert_forwards_as, write_config};

fn disk_with_config(folder: &Path, name: &str, more: &[&Path]) -> PathBuf {
    let (config, disk) = (write_config(&folder.join("box.toml"), name), folder.join("box.img"));
    ringfence().arg("image").arg("--config").arg(config).arg("-o").arg(&disk).args(more).succeeds();
    disk
}

#[test]
fn the_disk_image_boots_on_a_bios() {
    let folder = tempfile::tempdir().unwrap();
    let disk = disk_with_config(folder.path(), "usb-bios", &[]);
    assert_forwards_as(&boot(Machine::new(Boot::Usb(disk)).card(card(1))), "usb-bios");
}

#[test]
fn a_flashed_stick_whose_file_was_then_edited_boots_on_uefi_and_on_a_bios() {
    let folder = tempfile::tempdir().unwrap();
    let stick = folder.path().join("stick");
    File::create(&stick).unwrap().set_len(8 << 30).unwrap();
    ringfence().args(["flash", "--yes"]).arg(&stick).succeeds();
    let edited = write_config(&folder.path().join("edited.toml"), "edited");
    let volume = format!("{}@@1M", stick.display());
    tool("mcopy").args(["-o", "-i", &volume]).arg(edited).arg("::/ringfence.toml").succeeds();

    for firmware in [Firmware::Uefi, Firmware::Bios] {
        assert_forwards_as(
            &boot(Machine::new(Boot::Usb(stick.clone())).firmware(firmware).card(card(1))),
            "edited",
        );
    }
}

#[test]
fn secure_boot_takes_the_image_only_once_it_is_signed() {
    let folder = tempfile::tempdir().unwrap();
    let secure =
        |disk| boot(Machine::new(Boot::Usb(disk)).firmware(Firmware::SecureUefi).pair(Nic::Igb));

    let refused = secure(disk_with_config(folder.path(), "unsigned", &[]));
    refused.console().wait_for("Access Denied").unwrap();
    assert!(!refused.console().transcript().contains("ready:"));
    drop(refused);

    // Debian publishes this key and its passphrase, for tests like this one.
    let keys = ["usr/share/ovmf/PkKek-1-snakeoil.key", "usr/share/ovmf/PkKek-1-snakeoil.pem"];
    let [locked_key, certificate] = keys.map(|path| setup::OVMF.file(path).unwrap());
    let unlock = ["rsa", "-passin", "pass:snakeoil", "-out", "key", "-in"];
    tool("openssl").current_dir(&folder).args(unlock).arg(locked_key).succeeds();
    ringfence().current_dir(&folder).args(["image", "--bare"]).succeeds();
    let sign = ["--key", "key", "--output", "signed.efi", "ringfence.efi", "--cert"];
    tool("sbsign").current_dir(&folder).args(sign).arg(certificate).succeeds();

    let signed = folder.path().join("signed.efi");
    ringfence().current_dir(&folder).args(["pxe", "tree", "--efi", "signed.efi"]).succeeds();
    ringfence().current_dir(&folder).args(["pxe", "tree"]).fails_saying(&["is signed", "--efi"]);
    assert_forwards_as(
        &secure(disk_with_config(folder.path(), "signed", &[Path::new("--efi"), &signed])),
        "signed",
    );
}

#[test]
fn the_disk_boots_under_rust_hypervisor_firmware() {
    let Some(firmware) = std::env::var_os("RINGFENCE_FIRMWARE") else {
        return skip("RINGFENCE_FIRMWARE names no rust-hypervisor-firmware binary");
    };
    let firmware = fs::canonicalize(firmware).expect("RINGFENCE_FIRMWARE names a file");
    let folder = tempfile::tempdir().unwrap();
    let disk = disk_with_config(folder.path(), "hypervisor", &[]);
    let machine = Machine::new(Boot::HypervisorFirmware { firmware: firmware.clone(), disk });
    assert_forwards_as(&boot(machine.card(card(1))), "hypervisor");

    let _turn = take_turn();
    let run = ["run", "--duration", "0", "--set", "protection=shadow", "--firmware"];
    let summary = ringfence().args(run).arg(firmware).succeeds();
    assert!(summary.contains("protection shadow"), "{summary}");
}
