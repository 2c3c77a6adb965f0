//! The generator as RFC 2544 uses one: a search for the highest rate without loss at each size.
//!
//! The search is one future on the boot core, and a lane sends and counts its trials' frames.

mod blame;
mod search;
mod tester;

use super::job::{Job, Plan, Ports, Role, title};
use crate::executor::Executor;
use crate::host::Host;
use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use blame::Traits;
use core::time::Duration;
use ringfence_config::{FullConfig, Rfc2544Settings};
use ringfence_drivers::nic::Family;
use ringfence_forward::TrialLane;
use ringfence_manage::{RateLimit, Rfc2544, Status, Throughput};
use search::Search;
use tester::{Notes, Tester};

/// The preamble and the gap that go with each frame on the cable.
const OVERHEAD_BYTES: u64 = 20;
/// Each end's clock may be 100 ppm off, so a device at wire speed may be 200 ppm slower than we
/// are. The search starts one part in so many below the line rate.
const CLOCK_TOLERANCE: u64 = 2500;
/// Where the search starts if neither link has a speed, as in a guest.
const ASSUMED_MBPS: u32 = 10_000;

pub(super) fn plan(config: &FullConfig, &Host { seed, .. }: &Host) -> Option<Plan> {
    let (generator, settings) = (config.base.generator.as_ref()?, config.rfc2544.clone()?);
    let (named, ceiling) = (Ports::Named(generator.ports.clone()), generator.rate);
    let obeys_pauses = config.base.flow_control;
    Some(Plan::new(Role::Generator, named, move |setups, builder| {
        let transmitters = [setups[0].buffered_transmitter()?, setups[1].buffered_transmitter()?];
        let (receiver, clock) = (setups[1].buffered_receiver()?, builder.clock.clone());
        // Frames carry this, so it must not give away the seed.
        let boot = seed >> 48 ^ clock.nanoseconds() << 16;
        let (lane, control) =
            TrialLane::new(receiver, transmitters, boot, builder.batch_size, clock.clone());
        let core = builder.lanes.place(setups[0].memory.node);
        builder.lanes.add(core, Box::new(lane));

        let ports: Vec<_> = setups.iter().map(|setup| setup.port.clone()).collect();
        let (title, notes) = (title(Role::Generator, None, &ports, " -> "), Rc::<Notes>::default());
        notes.findings.borrow_mut().trial_ms = settings.trial_ms;
        let counts_drops = builder.candidates.iter().any(|port| {
            port.address == ports[1].device.address()
                && matches!(port.family, Family::Ixgbe | Family::Igb)
        });
        let tester = Tester {
            ports,
            control,
            clock,
            notes: notes.clone(),
            wait: Duration::from_millis(settings.wait_ms.into()),
            traits: Traits { counts_drops, obeys_pauses },
        };
        tester.show("waiting for link".into());
        let mut script = Executor::default();
        script.spawn(run(tester, settings, ceiling));
        Ok(Rfc2544Job { title, script, notes })
    }))
}

async fn run(mut tester: Tester, settings: Rfc2544Settings, ceiling: Option<u64>) {
    let problem = measure(&mut tester, &settings, ceiling).await.err();
    let findings = &mut *tester.notes.findings.borrow_mut();
    let level = if problem.is_some() { log::Level::Error } else { log::Level::Info };
    (findings.finished, findings.problem, findings.progress) = (true, problem, None);
    findings.lines().for_each(|line| log::log!(level, "generator: {line}"));
}

async fn measure(
    tester: &mut Tester,
    settings: &Rfc2544Settings,
    ceiling: Option<u64>,
) -> Result<(), String> {
    // A device that is still booting may link at another speed, so that is read once it forwards.
    let mbps = tester.find_path().await?;
    tester.notes.findings.borrow_mut().mbps = mbps;
    for &size in &settings.sizes {
        let rate_at = |mbps| u64::from(mbps) * 1_000_000 / (8 * (size as u64 + OVERHEAD_BYTES));
        let line_rate = mbps.map(rate_at);
        let (most, limit) = match line_rate.map(|line| line - line.div_ceil(CLOCK_TOLERANCE)) {
            Some(line) if ceiling.is_none_or(|it| it >= line) => (line, RateLimit::LineRate),
            _ => (ceiling.unwrap_or(rate_at(ASSUMED_MBPS)), RateLimit::Ceiling),
        };
        let mut result = Throughput { size, line_rate, limit, ..Throughput::default() };
        let is_short = settings.search_ms < settings.trial_ms;
        let mut search = Search::new(most, settings.resolution, is_short);
        while let Some((rate, is_short)) = search.next_trial() {
            let ms = if is_short { settings.search_ms } else { settings.trial_ms };
            let outcome = tester.judge(size, rate, ms).await?;
            search.note(outcome.is_ok());
            // Each failure is at a lower rate than the last, and each pass at full length at a higher.
            match outcome {
                Ok(_) if is_short => {}
                Ok(figures) => (result.rate, result.latency_ns) = figures,
                Err(limit) => result.limit = limit,
            }
        }
        log::info!("generator: {size} bytes: {} frames/s without loss", result.rate);
        result.note().inspect(|note| log::warn!("generator: {note}"));
        tester.notes.findings.borrow_mut().results.push(result);
    }
    Ok(())
}

pub(crate) struct Rfc2544Job {
    title: String,
    script: Executor<'static>,
    notes: Rc<Notes>,
}

impl Rfc2544Job {
    pub(crate) fn findings(&self) -> Rfc2544 {
        self.notes.findings.borrow().clone()
    }
}

impl Job for Rfc2544Job {
    fn announce(&self) {
        log::info!("{}, measuring as RFC 2544 does", self.title);
    }

    fn tend(&mut self, _: Duration, _: bool) {
        self.script.step();
    }

    fn report(&mut self, status: &mut Status, _: bool) {
        let mut totals = self.notes.totals.get();
        totals.finished = self.notes.findings.borrow().finished;
        status.generator = Some(totals);
    }
}
