//! What the drive does for a host that keeps the rules.

use std::collections::BTreeSet;

use super::*;
use crate::{Absence, Failure, Mischief, Namespace};

/// A cache that only a Flush empties.
fn lazy(config: &mut DriveConfig) {
    config.destage_within = Duration::from_secs(1 << 30);
}

/// The first byte of each of the first four blocks.
fn marks(bytes: Vec<u8>) -> [u8; 4] {
    [0, 1, 2, 3].map(|block| bytes[512 * block])
}

fn durable(host: &Host) -> [u8; 4] {
    marks(host.drive.medium(1, 0, 2048))
}

#[test]
fn data_follows_offsets_and_chained_lists_to_the_end_of_a_large_drive() {
    let mut host = Host::up(|it| it.namespaces = vec![Namespace::new(1, 4096, 1 << 32)]);
    let data: Vec<_> = (0..80 * 4096).map(|at: u32| (at % 251) as u8).collect();
    host.memory.at(DATA + 8, data.len()).copy_from_slice(&data);
    let pages: Vec<_> = (1..=80).map(|page| DATA + page * 4096).collect();
    host.list(LIST + 0xe00, &[&pages[..63], &[LIST + 0x2000]].concat());
    host.list(LIST + 0x2000, &pages[63..]);
    let (first, pointers) = (u32::MAX - 79, [(6, DATA + 8), (8, LIST + 0xe00)]);
    assert_eq!(host.run(1, with(write(first, 80), &pointers)), 0);
    let offset = u64::from(first) * 4096;
    assert!(host.drive.contents(1, offset, data.len()) == data);
    assert_eq!(host.drive.written(1), std::slice::from_ref(&(offset..1 << 44)));
    host.memory.at(DATA + 8, data.len()).fill(0);
    assert_eq!(host.run(1, with(read(first, 80), &pointers)), 0);
    assert!(host.memory.at(DATA + 8, data.len()) == data);
    let last = host.drive.transfers().pop().unwrap();
    assert_eq!((last.pieces.len(), last.to_memory, last.completed.is_some()), (81, true, true));
}

#[test]
fn completions_come_out_of_order_and_wait_for_room() {
    let mut host = Host::up(|it| it.jitter = MS / 2);
    for _ in 0..2 {
        (0..6).for_each(|block| host.submit(1, write(block, 1)));
        host.wait(MS);
    }
    assert_eq!(host.drive.in_flight(), 5);
    let mut entries = Vec::new();
    while let Some(entry) = host.reap(1) {
        entries.push(entry);
        host.wait(MS);
    }
    let ids: Vec<_> = entries.iter().map(|entry| entry[2]).collect();
    assert!(!ids.is_sorted());
    assert_eq!(BTreeSet::from_iter(ids), (0..12).collect());
    assert_eq!([&entries[0][..2], &entries[11][..2]], [[6, 1], [4, 1]]);
}

#[test]
fn a_flush_covers_only_what_completed_before_it_was_submitted() {
    let mut host = Host::up(lazy);
    host.fill(1).run(1, write(0, 1));
    host.run(1, with(write(3, 1), &[(12, 1 << 30)]));
    assert_eq!(durable(&host), [0, 0, 0, 1]);
    host.submit(1, write(1, 1));
    host.wait(MS / 100);
    assert_eq!([host.run(1, flush()), host.reap(1).unwrap()[2]], [0, 3]);
    assert_eq!(durable(&host), [1, 0, 0, 1]);
    host.set(CC, 0);
    host.wait(5 * MS);
    host.start();
    assert_eq!(
        (durable(&host), marks(host.drive.contents(1, 0, 2048))),
        ([1, 0, 0, 1], [1, 1, 0, 1])
    );
    host.set(CC, ENABLE | 1 << 14);
    assert_eq!(host.get(CSTS), 0b0101);
    host.wait(5 * MS);
    assert_eq!((host.get(CSTS), durable(&host)), (0b1001, [1, 1, 0, 1]));
}

