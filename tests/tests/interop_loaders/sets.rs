//! A set's list reaches the box by every path, and a box that lacks it forwards nothing.

use std::fs;
use std::path::PathBuf;

use ringfence::kernel::IMAGE;
use ringfence_lab::{Boot, Firmware, Lab, Machine, Nic};
use ringfence_tests::{Outcome, boot, frames, is_root_or_skip, lists, machine, ringfence, tool};
use tempfile::TempDir;

use crate::disks::{DEFAULT_LOADER, Disk};
use crate::grub::{self, GRUB_2_06, GRUB_2_12};
use crate::tftp::{IPXE_ON_A_BIOS, IPXE_ON_UEFI, OWN, PXELINUX, UEFI, netboot};
use crate::{assert_filters_as, assert_refuses, clear_cables, config, http};

/// Their pack is longer than the buffer with which the image starts under UEFI.
const ADDRESSES: u32 = 110_000;
const FIRMWARES: [Firmware; 2] = [Firmware::Bios, Firmware::Uefi];

/// A configuration, and its list, which holds the source of [`frames::udp`].
struct Site(TempDir);

impl Site {
    fn new(addresses: u32) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        let rules = "[[set]]\nname = 'blocked'\nfile = 'blocked.txt'\n\
                     [[rule]]\naction = 'drop'\nsource = '@blocked'\n\
                     [[rule]]\naction = 'allow'\nprotocol = 'udp'\n";
        fs::write(site.path("box.toml"), [&config("listed")[..], rules.as_bytes()].concat())
            .unwrap();
        fs::write(site.path("blocked.txt"), lists::scattered(addresses - 1) + "10.0.0.1").unwrap();
        site.run("sets box.toml");
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn run(&self, line: &str) -> String {
        ringfence().current_dir(&self.0).args(line.split(' ')).succeeds()
    }

    fn stick(&self, firmware: Firmware) -> Machine {
        Machine::new(Boot::Usb(self.path("box.img"))).firmware(firmware).pair(Nic::Virtio)
    }
}

#[track_caller]
fn assert_has_the_list(lab: &Lab) {
    assert_filters_as(lab, "listed");
    clear_cables(lab);
    let listed = frames::udp(9, 9, 1, 60);
    let other = frames::answer(listed.clone());
    [&listed, &other].into_iter().for_each(|frame| lab.port(0).send(frame).unwrap());
    assert_eq!(lab.port(1).expect().unwrap(), other);
}

#[test]
#[ignore = "run by make interop"]
fn a_cd_carries_it() {
    let site = Site::new(ADDRESSES);
    site.run("image --config box.toml -o box.iso");
    let cd =
        format!("if=none,id=cd,media=cdrom,format=raw,file={}", site.path("box.iso").display());
    for firmware in FIRMWARES {
        let drive = [
            "-device",
            "ahci,id=sata,addr=03.0",
            "-device",
            "ide-cd,bus=sata.0,drive=cd,bootindex=0",
        ];
        let machine =
            Machine::new(Boot::Custom).firmware(firmware).args(["-drive", &cd]).args(drive);
        assert_has_the_list(&boot(machine.pair(Nic::Virtio)));
    }
}

#[test]
#[ignore = "run by make interop"]
fn each_network_loader_fetches_that_of_the_boxs_own_file() {
    let site = Site::new(ADDRESSES);
    fs::copy(site.path("box.toml"), site.path(&format!("{OWN}.toml"))).unwrap();
    site.run("pxe .");
    for client in [PXELINUX, IPXE_ON_A_BIOS, IPXE_ON_UEFI, UEFI] {
        assert_has_the_list(&netboot(site.0.path(), client));
    }
    fs::remove_file(site.path(&format!("{OWN}.sets"))).unwrap();
    for client in [PXELINUX, IPXE_ON_A_BIOS, UEFI] {
        assert_refuses(&netboot(site.0.path(), client), "was not delivered");
    }
}

#[test]
#[ignore = "run by make interop"]
fn a_server_that_has_lost_the_configuration_but_not_its_sets_gives_no_open_wire() {
    let site = Site::new(100);
    site.run("pxe tree --config box.toml");
    fs::remove_file(site.path("tree/ringfence.toml")).unwrap();
    assert_refuses(&netboot(&site.path("tree"), UEFI), "came without the configuration");
}

#[test]
#[ignore = "run by make interop"]
fn http_boot_fetches_it() {
    if is_root_or_skip(http::PURPOSE) {
        let site = Site::new(ADDRESSES);
        let served = [("ringfence.toml", "box.toml"), ("ringfence.sets", "box.sets")];
        let served = served.map(|(name, file)| (name, http::file(&site.read(file))));
        assert_has_the_list(&http::http_boot(&served).0);
    }
}

#[test]
#[ignore = "run by make interop"]
fn grub_loads_it_as_a_second_initrd() {
    let site = Site::new(ADDRESSES);
    for loader in [GRUB_2_06, GRUB_2_12] {
        let disk = Disk::fat(&[
            (DEFAULT_LOADER, &grub::program(loader)),
            (grub::SCRIPT, b"linux /ringfence.efi\ninitrd /box.toml /box.sets\nboot\n"),
            ("ringfence.efi", IMAGE),
            ("box.toml", &site.read("box.toml")),
            ("box.sets", &site.read("box.sets")),
        ]);
        assert_has_the_list(&boot(disk.machine(Firmware::Uefi)));
    }
}

#[test]
#[ignore = "run by make interop"]
fn a_stick_that_has_lost_or_damaged_either_file_forwards_nothing() {
    let site = Site::new(100);
    let mut damaged = site.read("box.sets");
    *damaged.last_mut().unwrap() ^= 1;
    fs::write(site.path("damaged"), damaged).unwrap();
    for (program, arguments, words) in [
        ("mdel", &["::/ringfence.sets"][..], "was not delivered"),
        ("mcopy", &["-o", "damaged", "::/ringfence.sets"], "damaged or cut short"),
        ("mdel", &["::/ringfence.toml"], "came without the configuration"),
    ] {
        site.run("image --config box.toml -o box.img");
        tool(program).current_dir(&site.0).args(["-i", "box.img@@1M"]).args(arguments).succeeds();
        for firmware in FIRMWARES {
            assert_refuses(&boot(site.stick(firmware)), words);
        }
    }
    let reversed = [site.read("box.sets"), site.read("box.toml")].concat();
    assert_refuses(&boot(machine().config(reversed).pair(Nic::Virtio)), "first in a loader's list");
}

#[test]
#[ignore = "run by make interop"]
fn the_largest_set_boots_from_a_stick_in_the_memory_that_check_names() {
    let site = Site::new(2_000_000);
    let printed = site.run("check box.toml");
    let (_, rest) = printed.split_once("The box needs at most ").expect(&printed);
    let mib = rest.split(' ').next().unwrap().parse().unwrap();
    site.run("image --config box.toml -o box.img");
    for firmware in FIRMWARES {
        assert_has_the_list(&boot(site.stick(firmware).memory_mib(mib)));
    }
}
