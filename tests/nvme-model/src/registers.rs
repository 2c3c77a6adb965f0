//! The registers and doorbells in BAR0, which are read and written in dwords.

use std::time::Duration;

use crate::drive::Session;
use crate::queue::{CompletionQueue, SubmissionQueue};
use crate::{Absence, Drive, Failure, Mischief, Rule, SLOW_TO_DISABLE};

const CAP: u64 = 0x00;
const CAP_HIGH: u64 = 0x04;
const VS: u64 = 0x08;
const INTMS: u64 = 0x0c;
const INTMC: u64 = 0x10;
const CC: u64 = 0x14;
const CSTS: u64 = 0x1c;
const AQA: u64 = 0x24;
const ASQ: u64 = 0x28;
const ACQ_HIGH: u64 = 0x34;
const CRTO: u64 = 0x68;
const DOORBELLS: u64 = 0x1000;

const EN: u32 = 1;
const SHN: u32 = 0b11 << 14;
const CC_RESERVED: u32 = 0xff00_000e;
/// Entries of 64 and 16 bytes, with the NVM command set and round-robin arbitration.
const CC_EXPECTED: u32 = 0x0046_0000;
const MPS: u32 = 0xf << 7;
/// How many larger sizes of page it takes than its smallest.
const LARGER_PAGES: u8 = 4;

const QUIRK_DELAY: Duration = Duration::from_millis(2300);
/// From a doorbell to the fetch of its commands.
const FETCH_TIME: Duration = Duration::from_nanos(500);

impl Drive {
    /// Reads the dword at a bus address. It is all ones unless the BAR claims it.
    pub fn read(&mut self, address: u64, now: Duration) -> u32 {
        let Some(offset) = self.decode(address, now) else {
            return if self.absence == Some(Absence::Zeros) { 0 } else { !0 };
        };
        match offset {
            CAP => self.capabilities() as u32,
            CAP_HIGH => (self.capabilities() >> 32) as u32,
            VS => self.version(),
            INTMS | INTMC => self.session.interrupt_mask,
            CC => self.registers.cc,
            CSTS => self.status(now),
            AQA => self.registers.aqa,
            ASQ..=ACQ_HIGH => self.registers.bases[(offset - ASQ) as usize / 4],
            CRTO => self.config.crto.unwrap_or(0).into(),
            // Each vector of the MSI-X table reads as masked.
            _ if offset >= self.config.bar_size() / 2 => (offset % 16 == 12).into(),
            _ => {
                self.referee.flag(Rule::UnknownRegister, format!("read of {offset:#x}"));
                0
            }
        }
    }

    /// Writes the dword at a bus address.
    pub fn write(&mut self, address: u64, value: u32, now: Duration) {
        let Some(offset) = self.decode(address, now) else { return };
        match offset {
            INTMS | INTMC if self.pci.uses_msix() => {
                self.referee.flag(Rule::Interrupts, "INTMS or INTMC written while MSI-X is on");
            }
            INTMS => self.session.interrupt_mask |= value,
            INTMC => self.session.interrupt_mask &= !value,
            CC => self.configure(value, now),
            AQA..=ACQ_HIGH if self.is_enabled() || self.registers.ready => {
                self.referee.flag(Rule::LiveRegister, format!("{offset:#x} written while enabled"));
            }
            AQA => self.registers.aqa = value,
            ASQ..=ACQ_HIGH => self.registers.bases[(offset - ASQ) as usize / 4] = value,
            _ if offset >= self.config.bar_size() / 2 => {}
            DOORBELLS.. => self.ring(offset - DOORBELLS, value, now),
            _ => self.referee.flag(Rule::UnknownRegister, format!("write to {offset:#x}")),
        }
    }

    fn decode(&mut self, address: u64, now: Duration) -> Option<u64> {
        let offset = self.pci.offset_of(address).filter(|&it| it < self.config.bar_size())?;
        if !offset.is_multiple_of(4) {
            self.referee.flag(Rule::UnknownRegister, format!("unaligned access to {offset:#x}"));
            return None;
        }
        self.settle(now);
        Some(offset)
    }

