//! Resets, starts and stops a drive, and asks it what it has.

use super::command::{Command, IO_QUEUE, Subject};
use super::error::NvmeError;
use super::identify::{Answer, Identity, Namespace};
use super::io::Io;
use super::queue::{MOST_ENTRIES, Queue};
use super::registers::*;
use super::{PAGE, quirks};
use crate::pci::{Endpoint, PciError};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::{DeviceWrites, DmaPermit, Iova, Mmio, Pool, Register, SendBuffer};

/// The memory that a drive reads its commands from, and writes its answers to.
pub const COMMAND_BYTES: usize = PAGE + Io::COMMAND_BYTES;
/// See [`COMMAND_BYTES`].
pub const ANSWER_BYTES: usize = 3 * PAGE;

/// As many as Linux has (`NVME_AQ_DEPTH`), so that every drive has met the number.
const ADMIN_ENTRIES: usize = 32;
const MOST_NAMESPACES: usize = 128;
const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A drive that is to be cut off gets this long to end its transfers.
const STOP_TIME: Duration = Duration::from_secs(1);

/// A drive's controller.
pub struct Controller {
    endpoint: Endpoint,
    /// There from the first reset that found the drive.
    registers: Option<Mmio>,
    admin: Queue,
    answer: (Pool<DeviceWrites>, Iova),
    identity: Option<Identity>,
}

impl Controller {
    /// Touches nothing. The memory is whole pages, each with the address at which the drive sees it.
    pub fn new(
        endpoint: Endpoint,
        (mut commands, commands_at): (SendBuffer, Iova),
        (answers, answers_at): (Pool<DeviceWrites>, Iova),
    ) -> (Self, Io) {
        let page = |index| (answers.part(index * PAGE, PAGE), answers_at.offset(index * PAGE));
        let admin = Queue::new((commands.split_front(PAGE), commands_at), page(0));
        let io = Io::new((commands, commands_at.offset(PAGE)), page(1));
        (Self { endpoint, registers: None, admin, answer: page(2), identity: None }, io)
    }

