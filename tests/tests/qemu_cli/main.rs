//! The `ringfence` command as a user meets it.

mod recording;
mod rehearsal;
mod replay;
mod run;
mod selftest;

use ringfence_tests::{Outcome, ringfence};

#[test]
fn help_version_and_completions_know_every_command() {
    assert_eq!(
        ringfence().arg("--version").succeeds(),
        format!("ringfence {}\n", env!("CARGO_PKG_VERSION"))
    );
    let help = ringfence().arg("--help").succeeds();
    let scripts =
        ["bash", "zsh", "fish"].map(|shell| ringfence().args(["completions", shell]).succeeds());
    for command in ["run", "check", "image", "flash", "pxe", "dmar", "sets", "recording"] {
        assert!(help.contains(&format!("\n  {command} ")), "{help}");
        assert!(scripts.iter().all(|script| script.contains(command)));
    }
    assert!(scripts.iter().all(|script| script.contains("replay") && script.contains("usb-uefi")));
}

#[test]
fn mistaken_flags_are_named_before_anything_starts() {
    let cases: [(&[&str], &str); _] = [
        (&["--nic", "e1000"], "82599"),
        (&["--set", "protection"], "protection=shadow"),
        (&["--set", "protection=shaddow"], "shadow"),
        (&["--set", "console=off"], "console=ttyS0"),
        (&["--config", "/nonexistent/box.toml"], "/nonexistent/box.toml"),
        (&["--capture", "out.pcap"], "--replay"),
        (&["--bind"], "--vfio"),
        (&["--tap", "one"], "name two"),
        (&["--tap", "same,same"], "different"),
        (&["--vfio", "eth0,eth1"], "lspci"),
        (&["--vfio", "03:00.0,03:00.1,0000:03:00.0"], "different"),
        (&["--vfio", "03:10.0"], "generator.ports=01:00.0"),
        (&["--vfio", "03:00.0", "--selftest", "--set", "selftest.dma=true"], "`dmesg`"),
        (&["--vfio-interface", "iommufd"], "--vfio <"),
        (&["--vfio", "03:00.0,03:00.1", "--vfio-interface", "cdev"], "iommufd, groups"),
        (&["--iommu", "arm"], "intel, amd"),
        (&["--iommu", "amd", "--set", "management.port=00:1e.0"], "the IOMMU's own place"),
        (&["--iommu", "amd", "--vfio", "03:00.0,03:00.1", "--set", "iova_bits=48"], "iova_bits=39"),
        (&["--nvme", "-"], "needs a file"),
        (&["--nvme", "/"], "not a plain file"),
        (&["--nvme", "/nonexistent/d.img"], "cannot make /nonexistent/d.img"),
        (&["--nvme", "/nonexistent/d.img", "--ports", "16"], "no slot for a drive"),
        (&["--nvme", "/nonexistent/d.img", "--set", "protection=strict"], "recorder"),
        (&["--duration", "soon"], "seconds"),
        (&["--firmware", "/nonexistent/hypervisor-fw"], "/nonexistent/hypervisor-fw"),
        (&["--firmware", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")], "not an ELF"),
    ];
    for (flags, words) in cases {
        ringfence().arg("run").args(flags).fails_saying(&[words]);
    }
}

#[test]
fn a_program_that_is_lacking_and_cannot_be_fetched_is_named() {
    let empty = tempfile::tempdir().unwrap();
    for (arguments, program) in [("run", "qemu-system-x86_64"), ("image", "syslinux")] {
        let mut command = ringfence();
        command.current_dir(&empty).env("PATH", empty.path()).env_remove("RINGFENCE_QEMU");
        command.env("RINGFENCE_CACHE", empty.path().join("cache"));
        command.arg(arguments).fails_saying(&[program, "not installed", "apt-get"]);
    }
    ringfence()
        .arg("run")
        .env("RINGFENCE_QEMU", "/nonexistent/qemu")
        .fails_saying(&["RINGFENCE_QEMU"]);
}
