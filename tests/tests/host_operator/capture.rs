//! `ringfence capture`.

use std::fs::{self, File};
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ringfence_channel::message::{Request, Wanted};
use ringfence_lab::setup::Tree;
use ringfence_tests::Outcome;
use ringfence_tests::frames::{LONGEST, udp};
use ringfence_tests::pcapng::read;

use crate::client::Client;
use crate::desk::Desk;
use crate::*;

const TCPDUMP: Tree = Tree { name: "tcpdump", packages: &["tcpdump"], dependencies: true };

fn start(desk: &mut Desk, flags: &str) -> Child {
    let child = desk.command("capture", &flags.split(' ').collect::<Vec<_>>()).spawn().unwrap();
    desk.serve_until(|desk| desk.errors().contains("capturing on"));
    child
}

fn interrupt(child: &Child) {
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
}

#[test]
fn a_plain_wires_frames_come_whole_and_tcpdump_reads_them() {
    let mut desk =
        Desk::new(&format!("port = [{{ address = '1:0.0', name = 'up \"é\"' }}]\n{WIRE}"));
    let child = start(&mut desk, "--frames all --count 6 -w out.pcapng");
    let frames = [60, 61, 1514, 2049, LONGEST].map(|len| udp(1000, 2000, len as u64, len));
    assert_eq!(desk.rig.carry(0, 1, &frames), frames);
    assert_eq!(desk.rig.carry(1, 0, &frames), frames);
    assert_holds(&desk.finish(child, |_| {}).errors, &["frames captured: 6, missed: 0"]);

    let path = desk.folder.path().join("out.pcapng");
    let names = ["up \"é\""; 5].into_iter().chain(["01:00.1"]);
    let whole = |(name, it): (&str, &Vec<u8>)| (name.into(), it.clone(), it.len(), String::new());
    let expected: Vec<_> = names.zip(frames.iter().cycle()).map(whole).collect();
    assert!(read(&fs::read(&path).unwrap()).frames == expected);

    let mut tcpdump = TCPDUMP.program("tcpdump").unwrap();
    let listed =
        tcpdump.args(["-Z", "root", "-nr", "-"]).stdin(File::open(path).unwrap()).succeeds();
    assert_eq!(listed.matches("10.0.0.1.1000 > 10.0.0.2.2000: UDP").count(), 6, "{listed}");
    assert_holds(&listed, &[&format!("length {}", LONGEST - 42)]);
    assert_holds(&desk.rig.log(), &["captures all frames", "capture ended, frames 6"]);
}

