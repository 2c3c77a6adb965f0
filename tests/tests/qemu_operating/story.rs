//! One box's life in a rack, from a stick to a hang.

use std::fs;
use std::path::{Path, PathBuf};

use ringfence_lab::{Boot, Lab, Machine, Nic, PATIENCE, modelled_card};
use ringfence_model::Variant;
use ringfence_tests::{
    Background, Debugger, Outcome, assert_no_rule_broken, boot, exchange, frames, ringfence,
};
use tempfile::TempDir;

use crate::monitoring::{Prometheus, start_rsyslog};
use crate::office::{BOX, Office};
use crate::{eventually, eventually_equal};

const CONFIG: &str = r#"
watchdog = 5

[[port]]
address = "01:00.0"
name = "uplink"

[[port]]
address = "52:54:00:00:01:01"
name = 'rack "7"'

[[wire]]
name = "core"
ports = ["uplink", 'rack "7"']

[[rule]]
name = "no tftp"
action = "drop"
protocol = "udp"
destination_port = 69

[management]
port = "02:00.0"
syslog = "192.0.2.1"
"#;
const MANAGEMENT_CABLE: usize = 2;
const FRAME_BYTES: usize = 200;
const ALLOWED: u64 = 90;
const FILTERED: u64 = 30;

fn write_stick(folder: &Path) -> PathBuf {
    let (config, stick) = (folder.join("ringfence.toml"), folder.join("stick.img"));
    fs::write(&config, CONFIG).unwrap();
    ringfence().arg("check").arg(&config).succeeds();
    ringfence().args(["image", "--config"]).arg(config).arg("--output").arg(&stick).succeeds();
    stick
}

#[test]
fn a_box_is_watched_follows_a_pulled_cable_and_comes_back_from_a_hang() {
    let Some(office) = Office::open() else { return };
    let folder = TempDir::new().unwrap();
    let machine = Machine::new(Boot::Usb(write_stick(folder.path())))
        .card(modelled_card(Variant::I82599, 1))
        .nic(Nic::Virtio)
        .cpus(2)
        .allow_reboots();
    let _dhcp = office.start_dhcp();
    let (mut syslog, _settings) = start_rsyslog(&office);
    let prometheus = Prometheus::start(&office);
    let lab = boot(machine);
    office.plugged_into(lab.port(MANAGEMENT_CABLE), || {
        lab.wait_until_forwarding().unwrap();
        syslog.wait_for(&format!("1|{BOX}|ringfence|daemon.info|Ringfence "));
        assert_eq!(office.get("/healthz"), (200, "ok\n".into()));

        send_traffic(&lab);
        pull_and_replace_a_cable(&lab, &office, &mut syslog);
        send_traffic(&lab);
        compare_counters(&prometheus, 2);
        assert_undisturbed(&lab);

        let before_the_hang = lab.console().mark();
        // The boot core, which feeds the watchdog, runs on.
        Debugger::attach(&lab).hang(1);
        syslog.wait_for("a forwarding core has stopped");
        let (code, reason) = office.get("/healthz");
        assert!(code == 503 && reason.contains("core has stopped"), "{code} {reason}");
        lab.console().wait_for_after(before_the_hang, "] ready:").unwrap();
        syslog.wait_for("daemon.warning|watchdog: it caused the last restart");
        lab.wait_until_forwarding().unwrap();
        send_traffic(&lab);
        assert_eq!(office.get("/healthz").0, 200);
    });
}

/// Every fourth frame is one that the filter must drop.
fn send_traffic(lab: &Lab) {
    let is_allowed = |number: &u64| !number.is_multiple_of(4);
    let frame =
        |number| frames::udp(1024, if is_allowed(&number) { 53 } else { 69 }, number, FRAME_BYTES);
    (0..ALLOWED + FILTERED).for_each(|number| lab.port(0).send(&frame(number)).unwrap());
    for number in (0..ALLOWED + FILTERED).filter(is_allowed) {
        assert_eq!(lab.port(1).expect().unwrap(), frame(number), "frame {number}");
    }
    exchange(lab, &[(1, 0, &[frame(1)])]);
}

fn pull_and_replace_a_cable(lab: &Lab, office: &Office, syslog: &mut Background) {
    let far_side_is_lit =
        |lit| lab.card(0).wait_until(PATIENCE, |card| card.port(1).transmitter_on() == lit);
    lab.set_link(0, false).unwrap();
    assert!(far_side_is_lit(false));
    syslog.wait_for("daemon.warning|port 01:00.0 (uplink): link down");
    syslog.wait_for(r#"port 01:00.1 (rack "7"): taken down"#);
    assert_eq!(office.get("/healthz"), (503, "wire core: uplink <-> rack \"7\", down\n".into()));

    lab.set_link(0, true).unwrap();
    assert!(far_side_is_lit(true));
    eventually_equal(200, || office.get("/healthz").0);
}

fn compare_counters(prometheus: &Prometheus, rounds: u64) {
    let counters = [
        (r#"ringfence_rx_frames_total{port="01:00.0"}"#, ALLOWED + FILTERED),
        (r#"ringfence_tx_frames_total{name='rack "7"'}"#, ALLOWED),
        (r#"ringfence_tx_bytes_total{port="01:00.1"}"#, ALLOWED * FRAME_BYTES as u64),
        (r#"ringfence_tx_frames_total{name="uplink"}"#, 1),
        (r#"ringfence_dropped_frames_total{name="uplink",reason="filtered"}"#, FILTERED),
        (r#"sum(ringfence_dropped_frames_total{port=~"01:00.."})"#, FILTERED),
        (r#"ringfence_rule_hits_total{name="no tftp"}"#, FILTERED),
    ];
    for (expression, each_round) in counters {
        eventually(|| match prometheus.query(expression) {
            Some(value) if value == rounds * each_round => Ok(()),
            value => Err(format!("{expression} = {value:?}")),
        });
    }
}

/// Each link fell once and rose once more, and the watchdog has been fed all along.
fn assert_undisturbed(lab: &Lab) {
    const TWO_TIMEOUTS_MS: u64 = 11_000;
    let outlived =
        |status: &serde_json::Value| status["uptime_ms"].as_u64() > Some(TWO_TIMEOUTS_MS);
    lab.wait_for_status("that it outlived its watchdog's timeout", outlived).unwrap();
    let log = lab.console().transcript();
    let events =
        ["] ready:", "link down", "taken down", "lit again", "(uplink): link up", "\"): link up"];
    assert_eq!(events.map(|event| log.matches(event).count()), [1, 2, 1, 1, 2, 2], "{events:?}");
    assert_no_rule_broken(lab);
}
