//! What an export writes, and what it refuses.

use std::fs::File;
use std::io::Read;

use nix::pty::{Winsize, openpty};
use ringfence_recording::{Culprit, Verdict};
use ringfence_tests::recordings::{EPOCH, SECOND, seen};
use ringfence_tests::{Outcome, frames, pcapng};

use super::MIB;
use crate::captures::{gzip, read_by_tcpdump};
use crate::{Folder, holding, piping};

#[test]
fn cores_are_merged_by_time_and_equal_times_keep_their_order() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    let mut numbers = 0..;
    let mut add = |times: &[u64], horizon| {
        let frames = times.iter().zip(&mut numbers).map(|(&time, number)| {
            let mut frame = seen(time, 60);
            frame.bytes = frames::numbered(number, 60 + 997 * number as usize);
            frame
        });
        recording.add(&Vec::from_iter(frames), horizon);
    };
    add(&[2, 5, 5], 1);
    add(&[3, 5, 9], 1);
    add(&[1, 5], 6);
    add(&[6, 9], 9);
    let exported = folder.export("");
    let order = [6, 0, 3, 1, 2, 4, 7, 8, 5, 9];
    assert!(exported.read.bytes() == order.map(|it| frames::numbered(it, 60 + 997 * it as usize)));
    assert_eq!(exported.read.stamps, [1, 2, 3, 5, 5, 5, 5, 6, 9, 9].map(|time| EPOCH + time));
    assert_eq!(
        exported.notes,
        "exporting: 100%\n\
         frames written: 10, from 2026-03-01T01:00:00.000000001+01:00 to \
         2026-03-01T01:00:00.000000009+01:00\n\
         frames that the box missed: 0\ndamage: none\n"
    );
}

#[test]
fn ports_reasons_and_missed_frames_are_kept_and_tcpdump_reads_a_port_that_comes_late() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    let mut sent = Vec::from_iter((1..=5).map(|second| seen(second * SECOND, 100)));
    (sent[1].port, sent[1].verdict) = (1, Verdict::dropped(3, Culprit::Rule(0)));
    sent[2].verdict = Verdict::dropped(7, Culprit::Port(1));
    (sent[3].port, sent[3].verdict) = (2, Verdict::dropped(3, Culprit::DefaultAction));
    recording.ends.next_frame += 2;
    recording.add(&sent[..3], 0);
    recording.restart(EPOCH, &["up", "", "new\x1b[2J"]);
    (recording.snap_len, recording.ends.next_frame) = (40, recording.ends.next_frame + 30);
    recording.add(&sent[3..], 0);
    recording.ends.next_frame += 400;
    recording.commit();

    folder.notes("recording export disk -o out");
    let read = pcapng::read(&folder.read("out"));
    let frames = read.frames.iter().map(|it| (it.0.as_str(), it.1.len(), it.2, it.3.as_str()));
    assert_eq!(
        Vec::from_iter(frames),
        [
            ("up", 100, 100, ""),
            ("01:00.1", 100, 100, "dropped: filtered, rule 1"),
            ("up", 100, 100, "dropped: link_down, at port 01:00.1"),
            ("new\u{fffd}[2J", 40, 100, "dropped: filtered, default_action"),
            ("up", 40, 100, ""),
        ]
    );
    assert_eq!((read.missed_between, read.missed_in_all), (32, 432));
    assert_eq!(read_by_tcpdump(&folder.read("out")), read.bytes());

    folder.export("--frames dropped").has([2, 3, 4]).says(&["missed: 432"]);
    folder.export("--port UP").has([1, 3, 5]);
    folder.export("--port 0000:01:00.1 --port 1:0.2").has([2, 4]);
    folder.export("--port 01:00.0 --frames dropped").has([3]);
    let mut mistaken = folder.ringfence("recording export disk -o out --port down");
    mistaken.fails_saying(&["no port \"down\", only 01:00.0 (up), 01:00.1, "]);
}

#[test]
fn a_wrapped_ring_starts_at_its_first_whole_record() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    let headers = recording.add_many(0, 50, 200);
    let first = headers.iter().find(|it| it.position >= recording.ends.oldest).unwrap();
    assert!(first.position > recording.ends.oldest && first.first_frame > 0);
    folder.export("").has(first.first_frame..10_000).says(&["missed: 0", "damage: none"]);
}

