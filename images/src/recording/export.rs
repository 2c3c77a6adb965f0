//! `ringfence recording export`: writes a recording as pcapng.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use ringfence_recording::{BLOCK, Label, LabelError, Payload};

use super::fetch::Fetch;
use super::log::{Backwards, Log};
use super::losses::{Losses, plural};
use super::medium::{Disk, Medium};
use super::merge::Job;
use super::plan::{self, Stretch};
use super::writer::{self, Selection, Totals, Writer};
use super::{front, time, walk};
use crate::input::{self, Inputs};
use crate::remote::capture::Frames;
use crate::remote::host::Host;
use crate::remote::link::Credentials;
use crate::replace::Replacement;
use crate::stdio;

#[derive(clap::Args)]
#[command(
    mut_arg("key", |key| key.required(false)),
    mut_group("Credentials", |group| group.requires("key"))
)]
pub struct Arguments {
    /// The whole drive, such as /dev/nvme1n1, or a file. With --key, a running box's address or name
    #[arg(value_name = "DISK")]
    source: PathBuf,
    /// The pcapng file, or - for standard output, as in `-o - | tcpdump -r -`
    #[arg(short, long, short_alias = 'w', value_name = "OUT")]
    output: PathBuf,
    /// Only frames from this time on, such as 2026-03-01T14:30:00Z, "2026-03-01 14:30" or "2h ago".
    /// A time with no zone is in this host's
    #[arg(long, alias = "since", value_name = "TIME", value_parser = time::moment)]
    from: Option<u64>,
    /// Only frames from before this time
    #[arg(long, alias = "until", value_name = "TIME", value_parser = time::moment)]
    to: Option<u64>,
    /// Only so long, such as 30s or 1h, back from the newest frame
    #[arg(long, value_name = "LENGTH", value_parser = time::nanoseconds, conflicts_with_all = ["from", "to"])]
    last: Option<u64>,
    /// Only frames that arrived on the port with this name or PCI address. It may be given several times
    #[arg(long, short = 'i', value_name = "PORT")]
    port: Vec<String>,
    /// Which frames. A dropped one has its reason and rule as a comment
    #[arg(long, value_enum, default_value_t = Frames::All)]
    frames: Frames,
    #[command(flatten, next_help_heading = "From a running box")]
    credentials: Option<Credentials>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { source, output, from, to, .. } = &arguments;
    time::check_zone();
    if let Some((from, to)) = from.zip(*to).filter(|(from, to)| from >= to) {
        bail!("--from {} is not before --to {}", time::text(from), time::text(to));
    }
    match &arguments.credentials {
        Some(credentials) => credentials.inputs(("", None))?,
        None => Inputs::new([("DISK", Some(&**source))])?,
    }
    .keep_from("-o", output)?;
    // This also covers the file behind a loop device, and the drive of a box in the lab.
    ensure!(
        !holds_recording(output),
        "{} holds a recording, which would be overwritten; give -o another name",
        output.display()
    );
    let draft = Replacement::begin(output)?;
    ensure!(
        !draft.is_shared_with_errors(),
        "messages on standard error would land in the capture; send them elsewhere"
    );
    let name = input::name(source);
    export(&arguments, draft, &name).map_err(|error| match stdio::is_closed_output(&error) {
        true => error,
        false => error.context(format!("cannot export {name}")),
    })
}

fn holds_recording(path: &Path) -> bool {
    let mut block = [0; BLOCK];
    !stdio::is_dash(path)
        && path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut block)).is_ok()
        && Label::read(&block) != Err(LabelError::Unprepared)
}

fn open(Arguments { source, credentials, .. }: &Arguments) -> Result<Box<dyn Medium>> {
    let Some(credentials) = credentials else { return Ok(Box::new(Disk::open(source)?)) };
    let host = source.to_string_lossy().parse::<Host>();
    let host = host.map_err(|form| anyhow!("with --key it must be a running box; {form}"))?;
    Ok(Box::new(Fetch::begin(credentials.open(1)?.connect(&host, 0)?)?))
}

