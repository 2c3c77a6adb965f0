//! The drive's state, and what a test can do to it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::command::Job;
use crate::medium::Store;
use crate::pci::ConfigSpace;
use crate::queue::{CompletionQueue, SubmissionQueue};
use crate::rules::Referee;
use crate::{Absence, Dma, DriveConfig, Failure, Medium, Mischief, Transfer, Violation};

/// Where firmware had its queues.
const STALE_MEMORY: u64 = 0x7ffd_0000;

/// What a drive has done since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Commands fetched, of any kind.
    pub commands: u64,
    /// Completions posted for them.
    pub completions: u64,
    /// Those of them that had an error status.
    pub errors: u64,
    /// Reads whose data it has moved.
    pub reads: u64,
    /// Writes whose data it has taken.
    pub writes: u64,
    /// The bytes of those.
    pub bytes_written: u64,
    /// Flushes that succeeded.
    pub flushes: u64,
    /// Times that EN was cleared.
    pub resets: u64,
    /// Function level resets.
    pub function_resets: u64,
    /// Shutdowns that finished.
    pub shutdowns: u64,
    /// Requests for a command's data that were blocked.
    pub blocked: u64,
}

/// The registers that clearing EN leaves alone.
#[derive(Default)]
pub(crate) struct Registers {
    pub cc: u32,
    pub aqa: u32,
    /// The halves of ASQ, and then of ACQ.
    pub bases: [u32; 4],
    pub ready: bool,
    /// When the driver last changed EN.
    pub switched_at: Option<Duration>,
}

/// All that clearing EN forgets.
#[derive(Default)]
pub(crate) struct Session {
    pub submission: BTreeMap<u16, SubmissionQueue>,
    pub completion: BTreeMap<u16, CompletionQueue>,
    pub jobs: Vec<Job>,
    pub interrupt_mask: u32,
    pub queues_granted: bool,
    pub cache_off: bool,
    pub fatal: bool,
    pub shutdown_at: Option<Duration>,
    pub is_shut_down: bool,
    /// When the transfers so far will have had their share of the drive's rate.
    pub busy_until: Duration,
}

/// One NVMe controller and its medium.
pub struct Drive {
    pub(crate) config: DriveConfig,
    pub(crate) pci: ConfigSpace,
    pub(crate) registers: Registers,
    pub(crate) session: Session,
    pub(crate) store: Store,
    pub(crate) referee: Referee,
    pub(crate) rng: Rng,
    pub(crate) absence: Option<Absence>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) mischief: Vec<Mischief>,
    pub(crate) counts: Counts,
    /// Each with the number of its job.
    pub(crate) transfers: VecDeque<(u64, Transfer)>,
    pub(crate) written: Vec<(u32, Range<u64>)>,
}

impl Drive {
    /// A blank drive, with no address in its BAR.
    pub fn new(config: DriveConfig) -> Self {
        Self::with_medium(config, Medium::default())
    }

    /// The same with this on it.
    pub fn with_medium(config: DriveConfig, medium: Medium) -> Self {
        let mut drive = Self {
            pci: ConfigSpace::new(&config),
            registers: Registers::default(),
            session: Session::default(),
            store: Store { medium, cache: Vec::new() },
            referee: Referee::default(),
            rng: Rng::with_seed(config.seed),
            absence: None,
            failures: Vec::new(),
            mischief: Vec::new(),
            counts: Counts::default(),
            transfers: VecDeque::new(),
            written: Vec::new(),
            config,
        };
        drive.reboot();
        drive
    }

    /// Resets it as a restart of the machine does, after which time may start from zero again.
    /// Power stays on, so the cache is kept.
    pub fn reboot(&mut self) {
        self.reset_function();
        if self.config.left_enabled {
            let [submission, completion] = [STALE_MEMORY, STALE_MEMORY + 0x1_0000];
            self.registers = Registers {
                cc: 0x0046_0001 | u32::from(self.config.mpsmin) << 7,
                aqa: 0x003f_003f,
                bases: [submission as u32, 0, completion as u32, 0],
                ready: true,
                switched_at: None,
            };
            for id in 0..2 {
                let offset = u64::from(id) << 17;
                let session = &mut self.session;
                session.submission.insert(id, SubmissionQueue::new(submission - offset, 64, id));
                session.completion.insert(id, CompletionQueue::new(completion - offset, 64));
            }
        }
    }

    fn reset_function(&mut self) {
        self.pci = ConfigSpace::new(&self.config);
        (self.registers, self.session) = Default::default();
    }

    /// Reads configuration space.
    pub fn config_read(&self, offset: usize, into: &mut [u8]) {
        if self.absence.is_some() { into.fill(0xff) } else { self.pci.read(offset, into) }
    }

    /// Writes configuration space.
    pub fn config_write(&mut self, offset: usize, from: &[u8]) {
        if self.absence.is_none() && self.pci.write(offset, from) {
            self.counts.function_resets += 1;
            self.reset_function();
        }
    }

    /// What it was made with.
    pub fn config(&self) -> &DriveConfig {
        &self.config
    }

