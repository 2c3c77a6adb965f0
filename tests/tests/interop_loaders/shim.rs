//! Secure Boot through shim: the firmware trusts shim, and shim trusts a key that the owner enrolled.

use std::fs;

use ringfence::kernel::IMAGE;
use ringfence_lab::setup::{OVMF, Tree};
use ringfence_lab::{Firmware, Mark, PATIENCE};
use ringfence_tests::{Outcome, TestBox, boot, tool};
use tempfile::TempDir;

use crate::disks::{DEFAULT_LOADER, Disk};
use crate::grub::{self, GRUB_2_06, GRUB_2_12};
use crate::variables::{Variables, guid};
use crate::{assert_filters_as, config};

const SHIM: Tree = Tree { name: "shim", packages: &["shim-unsigned"], dependencies: false };
/// What shim starts.
const SECOND_STAGE: &str = "EFI/BOOT/grubx64.efi";

/// Holds the firmware's key and the owner's.
struct Keys(TempDir);

impl Keys {
    fn new() -> Self {
        let keys = Self(tempfile::tempdir().unwrap());
        for (ending, name) in [("key", "locked"), ("pem", "firmware.pem")] {
            let published =
                OVMF.file(&format!("usr/share/ovmf/PkKek-1-snakeoil.{ending}")).unwrap();
            fs::copy(published, keys.0.path().join(name)).unwrap();
        }
        // Debian publishes that key and its passphrase, for tests like these.
        keys.run("openssl", "rsa -passin pass:snakeoil -in locked -out firmware.key");
        keys.run("openssl", "req -config /dev/null -x509 -newkey rsa:2048 -nodes -subj /CN=owner -keyout owner.key -out owner.pem");
        keys.run("openssl", "x509 -in owner.pem -outform der -out owner.der");
        keys
    }

    fn run(&self, program: &str, arguments: &str) {
        tool(program).current_dir(&self.0).args(arguments.split(' ')).succeeds();
    }

    fn sign(&self, signer: &str, program: &[u8]) -> Vec<u8> {
        fs::write(self.0.path().join("program"), program).unwrap();
        self.run(
            "sbsign",
            &format!("--key {signer}.key --cert {signer}.pem --output signed program"),
        );
        fs::read(self.0.path().join("signed")).unwrap()
    }

    /// Stores the owner's certificate as shim's key manager does, in an `EFI_SIGNATURE_LIST`.
    fn enrol(&self, variables: &Variables) {
        const LASTING_AND_HIDDEN_AFTER_BOOT: u32 = 3;
        let shim = guid(0x605dab50, 0xe046, 0x4300, 0xabb6_3dd810dd8b23);
        let x509 = guid(0xa5c059a1, 0x94e4, 0x4aa7, 0x87b5_ab155c2bf072);
        let entry = [shim.clone(), fs::read(self.0.path().join("owner.der")).unwrap()].concat();
        let sizes = [28 + entry.len(), 0, entry.len()].map(|size| (size as u32).to_le_bytes());
        let list = [x509, sizes.concat(), entry].concat();
        variables.set(&shim, "MokList", LASTING_AND_HIDDEN_AFTER_BOOT, &list);
    }

    /// Boots shim from a disk that also holds `files`.
    fn boot(&self, variables: &Variables, files: &[(&str, &[u8])]) -> (TestBox, Disk) {
        let shim = fs::read(SHIM.fetch().unwrap().join("usr/lib/shim/shimx64.efi")).unwrap();
        let disk =
            Disk::fat(&[&[(DEFAULT_LOADER, &self.sign("firmware", &shim)[..])], files].concat());
        (boot(disk.machine(Firmware::Bios).args(variables.arguments())), disk)
    }
}

#[test]
#[ignore = "run by make interop"]
fn shim_starts_the_image_once_its_key_is_enrolled() {
    let (keys, variables) = (Keys::new(), Variables::secure());
    let files =
        [(SECOND_STAGE, &keys.sign("owner", IMAGE)[..]), ("ringfence.toml", &config("shim"))];
    // shim draws a dialog, which has no line ends and whose button comes last. The firmware drops
    // what the UART does not take at once, so a busy host may need another boot to see the words.
    let shows_refusal = |_| {
        let (lab, _disk) = keys.boot(&variables, &files);
        let refusal = |shown: &str| shown.find("Security Violation").or(shown.find(" OK "));
        lab.console().wait_until(Mark::default(), PATIENCE, "shim's dialog", refusal).unwrap();
        lab.console().transcript().contains("Security Violation")
    };
    assert!((0..3).any(shows_refusal), "shim's dialog names no security violation");
    keys.enrol(&variables);
    assert_filters_as(&keys.boot(&variables, &files).0, "shim");
}

/// Under Secure Boot, GRUB 2.06 takes only a kernel that has the EFI handover entry.
#[test]
#[ignore = "run by make interop"]
fn grub_under_shim_starts_the_signed_image_with_its_initrd() {
    let (keys, variables) = (Keys::new(), Variables::secure());
    keys.enrol(&variables);
    for grub in [GRUB_2_06, GRUB_2_12] {
        let files = [
            (SECOND_STAGE, &keys.sign("owner", &grub::program(grub))[..]),
            (grub::SCRIPT, b"linux /ringfence.efi protection=shadow\ninitrd /box.toml\nboot\n"),
            ("ringfence.efi", &keys.sign("owner", IMAGE)),
            ("box.toml", &config("signed")),
        ];
        let (lab, _disk) = keys.boot(&variables, &files);
        assert_filters_as(&lab, "signed");
        assert_eq!(lab.console().status().unwrap()["protection"], "shadow");
        lab.console().wait_for("started by UEFI").unwrap();
    }
}
