//! The flight recorder on QEMU's drive, from `recording init` to `recording export`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use nix::sys::signal::SIGINT;
use ringfence_lab::{Lab, Nic, Nvme};
use ringfence_tests::pcapng::{self, Read};
use ringfence_tests::recordings::{Recording, SECOND};
use ringfence_tests::{
    Managed, Outcome, assert_forwards, boot, exchange, frames, machine, ringfence, take_turn,
};
use serde_json::Value;

use crate::replay::{ETHERNET, padded, pcap};

fn command(folder: &Path, line: &str) -> Command {
    let mut command = ringfence();
    command.current_dir(folder).env("XDG_CONFIG_HOME", folder);
    command.args(line.split(' '));
    command
}

/// Exports a recording that must have lost nothing.
#[track_caller]
fn export(folder: &Path, source: &str) -> Read {
    let ended = command(folder, &format!("recording export {source} -o -")).output().unwrap();
    let notes = String::from_utf8_lossy(&ended.stderr);
    assert!(notes.contains("missed: 0\ndamage: none"), "{notes}");
    pcapng::read(&ended.stdout)
}

fn wait_for_recorder(lab: &Lab, sought: &str, shows: impl Fn(&Value) -> bool) -> Value {
    lab.wait_for_status(sought, |status| shows(&status["record"])).unwrap()["record"].clone()
}

fn time_of_day() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

#[test]
fn a_replay_comes_back_frame_for_frame_and_a_restarted_box_goes_on_and_is_fetched_from() {
    let _turn = take_turn();
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let mut sent = [frames::awkward(), frames::random(600, 60..=frames::LONGEST, 1)].concat();
    let public = frames::shared_captures().into_iter().flatten().flat_map(|(_, frames)| frames);
    sent.extend(public.filter(|it| it.len() <= frames::LONGEST));
    fs::write(folder.join("in.pcap"), pcap(ETHERNET, &sent)).unwrap();
    let said = command(folder, "run --replay in.pcap --nvme d:1,2.img").succeeds();
    assert!(said.contains(&format!("\n{} frames recorded, 0 missed", sent.len())), "{said}");
    let first = export(folder, "d:1,2.img");
    assert!(first.bytes() == padded(&sent) && first.frames.iter().all(|it| it.0 == "01:00.0"));

    let config = "record = { disk = '41:00.0', frames = 'dropped', snap_length = 54 }\n\
                  rule = [{ action = 'drop', protocol = 'tcp', destination_port = 23 }]";
    let (mut run, started) = (ringfence(), time_of_day());
    run.args(["run", "--manage", "--nic", "virtio", "--nvme"]).arg(folder.join("d:1,2.img"));
    let mut rehearsal = Managed::of(run, config);
    let console = rehearsal.run.wait_for("  ringfence console ");
    command(folder, "recording init d:1,2.img --yes").fails_saying(&["in use"]);
    command(folder, "run --nvme d:1,2.img").fails_saying(&["in use"]);
    rehearsal.wait_for_status(|status| status["record"]["recorded"].as_u64() >= Some(5));
    let from = first.stamps.last().unwrap().div_ceil(1000) + 1;
    let (host, from) = (console.split_once("console ").unwrap().1, from as f64 / 1e6);
    let fetched = export(folder, &format!("{host} --from @{from:.6}"));
    let is_telnet = |it: &(_, Vec<u8>, _, String)| it.1.len() == 54 && it.3.ends_with("rule 1");
    assert!(fetched.frames.len() >= 5 && fetched.frames.iter().all(is_telnet), "{fetched:?}");

    rehearsal.run.signal(SIGINT);
    assert!(rehearsal.run.finish().success());
    let both = export(folder, "d:1,2.img");
    assert!(both.frames.starts_with(&[first.frames, fetched.frames].concat()));
    // Sample frames went on until just now.
    let (last, now) = (*both.stamps.last().unwrap(), time_of_day());
    assert!((started..now + 2 * SECOND).contains(&last), "{last} is not within {started}..{now}");
}

#[test]
fn an_awkward_drive_behind_amd_vi_records_until_it_is_pulled_and_forwarding_goes_on() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    command(folder, "recording init d.img --size 16M").succeeds();
    let drive = Nvme::new(folder.join("d.img")).namespace(5).block_size(4096);
    let drive = drive.properties("mdts=3,mqes=7,max_ioqpairs=1");
    let machine = machine().amd_iommu("").pair(Nic::Virtio).nvme(drive);
    let lab = boot(machine.command_line("record=02:00.0 protection=shadow"));
    lab.wait_until_forwarding().unwrap();
    wait_for_recorder(&lab, "that it records", |it| it["state"] == "recording");
    let (sent, before) = (frames::random(1500, 60..=1514, 1), time_of_day());
    exchange(&lab, &[(1, 0, &sent)]);
    let after = time_of_day();
    let status = wait_for_recorder(&lab, "every frame", |it| it["recorded"] == sent.len());
    assert!(status["resets"] == 0 && status["dma_faults"] == 0, "{status}");

    lab.remove_drive(2).unwrap();
    assert_forwards(&lab);
    let status = wait_for_recorder(&lab, "80 missed frames", |it| it["missed"] == 80);
    assert!(status["state"] != "recording" && status["recorded"] == sent.len(), "{status}");
    assert_forwards(&lab);

    let read = export(folder, "d.img");
    assert!(read.bytes() == sent && read.frames.iter().all(|it| it.0 == "01:00.1"));
    let times = before - 2 * SECOND..after + 2 * SECOND;
    assert!(read.stamps.iter().all(|it| times.contains(it)), "{times:?}: {}", read.stamps[0]);
}

#[test]
fn a_drive_that_was_not_prepared_is_named_and_left_byte_for_byte() {
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    let old = Vec::from_iter((0..5 << 20).map(|index| (index % 251) as u8));
    fs::write(folder.path().join("d.img"), &old).unwrap();
    let words = ["does not record on d.img, at 02:00.0", "`ringfence recording init`"];
    command(folder.path(), "run --nic virtio --nvme d.img").fails_saying(&words);
    assert!(fs::read(folder.path().join("d.img")).unwrap() == old);
}

/// The times are QEMU's own, so this asks for no particular knee.
#[test]
fn the_probe_times_the_drive_and_leaves_its_recording_as_it_was() {
    let _turn = take_turn();
    let temporary = tempfile::tempdir().unwrap();
    let (folder, disk) = (temporary.path(), temporary.path().join("d.img"));
    Recording::create(&disk, 4 << 20).add_many(0, 5, 10);
    let before = fs::read(&disk).unwrap();
    let said =
        command(folder, "run --nic virtio --nvme d.img --set iotlb_probe=02:00.0").succeeds();
    for words in ["2048 of 4 KiB: ", "4 KiB pages: ", "16 of 2 MiB: ", "The probe has finished."] {
        assert!(said.contains(words), "no {words:?} in\n{said}");
    }
    assert!(fs::read(&disk).unwrap() == before);
}