    pub(crate) fn version(&self) -> u32 {
        u32::from(self.config.version.0) << 16 | u32::from(self.config.version.1) << 8
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.registers.cc & EN != 0
    }

    fn capabilities(&self) -> u64 {
        let config = &self.config;
        let (mut mqes, mut dstrd) = (config.mqes, config.dstrd);
        for lie in &self.mischief {
            match *lie {
                Mischief::Mqes(value) => mqes = value,
                Mischief::Stride(value) => dstrd = value & 0xf,
                _ => {}
            }
        }
        let fields = [
            (1, 16), // Queues must be contiguous.
            (config.timeout, 24),
            (dstrd, 32),
            (1, 37), // The NVM command set.
            (config.mpsmin, 48),
            ((config.mpsmin + LARGER_PAGES).min(15), 52),
            (config.crto.is_some().into(), 59),
        ];
        fields.iter().fold(mqes.into(), |cap, &(value, shift)| cap | u64::from(value) << shift)
    }

    fn status(&mut self, now: Duration) -> u32 {
        let is_early = self.registers.switched_at.is_some_and(|at| now < at + QUIRK_DELAY);
        if is_early && !self.is_enabled() && SLOW_TO_DISABLE.contains(&self.config.ids) {
            self.referee.flag(Rule::EarlyStatusRead, "CSTS read within 2.3 s of clearing EN");
        }
        let Session { is_shut_down, shutdown_at, .. } = self.session;
        let shutdown = if is_shut_down { 2 } else { u32::from(shutdown_at.is_some()) };
        u32::from(self.registers.ready) | u32::from(self.is_fatal()) << 1 | shutdown << 2
    }

    /// Lets RDY and SHST catch up with the time.
    pub(crate) fn settle(&mut self, now: Duration) {
        let is_stuck = match self.is_enabled() {
            true => self.suffers(Failure::NeverReady) || self.is_fatal(),
            false => self.suffers(Failure::NeverDisabled),
        };
        let is_due =
            self.registers.switched_at.is_some_and(|at| now >= at + self.config.ready_time);
        if is_due && !is_stuck {
            self.registers.ready = self.is_enabled();
        }
        let is_stuck =
            self.is_fatal() || self.suffers(Failure::NeverShutsDown) || self.suffers(Failure::Hung);
        if !is_stuck && self.session.shutdown_at.take_if(|at| now >= *at).is_some() {
            self.store.destage(|_| true);
            self.session.jobs.clear();
            self.session.is_shut_down = true;
            self.counts.shutdowns += 1;
        }
    }

    fn configure(&mut self, value: u32, now: Duration) {
        if value & CC_RESERVED != 0 || value & SHN == SHN {
            self.referee.flag(Rule::Reserved, format!("CC written as {value:#x}"));
        }
        let old = std::mem::replace(&mut self.registers.cc, value);
        match (old & EN != 0, value & EN != 0) {
            (false, true) => self.enable(now),
            (true, false) => self.disable(now),
            (true, true) if (old ^ value) & !SHN != 0 => {
                let what = format!("CC changed from {old:#x} to {value:#x} while enabled");
                self.referee.flag(Rule::LiveRegister, what);
            }
            _ => {}
        }
        if old & SHN == 0 && value & SHN != 0 {
            self.session.shutdown_at = Some(now + self.config.shutdown_time);
        }
    }

    fn disable(&mut self, now: Duration) {
        let halves = self.config.crto.unwrap_or(0).max(self.config.timeout.into());
        let patience = Duration::from_millis(500) * halves.into();
        let is_starting = self.registers.switched_at.is_some_and(|at| now < at + patience);
        if !self.registers.ready && is_starting && !self.is_fatal() {
            self.referee.flag(Rule::EnableSequence, "EN cleared before RDY rose or CAP.TO passed");
        }
        self.session = Session::default();
        self.registers.switched_at = Some(now);
        self.counts.resets += 1;
    }

