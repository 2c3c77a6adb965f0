use log::Level;
use ringfence_manage::{BridgeStatus, GeneratorPace, GeneratorStatus, Operator};
use serde_json::{Value, json};

use crate::fixture::{AWKWARD, Fixture, cores, port, rules};

/// More than this at once would keep a core from its frames.
const LARGEST_SLICE: usize = 1024;

impl Fixture {
    /// Types `keys`, and returns all that the terminal gets, without carriage returns.
    fn press(&mut self, keys: &str) -> String {
        let (mut keys, mut shown) = (keys.bytes().peekable(), Vec::new());
        while keys.peek().is_some() || self.operator.mid_reply() {
            if let Some(key) = keys.next_if(|_| self.operator.accepts_input()) {
                self.operator.type_byte(key);
            }
            self.step();
            let output = self.operator.output();
            assert!(output.len() <= LARGEST_SLICE, "a slice of {} bytes", output.len());
            shown.extend(output);
            self.operator.consume_output(output.len());
        }
        let shown = String::from_utf8(shown).unwrap();
        assert_eq!(shown.matches('\n').count(), shown.matches("\r\n").count());
        shown.replace("\r\n", "\n")
    }

    pub fn command(&mut self, line: &str) -> String {
        let shown = self.press(&format!("{line}\r\n"));
        let reply =
            shown.strip_prefix(&format!("{line}\n")).and_then(|s| s.strip_suffix("ringfence> "));
        reply.unwrap_or_else(|| panic!("no echo or no prompt in {shown:?}")).into()
    }

    pub fn json(&mut self) -> Value {
        let reply = self.command("status json");
        assert!(reply.is_ascii() && reply.lines().count() == 1);
        serde_json::from_str(&reply).unwrap()
    }
}

#[test]
fn a_generator_flags_a_shortfall_and_gives_no_latency_that_it_did_not_measure() {
    let mut fixture = Fixture::new("");
    fixture.subject.status.generator = Some(GeneratorStatus::default());
    let unknown = json!({"p50": null, "p99": null, "p999": null, "max": null});
    assert_eq!(fixture.json()["generator"]["latency_ns"], unknown);
    for (asked, achieved, falls_short) in [
        (Some(1000), Some(757), true),
        (Some(1000), Some(995), false),
        (Some(10), Some(9), false),
        (Some(1000), None, false),
        (None, Some(757), false),
    ] {
        fixture.subject.pace = GeneratorPace::new(asked, achieved);
        let report = &fixture.json()["generator"];
        assert_eq!(report["sent_per_second"], json!(achieved));
        assert_eq!(report["shortfall"], falls_short, "{achieved:?} of {asked:?}");
        let text = fixture.command("status");
        assert_eq!(text.contains("shortfall: sent 757 of the 1000 frames a second"), falls_short);
        assert!(text.contains("no latency") && !text.contains("p50"), "{text}");
    }
}

#[test]
fn cores_show_what_their_cpus_give() {
    let mut fixture = Fixture::new("");
    assert_eq!(
        (fixture.command("cores"), &fixture.json()["smis"]),
        ("no core forwards\n".into(), &Value::Null)
    );
    fixture.subject.cores = cores();
    let table = [
        " cpu  node    MHz  longest gap   recent gap",
        "   2     -      -   1250000 us         8 us",
        "  36     1   3300   1250000 us         8 us",
        "SMIs since boot: 0",
    ];
    assert_eq!(fixture.command("cores").lines().collect::<Vec<_>>(), table);
    let status = fixture.json();
    let first = json!({"cpu": 2, "node": null, "mhz": null, "longest_gap_ns": 1_250_000_700, "recent_gap_ns": 8400});
    assert_eq!((&status["workers"][0], &status["smis"]), (&first, &json!(0)));
    assert_eq!(status["workers"][1]["mhz"], 3300);
}

