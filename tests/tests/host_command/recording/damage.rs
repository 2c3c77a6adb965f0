//! Power cuts, damage of each kind, and a recording of the first release.

use std::os::unix::fs::FileExt;

use ringfence_recording::{BLOCK, RING_AT};
use ringfence_tests::Outcome;
use ringfence_tests::recordings::{EPOCH, SECOND, seen};

use super::MIB;
use super::ranges::at;
use crate::Folder;

#[test]
fn the_log_goes_on_past_its_checkpoint_and_what_a_power_cut_left_stays_out() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    recording.add_many(0, 2, 1);
    recording.add(&[seen(2 * SECOND, 60)], 0);
    let before_the_loss = recording.ends;
    let [lost, ..] = [3, 4, 5].map(|second| recording.add(&[seen(second * SECOND, 60)], 0));
    recording.overwrite(lost.position + 200, &[0xff]);
    folder.export("").has(0..3).says(&["damage: none"]);

    recording.ends = before_the_loss;
    recording.restart(EPOCH, &["up"]);
    recording.add(&[seen(10 * SECOND, 60)], 0);
    folder.export("").has([0, 1, 2, 10]).says(&["damage: none"]);
    recording.file.write_all_at(&[0; 2 * BLOCK], BLOCK as u64).unwrap();
    folder.export("").has([0, 1, 2, 10]).says(&["both checkpoints", "damage: none"]);

    // The write that should have covered a leftover fails.
    recording.ends.head += BLOCK as u64;
    recording.add_many(11, 1, 1);
    folder.export("").has([0, 1, 2, 10, 11]).says(&["4096 bytes in 1 place"]);
}

#[test]
fn damage_is_stepped_over_and_counted() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    let headers = recording.add_many(0, 20, 10);
    assert_eq!(headers[0].bytes(), 3 * BLOCK);
    let without = |lost: &[u64]| Vec::from_iter((0..200).filter(|it| !lost.contains(&(it / 10))));

    recording.overwrite(headers[3].position + 5000, &[0xff]);
    folder.export("").has(without(&[3])).says(&["12288 bytes in 1 place, with 10 frames"]);
    recording.overwrite(headers[4].position, &[0; 4 * BLOCK]);
    let says = ["36864 bytes in 1 place, with up to 30 frames", "missed: 0"];
    folder.export("").has(without(&[3, 4, 5])).says(&says);
    for index in [0, 19] {
        recording.overwrite(headers[index].position + 20, &[0xff]);
    }
    let says = ["61440 bytes in 3 places, with up to 50 frames", "missed: 0"];
    let exported = folder.export("");
    let read = &exported.has(without(&[0, 3, 4, 5, 19])).says(&says).read;
    // Whoever is given only the file sees the gaps too.
    assert_eq!((read.missed_between, read.missed_in_all), (40, 50));
    let marked =
        read.frames.iter().zip(exported.seconds()).filter(|(frame, _)| !frame.3.is_empty());
    let mark = "after a part of the recording that cannot be read";
    let marked = Vec::from_iter(marked.map(|(frame, second)| (second, frame.3.as_str())));
    assert_eq!(marked, [(10, mark), (60, mark)]);

    let range = |from, to| format!("--from {} --to {}", at(from * SECOND), at(to * SECOND));
    folder.export(&range(80, 120)).has(80..120).says(&["damage: none"]);
    folder.export(&range(45, 70)).has(60..70).says(&["in 1 place"]);
    folder.export("--last 5s").has(184..190);
}

#[test]
fn a_wrapped_ring_is_read_without_its_label_or_without_its_checkpoints() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    recording.add_many(0, 60, 100);
    let (whole, sound) = (folder.export("").seconds(), folder.read("disk"));
    assert_eq!(whole.last(), Some(&5999));
    let older = (recording.ends.serial + 1) % 2 + 1;
    for (blocks, words) in [
        (0..1, "its label is damaged"),
        (older..older + 1, "damage: none"),
        (1..3, "both checkpoints are damaged"),
    ] {
        let mut damaged = sound.clone();
        damaged[blocks.start as usize * BLOCK..blocks.end as usize * BLOCK].fill(0xa5);
        folder.write("disk", damaged);
        folder.export("").has(whole.clone()).says(&[words, "damage: none"]);
    }
    recording.file.write_all_at(&[0x55, 0xaa], 510).unwrap();
    let mut export = folder.ringfence("recording export disk -o out");
    export.fails_saying(&["its label and both its checkpoints are damaged"]);
}

#[test]
fn a_copy_that_is_cut_short_gives_what_it_has() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    let headers = recording.add_many(0, 10, 10);
    recording.file.set_len(RING_AT + recording.ends.head).unwrap();
    folder.export("").has(0..100).says(&["cut short", "damage: none"]);
    recording.file.set_len(RING_AT + headers[7].position + 5000).unwrap();
    let exported = folder.export("");
    exported.has(0..70).says(&["cut short", "36864 bytes in 1 place, with up to 30 frames"]);
    assert!(!exported.notes.contains("sectors"), "{}", exported.notes);
    recording.file.set_len(BLOCK as u64).unwrap();
    let mut export = folder.ringfence("recording export disk -o out");
    export.fails_saying(&["cut short before its first record", "4096 of 4194304 bytes"]);
}

/// The box and the command may change together, and still these bytes must mean the same.
#[test]
fn a_recording_of_version_1_opens_whole() {
    let folder = Folder::new();
    let disk = std::fs::File::create(folder.path("disk")).unwrap();
    disk.set_len(4 * MIB).unwrap();
    for line in include_str!("version-1.hex").lines().filter(|line| !line.starts_with('#')) {
        let (offset, digits) = line.split_once(": ").unwrap();
        let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
        let bytes = Vec::from_iter((0..digits.len()).step_by(2).map(byte));
        disk.write_all_at(&bytes, u64::from_str_radix(offset, 16).unwrap()).unwrap();
    }
    let exported = folder.export("");
    let frames = exported.read.frames.iter().zip(&exported.read.stamps);
    let lines = frames.map(|((port, bytes, len, comment), stamp)| {
        format!("{stamp} {port} {len} {:?} {comment}", String::from_utf8_lossy(bytes))
    });
    assert_eq!(
        Vec::from_iter(lines),
        [
            r#"1772323201000000000 up 20 "the first, forwarded" "#,
            r#"1772323201000000000 up 21 "the second, in a pair" dropped: filtered, rule 3"#,
            r#"1772323202000000000 01:00.1 26 "the third, of another core" dropped: filtered, default_action"#,
            r#"1772323203000000000 up 18 "the fourth, unsent" dropped: link_down, at port 01:00.1"#,
            r#"1772326800500000000 é 1514 "the fifth, snapped after a restart" "#,
        ]
    );
    exported.says(&["missed: 7", "damage: none"]);
    assert!(!exported.notes.contains("warning"), "{}", exported.notes);
}
