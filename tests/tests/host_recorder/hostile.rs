//! A drive that lies, or reaches for what it was not given.

use ringfence_nvme_model::{Failure, Mischief};

use super::failures::assert_accounted_for;
use super::*;

const PAGE: u64 = 4096;

#[test]
fn false_completions_get_it_quarantined_and_it_recovers() {
    for mischief in [Mischief::UnknownId, Mischief::DuplicateCompletion, Mischief::Flood] {
        let mut rig = recording(usual_drive(), &format!("protection = 'shadow'\n{RECORD}"));
        rig.drive().misbehave(mischief);
        carry(&mut rig, &numbered(0..100, 9000));
        wait_for_state(&mut rig, "quarantined");
        rig.wait_for("the cause", |rig| {
            status(rig).problem.is_some_and(|it| it.contains("false completion"))
        });
        assert_eq!(rig.iommu().unit().reach(rig.drive_address().requester_id()), []);
        rig.drive().behave();
        wait_for_state(&mut rig, "recording");
        carry(&mut rig, &numbered(100..101, 60));
        assert_accounted_for(&mut rig, 101);
    }
}

#[test]
fn no_lie_about_itself_stops_the_box_or_moves_a_write_out_of_the_ring() {
    use Mischief::*;
    let harmless = [
        WrongQueue,
        FalseHead,
        NamespaceSize(u64::MAX),
        Mdts(0),
        Mdts(255),
        NamespaceCount(u32::MAX),
    ];
    let harmless =
        harmless.into_iter().chain([UnsortedList, FullList, ControlCharacters, Mqes(u16::MAX)]);
    let fatal = [
        (NamespaceSize(0), "no namespace"),
        (NamespaceSize(1), "not prepared"),
        (BlockShift(0), "512 to 4,096"),
        (BlockShift(255), "512 to 4,096"),
        (Format(0x6f), "512 to 4,096"),
        (NamespaceCount(0), "no namespace"),
        (Stride(15), "doorbells beyond its registers"),
        (Mqes(0), "hold no command"),
    ];
    for (mischief, words) in
        harmless.map(|it| (it, None)).chain(fatal.map(|(it, words)| (it, Some(words))))
    {
        let mut drive = prepared(DriveConfig::default(), SMALL);
        drive.misbehave(mischief);
        let mut rig = forwarding(IommuKind::Vtd, drive, RECORD);
        carry(&mut rig, &numbered(0..40, 9000));
        let (log, status) = (after_a_second(&mut rig), status(&mut rig));
        match words {
            None => assert_eq!(log.frames.len(), 40, "{mischief:?}: {status:?}"),
            Some(words) => {
                assert!(
                    status.problem.as_ref().is_some_and(|it| it.contains(words)),
                    "{mischief:?}: {status:?}"
                );
                assert_eq!(rig.drive().counts().writes, 0);
            }
        }
        assert!(
            rig.drive().written(1).iter().all(|range| range.start >= PAGE && range.end <= SMALL)
        );
        assert!((rig.log() + &status.model).chars().all(|it| it == '\n' || !it.is_control()));
    }
}

#[test]
fn a_reach_beyond_its_grant_or_against_its_direction_is_blocked_and_it_is_cut_off() {
    for iommu in IommuKind::ALL {
        let mut rig = forwarding(iommu, usual_drive(), RECORD);
        for (round, attack) in
            (0..).zip(["write a record", "read a completion", "read a port's pool"])
        {
            wait_for_state(&mut rig, "recording");
            let own = rig.iommu().unit().reach(rig.drive_address().requester_id());
            let of_port = rig.iommu().unit().reach(Rig::address(0).requester_id());
            let is_blocked = match round {
                0 => !rig.drive_writes(own.iter().rfind(|it| it.read).unwrap().start, &[1]),
                1 => rig.drive_reads(own.iter().find(|it| it.write).unwrap().start, 1).is_none(),
                _ => rig.drive_reads(of_port[0].physical, 1).is_none(),
            };
            assert!(is_blocked, "{attack}");
            wait_for_state(&mut rig, "quarantined");
            assert_eq!(status(&mut rig).dma_faults, round + 1);
            carry(&mut rig, &numbered(round..round + 1, 60));
        }
        assert_accounted_for(&mut rig, 3);
    }
}

