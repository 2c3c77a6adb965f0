//! Shows the box's log as it comes, and below it a table of counters.

use std::io::{self, IsTerminal};
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ringfence_lab::{Lab, Mark, PATIENCE};

use super::counters::{Counters, Port, Recorder, list_drops};
use super::events::Event;
use crate::interrupt::Interrupt;
use crate::stdio;

const REFRESH: Duration = Duration::from_millis(500);
const BOOT_POLL: Duration = Duration::from_millis(50);
const PROMPT: &str = "ringfence> ";
/// The start of the box's last words after `reboot`.
const RESTARTING: &str = "] restarting";

pub struct Display<'l> {
    lab: &'l Lab,
    interrupt: &'l Interrupt,
    events: &'l Receiver<Event>,
    /// Whether the user types on the box's console.
    has_console: bool,
    /// Whether the cursor stands after a prompt.
    is_prompting: bool,
    input_has_ended: bool,
    /// How far the log has been shown.
    shown: Mark,
    /// Whether standard output carries a capture, so that all this goes to standard error.
    output_is_taken: bool,
    /// Whether the table is redrawn in place.
    pub live: bool,
    rows_drawn: usize,
    refreshed: Instant,
    latest: Counters,
}

impl<'l> Display<'l> {
    pub fn new(
        lab: &'l Lab,
        interrupt: &'l Interrupt,
        events: &'l Receiver<Event>,
        output_is_taken: bool,
    ) -> Self {
        let on_terminal =
            if output_is_taken { io::stderr().is_terminal() } else { io::stdout().is_terminal() };
        let live = on_terminal && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let (shown, latest) = Default::default();
        let refreshed = Instant::now();
        Self {
            lab,
            interrupt,
            events,
            has_console: false,
            is_prompting: false,
            input_has_ended: false,
            shown,
            output_is_taken,
            live,
            rows_drawn: 0,
            refreshed,
            latest,
        }
    }

    /// Whether the user has asked to stop.
    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised() || self.input_has_ended
    }

    /// From now on there is a prompt in place of the live table.
    pub fn offer_console(&mut self) {
        self.has_console = true;
    }

    /// Whether the box was told to restart, which ends QEMU. Shows the rest of its log.
    pub fn saw_restart(&mut self) -> Result<bool> {
        // A cable may be seen to close before the console's last line is in.
        const LAST_WORDS: Duration = Duration::from_secs(1);
        let is_last = |printed: &str| printed.contains(RESTARTING).then_some(());
        let said = self.lab.console().wait_until(Mark::default(), LAST_WORDS, "", is_last);
        self.show_log()?;
        Ok(said.is_ok())
    }

    /// Shows the log until the box is ready, and with `links` until they are all up.
    pub fn follow_boot(&mut self, links: bool) -> Result<()> {
        self.follow_until(|lab| Ok(lab.has_booted()), "the box did not boot in time")?;
        if let Err(refusal) = self.lab.wait_until_ready() {
            // The lines after a refusal say what to do, and are out once the box answers or has stopped.
            let _ = self.lab.console().status();
            self.show_log()?;
            return Err(refusal);
        }
        self.follow_until(|lab| Ok(!links || lab.has_links()?), "a port of the box got no link")
    }

    /// Shows the log until a state is `reached`.
    pub fn follow_until(
        &mut self,
        reached: impl Fn(&Lab) -> Result<bool>,
        otherwise: &str,
    ) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let reached = reached(self.lab);
            self.show_log()?;
            if reached? {
                return Ok(());
            }
            ensure!(!self.is_interrupted(), "interrupted");
            ensure!(Instant::now() < deadline, "{otherwise}");
            thread::sleep(BOOT_POLL);
        }
    }

    /// Prints a line above the table.
    pub fn say(&mut self, line: &str) -> Result<()> {
        let erasure = match std::mem::take(&mut self.rows_drawn) {
            0 if std::mem::take(&mut self.is_prompting) => "\n".into(),
            0 => String::new(),
            rows => format!("\x1b[{rows}F\x1b[J"),
        };
        if self.output_is_taken {
            stdio::note(erasure + line);
            return Ok(());
        }
        stdio::say(erasure + line)
    }

    /// Brings the screen up to date if that is due. Cheap enough to call often.
    pub fn refresh(&mut self) -> Result<()> {
        self.take_events()?;
        if self.refreshed.elapsed() < REFRESH {
            return Ok(());
        }
        self.show_log()?;
        ensure!(self.lab.is_running(), "the box has stopped\n{}", self.lab.qemu_messages());
        if self.live && !self.has_console {
            let table = self.table(true)?;
            // With wrapping off, each line takes one row however narrow the terminal is.
            self.say(&format!("\x1b[?7l{table}\x1b[?7h"))?;
            self.rows_drawn = table.lines().count();
        }
        self.refreshed = Instant::now();
        Ok(())
    }

    fn take_events(&mut self) -> Result<()> {
        while let Ok(event) = self.events.try_recv() {
            match event {
                Event::Syslog(message) => self.say(&format!("syslog: {}", inert(&message)))?,
                Event::EndOfInput => self.input_has_ended = true,
                // One at a time, so that the work goes on and a signal is noticed.
                Event::Typed(line) => return self.run_command(&line),
            }
        }
        if self.has_console && !self.input_has_ended && !self.is_prompting && is_typed_on() {
            stdio::print(PROMPT)?;
            self.is_prompting = true;
        }
        Ok(())
    }

    fn run_command(&mut self, line: &str) -> Result<()> {
        let (console, line) = (self.lab.console(), inert(&line.replace('\t', " ")));
        // A terminal has echoed the line, with its end.
        self.is_prompting = false;
        self.show_log()?;
        if !is_typed_on() {
            self.say(&format!("{PROMPT}{line}"))?;
        }
        let mark = console.mark();
        console.type_keys(format!("{line}\r"))?;
        // A box that is about to restart may still prompt, but would lose the next line.
        let is_last = line.trim().eq_ignore_ascii_case("reboot");
        console.wait_until(mark, PATIENCE, &format!("an answer to {line:?}"), |printed| {
            (printed.split_once('\n')?.1.contains(PROMPT) && !is_last).then_some(())
        })?;
        let lines = console.take_lines(&mut self.shown);
        let echo =
            lines.iter().position(|line| log_entry(line).is_none() && !line.starts_with('{'));
        let mut answer = lines.iter().enumerate().filter(|(index, _)| Some(*index) != echo);
        answer.try_for_each(|(_, line)| self.say(&inert(line.trim_start_matches(PROMPT))))
    }

    /// Prints the final counters, which stay on the screen.
    pub fn summarise(&mut self) -> Result<()> {
        let table = self.table(false)?;
        self.show_log()?;
        self.say(&table)
    }

    pub fn show_log(&mut self) -> Result<()> {
        for line in self.lab.console().take_lines(&mut self.shown) {
            if let Some(entry) = log_entry(&line) {
                self.say(&inert(entry))?;
            }
        }
        Ok(())
    }

    fn table(&mut self, with_rates: bool) -> Result<String> {
        let now = Counters::from_status(&self.lab.console().status()?);
        let before = std::mem::replace(&mut self.latest, now.clone());
        let mut rows = vec![
            ["port", "card", "link", "frames in", "frames out", "in/s", "dropped"]
                .map(String::from),
        ];
        rows.extend(now.ports.iter().enumerate().map(|(index, port)| {
            let gained = port
                .received
                .saturating_sub(before.ports.get(index).map_or(0, |port| port.received));
            row(port, gained * 1000 / now.uptime_ms.saturating_sub(before.uptime_ms).max(1))
        }));
        let mut lines = vec![String::new()];
        lines.extend(align(&rows, with_rates));
        lines.push(format!(
            "protection {}, {} DMA faults, up {} s",
            now.protection,
            now.faults,
            now.uptime_ms / 1000
        ));
        // The last frames are still on their way to the drive, so its final counts come later.
        let recorder = now.recorder.as_ref().filter(|_| with_rates);
        if let Some(Recorder { disk, state, recorded, missed, .. }) = recorder {
            lines.push(format!("recorder {disk}: {state}, {recorded} frames, {missed} missed"));
        }
        if !now.generator.is_null() {
            lines.push(format!("generator: {}", now.generator));
        }
        Ok(lines.join("\n"))
    }
}

