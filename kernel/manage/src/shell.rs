//! The serial console's commands: keys in, text out.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write;
use core::ops::Range;

use crate::connections;
use crate::journal::Journal;
use crate::report::{Observer, Report, json, text};

const PROMPT: &str = "ringfence> ";
const MAX_LINE: usize = 64;
const HELP: &str = "\
status       the box, its wires and its ports at a glance
status json  everything, as one line of JSON
ports        each port's card, module, counters and drops by reason
rules        each filter rule's hits
connections  tracked connections; add an address for one host's
iommu        what each device can reach, weaknesses and the last faults
config       the configuration in force, as TOML
log          recent events
reboot       restart the box now
help         this list
";

const CONTROL_C: u8 = 0x03;
const BACKSPACE: u8 = 0x08;
const CONTROL_U: u8 = 0x15;
const ESCAPE: u8 = 0x1b;
const DELETE: u8 = 0x7f;

/// What the last key makes of the next.
#[derive(Clone, Copy, Default)]
enum After {
    #[default]
    Text,
    Return,
    Escape,
    /// Inside the sequence of an arrow or a function key.
    Sequence,
}

#[derive(Default)]
enum Activity {
    #[default]
    Reading,
    Entered,
    Reporting(alloc::boxed::Box<Report>),
    Listing(Range<usize>),
    ListingConnections(connections::Listing),
    /// The reply is written, and its end waits to be sent.
    Finishing,
}

#[derive(Default)]
pub(crate) struct Shell {
    line: String,
    after: After,
    activity: Activity,
    output: Vec<u8>,
    sent: usize,
    pub reboot_requested: bool,
}

impl Shell {
    pub fn is_replying(&self) -> bool {
        !matches!(self.activity, Activity::Reading)
    }

    /// Keys wait in the UART during a reply, and while echoes pile up before a stuck terminal.
    pub fn accepts_input(&self) -> bool {
        !self.is_replying() && self.output().len() < 4 * MAX_LINE
    }

    pub fn output(&self) -> &[u8] {
        &self.output[self.sent..]
    }

    pub fn consume_output(&mut self, count: usize) {
        self.sent += count;
        if self.sent >= self.output.len() {
            self.output.clear();
            self.sent = 0;
            if matches!(self.activity, Activity::Finishing) {
                self.activity = Activity::Reading;
            }
        }
    }

    pub fn type_byte(&mut self, byte: u8) {
        if !self.accepts_input() {
            return;
        }
        match (core::mem::take(&mut self.after), byte) {
            (After::Return, b'\n') => {}
            (_, b'\r' | b'\n') => self.enter(byte),
            (_, ESCAPE) => self.after = After::Escape,
            (After::Escape, b'[' | b'O') | (After::Sequence, b' '..=b'?') => {
                self.after = After::Sequence
            }
            (After::Sequence, _) => {}
            (_, CONTROL_C) => {
                self.line.clear();
                self.print("^C");
                self.enter(byte);
            }
            (_, BACKSPACE | DELETE) => self.erase(1),
            (_, CONTROL_U) => self.erase(MAX_LINE),
            (_, b' '..=b'~') if self.line.len() < MAX_LINE => {
                self.line.push(char::from(byte));
                self.output.push(byte);
            }
            _ => {}
        }
    }

    fn enter(&mut self, key: u8) {
        if key == b'\r' {
            self.after = After::Return;
        }
        self.print("\n");
        self.activity = Activity::Entered;
    }

    fn erase(&mut self, count: usize) {
        for _ in 0..count.min(self.line.len()) {
            self.line.pop();
            self.print("\x08 \x08");
        }
    }

    fn print(&mut self, text: &str) {
        for byte in text.bytes() {
            if byte == b'\n' {
                self.output.push(b'\r');
            }
            self.output.push(byte);
        }
    }

    /// Writes the next slice of a reply, once the last has been sent. Tells whether it did.
    pub fn step(&mut self, observer: &mut Observer, journal: &Journal) -> bool {
        if !self.output.is_empty() {
            return false;
        }
        let mut text = String::new();
        let more = match &mut self.activity {
            Activity::Reading | Activity::Finishing => return false,
            Activity::Entered => self.run(observer, journal, &mut text),
            Activity::Reporting(report) => report.write_slice(&mut text),
            Activity::ListingConnections(listing) => {
                listing.write_slice(observer.subject.connections(), &mut text)
            }
            Activity::Listing(numbers) => {
                if let Some(line) = numbers.next().and_then(|number| journal.get(number)) {
                    let _ = writeln!(text, "{line}");
                }
                numbers.start < numbers.end
            }
        };
        if !more {
            text.push_str(PROMPT);
            self.activity = Activity::Finishing;
        }
        self.print(&text);
        true
    }

    /// Answers a short command into `out`, or starts a long answer and says so.
    fn run(&mut self, observer: &mut Observer, journal: &Journal, out: &mut String) -> bool {
        let line = core::mem::take(&mut self.line).to_ascii_lowercase();
        let outline = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["status"] => text::status,
            ["status", "json" | "--json"] => json::outline,
            ["ports"] => text::ports,
            ["rules"] => text::rules,
            ["iommu"] => text::iommu,
            ["config"] => text::config,
            ["connections", ref host @ ..] if host.len() <= 1 => {
                let Ok(host) = host.first().map(|host| host.parse()).transpose() else {
                    out.push_str("give an IPv4 or IPv6 address, as in `connections 192.0.2.1`\n");
                    return false;
                };
                self.activity = Activity::ListingConnections(connections::Listing::of(host));
                return true;
            }
            ["log"] => {
                if journal.held().start > 0 {
                    let _ = writeln!(
                        out,
                        "({} earlier events are no longer held)",
                        journal.held().start
                    );
                }
                self.activity = Activity::Listing(journal.held());
                return true;
            }
            ref words => {
                match words {
                    [] => {}
                    ["help" | "?"] => out.push_str(HELP),
                    ["reboot"] => self.reboot_requested = true,
                    _ => out.extend(["unknown command `", line.trim(), "`; `help` lists them\n"]),
                }
                return false;
            }
        };
        self.activity = Activity::Reporting(Report::new(observer.snapshot(), outline).into());
        true
    }
}
