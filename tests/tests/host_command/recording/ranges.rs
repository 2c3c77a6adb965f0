//! `--from`, `--to` and `--last`.

use ringfence_tests::recordings::{EPOCH, Recording, SECOND, Seen, seen};

use super::MIB;
use crate::Folder;

/// A time as the command line takes it, so many nanoseconds after the usual start.
pub fn at(time: u64) -> String {
    format!("@{}.{:09}", (EPOCH + time) / SECOND, time % SECOND)
}

#[test]
fn a_range_has_its_start_and_not_its_end_in_every_run_that_reaches_it() {
    let folder = Folder::new();
    let mut recording = folder.recording(4 * MIB);
    recording.add_many(0, 20, 3);
    recording.restart(EPOCH, &["up"]);
    recording.add_many(100, 20, 3);
    // Its clock is set back.
    recording.restart(EPOCH, &["up"]);
    recording.add_many(50, 20, 3);

    let local = "--from 2026-03-01T01:00:55 --to 2026-03-01T00:01:44Z";
    folder.export(local).has((55..60).chain(100..104).chain(55..104)).says(&["set back 1 time"]);
    folder.export(&format!("--to {}", at(2 * SECOND))).has(0..2).says(&["missed: 0"]);
    folder.export(&format!("--from {}", at(157 * SECOND + 1))).has(158..160).says(&["missed: 0"]);
    folder.export("--last 4s").has((105..110).chain(105..110)).says(&["damage: none"]);
}

/// Four cores at very different rates, whose records may wait long for their turn.
fn record_as_cores_do(recording: &mut Recording, random: &mut fastrand::Rng) {
    let mut open: [Vec<Seen>; 4] = Default::default();
    for time in (0..6000).map(|tick| tick * SECOND / 1000) {
        let core = [0, 0, 0, 0, 0, 1, 1, 2][random.usize(..8)];
        let core = if random.u32(..400) == 0 { 3 } else { core };
        open[core].push(seen(time, 60));
        let closed = random.usize(..4);
        if !open[closed].is_empty() && random.u32(..[2, 4, 40, 200][closed]) == 0 {
            let frames = std::mem::take(&mut open[closed]);
            let horizon = open.iter().filter_map(|it| Some(it.first()?.time)).min();
            recording.add(&frames, horizon.unwrap_or(time));
        }
        if time % (SECOND * 3 / 2) == 0 {
            recording.epoch = EPOCH + random.u64(..SECOND / 10);
        }
    }
    recording.commit();
}

#[test]
fn a_range_is_exactly_that_part_of_the_whole() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    let mut recording = folder.recording(4 * MIB);
    record_as_cores_do(&mut recording, &mut random);
    for _ in 0..20 {
        let position = random.u64(recording.ends.oldest..recording.ends.head);
        recording.overwrite(position, &vec![0xff; random.usize(..20_000)]);
    }
    let whole = folder.export("");
    let numbers = whole.read.bytes().into_iter().map(|it| ringfence_tests::frames::number_of(&it));
    assert!(recording.ends.oldest > 0 && whole.read.stamps.is_sorted() && numbers.is_sorted());
    let all = Vec::from_iter(whole.read.stamps.iter().map(|it| it - EPOCH).zip(whole.read.bytes()));
    for _ in 0..25 {
        let from = all[random.usize(..all.len())].0 + random.u64(..2);
        let times = from..from + 1 + random.u64(..SECOND / 2);
        let part = folder.export(&format!("--from {} --to {}", at(times.start), at(times.end)));
        let expected = all.iter().filter(|it| times.contains(&it.0)).map(|it| it.1.clone());
        assert!(part.read.bytes() == Vec::from_iter(expected), "{times:?}");
    }
}

#[test]
fn a_late_frame_is_found_behind_many_early_records_and_before_a_step_of_the_epoch() {
    let folder = Folder::new();
    let mut recording = folder.recording(16 * MIB);
    recording.add(&[seen(SECOND, 60), seen(2000 * SECOND, 60)], 0);
    recording.add_many(2, 1000, 1);
    folder.export(&format!("--from {}", at(1500 * SECOND))).has([2000]);
    folder.export("--last 1m").has([2000]);

    let mut recording = folder.recording(16 * MIB);
    recording.add_many(0, 11, 1);
    recording.epoch -= SECOND;
    for time in (1..=1500).map(|tick| 10 * SECOND + tick) {
        recording.add(&[seen(time, 60)], time);
    }
    folder.export(&format!("--from {}", at(10 * SECOND))).has([10; 1501]);
}

#[test]
fn a_misspelt_zone_is_named() {
    let folder = Folder::new();
    folder.recording(4 * MIB).add_many(0, 1, 1);
    let mut export = folder.ringfence("recording export disk -o out");
    let notes = String::from_utf8(export.env("TZ", "Europe/Berlim").output().unwrap().stderr);
    assert!(notes.unwrap().contains(r#"TZ="Europe/Berlim" is no zone"#));
    assert!(!folder.export("").notes.contains("warning"));
}