    /// The first hundred things that the driver did wrong.
    pub fn violations(&self) -> Vec<Violation> {
        self.referee.violations.clone()
    }

    /// The same, and forgets them.
    pub fn take_violations(&mut self) -> Vec<Violation> {
        std::mem::take(&mut self.referee.violations)
    }

    /// What it has done.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// How many commands it has fetched and not finished.
    pub fn in_flight(&self) -> usize {
        self.session.jobs.len()
    }

    /// Whether a shutdown has finished, with no reset since.
    pub fn is_shut_down(&self) -> bool {
        self.session.is_shut_down
    }

    /// The latest 4,096 transfers, oldest first, including those in flight.
    pub fn transfers(&self) -> Vec<Transfer> {
        self.transfers.iter().map(|(_, transfer)| transfer.clone()).collect()
    }

    /// The bytes of a namespace that Writes have covered, sorted and joined.
    pub fn written(&self, nsid: u32) -> Vec<Range<u64>> {
        let own = self.written.iter().filter(|(id, _)| *id == nsid);
        let mut ranges: Vec<_> = own.map(|(_, range)| range.clone()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, run| {
            let joins = next.start <= run.end;
            run.end = if joins { run.end.max(next.end) } else { run.end };
            joins
        });
        ranges
    }

    /// Puts `bytes` on the medium, at a byte offset.
    pub fn load(&mut self, nsid: u32, offset: u64, bytes: &[u8]) {
        self.store.load(nsid, offset, bytes);
    }

    /// The bytes that are durable.
    pub fn medium(&self, nsid: u32, offset: u64, len: usize) -> Vec<u8> {
        self.store.medium.read(nsid, offset, len)
    }

    /// The bytes that a Read would give.
    pub fn contents(&self, nsid: u32, offset: u64, len: usize) -> Vec<u8> {
        self.store.contents(nsid, offset, len)
    }

    /// What a power cut at this moment could leave: all that is durable, and a seeded choice of the
    /// blocks in the cache, which has those of writes in flight too. The drive runs on.
    pub fn medium_after_power_cut(&self, seed: u64) -> Medium {
        self.store.after_power_cut(seed)
    }

    /// Leaves that on the medium, and brings power back. The BAR is forgotten.
    pub fn cut_power(&mut self, seed: u64) {
        self.swap_medium(self.medium_after_power_cut(seed));
        self.reset_function();
    }

    /// Puts in another medium, and returns what was durable on the old one. The cache is lost.
    pub fn swap_medium(&mut self, medium: Medium) -> Medium {
        std::mem::replace(&mut self.store, Store { medium, cache: Vec::new() }).medium
    }

    /// What is durable. The cache is lost.
    pub fn into_medium(self) -> Medium {
        self.store.medium
    }

    /// Pulls the drive out, which cuts its power.
    pub fn remove(&mut self, absence: Absence) {
        let seed = self.rng.u64(..);
        self.cut_power(seed);
        self.absence = Some(absence);
    }

    /// Puts it back, with no address in its BAR.
    pub fn insert(&mut self) {
        self.absence = None;
    }

    /// Starts a failure.
    pub fn inject(&mut self, failure: Failure) {
        self.session.fatal |= failure == Failure::Fatal;
        self.failures.push(failure);
    }

    /// Ends a failure.
    pub fn mend(&mut self, failure: Failure) {
        self.session.fatal |= self.suffers(Failure::Fatal);
        self.failures.retain(|other| *other != failure);
    }

    /// Starts some mischief. From now on, rules that a driver breaks by believing it are waived.
    pub fn misbehave(&mut self, mischief: Mischief) {
        self.referee.false_completions |= mischief.falsifies_completions();
        self.referee.false_limits |= !mischief.falsifies_completions();
        self.mischief.push(mischief);
    }

    /// Ends all mischief.
    pub fn behave(&mut self) {
        self.mischief.clear();
    }

    /// Reads any address now, whatever its bus master bit says. `None` if that was blocked.
    pub fn try_read(&self, dma: &mut dyn Dma, address: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        (self.absence.is_none() && dma.read(address, &mut bytes)).then_some(bytes)
    }

    /// Writes likewise, and says whether that passed.
    pub fn try_write(&self, dma: &mut dyn Dma, address: u64, bytes: &[u8]) -> bool {
        self.absence.is_none() && dma.write(address, bytes)
    }

    pub(crate) fn suffers(&self, failure: Failure) -> bool {
        self.failures.contains(&failure)
    }

    pub(crate) fn does(&self, mischief: Mischief) -> bool {
        self.mischief.contains(&mischief)
    }

    pub(crate) fn is_fatal(&self) -> bool {
        self.session.fatal || self.suffers(Failure::Fatal)
    }

    /// The bytes of a page, as CC.MPS has it.
    pub(crate) fn page(&self) -> u64 {
        4096 << (self.registers.cc >> 7 & 0xf)
    }

    /// A seeded time of at most `limit`.
    pub(crate) fn up_to(&mut self, limit: Duration) -> Duration {
        Duration::from_nanos(self.rng.u64(..=limit.as_nanos() as u64))
    }
}
