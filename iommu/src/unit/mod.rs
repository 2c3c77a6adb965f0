//! One remapping unit, and the invalidations that each change to its tables calls for.

mod capabilities;
mod descriptor;
mod faults;
mod handover;
mod queue;
mod registers;

pub(crate) use capabilities::Capabilities;
pub(crate) use registers::{Registers, TRANSLATION};

use crate::Error;
use crate::context::ContextTables;
use crate::few::Few;
use crate::paging::PageTables;
use crate::plan::PlannedUnit;
use crate::table::{Table, TableMemory};
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;
use descriptor::{Descriptor, PageChange};
use handover::Inherited;
use queue::Queue;
use ringfence_base::Machine;
use ringfence_types::PciAddress;
use spin::Mutex;

/// Under caching mode, absent context entries are cached under this id. No domain gets it.
const NO_DOMAIN: u16 = 0;
/// How long the kill switch waits for a command that another core has begun.
const LONGEST_TURN: Duration = Duration::from_millis(100);

struct Devices {
    tables: ContextTables,
    /// The domain under which the unit may still translate for each device.
    domains: Few<PciAddress, u16>,
    last_domain: u16,
}

pub(crate) struct Unit {
    pub(crate) registers: Registers,
    pub(crate) inherited: Inherited,
    pub(crate) remaps_interrupts: bool,
    /// The highest physical address that DMA can name.
    pub(crate) last_physical: u64,
    memory: TableMemory,
    queue: Queue,
    /// All zeroes, which serves as a root table and as an interrupt table that grant nothing.
    blank: Table,
    devices: Mutex<Devices>,
    /// Held for each command and each use of the queue, once other cores may be running.
    turn: Mutex<()>,
    killed: AtomicBool,
    /// The oldest fault record, if the last poll left any unread.
    unread_fault: Mutex<Option<usize>>,
}

impl Unit {
    /// Checks a unit and builds tables that deny every device. It writes no register.
    pub(crate) fn new(
        machine: &Arc<dyn Machine>,
        planned: &PlannedUnit,
        host_address_width: u16,
        offers_interrupt_remapping: bool,
    ) -> Result<Self, Error> {
        let registers = Registers::open(&**machine, planned)?;
        let can = registers.can;
        let lacks = |feature| Err(Error::Unsupported { unit: planned.base, feature });
        if !can.has_queue() {
            return lacks("invalidation queue");
        }
        if u32::from(can.widest()) < u32::BITS {
            return lacks("page-table format for 32-bit addresses");
        }
        let inherited = Inherited::read(&registers)?;
        let may_remap = offers_interrupt_remapping
            || inherited.remapping()
            || can.requires_interrupt_remapping();
        let memory =
            TableMemory { machine: machine.clone(), node: planned.node, coherent: can.coherent() };
        let tables = ContextTables::new(&memory)?;
        Ok(Self {
            registers,
            inherited,
            remaps_interrupts: may_remap && can.remaps_interrupts(),
            last_physical: u64::MAX >> (u64::BITS - u32::from(host_address_width)),
            queue: Queue::new(&memory)?,
            blank: memory.published_table()?,
            memory,
            devices: Mutex::new(Devices { tables, domains: Few::new(), last_domain: NO_DOMAIN }),
            turn: Mutex::new(()),
            killed: AtomicBool::new(false),
            unread_fault: Mutex::new(None),
        })
    }

    pub(crate) fn base(&self) -> u64 {
        self.registers.base
    }

    pub(crate) fn can(&self) -> Capabilities {
        self.registers.can
    }

    /// What kind of unit this is, in words.
    pub(crate) fn describe(&self) -> String {
        let (can, (major, minor)) = (self.can(), self.registers.version());
        format!(
            "version {major}.{minor}, {}-bit addresses, pages up to {}, {}coherent{}, interrupts {}",
            can.widest(),
            can.largest_page(),
            if can.coherent() { "" } else { "not " },
            if can.caching_mode() { ", caching mode" } else { "" },
            if self.remaps_interrupts { "blocked" } else { "not remapped" },
        )
    }

    /// A new domain id, and empty tables as shallow as will translate `bits` bits.
    pub(crate) fn new_domain(&self, bits: u8) -> Result<(u16, PageTables), Error> {
        let (can, unit) = (self.can(), self.base());
        let levels = can.depths().find(|levels| can.width(*levels) >= bits);
        let levels = levels.ok_or(Error::Unsupported { unit, feature: "table that wide" })?;
        let mut devices = self.devices.lock();
        if u32::from(devices.last_domain) + 1 >= can.domains() {
            return Err(Error::OutOfDomains { unit, count: can.domains() });
        }
        let tables = PageTables::new(&self.memory, levels)?;
        devices.last_domain += 1;
        Ok((devices.last_domain, tables))
    }

