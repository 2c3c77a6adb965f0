//! The console's commands, for the serial line and for the operator's channel alike.

mod blink;
mod bridge;
mod sample;
mod why;

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{Display, Write};
use core::ops::Range;
use core::str::Lines;
use core::time::Duration;

use crate::cleared::Cleared;
use crate::connections;
use crate::debug_report::{DebugReport, Reader};
use crate::escape::Printable;
use crate::journal::Journal;
use crate::report::{Observer, Report, cores, disks, json, text};

const HELP: &str = "\
status          the box, its wires and its ports at a glance
status json     everything, as one line of JSON
ports           each port's card, module, counters and drops by reason
blink PORT      blink a port's LEDs; add the seconds, or 0 to stop
cores           each forwarding core's speed and longest gap, and the SMIs
rules           each filter rule's hits
why KEY=VALUE   what would become of a frame; alone, it shows how to ask
connections     tracked connections; add an address for one host's
bridge          the bridges' tables; add a MAC address for one station
record          the recorder's drive, and the frames recorded and missed
clear counters  count from zero here and on the screen; metrics go on
iommu           what each device can reach, weaknesses and the last faults
config          the configuration in force, as TOML
confirm, undo   keep or take back a policy that awaits confirmation
log             recent events
report          all that we need to debug this machine; save it and send it
reboot          restart the box now
help            this list
";

/// A serial console takes most of a second for so many lines, and cannot be interrupted.
const MOST_SERIAL_LINES: usize = 100;
/// Time for an operator's reply, and the line in the log, to leave by the network.
const REBOOT_DELAY: Duration = Duration::from_millis(500);

/// Where a command was typed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Serial,
    Channel,
}

/// The part of an answer that is still to be written.
pub(crate) enum Answer {
    Report(Box<Report>),
    Debug(Box<DebugReport>),
    Lines(Lines<'static>),
    Log(Range<usize>),
    Connections(connections::Listing),
    Stations(bridge::Listing),
    /// It ends once the policy before is in force again.
    Undo,
}

impl Answer {
    /// Appends the next slice to `out`, and tells whether more may follow.
    pub fn write_slice(
        &mut self,
        observer: &mut Observer,
        journal: &Journal,
        out: &mut String,
    ) -> bool {
        match self {
            Self::Report(report) => report.write_slice(out),
            Self::Debug(report) => report.write_slice(observer, journal, out),
            Self::Connections(listing) => listing.write_slice(observer.subject.connections(), out),
            Self::Stations(listing) => listing.write_slice(observer, out),
            Self::Lines(lines) => lines.next().inspect(|line| say(out, line)).is_some(),
            Self::Log(numbers) => {
                numbers.next().and_then(|it| journal.get(it)).inspect(|it| say(out, it));
                numbers.start < numbers.end
            }
            Self::Undo => {
                let Some(policies) = &observer.state.policies else { return false };
                // A core that has stopped would never take it up.
                let waits = policies.is_undoing(observer.now);
                if waits && observer.subject.status().problem.is_none() {
                    return true;
                }
                say(out, policies.status(observer.now));
                false
            }
        }
    }
}

fn say(out: &mut String, line: impl Display) {
    // Writing to a string cannot fail.
    let _ = writeln!(out, "{line}");
}

/// Answers a short command into `out`, or starts a long answer. An error is one line.
pub(crate) fn run(
    (line, origin): (&str, Origin),
    observer: &mut Observer,
    journal: &Journal,
    out: &mut String,
) -> Result<Option<Answer>, String> {
    let lower = line.to_ascii_lowercase();
    let most_lines = if origin == Origin::Serial { MOST_SERIAL_LINES } else { usize::MAX };
    let mut report = |outline| Answer::Report(Report::new(observer.shown(), outline).into());
    Ok(Some(match lower.split_whitespace().collect::<Vec<_>>()[..] {
        ["status"] => report(text::status),
        ["ports"] => report(text::ports),
        ["cores"] => report(cores::text),
        ["rules"] => report(text::rules),
        ["record" | "recorder"] => report(disks::text),
        ["iommu"] => report(text::iommu),
        ["config"] => report(text::config),
        ["status", "json" | "--json"] => {
            Answer::Report(Report::new(observer.snapshot(), json::outline).into())
        }
        ["connections", ref host @ ..] if host.len() <= 1 => {
            let host = host.first().map(|host| host.parse()).transpose();
            let host =
                host.or(Err("give an IPv4 or IPv6 address, as in `connections 192.0.2.1`"))?;
            let has_changed = observer.state.policies.as_ref().is_some_and(|it| it.has_changed);
            if has_changed && observer.subject.connections().is_some() {
                say(out, "(each rule is numbered as it was when its connection began)");
            }
            Answer::Connections(connections::Listing::of(host, most_lines))
        }
        ["bridge" | "bridges", ref station @ ..] if station.len() <= 1 => {
            Answer::Stations(bridge::Listing::of(station.first().copied(), most_lines, observer)?)
        }
        ["help" | "?"] => Answer::Lines(HELP.lines()),
        ["log"] => {
            if let forgotten @ 1.. = journal.held().start {
                say(out, format_args!("({forgotten} earlier events are no longer held)"));
            }
            Answer::Log(journal.held())
        }
        ["report"] => Answer::Debug(DebugReport::new(Reader::Console, observer, journal).into()),
        ["undo"] => {
            let policies = observer.state.policies.as_mut();
            policies.is_some_and(|it| it.hasten_undo()).then_some(Answer::Undo).ok_or(
                "no change awaits confirmation; `ringfence apply` the policy that you want",
            )?
        }
        ref words => return run_short((line, origin), words, observer, out).map(|()| None),
    }))
}

fn run_short(
    (line, origin): (&str, Origin),
    words: &[&str],
    observer: &mut Observer,
    out: &mut String,
) -> Result<(), String> {
    match words {
        [] => {}
        ["blink", ..] => blink::start(line.trim()["blink".len()..].trim(), observer, out)?,
        ["why", ..] => why::explain(&line.trim_start()["why".len()..], observer, out)?,
        ["clear"] | ["clear", "counters"] => {
            let (status, recorder) = (observer.subject.status(), observer.subject.recorder());
            observer.state.cleared = Cleared::new(status, recorder, observer.now);
            say(out, "counters are shown from now; /metrics and the JSON status go on from boot");
        }
        ["confirm"] => {
            let policies = observer.state.policies.as_mut();
            let policies = policies.and_then(|it| it.confirm().then_some(it));
            let status = policies.ok_or("no change awaits confirmation")?.status(observer.now);
            log::info!("policy {} is confirmed", status.hash);
            say(out, status);
        }
        ["reboot"] => {
            let delay = if origin == Origin::Serial { Duration::ZERO } else { REBOOT_DELAY };
            observer.state.reboot_at = Some(observer.now + delay);
        }
        _ => {
            return Err(format!("unknown command `{}`; `help` lists them", Printable(line.trim())));
        }
    }
    Ok(())
}