    fn enable(&mut self, now: Duration) {
        if self.registers.ready {
            self.referee.flag(Rule::EnableSequence, "EN set before RDY fell");
        }
        self.registers.switched_at = Some(now);
        let (cc, aqa, halves) = (self.registers.cc, self.registers.aqa, self.registers.bases);
        let bases = [0, 2].map(|at| u64::from(halves[at + 1]) << 32 | u64::from(halves[at]));
        let sizes = [aqa & 0xffff, aqa >> 16].map(|size| size + 1);
        bases.iter().for_each(|&base| self.referee.check_width(base));
        let pages = self.config.mpsmin..=self.config.mpsmin + LARGER_PAGES;
        let is_configured = cc & !(MPS | EN | CC_RESERVED) == CC_EXPECTED
            && pages.contains(&(((cc & MPS) >> 7) as u8));
        let has_queues = sizes.iter().all(|size| (2..=4096).contains(size))
            && bases.iter().all(|base| base.is_multiple_of(self.page()));
        if !is_configured {
            self.referee.flag(Rule::Configuration, format!("enabled with CC {cc:#x}"));
        } else if !has_queues {
            let what = format!("admin queues of {sizes:?} entries at {bases:#x?}");
            self.referee.flag(Rule::QueueGeometry, what);
        }
        let interrupt_mask = self.session.interrupt_mask;
        self.session = Session { interrupt_mask, ..Session::default() };
        self.session.fatal = !is_configured || !has_queues;
        self.session.submission.insert(0, SubmissionQueue::new(bases[0], sizes[0], 0));
        self.session.completion.insert(0, CompletionQueue::new(bases[1], sizes[1]));
    }

    fn ring(&mut self, offset: u64, value: u32, now: Duration) {
        // The driver cannot know yet that the drive has failed, or that its stride was a lie.
        if self.is_fatal() || self.mischief.iter().any(|it| matches!(it, Mischief::Stride(_))) {
            return;
        }
        if let Err((rule, what)) = self.move_pointer(offset, value, now) {
            let what =
                format!("{value} written to the doorbell at {:#x}, {what}", offset + DOORBELLS);
            self.referee.flag(rule, what);
        }
    }

    fn move_pointer(
        &mut self,
        offset: u64,
        value: u32,
        now: Duration,
    ) -> Result<(), (Rule, &'static str)> {
        let require = |holds: bool, rule, what| if holds { Ok(()) } else { Err((rule, what)) };
        let stride = 4 << self.config.dstrd;
        require(self.is_enabled() && self.registers.ready, Rule::Doorbell, "before RDY")?;
        require(offset.is_multiple_of(stride), Rule::Doorbell, "which is off the stride")?;
        let (id, absent) = ((offset / stride / 2) as u16, (Rule::Doorbell, "of no queue"));
        if offset / stride % 2 == 1 {
            let queue = self.session.completion.get_mut(&id).ok_or(absent)?;
            require(value < queue.size, Rule::Doorbell, "beyond the queue")?;
            let was_posted = queue.ahead(value) <= queue.ahead(queue.tail);
            queue.head = value;
            return require(was_posted, Rule::QueueOverrun, "past the last completion");
        }
        require(self.registers.cc & SHN == 0, Rule::Doorbell, "after a shutdown")?;
        let queue = self.session.submission.get_mut(&id).ok_or(absent)?;
        require(value < queue.size, Rule::Doorbell, "beyond the queue")?;
        let added = ((value + queue.size - queue.tail()) % queue.size) as usize;
        queue.rung.extend(std::iter::repeat_n((now + FETCH_TIME, self.counts.completions), added));
        let fits = queue.rung.len() + queue.unreported.len() < queue.size as usize;
        require(fits, Rule::QueueOverrun, "past the last head that was reported")
    }
}