    /// What it said of itself when it last started.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    fn registers(&self) -> &Mmio {
        self.registers.as_ref().expect("a reset comes first")
    }

    /// All ones means that nothing answered. In QEMU a removed drive reads as zeros.
    fn read(&self, register: usize) -> Result<u32, NvmeError> {
        let value = self.registers().read32(register);
        let is_gone = value == u32::MAX || value == 0 && !self.endpoint.is_present();
        if is_gone { Err(NvmeError::Gone) } else { Ok(value) }
    }

    /// Some platforms cannot read a register of 64 bits in one access.
    fn capabilities(&self) -> Capabilities {
        let half = |at| u64::from(self.registers().read32(CAP + at));
        Capabilities(half(0) | half(4) << 32)
    }

    fn timeout(&self) -> Duration {
        self.capabilities().timeout(|| self.registers().read32(CRTO))
    }

    async fn wait_for(
        &self,
        (what, timeout): (&'static str, Duration),
        is_done: impl Fn(u32) -> bool,
    ) -> Result<(), NvmeError> {
        let mut status = Ok(0);
        let waited = self.endpoint.clock().until(timeout, POLL_INTERVAL, || {
            status = self.read(CSTS);
            status.as_ref().map_or(true, |&status| is_done(status))
        });
        waited.await.or(Err(NvmeError::Stuck(what, timeout.as_millis())))?;
        status.map(drop)
    }

    /// Firmware may have left it enabled, or on its way there, which must not be cut short.
    async fn disable(&self, timeout: Duration) -> Result<(), NvmeError> {
        let settings = self.read(CC)?;
        if settings & CC_ENABLE != 0 {
            let has_settled = |status| status & (CSTS_READY | CSTS_FATAL) != 0;
            self.wait_for(("become ready", timeout), has_settled).await?;
            self.registers().write32(CC, settings & !(CC_ENABLE | CC_SHUTDOWN));
        }
        self.endpoint.clock().sleep(quirks::pause_after_disabling(self.endpoint.ids())).await;
        self.wait_for(("stop", timeout), |status| status & CSTS_READY == 0).await
    }

    /// Leaves the drive disabled. It needs no DMA.
    pub async fn reset(&mut self) -> Result<(), NvmeError> {
        if quirks::is_peculiar(self.endpoint.ids()) {
            return Err(NvmeError::Unsupported("has one of Apple's own controllers"));
        }
        self.endpoint.wake().await?;
        self.registers = Some(self.endpoint.map_bar(0, DOORBELLS + PAGE)?);
        self.read(CAP)?;
        let outcome = self.disable(self.timeout()).await;
        let is_stuck = match outcome {
            Ok(()) => self.read(CSTS)? & CSTS_FATAL != 0,
            Err(ref error) => matches!(error, NvmeError::Stuck(..)),
        };
        if is_stuck && self.endpoint.reset_function().await? {
            return self.disable(self.timeout()).await;
        }
        outcome
    }

    /// Asks the drive to end its transfers, whatever state it is in.
    pub async fn stop(&mut self) {
        if self.registers.is_some() {
            // The reset that follows tries again, and reports.
            let _ = self.disable(STOP_TIME).await;
        }
    }

    /// Starts a drive that was just reset, and opens `io` on it.
    pub async fn start(&mut self, permit: &DmaPermit, io: &mut Io) -> Result<(), NvmeError> {
        let (registers, capabilities) = (self.registers().clone(), self.capabilities());
        let entries = quirks::queue_entries(self.endpoint.ids(), capabilities.queue_entries());
        let entries = entries.min(MOST_ENTRIES);
        let stride = capabilities.doorbell_stride();
        for (holds, fault) in [
            (capabilities.has_nvm_commands(), "does not offer plain reads and writes"),
            (capabilities.has_small_pages(), "does not take pages of 4 KiB"),
            (entries > 1, "says that its queues hold no command"),
            (DOORBELLS + 4 * stride <= registers.size(), "has doorbells beyond its registers"),
        ] {
            holds.then_some(()).ok_or(NvmeError::Unsupported(fault))?;
        }
        let doorbells = |queue: u32| -> [Register; 2] {
            [0, 1].map(|half| registers.register(DOORBELLS + (2 * queue as usize + half) * stride))
        };

        self.admin.open(doorbells(0), ADMIN_ENTRIES);
        self.endpoint.enable_bus_master(permit).map_err(PciError::from)?;
        registers.write32(AQA, (ADMIN_ENTRIES as u32 - 1) * 0x1_0001);
        for (register, address) in [ASQ, ACQ].into_iter().zip(self.admin.addresses) {
            registers.write32(register, address.get() as u32);
            registers.write32(register + 4, (address.get() >> 32) as u32);
        }
        // The timeout may change with the settings, so they are written first (Linux `nvme_enable_ctrl`).
        registers.write32(CC, CC_SETTINGS);
        let timeout = self.timeout();
        registers.write32(CC, CC_SETTINGS | CC_ENABLE);
        self.wait_for(("become ready", timeout), |it| it & (CSTS_READY | CSTS_FATAL) != 0).await?;
        self.check()?;
        registers.write32(INTMS, u32::MAX);

        let identity = Identity::read(&*self.identify(Subject::Controller, 0).await?);
        io.open((doorbells(IO_QUEUE), entries), identity.largest_transfer, identity.has_cache);
        self.identity = Some(identity);
        let [submissions, completions] = io.queue.addresses;
        for command in [
            Command::ask_for_queues(),
            Command::create_completion_queue(completions, entries),
            Command::create_submission_queue(submissions, entries),
        ] {
            self.run("create its queues", command).await?;
        }
        Ok(())
    }

    /// Fails if the running drive has gone, or given up.
    pub fn check(&self) -> Result<(), NvmeError> {
        let is_well = self.read(CSTS)? & (CSTS_READY | CSTS_FATAL) == CSTS_READY;
        is_well.then_some(()).ok_or(NvmeError::Fatal)
    }

    /// The first namespaces in use, each or why it cannot be used.
    pub async fn namespaces(&mut self) -> Result<Vec<Result<Namespace, &'static str>>, NvmeError> {
        let mut ids = Vec::new();
        if self.read(VS)? >= VS_1_1 {
            match self.identify(Subject::ActiveNamespaces, 0).await {
                Ok(list) => ids.extend(list.as_chunks().0.iter().map(|id| u32::from_le_bytes(*id))),
                // Some say that they are new enough, and are not (Linux `nvme_id_cns_ok`).
                Err(NvmeError::Failed(..)) => {}
                Err(error) => return Err(error),
            }
        }
        let highest = self.identity.as_ref().map_or(0, |identity| identity.highest_namespace);
        ids.retain(|id| (1..=highest.min(u32::MAX - 1)).contains(id));
        if ids.is_empty() {
            ids.extend((1..=highest).take(MOST_NAMESPACES));
        }
        let mut found = Vec::new();
        for id in ids.into_iter().take(MOST_NAMESPACES) {
            match self.identify(Subject::Namespace, id).await {
                Ok(answer) => found.extend(Namespace::read(id, &answer)),
                Err(NvmeError::Failed(_, status)) if !status.may_pass() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }

    /// Has the running drive save all that it holds, before the machine restarts.
    pub async fn shut_down(&mut self) -> Result<(), NvmeError> {
        let time = self.identity.as_ref().map_or(STOP_TIME, |identity| identity.shutdown_time);
        for command in Command::delete_queues() {
            self.run("delete its queues", command).await?;
        }
        self.registers().write32(CC, CC_SETTINGS | CC_ENABLE | CC_SHUTDOWN_NORMAL);
        let is_complete = |status| status & CSTS_SHUTDOWN == CSTS_SHUTDOWN_COMPLETE;
        self.wait_for(("shut down", time), is_complete).await
    }

    async fn identify(&mut self, subject: Subject, id: u32) -> Result<Box<Answer>, NvmeError> {
        self.answer.0.view().clear(0..PAGE);
        self.run("identify itself", Command::identify(subject, id, self.answer.1)).await?;
        let mut answer = Box::new([0; PAGE]);
        self.answer.0.view().read_bytes(0, &mut *answer);
        Ok(answer)
    }

    async fn run(&mut self, what: &'static str, command: Command) -> Result<(), NvmeError> {
        let clock = self.endpoint.clock().clone();
        self.admin.push(&command, 0, clock.now());
        self.admin.publish();
        loop {
            let mut outcome = None;
            self.admin.reap(clock.now(), |_, it| outcome = Some(it))?;
            if let Some(outcome) = outcome {
                return outcome.map_err(|status| NvmeError::Failed(what, status));
            }
            self.check()?;
            clock.sleep(POLL_INTERVAL).await;
        }
    }
}
