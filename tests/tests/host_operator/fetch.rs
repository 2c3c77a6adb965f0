//! `ringfence recording export` from a running box, whose drive is a file here.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use ringfence_channel::message::Request;
use ringfence_recording::{BLOCK, RING_AT};
use ringfence_tests::pcapng;
use ringfence_tests::recordings::{Recording, seconds_of};

use crate::client::Client;
use crate::desk::{Desk, Ended};
use crate::*;

const SIZE: u64 = 4 << 20;

fn recording(desk: &Desk) -> Recording {
    Recording::create(&desk.folder.path().join("disk"), SIZE)
}

/// Makes `recording` the box's drive. `before` may change it, or refuse, ahead of each read.
fn fit(
    desk: &mut Desk,
    mut recording: Recording,
    mut before: impl FnMut(&mut Recording, std::ops::Range<u64>) -> Result<(), String> + 'static,
) {
    let mut is_ready = true;
    desk.drive = Some(Box::new(move |offset, len| {
        is_ready = !is_ready;
        if !is_ready {
            return Ok(None);
        }
        before(&mut recording, offset..offset + len as u64)?;
        let mut bytes = vec![0; len];
        recording.file.read_exact_at(&mut bytes, offset).expect("it reads within the drive");
        Ok(Some(bytes))
    }));
}

fn export(desk: &mut Desk, flags: &[&str]) -> Ended {
    desk.run("recording export", &[&["-o", "-"], flags].concat())
}

#[track_caller]
fn seconds(ended: &Ended) -> Vec<u64> {
    ended.succeeds();
    seconds_of(&pcapng::read(&ended.output).bytes())
}

#[test]
fn a_range_comes_with_no_block_asked_for_twice_and_one_line_in_the_log() {
    let mut desk = Desk::new(WIRE);
    let mut recording = recording(&desk);
    // The log runs over the ring's end, with small records and large ones.
    recording.add_many(0, 15, 240);
    recording.add_many(3600, 200, 1);
    let reads = Rc::new(RefCell::new(Vec::new()));
    let noted = Rc::clone(&reads);
    fit(&mut desk, recording, move |_, range| {
        noted.borrow_mut().push(range);
        Ok(())
    });
    let ended = export(&mut desk, &["--last", "5m"]);
    assert_eq!(seconds(&ended), Vec::from_iter(3499..3800));
    assert_holds(&ended.errors, &["damage: none"]);

    let (reads, mut blocks) = (reads.borrow(), BTreeSet::new());
    let mut asked = reads.iter().flat_map(|it| it.clone().step_by(BLOCK));
    assert!(asked.all(|block| block < RING_AT || blocks.insert(block)), "{reads:?}");
    assert!(reads.len() < 200, "{} reads", reads.len());
    assert_eq!(desk.rig.log().matches("fetches the recording").count(), 1);
}

#[test]
fn what_the_box_overwrites_meanwhile_is_no_damage() {
    let mut desk = Desk::new(WIRE);
    let mut recording = recording(&desk);
    recording.add_many(0, 40, 100);
    let mut trigger = Some(RING_AT + (1 << 20));
    // Once the export is under way, the box writes most of a lap.
    fit(&mut desk, recording, move |recording, range| {
        if trigger.take_if(|offset| range.contains(offset)).is_some() {
            recording.add_many(4000, 30, 100);
        }
        Ok(())
    });
    let ended = export(&mut desk, &[]);
    let seconds = seconds(&ended);
    assert!(seconds[0] < 300 && seconds.ends_with(&Vec::from_iter(3300..4000)), "{seconds:?}");
    assert!(seconds.is_sorted() && !seconds.contains(&2000));
    assert_holds(&ended.errors, &["overwritten during the export", "missed: 0", "damage: none"]);
}

#[test]
fn the_head_is_not_chased_far_beyond_its_checkpoint() {
    let mut desk = Desk::new(WIRE);
    let mut recording = recording(&desk);
    recording.add_many(0, 300, 1);
    (recording.ends.head, recording.ends.next_frame) = (0, 0);
    recording.commit();
    fit(&mut desk, recording, |_, _| Ok(()));
    assert_eq!(seconds(&export(&mut desk, &[])), Vec::from_iter(0..256));
}

#[test]
fn a_bad_sector_costs_its_record_and_a_drive_that_has_gone_ends_the_export() {
    let mut desk = Desk::new(WIRE);
    let mut made = recording(&desk);
    let headers = made.add_many(0, 20, 10);
    let bad = [headers[5].position + 4096, headers[9].position].map(|it| RING_AT + it);
    fit(&mut desk, made, move |_, range| match bad.iter().any(|it| range.contains(it)) {
        true => Err("the drive failed to read".into()),
        false => Ok(()),
    });
    let ended = export(&mut desk, &[]);
    assert_eq!(seconds(&ended), Vec::from_iter((0..50).chain(60..90).chain(100..200)));
    assert_holds(&ended.errors, &["24576 bytes in 2 places", "sectors could not be read"]);

    let (mut made, mut is_gone) = (recording(&desk), false);
    made.add_many(0, 20, 10);
    fit(&mut desk, made, move |_, range| {
        is_gone |= range.start == RING_AT;
        if is_gone { Err("the recorder's drive is resetting".into()) } else { Ok(()) }
    });
    desk.write("out", "old");
    desk.run("recording export", &["-o", "out"]).fails_saying(&["drive is resetting"]);
    assert_eq!(std::fs::read(desk.folder.path().join("out")).unwrap(), b"old");
}

#[test]
fn only_an_operator_reads_and_only_from_a_box_that_records() {
    let mut desk = Desk::new(WIRE);
    export(&mut desk, &[]).fails_saying(&[&desk.host(), "the box does not record"]);
    // What a box of an earlier release says to a request that it does not know.
    desk.drive = Some(Box::new(|_, _| {
        Err("a message is unknown to this release; use the command of the box's own release".into())
    }));
    export(&mut desk, &[]).fails_saying(&["a release that has no recorder"]);
    desk.drive = Some(Box::new(|_, _| panic!("a stranger has read")));
    desk.write("other.key", ringfence_config::SecretKey::new([2; 32]).reveal().to_string());
    export(&mut desk, &["--key", "other.key"]).fails_saying(&["does not know this key"]);
}

#[test]
fn reads_are_whole_blocks_take_turns_and_have_a_deadline() {
    let mut desk = Desk::new(WIRE);
    let [mut first, mut second] = [(); 2].map(|()| Client::operator(&mut desk));
    let read = |offset, len| Request::Read { offset, len };
    for (offset, len) in [(512, 4096), (0, 100), (0, 0), (0, 260 << 10), (!4095, 4096)] {
        assert_holds(&first.ask(&mut desk, &read(offset, len)).unwrap_err(), &["whole blocks"]);
    }
    let answers = |offset, len| Ok((offset > 0).then(|| vec![b'x'; len]));
    desk.drive = Some(Box::new(answers));
    first.send(&mut desk, &read(0, 4096));
    desk.steps(10);
    second.send(&mut desk, &read(4096, 256 << 10));
    desk.wait(19 * SECOND);
    assert!(!desk.socket(second.socket).can_recv());
    assert_holds(&first.answer(&mut desk).unwrap_err(), &["does not answer"]);
    assert!(second.answer(&mut desk).unwrap() == "x".repeat(256 << 10));
}
