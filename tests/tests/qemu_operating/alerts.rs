//! The alert rules and the dashboard that are shipped, against promtool and a real box.

use std::collections::BTreeSet;
use std::fs;

use ringfence_tests::{Managed, Outcome, take_turn};
use serde_json::{Value, json};

use crate::monitoring::program;

const ALERTS: &str = include_str!("../../../docs/monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../../docs/monitoring/dashboard.json");

fn promtool(arguments: &[&str]) -> String {
    program("promtool").current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments).succeeds()
}

#[test]
fn each_alert_fires_for_a_broken_box_and_none_for_a_sound_one() {
    promtool(&["check", "rules", "--lint-fatal", "../docs/monitoring/alerts.yml"]);
    promtool(&["test", "rules", "tests/qemu_operating/alerts.test.yml"]);
    let cases = include_str!("alerts.test.yml").matches("alertname=").count();
    assert_eq!(ALERTS.matches("- alert: ").count(), cases, "an alert has no test");
}

#[test]
fn each_query_of_the_dashboard_is_promql() {
    let dashboard: Value = DASHBOARD.replace("$__rate_interval", "1m").parse().unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |(number, query): (usize, &Value)| json!({ "record": format!("query{number}"), "expr": query["expr"] });
    let rules: Vec<_> = queries.enumerate().map(rule).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({ "groups": [{ "name": "all", "rules": rules }] }).to_string()).unwrap();
    let report = promtool(&["check", "rules", file.path().to_str().unwrap()]);
    assert!(report.contains(&format!("{} rules found", DASHBOARD.matches("\"expr\"").count())));
}

#[test]
fn a_real_box_serves_every_metric_and_reason_that_they_use() {
    let _turn = take_turn();
    let config = "hostname = 'edge-1'\nconnections = 1000\n\
                  wire = [{ ports = ['01:00.0', '01:00.1'] }]\n\
                  bridge = [{ ports = ['02:00.0', '02:00.1'] }]\n\
                  record = { disk = '09:00.0' }\n\
                  rule = [{ action = 'allow', protocol = 'tcp', track = true }]";
    let metrics = Managed::start(config, &[]).get("/metrics");
    let names = |text: &str| -> BTreeSet<String> {
        let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        words.filter(|word| word.starts_with("ringfence_")).map(String::from).collect()
    };
    let mut missing = &names(&[ALERTS, DASHBOARD].concat()) - &names(&metrics);
    let selectors = ALERTS.split("{reason=").skip(1).filter_map(|rest| rest.split('"').nth(1));
    let reasons = selectors.flat_map(|it| it.split('|')).map(|it| format!("reason=\"{it}\""));
    missing.extend(reasons.filter(|label| !metrics.contains(label)));
    assert!(missing.is_empty(), "the box does not serve {missing:?}");
}
