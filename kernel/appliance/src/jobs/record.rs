//! The flight recorder: a tap on each core that forwards, and a drive on the boot core.

use super::builder::Builder;
use super::job::{Job, Plan, Ports, Role};
use super::member::Member;
use crate::device::{Confined, State};
use crate::drive::{RecordDriver, Recording, Unusable};
use crate::host::{Host, TimeOfDay};
use crate::problem::Problem;
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::{Clock, DeviceReads};
use ringfence_config::{Buffers, Config, FullConfig, NamedPort, RecordSettings};
use ringfence_forward::{Pipeline, RecordTap};
use ringfence_manage::RecorderStatus;
use ringfence_recorder::{Epoch, Recorder, deal_buffers, record_pool_bytes};
use ringfence_recording::{Filler, Port};
use ringfence_types::PageSize;

/// A clock that has given no time by now has none to give.
const CLOCK_PATIENCE: Duration = Duration::from_secs(2);
/// A restart waits no longer for the drive, which may ask for a minute to shut down.
const RESTART_PATIENCE: Duration = Duration::from_secs(65);
const MISSED_WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) fn plan(full: &FullConfig, host: &Host) -> Option<Plan> {
    let (settings, Config { protection, page_size, ports, .. }) = (full.record?, &full.base);
    // In `shadow` no device keeps a mapping of a buffer that is not its own.
    let memory = (PageSize::Size2M.min(*page_size), protection.mode().buffers == Buffers::Copied);
    let (names, time_of_day) = (ports.clone(), host.time_of_day.clone());
    Some(Plan::new(Role::Stage, Ports::Named(Vec::new()), move |_, builder| {
        let (cores, ports) = (builder.lanes.copying_cores(), table_of(builder.forwarding, &names));
        let (fillers, shared, drive) = match open(builder, settings, memory, (cores.len(), &ports))
        {
            Ok((fillers, shared, device)) => (fillers, shared, Ok(device)),
            Err(unusable) => {
                let (fillers, collectors) = deal_buffers(None, cores.len(), &ports);
                (fillers, Recording::new(Recorder::new(collectors)), Err(unusable))
            }
        };
        let (RecordSettings { frames, snap_length, .. }, clock) = (settings, builder.clock.clone());
        let tap = |filler| RecordTap::new(filler, frames, snap_length, clock.clone());
        let taps = cores.into_iter().zip(fillers.into_iter().map(tap)).collect();
        let (epoch, warned) = (Epoch::default(), (Duration::ZERO, 0));
        let clock_due = Some(clock.now() + CLOCK_PATIENCE);
        Ok(RecordJob {
            settings,
            taps,
            shared,
            drive,
            clock,
            time_of_day,
            epoch,
            clock_due,
            warned,
        })
    }))
}

fn table_of(forwarding: &[Member], names: &[NamedPort]) -> Vec<u8> {
    let name = |member: &Member| member.port.as_ref()?.name(names);
    let names: Vec<_> = forwarding.iter().map(|it| name(it).unwrap_or_default()).collect();
    let ports = forwarding.iter().zip(&names).map(|(it, name)| Port { address: it.address, name });
    Port::table(&ports.collect::<Vec<_>>())
}

fn open(
    builder: &mut Builder<'_>,
    settings: RecordSettings,
    (page_size, lends): (PageSize, bool),
    (cores, ports): (usize, &[u8]),
) -> Result<(Vec<Filler>, Rc<Recording>, Rc<Confined>), Unusable> {
    let (drive, memory, spare) =
        builder.drives.open(settings.disk, [page_size; 2], Recorder::SEND_BYTES)?;
    let pool = memory.pool::<DeviceReads>(record_pool_bytes(cores), memory.domain.page_size())?;
    let address =
        (!lends).then(|| pool.grant(&memory.domain)).transpose().map_err(Problem::from)?;
    let (fillers, collectors) = deal_buffers(Some((pool.into(), address)), cores, ports);
    let recorder =
        Recorder::new(collectors).with_drive(spare, drive.reader.clone(), memory.domain.mapper());
    let (shared, device) = (Recording::new(recorder), drive.device.clone());
    builder.drives.supervise(device.clone(), RecordDriver { drive, shared: shared.clone() });
    Ok((fillers, shared, device))
}

