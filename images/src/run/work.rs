//! What the command does with the box once it runs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ringfence_config::FullConfig;
use ringfence_lab::{Cable, LONGEST_FRAME, Lab, PATIENCE, Tap, Window};

use super::capture::{Input, Output};
use super::counters::list_drops;
use super::display::Display;
use super::in_flight::InFlight;
use super::test_frames::{is_test_frame, longest_test_frame, test_frame};
use super::traffic::Traffic;
use super::trickle::{self, Trickle};
use super::{Arguments, Card};
use crate::stdio;

/// How long test traffic runs when there is no terminal to press Ctrl-C in.
const UNATTENDED: Duration = Duration::from_secs(3);
const IDLE_POLL: Duration = Duration::from_millis(50);

pub enum Work {
    /// Test frames, both ways.
    Demonstrate {
        window: Window,
        /// The length of the longest.
        longest: usize,
    },
    /// Everyday frames, slowly, into every wire and bridge.
    Trickle,
    Replay {
        in_flight: Box<InFlight>,
        input: Box<Input>,
        output: Option<Output>,
        /// Whether the ports are virtual functions, which do not get every frame.
        on_vfs: bool,
    },
    Taps {
        taps: Vec<Tap>,
        generates: bool,
    },
    /// A cable from one port to the other, for the box's own generator.
    Loop {
        /// Whether the generator stops by itself.
        is_finite: bool,
    },
    /// A loop, on which the box tests itself.
    SelfTest,
    /// The box times its drive, and forwards nothing.
    Probe,
    /// The ports are real ones, so there is only watching.
    Watch,
}

impl Work {
    /// Opens all files and taps, so that a bad one is reported before anything boots.
    pub fn prepare(arguments: &Arguments, full: &FullConfig) -> Result<Self> {
        if full.selftest.is_some() {
            ensure!(
                arguments.replay.is_none() && arguments.tap.is_none(),
                "a box with a [selftest] forwards nothing; add --set selftest=off"
            );
            ensure!(
                arguments.nvme.is_none(),
                "a box with a [selftest] records nothing; add --set selftest=off"
            );
            return Ok(Self::SelfTest);
        }
        if full.iotlb_probe.is_some() {
            ensure!(
                arguments.replay.is_none() && arguments.tap.is_none(),
                "a box with an [iotlb_probe] forwards nothing; add --set iotlb_probe=off"
            );
            return Ok(Self::Probe);
        }
        let config = &full.base;
        let (window, flags) = (Window::new(config.ring, config.buffer), &arguments.rehearsal);
        if let Some(path) = &arguments.replay {
            ensure!(
                config.generator.is_none(),
                "a box with a [generator] forwards nothing, so it cannot replay"
            );
            let input = Box::new(Input::open(path)?);
            let output = arguments.capture.as_deref().map(Output::begin).transpose()?;
            // More cores may each have a queue, and another image's stage may rewrite frames.
            let in_order = config.cores == 1 && arguments.image.is_built_in();
            return Ok(Self::Replay {
                in_flight: Box::new(InFlight::new(window, in_order)),
                input,
                output,
                on_vfs: matches!(arguments.nic, Card::Vf),
            });
        }
        Ok(match (&arguments.tap, &config.generator) {
            (Some(names), generator) => Self::Taps {
                taps: names.iter().map(|name| Tap::open(name)).collect::<Result<_>>()?,
                generates: generator.is_some(),
            },
            _ if arguments.vfio.is_some() => Self::Watch,
            (None, Some(generator)) => {
                Self::Loop { is_finite: generator.frames.is_some() || full.rfc2544.is_some() }
            }
            (None, None) if flags.is_attended() || flags.ports.is_some() => Self::Trickle,
            (None, None) => Self::Demonstrate { window, longest: longest_test_frame(config) },
        })
    }

    /// Whether the lab holds the cables, so that links are sure to come up.
    pub fn needs_links(&self) -> bool {
        !matches!(self, Self::Watch)
    }

