//! A power cut at any moment loses only the unfinished tail, on a drive whose cache drops and
//! reorders what was not flushed.

use ringfence_nvme_model::Failure;
use ringfence_recording::{BLOCK, Checkpoint, FRONT_BYTES, Header, RING_AT};

use super::*;

/// Traffic in bursts and trickles, with the time at which each frame was sent.
struct Traffic {
    random: fastrand::Rng,
    first: u64,
    sent_at: Vec<Duration>,
}

impl Traffic {
    /// Sends something, and lets the box run on for anything from a few steps to a third of a second.
    fn go_on(&mut self, rig: &mut Rig) {
        let (count, len) = [(1, 60), (20, 1514), (45, 9000)][self.random.usize(..3)];
        for _ in 0..count {
            rig.port(0).send(frames::numbered(self.first + self.sent_at.len() as u64, len));
            self.sent_at.push(rig.now());
        }
        match self.random.u32(..3) {
            0 => rig.run_for(SECOND / 1000 * self.random.u32(..330)),
            _ => (0..self.random.u32(..200)).for_each(|_| rig.step()),
        }
        rig.take_frames(1);
    }

    /// `log` must be one unbroken run that reaches to within a second of `now`, after what was there
    /// `before`. Says how many frames of the tail are not in it.
    #[track_caller]
    fn check(&self, log: &Log, before: &[u64], now: Duration) -> u64 {
        let (numbers, sent) = (log.numbers(), self.sent_at.len() as u64);
        let kept = numbers.last().map_or(0, |last| (last + 1).saturating_sub(self.first));
        let whole: Vec<_> = before.iter().copied().chain(self.first..self.first + kept).collect();
        assert!(whole.ends_with(&numbers) && log.damaged == 0, "a hole: {numbers:?}");
        assert!(kept >= self.sent_at.partition_point(|at| *at + SECOND <= now) as u64);
        // Only a full ring gives up its oldest frames, and then no more than its reserve.
        let held = log.headers.iter().map(|it| it.bytes() as u64).sum::<u64>();
        assert!(numbers.len() == whole.len() || held > SMALL * 3 / 4, "{held}");
        sent - kept
    }
}

#[test]
fn only_the_tail_is_lost_and_each_restart_goes_on_after_the_last_good_record() {
    let (mut cuts, mut with_loss, mut past_checkpoint, mut wrapped) = (0, 0, 0, 0);
    for seed in seeds(4) {
        let config = DriveConfig::default().with(|it| {
            (it.seed, it.jitter, it.mdts) = (seed, SECOND / 1000, 3 + seed as u8 % 4);
            it.destage_within = SECOND / 10 * (1 + 9 * (seed as u32 % 2));
        });
        let (mut drive, mut before) = (prepared(config, SMALL), Vec::new());
        for boot in 0..4 {
            let mode = ["isolated", "shadow"][(seed + boot) as usize % 2];
            let mut rig = recording(drive, &format!("protection = '{mode}'\n{RECORD}"));
            assert_eq!(Log::on(&rig.drive()).numbers().last(), before.last(), "seed {seed}");
            let random = fastrand::Rng::with_seed(seed << 8 | boot);
            let mut traffic = Traffic { random, first: boot << 32, sent_at: Vec::new() };
            for moment in 0..traffic.random.u64(10..25) {
                traffic.go_on(&mut rig);
                let medium = rig.drive().medium_after_power_cut(seed << 16 | moment);
                let log = Log::read(&|offset, len| medium.read(1, offset, len));
                with_loss += u32::from(traffic.check(&log, &before, rig.now()) > 0);
                let front = medium.read(1, 0, FRONT_BYTES);
                let checkpoint = Checkpoint::of_prepared(&front).unwrap();
                past_checkpoint +=
                    u32::from(log.headers.last().is_some_and(|it| it.end() > checkpoint.head));
                (cuts, wrapped) = (cuts + 1, wrapped + u32::from(checkpoint.oldest > 0));
            }
            let now = rig.now();
            drive = rig.into_drive();
            drive.cut_power(seed << 8 | boot);
            let log = Log::on(&drive);
            traffic.check(&log, &before, now);
            before = log.numbers();
        }
    }
    println!(
        "{cuts} cuts: {with_loss} lost a tail, {past_checkpoint} rolled forward, {wrapped} wrapped"
    );
    assert!([with_loss, past_checkpoint, wrapped].iter().all(|count| *count > cuts / 20));
}

/// The first of three records is lost and the others are not. The next boot's first record then ends
/// just where the second starts.
#[test]
fn what_outlived_a_lost_record_never_joins_the_next_session() {
    let mut rig = recording(usual_drive(), RECORD);
    let front = rig.drive().contents(1, 0, FRONT_BYTES);
    (0..3).for_each(|number| carry(&mut rig, &numbered(number..number + 1, 60)));
    assert_eq!(after_a_second(&mut rig).headers.len(), 3);
    let mut drive = rig.into_drive();
    drive.cut_power(0);
    drive.load(1, 0, &front);
    drive.load(1, RING_AT, &[0; 512]);

    let mut rig = recording(drive, RECORD);
    carry(&mut rig, &numbered(10..11, 60));
    assert_eq!(after_a_second(&mut rig).numbers(), [10]);
    let mut rig = recording(rig.into_drive(), RECORD);
    carry(&mut rig, &numbered(11..12, 60));
    assert_eq!(after_a_second(&mut rig).numbers(), [10, 11]);
}

#[test]
fn a_record_that_a_power_cut_tore_is_written_over() {
    let mut rig = recording(usual_drive(), RECORD);
    let front = rig.drive().contents(1, 0, FRONT_BYTES);
    (0..2).for_each(|number| carry(&mut rig, &numbered(number..number + 1, 1514)));
    let torn = after_a_second(&mut rig).headers[1];
    let mut drive = rig.into_drive();
    drive.load(1, 0, &front);
    drive.load(1, RING_AT + torn.position + 512, &[0xff; 512]);

    let mut rig = recording(drive, RECORD);
    carry(&mut rig, &numbered(10..11, 60));
    let log = after_a_second(&mut rig);
    assert_eq!((log.numbers(), log.damaged), (vec![0, 10], 0));
}

/// Frames wait from the start, and come faster than checkpoints make room for them.
#[test]
fn no_record_reaches_the_drive_before_the_checkpoint_that_allows_it_is_on_the_medium() {
    let mut drive = prepared(DriveConfig::default(), SMALL);
    drive.inject(Failure::Slow(SECOND / 10));
    let mut rig = forwarding(IommuKind::Vtd, drive, RECORD);
    numbered(0..1000, 9000).into_iter().for_each(|frame| rig.port(0).send(frame));
    let mut furthest = 0;
    while furthest < 2 * SMALL {
        assert!(rig.now() < 60 * SECOND, "the log ends at {furthest}");
        rig.run_for(SECOND / 20);
        let durable = Checkpoint::of_prepared(&rig.drive().medium(1, 0, FRONT_BYTES)).unwrap();
        let ring = rig.drive().contents(1, RING_AT, durable.label.ring as usize);
        for header in ring.chunks(BLOCK).filter_map(|it| Header::read(it, durable.label.id)) {
            assert!(header.session <= durable.session && header.end() <= durable.limit());
            furthest = header.end().max(furthest);
        }
    }
}
