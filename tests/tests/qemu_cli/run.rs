//! `ringfence run` with its own test traffic.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use nix::sys::signal::{SIGINT, SIGKILL, kill};
use nix::unistd::Pid;
use ringfence_lab::{PATIENCE, Tethered};
use ringfence_tests::{Background, Outcome, ringfence, take_turn};

/// Asserts that every frame crossed, and that both ports counted their half.
#[track_caller]
fn assert_all_crossed(printed: &str) {
    let summary = printed.lines().last().unwrap();
    let sent: u64 = summary.split(' ').next().unwrap().parse().expect(printed);
    assert!(
        sent > 0 && summary == format!("{sent} frames sent, {sent} crossed unchanged"),
        "{printed}"
    );
    for port in ["01:00.0", "01:00.1"] {
        let row: Vec<_> = printed
            .lines()
            .rfind(|line| line.starts_with(port))
            .unwrap()
            .split_whitespace()
            .collect();
        let half = (sent / 2).to_string();
        assert_eq!(row[row.len() - 3..], [&half, &half, "0"], "{printed}");
    }
}

#[test]
fn without_a_terminal_it_stops_by_itself_with_a_summary() {
    let _turn = take_turn();
    let printed = ringfence().arg("run").succeeds();
    assert_all_crossed(&printed);
    assert!(
        printed.contains("82599")
            && printed.contains("protection isolated")
            && !printed.contains('\x1b')
    );
}

/// Other tests here run the default, `isolated`, and `shadow`.
#[test]
fn the_test_frames_cross_in_each_of_the_other_modes() {
    let _turn = take_turn();
    for mode in ["strict", "deferred", "shared", "off"] {
        let run = ["run", "--duration", "0", "--set", &format!("protection={mode}")];
        let printed = ringfence().args(run).succeeds();
        assert_all_crossed(&printed);
        assert!(printed.contains(&format!("ready: protection {mode},")), "{printed}");
    }
}

#[test]
fn the_test_frames_fit_the_smallest_buffers() {
    let _turn = take_turn();
    for (nic, buffer) in [("82599", "buffer=256"), ("igb", "buffer=512")] {
        let run = ["run", "--duration", "0", "--nic", nic, "--set", buffer];
        assert_all_crossed(&ringfence().args(run).succeeds());
    }
}

#[test]
fn without_a_terminal_a_generator_sends_all_of_its_frames() {
    let _turn = take_turn();
    let settings = ["generator=01:00.0,01:00.1", "generator.rate=50", "generator.frames=200"];
    let mut run = ringfence();
    let printed = run.arg("run").args(settings.iter().flat_map(|key| ["--set", key])).succeeds();
    let report = printed.lines().last().and_then(|line| line.strip_prefix("generator: "));
    let report: serde_json::Value = report.expect(&printed).parse().unwrap();
    assert!(report["finished"] == true && report["received"] == 200, "{printed}");
}

#[test]
fn without_a_terminal_a_search_runs_to_its_table() {
    let _turn = take_turn();
    let keys = [
        "ports=01:00.0,01:00.1",
        "rfc2544=on",
        "sizes=64",
        "rate=100",
        "trial_ms=100",
        "wait_ms=300",
    ];
    let mut run = ringfence();
    run.args(["run", "--nic", "virtio"]).args(keys.map(|key| format!("--set=generator.{key}")));
    let printed = run.succeeds();
    let row = printed.lines().find(|line| line.contains("generator:    64       100"));
    assert!(row.expect(&printed).ends_with("ceiling"), "{printed}");
    assert!(!printed.contains("generator: {"), "{printed}");
}

#[test]
fn every_boot_path_and_card_takes_the_file_its_list_and_the_settings() {
    let _turn = take_turn();
    let folder = tempfile::tempdir().unwrap();
    // A box whose list does not arrive forwards nothing.
    let config = "protection = 'shared'\nport = [{ address = '01:00.0', name = 'uplink' }]\n\
                  set = [{ name = 'a', file = 'a.txt' }]\nrule = [{ action = 'drop', source = '@a' }]";
    fs::write(folder.path().join("a.txt"), "192.0.2.0/24").unwrap();
    fs::write(folder.path().join("box.toml"), config).unwrap();
    let paths = [
        ("direct", "x550"),
        ("usb-bios", "virtio"),
        ("usb-uefi", "x540"),
        ("pxe-bios", "igb"),
        ("pxe-uefi", "virtio"),
    ];
    for (boot, nic) in paths {
        let mut run = ringfence();
        run.current_dir(&folder).args([
            "run",
            "--duration",
            "0",
            "--boot",
            boot,
            "--nic",
            nic,
            "--config",
            "box.toml",
        ]);
        let printed = run.args(["--set", "protection=shadow", "--set", "console=ttyS1"]).succeeds();
        assert_all_crossed(&printed);
        assert!(
            printed.contains("protection shadow") && printed.contains("01:00.0 uplink"),
            "{printed}"
        );
    }
}

#[test]
fn a_box_that_refuses_fails_the_command_with_its_reason() {
    let _turn = take_turn();
    let run = ["run", "--nic", "igb", "--set", "wire=01:00.0,01:00.7"];
    ringfence().args(run).fails_saying(&["not forwarding", "01:00.7"]);
}

#[test]
fn on_a_terminal_the_table_is_redrawn_until_ctrl_c() {
    let _turn = take_turn();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = ringfence();
    command.args(["run", "--nic", "virtio"]).env("TERM", "xterm").stdout(terminal.slave);
    let mut run = Tethered::spawn(command).unwrap();
    let mut screen = BufReader::new(File::from(terminal.master)).lines().map_while(Result::ok);

    let redrawn = screen.by_ref().filter(|line| line.contains("F\x1b[J")).nth(1);
    assert!(redrawn.is_some() && screen.next().unwrap().contains("in/s"));
    kill(Pid::from_raw(run.id().cast_signed()), SIGINT).unwrap();
    assert!(screen.any(|line| line.contains("crossed unchanged")));
    assert!(run.wait().unwrap().success());
}

#[test]
fn the_management_port_answers_on_loopback_and_qemu_dies_with_the_command() {
    let _turn = take_turn();
    let leftovers = tempfile::tempdir().unwrap();
    let mut command = ringfence();
    command.args(["run", "--nic", "igb", "--duration", "600", "--set", "management.port=00:05.0"]);
    command.args(["--set", "management.syslog=10.0.2.2"]);
    command.env("TMPDIR", leftovers.path());
    let mut run = Background::start(command);

    let announcement = run.wait_for("The management port is at http://127.0.0.1:");
    run.wait_for("warning: no syslog will reach 10.0.2.2");
    let mut http = TcpStream::connect(announcement.split('/').nth(2).unwrap()).unwrap();
    http.set_read_timeout(Some(PATIENCE)).unwrap();
    http.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut metrics = String::new();
    http.read_to_string(&mut metrics).unwrap();
    assert!(metrics.contains("ringfence_rx_frames_total{port=\"01:00.0\""), "{metrics}");

    let [qemu] = children(run.id())[..] else { panic!("the command has not exactly one child") };
    run.signal(SIGKILL);
    let deadline = Instant::now() + PATIENCE;
    while state_and_parent(qemu).is_some_and(|(state, _)| state != "Z") {
        assert!(Instant::now() < deadline, "QEMU, process {qemu}, outlived the command");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn children(parent: u32) -> Vec<u32> {
    let processes = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    processes
        .filter(|&process| state_and_parent(process).is_some_and(|(_, its)| its == parent))
        .collect()
}

fn state_and_parent(process: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}
