//! `ringfence run --replay IN --capture OUT`. The input files are put together here, byte by byte.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use pcap_file::pcapng::{Block, PcapNgReader};
use ringfence_lab::Cable;
use ringfence_tests::{Background, Outcome, frames, ringfence, take_turn};

pub const ETHERNET: u32 = 1;
const LINUX_COOKED: u32 = 113;
/// Those of `frames::awkward`, for a virtual function.
const VLANS: &str = "[[port]]\naddress = \"01:00.0\"\nvlans = [100, 4094]\n";

/// A big-endian pcap.
pub fn pcap(link: u32, frames: &[Vec<u8>]) -> Vec<u8> {
    let mut file = [0xa1b2_c3d4, 0x0002_0004, 0, 0, 0x4_0000, link].map(u32::to_be_bytes).concat();
    for frame in frames {
        file.extend([0, 0, frame.len() as u32, frame.len() as u32].map(u32::to_be_bytes).concat());
        file.extend(frame);
    }
    file
}

/// A little-endian pcapng whose frames are in enhanced and simple packet blocks by turns.
fn pcapng(link: u32, frames: &[Vec<u8>]) -> Vec<u8> {
    let block = |kind: u32, fields: &[u32], data: &[u8]| {
        let mut body: Vec<u8> =
            fields.iter().flat_map(|field| field.to_le_bytes()).chain(data.to_vec()).collect();
        body.resize(body.len().next_multiple_of(4), 0);
        let length = (body.len() as u32 + 12).to_le_bytes();
        [&kind.to_le_bytes()[..], &length, &body, &length].concat()
    };
    let mut file =
        [block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, !0, !0], &[]), block(1, &[link, 0], &[])].concat();
    for (index, frame) in frames.iter().enumerate() {
        let length = frame.len() as u32;
        file.extend(if index % 2 == 0 {
            block(6, &[0, 0, 0, length, length], frame)
        } else {
            block(3, &[length], frame)
        });
    }
    file
}

fn replay(folder: &Path, input: &str, output: &str) -> Command {
    let mut command = ringfence();
    command.current_dir(folder).args(["run", "--replay", input, "--capture", output]);
    command
}

pub fn padded(frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
    frames.iter().map(|frame| Cable::padded(frame)).collect()
}

#[test]
fn a_long_pcapng_crosses_whole_even_through_small_rings() {
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    let sent =
        [frames::awkward(), frames::random(1500, 14..=1514, 1), frames::random(50, 1515..=9724, 2)]
            .concat();
    fs::write(folder.path().join("in"), pcapng(ETHERNET, &sent)).unwrap();
    let printed = replay(folder.path(), "in", "out.pcap").args(["--set", "ring=128"]).succeeds();
    assert!(printed.ends_with("1559 frames replayed, 1559 left the second port\n"), "{printed}");
    assert!(frames::read_pcap(&folder.path().join("out.pcap")) == padded(&sent));
}

/// Replays frames of every kind on the machine that `flags` describe, whose log must have `words`.
#[track_caller]
fn assert_crosses_intact(flags: &[&str], words: &[&str]) {
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    // More than a ring holds, so that each wraps.
    let sent =
        [frames::awkward(), frames::random(600, 14..=1514, 4), frames::random(9, 1515..=9724, 5)]
            .concat();
    fs::write(folder.path().join("in"), pcap(ETHERNET, &sent)).unwrap();
    fs::write(folder.path().join("vlans.toml"), VLANS).unwrap();
    let printed = replay(folder.path(), "in", "out.pcap").args(flags).succeeds();
    assert!(words.iter().chain(&[" 0 DMA faults"]).all(|it| printed.contains(it)), "{printed}");
    assert!(frames::read_pcap(&folder.path().join("out.pcap")) == padded(&sent), "{printed}");
}

#[test]
fn each_kind_of_card_forwards_behind_amds_iommu() {
    for (nic, model) in [("82599", "82599"), ("igb", "82576"), ("virtio", "virtio-net")] {
        let words = ["AMD-Vi", model, "protection isolated"];
        assert_crosses_intact(&["--iommu", "amd", "--nic", nic], &words);
    }
}

#[test]
fn an_x552_forwards() {
    assert_crosses_intact(&["--nic", "x552"], &["X552"]);
}

#[test]
fn an_x553_forwards() {
    assert_crosses_intact(&["--nic", "x553"], &["X553"]);
}

#[test]
fn virtual_functions_forward() {
    assert_crosses_intact(&["--nic", "vf", "--config", "vlans.toml"], &["X550 VF", "promiscuous"]);
}

