//! The flags that make the lab a place to rehearse operating a box, and what they add to its settings.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ringfence_channel::public_half;
use ringfence_config::FullConfig;
use ringfence_types::MacAddress;

use super::management::{self, Forwards, loopback};
use crate::{key, stdio};

#[derive(clap::Args)]
#[group(id = "rehearsal", multiple = true, conflicts_with = "replay")]
#[command(next_help_heading = "Rehearsing")]
pub struct Flags {
    /// Give the box a management port on loopback and an operator, and print how to reach them
    #[arg(long)]
    manage: bool,

    /// Make this key's owner an operator [default: a throw-away key, unless the configuration names
    /// an operator]. Implies --manage
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,

    /// The loopback port for the status page and the metrics [default: a free one]. Implies --manage
    #[arg(long, value_name = "PORT")]
    http_port: Option<u16>,

    /// The loopback port for apply, capture and console [default: a free one]. Implies --manage
    #[arg(long, value_name = "PORT")]
    operator_port: Option<u16>,

    /// Show the box's syslog messages, or send them to this UDP port on loopback. Implies --manage
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub syslog: Option<Option<u16>>,

    /// Run each line of standard input on the box's console, in place of the live counters
    #[arg(long)]
    pub console: bool,

    /// Fit at least this many ports, two to a card: 01:00.0, 01:00.1, 02:00.0 and so on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(2..=16), conflicts_with = "vfio")]
    pub ports: Option<u8>,
}

/// What the flags have made of a configuration.
#[derive(Default)]
pub struct Additions {
    /// For the box's command line. The file stays as it is, since `apply` will send that again.
    pub words: Vec<String>,
    /// The file of an operator's private key, if one is known.
    key: Option<PathBuf>,
    /// What the user should know of this.
    notes: Vec<String>,
}

impl Flags {
    pub fn manages(&self) -> bool {
        let ports = self.http_port.or(self.operator_port);
        self.manage || self.key.is_some() || ports.is_some() || self.syslog.is_some()
    }

    /// Whether someone is going to work with the box, so that it must not stop by itself.
    pub fn is_attended(&self) -> bool {
        self.manages() || self.console
    }

    pub fn forwards(&self) -> Forwards {
        Forwards { http: self.http_port.unwrap_or(0), operator: self.operator_port.unwrap_or(0) }
    }

    /// What `config` lacks, beside real ports with the addresses `taken`. A key that has to be made
    /// goes into `scratch`.
    pub fn additions(
        &self,
        config: &FullConfig,
        taken: &[MacAddress],
        scratch: &Path,
    ) -> Result<Additions> {
        let mut added = Additions::default();
        if !self.manages() {
            return Ok(added);
        }
        let (own, usual) = (config.base.management, management::USUAL_PORT);
        if !own.is_some_and(|own| management::can_fit(&own, taken)) {
            added.words.push(format!("management.port={usual}"));
            let moved = |port| format!("The management port is {usual} here, in place of {port}.");
            added.notes.extend(own.map(|own| moved(own.port)));
        }
        if self.syslog.is_some() && own.is_none_or(|own| own.syslog.is_none()) {
            let server = own.as_ref().map_or(management::USUAL_HOST, management::neighbour);
            added.words.push(format!("management.syslog={server}"));
        }
        let operators = &config.access.operators;
        let (path, secret) = match &self.key {
            Some(path) => (path.clone(), key::read(path)?),
            None if !operators.is_empty() => return Ok(added),
            None => {
                added.notes.push("No operator is named, so here is a throw-away key, which goes when this command ends.".into());
                let path = scratch.join("operator.key");
                let secret = key::create(&path)?;
                (path, secret)
            }
        };
        let public = public_half(&secret);
        if !operators.contains(&public) {
            let all: Vec<_> = operators.iter().chain([&public]).map(ToString::to_string).collect();
            added.words.push(format!("management.operators={}", all.join(",")));
        }
        added.key = Some(path);
        Ok(added)
    }
}

impl Additions {
    /// How to reach a box that runs `config`, which was read from `file`.
    pub fn directions(&self, ports: Forwards, config: &FullConfig, file: Option<&Path>) -> String {
        let mut lines = self.notes.clone();
        lines.push(format!("The management port is at http://{}/", loopback(ports.http)));
        if config.access.operators.is_empty() {
            lines.push("No operator is named, so the box is read-only; --manage adds one.".into());
            return lines.join("\n");
        }
        let (host, key) = (loopback(ports.operator), quoted(self.key.as_deref(), "KEY"));
        lines.extend([
            format!("The operator's channel is at {host}. From another terminal:"),
            format!("  ringfence apply {host} {} --key {key}", quoted(file, "CONFIG")),
            format!(
                "  ringfence capture {host} --key {key} --frames all --count 100 -w out.pcapng"
            ),
            format!("  ringfence console {host} --key {key}"),
        ]);
        lines.join("\n")
    }
}

/// `path` as a shell in any folder would take it, or else a placeholder.
pub fn quoted(path: Option<&Path>, placeholder: &str) -> String {
    let path = path.filter(|path| !stdio::is_dash(path) && path.is_file());
    let word =
        |path| Some(shlex::try_quote(std::path::absolute(path).ok()?.to_str()?).ok()?.into());
    path.and_then(word).unwrap_or_else(|| placeholder.into())
}
