//! A slow, failing or removed drive costs recorded frames only, and each is counted.

use ringfence_nvme_model::{Absence, Failure};

use super::*;

/// Each of the `sent` frames is in the recording once, or counted there and on the box.
#[track_caller]
pub fn assert_accounted_for(rig: &mut Rig, sent: u64) -> Log {
    rig.wait_for("every frame counted", |rig| status(rig).recorded + status(rig).missed == sent);
    let (log, status) = (after_a_second(rig), status(rig));
    assert_eq!((log.frames.len() as u64, log.absent), (status.recorded, status.missed));
    assert!(log.numbers().is_sorted_by(|a, b| a < b) && log.numbers().last() == Some(&(sent - 1)));
    log
}

#[test]
fn the_wire_loses_nothing_to_any_failure_and_recording_resumes() {
    let failures = [
        (Failure::Hung, "did not complete a command within 30 s"),
        (Failure::WritesFail, "failed to write a checkpoint: status 0x280"),
        (Failure::FlushFails, "failed to flush"),
        (Failure::Fatal, "fatal error"),
    ];
    for (index, (failure, words)) in failures.into_iter().enumerate() {
        let config = format!("protection = '{}'\n{RECORD}", ["isolated", "shadow"][index % 2]);
        let mut rig = recording(usual_drive(), &config);
        carry(&mut rig, &numbered(0..50, 9000));
        rig.run_for(SECOND);
        rig.drive().inject(failure);
        carry(&mut rig, &numbered(50..100, 9000));
        wait_for_state(&mut rig, "resetting");
        rig.wait_for("the cause", |rig| status(rig).problem.is_some_and(|it| it.contains(words)));
        rig.run_for(7 * SECOND);
        rig.drive().mend(failure);
        wait_for_state(&mut rig, "recording");
        carry(&mut rig, &numbered(100..150, 9000));
        let log = assert_accounted_for(&mut rig, 150);
        assert_eq!((log.numbers(), log.damaged), ((0..50).chain(100..150).collect(), 0));
    }
}

#[test]
fn a_slow_drive_costs_only_what_the_buffers_cannot_hold() {
    let mut rig = recording(usual_drive(), RECORD);
    rig.drive().inject(Failure::Slow(2 * SECOND));
    carry(&mut rig, &numbered(0..2000, 9000));
    // There are 47 buffers of 28 such frames. The count does not wait for the drive either.
    assert_eq!(status(&mut rig).missed, 2000 - 47 * 28);
    rig.drive().mend(Failure::Slow(2 * SECOND));
    rig.run_for(3 * SECOND);
    carry(&mut rig, &numbered(2000..2001, 60));
    assert_accounted_for(&mut rig, 2001);
    assert!(status(&mut rig).resets == 0 && rig.log().contains("more frames were missed"));
}

#[test]
fn a_trickle_to_a_very_slow_drive_is_gathered_and_not_lost() {
    let mut rig = recording(usual_drive(), RECORD);
    rig.drive().inject(Failure::Slow(8 * SECOND));
    for number in 0..60 {
        carry(&mut rig, &numbered(number..number + 1, 60));
    }
    assert_eq!(assert_accounted_for(&mut rig, 60).absent, 0);
}

#[test]
fn a_bad_block_costs_its_record_and_no_reset() {
    let mut rig = recording(usual_drive(), RECORD);
    rig.drive().inject(Failure::BadWrite((65536 + 300_000) / 512));
    carry(&mut rig, &numbered(0..120, 9000));
    let log = assert_accounted_for(&mut rig, 120);
    assert_eq!((log.absent, status(&mut rig).resets), (28, 0));
    assert!(log.damaged > 0 && rig.log().contains("a bad block"));
}

#[test]
fn the_drive_counts_as_failing_from_a_failed_write_until_a_good_one() {
    let mut rig = recording(usual_drive(), RECORD);
    rig.drive().inject(Failure::BadWrite(65536 / 512));
    carry(&mut rig, &numbered(0..1, 60));
    rig.run_for(SECOND);
    let failing = status(&mut rig);
    assert_eq!((failing.state, failing.missed, failing.resets), ("failing", 1, 0));
    assert!(failing.problem.unwrap().contains("failed to write a record"));
    carry(&mut rig, &numbered(1..2, 60));
    assert_accounted_for(&mut rig, 2);
    assert_eq!(status(&mut rig).state, "recording");
}