fn export(arguments: &Arguments, draft: Replacement, name: &str) -> Result<()> {
    let mut log = front::open(open(arguments)?, name)?;
    let mut runs = plan::runs(&mut log)?;
    check_ports(&mut log, &runs, &arguments.port)?;
    let times = match arguments.last {
        Some(length) => {
            let newest = newest(&mut log)?.unwrap_or(0);
            newest.saturating_sub(length)..newest + 1
        }
        None => arguments.from.unwrap_or(0)..arguments.to.unwrap_or(u64::MAX),
    };
    runs.iter_mut().try_for_each(|run| plan::narrow(&mut log, run, times.clone()))?;

    let dropped_only = arguments.frames == Frames::Dropped;
    let selection = Selection { ports: arguments.port.clone(), dropped_only };
    let writer = Writer::new(draft, arguments.output.clone(), selection)?;
    let mut job = Job { log, writer, losses: Losses::default(), disordered: 0 };
    walk::export(&runs, &mut job)?;
    let Job { mut log, writer, losses, disordered } = job;
    let totals = writer.finish()?;
    summarise(&totals, &losses);
    warn(&totals, &losses, disordered, log.has_bad_sectors);
    if totals.frames == 0 {
        stdio::warn(why_none(&mut log)?);
    }
    Ok(())
}

fn newest(log: &mut Log) -> Result<Option<u64>> {
    plan::newest(log, log.ends.oldest..log.ends.head)
}

/// Refuses a port that no run has, before hours of frames are read for nothing.
fn check_ports(log: &mut Log, runs: &[Stretch], wanted: &[String]) -> Result<()> {
    const MOST_LISTED: usize = 32;
    let (mut unknown, mut known) = (Vec::from_iter(wanted), BTreeSet::new());
    for run in runs.iter().rev() {
        let mut records = Backwards::new(run.positions.clone());
        while !unknown.is_empty()
            && let Some(header) = records.next(log)?
        {
            let record = log.record(&header)?.unwrap_or_default();
            let Some(Ok(Payload { ports, .. })) = header.payload(&record).map(Payload::read) else {
                continue;
            };
            unknown.retain(|text| !ports.iter().any(|port| writer::names(text, port)));
            for port in ports.iter().take(MOST_LISTED.saturating_sub(known.len())) {
                known.insert(match port.name {
                    "" => port.address.to_string(),
                    _ => format!("{} ({})", port.address, writer::name_of(port)),
                });
            }
            // Every record of a run lists the same ports.
            if run.is_one_run {
                break;
            }
        }
    }
    match unknown.first().filter(|_| !known.is_empty()) {
        Some(text) => bail!("it has no port {text:?}, only {}", Vec::from_iter(known).join(", ")),
        None => Ok(()),
    }
}

fn summarise(totals: &Totals, Losses { damage, overwritten, places, .. }: &Losses) {
    let span = |(from, to)| format!(", from {} to {}", time::text(from), time::text(to));
    let span = totals.span.map(span).unwrap_or_default();
    stdio::note(format_args!("frames written: {}{span}", totals.frames));
    stdio::note(format_args!("frames that the box missed: {}", totals.missed));
    match (damage.bytes, plural(*places, "place")) {
        (0, _) => stdio::note("damage: none"),
        (bytes, places) => {
            stdio::note(format_args!("damage: {bytes} bytes in {places}, with {}", damage.frames()))
        }
    }
    if overwritten.bytes > 0 {
        let (bytes, frames) = (overwritten.bytes, overwritten.frames());
        stdio::note(format_args!("overwritten during the export: {bytes} bytes, with {frames}"));
    }
}

fn warn(totals: &Totals, losses: &Losses, disordered: u64, has_bad_sectors: bool) {
    if has_bad_sectors {
        stdio::warn("some sectors could not be read; the drive may be failing");
    }
    if losses.overwritten.bytes > 0 {
        stdio::warn("the box came round its ring faster than it was read; ask for a later range");
    }
    if totals.undated > 0 {
        stdio::warn(format_args!(
            "the box had no time of day for {}, so their times count from its start, as if that \
             were 1970",
            plural(totals.undated, "frame")
        ));
    }
    if totals.steps_back > 0 {
        stdio::warn(format_args!(
            "the box's clock was set back {}; the frames are in the order of recording",
            plural(totals.steps_back, "time")
        ));
    }
    if disordered > 0 {
        stdio::warn(format_args!(
            "{} could not be put in order, and took the time of the frame before",
            plural(disordered, "frame")
        ));
    }
}

fn why_none(log: &mut Log) -> Result<String> {
    let first = log.find(log.ends.oldest..log.ends.head)?;
    Ok(match first.zip(newest(log)?) {
        Some((first, last)) => format!(
            "no frame matches; the recording starts at {} and ends at {}",
            time::text(first.epoch + first.first_time),
            time::text(last)
        ),
        None if log.ends.head == 0 => "nothing has been recorded on it yet".into(),
        None => "no sound record is left on it".into(),
    })
}
