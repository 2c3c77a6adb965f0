//! Debian's Prometheus and rsyslog, run in the office with files of their own.

use std::fs::{self, File};
use std::process::Command;

use ringfence_lab::setup::Tree;
use ringfence_tests::{Background, Outcome};
use serde_json::Value;
use tempfile::TempDir;

use crate::eventually;
use crate::office::{BOX, OFFICE, Office};

const MONITORING: Tree = Tree {
    name: "monitoring",
    packages: &["curl", "prometheus", "promtool", "rsyslog"],
    dependencies: true,
};
const PROMETHEUS: &str = "127.0.0.1:9090";

/// Always the unpacked program, so that no system's settings or confinement of it apply.
pub fn program(name: &str) -> Command {
    MONITORING.own_program(name).expect("the tool can be fetched")
}

/// Asserts that promtool finds neither a mistake nor bad style.
pub fn lint_metrics(metrics: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, metrics).unwrap();
    program("promtool").args(["check", "metrics"]).stdin(File::open(&file).unwrap()).succeeds();
}

pub struct Prometheus<'o> {
    office: &'o Office,
    _server: Background,
    _folder: TempDir,
}

impl<'o> Prometheus<'o> {
    pub fn start(office: &'o Office) -> Self {
        let folder = TempDir::new().unwrap();
        let settings = format!(
            "global: {{scrape_interval: 2s, scrape_timeout: 2s}}\n\
             scrape_configs: [{{job_name: ringfence, static_configs: [{{targets: ['{BOX}:80']}}]}}]\n"
        );
        fs::write(folder.path().join("prometheus.yml"), settings).unwrap();
        let mut command = program("prometheus");
        command
            .current_dir(&folder)
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={PROMETHEUS}"));
        Self { office, _server: office.start(command), _folder: folder }
    }

    /// The value of an expression, once Prometheus has one.
    pub fn query(&self, expression: &str) -> Option<u64> {
        let (url, query) =
            (format!("http://{PROMETHEUS}/api/v1/query"), format!("query={expression}"));
        let (_, answer) = self.office.try_curl(&[&url, "--data-urlencode", &query]).ok()?;
        let answer: Value = serde_json::from_str(&answer).ok()?;
        answer["data"]["result"][0]["value"][1].as_str()?.parse().ok()
    }
}

/// Prints each message as the fields that it parsed: `version|host|program|facility.severity|text`.
pub fn start_rsyslog(office: &Office) -> (Background, TempDir) {
    let folder = TempDir::new().unwrap();
    let fields = "%protocol-version%|%hostname%|%app-name%|%pri-text%|%msg%";
    let settings = format!(
        r#"module(load="imudp")
           input(type="imudp" address="{OFFICE}" port="514")
           global(net.enableDNS="off")
           template(name="fields" type="string" string="{fields}\n")
           action(type="omfile" file="/dev/stdout" template="fields")
        "#
    );
    fs::write(folder.path().join("rsyslog.conf"), settings).unwrap();
    let modules = MONITORING.fetch().unwrap().join("usr/lib/x86_64-linux-gnu/rsyslog/");
    let mut command = program("rsyslogd");
    command
        .args(["-n", "-iNONE", "-f"])
        .arg(folder.path().join("rsyslog.conf"))
        .arg("-M")
        .arg(modules);
    let server = office.start(command);
    eventually(|| {
        let sockets = office.network.run("ss --udp --listening --numeric");
        if sockets.contains(":514") {
            Ok(())
        } else {
            Err(format!("only these sockets: {sockets}"))
        }
    });
    (server, folder)
}