#[test]
fn a_drive_that_is_pulled_and_put_back_goes_on() {
    for (iommu, absence) in IommuKind::ALL.into_iter().zip([Absence::AllOnes, Absence::Zeros]) {
        let mut rig = forwarding(iommu, usual_drive(), RECORD);
        carry(&mut rig, &numbered(0..100, 1514));
        numbered(100..400, 1514).into_iter().for_each(|frame| rig.port(0).send(frame));
        rig.run_for(SECOND / 20);
        rig.drive().remove(absence);
        rig.take_frames(1);
        carry(&mut rig, &numbered(400..500, 1514));
        rig.wait_for("all counted", |rig| status(rig).recorded + status(rig).missed == 500);
        assert!(status(&mut rig).problem.unwrap().contains("the drive does not answer"));
        assert!(rig.appliance().read_recording(0, 4096).unwrap_err().contains("does not answer"));
        rig.drive().insert();
        wait_for_state(&mut rig, "recording");
        carry(&mut rig, &numbered(500..501, 60));
        assert!(assert_accounted_for(&mut rig, 501).absent >= 100);
    }
}

#[test]
fn forwarding_does_not_wait_for_a_drive_that_will_not_start_or_stop() {
    for (failure, words) in
        [(Failure::NeverReady, "become ready"), (Failure::NeverDisabled, "stop")]
    {
        let mut drive = prepared(DriveConfig::default().with(|it| it.left_enabled = true), LARGE);
        drive.inject(failure);
        let mut rig = forwarding(IommuKind::Vtd, drive, RECORD);
        assert!(rig.now() < 5 * SECOND && rig.log().contains("ready: "));
        carry(&mut rig, &numbered(0..10, 60));
        let words = format!("did not {words} within 10500 ms");
        rig.wait_for("the cause or a cure", |rig| {
            status(rig).state == "recording"
                || status(rig).problem.is_some_and(|it| it.contains(&words))
        });
        rig.drive().mend(failure);
        wait_for_state(&mut rig, "recording");
        carry(&mut rig, &numbered(10..11, 60));
        assert_eq!(assert_accounted_for(&mut rig, 11).absent, 10);
    }
}

#[test]
fn a_drive_that_will_not_stop_or_stays_fatal_gets_a_function_level_reset_and_no_other_does() {
    for (lasting, is_needed) in
        [(Failure::Hung, false), (Failure::NeverDisabled, true), (Failure::Fatal, true)]
    {
        let mut rig = recording(usual_drive(), RECORD);
        [Failure::Hung, lasting].into_iter().for_each(|failure| rig.drive().inject(failure));
        carry(&mut rig, &numbered(0..1, 60));
        wait_for_state(&mut rig, "resetting");
        rig.run_for(30 * SECOND);
        assert_eq!(rig.drive().counts().function_resets > 0, is_needed, "{lasting:?}");
        [Failure::Hung, lasting].into_iter().for_each(|failure| rig.drive().mend(failure));
        wait_for_state(&mut rig, "recording");
        carry(&mut rig, &numbered(1..2, 60));
        assert_accounted_for(&mut rig, 2);
    }
}

#[test]
fn a_restart_is_not_held_up_for_ever() {
    for failure in [Failure::Hung, Failure::NeverShutsDown] {
        let mut rig = recording(usual_drive(), RECORD);
        rig.drive().inject(failure);
        assert!(!rig.appliance().prepare_restart());
        assert!(rig.run_until(35 * SECOND, |rig| rig.appliance().prepare_restart()));
    }
}

#[test]
fn scattered_bad_blocks_do_not_fill_the_log() {
    let mut rig = recording(usual_drive(), RECORD);
    (0..5).for_each(|index| rig.drive().inject(Failure::BadWrite(200 + 1100 * index)));
    carry(&mut rig, &numbered(0..300, 9000));
    assert_eq!(assert_accounted_for(&mut rig, 300).absent, 5 * 28);
    assert_eq!(rig.log().matches("failed to write a record").count(), 1);
}

#[test]
fn a_checkpoint_that_cannot_be_read_costs_nothing() {
    for block in [4096 / 512, 8192 / 512] {
        let mut rig = recording(usual_drive(), RECORD);
        carry(&mut rig, &numbered(0..3, 60));
        rig.run_for(SECOND);
        let mut drive = rig.into_drive();
        drive.inject(Failure::BadRead(block));
        let mut rig = recording(drive, RECORD);
        carry(&mut rig, &numbered(3..4, 60));
        assert_eq!(after_a_second(&mut rig).numbers(), [0, 1, 2, 3]);
    }
}

#[test]
fn a_drive_that_refuses_reads_for_a_while_is_given_time() {
    let mut drive = usual_drive();
    drive.inject(Failure::MediumNotReady);
    let mut rig = forwarding(IommuKind::Vtd, drive, RECORD);
    rig.run_for(20 * SECOND);
    rig.drive().mend(Failure::MediumNotReady);
    rig.run_for(SECOND);
    let status = status(&mut rig);
    assert_eq!((status.state, status.resets), ("recording", 0));
}
