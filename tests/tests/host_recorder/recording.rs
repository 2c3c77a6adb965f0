//! What a working drive is given.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ringfence_nvme_model::Namespace;
use ringfence_recording::{Culprit, Verdict};
use ringfence_stage::{Batch, Stage};

use super::*;

/// Every length about a vector's edge, and jumbo frames, which fill several buffers.
fn mixed() -> Vec<Vec<u8>> {
    frames::sweep((60..=130).chain([255, 256, 257, 1514, 2048, 2049, 9000, frames::LONGEST, 61]), 1)
}

#[test]
fn every_frame_is_recorded_with_its_port_and_time_on_every_path() {
    const WIRE: &str = "[[wire]]\nports = ['01:00.0', '01:00.1']\n";
    let paths = [
        ("", WIRE),
        ("protection = 'shadow'", WIRE),
        ("protection = 'shared'\nvector = 'off'", WIRE),
        ("cores = 2\npage_size = '4K'", WIRE),
        ("", "[[bridge]]\nports = ['01:00.0', '01:00.1']\n"),
        ("", "[[rule]]\naction = 'drop'\nvlan = 4000\nethertype = 0x88b6\n"),
    ];
    for (index, (settings, path)) in paths.into_iter().enumerate() {
        let name = "[[port]]\naddress = '01:00.1'\nname = 'up'\n";
        let config = format!("{settings}\n{path}{name}{RECORD}");
        let mut rig = forwarding(IommuKind::ALL[index % 2], usual_drive(), &config);
        // The clock gives whole seconds, so the box knows the time once it has seen one tick.
        rig.run_for(SECOND);
        let (sent, mut times) = (mixed(), Vec::new());
        for from in 0..2 {
            times.push(Rig::TIME_OF_DAY + rig.now());
            rig.carry(from, from ^ 1, &sent);
        }
        let log = after_a_second(&mut rig);
        assert!(log.bytes() == [&sent[..], &sent].concat(), "{config}");
        for (index, frame) in log.frames.iter().enumerate() {
            let from = index / sent.len();
            assert_eq!(
                (&*frame.port, frame.len),
                (["01:00.0", "01:00.1up"][from], frame.bytes.len())
            );
            assert!(Duration::from_nanos(frame.time).abs_diff(times[from]) < SECOND / 50);
        }
        let status = status(&mut rig);
        assert_eq!((status.recorded, status.missed, log.absent), (2 * sent.len() as u64, 0, 0));
        assert_eq!(status.used, log.headers.last().unwrap().end());
    }
}

#[test]
fn a_plain_wire_stays_without_a_copy_and_the_drive_gets_only_one_way_pages() {
    for iommu in IommuKind::ALL {
        let mut rig = forwarding(iommu, usual_drive(), RECORD);
        wait_for_state(&mut rig, "recording");
        let reach =
            |address: ringfence_types::PciAddress| rig.iommu().unit().reach(address.requester_id());
        let (drive, ports) =
            (reach(rig.drive_address()), [0, 1].map(|port| reach(Rig::address(port))));
        assert!(
            drive.len() <= 8 && drive.iter().all(|it| it.read != it.write && it.len == 2 << 20)
        );
        assert!(
            ports.concat().iter().all(|port| drive.iter().all(|it| it.physical != port.physical))
        );
        let is_lent = |page: &ringfence_iommu_model::Span| {
            ports[1].iter().any(|it| it.physical == page.physical)
        };
        assert!(ports[0].iter().filter(|page| page.write && !page.read).all(is_lent));
    }
}

#[test]
fn any_lawful_drive_gives_back_what_it_was_given() {
    for seed in seeds(24) {
        let mode = ["", "protection = 'shadow'\n"][seed as usize / 2 % 2];
        let drive = prepared(DriveConfig::awkward(seed), SMALL);
        let mut rig =
            forwarding(IommuKind::ALL[seed as usize % 2], drive, &format!("{mode}{RECORD}"));
        wait_for_state(&mut rig, "recording");
        let sent = frames::random(150, 60..=9000, seed as u32);
        carry(&mut rig, &sent);
        assert!(after_a_second(&mut rig).bytes() == sent, "seed {seed}");
        assert_eq!(status(&mut rig).resets, 0, "seed {seed}");
    }
}

#[test]
fn many_commands_are_in_flight_on_a_drive_with_small_transfers() {
    let config = DriveConfig::default().with(|it| (it.mdts, it.latency) = (1, SECOND / 100));
    let mut rig = recording(prepared(config, LARGE), RECORD);
    numbered(0..120, 9000).into_iter().for_each(|frame| rig.port(0).send(frame));
    let in_flight = (0..2000).map(|_| (rig.step(), rig.drive().in_flight()).1).max();
    assert_eq!(in_flight, Some(63));
}

