//! Each rule fires, and alone.

use super::*;
use crate::Rule::*;
use crate::{Failure, SLOW_TO_DISABLE};

#[test]
fn a_bad_command_breaks_its_rule_and_fails() {
    let cases = [
        (0, command(&[(0, 0x80)]), UnknownCommand, 0x01),
        (0, with(identify(1, 0), &[(2, 1)]), Reserved, 0x02),
        (0, identify(1, 1), Reserved, 0x02),
        (0, ask_for_queues(), QueueOrder, 0x0c),
        (0, create_cq(1), QueueOrder, 0x101),
        (0, create_cq(9), QueueOrder, 0x101),
        (0, with(create_sq(2), &[(11, 0x2_0005)]), QueueOrder, 0x100),
        (0, command(&[(0, 4), (10, 1)]), QueueOrder, 0x10c),
        (0, with(create_cq(2), &[(10, 0x400_0002)]), QueueGeometry, 0x102),
        (0, with(create_cq(2), &[(6, 0x800)]), QueueGeometry, 0x02),
        (0, with(create_cq(2), &[(11, 3)]), Interrupts, 0x02),
        (0, with(create_sq(2), &[(11, 0x1_0001)]), Priority, 0x02),
        (1, with(write(0, 1), &[(0, 0x4001)]), Reserved, 0x02),
        (1, with(write(0, 1), &[(8, DATA)]), Reserved, 0x02),
        (1, write(0, 1025), TransferSize, 0x02),
        (1, with(write(0, 1), &[(6, DATA + 2)]), Prp, 0x13),
        (1, with(write(0, 9), &[(8, DATA + 512)]), Prp, 0x13),
        (1, with(write(0, 17), &[(8, LIST + 256)]), Prp, 0x13),
        (1, with(write(0, 17), &[(8, LIST)]), Prp, 0x13),
        (1, with(write(0, 1), &[(7, 1 << 16)]), WideAddress, 0),
        (1, write((1 << 21) - 1, 2), BlockRange, 0x80),
        (1, with(flush(), &[(1, 2)]), BlockRange, 0x0b),
        (1, with(write(0, 1), &[(4, DATA)]), Metadata, 0x02),
    ];
    for (queue, command, rule, status) in cases {
        let mut host = Host::up(|_| {});
        host.list(LIST, &[DATA, DATA + 4]);
        assert_eq!((host.run(queue, command), host.broken()), (status, vec![rule]), "{command:x?}");
    }
    let mut host = Host::off(|_| {});
    host.enable(ENABLE);
    assert_eq!((host.run(0, create_cq(1)), host.broken()), (0x0c, vec![QueueOrder]));
}

#[test]
fn a_bad_write_to_a_running_drive_breaks_its_rule() {
    let cases: [(&[(u64, u32)], Rule); 12] = [
        (&[(0x20, 0)], UnknownRegister),
        (&[(CC, 2)], Reserved),
        (&[(0x28, 0)], LiveRegister),
        (&[(CC, 0), (0x24, 0)], LiveRegister),
        (&[(CC, ENABLE | 1 << 7)], LiveRegister),
        (&[(CC, 0), (CC, ENABLE)], EnableSequence),
        (&[(0x1004, 1)], Doorbell),
        (&[(0x1020, 1)], Doorbell),
        (&[(0x1010, ENTRIES)], Doorbell),
        (&[(CC, ENABLE | 1 << 14), (0x1010, 1)], Doorbell),
        (&[(0x1018, 1)], QueueOverrun),
        (&[(0x1010, ENTRIES - 1), (0x1010, 0)], QueueOverrun),
    ];
    for (writes, rule) in cases {
        let mut host = Host::up(|it| it.dstrd = 1);
        writes.iter().for_each(|&(offset, value)| host.set(offset, value));
        assert_eq!(host.broken(), [rule], "{writes:x?}");
    }
}

#[test]
fn a_wrong_configuration_is_fatal() {
    let large = ENABLE | 1 << 7;
    for cc in [ENABLE, large ^ 1 << 16, large ^ 1 << 20, large | 1 << 4, large | 1 << 14, large] {
        let mut host = Host::off(|it| it.mpsmin = 1);
        host.enable(cc);
        // The queues are aligned to 4 KiB only.
        let rule = if cc == large { QueueGeometry } else { Configuration };
        assert_eq!((host.get(CSTS) & 3, host.broken()), (2, vec![rule]), "{cc:#x}");
    }
}

#[test]
fn a_drive_that_is_not_ready_must_be_waited_for_until_its_timeout() {
    for (wait, expected) in [(9000, &[Doorbell, EnableSequence][..]), (10_000, &[Doorbell])] {
        let mut host = Host::off(|_| {});
        host.drive.inject(Failure::NeverReady);
        host.enable(ENABLE);
        host.wait(wait * MS);
        host.ring(0, 1);
        host.set(CC, 0);
        assert_eq!(host.broken(), expected);
    }
}

#[test]
fn some_drives_must_not_be_asked_soon_after_they_are_disabled() {
    let mut host = Host::off(|it| (it.ids, it.left_enabled) = (SLOW_TO_DISABLE[0], true));
    assert_eq!(host.get(CSTS), 1);
    host.set(CC, 0);
    host.wait(2299 * MS);
    assert_eq!((host.get(CSTS), host.broken()), (0, vec![EarlyStatusRead]));
    host.wait(MS);
    assert_eq!((host.get(CSTS), host.broken()), (0, vec![]));
}

#[test]
fn an_id_is_taken_until_its_command_completes() {
    let mut host = Host::up(|_| {});
    let flush = with(flush(), &[(0, 7 << 16)]);
    assert_eq!([host.run(1, flush), host.run(1, flush)], [0, 0]);
    host.submit(1, flush);
    host.run(1, flush);
    assert_eq!(host.broken(), [DuplicateId]);
}

#[test]
fn a_command_its_list_and_its_data_belong_to_the_drive() {
    for address in [QUEUES + 0x1000 + 40, LIST + 8, DATA + 100] {
        let mut host = Host::up(|it| it.latency = MS);
        host.list(LIST, &[DATA + 0x1000, DATA + 0x2000]);
        host.submit(1, with(write(0, 24), &[(8, LIST)]));
        while host.drive.counts().writes == 0 {
            host.wait(MS / 1000);
        }
        host.memory.at(address, 1)[0] ^= 1;
        host.wait(2 * MS);
        assert_eq!(host.broken(), [Ownership], "{address:#x}");
    }
}