pub(crate) struct RecordJob {
    settings: RecordSettings,
    /// Each core's, until its pipeline takes it.
    taps: BTreeMap<usize, Box<RecordTap>>,
    shared: Rc<Recording>,
    drive: Result<Rc<Confined>, Unusable>,
    clock: Clock,
    time_of_day: Option<TimeOfDay>,
    epoch: Epoch,
    /// When to complain if there is still no time of day.
    clock_due: Option<Duration>,
    /// When the log may next speak of missed frames, and how many it has spoken of.
    warned: (Duration, u64),
}

impl RecordJob {
    pub(crate) fn status(&self) -> RecorderStatus {
        let (recorder, refusal) =
            (self.shared.recorder.borrow(), self.shared.refusal.borrow().clone());
        let (state, problem) = match &self.drive {
            Err(Unusable::Absent(why)) => ("absent", Some(why.clone())),
            Err(Unusable::Refused(why)) => ("refused", Some(why.clone())),
            Ok(_) if refusal.is_some() => ("refused", refusal),
            Ok(device) => match device.state() {
                State::Running => ("recording", None),
                State::Starting => ("starting", device.failure()),
                State::Resetting => ("resetting", device.failure()),
                State::Quarantined => ("quarantined", device.failure()),
            },
        };
        let (counts, log, device) = (recorder.counts(), recorder.committed(), self.drive.as_ref());
        RecorderStatus {
            disk: self.settings.disk,
            model: self.shared.name.borrow().clone(),
            state,
            problem,
            recorded: counts.recorded,
            missed: counts.missed,
            bytes_written: counts.bytes,
            capacity: log.map_or(0, |it| it.label.ring),
            used: log.map_or(0, |it| it.head - it.oldest),
            resets: device.map_or(0, |it| it.resets()),
            dma_faults: device.map_or(0, |it| it.faults()),
        }
    }

    /// As [`Subject::read_recording`](ringfence_manage::Subject::read_recording).
    pub(crate) fn read(&self, offset: u64, len: usize) -> Result<Option<Vec<u8>>, String> {
        if !self.shared.is_recording.get() {
            let RecorderStatus { state, problem, .. } = self.status();
            let problem = problem.unwrap_or_else(|| "try again".into());
            return Err(format!("the recorder's drive is {state}: {problem}"));
        }
        self.shared.recorder.borrow_mut().read(offset, len, self.clock.now())
    }

    /// Has the drive save all that it holds, and says whether the machine may restart.
    pub(crate) fn prepare_restart(&self) -> bool {
        let (now, restart_at) = (self.clock.now(), &self.shared.restart_at);
        let asked_at = restart_at.get().unwrap_or(now);
        restart_at.set(Some(asked_at));
        let is_running = self.drive.as_ref().is_ok_and(|it| it.state() == State::Running);
        !is_running || self.shared.is_shut_down.get() || now > asked_at + RESTART_PATIENCE
    }

    fn keep_time(&mut self, now: Duration) {
        if let Some(read) = self.time_of_day.as_ref().filter(|_| self.epoch.is_due(now)) {
            self.epoch.observe(read(), now..=self.clock.now());
            self.shared.recorder.borrow_mut().set_epoch(self.epoch.get());
        }
        if self.clock_due.take_if(|due| now >= *due).is_some() && self.epoch.get() == 0 {
            log::warn!(
                "record: the machine has no time of day, so frames are dated from 1970; set its clock in the firmware's set-up"
            );
        }
    }

    fn warn_of_missed_frames(&mut self, now: Duration) {
        let missed = self.shared.recorder.borrow().counts().missed;
        if now >= self.warned.0 && missed > self.warned.1 && self.shared.is_recording.get() {
            log::warn!(
                "record: {} more frames were missed; if the drive cannot keep up, set snap_length or record fewer",
                missed - self.warned.1
            );
            self.warned = (now + MISSED_WARNING_INTERVAL, missed);
        }
    }
}

impl Job for RecordJob {
    fn extend(&mut self, core: usize, pipeline: Pipeline) -> Pipeline {
        self.taps.remove(&core).into_iter().fold(pipeline, Pipeline::with_recorder)
    }

    fn announce(&self) {
        let RecordSettings { disk, frames, .. } = self.settings;
        match &self.drive {
            Ok(_) => log::info!("record: frames: {frames}, to drive {disk}"),
            Err(Unusable::Absent(why) | Unusable::Refused(why)) => {
                log::error!("not recording: {why}")
            }
        }
    }

    fn tend(&mut self, now: Duration, _: bool) {
        self.keep_time(now);
        self.warn_of_missed_frames(now);
        if !self.shared.is_recording.get() {
            self.shared.recorder.borrow_mut().idle(now);
        }
    }
}