#[test]
fn a_lone_frame_is_on_the_medium_within_a_second_and_an_idle_box_writes_nothing() {
    let mut rig = recording(usual_drive(), RECORD);
    for number in 0..10 {
        rig.port(0).send(frames::numbered(number, 60));
        let is_there = |rig: &mut Rig| Log::on(&rig.drive()).frames.len() as u64 > number;
        assert!(rig.run_until(SECOND / 2, is_there));
        rig.run_for(SECOND / 100 * (7 * number as u32));
    }
    rig.run_for(SECOND);
    let commands = rig.drive().counts().commands;
    rig.run_for(10 * SECOND);
    assert_eq!(rig.drive().counts().commands, commands);
}

#[test]
fn the_ring_keeps_the_newest_frames_and_nothing_outside_it_is_written() {
    let namespaces = vec![Namespace::new(3, 4096, 4096)];
    let mut rig = recording(
        prepared(DriveConfig::default().with(|it| it.namespaces = namespaces), SMALL),
        RECORD,
    );
    for round in 0..3 {
        carry(&mut rig, &numbered(500 * round..500 * (round + 1), 9000));
    }
    let log = after_a_second(&mut rig);
    let kept = log.frames.len() as u64;
    assert!(kept * 9000 > SMALL * 3 / 4, "{kept}");
    assert_eq!((log.numbers(), log.damaged), ((1500 - kept..1500).collect(), 0));
    assert_eq!((status(&mut rig).recorded, status(&mut rig).missed), (1500, 0));
    assert_eq!(rig.drive().written(3), [4096..3 * 4096, 65536..SMALL]);
}

const RULES: &str = "default_action = 'drop'
    [[rule]]\naction = 'allow'\nprotocol = 'udp'\ndestination_port = 80
    [[rule]]\naction = 'drop'\nprotocol = 'udp'\ndestination_port = 23\nMARK
    [[rule]]\naction = 'allow'\nport = '01:00.0'\nprotocol = 'udp'\ndestination_port = 53\ntrack = true\nMARK\n";

#[test]
fn all_frames_the_dropped_or_those_of_rules_and_their_connections() {
    let sent: Vec<_> =
        (0..).zip([80, 23, 53, 99]).map(|(n, port)| frames::udp(7, port, n, 300)).collect();
    let answer = frames::answer(sent[2].clone());
    let verdicts = [None, Some(Culprit::Rule(1)), None, Some(Culprit::DefaultAction), None, None];
    let all = [&sent[..], &[answer.clone(), answer.clone()]].concat();
    for (choice, chosen) in
        [("all", &[0, 1, 2, 3, 4, 5][..]), ("dropped", &[1, 3]), ("rules", &[1, 2, 4, 5])]
    {
        let rules = RULES.replace("MARK", if choice == "rules" { "record = true" } else { "" });
        let mut rig = recording(usual_drive(), &format!("{rules}{RECORD}frames = '{choice}'"));
        assert_eq!(rig.carry(0, 1, &sent).len(), 2);
        // The first answer settles the connection, and the second takes the short path.
        (0..2).for_each(|_| assert_eq!(rig.carry(1, 0, std::slice::from_ref(&answer)).len(), 1));
        let log = after_a_second(&mut rig);
        assert!(log.bytes().iter().eq(chosen.iter().map(|&index| &all[index])), "{choice}");
        for (frame, &index) in log.frames.iter().zip(chosen) {
            let found = frame.verdict.cause().map(|cause| (cause, frame.verdict.culprit()));
            assert_eq!(found, verdicts[index].map(|culprit| ("filtered", culprit)));
        }
    }
}

#[test]
fn a_box_that_records_by_rule_and_has_none_yet_records_nothing() {
    for mode in ["isolated", "shadow"] {
        let config = format!("protection = '{mode}'\n{RECORD}frames = 'rules'");
        let mut rig = recording(usual_drive(), &config);
        carry(&mut rig, &numbered(0..40, 60));
        let log = after_a_second(&mut rig);
        assert_eq!((log.frames.len(), log.absent), (0, 0));
    }
}

#[test]
fn frames_for_a_port_without_link_are_recorded_as_dropped_there() {
    for mode in ["isolated", "shadow"] {
        let config =
            format!("link_follow = false\nprotection = '{mode}'\n{RECORD}frames = 'dropped'");
        let mut rig = recording(usual_drive(), &config);
        carry(&mut rig, &numbered(0..40, 60));
        rig.port(1).set_cable(false);
        rig.wait_for("no link", |rig| !rig.port_status(1).link.up);
        rig.settle();
        rig.carry(0, 1, &numbered(40..80, 60));
        let log = after_a_second(&mut rig);
        assert_eq!(log.numbers(), Vec::from_iter(40..80));
        let is_at_port =
            |it: Verdict| (it.cause(), it.culprit()) == (Some("link_down"), Culprit::Port(1));
        assert!(log.frames.iter().all(|frame| is_at_port(frame.verdict)));
    }
}

