//! The flight recorder: a tap on each core that forwards, and a drive on the boot core.

use super::builder::Builder;
use super::job::{Job, Plan, Ports, Role};
use super::member::Member;
use crate::device::{Confined, DmaMemory, State};
use crate::drive::{Drive, RecordDriver, Recording, Unusable};
use crate::host::{Host, TimeOfDay};
use crate::problem::{Problem, check_heap};
use alloc::boxed::Box;
use alloc::format;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::{Clock, DeviceReads, Iova, SendBuffer};
use ringfence_config::{Buffers, FullConfig, NamedPort, RecordSettings};
use ringfence_forward::{Pipeline, RecordTap};
use ringfence_manage::RecorderStatus;
use ringfence_recorder::{Epoch, Recorder, deal_buffers, record_pool_bytes};
use ringfence_recording::{LONGEST_RECORD, Port};
use ringfence_types::few::{SmallMap, small_map};
use ringfence_types::{LONGEST_FRAME, PageSize};

/// A clock that has given no time by now has none to give.
const CLOCK_PATIENCE: Duration = Duration::from_secs(2);
/// A restart waits no longer for the drive, which may ask for a minute to shut down.
const RESTART_PATIENCE: Duration = Duration::from_secs(65);
const MISSED_WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) fn plan(full: &FullConfig, host: &Host) -> Option<Plan> {
    let wanted = Wanted {
        settings: full.record?,
        page_size: PageSize::Size2M.min(full.base.page_size),
        lends: full.base.protection.mode().buffers == Buffers::Copied,
        names: full.base.ports.clone(),
        time_of_day: host.time_of_day.clone(),
    };
    Some(Plan::new(Role::Stage, Ports::Named(Vec::new()), |_, builder| wanted.build(builder)))
}

struct Wanted {
    settings: RecordSettings,
    page_size: PageSize,
    /// In `shadow` the drive keeps no mapping of the records' buffers, and is lent each in turn.
    lends: bool,
    names: Vec<NamedPort>,
    time_of_day: Option<TimeOfDay>,
}

impl Wanted {
    /// A drive that cannot be had costs the recording, and not the box.
    fn build(self, builder: &mut Builder<'_>) -> Result<RecordJob, Problem> {
        let (cores, ports) = (builder.lanes.copying_cores(), self.table_of(builder.forwarding));
        let of_taps = cores.iter().map(|_| LONGEST_FRAME + ports.len());
        check_heap(of_taps.chain([LONGEST_RECORD]), "the recorder", "lower cores")?;
        let scratch = alloc::vec![0; LONGEST_RECORD];
        let (drive, pool) = match self.open(builder, cores.len()) {
            Ok(Opened { drive, memory, spare, pool }) => (Ok((drive, memory, spare)), Some(pool)),
            Err(unusable) => (Err(unusable), None),
        };
        let (fillers, collectors) = deal_buffers(pool, cores.len(), &ports);
        let recorder = Recorder::new(collectors);
        let (shared, drive) = match drive {
            Ok((drive, memory, spare)) => {
                let recorder =
                    recorder.with_drive(spare, drive.reader.clone(), memory.domain.mapper());
                let (device, shared) = (drive.device.clone(), Recording::new(recorder));
                let driver = RecordDriver { drive, shared: shared.clone(), scratch };
                builder.drives.supervise(device.clone(), driver);
                (shared, Ok(device))
            }
            Err(unusable) => (Recording::new(recorder), Err(unusable)),
        };
        let (Self { settings, time_of_day, .. }, clock) = (self, builder.clock.clone());
        let tap = |it| RecordTap::new(it, settings.frames, settings.snap_length, clock.clone());
        Ok(RecordJob {
            settings,
            taps: small_map(cores.into_iter().zip(fillers.into_iter().map(tap))),
            shared,
            drive,
            time_of_day,
            epoch: Epoch::default(),
            clock_due: Some(clock.now() + CLOCK_PATIENCE),
            warned: (Duration::ZERO, 0),
            clock,
        })
    }

    fn table_of(&self, forwarding: &[Member]) -> Vec<u8> {
        let name = |member: &Member| member.port.as_ref()?.name(&self.names);
        let names: Vec<_> = forwarding.iter().map(|it| name(it).unwrap_or_default()).collect();
        let ports =
            forwarding.iter().zip(&names).map(|(it, name)| Port { address: it.address, name });
        Port::table(&ports.collect::<Vec<_>>())
    }

    fn open(&self, builder: &Builder<'_>, cores: usize) -> Result<Opened, Unusable> {
        let (drive, memory, spare) =
            builder.drives.open(self.settings.disk, [self.page_size; 2], Recorder::SEND_BYTES)?;
        let pool =
            memory.pool::<DeviceReads>(record_pool_bytes(cores), memory.domain.page_size())?;
        let address = (!self.lends).then(|| pool.grant(&memory.domain));
        let pool = (pool.into(), address.transpose().map_err(Problem::from)?);
        Ok(Opened { drive, memory, spare, pool })
    }
}

struct Opened {
    drive: Drive,
    memory: DmaMemory,
    /// For checkpoints and shadow buffers, and for records.
    spare: (SendBuffer, Iova),
    pool: (SendBuffer, Option<Iova>),
}

pub(crate) struct RecordJob {
    settings: RecordSettings,
    /// Each core's, until its pipeline takes it.
    taps: SmallMap<usize, Box<RecordTap>>,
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
                State::Running => match recorder.failure() {
                    Some(failure) => ("failing", Some(format!("{failure}"))),
                    None => ("recording", None),
                },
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
