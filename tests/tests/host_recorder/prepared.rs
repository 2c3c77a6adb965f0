//! The box writes to no drive that was not prepared, and forwards without one.

use ringfence_nvme_model::{Absence, Medium, Namespace};

use super::*;

#[track_caller]
fn assert_left_alone(drive: Drive, config: &str, words: &str) {
    let mut rig = forwarding(IommuKind::Vtd, drive, config);
    wait_for_state(&mut rig, "refused");
    carry(&mut rig, &numbered(0..10, 60));
    rig.wait_for("the frames counted", |rig| status(rig).missed == 10);
    rig.wait_for("a restart", |rig| rig.appliance().prepare_restart());
    let (status, counts) = (status(&mut rig), rig.drive().counts());
    assert_eq!((counts.writes, counts.flushes, status.recorded), (0, 0, 0));
    assert!(status.problem.as_ref().unwrap().contains(words), "{status:?}");
    let named = "drive 02:00.0: Ringfence model drive, serial MODEL0001: not recording";
    assert_eq!(rig.log().matches(named).count(), 1, "{}", rig.log());
}

#[test]
fn any_other_drive_is_named_and_left_as_it_is() {
    let changed = |offset, bytes: &[u8]| {
        let mut drive = usual_drive();
        drive.load(1, offset, bytes);
        drive
    };
    let with =
        |namespaces: Vec<Namespace>| DriveConfig::default().with(|it| it.namespaces = namespaces);
    let mut with_metadata = Namespace::new(1, 512, 1 << 21);
    with_metadata.metadata = 8;
    for (drive, words) in [
        (Drive::new(DriveConfig::default()), "not prepared with `ringfence recording init`"),
        (changed(510, &[0x55, 0xaa]), "another program has used it"),
        (changed(4096, b"an array's superblock"), "another program has used it"),
        (prepared(DriveConfig::default(), 2 * LARGE), "that of a drive of 2147483648 bytes"),
        (prepared(with(vec![Namespace::new(1, 512, 4096)]), SMALL), "it has 2097152; export"),
        (prepared(with(vec![with_metadata]), SMALL), "have metadata"),
        (prepared(with(vec![Namespace::new(1, 8192, 1 << 17)]), SMALL), "512 to 4,096 bytes"),
        (Drive::new(with(Vec::new())), "no namespace"),
    ] {
        assert_left_alone(drive, RECORD, words);
    }
}

#[test]
fn only_the_prepared_namespace_is_written() {
    let namespaces =
        [(7, 4096), (2, 512), (9, 512)].map(|(id, size)| Namespace::new(id, size, 1 << 16));
    for version in [(1, 0), (1, 4)] {
        let config = DriveConfig::default()
            .with(|it| (it.namespaces, it.version) = (namespaces.into(), version));
        let mut rig = recording(prepared(config, SMALL), RECORD);
        carry(&mut rig, &numbered(0..3, 60));
        assert_eq!(after_a_second(&mut rig).numbers(), [0, 1, 2]);
        assert!(rig.drive().written(2).is_empty() && rig.drive().written(9).is_empty());
    }
}

#[test]
fn a_drive_that_takes_the_place_of_a_prepared_one_is_looked_at_afresh() {
    let mut rig = recording(usual_drive(), RECORD);
    let swap = |rig: &mut Rig, medium, state| {
        rig.drive().remove(Absence::AllOnes);
        wait_for_state(rig, "resetting");
        let old = rig.drive().swap_medium(medium);
        rig.drive().insert();
        wait_for_state(rig, state);
        old
    };
    carry(&mut rig, &numbered(0..3, 60));
    rig.run_for(SECOND);
    let first = swap(&mut rig, Medium::default(), "refused");
    let writes = rig.drive().counts().writes;
    carry(&mut rig, &numbered(3..5, 60));
    rig.run_for(6 * SECOND);
    assert_eq!(rig.drive().counts().writes, writes);

    swap(&mut rig, first, "recording");
    carry(&mut rig, &numbered(5..6, 60));
    let log = after_a_second(&mut rig);
    assert_eq!((log.numbers(), log.absent), (vec![0, 1, 2, 5], 2));

    let mut other = Medium::default();
    other.load(1, 0, &Label::new(99, SMALL).unwrap().front());
    swap(&mut rig, other, "recording");
    carry(&mut rig, &numbered(6..7, 60));
    let log = after_a_second(&mut rig);
    assert_eq!((log.numbers(), log.absent), (vec![6], 0));
}

#[test]
fn a_box_whose_drive_is_elsewhere_forwards_counts_and_says_where_one_is() {
    for disk in ["05:00.0", "00:01.0"] {
        let mut rig =
            forwarding(IommuKind::Vtd, usual_drive(), &format!("[record]\ndisk = '{disk}'"));
        carry(&mut rig, &numbered(0..10, 60));
        let status = status(&mut rig);
        assert_eq!((status.state, status.missed), ("absent", 10));
        assert!(status.problem.unwrap().ends_with("set `disk` to one of 02:00.0 [1b36:0010]"));
        assert_eq!(rig.drive().counts().commands, 0);
        assert!(rig.log().contains("ready: ") && rig.appliance().prepare_restart());
    }
}
