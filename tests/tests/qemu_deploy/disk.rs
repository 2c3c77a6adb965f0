//! The disk's layout, as other people's tools read it.

use std::fs;
use std::path::Path;

use ringfence_tests::{Outcome, ringfence, tool};

const SECTOR: usize = 512;
/// C12A7328-F81F-11D2-BA4B-00A0C93EC93B, as it is stored.
const EFI_SYSTEM: u128 = 0x28732ac1_1ff8_d211_ba4b_00a0c93ec93b;

fn number(bytes: &[u8], at: usize, length: usize) -> usize {
    bytes[at..at + length].iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte))
}

/// Asserts that both copies of the partition table are sound and in their places.
#[track_caller]
pub fn assert_sound_gpt(disk: &Path) {
    let verdict = tool("sgdisk").arg("--verify").arg(disk).succeeds();
    assert!(verdict.contains("No problems found") && !verdict.contains("Warning"), "{verdict}");
}

#[test]
fn the_disk_keeps_the_rules_of_rust_hypervisor_firmware() {
    let folder = tempfile::tempdir().unwrap();
    ringfence().current_dir(&folder).arg("image").succeeds();
    let path = folder.path().join("ringfence.img");
    assert_sound_gpt(&path);

    let disk = fs::read(path).unwrap();
    let header = &disk[SECTOR..];
    assert!(number(header, 40, 8) >= 34, "the first usable sector");
    let entries = disk[number(header, 72, 8) * SECTOR..].chunks(128).take(number(header, 80, 4));
    let [entry] = entries.filter(|entry| entry[..16] != [0; 16]).collect::<Vec<_>>()[..] else {
        panic!("there is not exactly one partition");
    };
    assert_eq!(entry[..16], EFI_SYSTEM.to_be_bytes());
    assert!(entry[16..32] != [0; 16] && header[56..72] != [0; 16], "a GUID is zero");

    let volume = folder.path().join("volume");
    fs::write(&volume, &disk[number(entry, 32, 8) * SECTOR..(number(entry, 40, 8) + 1) * SECTOR])
        .unwrap();
    tool("fsck.fat").arg("-n").arg(&volume).succeeds();
    let read = |name: &str| {
        tool("mcopy")
            .current_dir(&folder)
            .args(["-n", "-i", "volume", &format!("::{name}"), "copy"])
            .succeeds();
        fs::read(folder.path().join("copy")).unwrap()
    };
    let value = |file: &[u8], key: &str| {
        assert!(file.len() <= 4096);
        str::from_utf8(file)
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix(key))
            .unwrap()
            .trim()
            .to_owned()
    };
    let entry =
        read(&format!("/loader/entries/{}", value(&read("/loader/loader.conf"), "default")));
    assert_eq!(read(&value(&entry, "initrd")), read("/ringfence.toml"));
    let image = read(&value(&entry, "linux"));
    assert!(image == ringfence::kernel::IMAGE);
    assert!(
        &image[0x202..0x206] == b"HdrS" && number(&image, 0x206, 2) >= 0x0205,
        "the boot protocol"
    );
    assert!(image[0x234] != 0 && image[0x236] & 1 != 0, "relocatable, with a 64-bit entry");

    fs::write(folder.path().join("template.toml"), read("/ringfence.toml")).unwrap();
    ringfence().current_dir(&folder).args(["check", "template.toml"]).succeeds();
}

#[test]
fn the_disk_depends_on_neither_time_nor_place() {
    let [first, second] = ["Pacific/Kiritimati", "America/Adak"].map(|zone| {
        let folder = tempfile::tempdir().unwrap();
        ringfence()
            .current_dir(&folder)
            .env("TZ", zone)
            .env("TMPDIR", folder.path())
            .arg("image")
            .succeeds();
        let dates = tool("mdir")
            .current_dir(&folder)
            .args(["-a", "-/", "-i", "ringfence.img@@1M"])
            .succeeds();
        let mut dated =
            dates.lines().filter(|line| line.contains(':') && line.matches('-').count() >= 2);
        assert!(
            dated.clone().count() > 5 && dated.all(|line| line.contains("2020-01-01")),
            "{dates}"
        );
        fs::read(folder.path().join("ringfence.img")).unwrap()
    });
    assert!(first == second);
}

#[test]
fn a_mistake_leaves_the_old_disk_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("ringfence.img"), "old").unwrap();
    fs::write(folder.path().join("bad.toml"), "\nprotektion = \"off\"\n").unwrap();
    let image = |arguments: &[&str], words: &[&str]| {
        ringfence().current_dir(&folder).arg("image").args(arguments).fails_saying(words);
    };
    image(&["--config", "bad.toml"], &["bad.toml", "line 2", "protection"]);
    image(&["--config", "absent.toml"], &["absent.toml", "No such file"]);
    image(&["--efi", "bad.toml"], &["not a Ringfence image"]);
    image(&["-o", "absent/disk.img"], &["no folder"]);
    assert_eq!(fs::read(folder.path().join("ringfence.img")).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}
