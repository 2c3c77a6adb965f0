//! The generator's search, against a modelled device whose limits are known.

use std::collections::VecDeque;

use ringfence_manage::{RateLimit, Rfc2544, Subject, Throughput};
use ringfence_model::Fault;

use crate::*;

const MICROSECOND: Duration = Duration::from_micros(1);
const MILLISECOND: Duration = Duration::from_millis(1);
/// Longer than the generator waits for a path.
const LONGEST_TEST: Duration = Duration::from_secs(700);
const SEQUENCE: std::ops::Range<usize> = 26..34;

/// What the device passes on in place of a frame, given the time.
type Habit = Box<dyn FnMut(Duration, Vec<u8>) -> Vec<Vec<u8>>>;

/// A store-and-forward device: one server, behind a queue that drops at its tail.
struct Device {
    frames_per_second: u64,
    /// Of frames with their CRC.
    bits_per_second: u64,
    queue: usize,
    delay: Duration,
    /// Frames leave only at multiples of this.
    period: Duration,
    habit: Habit,
    /// When each frame in the queue will have been served.
    queued: VecDeque<Duration>,
    leaving: VecDeque<(Duration, Vec<u8>)>,
}

impl Device {
    fn limited_to(frames_per_second: u64) -> Self {
        Self {
            frames_per_second,
            bits_per_second: u64::MAX,
            queue: 32,
            delay: Duration::ZERO,
            period: Duration::from_nanos(1),
            habit: Box::new(|_, frame| vec![frame]),
            queued: VecDeque::new(),
            leaving: VecDeque::new(),
        }
    }

    fn cable() -> Self {
        Self { queue: usize::MAX, ..Self::limited_to(u64::MAX) }
    }

    fn with(self, habit: impl FnMut(Duration, Vec<u8>) -> Vec<Vec<u8>> + 'static) -> Self {
        Self { habit: Box::new(habit), ..self }
    }

    fn take(&mut self, now: Duration, frame: Vec<u8>) {
        while self.queued.pop_front_if(|served| *served <= now).is_some() {}
        if self.queued.len() < self.queue {
            let bits = 8 * (frame.len() as u64 + 4);
            let ns = (1_000_000_000 / self.frames_per_second)
                .max(bits * 1_000_000_000 / self.bits_per_second);
            let served = *self.queued.back().unwrap_or(&now) + Duration::from_nanos(ns);
            self.queued.push_back(served);
            let frames = (self.habit)(now, frame).into_iter();
            let leaves = (served + self.delay).as_nanos().next_multiple_of(self.period.as_nanos());
            self.leaving.extend(frames.map(|frame| (Duration::from_nanos(leaves as u64), frame)));
        }
    }
}

fn sequence_of(frame: &[u8]) -> u64 {
    u64::from_be_bytes(frame[SEQUENCE].try_into().unwrap())
}

struct Bench {
    rig: Rig,
    device: Device,
    /// The source of the latest frame that the receiving port sent.
    learnt: Option<Vec<u8>>,
    /// The most frames that left at once.
    longest_burst: usize,
}

impl Bench {
    /// `plain` are keys above the first table, and `keys` are the generator's.
    fn on(card: Card, device: Device, plain: &str, keys: &str) -> Self {
        let table = "[generator]\nports = ['01:00.0', '01:00.1']\nrfc2544 = true\nwait_ms = 20";
        let rig =
            Rig::with_cards([card], &format!("{plain}\n{table}\n{}", keys.replace(';', "\n")));
        Self { rig, device, learnt: None, longest_burst: 0 }
    }

    fn new(device: Device, keys: &str) -> Self {
        Self::on(card(Variant::I82599), device, "", keys)
    }

    fn findings(&mut self) -> Rfc2544 {
        self.rig.appliance().rfc2544().expect("the box searches")
    }

