//! Rules with a rate.

use std::thread;
use std::time::Duration;

use ringfence_forward::DropCause;

use crate::packet::{ACK, FIN, Packet, RST, SYN, TCP, UDP};
use crate::{Shared, simds};

fn to_port(protocol: u8, from: u16, to: u16) -> Packet {
    Packet::between(protocol, [([192, 0, 2, 1], from).into(), ([192, 0, 2, 2], to).into()])
}

#[test]
fn each_rule_passes_its_burst_and_then_its_rate_and_the_excess_has_its_own_reason() {
    let file = "rule = [{action = 'allow', destination_port = 1, rate = 100},
        {action = 'allow', destination_port = 2, rate = 2000, burst = 7}]";
    let frames: Vec<_> = (0..30).map(|index| to_port(UDP, 9, 1 + index % 3).bytes()).collect();
    for simd in simds() {
        let (mut core, mut passed) = (Shared::of(file).core(simd), [0; 3]);
        for millisecond in 0..=2000 {
            let outcome = core.run(0, &frames);
            outcome.passed.for_each(|index| passed[index % 3] += 1);
            assert_eq!(outcome.dropped(DropCause::RateLimited), 30 - outcome.passed.len());
            assert!(millisecond > 0 || outcome.passed.contains(1 + 3 * 6), "the earliest pass");
            core.wait(Duration::from_millis(1));
        }
        assert_eq!(passed, [100 + 200, 7 + 4000, 20_010]);
        assert_eq!(core.hits(), [20_010; 2]);
        core.wait(Duration::from_secs(3600));
        assert_eq!(core.run(0, &frames).passed.len(), 10 + 7 + 10, "a pause earns only a burst");
    }
}

#[test]
fn a_rate_holds_across_cores() {
    let shared = Shared::of("rule = [{action = 'allow', rate = 500_000}]");
    let frames = vec![to_port(UDP, 1, 2).bytes(); 32];
    let flood = |simd| {
        let mut core = shared.core(simd);
        (0..20_000).map(|_| core.run(0, &frames).passed.len()).sum::<usize>()
    };
    let passed = thread::scope(|scope| {
        simds().map(|simd| scope.spawn(move || flood(simd))).map(|it| it.join().unwrap())
    });
    assert_eq!(passed[0] + passed[1], 500_000);
}

#[test]
fn hiding_a_field_gets_no_frame_past_a_rate() {
    let shared = Shared::of("rule = [{action = 'allow', destination_port = 53, rate = 1}]");
    let cut = to_port(UDP, 1, 53).bytes()[..36].to_vec();
    assert_eq!(shared.core(simds()[1]).run(0, &[cut]).dropped(DropCause::Unreadable), 1);
}

#[test]
fn with_track_it_limits_what_opens_connections_and_pings_but_not_the_established() {
    let file = "default_action = 'drop'\nconnections = 1000
        rule = [{action = 'allow', port = '01:00.0', rate = 3, track = true}]";
    for simd in simds() {
        let mut core = Shared::of(file).core(simd);
        let syns: Vec<_> =
            (0..10).map(|from| to_port(TCP, from, 80).segment(SYN, [0; 2]).bytes()).collect();
        assert_eq!(core.run(0, &syns).dropped(DropCause::RateLimited), 7);
        let answer = |from| to_port(TCP, from, 80).reversed().segment(SYN | ACK, [0, 1]);
        assert_eq!([2, 3].map(|from| core.passes(1, &answer(from))), [true, false]);
        let data = vec![to_port(TCP, 2, 80).segment(ACK, [1, 1]).bytes(); 20];
        assert_eq!([(); 2].map(|()| core.run(0, &data).passed.len()), [20; 2]);

        for packet in [to_port(UDP, 1, 2), to_port(UDP, 1, 2).icmp([8, 128], 1)] {
            core.wait(Duration::from_secs(1));
            let two = vec![packet.bytes(); 2];
            assert_eq!([(); 3].map(|()| core.run(0, &two).passed.len()), [2, 1, 0], "{packet:?}");
        }
    }
}

#[test]
fn resetting_its_own_unanswered_connection_gets_an_opener_past_no_rate() {
    let file = "connections = 1000\nrule = [{action = 'allow', rate = 1, track = true}]";
    let segment = |flags| to_port(TCP, 1, 80).segment(flags, [0; 2]);
    for (simd, opening) in simds().into_iter().flat_map(|simd| [(simd, SYN), (simd, ACK)]) {
        let mut core = Shared::of(file).core(simd);
        assert!(core.passes(0, &segment(opening)) && core.passes(0, &segment(RST)));
        let flood = [ACK, RST, FIN | ACK, SYN | ACK, SYN].map(|flags| segment(flags).bytes());
        assert_eq!(core.run(0, &flood).dropped(DropCause::RateLimited), flood.len());
        assert!(core.passes(1, &segment(SYN | ACK).reversed()), "an answer may cross the reset");
    }
}
