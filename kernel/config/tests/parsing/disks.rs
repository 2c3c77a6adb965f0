//! The `[record]` and `[iotlb_probe]` tables.

use ringfence_config::{RecordFrames, change};
use ringfence_types::PciAddress;

use crate::refused;
use crate::selftest::full;

const DISK: PciAddress = PciAddress::new(0, 3, 0, 0);
const PICKING: &str = "[[rule]]\naction = 'drop'\nrecord = true\n";

#[test]
fn a_recorder_takes_what_rules_pick_or_else_everything_and_is_printed_as_it_was_meant() {
    for (file, command_line, frames, snap_length) in [
        ("", "record=03:00.0", RecordFrames::All, None),
        (PICKING, "record=3:0.0 record.snap_length=14", RecordFrames::Rules, Some(14)),
        (PICKING, "record=3:0.0 record.frames=all record.snap_length=0", RecordFrames::All, None),
        ("[record]\ndisk = '03:00.0'\nframes = 'dropped'", "", RecordFrames::Dropped, None),
    ] {
        let config = full(file, command_line);
        let record = config.record.unwrap();
        assert_eq!((record.disk, record.frames, record.snap_length), (DISK, frames, snap_length));
        assert_eq!(full(&config.to_string(), ""), config);
    }
}

#[test]
fn a_rule_that_records_is_another_rule_and_can_be_applied() {
    let running = full("[[rule]]\naction = 'drop'\nrecord = false", "record=3:0.0");
    let plain = full("[[rule]]\naction = 'drop'", "").policy;
    assert_eq!(running.policy.fingerprint(), plain.fingerprint());
    let wanted = change::load(PICKING.as_bytes(), &running, "", &mut |_| unreachable!()).unwrap();
    assert_ne!(wanted.policy.fingerprint(), plain.fingerprint());
    assert_eq!(wanted.policy.origins(&plain), [None]);
    let applied = change::unwrap(&change::wrap(&wanted.policy).unwrap(), &running).unwrap();
    assert!(applied.policy.rules[0].record && applied.record == running.record);
    assert!(running.display_fixed().to_string().contains("[record]"));
}

#[test]
fn the_last_rule_that_records_can_be_taken_away_and_put_back() {
    let apply = |file: &str, running| {
        change::load(file.as_bytes(), running, "", &mut |_| unreachable!()).unwrap()
    };
    let running = full(PICKING, "record=3:0.0");
    let idle = apply("[[rule]]\naction = 'drop'", &running);
    assert_eq!(idle.record, running.record);
    assert_eq!(full(&idle.to_string(), ""), idle);
    assert_eq!(apply(PICKING, &idle), running);
}

#[test]
fn the_command_line_turns_the_recorder_off_with_its_rules() {
    let table = "[record]\ndisk = '03:00.0'\n";
    let off = full(&format!("{table}{PICKING}"), "record=off");
    assert_eq!(off, full("[[rule]]\naction = 'drop'", ""));
    assert_eq!(full(table, "record=off protection=strict").record, None);
}

#[test]
fn the_probe_names_a_disk_or_is_off() {
    let config = full("", "iotlb_probe=03:00.0 record=03:00.0");
    assert_eq!(config.iotlb_probe.unwrap().disk, DISK);
    assert_eq!(full(&config.to_string(), ""), config);
    assert_eq!(full(&config.to_string(), "iotlb_probe=off selftest=on").iotlb_probe, None);
}

#[test]
fn mistakes_are_named() {
    for (file, command_line, words) in [
        ("[record]", "", "[record] needs `disk`"),
        ("", "record=/dev/nvme0n1", "the PCI address of an NVMe drive"),
        ("", "record=00:1b:21:3c:4d:5e", "the PCI address of an NVMe drive"),
        ("", "record=3:0.0 wire=3:0.0,3:0.1", "also named as a port"),
        ("", "iotlb_probe=3:0.0 management=3:0.0", "also named as a port"),
        ("", "record=3:0.0 record.snaplen=96", "did you mean `snap_length`?"),
        ("", "record=3:0.0 record.snap_length=13", "14 to 9724 bytes, or 0"),
        ("", "record=3:0.0 record.snap_length=9725", "14 to 9724 bytes, or 0"),
        (PICKING, "record=3:0.0 record.frames=dropped", "line 1: `record = true` does nothing"),
        (PICKING, "", "add a [record] table"),
        ("", "record=3:0.0 protection=strict", "so a recorder cannot work"),
        ("", "record=3:0.0 protection=deferred", "so a recorder cannot work"),
        ("", "record=3:0.0 generator=1:0.0", "only a generator"),
        ("", "iotlb_probe=3:0.0 selftest=on", "one at a time"),
        ("", "iotlb_probe=3:0.0 protection=off", "no IOTLB to probe"),
    ] {
        let message = refused(file, command_line);
        assert!(message.contains(words), "{message}");
    }
}