#[test]
fn times_never_step_back_within_a_run_and_a_clock_that_was_wrong_is_named() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    recording.add(&[seen(10, 60), seen(20, 60)], 20);
    recording.epoch -= 15;
    recording.add(&[seen(30, 60), seen(40, 60)], 40);
    let exported = folder.export("");
    assert_eq!(exported.read.stamps, [10, 20, 20, 25].map(|time| EPOCH + time));
    assert!(!exported.notes.contains("warning"), "{}", exported.notes);

    recording.restart(0, &["up"]);
    recording.add(&[seen(7, 60)], 7);
    let exported = folder.export("");
    assert_eq!(exported.read.stamps[4..], [7]);
    exported.says(&["no time of day for 1 frame,", "set back 1 time;"]);
}

#[test]
fn nothing_to_export_gives_a_file_that_tcpdump_reads_and_says_why() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    assert!(folder.notes("recording export disk -o out").contains("nothing has been recorded"));
    assert!(read_by_tcpdump(&folder.read("out")).is_empty());
    recording.add_many(60, 2, 2);
    let span = "starts at 2026-03-01T01:01:00+01:00 and ends at 2026-03-01T01:01:03+01:00";
    for flags in ["--from 2027-01-01", "--to 2020-01-01", "--frames dropped"] {
        folder.export(flags).has([]).says(&["no frame matches", span]);
    }
}

#[test]
fn a_mistake_is_named_and_overwrites_nothing() {
    let folder = Folder::new();
    folder.recording(4 * MIB).add_many(0, 2, 2);
    folder.notes("recording export disk -o out");
    let (disk, out) = (folder.read("disk"), folder.read("out"));
    let mut newer = disk[..4096].to_vec();
    newer[16] = 2;
    let crc = gzip(&newer[..4092]);
    newer[4092..].copy_from_slice(&crc[crc.len() - 8..][..4]);
    folder.write("newer", [&newer, &disk[4096..]].concat());
    folder.write("disk.gz", gzip(&disk));
    folder.write("copy", &disk);
    folder.write("capture", &out);
    folder.write("empty", "");
    folder.stick("blank");
    std::os::unix::fs::symlink("disk", folder.path("link")).unwrap();
    for (line, words) in [
        ("disk -o link", "the same file"),
        ("disk -o copy", "copy holds a recording"),
        ("newer -o out", "version 2"),
        ("disk.gz -o out", "compressed"),
        ("capture -o out", "a capture already"),
        ("empty -o out", "it is empty"),
        ("blank -o out", "holds no recording"),
        (". -o out", "neither a disk nor a file"),
        ("edge-1 -o out", "a running box needs --key"),
        ("disk -o out --known-hosts file", "--key"),
        ("disk -o out --from 2026-03-02 --to 2026-03-01", "is not before"),
        ("disk -o out --from 01/03/2026", "2026-03-01T14:30:00Z"),
        ("disk -o out --last 5", "30s"),
        ("disk -o out --last 5m --to 14:30", "cannot be used with"),
    ] {
        folder.ringfence(&format!("recording export {line}")).fails_saying(&[words]);
    }
    let from_input = || folder.ringfence("recording export - -o out");
    from_input().stdin(piping(disk.clone())).fails_saying(&["a pipe"]);
    let mut onto_itself = folder.ringfence("recording export disk -o -");
    let appended = File::options().append(true).open(folder.path("disk")).unwrap();
    onto_itself.stdout(appended).fails_saying(&["the same file"]);
    let mut to_full = folder.ringfence("recording export disk -o /dev/full");
    to_full.fails_saying(&["cannot write /dev/full", "No space"]);
    assert!(
        folder.read("disk") == disk && folder.read("copy") == disk && folder.read("out") == out
    );
    from_input().stdin(holding(disk)).succeeds();
}

#[test]
fn a_terminal_gets_a_bar() {
    let folder = Folder::new();
    folder.recording(4 * MIB).add_many(0, 2, 2);
    let size = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    let (terminal, mut shown) = (openpty(&size, None).unwrap(), Vec::new());
    let mut command = folder.ringfence("recording export disk -o out");
    command.env("TERM", "xterm").stderr(terminal.slave).succeeds();
    let mut screen = File::from(terminal.master);
    while !shown.ends_with(b"damage: none") {
        shown.push(0);
        screen.read_exact(shown.last_chunk_mut::<1>().unwrap()).unwrap();
    }
    let shown = String::from_utf8(shown).unwrap();
    assert!(shown.contains("exporting:   0% [") && shown.contains("exporting: 100%"), "{shown}");
}
