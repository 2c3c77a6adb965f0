//! Standard input and output, streams that are closed or full, and inputs that never end.

use std::fs::File;
use std::process::Stdio;

use ringfence::kernel::IMAGE;
use ringfence_tests::Outcome;

use crate::{Folder, holding, piping};

fn full() -> Stdio {
    File::options().write(true).open("/dev/full").unwrap().into()
}

fn closed() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

#[test]
fn a_closed_or_full_output_is_a_failure_and_no_panic() {
    let folder = Folder::new();
    folder.stick("stick");
    folder.write("box.toml", "");
    let lines = [
        "pxe tree",
        "flash stick -y",
        "check box.toml",
        "image --bare -o -",
        "completions zsh",
        "-V",
    ];
    for line in lines {
        folder.ringfence(line).stdout(full()).fails_saying(&["standard output", "No space left"]);
        // Another test's child may hold the pipe's other end for a moment, as it starts.
        let code = folder.ringfence(line).stdout(closed()).output().unwrap().status.code();
        assert!(matches!(code, Some(0 | 1)), "{line} ended with {code:?}");
    }
}

#[test]
fn a_closed_or_full_standard_error_changes_no_outcome() {
    let folder = Folder::new();
    folder.stick("stick");
    for stream in [full, closed] {
        for (line, code) in [("image --bare", 0), ("flash stick -y", 0), ("check no", 1), ("no", 2)]
        {
            let ended = folder.ringfence(line).stderr(stream()).output().unwrap();
            assert_eq!(ended.status.code(), Some(code), "{line}");
        }
    }
}

#[test]
fn an_endless_input_is_refused_at_its_limit_or_sooner() {
    let folder = Folder::new();
    folder.stick("stick");
    for (line, cause) in [
        ("check FILE", "limit of 1 MiB"),
        ("image --config FILE", "limit of 1 MiB"),
        ("image --efi FILE", "limit of 8 MiB"),
        ("run --firmware FILE", "limit of 32 MiB"),
        ("dmar FILE", "limit of 32 MiB"),
        ("run --replay FILE", "not a pcap"),
    ] {
        for name in ["/dev/zero", "-"] {
            let mut command = folder.ringfence(&line.replace("FILE", name));
            command.stdin(File::open("/dev/zero").unwrap()).fails_saying(&[cause]);
        }
    }
    let mut asking = folder.ringfence("flash stick");
    asking.stdin(File::open("/dev/zero").unwrap()).fails_saying(&["nothing was written"]);

    File::create(folder.path("sparse")).unwrap().set_len((64 << 30) + 1).unwrap();
    folder.ringfence("run --replay sparse").fails_saying(&["limit of 64 GiB"]);
}

#[test]
fn a_dash_is_standard_input_or_output() {
    let folder = Folder::new();
    folder.write("box.toml", "ring = 128\n");
    folder.notes("image --config box.toml -o disk");
    for (line, input) in [
        ("image --config - -o -", b"ring = 128\n".as_slice()),
        ("image --config box.toml --efi - -o /dev/stdout", IMAGE),
    ] {
        let written = folder.ringfence(line).stdin(piping(input)).output().unwrap().stdout;
        assert!(written == folder.read("disk"), "{line}");
    }
    let cut = &crate::captures::plain_pcap()[..50];
    for input in [Stdio::from(piping(cut)), holding(cut).into()] {
        let mut replay = folder.ringfence("run --replay -");
        replay.stdin(input).fails_saying(&["cannot replay standard input", "frame 1", "truncated"]);
    }
    let mut firmware = folder.ringfence("run --firmware -");
    firmware.stdin(piping("text")).fails_saying(&["standard input is not an ELF"]);

    for line in ["image --config - --efi -", "run --config /dev/stdin --replay -"] {
        folder.ringfence(line).fails_saying(&["cannot both be standard input"]);
    }
    folder.ringfence("flash - --yes").fails_saying(&["image -o -"]);
    folder.ringfence("pxe -").fails_saying(&["name a folder"]);
    assert!(!folder.path("-").exists());
}

#[test]
fn binary_output_is_kept_off_a_terminal_and_apart_from_messages() {
    let folder = Folder::new();
    let terminal = nix::pty::openpty(None, None).unwrap();
    folder.ringfence("image --bare -o -").stdout(terminal.slave).fails_saying(&["a terminal"]);

    folder.write("in.pcap", crate::captures::plain_pcap());
    let both = File::create(folder.path("both")).unwrap();
    let mut mixed = folder.ringfence("run --replay in.pcap --capture -");
    mixed.stdout(both.try_clone().unwrap()).stderr(both).fails();
    assert!(String::from_utf8(folder.read("both")).unwrap().contains("would be mixed"));
}
