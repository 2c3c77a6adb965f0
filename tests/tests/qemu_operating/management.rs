//! The management port against Linux, curl and promtool.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use ringfence_lab::{Lab, Nic, PATIENCE, modelled_card};
use ringfence_model::{Module, ModuleKind, Variant};
use ringfence_tests::{boot, exchange, frames, machine, port_status};
use serde_json::Value;

use crate::monitoring::{lint_metrics, start_rsyslog};
use crate::office::{BOX, OFFICE, Office};
use crate::{assert_holds, eventually_equal};

const MANAGEMENT_CABLE: usize = 2;
const RULES: usize = 4096;
const VENDOR: &[u8] = b"A\"B\\C\n\x1b[2J\x9b";
const NAME: &str = r#"Zürich "a"} \"#;

fn config() -> String {
    let rules = (0..RULES).map(|vlan| format!("[[rule]]\naction = 'drop'\nvlan = {vlan}\n"));
    format!(
        "port = [{{ address = '01:00.0', name = '{NAME}' }}]\n\
         management = {{ port = '02:00.0', address = '{BOX}/24', syslog = '{OFFICE}' }}\n{}",
        rules.collect::<String>()
    )
}

#[test]
fn the_largest_box_is_scraped_and_keeps_its_limits_while_it_forwards() {
    let Some(office) = Office::open() else { return };
    let (mut syslog, _settings) = start_rsyslog(&office);
    let mut card = modelled_card(Variant::I82599, 1);
    card.port(0).set_module(Some(Module::third_party(ModuleKind::ShortReach, VENDOR)));
    let lab = boot(machine().card(card).nic(Nic::Igb).memory_mib(64).config(config()));
    office.plugged_into(lab.port(MANAGEMENT_CABLE), || {
        lab.wait_until_ready().unwrap();
        office.ping();
        eventually_equal(200, || office.get("/healthz").0);
        let mut idle = office.network.enter(connect);

        let logged = syslog.wait_for(&format!("port 01:00.0 ({NAME}): module: "));
        assert_holds(&logged, &[r#"A"B\C"#]);
        check_pages(&office);
        check_refusals(&office);
        check_isolation(&lab, &office);

        let mut answer = String::new();
        idle.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 408 "), "{answer}");
        thread::scope(|scope| {
            scope.spawn(|| exceed_the_rate(&office));
            exchange(&lab, &[(0, 1, &frames::random(1000, 60..=1514, 1))]);
        });
    });
    let transcript = lab.console().transcript();
    let (_, own) = transcript.split_once("] Ringfence").unwrap();
    assert!(!own.contains(|c: char| c.is_control() && c != '\n'), "{own:?}");
}

#[test]
fn a_box_whose_wire_has_lost_its_card_says_so_over_the_network() {
    let Some(office) = Office::open() else { return };
    let (mut syslog, _settings) = start_rsyslog(&office);
    let config = format!(
        "wire = [{{ ports = ['01:00.0', '07:00.0'] }}]\n\
         management = {{ port = '02:00.0', address = '{BOX}/24', syslog = '{OFFICE}' }}"
    );
    let card = modelled_card(Variant::I82599, 1);
    let lab = boot(machine().card(card).nic(Nic::Virtio).config(config));
    office.plugged_into(lab.port(MANAGEMENT_CABLE), || {
        syslog.wait_for("not forwarding: the wire port 07:00.0");
        let (code, reason) = office.get("/healthz");
        assert!(code == 503 && reason.contains("07:00.0 is not a port"), "{code} {reason}");
    });
}

fn connect() -> TcpStream {
    let stream = TcpStream::connect((BOX, 80)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn assert_documented(name: &str) {
    let manual = include_str!("../../../docs/operating.md");
    assert!(manual.contains(&format!("`{name}`")), "{name} is not in the manual");
}

fn check_pages(office: &Office) {
    let (code, metrics) = office.get("/metrics");
    assert_eq!(code, 200);
    // promtool compares every pair of samples, so it is shown only the first rule's.
    let is_later_rule = |line: &&str| line.contains("{rule=") && !line.contains(r#"{rule="1"}"#);
    lint_metrics(
        &metrics.split_inclusive('\n').filter(|line| !is_later_rule(line)).collect::<String>(),
    );
    assert_holds(&metrics, &[r#"ringfence_link_up{port="01:00.0",name="Zürich \"a\"} \\"} 1"#]);
    assert_eq!(metrics.matches("\nringfence_rule_hits_total{").count(), RULES);
    let names = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ringfence_")?.split(' ').next());
    names.for_each(assert_documented);

    let status: Value = serde_json::from_str(&office.get("/status").1).unwrap();
    let port = port_status(&status, "01:00.0");
    assert_eq!(port["name"], NAME);
    port["drops"].as_object().unwrap().keys().for_each(|reason| assert_documented(reason));
    assert_holds(port["module"].as_str().unwrap(), &[r#"A"B\C"#]);
}

fn check_refusals(office: &Office) {
    let (url, padding) =
        (format!("http://{BOX}/status"), format!("X-Padding: {}", "x".repeat(20_000)));
    let code = |options: &[&str]| office.try_curl(&[options, &[&url]].concat()).unwrap().0;
    assert_eq!(code(&["--head"]), 200);
    assert_eq!(code(&["--data", "reboot"]), 405);
    assert_eq!(code(&["--request", "GET", "--data", "reboot"]), 413);
    assert_eq!(code(&["--header", &padding]), 431);
    assert_eq!(office.get("/reboot").0, 404);
}

/// Nothing of the management network has reached the wire, and the port has a domain to itself.
fn check_isolation(lab: &Lab, office: &Office) {
    for cable in [0, 1] {
        assert_eq!(lab.port(cable).receive(Duration::ZERO).unwrap(), None);
    }
    let status: Value = serde_json::from_str(&office.get("/status").1).unwrap();
    let lines = status["iommu"]["description"].as_array().unwrap().iter().filter_map(Value::as_str);
    let own: Vec<_> = lines.filter(|line| line.contains("02:00.0")).collect();
    assert!(!own.is_empty() && own.iter().all(|line| !line.contains("01:00.")), "{own:?}");
}

/// Several clients ask as fast as they are answered, until each has been turned away.
fn exceed_the_rate(office: &Office) {
    const CLIENTS: usize = 8;
    const MOST_REQUESTS: usize = 1000;
    let is_turned_away = |_| {
        let (mut stream, mut answer) = (connect(), String::new());
        stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer.starts_with("HTTP/1.1 429 ")
    };
    let client = || assert!(office.network.enter(|| (0..MOST_REQUESTS).any(is_turned_away)));
    thread::scope(|scope| (0..CLIENTS).for_each(|_| drop(scope.spawn(client))));
    eventually_equal(200, || office.get("/healthz").0);
}