/// What an earlier read left in memory might be the label of a drive that was here before.
#[test]
fn a_read_that_completes_with_no_data_does_not_repeat_the_one_before() {
    let config = DriveConfig::default().with(|it| it.latency = SECOND / 100);
    let mut rig = recording(prepared(config, LARGE), RECORD);
    let read_label = |rig: &mut Rig| {
        let mut bytes = None;
        rig.wait_for("the read", |rig| {
            bytes = rig.appliance().read_recording(0, PAGE as usize).unwrap();
            bytes.is_some()
        });
        bytes.unwrap()
    };
    assert!(Label::read(&read_label(&mut rig)).is_ok());
    rig.drive().misbehave(Mischief::EarlyCompletion);
    assert!(read_label(&mut rig).iter().all(|&byte| byte == 0));
}

/// A frame that is nothing but its number, so that any 16 bytes of it give it away.
fn telltale(number: u64) -> Vec<u8> {
    [*b"telltale", number.to_le_bytes()].concat().repeat(560)
}

fn telltales_in(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let marked = bytes.as_chunks::<16>().0.iter().filter_map(|it| it.strip_prefix(b"telltale"));
    marked.map(|number| u64::from_le_bytes(number.try_into().unwrap()))
}

/// The number of each frame that the drive could find in memory, with its caches' help.
fn frames_in_reach(rig: &Rig) -> std::collections::BTreeSet<u64> {
    let spans = rig.iommu().unit().reach(rig.drive_address().requester_id());
    let readable = spans.into_iter().filter(|span| span.read);
    let bytes = readable.map(|span| rig.drive_reads(span.start, span.len as usize).unwrap());
    bytes.flat_map(|bytes| telltales_in(&bytes).collect::<Vec<_>>()).collect()
}

/// Buffers lie side by side, so the last page of one record is the first of another.
#[test]
fn in_shadow_it_reads_only_the_record_that_it_is_writing_and_only_for_so_long() {
    const IN_A_RECORD: u64 = 29;
    for iommu in IommuKind::ALL {
        let mut rig = forwarding(iommu, usual_drive(), &format!("protection = 'shadow'\n{RECORD}"));
        wait_for_state(&mut rig, "recording");
        let id = rig.drive_address().requester_id();
        let standing = rig.iommu().unit().reach(id);
        assert_eq!(standing.len(), 2);

        // Sixteen records are lent. The next ones, and one that is still open, are their neighbours.
        rig.drive().inject(Failure::Slow(SECOND));
        carry(&mut rig, &Vec::from_iter((0..20 * IN_A_RECORD + 5).map(telltale)));
        assert!(frames_in_reach(&rig).into_iter().eq(0..16 * IN_A_RECORD));
        let lent: Vec<_> =
            rig.drive().transfers().into_iter().filter(|it| it.completed.is_none()).collect();
        let is_standing = |address: u64| {
            standing.iter().any(|it| (it.start..it.start + it.len).contains(&address))
        };
        let unaligned: Vec<_> = lent.iter().filter(|it| it.pieces[0].0 % PAGE != 0).collect();
        assert!(unaligned.len() >= 12);
        for transfer in unaligned {
            let [head, whole @ .., tail] = &transfer.pieces[..] else { panic!("{transfer:?}") };
            assert!(is_standing(head.0) && is_standing(tail.0) && whole.len() > 60);
            assert!(whole.iter().all(|&(at, len)| !is_standing(at) && len as u64 == PAGE));
        }

        // The drive has every page in its IOTLB. None may stay there once a buffer is used again.
        rig.drive().mend(Failure::Slow(SECOND));
        rig.run_for(3 * SECOND);
        assert_eq!(rig.iommu().unit().reach(id), standing);
        assert_eq!(rig.iommu().unit().stale(), [""; 0]);
        rig.port(0).send(telltale(1000));
        rig.run_for(SECOND / 20);
        assert!(rig.take_frames(1).len() == 1 && !frames_in_reach(&rig).contains(&1000));
        assert!(
            after_a_second(&mut rig).bytes().into_iter().eq((0..585).chain([1000]).map(telltale))
        );
        assert_eq!(rig.drive_reads(lent[0].pieces[1].0, 16), None);
    }
}

#[test]
fn in_shadow_a_drive_that_completes_first_and_reads_later_gets_nothing() {
    let config = DriveConfig::default().with(|it| it.latency = SECOND / 100);
    let mut rig = recording(prepared(config, LARGE), &format!("protection = 'shadow'\n{RECORD}"));
    rig.drive().misbehave(Mischief::EarlyCompletion);
    carry(&mut rig, &Vec::from_iter((0..30).map(telltale)));
    assert!(rig.drive().counts().blocked > 0 && status(&mut rig).dma_faults > 0);
    // It has stored zeros and reported success, which the checksum shows.
    assert!(rig.drive().contents(1, 65536 + PAGE, 200 << 10).iter().all(|&byte| byte == 0));
    assert!(rig.log().contains("drive 02:00.0: quarantined"));
}
