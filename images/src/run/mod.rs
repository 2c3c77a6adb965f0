//! `ringfence run`: boots the box in QEMU.

mod capture;
mod counters;
mod display;
mod drive;
mod events;
mod in_flight;
mod machine;
mod management;
mod probe;
mod recorder;
mod rehearsal;
mod selftest;
mod syslog;
mod test_frames;
mod traffic;
mod trickle;
mod vfio;
mod work;

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use ringfence_types::PciAddress;

use crate::input::Inputs;
use crate::interrupt::Interrupt;
use crate::payload::ImageChoice;
use crate::{scratch, stdio};
use display::Display;
use drive::Drive;
use machine::Settings;
use management::Forwards;
use recorder::Recording;
use work::Work;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("traffic").args(["replay", "tap", "vfio"]))]
pub struct Arguments {
    /// The card to emulate. Its ports are 01:00.0 and 01:00.1
    #[arg(long, value_enum, ignore_case = true, default_value_t = Card::I82599, conflicts_with = "vfio")]
    nic: Card,

    /// The IOMMU to emulate. With --vfio it need not be of the host's kind
    #[arg(long, value_enum, ignore_case = true, default_value_t = Iommu::Intel)]
    iommu: Iommu,

    /// How the box boots
    #[arg(long, value_enum, default_value_t = BootPath::Direct)]
    boot: BootPath,

    /// Boot the USB disk through this rust-hypervisor-firmware binary
    #[arg(long, value_name = "FILE", conflicts_with = "boot")]
    firmware: Option<PathBuf>,

    /// The box's ringfence.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    image: ImageChoice,

    /// Set a key, over the file's value. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<String>,

    /// Send the frames of this pcap or pcapng file, which may be gzipped, into the first port, then stop
    #[arg(long, value_name = "IN")]
    replay: Option<PathBuf>,

    /// Record what leaves the second port: as pcapng if the name ends so, else as pcap. With -, the log
    /// goes to standard error
    #[arg(long, value_name = "OUT", requires = "replay", conflicts_with_all = ["tap", "vfio"])]
    capture: Option<PathBuf>,

    /// Attach the first two ports, or more, to these tap interfaces, which are made if they do not exist
    #[arg(long, value_name = "A,B", value_parser = |text: &str| ports(text, 2, tap_name))]
    tap: Option<Box<[String]>>,

    /// Pass these ports or virtual functions of the host through. The box sees them as 01:00.0, 01:00.1,
    /// 02:00.0 and so on
    #[arg(long, value_name = "BDF,BDF", value_parser = |text: &str| ports(text, 1, vfio::parse_address))]
    vfio: Option<Box<[PciAddress]>>,

    /// How Linux passes the --vfio ports through [default: iommufd where that will work, else groups]
    #[arg(long, value_enum, value_name = "NAME", requires = "vfio", conflicts_with_all = ["replay", "tap", "nic"])]
    vfio_interface: Option<vfio::Interface>,

    /// Take the --vfio ports from their host driver, and give them back on exit
    #[arg(long, requires = "vfio", conflicts_with_all = ["replay", "tap"])]
    bind: bool,

    /// Loop the first card's ports, run the box's self-test, and exit with 0 if it passes. Add
    /// --set selftest.dma=true for its last step
    #[arg(long, conflicts_with_all = ["replay", "tap"])]
    selftest: bool,

    /// Fit an NVMe drive that is this file, and record to it. A missing file is made and prepared
    #[arg(long, value_name = "FILE", conflicts_with = "selftest")]
    nvme: Option<PathBuf>,

    /// Stop after this long [default: at Ctrl-C. Without a terminal, after 3 seconds of test traffic,
    /// or when the generator has sent its frames]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with = "replay")]
    duration: Option<Duration>,