#[test]
fn filtered_and_oversize_frames_are_reported_and_the_rest_captured() {
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    let [allowed, blocked] =
        [53, 23].map(|port| (0..300).map(|n| frames::udp(9, port, n, 100)).collect::<Vec<_>>());
    let oversize = [frames::numbered(0, 9725), frames::numbered(1, 65000)];
    let sent =
        [&blocked[..200], &allowed[..150], &oversize, &allowed[150..], &blocked[200..]].concat();
    fs::write(folder.path().join("in"), pcap(ETHERNET, &sent)).unwrap();
    let rule = "[[rule]]\naction = \"drop\"\nprotocol = \"udp\"\ndestination_port = 23\n";
    fs::write(folder.path().join("box.toml"), rule).unwrap();

    let ended = replay(folder.path(), "in", "out.pcapng")
        .args(["--nic", "igb", "--config", "box.toml"])
        .output()
        .unwrap();
    let printed = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
    assert!(ended.status.success(), "{printed}");
    assert!(
        printed
            .contains("600 frames replayed, 300 left the second port, 300 dropped (300 filtered)"),
        "{printed}"
    );
    assert!(printed.contains("warning: 2 oversize frames"), "{printed}");

    let mut reader =
        PcapNgReader::new(fs::File::open(folder.path().join("out.pcapng")).unwrap()).unwrap();
    let mut captured = Vec::new();
    while let Some(block) = reader.next_block() {
        if let Block::EnhancedPacket(packet) = block.unwrap() {
            captured.push(packet.data.into_owned());
        }
    }
    assert!(captured == allowed);
}

#[test]
fn a_bad_file_is_named_and_harms_no_output() {
    let folder = tempfile::tempdir().unwrap();
    let some = frames::random(3, 60..=200, 1);
    let cut = |file: Vec<u8>| file[..file.len() - 9].to_vec();
    let cases = [
        (Vec::new(), "empty"),
        (b"protection = \"off\"\n".to_vec(), "not a pcap or pcapng"),
        (pcap(ETHERNET, &[])[..10].to_vec(), "truncated"),
        (cut(pcap(ETHERNET, &some)), "frame 3: the file is truncated"),
        (cut(pcapng(ETHERNET, &some)), "frame 3: the file is truncated"),
        ([pcap(ETHERNET, &some), vec![0xff; 40]].concat(), "frame 4"),
        (pcap(LINUX_COOKED, &some), "not Ethernet"),
        (pcapng(LINUX_COOKED, &some), "not Ethernet"),
    ];
    let precious = pcap(ETHERNET, &some);
    fs::write(folder.path().join("out"), &precious).unwrap();
    replay(folder.path(), "in", "out").fails_saying(&["cannot read in", "No such file"]);
    for (contents, cause) in cases {
        fs::write(folder.path().join("in"), contents).unwrap();
        replay(folder.path(), "in", "out").fails_saying(&["cannot replay in", cause]);
    }
    replay(folder.path(), ".", "out").fails_saying(&["directory"]);
    replay(folder.path(), "out", "./out").fails_saying(&["the same file"]);
    replay(folder.path(), "out", "absent/out").fails_saying(&["cannot write absent/out"]);
    assert_eq!(fs::read(folder.path().join("out")).unwrap(), precious);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn an_interrupted_replay_harms_no_output() {
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in"), pcap(ETHERNET, &vec![frames::numbered(0, 60); 300_000]))
        .unwrap();
    fs::write(folder.path().join("out"), "precious").unwrap();
    let mut run = Background::start(replay(folder.path(), "in", "out"));
    run.wait_for("ready:");
    run.signal(nix::sys::signal::SIGTERM);
    run.wait_for("error: interrupted");
    assert!(!run.finish().success());
    assert_eq!(fs::read(folder.path().join("out")).unwrap(), b"precious");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_gzipped_capture_goes_in_by_one_pipe_and_only_the_frames_come_out_of_another() {
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    let sent = frames::random(20, 60..=1514, 3);
    let with_checksums: Vec<_> = sent.iter().map(|frame| [frame, &b"FCS!"[..]].concat()).collect();
    fs::write(folder.path().join("in"), pcap(ETHERNET | 0x2400_0000, &with_checksums)).unwrap();
    let mut gzip = Command::new("gzip");
    let mut gzip =
        gzip.arg("-c").arg(folder.path().join("in")).stdout(Stdio::piped()).spawn().unwrap();

    let mut run = replay(folder.path(), "-", "/dev/stdout");
    let ended = run.stdin(gzip.stdout.take().unwrap()).output().unwrap();
    let log = String::from_utf8(ended.stderr).unwrap();
    assert!(gzip.wait().unwrap().success() && ended.status.success(), "{log}");
    assert!(log.contains("ready:") && log.contains("20 frames replayed, 20 left"), "{log}");
    fs::write(folder.path().join("out"), ended.stdout).unwrap();
    assert!(frames::read_pcap(&folder.path().join("out")) == sent);
}
