//! The fast paths beside the reference, and beside the general parser.

use fastrand::Rng;
use ringfence_forward::DropCause;
use ringfence_forward::policy::filter::Reason;

use crate::packet::{ACK, Fragment, Packet, SYN, TCP};
use crate::reference::Case;
use crate::{Shared, simds};

/// Every count of rules at which the classifier changes its method, and many small ones.
fn cases() -> impl Iterator<Item = (u64, Rng, Case)> {
    let small = (0..112).map(|seed| (seed % 37, 1 + seed as u8 % 7, 1 + seed % 14));
    let large = [(511, 8, 14), (512, 8, 14), (1100, 9, 14), (4096, 7, 7), (4096, 6, 14)];
    (0..).zip(small.chain(large)).map(|(seed, (rules, tenths, keys))| {
        let mut random = Rng::with_seed(seed);
        let case = Case::new(&mut random, rules, tenths, keys);
        (seed, random, case)
    })
}

#[test]
fn random_rules_and_frames_get_the_verdicts_of_trying_each_rule_in_turn() {
    let (mut by_rule, mut latest) = (0, 0);
    for (seed, mut random, case) in cases() {
        let shared = Shared::of(&case.file());
        let (mut cores, mut hits) =
            (simds().map(|simd| shared.core(simd)), vec![0; case.rules.len()]);
        let mut rest = &case.packets[..];
        while let Some(packets @ [_, ..]) = rest.split_off(..random.usize(1..=64).min(rest.len())) {
            let (ingress, frames) =
                (random.usize(..4), packets.iter().map(Packet::bytes).collect::<Vec<_>>());
            let outcomes = cores.each_mut().map(|core| core.run(ingress, &frames));
            for (index, packet) in packets.iter().enumerate() {
                let first = case.first_match(packet, ingress);
                let rule = first.map(|index| &case.rules[index]);
                let expected = (
                    !rule.map_or(case.drops_by_default, |it| it.drops),
                    rule.is_some_and(|it| it.mirrors),
                );
                let verdict = shared.filter.judge(ingress, &frames[index], frames[index].len());
                assert_eq!(
                    verdict.reason,
                    first.map_or(Reason::Default, |it| Reason::Rule(it as u16)),
                    "seed {seed}: {packet:?}"
                );
                for outcome in &outcomes {
                    let found = (outcome.passed.contains(index), outcome.mirrored.contains(index));
                    assert_eq!(found, expected, "seed {seed}, rule {first:?}: {packet:?}");
                }
                if let Some(first) = first {
                    hits[first] += 1;
                    (by_rule, latest) = (by_rule + 1, latest.max(first));
                }
            }
        }
        cores.iter_mut().for_each(|core| assert_eq!(core.hits(), hits, "seed {seed}"));
    }
    assert!(by_rule > 20_000 && latest > 1000, "{by_rule} frames met rules up to {latest}");
}

#[test]
fn damaged_frames_get_from_the_short_path_what_the_general_parser_gives_them() {
    let mut all_unreadable = 0;
    for (seed, mut random, case) in cases().take(113) {
        let shared = Shared::of(&case.file());
        let (mut cores, mut hits) =
            (simds().map(|simd| shared.core(simd)), vec![0; case.rules.len()]);
        for packets in case.packets.chunks(32).cycle().take(40) {
            let damage = |packet: &Packet| {
                let mut frame = packet.bytes();
                let at = random.usize(12..36);
                frame[at] =
                    [0, 4, 20, 23, 24, 39, 44, 0x45, 0x60, 0x81, random.u8(..)][random.usize(..11)];
                frame.truncate(random.usize(17..160));
                frame
            };
            let frames: Vec<_> = packets.iter().map(damage).collect();
            let verdicts: Vec<_> =
                frames.iter().map(|it| shared.filter.judge(0, it, it.len())).collect();
            let unreadable =
                verdicts.iter().filter(|it| !it.allow && it.reason == Reason::Unreadable).count();
            for core in &mut cores {
                let outcome = core.run(0, &frames);
                for (index, verdict) in verdicts.iter().enumerate() {
                    assert_eq!(
                        outcome.passed.contains(index),
                        verdict.allow,
                        "seed {seed}: {:02x?}",
                        frames[index]
                    );
                }
                assert_eq!(outcome.dropped(DropCause::Unreadable), unreadable, "seed {seed}");
            }
            for verdict in verdicts {
                if let Reason::Rule(rule) = verdict.reason {
                    hits[usize::from(rule)] += 1;
                }
            }
            all_unreadable += unreadable;
        }
        cores.iter_mut().for_each(|core| assert_eq!(core.hits(), hits, "seed {seed}"));
    }
    assert!(all_unreadable > 5000, "{all_unreadable}");
}

#[test]
fn a_fragment_that_would_rewrite_the_tcp_flags_is_unreadable() {
    let shared = Shared::of("rule = [{action = 'drop', tcp_flags = 'syn,!ack'}]");
    for ends in [["192.0.2.1:1", "192.0.2.2:2"], ["[::1]:1", "[::2]:2"]] {
        let packet = Packet::between(TCP, ends.map(|end| end.parse().unwrap()));
        let reason = |flags, fragment| {
            let frame = Packet { fragment, ..packet.segment(flags, [0; 2]) }.bytes();
            shared.filter.judge(0, &frame, frame.len()).reason
        };
        assert_eq!(reason(SYN, Fragment::First), Reason::Rule(0));
        assert_eq!(reason(ACK, Fragment::First), Reason::Default);
        assert_eq!(reason(SYN, Fragment::Later(1)), Reason::Unreadable);
        assert_eq!(reason(SYN, Fragment::Later(2)), Reason::Default);
    }
}
