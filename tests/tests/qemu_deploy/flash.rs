//! `ringfence flash`, on files and on loop devices that the tests make; and `recording` on such devices.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use ringfence_tests::recordings::Recording;
use ringfence_tests::{Outcome, is_root_or_skip, pcapng, ringfence, skip, tool};

use crate::disk::assert_sound_gpt;

const OLD: u8 = 0xa5;

fn used_stick(folder: &Path, mib: usize) -> PathBuf {
    let path = folder.join(format!("stick-{mib}"));
    fs::write(&path, vec![OLD; mib << 20]).unwrap();
    path
}

#[track_caller]
fn assert_untouched(stick: &Path) {
    assert!(fs::read(stick).unwrap().iter().all(|&byte| byte == OLD));
}

fn flash(device: &Path, flags: &[&str]) -> Command {
    let mut command = ringfence();
    command.arg("flash").arg(device).args(flags);
    command
}

#[test]
fn it_asks_first_and_writes_the_same_bytes_as_image() {
    let folder = tempfile::tempdir().unwrap();
    let stick = used_stick(folder.path(), 16);
    let answer = |text: &str| {
        fs::write(folder.path().join("answer"), text).unwrap();
        File::open(folder.path().join("answer")).unwrap()
    };
    for refusal in ["", "\n", "no\n", "yesterday\n"] {
        flash(&stick, &[]).stdin(answer(refusal)).fails_saying(&[
            "will be lost",
            "nothing was written",
            "--yes",
        ]);
    }
    assert_untouched(&stick);

    let report = flash(&stick, &[]).stdin(answer("Y\n")).succeeds();
    assert!(report.contains("16.0 MiB") && report.contains("verified"), "{report}");
    ringfence().current_dir(&folder).arg("image").succeeds();
    assert!(fs::read(stick).unwrap() == fs::read(folder.path().join("ringfence.img")).unwrap());
}

#[test]
fn what_cannot_take_the_disk_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let small = used_stick(folder.path(), 15);
    flash(&small, &["--yes", "--force"]).fails_saying(&["too small", "16.0 MiB"]);
    assert_untouched(&small);
    flash(folder.path(), &["--yes"]).fails_saying(&["neither a disk nor a file"]);
    flash(&folder.path().join("absent"), &["--yes"]).fails_saying(&["No such file"]);
    assert!(!folder.path().join("absent").exists());
}

struct LoopDevice(PathBuf);

impl LoopDevice {
    fn attach(file: &Path, flags: &[&str]) -> Option<Self> {
        let attached =
            tool("losetup").args(["--find", "--show"]).args(flags).arg(file).output().unwrap();
        if !attached.status.success() {
            skip(&format!(
                "this host gives no loop device: {}",
                String::from_utf8_lossy(&attached.stderr)
            ));
            return None;
        }
        Some(Self(String::from_utf8(attached.stdout).unwrap().trim().into()))
    }
}

impl Drop for LoopDevice {
    fn drop(&mut self) {
        let _ = tool("losetup").arg("--detach").arg(&self.0).status();
    }
}

#[test]
fn a_disk_must_be_free_and_removable_or_forced() {
    if !is_root_or_skip("a loop device") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let stick = used_stick(folder.path(), 40);
    let Some(device) = LoopDevice::attach(&stick, &[]) else { return };

    flash(&device.0, &["--yes"]).fails_saying(&["fixed disk", "--force"]);
    flash(&stick, &["--yes"]).fails_saying(&["in use by /dev/loop"]);
    ringfence().args(["image", "-o"]).arg(&device.0).fails_saying(&["ringfence flash"]);
    let holder =
        File::options().read(true).custom_flags(nix::libc::O_EXCL).open(&device.0).unwrap();
    flash(&device.0, &["--yes", "--force"]).fails_saying(&["in use"]);
    drop(holder);
    assert_untouched(&stick);

    let report = flash(&device.0, &["--yes", "--force"]).succeeds();
    assert!(report.contains("loop device on") && report.contains("40.0 MiB"), "{report}");
    drop(device);
    assert_sound_gpt(&stick);

    for (flags, cause) in
        [(&["--read-only"][..], "write-protected"), (&["--sector-size", "4096"], "4096 bytes")]
    {
        let Some(device) = LoopDevice::attach(&stick, flags) else { return };
        flash(&device.0, &["--yes", "--force"]).fails_saying(&[cause]);
    }
}

#[test]
fn a_mounted_disk_is_refused_even_when_forced() {
    if !is_root_or_skip("mounting a loop device") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (stick, place) = (used_stick(folder.path(), 20), folder.path().join("my stick"));
    fs::create_dir(&place).unwrap();
    tool("mke2fs").args(["-q", "-t", "ext4"]).arg(&stick).succeeds();
    let Some(device) = LoopDevice::attach(&stick, &[]) else { return };

    // The mount lives in a namespace that ends with its thread.
    let refuse_while_mounted = || {
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
            .unwrap();
        match mount(Some(&device.0), &place, Some("ext4"), MsFlags::MS_RDONLY, None::<&str>) {
            Ok(()) => {
                flash(&device.0, &["--yes", "--force"]).fails_saying(&["mounted on", "my stick"])
            }
            Err(error) => skip(&format!("this host mounts no loop device: {error}")),
        }
    };
    std::thread::scope(|scope| scope.spawn(refuse_while_mounted).join().unwrap());
}

#[test]
fn a_recorders_drive_has_the_same_guards_and_may_have_large_sectors() {
    if !is_root_or_skip("a loop device") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let stick = used_stick(folder.path(), 8);
    let recording = |verb: &str, device: &Path, flags: &[&str]| {
        let mut command = ringfence();
        command.current_dir(&folder).args(["recording", verb]).arg(device).args(flags);
        command
    };
    let Some(device) = LoopDevice::attach(&stick, &["--sector-size", "4096"]) else { return };
    recording("init", &device.0, &["--yes"]).fails_saying(&["every NVMe drive", "--force"]);
    recording("init", &stick, &["--yes"]).fails_saying(&["in use by /dev/loop"]);
    assert_untouched(&stick);
    recording("init", &device.0, &["--yes", "--force"]).succeeds();
    drop(device);

    Recording::create(&stick, 8 << 20).add_many(0, 5, 10);
    let Some(device) = LoopDevice::attach(&stick, &["--read-only"]) else { return };
    recording("init", &device.0, &["--yes", "--force"]).fails_saying(&["write-protected"]);
    recording("export", &device.0, &["-o", "stick-8"]).fails_saying(&["holds a recording"]);
    recording("export", &device.0, &["-o", "out"]).succeeds();
    assert_eq!(pcapng::read(&fs::read(folder.path().join("out")).unwrap()).frames.len(), 50);
}
