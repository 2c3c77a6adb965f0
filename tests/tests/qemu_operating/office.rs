//! The operator's side of the management cable: a Linux host in a network namespace of the test's own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use ringfence_lab::{Cable, PATIENCE, Tap};
use ringfence_tests::{Background, Namespace, Outcome, is_root_or_skip, tool};

use crate::monitoring;

pub const OFFICE: &str = "192.0.2.1";
pub const BOX: &str = "192.0.2.10";
const INTERFACE: &str = "office";

pub struct Office {
    pub network: Namespace,
    tap: Tap,
}

/// Ends the patching, even when an assertion fails.
struct Unplug<'s>(&'s AtomicBool);

impl Drop for Unplug<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Office {
    /// Gives nothing, and reports a skip, without root.
    pub fn open() -> Option<Self> {
        if !is_root_or_skip("a network namespace") {
            return None;
        }
        let network = Namespace::create();
        let tap = network.enter(|| Tap::open(INTERFACE)).unwrap();
        network.run("ip link set lo up");
        network.run(&format!("ip address add {OFFICE}/24 dev {INTERFACE}"));
        network.run(&format!("ip link set {INTERFACE} up"));
        Some(Self { network, tap })
    }

    /// Runs `work` with the office on the far end of `cable`.
    pub fn plugged_into(&self, cable: &Cable, work: impl FnOnce()) {
        let stop = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| self.tap.patch(cable, &stop).unwrap());
            let _unplug = Unplug(&stop);
            work();
        });
    }

    pub fn start(&self, command: std::process::Command) -> Background {
        self.network.enter(|| Background::start(command))
    }

    /// A DHCP server with one address to give.
    pub fn start_dhcp(&self) -> Background {
        self.start_dhcp_with(&[])
    }

    pub fn start_dhcp_with(&self, options: &[&str]) -> Background {
        let mut dnsmasq = tool("dnsmasq");
        dnsmasq.args([
            "--no-daemon",
            "--conf-file=/dev/null",
            "--port=0",
            "--leasefile-ro",
            "--no-ping",
        ]);
        dnsmasq.args([format!("--interface={INTERFACE}"), format!("--dhcp-range={BOX},{BOX}")]);
        dnsmasq.args(options);
        let mut server = self.start(dnsmasq);
        server.wait_for("IP range");
        server
    }

    /// The status code and body that curl gets, or its complaint.
    pub fn try_curl(&self, arguments: &[&str]) -> Result<(u16, String), String> {
        let mut curl = monitoring::program("curl");
        curl.args(["--disable", "--silent", "--show-error", "--noproxy", "*"]);
        curl.args(["--write-out", "%{http_code}", "--max-time", &PATIENCE.as_secs().to_string()]);
        let output = self.network.enter(|| curl.args(arguments).output()).unwrap();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let mut body = String::from_utf8(output.stdout).unwrap();
        let code = body.split_off(body.len() - 3);
        Ok((code.parse().unwrap(), body))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        self.try_curl(&[&format!("http://{BOX}{path}")]).unwrap()
    }

    /// Succeeds when a full-sized echo has come back.
    pub fn ping(&self) {
        let mut ping = tool("ping");
        ping.args(["-n", "-c", "1", "-s", "1472", "-w", &PATIENCE.as_secs().to_string(), BOX]);
        self.network.enter(|| ping.succeeds());
    }
}