    /// Attaches `device` while our tables are not yet in force.
    pub(crate) fn attach_early(
        &self,
        device: PciAddress,
        domain: u16,
        tables: &PageTables,
    ) -> Result<(), Error> {
        self.devices.lock().enter(device, domain, tables)
    }

    /// Moves `device` into `domain`. Returns how many invalidations that took.
    pub(crate) fn attach(
        &self,
        device: PciAddress,
        domain: u16,
        tables: &PageTables,
    ) -> Result<u64, Error> {
        let mut devices = self.devices.lock();
        // A present entry is never rewritten: the unit could read half of each.
        let removed = self.remove(&mut devices, device)?;
        devices.enter(device, domain, tables)?;
        let stale =
            [Descriptor::context(device, NO_DOMAIN), Descriptor::domain(self.can(), domain)];
        Ok(removed + self.announce(&stale)?)
    }

    /// Denies `device` everything, if it is in `domain`. Returns how many invalidations that took.
    pub(crate) fn detach(&self, device: PciAddress, domain: u16) -> Result<u64, Error> {
        let mut devices = self.devices.lock();
        if devices.domains.get(device) != Some(&domain) {
            return Ok(0);
        }
        self.remove(&mut devices, device)
    }

    pub(crate) fn domain_of(&self, device: PciAddress) -> Option<u16> {
        self.devices.lock().domains.get(device).copied()
    }

    fn remove(&self, devices: &mut Devices, device: PciAddress) -> Result<u64, Error> {
        let Some(&domain) = devices.domains.get(device) else { return Ok(0) };
        devices.tables.clear(device);
        let stale = [Descriptor::context(device, domain), Descriptor::domain(self.can(), domain)];
        let invalidations = self.invalidate(&stale)?;
        devices.domains.remove(device);
        Ok(invalidations)
    }

    /// Makes newly mapped `pages` usable. Returns how many invalidations that took.
    pub(crate) fn mapped(&self, domain: u16, pages: &Range<u64>) -> Result<u64, Error> {
        self.announce(&[Descriptor::pages(self.can(), domain, pages, PageChange::Mapped)])
    }

    /// Ends all use of unmapped `pages`, or of all that `domain` has unmapped. Returns how many
    /// invalidations that took.
    pub(crate) fn unmapped(&self, domain: u16, pages: Option<&Range<u64>>) -> Result<u64, Error> {
        self.invalidate(&[match pages {
            Some(pages) => Descriptor::pages(self.can(), domain, pages, PageChange::Unmapped),
            None => Descriptor::domain(self.can(), domain),
        }])
    }

    /// Entries that were absent need invalidating only on a unit that caches absence.
    fn announce(&self, absences: &[Descriptor]) -> Result<u64, Error> {
        if self.can().caching_mode() {
            return self.invalidate(absences);
        }
        self.in_turn(|| self.registers.flush_write_buffer()).map(|()| 0)
    }

    fn invalidate(&self, descriptors: &[Descriptor]) -> Result<u64, Error> {
        self.in_turn(|| self.queue.run(&self.registers, descriptors)).map(|()| 1)
    }

    fn in_turn(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        loop {
            // The holder may be a core that panicked, which is followed by the kill switch.
            let turn = self.turn.try_lock();
            if self.killed.load(Ordering::SeqCst) {
                return Err(Error::Killed);
            }
            if turn.is_some() {
                return work();
            }
            core::hint::spin_loop();
        }
    }

    /// Denies every device, for good. It allocates nothing and waits for no lock without a deadline.
    pub(crate) fn kill(&self) -> Result<(), Error> {
        self.killed.store(true, Ordering::SeqCst);
        // Another core is given time to finish its command. One that never does is our own caller.
        let mut turn = None;
        let _ = self.registers.clock.spin_until(LONGEST_TURN, || {
            turn = self.turn.try_lock();
            turn.is_some()
        });
        let outcome =
            self.registers.set_root(self.blank.physical()).and_then(|()| self.forget_old_root());
        if outcome.is_err() && self.registers.can_protect_all_memory() {
            // Newer units obey these regions even for translated DMA. Not all do, so the failure
            // stands either way.
            let _ = self.registers.protect_all_memory(self.last_physical);
        }
        outcome
    }

    pub(crate) fn is_intact(&self) -> bool {
        self.blank.is_intact() && self.devices.lock().tables.is_intact()
    }
}

impl Devices {
    fn enter(&mut self, device: PciAddress, domain: u16, tables: &PageTables) -> Result<(), Error> {
        self.tables.set(device, domain, tables)?;
        self.domains.get_or_insert(device, domain);
        Ok(())
    }
}
