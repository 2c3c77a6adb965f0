//! What the command writes destroys nothing else, and nothing is left lying about.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::time::{Duration, Instant};

use nix::sys::signal::SIGKILL;
use ringfence::kernel::IMAGE;
use ringfence_lab::{PATIENCE, Tethered};
use ringfence_tests::{Outcome, is_root_or_skip};

use crate::Folder;

const CONFIG: &[u8] = b"ring = 128\n";

#[test]
fn no_output_overwrites_an_input_under_any_name() {
    let folder = Folder::new();
    folder.write("box.toml", CONFIG);
    folder.write("own.efi", IMAGE);
    folder.write("in.pcap", crate::captures::plain_pcap());
    symlink("box.toml", folder.path("link")).unwrap();
    fs::hard_link(folder.path("box.toml"), folder.path("twin")).unwrap();
    folder.notes("image --config box.toml -o stick");
    folder.notes("pxe tree");
    folder.write("tree/ringfence.ipxe", CONFIG);
    let names = ["box.toml", "own.efi", "in.pcap", "stick", "tree/ringfence.ipxe"];
    let before = names.map(|name| folder.read(name));

    for line in [
        "image --config box.toml -o box.toml",
        "image --config box.toml -o link",
        "image --config link -o ./twin",
        "image --config - -o box.toml",
        "image --efi own.efi -o own.efi",
        "flash stick --yes --config stick",
        "pxe tree --config tree/ringfence.ipxe",
        "run --replay in.pcap --capture in.pcap",
        "run --replay in.pcap --config box.toml --capture box.toml",
        "run --replay in.pcap --efi own.efi --capture own.efi",
        "run --replay in.pcap --firmware own.efi --capture own.efi",
    ] {
        let config = File::open(folder.path("box.toml")).unwrap();
        folder.ringfence(line).stdin(config).fails_saying(&["name the same file"]);
    }
    let appended = File::options().append(true).open(folder.path("box.toml")).unwrap();
    let mut to_output = folder.ringfence("image --config box.toml -o -");
    to_output.stdout(appended).fails_saying(&["name the same file"]);
    assert!(names.map(|name| folder.read(name)) == before);

    folder.notes("pxe tree --config tree/ringfence.toml --efi tree/ringfence.efi");
}

#[test]
fn a_link_stays_a_link_even_if_it_leads_nowhere_yet() {
    let folder = Folder::new();
    fs::create_dir(folder.path("releases")).unwrap();
    symlink("releases/current", folder.path("latest")).unwrap();
    symlink("next.efi", folder.path("releases/current")).unwrap();
    for _ in 0..2 {
        folder.notes("image --bare -o latest");
        assert!(folder.path("latest").is_symlink() && folder.path("releases/current").is_symlink());
        assert!(folder.read("releases/next.efi") == IMAGE);
    }
    symlink("loop", folder.path("loop")).unwrap();
    folder.ringfence("image --bare -o loop").fails_saying(&["cannot write loop", "form a loop"]);
}

#[test]
fn a_replaced_file_keeps_its_mode_and_its_owner() {
    let folder = Folder::new();
    let path = folder.path("ringfence.efi");
    // The usual umask would take the group's right to write.
    for mode in [0o664, 0o600] {
        folder.write("ringfence.efi", "old");
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        folder.notes("image --bare");
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, mode);
    }
    if is_root_or_skip("giving a file away") {
        chown(&path, Some(1234), Some(5678)).unwrap();
        folder.notes("image --bare");
        let replaced = fs::metadata(&path).unwrap();
        assert_eq!((replaced.uid(), replaced.gid()), (1234, 5678));
    }
}

#[test]
fn a_second_flash_keeps_off_a_file_that_the_first_holds() {
    let folder = Folder::new();
    folder.stick("stick");
    let (unanswered, _keyboard) = std::io::pipe().unwrap();
    let mut first = folder.ringfence("flash stick");
    first.stdin(unanswered);
    let mut first = ringfence_tests::Background::start(first);
    first.wait_for("stick: a file");
    folder.ringfence("flash stick --yes").fails_saying(&["in use", "second `ringfence flash`"]);
    assert!(folder.read("stick").iter().all(|&byte| byte == 0));
    first.signal(SIGKILL);
    first.finish();
    folder.notes("flash stick --yes");
}

#[test]
fn a_killed_command_leaves_no_draft_and_no_folder() {
    let (folder, temporary) = (Folder::new(), Folder::new());
    folder.write("in.pcap", crate::captures::plain_pcap());
    // This QEMU passes the checks of its release and its devices, and then never connects.
    let script = "#!/bin/sh\ncase $* in *--version|*help) echo 'version 11.0 name \"igb\"';;\n\
                  *) : >started; exec sleep 600;; esac\n";
    folder.write("script", script);
    // Copied by another process, as a file that this one has just written may still be open in a fork.
    let mut install = std::process::Command::new("install");
    install.current_dir(&folder.0).args(["script", "qemu"]).succeeds();

    let mut run = folder.ringfence("run --nic igb --replay in.pcap --capture out.pcap");
    run.env("RINGFENCE_QEMU", folder.path("qemu")).env("TMPDIR", temporary.0.path());
    let run = Tethered::spawn(run).unwrap();
    let count = |folder: &Folder| fs::read_dir(&folder.0).unwrap().count();
    wait_until("QEMU starts", || folder.path("started").exists());
    assert!(count(&folder) == 5 && count(&temporary) > 0, "there is a draft and a folder");
    drop(run);
    wait_until("they are gone", || (count(&folder), count(&temporary)) == (4, 0));
}

#[track_caller]
fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "time ran out before {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
