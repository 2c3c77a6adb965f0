//! A machine that is running.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ringfence_model::server::Served;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::console::whole_lines;
use crate::machine::ROOT_PORT_DEVICES;
use crate::monitor::Monitor;
use crate::{Cable, Console, Mark, PATIENCE, Tethered, nvme};

const READY: &str = "] ready:";
pub(crate) const MESSAGES_FILE: &str = "qemu.log";
pub(crate) const TRACE_FILE: &str = "trace.log";

/// A running machine. Dropping it ends QEMU, as does the death of this process.
pub struct Lab {
    // Dropped first, while the sockets and files that it uses still exist.
    pub(crate) qemu: Mutex<Tethered>,
    pub(crate) console: Console,
    pub(crate) monitor: Mutex<Monitor>,
    pub(crate) ports: Vec<Port>,
    pub(crate) cards: Vec<Arc<Served>>,
    pub(crate) folder: TempDir,
}

pub(crate) struct Port {
    pub(crate) cable: Cable,
    pub(crate) socket: Socket,
}

/// What a cable is plugged into.
pub(crate) enum Socket {
    Netdev(String),
    Modelled(Arc<Served>, usize),
}

impl Lab {
    /// The serial console.
    pub fn console(&self) -> &Console {
        &self.console
    }

    /// The cable in a port. Ports are numbered in the order in which they were added.
    ///
    /// # Panics
    /// If the machine has no such port.
    pub fn port(&self, index: usize) -> &Cable {
        &self.ports[index].cable
    }

    /// How many ports have a cable.
    pub fn cables(&self) -> usize {
        self.ports.len()
    }

    /// A modelled card, with its controls. Only modelled cards are numbered.
    ///
    /// # Panics
    /// If the machine has no such card.
    pub fn card(&self, index: usize) -> &Served {
        &self.cards[index]
    }

    /// Each rule that a driver has broken on any modelled card.
    pub fn violations(&self) -> Vec<ringfence_model::Violation> {
        self.cards.iter().flat_map(|card| card.with(|card| card.violations())).collect()
    }

    /// Plugs a port's cable in, or pulls it.
    pub fn set_link(&self, index: usize, up: bool) -> Result<()> {
        match &self.ports[index].socket {
            Socket::Netdev(name) => drop(self.qmp("set_link", json!({ "name": name, "up": up }))?),
            Socket::Modelled(card, port) => card.with(|card| card.port(*port).set_cable(up)),
        }
        Ok(())
    }

    /// Takes the drive out of the slot with this number, which counts from 1, with no warning.
    pub fn remove_drive(&self, slot: u8) -> Result<()> {
        let device = (1..).zip(ROOT_PORT_DEVICES).find(|(number, _)| *number == slot);
        let (_, device) = device.context("the machine has no such slot")?;
        nvme::power_off(&mut self.monitor.lock().unwrap_or_else(PoisonError::into_inner), device)
    }

    /// Whether [`wait_until_ready`](Self::wait_until_ready) would return at once.
    pub fn has_booted(&self) -> bool {
        verdict(&self.console.transcript()).is_some() || !self.is_running()
    }

    /// Waits for the box's `ready:` line, and fails at once if it panics, or refuses a port or to forward.
    pub fn wait_until_ready(&self) -> Result<()> {
        let verdict =
            self.console.wait_until(Mark::default(), PATIENCE, "that the box is ready", verdict);
        let verdict = verdict.map_err(|error| match self.qemu_messages().trim_end() {
            "" => error,
            messages => error.context(format!("QEMU said: {messages}")),
        })?;
        ensure!(verdict.contains(READY), "the box said: {verdict}");
        Ok(())
    }

    /// Waits until the box is ready and every port that it uses has link. Returns its status.
    pub fn wait_until_forwarding(&self) -> Result<Value> {
        self.wait_until_ready()?;
        self.wait_for_status("that every wire and bridge is up", all_links_up)
    }

    /// Whether a box that is ready has link on every port that it uses.
    pub fn has_links(&self) -> Result<bool> {
        Ok(all_links_up(&self.console.status()?))
    }

    /// Asks for the box's status until it shows what `sought` describes, and returns that status.
    pub fn wait_for_status(
        &self,
        sought: &str,
        mut shows: impl FnMut(&Value) -> bool,
    ) -> Result<Value> {
        const POLL: Duration = Duration::from_millis(40);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let status = self.console.status()?;
            if shows(&status) {
                return Ok(status);
            }
            if Instant::now() > deadline {
                bail!("the box's status never showed {sought}: {status}");
            }
            thread::sleep(POLL);
        }
    }

    /// Runs a command of QEMU's machine protocol and returns its result.
    pub fn qmp(&self, command: &str, arguments: Value) -> Result<Value> {
        self.monitor.lock().unwrap_or_else(PoisonError::into_inner).execute(command, arguments)
    }

    /// Reads physical memory behind the guest's back.
    pub fn read_memory(&self, address: u64, length: usize) -> Result<Vec<u8>> {
        let file = tempfile::NamedTempFile::new_in(self.folder())?;
        self.qmp("pmemsave", json!({ "val": address, "size": length, "filename": file.path() }))?;
        Ok(fs::read(file.path())?)
    }

    /// The events that [`Machine::trace`](crate::Machine::trace) asked for, so far.
    pub fn trace(&self) -> Result<String> {
        fs::read_to_string(self.folder().join(TRACE_FILE)).context("QEMU wrote no trace")
    }

    /// QEMU's own warnings and errors.
    pub fn qemu_messages(&self) -> String {
        fs::read_to_string(self.folder().join(MESSAGES_FILE)).unwrap_or_default()
    }

    /// Whether QEMU is still there.
    pub fn is_running(&self) -> bool {
        matches!(self.qemu.lock().unwrap_or_else(PoisonError::into_inner).try_wait(), Ok(None))
    }

    /// A folder for scratch files, which goes when the lab does.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

/// The line that says how the box's boot ended.
fn verdict(printed: &str) -> Option<String> {
    let is_verdict = |line: &&str| {
        [READY, "not forwarding:", "] error: degraded:", "panic:"]
            .iter()
            .any(|words| line.contains(words))
    };
    whole_lines(printed).find(is_verdict).map(str::to_owned)
}

fn all_links_up(status: &Value) -> bool {
    let list = |key: &str| status[key].as_array().into_iter().flatten();
    list("wires").all(|wire| wire["up"] == true)
        && list("ports")
            .filter(|port| port["role"] != "unused")
            .all(|port| port["link"]["up"] == true)
}
