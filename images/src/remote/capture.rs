//! `ringfence capture`: streams a running box's frames as pcapng.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ringfence_channel::message::{Reply, Request, Wanted};

use super::host::Host;
use super::link::{Credentials, Link, REPLY_LIMIT, UNEXPECTED, check_silence};
use super::pcapng::{Pcapng, WHOLE};
use crate::interrupt::Interrupt;
use crate::replace::{self, Replacement};
use crate::stdio;

#[derive(clap::Args)]
pub struct Arguments {
    /// The box's address or name, with :PORT if that is not 4747
    host: Host,
    #[command(flatten)]
    credentials: Credentials,
    /// Which frames. A dropped one has its reason and rule as a comment
    #[arg(long, value_enum, default_value_t = Frames::All)]
    frames: Frames,
    /// Only frames that arrive on this port of a wire or a bridge. It may be given several times
    #[arg(long, short = 'i', value_name = "PORT")]
    port: Vec<String>,
    /// Keep only so many bytes of each frame; 0 keeps all
    #[arg(long, short, alias = "snaplen", value_name = "BYTES", default_value_t = 0)]
    snap_length: u32,
    /// Stop after so many frames, and not only at Ctrl-C
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// The pcapng file, or - for standard output, as in `-w - | wireshark -k -i -`
    #[arg(short = 'w', long = "write", value_name = "OUT")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Frames {
    All,
    Dropped,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { host, credentials, output, .. } = &arguments;
    credentials.inputs(("", None))?.keep_from("-w", output)?;
    let (dialler, draft) = (credentials.open(1)?, Replacement::begin(output)?);
    ensure!(
        !draft.is_shared_with_errors(),
        "messages on standard error would land in the capture; send them elsewhere"
    );
    let snap_len = Some(arguments.snap_length).filter(|len| (1..WHOLE).contains(len));
    let mut pcapng = Pcapng::new(snap_len.unwrap_or(WHOLE))?;
    let wanted = Wanted {
        dropped_only: arguments.frames == Frames::Dropped,
        ports: arguments.port.iter().map(String::as_str).collect(),
        snap_len: snap_len.unwrap_or(WHOLE),
        count: arguments.count,
    };
    let mut link = dialler.connect(host, 0).with_context(|| host.to_string())?;
    let booted = start(&mut link, wanted, &mut pcapng).with_context(|| host.to_string())?;

    let mut output = Output { file: draft.publish()?, path: output.clone(), has_reader: true };
    let interrupt = Interrupt::on_signals()?;
    output.write(&mut pcapng)?;
    stdio::note(format_args!("capturing on {host}"));
    let outcome = stream(&mut link, (&mut pcapng, booted), &mut output, &interrupt);
    // What has come is kept, and counted, however the capture ends.
    pcapng.add_statistics(time_of_day())?;
    let ended = output.write(&mut pcapng);
    let (written, missed) = pcapng.totals();
    stdio::note(format_args!("frames captured: {written}, missed: {missed}"));
    if missed > 0 {
        stdio::warn(
            "the box forwarded more than the capture could carry; narrow it with --port, \
             --frames dropped or --snap-length",
        );
    }
    outcome.with_context(|| host.to_string()).and(ended)
}

fn time_of_day() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Waits until the box captures, and gives the time of day at which its clock was zero.
fn start(link: &mut Link, wanted: Wanted, pcapng: &mut Pcapng) -> Result<Duration> {
    link.send(&Request::Capture(wanted))?;
    loop {
        match link.wait(REPLY_LIMIT)? {
            Reply::Interface { name, description } => pcapng.add_interface(name, description)?,
            Reply::Capturing { uptime_ns } => {
                return Ok(time_of_day().saturating_sub(Duration::from_nanos(uptime_ns)));
            }
            _ => bail!(UNEXPECTED),
        }
    }
}

fn stream(
    link: &mut Link,
    (pcapng, booted): (&mut Pcapng, Duration),
    output: &mut Output,
    interrupt: &Interrupt,
) -> Result<()> {
    let (mut heard_at, mut is_stopping) = (Instant::now(), false);
    while output.has_reader {
        if interrupt.is_raised() && !std::mem::replace(&mut is_stopping, true) {
            link.send(&Request::Stop)?;
        }
        match link.poll()? {
            None => {
                check_silence(heard_at, REPLY_LIMIT)?;
                continue;
            }
            Some(Reply::Done) => break,
            Some(Reply::Frames(frames)) if frames.is_empty() => output.look_for_reader(),
            Some(Reply::Frames(frames)) => {
                frames.iter().try_for_each(|frame| pcapng.add_frame(frame, booted))?;
            }
            Some(Reply::Missed(counts)) => pcapng.add_missed(&counts),
            Some(_) => bail!(UNEXPECTED),
        }
        output.write(pcapng)?;
        heard_at = Instant::now();
    }
    Ok(())
}

struct Output {
    file: File,
    path: PathBuf,
    /// Closing Wireshark is the usual end of a capture, and no failure.
    has_reader: bool,
}

impl Output {
    /// With no frame to write, a closed pipe would go unnoticed, and keep the box's one capture.
    fn look_for_reader(&mut self) {
        // Errors and hang-ups are reported unasked.
        let mut watched = [PollFd::new(self.file.as_fd(), PollFlags::empty())];
        let is_gone =
            |events: PollFlags| events.intersects(PollFlags::POLLERR | PollFlags::POLLHUP);
        if poll(&mut watched, PollTimeout::ZERO).is_ok()
            && watched[0].revents().is_some_and(is_gone)
        {
            self.has_reader = false;
        }
    }

    fn write(&mut self, pcapng: &mut Pcapng) -> Result<()> {
        match pcapng.flush_to(&mut self.file) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.has_reader = false,
            written => written.with_context(|| replace::cannot_write(&self.path))?,
        }
        Ok(())
    }
}