#[test]
fn a_snap_length_keeps_the_start_and_the_whole_length() {
    for settings in ["", "default_action = 'drop'\n"] {
        let mut rig = recording(usual_drive(), &format!("{settings}{RECORD}snap_length = 100"));
        rig.carry(0, 1, &mixed());
        let log = after_a_second(&mut rig);
        let expected =
            mixed().into_iter().map(|frame| (frame.len(), frame[..frame.len().min(100)].to_vec()));
        assert!(log.frames.into_iter().map(|frame| (frame.len, frame.bytes)).eq(expected));
    }
}

/// A reader bisects each run by time, so time must not go back within one.
#[test]
fn a_clock_that_is_set_begins_a_run() {
    let seconds = Arc::new(AtomicU64::new(1_800_000_000));
    let clock = seconds.clone();
    let read = move || Some(clock.load(Ordering::Relaxed));
    let host = |host: ringfence_appliance::Host| host.with_time_of_day(read);
    let mut rig = Rig::with_drive_and(Some(IommuKind::Vtd), [card()], usual_drive(), RECORD, host);
    rig.wait_until_forwarding();
    for (number, set_back) in (0..).zip([0, 0, 3600]) {
        seconds.fetch_sub(set_back, Ordering::Relaxed);
        for _ in 0..2 {
            seconds.fetch_add(1, Ordering::Relaxed);
            rig.run_for(SECOND);
        }
        carry(&mut rig, &numbered(number..number + 1, 60));
    }
    let log = after_a_second(&mut rig);
    assert_eq!(
        Vec::from_iter(log.headers.iter().map(|it| it.run)),
        [0, 0, log.headers[2].position]
    );
    assert!(log.frames[2].time < log.frames[0].time);
}

#[test]
fn a_frame_is_recorded_as_a_stage_left_it() {
    struct Shorten;
    impl Stage for Shorten {
        fn process(&mut self, batch: &mut Batch<'_>) {
            batch.pending().for_each(|index| batch.frame(index).splice(12..16, &[7]).unwrap());
        }
    }
    let host = |host: ringfence_appliance::Host| host.with_stage("shorten", || Box::new(Shorten));
    let mut rig = Rig::with_drive_and(Some(IommuKind::Vtd), [card()], usual_drive(), RECORD, host);
    rig.wait_until_forwarding();
    let left = rig.carry(0, 1, &frames::sweep([63, 64, 131, 132, 1514, 9000], 1));
    assert!(left.iter().any(|it| it.len() == 60) && after_a_second(&mut rig).bytes() == left);
}

#[test]
fn a_wire_that_starts_to_copy_goes_on_recording_each_frame_once() {
    let operator = format!("rfpub1{}", "ab".repeat(32));
    let config = format!(
        "[[wire]]\nports = ['01:00.0', '01:00.1']\n[management]\nport = '02:00.0'\n\
         operators = ['{operator}']\n[record]\ndisk = '03:00.0'"
    );
    let mut rig = Rig::with_drive(Some(IommuKind::Vtd), [card(), card()], usual_drive(), &config);
    rig.wait_until_forwarding();
    let (mut sent, mut copies) = (0, 0);
    while copies < 50 {
        numbered(sent..sent + 5, 200).into_iter().for_each(|frame| rig.port(0).send(frame));
        rig.step();
        sent += 5;
        copies +=
            u32::from(sent > 500 && rig.appliance().control().unwrap().start_copying().unwrap());
    }
    assert_eq!(after_a_second(&mut rig).numbers(), Vec::from_iter(0..sent));
    assert_eq!(rig.take_frames(1).len() as u64, sent);
}

#[test]
fn reboot_waits_until_the_drive_has_the_last_frame_and_has_shut_down() {
    let mut rig = recording(usual_drive(), RECORD);
    let mut sent = 0;
    let mut send = |rig: &mut Rig| {
        rig.port(0).send(frames::numbered(sent, 60));
        sent += 1;
        rig.run_for(SECOND / 100);
        sent
    };
    let before = (0..25).map(|_| send(&mut rig)).last().unwrap();
    while !rig.appliance().prepare_restart() {
        assert!(send(&mut rig) < 100);
    }
    assert!(rig.drive().is_shut_down());
    assert!(Log::on(&rig.drive()).numbers().starts_with(&Vec::from_iter(0..before)));
}

#[test]
fn an_operator_reads_the_drive_between_writes() {
    let mut rig = recording(usual_drive(), RECORD);
    carry(&mut rig, &numbered(0..100, 9000));
    let mut read = |offset, len| loop {
        match rig.appliance().read_recording(offset, len).transpose() {
            Some(outcome) => break outcome,
            None => rig.step(),
        }
    };
    let bytes = read(65536, 256 << 10).unwrap();
    for (offset, len) in
        [(512, 4096), (0, 0), (0, 260 << 10), (LARGE, 4096), (u64::MAX - 4095, 4096)]
    {
        assert!(read(offset, len).unwrap_err().contains("no range of blocks"));
    }
    assert!(bytes.starts_with(b"RFrc") && bytes == rig.drive().contents(1, 65536, 256 << 10));
}
