//! Console commands, routes, metrics and the status as JSON, from both images on the same machine.

use std::io::{Read, Write};
use std::net::TcpStream;

use ringfence_lab::{Boot, Lab, Machine, Nic, PATIENCE};
use ringfence_tests::{boot, card, machine};
use serde_json::json;

use crate::{Facts, add_json, releases};

/// One of every job, on every family of card, and everything named, so that each view shows all it can.
const EVERYTHING: &str = r#"
port = [{ address = "01:00.0", name = "uplink" }]
wire = [{ ports = ["uplink", "01:00.1"], name = "core" }]
bridge = [{ ports = ["02:00.0", "02:00.1"], name = "rack" }]
rule = [{ action = "drop", name = "guests", vlan = 7, mirror = true }]
generator = { ports = ["03:00.0", "03:00.1"], frames = 10 }
mirror = { port = "04:00.0" }
management = { port = "00:05.0", address = "10.0.2.15/24" }
"#;

/// Only this host's loopback reaches the management port, and the port reaches nothing.
const MANAGEMENT_PORT: [&str; 4] = [
    "-netdev",
    "user,id=office,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-10.0.2.15:80",
    "-device",
    "virtio-net-pci,disable-legacy=on,iommu_platform=on,romfile=,netdev=office,addr=5.0",
];

/// The fields and labels whose values programs match on. The others count, or are prose.
const FIXED: [&str; 14] = [
    "address",
    "bridge",
    "forwarding",
    "healthy",
    "mac",
    "name",
    "port",
    "ports",
    "protection",
    "reason",
    "role",
    "rule",
    "state",
    "wire",
];

fn is_fixed(place: &str) -> bool {
    place
        .rsplit('.')
        .next()
        .and_then(|key| key.split('[').next())
        .is_some_and(|it| FIXED.contains(&it))
}

/// What the release's own help and index page list.
struct Menu {
    commands: Vec<String>,
    routes: Vec<String>,
}

impl Menu {
    fn of(lab: &Lab) -> Self {
        let help = lab.console().command("help").unwrap();
        let listed = help.lines().filter_map(|line| line.split("  ").next());
        let commands = listed.chain(["?", "status --json"]).map(String::from).collect();
        let (_, index) = request(lab, "GET", "/");
        let listed = index.split_whitespace().filter(|word| word.starts_with('/'));
        Self { commands, routes: listed.chain(["/"]).map(String::from).collect() }
    }
}

/// The head and the body of the answer.
fn request(lab: &Lab, method: &str, route: &str) -> (String, String) {
    let sockets = lab.qmp("human-monitor-command", json!({ "command-line": "info usernet" }));
    let sockets = sockets.unwrap().as_str().unwrap().to_owned();
    let forward = sockets.lines().find(|line| line.contains("HOST_FORWARD")).unwrap();
    let port: u16 = forward.split_whitespace().nth(3).unwrap().parse().unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(format!("{method} {route} HTTP/1.1\r\nHost: box\r\n\r\n").as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").expect("the box answers");
    (head.into(), body.into())
}

/// Each metric's type, and each series by its name and labels.
fn add_metrics(facts: &mut Facts, page: &str) {
    facts.extend(page.lines().filter(|line| line.starts_with("# TYPE")).map(String::from));
    for sample in page.lines().filter(|line| !line.starts_with('#')) {
        let (series, _) = sample.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        let labels =
            labels.trim_end_matches("\"}").split("\",").filter_map(|it| it.split_once("=\""));
        let (fixed, free): (Vec<_>, Vec<_>) = labels.partition(|(label, _)| FIXED.contains(label));
        let mut fixed: Vec<_> =
            fixed.iter().map(|(label, value)| format!("{label}={value}")).collect();
        fixed.sort();
        let series = format!("{name}{{{}}}", fixed.join(","));
        facts.extend(free.iter().map(|(label, _)| format!("{series} has the label {label}")));
        facts.insert(series);
    }
}

fn facts(lab: &Lab, menu: &Menu) -> Facts {
    let mut facts = Facts::new();
    for route in &menu.routes {
        for method in ["GET", "HEAD"] {
            let (head, _) = request(lab, method, route);
            let kept = |line: &&str| line.starts_with("HTTP/") || line.starts_with("Content-Type");
            facts.extend(head.lines().filter(kept).map(|line| format!("{method} {route}: {line}")));
        }
    }
    add_metrics(&mut facts, &request(lab, "GET", "/metrics").1);
    add_json(&mut facts, "/status", &request(lab, "GET", "/status").1.parse().unwrap(), is_fixed);

    for command in menu.commands.iter().filter(|&command| command != "reboot") {
        let answer = lab.console().command(command).unwrap();
        if let Some(json) = answer.lines().find(|line| line.starts_with('{')) {
            add_json(&mut facts, command, &json.parse().unwrap(), is_fixed);
        }
        let is_known = !answer.is_empty() && !answer.contains("unknown command");
        facts.extend(is_known.then(|| format!("`{command}` is answered")));
    }
    let mark = lab.console().mark();
    lab.console().type_keys("reboot\r").unwrap();
    lab.console().wait_for_after(mark, "ready:").expect("`reboot` restarts the box");
    facts
}

#[test]
#[ignore = "run by make interop"]
fn every_command_route_metric_and_field_of_a_running_box_is_kept() {
    let start = |machine: Machine| {
        let machine = machine.card(card(1)).pair(Nic::Igb).pair(Nic::Virtio).pair(Nic::Virtio);
        let machine = machine.memory_mib(256).args(MANAGEMENT_PORT).allow_reboots();
        let lab = boot(machine.config(EVERYTHING));
        lab.wait_until_forwarding().unwrap();
        // There is no latency until one of the generator's frames has come back.
        lab.port(5).send(&lab.port(4).expect().unwrap()).unwrap();
        lab.wait_for_status("that frame", |status| status["generator"]["received"] == 1).unwrap();
        lab
    };
    for built in releases() {
        let folder = tempfile::tempdir().unwrap();
        let lab = start(Machine::new(Boot::Kernel(built.image(folder.path()))));
        let menu = Menu::of(&lab);
        let mut released = facts(&lab, &menu);
        drop(lab);
        // Release 0.1 called the link of an unused port down, which tripped alerts.
        released.retain(|fact| !(fact.starts_with("ringfence_link_") && fact.contains("04:00.1")));
        let expected = [
            "`iommu` is answered",
            "GET /healthz: HTTP/1.1 200 OK",
            "ringfence_rule_hits_total{name=guests,rule=1}",
            "status json.generator.latency_ns.p999 is a whole number",
        ];
        for fact in expected {
            assert!(released.contains(fact), "the release was misread: {fact} in {released:#?}");
        }
        built.assert_kept(&released, &facts(&start(machine()), &menu));
    }
}

#[test]
#[ignore = "run by make interop"]
fn the_status_of_a_box_that_refuses_to_forward_is_kept() {
    let facts = |machine: Machine| {
        let lab =
            boot(machine.pair(Nic::Igb).config("wire = [{ ports = ['01:00.0', '07:00.0'] }]"));
        lab.wait_until_ready().unwrap_err();
        let mut facts = Facts::new();
        add_json(&mut facts, "", &lab.console().status().unwrap(), is_fixed);
        assert!(facts.contains(".problem is a string"), "{facts:#?}");
        facts
    };
    for built in releases() {
        let folder = tempfile::tempdir().unwrap();
        let released = facts(Machine::new(Boot::Kernel(built.image(folder.path()))));
        built.assert_kept(&released, &facts(machine()));
    }
}