    fn step(&mut self) {
        let sent = self.rig.port(0).counts().transmitted;
        self.rig.step();
        let now = self.rig.now();
        self.learnt =
            self.rig.take_frames(1).pop().map(|it| it[6..12].to_vec()).or(self.learnt.take());
        let frames = self.rig.take_frames(0);
        self.longest_burst = self.longest_burst.max(frames.len());
        // Like a bridge that does not flood, it passes frames only to a station that it has heard.
        for frame in frames.into_iter().filter(|frame| self.learnt.as_deref() == Some(&frame[..6]))
        {
            self.device.take(now, frame);
        }
        while let Some((_, frame)) = self.device.leaving.pop_front_if(|(at, _)| *at <= now) {
            self.rig.port(1).offer(frame);
        }
        // The rig's time moves by milliseconds unless it is told that something is going on.
        if !self.device.leaving.is_empty() || self.rig.port(0).counts().transmitted > sent {
            self.rig.stall(Duration::ZERO);
        }
    }

    /// Calls `meddle` after each step.
    fn run_with(&mut self, mut meddle: impl FnMut(&mut Self)) -> Rfc2544 {
        while !self.findings().finished {
            assert!(self.rig.now() < LONGEST_TEST, "it hangs: {:#?}", self.findings());
            for _ in 0..64 {
                self.step();
                meddle(self);
            }
        }
        self.findings()
    }

    fn only_result(&mut self, meddle: impl FnMut(&mut Self)) -> Throughput {
        let findings = self.run_with(meddle);
        assert_eq!((findings.problem, findings.results.len()), (None, 1));
        findings.results[0]
    }

    /// Does `harm` once, when `frames` have been sent in all.
    fn result_after(&mut self, frames: u64, harm: impl FnOnce(&mut Self)) -> Throughput {
        let mut harm = Some(harm);
        self.only_result(|bench| {
            let is_due = bench.rig.port(0).counts().transmitted >= frames;
            if let Some(harm) = harm.take_if(|_| is_due) {
                harm(bench);
            }
        })
    }

    fn run_for(&mut self, time: Duration) {
        let end = self.rig.now() + time;
        while self.rig.now() < end {
            self.step();
        }
    }
}

/// A queue lets a trial pass a little above the device's rate, and the search stops a little below.
#[track_caller]
fn assert_near(result: Throughput, rate: u64, limit: RateLimit) {
    let is_near = (rate * 98 / 100..=rate * 102 / 100).contains(&result.rate);
    assert!(is_near && result.limit == limit, "{result:?} is not near {rate}, by {limit:?}");
}

#[test]
fn each_standard_size_finds_the_devices_limit_in_frames_or_in_bits() {
    let (frames_per_second, bits_per_second, delay) = (200_000, 700_000_000, 300 * MICROSECOND);
    let device =
        Device { bits_per_second, delay, queue: 24, ..Device::limited_to(frames_per_second) };
    let mut bench =
        Bench::new(device, "rate = 400_000; search_ms = 15; trial_ms = 30; resolution = 1");
    let findings = bench.run_with(|_| {});
    let sizes: Vec<_> = findings.results.iter().map(|result| result.size).collect();
    assert_eq!(sizes, [64, 128, 256, 512, 1024, 1280, 1518]);
    let line_rates = [0, 6].map(|row| findings.results[row].line_rate);
    assert_eq!(line_rates, [Some(14_880_952), Some(812_743)]);
    for result in &findings.results {
        let limit = frames_per_second.min(bits_per_second / (8 * result.size as u64));
        assert_near(*result, limit, RateLimit::Device);
        // A frame waits for at most a full queue, and the rig's own steps add some microseconds.
        let (service, delay) = (1_000_000_000 / limit, delay.as_nanos() as u64);
        let (least, rest) = result.latency_ns.unwrap();
        assert!((delay + service..delay + service + 30_000).contains(&least), "{result:?}");
        assert!([least, rest.p50, rest.p99, rest.max, delay + 24 * service + 40_000].is_sorted());
        assert_logged(&bench.rig, &format!("generator: {result}\n"));
    }
    assert_logged(&bench.rig, "RFC 2544 finished: trials of 0.03 s, one way at 10000 Mbit/s");
    println!("{}", Vec::from_iter(findings.lines()).join("\n"));
    let totals = bench.rig.status().generator.unwrap();
    assert!(totals.finished && totals.lost > 0 && totals.sent == totals.received + totals.lost);
}

