//! Huge and hostile recordings take few reads and little memory.

use std::os::unix::fs::FileExt;
use std::process::Command;

use ringfence_recording::{Checkpoint, Label};
use ringfence_tests::recordings::{SECOND, seen};
use ringfence_tests::{Outcome, pcapng, ringfence};

use super::ranges::at;
use super::{Exported, MIB};
use crate::Folder;

/// Exports with a heap of so many MiB, and also gives the number of reads that it took.
fn export_within(folder: &Folder, mib: u64, flags: &str) -> (Exported, u64) {
    // A shell's own counts include those of the children that it has waited for.
    let script = format!(
        "ulimit -d {} && \"$0\" recording export disk -o - {flags} >out 2>notes; cat /proc/$$/io",
        mib << 10
    );
    let mut shell = Command::new("sh");
    let counts = shell.current_dir(&folder.0).args(["-c", &script]).arg(ringfence().get_program());
    let counts = counts.succeeds();
    let reads = counts.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse().ok());
    let notes = String::from_utf8(folder.read("notes")).unwrap();
    assert!(notes.contains("frames written"), "{notes}");
    (Exported { read: pcapng::read(&folder.read("out")), notes }, reads.unwrap())
}

#[test]
fn a_short_range_of_a_terabyte_takes_few_reads() {
    let folder = Folder::new();
    let mut recording = folder.recording(1 << 40);
    // Holes stand for most of the records, and count as damage where the range has them.
    for island in 0..16 {
        recording.ends.head = island << 36;
        recording.add_many(1500 * island, 1500, 1);
    }
    let range = format!("--from {} --to {}", at(14_900 * SECOND), at(14_910 * SECOND));
    let (exported, reads) = export_within(&folder, 16, &range);
    exported.has(14_900..14_910).says(&["damage: none"]);
    assert!(reads < 3000, "{reads} reads, of 24,000 records");
    folder.export("--last 25m").has(22_499..24_000).says(&["in 1 place"]);
}

#[test]
fn a_horizon_that_never_moves_keeps_only_headers_waiting() {
    let folder = Folder::new();
    let mut recording = folder.recording(64 * MIB);
    for first in (1..=4000).step_by(25) {
        recording.add(&Vec::from_iter((first..first + 25).map(|it| seen(it * SECOND, 9000))), 0);
    }
    recording.add(&[seen(0, 60)], 0);
    export_within(&folder, 16, "").0.has(0..=4000);
}

#[test]
fn records_that_all_overlap_are_given_out_early_and_that_is_said() {
    let folder = Folder::new();
    let mut recording = folder.recording(256 * MIB);
    let mut frames = vec![seen(SECOND, 9000); 28];
    (frames[0].time, frames[0].port) = (0, 1);
    let first = recording.add(&frames, 0);
    let (offset, mut record) = (recording.ends.label.locate(0).0, vec![0; first.bytes()]);
    recording.file.read_exact_at(&mut record, offset).unwrap();
    for index in 1..800 {
        let (position, first_frame) = (recording.ends.head, 28 * index);
        let header = ringfence_recording::Header { position, first_frame, ..first };
        header.write(&mut record);
        recording.overwrite(position, &record);
        recording.ends.follow(&header);
    }
    recording.commit();
    let (exported, _) = export_within(&folder, 160, "--port 01:00.1");
    exported.says(&["frames written: 800,", "could not be put in order"]);
}

#[test]
fn a_small_file_that_claims_exabytes_ends_at_once() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    let label = Label::new(recording.ends.label.id, 1 << 61).unwrap();
    recording.file.write_all_at(&label.front(), 0).unwrap();
    recording.ends.label = label;
    recording.add_many(0, 3, 1);
    recording.ends = Checkpoint { head: label.ring, ..recording.ends };
    recording.commit();
    for flags in ["", "--last 1h --port up"] {
        let (exported, reads) = export_within(&folder, 16, flags);
        exported.has(0..3).says(&["cut short", "in 1 place"]);
        assert!(reads < 10_000, "{reads}");
    }
}