#[test]
fn the_json_holds_the_whole_status() {
    let mut fixture = Fixture::new(&rules(2));
    let status = &mut fixture.subject.status;
    let bridge = BridgeStatus { name: None, ports: vec![port(2).address], up: false, addresses: 5 };
    status.bridges = vec![bridge.clone(), bridge];
    status.iommu.last_faults = vec!["one".into(), "two".into()];
    status.generator = Some(GeneratorStatus { sent: 9, ..GeneratorStatus::default() });
    let status = fixture.json();
    let uplink = json!({
        "address": "01:00.0", "name": "uplink", "mac": null, "model": "82599ES", "role": "wire",
        "state": "running", "link": {"up": true, "mbps": 10000}, "module": AWKWARD,
        "rx_frames": 1000, "rx_bytes": 0, "tx_frames": 0, "tx_bytes": 0,
        "drops": {"filtered": 7, "oversize": 0},
        "errors": {"crc": 2}, "pause_rx": 0, "pause_tx": 0, "resets": 0, "faults": 0,
        "slot": null, "node": null,
    });
    assert_eq!(status["ports"][0], uplink);
    assert_eq!(
        status["wires"],
        json!([{"name": "core", "ports": ["01:00.0", "01:00.1"], "up": true}])
    );
    assert_eq!(
        status["bridges"][1],
        json!({"name": null, "ports": ["01:00.2"], "up": false, "addresses": 5})
    );
    assert_eq!(status["rules"], json!([{"name": "r\"0", "hits": 0}, {"name": "r\"1", "hits": 1}]));
    assert_eq!(status["iommu"]["last_faults"], json!(["one", "two"]));
    assert_eq!(status["generator"]["sent"], 9);
    assert_eq!([&status["forwarding"], &status["healthy"]], [true, false]);
}

#[test]
fn the_longest_replies_come_in_slices_from_one_snapshot() {
    let file = rules(4096);
    let mut fixture = Fixture::new(&file);
    assert_eq!(fixture.json()["rules"][4095]["hits"], 4095);
    assert_eq!(fixture.subject.snapshots, 1);
    assert_eq!(fixture.command("rules").lines().count(), 4097);
    let load = |text: &str| ringfence_config::load(Some(text.as_bytes()), "").unwrap();
    assert_eq!(load(&fixture.command("config")), load(&file));
}

#[test]
fn nothing_is_asked_of_the_box_while_nobody_looks() {
    let mut fixture = Fixture::new("management.port = '0:5.0'");
    (0..100_000).for_each(|_| fixture.step());
    assert_eq!(fixture.subject.snapshots, 0);
}

#[test]
fn no_reply_can_steer_a_terminal() {
    let mut fixture = Fixture::new("");
    let status = &mut fixture.subject.status;
    status.ports[0].name = Some(AWKWARD.into());
    status.wires[0].name = Some(AWKWARD.into());
    status.problem = Some(AWKWARD.into());
    status.iommu.weaknesses = vec![AWKWARD.into()];
    fixture.log(Level::Warn, AWKWARD);
    for command in ["status", "ports", "iommu", "log"] {
        let reply = fixture.command(command);
        assert!(reply.contains("\\u{1b}[2J\\u{9b}\\u{202e}é🦀"), "{reply}");
        assert!(!reply.contains(|c: char| c.is_control() && c != '\n'), "{reply:?}");
    }
}

#[test]
fn the_log_keeps_the_latest_events_and_admits_to_the_rest() {
    let mut fixture = Fixture::new("");
    (0..600).for_each(|number| fixture.log(Level::Info, &format!("event {number}")));
    fixture.now += std::time::Duration::from_millis(1234);
    fixture.log(Level::Error, "first\n[   9.000] forged");
    let log = fixture.command("log");
    assert!(
        log.starts_with("(89 earlier events are no longer held)\n[   0.000] event 89\n"),
        "{log}"
    );
    assert!(
        log.ends_with("event 599\n[   1.234] error: first\n           [   9.000] forged\n"),
        "{log}"
    );
}

#[test]
fn a_line_can_be_edited() {
    let mut fixture = Fixture::new("");
    for keys in
        ["helx\x7fp\r", "reboot\x15 HELP \n", "he\x1b[A\x1b[15~\x1bOPlp\r", "reboot\x03help\r"]
    {
        assert!(fixture.press(keys).contains("this list"), "{keys:?}");
    }
    assert!(fixture.command("stauts").contains("unknown command `stauts`"));
    assert!(fixture.press(&format!("{}\r", "x".repeat(10_000))).len() < 1400);
    assert!(!fixture.operator.reboot_requested());
    fixture.command("reboot");
    assert!(fixture.operator.reboot_requested());
}

#[test]
fn a_stuck_terminal_costs_no_memory() {
    let mut fixture = Fixture::new(&rules(4096));
    for key in b"ab\x7f\x7fconfig\r".iter().cycle().take(100_000) {
        fixture.operator.type_byte(*key);
        fixture.step();
    }
    assert!(fixture.operator.output().len() <= LARGEST_SLICE);
}

#[test]
fn a_refused_configuration_is_not_shown_as_the_defaults() {
    let mut fixture = Fixture::new("");
    fixture.operator = Operator::new(None, 0);
    fixture.subject.status.problem = Some("line 3: unknown key".into());
    assert!(fixture.command("config").contains("refused"));
    assert!(fixture.command("status").contains("not forwarding: line 3: unknown key\n"));
}
