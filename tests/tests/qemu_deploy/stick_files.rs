//! A stick on a BIOS, after its owner has emptied, deleted or misnamed the configuration.

use std::fs;

use ringfence_lab::{Boot, Machine, Nic};
use ringfence_tests::{Outcome, TestBox, assert_forwards, boot, ringfence, tool};
use tempfile::TempDir;

use crate::{assert_forwards_as, write_config};

const VOLUME: &str = "ringfence.img@@1M";

/// A new stick, which carries the template.
struct Stick(TempDir);

impl Stick {
    fn new() -> Self {
        let stick = Self(tempfile::tempdir().unwrap());
        ringfence().current_dir(&stick.0).arg("image").succeeds();
        stick
    }

    fn save(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join("saved"), contents).unwrap();
        let target = format!("::{path}");
        tool("mcopy").current_dir(&self.0).args(["-o", "-i", VOLUME, "saved", &target]).succeeds();
        self
    }

    fn save_config(self, path: &str, name: &str) -> Self {
        let text = fs::read(write_config(&self.0.path().join("config"), name)).unwrap();
        self.save(path, text)
    }

    fn without_file(self) -> Self {
        tool("mdel").current_dir(&self.0).args(["-i", VOLUME, "::/ringfence.toml"]).succeeds();
        self
    }

    fn boot(&self) -> TestBox {
        boot(Machine::new(Boot::Usb(self.0.path().join("ringfence.img"))).pair(Nic::Virtio))
    }
}

#[test]
fn an_empty_or_deleted_file_gives_the_default_wire() {
    let deleted = Stick::new().without_file().save("/._ringfence.toml", "left by macOS");
    for stick in [Stick::new().save("/ringfence.toml", ""), deleted] {
        let lab = stick.boot();
        assert_forwards(&lab);
        lab.console().wait_for("configuration: there is no file").unwrap();
    }
}

#[test]
fn a_misnamed_or_misplaced_file_is_named_and_nothing_is_forwarded() {
    for (stick, path, shown) in [
        (Stick::new(), "/ringfence.toml.txt", "/ringfence.toml.txt"),
        (Stick::new().without_file(), "/EFI/BOOT/ringfence.toml", "/EFI/BOOT/ringfence.toml"),
        (Stick::new(), "/my ring=8 box.toml", "/my%20ring%3D8%20box.toml"),
    ] {
        let refusal = stick.save_config(path, "meant").boot().wait_until_ready().unwrap_err();
        assert!(refusal.to_string().contains(&format!("{shown} looks like")), "{refusal}");
    }
}

#[test]
fn a_backup_beside_the_file_draws_only_a_warning() {
    let stick =
        Stick::new().save_config("/ringfence.toml", "new").save_config("/ringfence.toml~", "old");
    let lab = stick.boot();
    assert_forwards_as(&lab, "new");
    lab.console().wait_for("/ringfence.toml~ is ignored").unwrap();
}

#[test]
fn a_file_whose_clusters_are_lost_is_not_taken_for_an_empty_one() {
    const FIRST_CLUSTER: usize = 26;
    let stick = Stick::new().save_config("/ringfence.toml", "damaged");
    let path = stick.0.path().join("ringfence.img");
    let mut disk = fs::read(&path).unwrap();
    let entry = disk.windows(11).position(|name| name == b"RINGFE~1TOM").unwrap();
    disk[entry + FIRST_CLUSTER..][..2].copy_from_slice(&[0xf0, 0xff]);
    fs::write(path, disk).unwrap();
    let refusal = stick.boot().wait_until_ready().unwrap_err().to_string();
    assert!(refusal.contains("/ringfence.toml: the loader cannot read it"), "{refusal}");
}

#[test]
fn the_loaders_settings_of_release_0_1_boot_this_image() {
    let released = "DEFAULT ringfence\nLABEL ringfence\n  LINUX /EFI/BOOT/BOOTX64.EFI\n  INITRD /ringfence.toml\n";
    let stick = Stick::new()
        .save("/syslinux/syslinux.cfg", released)
        .save_config("/ringfence.toml", "kept");
    assert_forwards_as(&stick.boot(), "kept");
}
