//! The image as a UEFI application on a disk: started unasked, from the shell, or by a boot entry.

use ringfence::kernel::IMAGE;
use ringfence_lab::{Boot, Firmware, Machine, Nic};
use ringfence_tests::{TestBox, boot};

use crate::disks::{DEFAULT_LOADER, Disk};
use crate::variables::{Variables, guid, wide, without};
use crate::{assert_filters_as, assert_is_the_default_wire, assert_refuses, config};

const TEMPLATE: &[u8] = b"# Only comments.\n";

fn stick(files: &[(&str, &[u8])]) -> Disk {
    Disk::fat(&[&[(DEFAULT_LOADER, IMAGE)], files].concat())
}

#[test]
#[ignore = "run by make interop"]
fn a_misnamed_or_misplaced_file_is_named_and_nothing_is_forwarded() {
    let meant = config("meant");
    for files in [
        &[("ringfence.toml.txt", &meant[..])][..],
        &[("EFI/BOOT/ringfence.toml", &meant), ("ringfence.toml", TEMPLATE)],
    ] {
        let words = format!("/{} looks like the configuration", files[0].0);
        assert_refuses(&boot(stick(files).machine(Firmware::Uefi)), &words);
    }
    let (stick, other) = (stick(&[]), Disk::fat(&[("ringfence.toml", &meant)]));
    assert_refuses(&boot(stick.machine(Firmware::Uefi).args(other.fitted())), "on another volume");
}

#[test]
#[ignore = "run by make interop"]
fn a_backup_beside_the_file_draws_only_a_warning() {
    let stick =
        stick(&[("ringfence.toml.bak", &config("old")), ("ringfence.toml", &config("new"))]);
    let lab = boot(stick.machine(Firmware::Uefi));
    assert_filters_as(&lab, "new");
    lab.console().wait_for("/ringfence.toml.bak is ignored").unwrap();
}

#[test]
#[ignore = "run by make interop"]
fn what_desktops_leave_of_a_deleted_file_is_no_configuration() {
    let left = ["._ringfence.toml", ".Trashes/501/ringfence.toml", "$RECYCLE.BIN/$R1.toml"];
    let stick = stick(&left.map(|path| (path, &b"left over"[..])));
    assert_is_the_default_wire(&boot(stick.machine(Firmware::Uefi)));
}

/// Starts a machine that has `disk`, and no boot order but that of its `variables`.
fn boot_with(disk: &Disk, variables: &Variables) -> TestBox {
    let fitted = disk.fitted().map(|argument| argument.replace(",bootindex=1", ""));
    // OVMF would wait for each way of booting from the network to fail.
    let machine = Machine::new(Boot::Custom).args(without(&["IPv4Support", "IPv6Support"]));
    boot(machine.args(variables.arguments()).args(fitted).pair(Nic::Virtio))
}

#[test]
#[ignore = "run by make interop"]
fn the_shell_passes_its_arguments() {
    let run = |line: &str| {
        let script = format!("fs0:\r\ncd tools\r\n{line}\r\n");
        let disk = Disk::fat(&[
            ("tools/ringfence.efi", IMAGE),
            ("tools/box.toml", &config("shell")),
            ("startup.nsh", script.as_bytes()),
        ]);
        let lab = boot_with(&disk, &Variables::plain());
        lab.console().wait_for("startup.nsh").unwrap();
        lab.console().type_keys("\r").unwrap();
        (lab, disk)
    };
    assert_filters_as(&run(r"ringfence.efi initrd=\tools\box.toml").0, "shell");
    assert_refuses(&run("ringfence.efi box.toml").0, "box.toml looks like the configuration");
}

/// An `EFI_LOAD_OPTION` that starts `\ringfence.efi`, on whichever disk, with `options`.
fn boot_entry(options: &[u8]) -> Vec<u8> {
    let file = wide(r"\ringfence.efi");
    let path = [&[4, 4, 4 + file.len() as u8, 0][..], &file, &[0x7f, 0xff, 4, 0]].concat();
    [&[1, 0, 0, 0, path.len() as u8, 0][..], &wide("Ringfence"), &path, options].concat()
}

#[test]
#[ignore = "run by make interop"]
fn a_boot_entry_passes_its_options_even_when_the_firmware_passes_the_whole_entry() {
    const LASTING: u32 = 7;
    let global = guid(0x8be4df61, 0x93ca, 0x11d2, 0xaa0d_00e098032b8c);
    let disk = Disk::fat(&[("ringfence.efi", IMAGE), ("rules", &config("entry"))]);
    let options = wide("initrd=rules protection=shadow");
    for options in [boot_entry(&options), options] {
        let variables = Variables::plain();
        variables.set(&global, "Boot0100", LASTING, &boot_entry(&options));
        variables.set(&global, "BootOrder", LASTING, &[0, 1]);
        let lab = boot_with(&disk, &variables);
        assert_filters_as(&lab, "entry");
        assert_eq!(lab.console().status().unwrap()["protection"], "shadow");
    }
}

#[test]
#[ignore = "run by make interop"]
fn qemus_kernel_option_passes_its_initrd() {
    let machine = Machine::new(Boot::Image(IMAGE)).firmware(Firmware::Uefi).pair(Nic::Virtio);
    assert_filters_as(&boot(machine.config(config("direct"))), "direct");
}