#[test]
fn a_cable_carries_the_line_rate_of_the_slower_link_unless_the_ceiling_is_lower() {
    for (keys, rate, limit) in [
        ("", 81_241, RateLimit::LineRate),
        ("rate = 81_260", 81_241, RateLimit::LineRate),
        ("rate = 50_000", 50_000, RateLimit::Ceiling),
    ] {
        let mut card = card(Variant::X540);
        card.port(1).set_partner_speeds(&[1000]);
        (0..2).for_each(|port| card.port(port).set_wire_timed(true));
        let keys = format!("sizes = [1518]; trial_ms = 20; {keys}");
        let result = Bench::on(card, Device::cable(), "", &keys).only_result(|_| {});
        assert_eq!((result.rate, result.limit, result.note()), (rate, limit, None));
    }
}

#[test]
fn a_device_at_wire_speed_reaches_line_rate_though_its_clock_is_200_ppm_slower() {
    let mut card = card(Variant::X540);
    card.port(1).set_partner_speeds(&[1000]);
    let device = Device { queue: 2, ..Device::limited_to(81_274 - 16) };
    let result = Bench::on(card, device, "", "sizes = 1518; trial_ms = 150").only_result(|_| {});
    assert_eq!(result.limit, RateLimit::LineRate, "{result:?}");
    assert!(result.to_string().contains(" 100.0% "), "{result}");
}

#[test]
fn a_rate_that_only_a_short_trial_keeps_is_not_reported() {
    // The queue hides 50% too much in a short trial, and 1% in a full one.
    let device = Device { queue: 100, ..Device::limited_to(100_000) };
    let mut bench = Bench::new(device, "sizes = 64; rate = 140_000; search_ms = 2; trial_ms = 100");
    assert_near(bench.only_result(|_| {}), 100_000, RateLimit::Device);
    assert_logged(&bench.rig, "140000 frames/s for 0.002 s: no loss");
    assert_logged(&bench.rig, "140000 frames/s for 0.1 s: frames were lost");
}

#[test]
fn no_other_frame_makes_up_for_a_lost_one() {
    // In place of the sixth frame of each trial comes everything that looks like it.
    let (mut earlier, mut fifth) = (Vec::new(), Vec::new());
    let device = Device::cable().with(move |_, frame| match sequence_of(&frame) {
        5 => {
            let changed = |at: usize| {
                let mut copy = frame.clone();
                copy[at] ^= 0x40;
                copy
            };
            let (foreign, unsent, cut) = (changed(18), changed(26), frame[..100].to_vec());
            let late = std::mem::replace(&mut earlier, frame);
            [fifth.clone(), foreign, unsent, cut, late]
                .into_iter()
                .filter(|it| !it.is_empty())
                .collect()
        }
        4 => {
            fifth.clone_from(&frame);
            vec![frame]
        }
        5000 => vec![frame, fifth.clone()],
        _ => vec![frame],
    });
    let mut bench = Bench::new(device, "sizes = 128; rate = 60_000; trial_ms = 100");
    let result = bench.only_result(|_| {});
    assert_eq!((result.rate, result.limit, result.latency_ns), (0, RateLimit::Device, None));
    assert_logged(&bench.rig, "frames were lost; sent 6000, received 5999");
    assert_logged(&bench.rig, "at 100 frames/s for 0.1 s: frames were lost; sent 10, received 9");
    assert_logged(&bench.rig, "128 bytes: even at the lowest rate frames were lost");
}

#[test]
fn stragglers_count_until_the_wait_is_over() {
    for (delay, rate) in [(15, 200), (25, 0)] {
        let device = Device { delay: delay * MILLISECOND, ..Device::cable() };
        let result =
            Bench::new(device, "sizes = 64; rate = 200; trial_ms = 20").only_result(|_| {});
        assert_eq!(result.rate, rate);
    }
}

