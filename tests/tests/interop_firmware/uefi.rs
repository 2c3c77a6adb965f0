//! OVMF with strict NX, and the search for a configuration by TFTP.

use ringfence::kernel::IMAGE;
use ringfence_lab::setup::OVMF;
use ringfence_lab::{Boot, Firmware, Machine, Nic};
use ringfence_tests::{assert_forwards, boot, machine};
use std::fs;
use tempfile::TempDir;

const OWN_FILE: &str = "fleet/ringfence-52-54-00-12-34-56.toml";
const COMMON: &str = "protection = \"shadow\"\nwire = [{ ports = [\"01:00.0\", \"01:00.1\"] }]\n";

#[test]
#[ignore = "run by make interop"]
fn firmware_with_strict_nx_boots_the_image() {
    let flash = |name| {
        let file = OVMF.file(&format!("usr/share/OVMF/{name}")).unwrap();
        ["-drive".into(), format!("if=pflash,format=raw,snapshot=on,file={}", file.display())]
    };
    let smm = ["-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"];
    let strict = machine().args(smm).args(flash("OVMF_CODE_4M.secboot.strictnx.fd"));
    let lab = boot(strict.args(flash("OVMF_VARS_4M.fd")).pair(Nic::Virtio));
    lab.console().wait_for("started by UEFI").unwrap();
    assert_forwards(&lab);
}

fn tftp_root() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("fleet")).unwrap();
    fs::write(root.path().join("fleet/ringfence.efi"), IMAGE).unwrap();
    fs::write(root.path().join("fleet/ringfence.toml"), COMMON).unwrap();
    root
}

/// Boots with OVMF's own PXE stack, or with the iPXE in the port's option ROM.
fn netboot(root: &TempDir, option_rom: bool) -> Machine {
    let network = format!(
        "user,id=boot,restrict=on,ipv6=off,tftp={},bootfile=fleet/ringfence.efi",
        root.path().display()
    );
    let port = if option_rom { "e1000" } else { "virtio-net-pci,romfile=" };
    let port = format!("{port},netdev=boot,addr=03.0,mac=52:54:00:12:34:56,bootindex=0");
    let devices = ["-netdev", &network, "-device", &port, "-device", "virtio-rng-pci,addr=04.0"];
    Machine::new(Boot::Custom).firmware(Firmware::Uefi).args(devices).pair(Nic::Virtio)
}

#[test]
#[ignore = "run by make interop"]
fn the_common_file_stands_in_for_an_absent_one() {
    let root = tftp_root();
    for option_rom in [false, true] {
        let lab = boot(netboot(&root, option_rom));
        assert_eq!(lab.wait_until_forwarding().unwrap()["protection"], "shadow");
        lab.console().wait_for(&format!("tftp://10.0.2.2/{OWN_FILE}: not found")).unwrap();
        lab.console().wait_for(&format!("fleet/ringfence.toml: {} bytes", COMMON.len())).unwrap();
    }
}

#[test]
#[ignore = "run by make interop"]
fn the_common_file_never_stands_in_for_one_that_cannot_be_read() {
    let root = tftp_root();
    fs::write(root.path().join(OWN_FILE), "#\n".repeat(600_000)).unwrap();
    let lab = boot(netboot(&root, false));
    let refusal = lab.wait_until_ready().unwrap_err().to_string();
    assert!(refusal.contains("larger than the limit of 1 MiB"), "{refusal}");
    lab.console().wait_for(&format!("{OWN_FILE}: 1200000 bytes")).unwrap();
}