#[test]
fn a_power_cut_leaves_any_mix_of_cached_blocks_and_never_undoes_a_durable_one() {
    let mut host = Host::up(lazy);
    host.fill(1).run(1, write(0, 4));
    host.fill(2).run(1, write(0, 1));
    host.fill(3).run(1, with(write(3, 1), &[(12, 1 << 30)]));
    let cut = |seed| marks(host.drive.medium_after_power_cut(seed).read(1, 0, 2048));
    let seen: BTreeSet<_> = (0..500).map(cut).collect();
    assert_eq!(seen, (0..12).map(|mix| [mix % 3, mix / 3 % 2, mix / 6, 3]).collect());
    let expected = cut(7);
    host.drive.cut_power(7);
    assert_eq!((marks(host.drive.contents(1, 0, 2048)), host.get(CSTS)), (expected, !0));
}

#[test]
fn writes_become_durable_in_time_or_at_once_without_a_cache() {
    let mut host = Host::up(|_| {});
    (1..=20).for_each(|byte| _ = host.fill(byte).run(1, write(0, 1)));
    host.wait(10_000 * MS);
    assert_eq!(durable(&host), [20, 0, 0, 0]);
    assert_eq!(host.run(0, command(&[(0, 9), (10, 6)])), 0);
    for mut host in [host, Host::up(|it| it.volatile_cache = false)] {
        host.fill(9).run(1, write(0, 2));
        assert_eq!(durable(&host), [9, 9, 0, 0]);
    }
}

#[test]
fn blocked_dma_ends_as_in_qemu() {
    let mut host = Host::up(|_| {});
    host.drive.load(1, 0, &[5; 1024]);
    host.fill(1).memory.blocked = LIST..DATA + 1;
    let listed = with(write(0, 24), &[(8, LIST)]);
    assert_eq!([write(0, 1), read(1, 1), listed].map(|it| host.run(1, it)), [0, 0, 4]);
    assert_eq!(host.run(0, identify(1, 0)), 4);
    assert_eq!(marks(host.drive.contents(1, 0, 2048)), [0, 5, 0, 0]);
    for queue in [QUEUES + 0x1000, QUEUES + 0x3000] {
        let mut host = Host::up(|_| {});
        host.memory.blocked = queue..queue + 1;
        host.submit(1, flush());
        host.wait(MS);
        assert_eq!((host.reap(1), host.get(CSTS)), (None, 2));
    }
}

#[test]
fn failures_last_until_they_are_mended() {
    let mut host = Host::up(|_| {});
    for (failure, command, status) in [
        (Failure::WritesFail, write(0, 1), 0x280),
        (Failure::BadWrite(3), write(0, 4), 0x280),
        (Failure::BadWrite(4), write(0, 4), 0),
        (Failure::BadRead(3), read(3, 1), 0x281),
        (Failure::FlushFails, flush(), 0x06),
    ] {
        host.drive.inject(failure);
        assert_eq!(host.run(1, command), status);
        host.drive.mend(failure);
        assert_eq!(host.run(1, command), 0);
    }
    for (failure, resumes) in
        [(Failure::Hung, true), (Failure::Slow(9 * MS), true), (Failure::Fatal, false)]
    {
        host.drive.inject(failure);
        host.submit(1, flush());
        host.wait(8 * MS);
        assert_eq!(host.reap(1), None);
        host.drive.mend(failure);
        host.wait(2 * MS);
        assert_eq!(host.reap(1).is_some(), resumes);
    }
    assert_eq!(host.get(CSTS), 3);
    host.drive.inject(Failure::NeverDisabled);
    host.set(CC, 0);
    host.wait(60_000 * MS);
    assert_eq!(host.get(CSTS), 1);
}

#[test]
fn a_waiting_command_can_be_aborted_and_queues_deleted() {
    let mut host = Host::up(|_| {});
    host.drive.inject(Failure::Slow(1000 * MS));
    host.submit(1, write(0, 1));
    host.wait(MS / 1000);
    host.drive.mend(Failure::Slow(1000 * MS));
    assert_eq!(host.run(0, command(&[(0, 8), (10, 1)])), 0);
    host.wait(1000 * MS);
    assert_eq!((host.reap(1), host.drive.counts().writes), (Some([1, 1, 0, 7]), 0));
    let steps = [command(&[(10, 1)]), command(&[(0, 4), (10, 1)]), create_cq(1), create_sq(1)];
    assert_eq!(steps.map(|step| host.run(0, step)), [0; 4]);
    assert_eq!(host.run(0, command(&[(0, 2), (1, !0), (6, DATA), (10, 0x7f_0002)])), 0);
    assert_eq!(host.memory.at(DATA + 3, 1), [100]);
}