#[test]
fn a_device_that_is_still_booting_is_waited_for() {
    let device =
        Device::cable().with(|now, frame| Vec::from_iter((now > 90 * SECOND).then_some(frame)));
    let mut bench = Bench::new(device, "sizes = 64; rate = 100_000; trial_ms = 10");
    bench.run_for(60 * SECOND);
    let waiting = "waiting, as no frame from port 01:00.0 comes to port 01:00.1";
    assert_eq!(bench.findings().progress.as_deref(), Some(waiting));
    assert_eq!(bench.only_result(|_| {}).rate, 100_000);
    assert_eq!(bench.rig.status().generator.unwrap().lost, 0);
}

#[test]
fn a_sender_that_is_too_slow_is_named_and_its_rate_is_true() {
    // With one frame to a poll, the core sends only so many in each of the rig's steps of 5 µs.
    let keys = "sizes = 64; trial_ms = 2; resolution = 1";
    let mut bench = Bench::on(card(Variant::I82599), Device::cable(), "batch = 1", keys);
    let result = bench.only_result(|bench| bench.rig.stall(Duration::ZERO));
    assert_near(result, bench.longest_burst as u64 * 200_000, RateLimit::Sending);
    assert_logged(&bench.rig, "GENERATOR");
    assert_logged(&bench.rig, "the device may do more, as the generator could not keep the pace");
}

#[test]
fn frames_that_its_own_port_drops_are_not_blamed_on_the_device() {
    // The device loses nothing, but gives frames back in bursts that the port has no room for.
    let device = Device { period: 10 * MILLISECOND, ..Device::cable() };
    let keys = "sizes = 1518; rate = 200_000; trial_ms = 20; resolution = 10";
    let mut bench = Bench::on(card(Variant::I82599), device, "ring = 64", keys);
    let result = bench.only_result(|_| {});
    assert!(result.limit == RateLimit::Receiving && result.rate > 0, "{result:?}");
    let own = bench.rig.drops(1, "missed") + bench.rig.drops(1, "no_buffer");
    assert_eq!(bench.rig.status().generator.unwrap().lost, own);
    assert!(!bench.rig.log().contains("frames were lost"));
    assert_logged(&bench.rig, "the device may do more, as the generator's own port dropped frames");
}

#[test]
fn a_buffer_as_long_as_the_longest_size_takes_its_frames() {
    let keys = "sizes = 256; rate = 10_000; trial_ms = 2";
    let mut bench = Bench::on(card(Variant::I82599), Device::cable(), "buffer = 256", keys);
    assert_eq!(bench.only_result(|_| {}).limit, RateLimit::Ceiling);
}

#[test]
fn loss_in_the_device_is_the_devices_though_the_trial_also_lost_its_pace() {
    let device =
        Device::cable().with(|_, it| Vec::from_iter((sequence_of(&it) != 5).then_some(it)));
    let mut bench = Bench::new(device, "sizes = 64; rate = 100_000; trial_ms = 20");
    bench.result_after(1000, |bench| bench.rig.stall(5 * MILLISECOND));
    assert_logged(&bench.rig, "at 100000 frames/s for 0.02 s: frames were lost; sent 99");
    assert!(!bench.rig.log().contains("could not keep the pace"));
}

#[test]
fn periodic_stalls_lower_the_reported_rate_by_their_share_and_void_no_trial() {
    let mut bench = Bench::new(Device::cable(), "sizes = 64; rate = 100_000; trial_ms = 100");
    // Two stalls of a millisecond fall within the trial's 10,000 frames.
    let mut next = 4000;
    let result = bench.only_result(|bench| {
        if bench.rig.port(0).counts().transmitted >= next {
            next += 4000;
            bench.rig.stall(MILLISECOND);
        }
    });
    assert_eq!(result.limit, RateLimit::Ceiling, "{result:?}");
    assert!(result.rate.abs_diff(100_000 * 100 / 102) < 30, "{result:?}");
    assert_logged(&bench.rig, &format!("received 10000, offered {} frames/s", result.rate));
    assert!(!bench.rig.log().contains("could not keep the pace"));
}