fn is_typed_on() -> bool {
    io::stdin().is_terminal()
}

fn inert(text: &str) -> String {
    text.replace(char::is_control, "")
}

/// The `[   1.234] text` in a line, which may follow a prompt or the firmware's last words.
fn log_entry(line: &str) -> Option<&str> {
    let is_time = |stamp: &str| stamp.contains('.') && stamp.trim_start().parse::<f64>().is_ok();
    let starts_entry =
        |entry: &&str| entry[1..].split_once(']').is_some_and(|(stamp, _)| is_time(stamp));
    line.match_indices('[')
        .map(|(at, _)| &line[at..])
        .find(starts_entry)
        .filter(|_| !line.starts_with('{'))
}

type Row = [String; 7];

fn row(port: &Port, rate: u64) -> Row {
    let link = match port.mbps {
        None => "down".into(),
        Some(0) => "up".into(),
        Some(mbps) => format!("{}G", mbps as f64 / 1000.0),
    };
    let drops = if port.drops.is_empty() { "0".into() } else { list_drops(&port.drops) };
    let [received, sent, rate] = [port.received, port.sent, rate].map(|count| count.to_string());
    [port.label.clone(), port.model.clone(), link, received, sent, rate, drops]
}

fn align(rows: &[Row], with_rates: bool) -> impl Iterator<Item = String> {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let (label_width, model_width) = (width(0), width(1));
    rows.iter().map(move |[label, model, link, received, sent, rate, drops]| {
        let rate = if with_rates { format!("{rate:>9}") } else { String::new() };
        format!("{label:label_width$}  {model:model_width$}  {link:4} {received:>11} {sent:>11}{rate}  {drops}")
    })
}

#[cfg(test)]
mod tests {
    use super::log_entry;

    #[test]
    fn only_log_lines_are_shown() {
        assert_eq!(
            log_entry("\x1b[0mringfence> [   1.234] ready: a [b]"),
            Some("[   1.234] ready: a [b]")
        );
        assert_eq!(log_entry("\x1b[2J[1] Booting ["), None);
        assert_eq!(log_entry(r#"{"last_faults":["[   1.234] DMA fault"]}"#), None);
    }
}