    /// Unless the box `is_attended`, or there is a terminal, this stops by itself.
    pub fn perform(
        &mut self,
        lab: &Lab,
        display: &mut Display,
        duration: Option<Duration>,
        is_attended: bool,
    ) -> Result<()> {
        let is_attended = is_attended || display.live;
        let unattended = duration.or((!is_attended).then_some(UNATTENDED));
        match self {
            Self::Demonstrate { window, longest } => {
                demonstrate(lab, window.clone(), *longest, display, unattended)
            }
            Self::Trickle => trickle(lab, display, unattended),
            Self::Replay { in_flight, input, output, on_vfs } => {
                replay(lab, in_flight, display, input, output.take(), *on_vfs)
            }
            Self::Taps { taps, generates } => {
                let names = taps.iter().map(Tap::name).collect::<Vec<_>>().join(" and ");
                let job = if *generates { "The generator runs" } else { "Forwarding" };
                let end = how_it_ends(duration);
                display.say(&format!("{job} between {names}. {end}"))?;
                watch_patches(
                    display,
                    duration,
                    taps.len(),
                    || Ok(false),
                    |port, stop| taps[port].patch(lab.port(port), stop),
                )
            }
            Self::Loop { is_finite } => {
                let to_its_end = *is_finite && duration.is_none() && !is_attended;
                let (limit, end) = if to_its_end {
                    (None, "Stopping when it has sent its frames.".into())
                } else {
                    (unattended, how_it_ends(unattended))
                };
                display.say(&format!("A cable joins the ports, for the generator. {end}"))?;
                let mut trial = Trial { lab, sent: None, since: Instant::now() };
                watch_patches(
                    display,
                    limit,
                    2,
                    || Ok(to_its_end && trial.is_over()?),
                    |port, stop| {
                        lab.port(port).drain_until(stop, |frame| lab.port(1 - port).send(frame))
                    },
                )
            }
            Self::SelfTest => super::selftest::perform(lab, display, duration),
            Self::Probe => {
                display.say("The box times the drive's transfers. In QEMU, that measures QEMU.")?;
                repeat(display, duration, || idle(super::probe::is_over(lab)?))?;
                super::probe::conclude(lab, display)
            }
            Self::Watch => {
                display.say(&format!("The box has the ports. {}", how_it_ends(duration)))?;
                repeat(display, duration, || idle(false))?;
                display.summarise()
            }
        }
    }
}

/// Follows a generator that has a number of frames to send, or a search to make.
struct Trial<'l> {
    lab: &'l Lab,
    sent: Option<u64>,
    /// When `sent` last changed.
    since: Instant,
}

impl Trial<'_> {
    fn is_over(&mut self) -> Result<bool> {
        /// Each answer takes the box's one CPU from the generator for a moment.
        const POLL: Duration = Duration::from_millis(500);
        thread::sleep(POLL);
        let status = self.lab.console().status()?;
        let (report, search) = (&status["generator"], &status["rfc2544"]);
        // A search rests between its trials, and has deadlines of its own.
        if search.is_object() {
            ensure!(search["problem"].is_null(), "the search has failed: {}", search["problem"]);
            return Ok(search["finished"] == true);
        }
        if report["sent"].as_u64() != self.sent {
            (self.sent, self.since) = (report["sent"].as_u64(), Instant::now());
        }
        ensure!(self.since.elapsed() < PATIENCE, "the generator has stalled: {report}");
        Ok(report["finished"] == true)
    }
}

fn how_it_ends(duration: Option<Duration>) -> String {
    duration.map_or("Ctrl-C stops.".into(), |duration| {
        format!("Stopping in {} s.", duration.as_secs_f64())
    })
}

/// Takes `step` until it is done, time is up or the user interrupts.
fn repeat(
    display: &mut Display,
    duration: Option<Duration>,
    mut step: impl FnMut() -> Result<Progress>,
) -> Result<()> {
    let started = Instant::now();
    while step()? == Progress::Continues
        && !display.is_interrupted()
        && duration.is_none_or(|duration| started.elapsed() < duration)
    {
        display.refresh()?;
    }
    Ok(())
}

#[derive(PartialEq)]
enum Progress {
    Continues,
    Done,
}

fn idle(done: bool) -> Result<Progress> {
    thread::sleep(IDLE_POLL);
    Ok(if done { Progress::Done } else { Progress::Continues })
}

/// Shows the counters while `patch` carries frames for each of the first `ports`, until `is_done`.
pub fn watch_patches(
    display: &mut Display,
    duration: Option<Duration>,
    ports: usize,
    mut is_done: impl FnMut() -> Result<bool>,
    patch: impl Fn(usize, &AtomicBool) -> Result<()> + Sync,
) -> Result<()> {
    let (stop, patch) = (&AtomicBool::new(false), &patch);
    thread::scope(|scope| {
        let patches: Vec<_> =
            (0..ports).map(|port| scope.spawn(move || patch(port, stop))).collect();
        let watched = repeat(display, duration, || {
            idle(patches.iter().any(|patch| patch.is_finished()) || is_done()?)
        });
        stop.store(true, Ordering::Relaxed);
        patches
            .into_iter()
            .fold(watched, |outcome, patch| outcome.and(patch.join().expect("a patch panicked")))
    })?;
    display.summarise()
}