#[test]
fn the_function_obeys_its_configuration_space() {
    let mut host = Host::up(|_| {});
    host.drive.config_write(4, &[0b010]);
    host.submit(1, flush());
    host.wait(MS);
    assert_eq!((host.reap(1), host.get(CSTS)), (None, 1));
    let bar = |host: &mut Host| {
        let mut bytes = [0; 8];
        host.drive.config_read(0x10, &mut bytes);
        u64::from_le_bytes(bytes)
    };
    host.drive.config_write(0x10, &[0xff; 8]);
    assert_eq!((bar(&mut host), host.get(CSTS)), (!0x3fff | 4, !0));
    for (absence, reads) in [(Absence::AllOnes, !0), (Absence::Zeros, 0)] {
        host.drive.remove(absence);
        assert_eq!((bar(&mut host), host.get(CSTS)), (!0, reads));
        host.drive.insert();
        assert_eq!(bar(&mut host), 4);
    }
}

#[test]
fn identify_tells_the_truth_or_the_lie_that_was_asked_for() {
    let odd = Namespace { format: 2, metadata: 8, ..Namespace::new(5, 4096, 77) };
    let mut host = Host::up(|it| it.namespaces.insert(0, odd));
    let facts: [(_, _, &[u8], _, &[u8]); 8] = [
        (identify(1, 0), 24, b"Ring", Mischief::ControlCharacters, b"\x1b[2J"),
        (identify(1, 0), 77, &[7], Mischief::Mdts(255), &[255]),
        (identify(1, 0), 516, &[5, 0], Mischief::NamespaceCount(!0), &[255, 255]),
        (identify(0, 5), 0, &[77], Mischief::NamespaceSize(0), &[0]),
        (identify(0, 5), 26, &[2], Mischief::Format(9), &[9]),
        (identify(0, 5), 136, &[8, 0, 12], Mischief::BlockShift(99), &[8, 0, 99]),
        (identify(2, 0), 0, &[1, 0, 0, 0, 5], Mischief::UnsortedList, &[255, 255, 255, 255, 132]),
        (identify(2, 0), 4092, &[0, 0], Mischief::FullList, &[0, 4]),
    ];
    for (command, at, truth, mischief, lie) in facts {
        for expected in [truth, lie] {
            assert_eq!(host.run(0, command), 0);
            assert_eq!(host.memory.at(DATA + at, expected.len()), expected, "{mischief:?}");
            host.drive.misbehave(mischief);
        }
        host.drive.behave();
    }
    host.drive.misbehave(Mischief::Mqes(0));
    host.drive.misbehave(Mischief::Stride(15));
    assert_eq!([host.get(0) & 0xffff, host.get(4) & 0xf], [0, 15]);
    assert_eq!(Host::up(|it| it.version = (1, 0)).run(0, identify(2, 0)), 2);
}

#[test]
fn completions_can_be_false() {
    let answer = |mischief| {
        let mut host = Host::up(|it| it.latency = MS);
        host.drive.misbehave(mischief);
        host.submit(1, write(0, 1));
        host.wait(3 * MS / 2);
        (host.reap(1).unwrap(), host.reap(1).is_some(), host.drive.counts().writes)
    };
    let honest = [1, 1, 0, 0];
    for (field, mischief) in
        [Mischief::FalseHead, Mischief::WrongQueue, Mischief::UnknownId].into_iter().enumerate()
    {
        let entry = answer(mischief).0;
        assert!((0..4).all(|at| (entry[at] != honest[at]) == (at == field)), "{entry:?}");
    }
    assert_eq!(answer(Mischief::DuplicateCompletion), (honest, true, 1));
    assert_eq!(answer(Mischief::EarlyCompletion), (honest, false, 0));
    let mut host = Host::up(|_| {});
    host.drive.misbehave(Mischief::Flood);
    host.wait(MS);
    assert_eq!(std::iter::from_fn(|| host.reap(1)).count(), 7);
}

#[test]
fn every_awkward_drive_is_ready_within_its_timeout() {
    for seed in 0..50 {
        let mut host = Host::off(|it| *it = DriveConfig::awkward(seed));
        let patience = 500 * MS * (host.get(0) >> 24);
        host.set(CC, 0);
        host.wait(patience.max(2300 * MS));
        host.enable(ENABLE);
        host.wait(patience);
        host.submit(0, identify(1, 0));
        host.wait(5 * MS);
        assert_eq!(host.reap(0), Some([1, 0, 0, 0]), "{seed}");
    }
}