    #[command(flatten)]
    rehearsal: rehearsal::Flags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Card {
    /// Ringfence's model of an Intel 82599 (X520)
    #[value(name = "82599")]
    I82599,
    /// Ringfence's model of an Intel X540
    X540,
    /// Ringfence's model of an Intel X550
    X550,
    /// Ringfence's model of a Xeon D's X552, with 10GBASE-T
    X552,
    /// Ringfence's model of an Atom C3000's X553, with SFP+
    X553,
    /// Ringfence's model of X550 virtual functions, whose host lets them be promiscuous
    Vf,
    /// QEMU's Intel 82576
    Igb,
    /// QEMU's virtio-net
    Virtio,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Iommu {
    /// QEMU's VT-d
    Intel,
    /// QEMU's AMD-Vi
    Amd,
}

#[derive(Clone, Copy, ValueEnum)]
enum BootPath {
    /// QEMU loads the image itself
    Direct,
    /// From a USB stick, through syslinux
    UsbBios,
    /// From a USB stick, through OVMF
    UsbUefi,
    /// From the network, through iPXE
    PxeBios,
    /// From the network, through OVMF
    PxeUefi,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let flags = &arguments.rehearsal;
    let inputs = Inputs::new([
        ("--config", arguments.config.as_deref()),
        ("--firmware", arguments.firmware.as_deref()),
        ("--replay", arguments.replay.as_deref()),
        ("--key", flags.key.as_deref()),
        ("--console", flags.console.then_some(Path::new("-"))),
        arguments.image.input(),
    ])?;
    if let Some(capture) = &arguments.capture {
        inputs.keep_from("--capture", capture)?;
    }
    if let Some(nvme) = &arguments.nvme {
        inputs.keep_from("--nvme", nvme)?;
        ensure!(Some(nvme) != arguments.capture.as_ref(), "give --nvme and --capture a file each");
    }
    let mut forwards = flags.forwards();
    forwards.check()?;
    let scratch = scratch::folder()?;
    let settings = Settings::load(&arguments, scratch.path())?;
    let config = &settings.config.meaning;
    // Only now is it known which lists are inputs too.
    if let Some(capture) = &arguments.capture {
        settings.config.sources.keep_from("--capture", capture)?;
    }
    let mut work = Work::prepare(&arguments, config)?;
    let file = arguments.nvme.as_deref();
    let drive = settings.drive.as_ref().map(|place| Drive::open(place, file, scratch.path()));
    let drive = drive.transpose()?;
    // Only now is the drive's file sure to exist.
    if let Some(capture) = &arguments.capture {
        Inputs::new([("--nvme", file)])?.keep_from("--capture", capture)?;
    }
    // Opening a pipe may block for ever. Past that, a signal only asks to stop, so that ports are
    // given back and drafts removed.
    let interrupt = Interrupt::on_signals()?;
    let claim = (arguments.vfio.as_ref())
        .map(|ports| vfio::claim(ports, &arguments, config, settings.memory_mib));
    // Declared before the lab, so that the ports go back to the host only after QEMU has let go of them.
    let claim = claim.transpose()?;

    let (sender, events) = mpsc::sync_channel(events::BACKLOG);
    if flags.console {
        events::read_keyboard(sender.clone());
    }
    let syslog = match (config.base.management.and_then(|it| it.syslog), flags.syslog) {
        (Some(server), Some(relay)) => {
            syslog::listen(scratch.path(), server.port(), relay, sender)?
        }
        _ => Vec::new(),
    };
    let output_is_taken = arguments.capture.as_deref().is_some_and(stdio::is_output);
    // A box that is told to restart gets a new machine, so that no cable or question is left hanging.
    loop {
        let media = tempfile::tempdir_in(scratch.path())?;
        let machine =
            machine::describe(&arguments, &settings, claim.as_ref(), forwards, media.path())?;
        let machine = drive.iter().fold(machine, |machine, drive| machine.nvme(drive.device()));
        let lab = machine.args(&syslog).start()?;
        let mut display = Display::new(&lab, &interrupt, &events, output_is_taken);
        drive.iter().flat_map(|drive| &drive.notes).try_for_each(|note| display.say(note))?;
        match work {
            Work::SelfTest => selftest::follow_boot(&lab, &mut display)?,
            Work::Probe => probe::follow_boot(&lab, &mut display)?,
            _ => display.follow_boot(work.needs_links())?,
        }
        let recorded = drive.as_ref().filter(|_| !matches!(work, Work::Probe));
        let recording = recorded.map(|drive| Recording::await_start(&lab, &mut display, drive));
        let recording = recording.transpose()?;
        if settings.emulated_management().is_some() {
            forwards = Forwards::of(&lab)?;
            announce(&arguments, &settings, forwards, &mut display)?;
        }
        if flags.console {
            display.offer_console();
        }
        let outcome = work.perform(&lab, &mut display, arguments.duration, flags.is_attended());
        if outcome.is_ok() || !display.saw_restart()? {
            // A recording of what went wrong is worth keeping too.
            let finished = recording.map_or(Ok(()), |it| it.finish(&lab, &mut display));
            return outcome.and(finished);
        }
        if display.is_interrupted() {
            return Ok(());
        }
    }
}

/// Says how to reach the management port, once it can answer.
fn announce(
    arguments: &Arguments,
    settings: &Settings,
    forwards: Forwards,
    display: &mut Display,
) -> Result<()> {
    let config = &settings.config.meaning;
    display.follow_until(
        |lab| Ok(lab.console().status()?["management"]["address"].is_string()),
        "the management port got no address",
    )?;
    display.say(&settings.additions.directions(forwards, config, arguments.config.as_deref()))?;
    match (config.base.management.and_then(|it| it.syslog), arguments.rehearsal.syslog) {
        (Some(server), None) => stdio::warn(format_args!(
            "no syslog will reach {server}: the lab lets nothing out of the management port; \
             --syslog shows it here"
        )),
        (_, Some(Some(port))) => {
            display.say(&format!("Syslog goes to {} over UDP.", management::loopback(port)))?
        }
        _ => {}
    }
    Ok(())
}

fn setting(text: &str) -> Result<String, String> {
    let (key, value) = text.split_once('=').ok_or("write it like protection=shadow")?;
    let (key, value) = (key.trim(), value.trim());
    // The box's command line is split at spaces outside quotes.
    let needs_quotes = value.contains(char::is_whitespace) && !value.starts_with('"');
    Ok(if needs_quotes { format!("{key}=\"{value}\"") } else { format!("{key}={value}") })
}

/// Reads a list of at least `fewest` ports, which is one or two.
fn ports<T: PartialEq>(
    text: &str,
    fewest: usize,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Box<[T]>, String> {
    let ports: Box<[_]> = text.split(',').map(str::trim).map(parse).collect::<Result<_, _>>()?;
    if !(fewest..=2 * usize::from(machine::MOST_CARDS)).contains(&ports.len()) {
        let fewest = if fewest == 1 { "one" } else { "two" };
        return Err(format!("name {fewest} to sixteen, with commas between them"));
    }
    let is_repeated = |(index, port)| ports[..index].contains(port);
    if ports.iter().enumerate().any(is_repeated) {
        Err("name different ones".into())
    } else {
        Ok(ports)
    }
}

fn tap_name(text: &str) -> Result<String, String> {
    let valid =
        (1..nix::libc::IFNAMSIZ).contains(&text.len()) && !text.contains(['/', ':', '%', ' ']);
    if valid {
        Ok(text.into())
    } else {
        Err("an interface's name has 1 to 15 characters, and none of / : %".into())
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds")
}