fn demonstrate(
    lab: &Lab,
    window: Window,
    longest: usize,
    display: &mut Display,
    duration: Option<Duration>,
) -> Result<()> {
    display.say(&format!("Sending test frames both ways. {}", how_it_ends(duration)))?;
    let mut traffic = Traffic::new(lab);
    let mut sources =
        [0, 1].map(|port| (0..).map(move |number| test_frame(port, number, longest)).peekable());
    let (mut intact, mut altered) = (0, 0);
    repeat(display, duration, || {
        let sent = [
            traffic.send(0, window.clone(), &mut sources[0])?,
            traffic.send(1, window.clone(), &mut sources[1])?,
        ];
        let [left_first, left_second] = traffic.collect([sent[1].len(), sent[0].len()])?;
        for (port, frames) in [(0, left_second), (1, left_first)] {
            let unchanged =
                frames.iter().filter(|frame| is_test_frame(port, frame, longest)).count();
            intact += unchanged;
            altered += frames.len() - unchanged;
        }
        Ok(Progress::Continues)
    })?;
    summarise(display, &traffic, &format!("sent, {intact} crossed unchanged"))?;
    ensure!(altered == 0, "{altered} frames came out altered");
    require_none_lost(&traffic)
}

/// It gives no verdict on what is missing, since an operator may clear the box's counters meanwhile.
fn trickle(lab: &Lab, display: &mut Display, duration: Option<Duration>) -> Result<()> {
    let mut trickle = Trickle::new(lab)?;
    let (ports, end) = (trickle.ports(), how_it_ends(duration));
    display
        .say(&format!("Sending 100 sample frames a second into each of {ports} ports. {end}"))?;
    repeat(display, duration, || {
        thread::sleep(trickle::INTERVAL);
        trickle.step().map(|()| Progress::Continues)
    })?;
    let (sent, crossed) = trickle.finish()?;
    display.summarise()?;
    display.say(&format!("{sent} frames sent, {crossed} crossed"))
}

fn replay(
    lab: &Lab,
    in_flight: &mut InFlight,
    display: &mut Display,
    input: &Input,
    mut output: Option<Output>,
    on_vfs: bool,
) -> Result<()> {
    let mut traffic = Traffic::new(lab);
    let (mut failure, mut oversize, mut captured) = (None, 0, 0);
    let mut frames =
        (input.frames()?.map_while(|frame| frame.map_err(|error| failure = Some(error)).ok()))
            .map(|frame| Cable::padded(&frame.bytes))
            .inspect(|frame| oversize += u64::from(frame.len() > LONGEST_FRAME))
            .filter(|frame| frame.len() <= LONGEST_FRAME)
            .peekable();
    repeat(display, None, || {
        let left = traffic.stream(in_flight, &mut frames)?;
        captured += left.len();
        output
            .iter_mut()
            .try_for_each(|output| left.iter().try_for_each(|frame| output.record(frame)))?;
        Ok(if frames.peek().is_some() { Progress::Continues } else { Progress::Done })
    })?;
    ensure!(frames.next().is_none(), "interrupted; no capture was written");
    drop(frames);
    failure.map_or(Ok(()), Err)?;

    summarise(display, &traffic, &format!("replayed, {captured} left the second port"))?;
    if oversize > 0 {
        stdio::warn(format_args!(
            "{oversize} oversize frames were not sent; the box carries up to {LONGEST_FRAME} bytes"
        ));
    }
    if input.clipped > 0 {
        stdio::warn(format_args!(
            "the capture holds only the start of {} frames, which were sent so",
            input.clipped
        ));
    }
    if on_vfs && traffic.lost > 0 {
        stdio::warn(
            "a virtual function gets tagged frames only of the `vlans` in its [[port]] table",
        );
    }
    require_none_lost(&traffic)?;
    output.map_or(Ok(()), Output::finish)
}

/// Prints the final counters, and a line that says what became of the frames.
fn summarise(display: &mut Display, traffic: &Traffic, fate: &str) -> Result<()> {
    let counters = traffic.final_counters()?;
    display.summarise()?;
    let drops = counters.drops();
    let dropped = match drops.values().sum() {
        0u64 => String::new(),
        total => format!(", {total} dropped ({})", list_drops(&drops)),
    };
    display.say(&format!("{} frames {fate}{dropped}", traffic.sent))
}

fn require_none_lost(traffic: &Traffic) -> Result<()> {
    ensure!(
        traffic.lost == 0,
        "{} frames neither left the box nor were counted as drops",
        traffic.lost
    );
    Ok(())
}