#[test]
fn dropped_frames_name_their_reason_and_rule() {
    let limited = format!("{}rate = 1\n", rule("allow", 3));
    let rules = format!("{}{}{limited}", rule("allow", 1), rule("drop", 2));
    let head = "cores = 2\nlink_follow = false\ndefault_action = 'drop'\n";
    let mut desk = Desk::new(&format!("{head}{WIRE}{rules}"));
    let child = start(&mut desk, "--frames dropped --port 1:0.0 --snap-length 50 -w -");
    assert_eq!(desk.passes(&[1, 2, 3, 3, 4]), [1, 3]);
    let mut hiding = to_port(2, 5);
    hiding[14] = 0x4f;
    assert!(desk.rig.carry(0, 1, &[hiding]).is_empty());
    assert!(desk.rig.carry(1, 0, &[to_port(2, 0)]).is_empty());
    desk.rig.port(1).set_cable(false);
    desk.rig.settle();
    desk.passes(&[1]);
    interrupt(&child);
    let ended = desk.finish(child, |_| {});
    ended.succeeds();

    let frames = read(&ended.output).frames;
    assert!(frames.iter().all(|it| (&*it.0, it.1.len(), it.2) == ("01:00.0", 50, 60)));
    let found: Vec<_> = frames.iter().map(|it| (number_of(&it.1), &*it.3)).collect();
    let expected = [
        (2, "dropped: filtered, rule 2 (to 2)"),
        (3, "dropped: rate_limited, rule 3 (to 3)"),
        (4, "dropped: filtered, default_action"),
        (5, "dropped: unreadable"),
        (1, "dropped: link_down, at port 01:00.1"),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_bridges_drops_are_captured_and_a_replaced_policys_rule_is_not_misnamed() {
    let bridge = "[[bridge]]\nports = ['01:00.0', '01:00.1', '02:00.0']\n";
    let mut desk = Desk::new(&format!("{bridge}{}", rule("drop", 1)));
    let child = start(&mut desk, "--frames dropped --count 3 -w out");
    let mut lldp = to_port(9, 0);
    lldp[..6].copy_from_slice(&[1, 0x80, 0xc2, 0, 0, 0x0e]);
    desk.rig.carry(0, 1, &[lldp, to_port(1, 0)]);

    // The consoles have not run since, so those two still wait to be sent.
    let policy =
        ringfence_config::load_full(Some(rule("drop", 2).as_bytes()), "", &mut |_| panic!());
    let control = ringfence_manage::Subject::control(desk.rig.appliance()).unwrap();
    let prepared = control.prepare(&policy.unwrap().policy, false).unwrap();
    control.install(prepared, vec![None]);
    desk.rig.settle();
    desk.passes(&[2]);
    desk.finish(child, |_| {}).succeeds();
    let frames = read(&fs::read(desk.folder.path().join("out")).unwrap()).frames;
    assert_eq!(frames[0].3, "dropped: link_local");
    assert_eq!(frames[1].3, "dropped: filtered, rule 1 of an earlier policy");
    assert!(frames[2].3.starts_with("dropped: filtered, rule 1 ("));
}

#[test]
fn what_it_cannot_keep_up_with_is_forwarded_all_the_same_and_counted() {
    let mut desk = Desk::new(WIRE);
    let child = start(&mut desk, "-w out");
    let burst: Vec<_> = (0..4000).map(|number| udp(1, 2, number, 1514)).collect();
    for _ in 0..2 {
        // The consoles stand still meanwhile, as they would for a reader that has stopped.
        assert!(desk.rig.carry(0, 1, &burst) == burst);
        let mut steps = 0..1000;
        desk.serve_until(|_| steps.next().is_none());
    }
    interrupt(&child);
    let ended = desk.finish(child, |_| {});
    let read = read(&fs::read(desk.folder.path().join("out")).unwrap());
    assert_eq!(read.frames.len() as u64 + read.missed_in_all, 8000);
    assert!((1..read.missed_in_all).contains(&read.missed_between));
    assert_holds(&ended.errors, &[&format!("missed: {}", read.missed_in_all), "--snap-length"]);
}

#[test]
fn the_frames_of_several_cores_all_come_and_in_order_of_time() {
    let mut desk = Desk::new(&format!("cores = 4\n{WIRE}"));
    let child = start(&mut desk, "-w -");
    for number in 0..16 {
        let from = number as usize % 2;
        desk.rig.carry(from, 1 - from, &[udp(1000 + number as u16, 80, number, 60)]);
    }
    interrupt(&child);
    let frames = read(&desk.finish(child, |_| {}).output).frames;
    assert_eq!(Vec::from_iter(frames.iter().map(|it| number_of(&it.1))), Vec::from_iter(0..16));
}

#[test]
fn a_quiet_capture_keeps_its_place_shows_life_and_frees_its_buffers_when_cut() {
    let mut desk = Desk::new(WIRE);
    let mut client = Client::operator(&mut desk);
    for _ in 0..7 {
        Client::operator(&mut desk);
    }
    limit::set(Some(1 << 40));
    let before = limit::free().unwrap();
    client.send(&mut desk, &all_frames());
    desk.steps(200);
    for _ in 0..8 {
        Client::operator(&mut desk);
    }
    desk.socket(client.socket).recv(|bytes| (bytes.len(), ())).unwrap();
    desk.wait(2 * SECOND);
    assert!(desk.socket(client.socket).can_recv());

    let during = limit::free().unwrap();
    desk.hang_up(client.socket);
    desk.steps(100);
    let after = limit::free().unwrap();
    limit::set(None);
    assert!(before - during > 4 << 20 && after - during > 4 << 20, "{before} {during} {after}");
}

fn all_frames() -> Request<'static> {
    Request::Capture(Wanted { dropped_only: false, ports: Vec::new(), snap_len: 60, count: None })
}

#[test]
fn a_reader_that_leaves_ends_it_and_a_refusal_spares_the_file() {
    let mut desk = Desk::new(WIRE);
    let mut child = desk.command("capture", &["-w", "-"]).stdout(Stdio::piped()).spawn().unwrap();
    desk.serve_until(|desk| desk.errors().contains("capturing on"));
    let refusal = Client::operator(&mut desk).ask(&mut desk, &all_frames());
    assert_holds(&refusal.unwrap_err(), &["is capturing"]);
    drop(child.stdout.take());
    desk.finish(child, |_| {}).succeeds();

    let kept = desk.write("kept", "earlier");
    let causes = ["`02:00.1` is no port of a wire or a bridge; use 01:00.0, 01:00.1"];
    desk.run("capture", &["--port", "02:00.1", "-w", "kept"]).fails_saying(&causes);
    desk.run("capture", &["-w", "operator.key"]).fails_saying(&["the same file"]);
    assert_eq!(fs::read_to_string(kept).unwrap(), "earlier");
    let child = start(&mut desk, "--count 1 -w kept");
    desk.passes(&[1]);
    desk.finish(child, |_| {}).succeeds();
}
