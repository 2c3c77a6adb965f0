//! A tree from `ringfence pxe` with mistakes in it, under each network loader.

use std::fs;
use std::path::Path;

use ringfence_lab::{Boot, Firmware, Machine, Nic, setup};
use ringfence_tests::{Outcome, TestBox, boot, ringfence};
use tempfile::TempDir;

use crate::disks::write_files;
use crate::{assert_filters_as, assert_is_the_default_wire, assert_refuses, config};

/// The stem of the file for the address that QEMU gives its first port.
pub const OWN: &str = "ringfence-52-54-00-12-34-56";

type Client = (Firmware, &'static str);
pub const PXELINUX: Client = (Firmware::Bios, "pxelinux.0");
pub const IPXE_ON_A_BIOS: Client = (Firmware::Bios, "ringfence.ipxe");
pub const IPXE_ON_UEFI: Client = (Firmware::Uefi, "ringfence.ipxe");
pub const UEFI: Client = (Firmware::Uefi, "ringfence.efi");

/// A tree that has the template as its `ringfence.toml`, and then `files`.
fn tree(files: &[(&str, &[u8])]) -> TempDir {
    let tree = tempfile::tempdir().unwrap();
    ringfence().arg("pxe").arg(tree.path()).succeeds();
    write_files(tree.path(), files);
    tree
}

pub fn netboot(root: &Path, (firmware, file): Client) -> TestBox {
    // On UEFI the iPXE in the port's ROM is only a driver, and runs no script.
    let machine =
        if firmware == Firmware::Uefi && file.ends_with(".ipxe") {
            let server = format!(
                "user,id=boot,restrict=on,ipv6=off,tftp={},bootfile={file}",
                root.display()
            );
            Machine::new(Boot::Kernel(setup::LOADERS.file("usr/lib/ipxe/ipxe.efi").unwrap()))
                .args(["-netdev", &server, "-device", "e1000,netdev=boot,addr=02.0,romfile="])
        } else {
            Machine::new(Boot::Network { root: root.into(), file: file.into() })
        };
    boot(machine.firmware(firmware).pair(Nic::Virtio))
}

#[test]
#[ignore = "run by make interop"]
fn the_template_never_stands_in_for_a_file_that_an_editor_misnamed() {
    let tree = tree(&[("ringfence.toml.txt", &config("meant"))]);
    for client in [PXELINUX, IPXE_ON_A_BIOS, IPXE_ON_UEFI, UEFI] {
        assert_refuses(&netboot(tree.path(), client), "ringfence.toml.txt looks like");
    }
}

#[test]
#[ignore = "run by make interop"]
fn the_fleets_file_never_stands_in_for_a_boxs_own_that_is_misnamed() {
    let misnamed = "ringfence-52:54:00:12:34:56.toml";
    let tree = tree(&[("ringfence.toml", &config("fleet")), (misnamed, &config("own"))]);
    for client in [PXELINUX, IPXE_ON_A_BIOS, UEFI] {
        assert_refuses(&netboot(tree.path(), client), &format!("{misnamed} looks like"));
    }
}

#[test]
#[ignore = "run by make interop"]
fn a_lookalike_beside_the_file_is_not_joined_to_it() {
    let (own, other) = (format!("{OWN}.toml"), format!("{OWN}.txt"));
    let tree = tree(&[(&own, &config("own")), (&other, b"not TOML")]);
    for client in [PXELINUX, IPXE_ON_A_BIOS] {
        let lab = netboot(tree.path(), client);
        assert_filters_as(&lab, "own");
        lab.console().wait_for(&format!("{other} is ignored")).unwrap();
    }
}

#[test]
#[ignore = "run by make interop"]
fn a_server_with_no_file_at_all_gives_uefi_the_default_wire() {
    let tree = tree(&[]);
    fs::remove_file(tree.path().join("ringfence.toml")).unwrap();
    assert_is_the_default_wire(&netboot(tree.path(), UEFI));
}

#[test]
#[ignore = "run by make interop"]
fn an_empty_file_gives_the_default_wire() {
    let tree = tree(&[("ringfence.toml", b"")]);
    // pxelinux takes it for a missing one, and stops.
    for client in [IPXE_ON_A_BIOS, IPXE_ON_UEFI, UEFI] {
        assert_is_the_default_wire(&netboot(tree.path(), client));
    }
}

#[test]
#[ignore = "run by make interop"]
fn ipxe_that_chains_the_image_alone_gives_no_open_wire() {
    let tree = tree(&[("ringfence.toml", &config("meant"))]);
    write_files(tree.path(), &[("site/menu.ipxe", b"#!ipxe\nchain ../ringfence.efi\n")]);
    for firmware in [Firmware::Bios, Firmware::Uefi] {
        assert_refuses(&netboot(tree.path(), (firmware, "site/menu.ipxe")), "noinitrd");
    }
}
