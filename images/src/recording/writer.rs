//! Picks the wanted frames, and writes them as pcapng.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ringfence_channel::message;
use ringfence_config::PortId;
use ringfence_recording::{Culprit, Port, Verdict};
use ringfence_types::PciAddress;

use crate::remote::pcapng::{Pcapng, WHOLE};
use crate::replace::{self, Replacement};
use crate::stdio;

const MOST_INTERFACES: usize = 4096;
const LONGEST_NAME: usize = 256;
const BUFFER_BYTES: usize = 256 << 10;

/// Which frames are wanted, whatever their time.
pub struct Selection {
    /// By name or address. None means all.
    pub ports: Vec<String>,
    pub dropped_only: bool,
}

/// Whether the user means `port` by `text`.
pub fn names(text: &str, port: &Port) -> bool {
    let is_named = !port.name.is_empty() && port.name.eq_ignore_ascii_case(text);
    is_named || PortId::parse(text) == Some(PortId::Pci(port.address))
}

/// What a port is called in the output. A recording may come from anywhere, so it is made inert.
pub fn name_of(Port { address, name }: &Port) -> String {
    match &name[..name.floor_char_boundary(LONGEST_NAME)] {
        "" => address.to_string(),
        name => name.replace(char::is_control, "\u{fffd}"),
    }
}

/// A port of a record's table.
pub struct PortUse {
    address: PciAddress,
    /// Its place in the output, if it is wanted.
    interface: Option<u32>,
}

pub struct Frame<'f> {
    /// In nanoseconds since 1970, or unless it `is_dated`, since the box started.
    pub stamp: u64,
    pub is_dated: bool,
    pub port: u16,
    pub len: u16,
    pub verdict: Verdict,
    pub bytes: &'f [u8],
}

/// What the recording lacks between two frames.
#[derive(Clone, Copy, Default)]
pub struct Gap {
    /// Frames that the box did not record.
    pub missed: u64,
    /// Frames in a part that is damaged or overwritten, if there is one. It is 0 if they are uncounted.
    pub unreadable: Option<u64>,
}

impl Gap {
    fn frames(self) -> u64 {
        self.missed.saturating_add(self.unreadable.unwrap_or(0))
    }
}

/// What has been written.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub frames: u64,
    pub missed: u64,
    pub undated: u64,
    /// The earliest time and the latest.
    pub span: Option<(u64, u64)>,
    /// How often a frame has an earlier time than the one before it.
    pub steps_back: u64,
}

pub struct Writer {
    pcapng: Pcapng,
    output: Replacement,
    path: PathBuf,
    selection: Selection,
    interfaces: BTreeMap<(PciAddress, String), u32>,
    /// Since the last frame that was written.
    gap: Gap,
    last_stamp: u64,
    comment: String,
    totals: Totals,
}

impl Writer {
    pub fn new(output: Replacement, path: PathBuf, selection: Selection) -> Result<Self> {
        let (pcapng, (interfaces, comment, totals)) = (Pcapng::new(WHOLE)?, Default::default());
        let (gap, last_stamp) = (Gap::default(), 0);
        Ok(Self { pcapng, output, path, selection, interfaces, gap, last_stamp, comment, totals })
    }

    /// Gives each wanted port of a record's table an interface, unless it has one.
    pub fn meet(&mut self, ports: &[Port]) -> Result<Vec<PortUse>> {
        let meet = |port: &Port| {
            let wanted = &self.selection.ports;
            let is_wanted = wanted.is_empty() || wanted.iter().any(|text| names(text, port));
            let interface = is_wanted.then(|| self.interface(port)).transpose()?;
            Ok(PortUse { address: port.address, interface })
        };
        ports.iter().map(meet).collect()
    }

    fn interface(&mut self, port: &Port) -> Result<u32> {
        let (key, count) = ((port.address, name_of(port)), self.interfaces.len());
        if let Some(known) = self.interfaces.get(&key) {
            return Ok(*known);
        }
        ensure!(
            count < MOST_INTERFACES,
            "it names more than {MOST_INTERFACES} ports; choose among them with --port"
        );
        self.pcapng.add_interface(&key.1, &port.address.to_string())?;
        self.interfaces.insert(key, count as u32);
        Ok(count as u32)
    }

    /// Counts absent frames. Their ports are not known, so the next frame has them.
    pub fn skip(&mut self, Gap { missed, unreadable }: Gap) {
        self.totals.missed = self.totals.missed.saturating_add(missed);
        self.gap.missed = self.gap.missed.saturating_add(missed);
        self.gap.unreadable =
            self.gap.unreadable.into_iter().chain(unreadable).reduce(u64::saturating_add);
    }

    pub fn add(&mut self, frame: Frame, ports: &[PortUse]) -> Result<()> {
        let Frame { stamp, verdict, bytes, .. } = frame;
        let is_wanted = !self.selection.dropped_only || verdict.cause().is_some();
        let interface = ports[usize::from(frame.port)].interface.filter(|_| is_wanted);
        let Some(interface) = interface else { return Ok(()) };
        self.comment.clear();
        write_comment(&mut self.comment, verdict, ports)?;
        let gap = std::mem::take(&mut self.gap);
        if gap.unreadable.is_some() {
            let separator = if self.comment.is_empty() { "" } else { "; " };
            self.comment.extend([separator, "after a part of the recording that cannot be read"]);
        }
        let (len, missed) = (frame.len.into(), gap.frames());
        let (uptime_ns, comment) = (stamp, self.comment.as_str());
        let block = message::Frame { interface, uptime_ns, len, missed, bytes, comment };
        self.pcapng.add_frame(&block, Duration::ZERO)?;

        let Totals { undated, span, steps_back, .. } = &mut self.totals;
        *undated += u64::from(!frame.is_dated);
        *steps_back += u64::from(stamp < std::mem::replace(&mut self.last_stamp, stamp));
        *span = Some(span.map_or((stamp, stamp), |(from, to)| (from.min(stamp), to.max(stamp))));
        if self.pcapng.gathered() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let written = self.pcapng.flush_to(&mut self.output);
        match stdio::is_output(&self.path) {
            true => written.map_err(stdio::output_error),
            false => written.with_context(|| replace::cannot_write(&self.path)),
        }
    }

    /// Completes the output, and puts it in its place.
    pub fn finish(mut self) -> Result<Totals> {
        if self.interfaces.is_empty() {
            // tcpdump refuses a file with no interface.
            self.pcapng.add_interface("none", "no frame was exported")?;
        }
        self.pcapng.add_missed(&[self.gap.frames()]);
        self.pcapng.add_statistics(Duration::from_nanos(self.last_stamp))?;
        self.flush()?;
        self.output.finish()?;
        Ok(Totals { frames: self.pcapng.totals().0, ..self.totals })
    }
}

/// Why a frame was dropped, in the words of `capture`. A recording does not hold the rules' names.
fn write_comment(text: &mut String, verdict: Verdict, ports: &[PortUse]) -> std::fmt::Result {
    let Some(cause) = verdict.cause() else { return Ok(()) };
    text.extend(["dropped: ", cause]);
    match verdict.culprit() {
        Culprit::Rule(index) => write!(text, ", rule {}", u32::from(index) + 1),
        Culprit::DefaultAction => text.write_str(", default_action"),
        Culprit::Port(port) => match ports.get(usize::from(port)) {
            Some(port) => write!(text, ", at port {}", port.address),
            None => Ok(()),
        },
        _ => Ok(()),
    }
}