#[test]
fn no_burst_follows_a_stall_so_a_shallow_queue_loses_nothing() {
    let device = Device { queue: 4, ..Device::limited_to(125_000) };
    let mut bench = Bench::new(device, "sizes = 64; rate = 100_000; trial_ms = 50");
    let result = bench.result_after(1000, |bench| bench.rig.stall(MILLISECOND));
    assert_eq!((bench.longest_burst, bench.rig.status().generator.unwrap().lost), (1, 0));
    assert_eq!(result.limit, RateLimit::Ceiling);
}

#[test]
fn a_trial_that_stalls_for_more_than_3_percent_of_its_time_is_run_again() {
    for stall in [700 * MICROSECOND, 40 * SECOND] {
        let mut bench =
            Bench::new(Device::limited_to(250_000), "sizes = 64; rate = 200_000; trial_ms = 20");
        let result = bench.result_after(1000, |bench| bench.rig.stall(stall));
        assert_eq!((result.rate, result.limit), (200_000, RateLimit::Ceiling));
        assert!(bench.longest_burst <= 2, "{} frames left at once", bench.longest_burst);
        assert_logged(&bench.rig, "the generator could not keep the pace");
    }
}

#[test]
fn a_lost_link_or_a_hung_port_costs_one_trial_and_not_the_result() {
    let pull: fn(&mut Bench) = |bench| {
        bench.rig.port(1).set_cable(false);
        bench.run_for(3 * SECOND);
        bench.rig.port(1).set_cable(true);
    };
    let hang: fn(&mut Bench) = |bench| bench.rig.port(0).inject(Fault::TransmitHang);
    for (frames, harm, verdict) in [
        (1000, pull, "a link fell or a port was reset"),
        (1000, hang, "could not keep the pace"),
        // The last frames fit the ring, so the pace is kept.
        (1990, hang, "could not keep the pace; sent 2000"),
    ] {
        let mut bench = Bench::new(Device::cable(), "sizes = 64; rate = 100_000; trial_ms = 20");
        assert_eq!(bench.result_after(frames, harm).rate, 100_000);
        assert_logged(&bench.rig, verdict);
        // A card that stands still is given little that it could later send in a burst.
        assert!(bench.rig.status().generator.unwrap().lost < 150 || verdict.contains("link"));
        assert!(!bench.rig.log().contains("frames were lost"));
    }
}

#[test]
fn a_search_that_cannot_go_on_ends_and_says_why() {
    let keys = "sizes = [64, 128]; rate = 100_000; trial_ms = 20";
    let problem_after = |mut bench: Bench, harm: fn(&mut Rig)| {
        let mut harm = Some(harm);
        let findings = bench.run_with(|bench| {
            let is_due = bench.rig.port(0).counts().transmitted >= 1000;
            harm.take_if(|_| is_due).inspect(|harm| harm(&mut bench.rig));
        });
        assert_logged(&bench.rig, "generator: RFC 2544 failed: ");
        assert!(findings.results.len() < 2);
        findings.problem.unwrap()
    };
    let deaf = Bench::new(Device::cable().with(|_, _| Vec::new()), keys);
    assert!(problem_after(deaf, |_| {}).contains("comes to port 01:00.1 after 10 minutes"));
    let problem =
        problem_after(Bench::new(Device::cable(), keys), |rig| rig.port(1).set_cable(false));
    assert!(problem.starts_with("port 01:00.1 has no link after 10 minutes"), "{problem}");
    let copper = Bench::on(card(Variant::X540), Device::cable(), "", keys);
    let problem = problem_after(copper, |rig| rig.port(1).set_partner_speeds(&[1000]));
    assert!(problem.contains("changed its speed"), "{problem}");
    let two_cores = Bench::on(card(Variant::I82599), Device::cable(), "cores = 2", keys);
    let problem = problem_after(two_cores, |rig| rig.hold_other_cores(true));
    assert!(problem.contains("core has stopped"), "{problem}");
}
