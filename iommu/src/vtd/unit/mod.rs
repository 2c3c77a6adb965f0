//! One remapping unit, and the invalidations that each change to its tables calls for.

mod capabilities;
mod descriptor;
mod faults;
mod handover;
mod queue;
mod registers;

pub(crate) use capabilities::Capabilities;
pub(crate) use faults::fault_cause;
pub(crate) use registers::{Registers, TRANSLATION};

use crate::Error;
use crate::remapping::command_lock::CommandLock;
use crate::remapping::driver::Invalidations;
use crate::remapping::paging::PageTables;
use crate::remapping::table::{Table, TableMemory};
use crate::remapping::unit_list::RemappingUnit;
use crate::vtd::context::ContextTables;
use crate::vtd::entry::SecondLevel;
use crate::vtd::plan::{PlannedUnit, unit_name};
use alloc::format;
use alloc::string::String;
use core::ops::Range;
use descriptor::{Descriptor, PageChange};
use handover::Inherited;
use queue::Queue;
use ringfence_base::IommuToken;
use ringfence_types::PciAddress;
use ringfence_types::few::SmallMap;
use spin::Mutex;

/// Under caching mode, absent context entries are cached under this id. No domain gets it.
const NO_DOMAIN: u16 = 0;

/// Which device is in which domain.
struct Attachments {
    tables: ContextTables,
    /// The domain under which the unit may still translate for each device.
    domains: SmallMap<PciAddress, u16>,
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
    empty_table: Table,
    devices: Mutex<Attachments>,
    command_lock: CommandLock,
    /// The oldest fault record, if the last poll left any unread.
    unread_fault: Mutex<Option<usize>>,
}

impl Unit {
    /// Checks a unit and builds tables that deny every device. It writes no register.
    pub(crate) fn new(
        token: &IommuToken,
        registers: Registers,
        planned: &PlannedUnit,
        host_address_width: u16,
        offers_interrupt_remapping: bool,
    ) -> Result<Self, Error> {
        let capabilities = registers.capabilities;
        let lacks = |feature| Err(Error::Unsupported { unit: planned.base, feature });
        if !capabilities.has_queue() {
            return lacks("invalidation queue");
        }
        if u32::from(capabilities.widest()) < u32::BITS {
            return lacks("page-table format for 32-bit addresses");
        }
        let inherited = Inherited::read(&registers)?;
        let may_remap = offers_interrupt_remapping
            || inherited.remapping()
            || capabilities.requires_interrupt_remapping();
        let memory = TableMemory {
            platform: token.platform().clone(),
            node: planned.node,
            coherent: capabilities.coherent(),
        };
        let tables = ContextTables::new(&memory)?;
        Ok(Self {
            registers,
            inherited,
            remaps_interrupts: may_remap && capabilities.remaps_interrupts(),
            last_physical: u64::MAX >> (u64::BITS - u32::from(host_address_width)),
            queue: Queue::new(&memory)?,
            empty_table: memory.published_table()?,
            memory,
            devices: Mutex::new(Attachments {
                tables,
                domains: SmallMap::new(),
                last_domain: NO_DOMAIN,
            }),
            command_lock: CommandLock::default(),
            unread_fault: Mutex::new(None),
        })
    }

    pub(crate) fn base(&self) -> u64 {
        self.registers.base
    }

    pub(crate) fn name(&self) -> String {
        unit_name(self.base())
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        self.registers.capabilities
    }

    /// What kind of unit this is, in words.
    pub(crate) fn describe(&self) -> String {
        let (capabilities, (major, minor)) = (self.capabilities(), self.registers.version());
        format!(
            "version {major}.{minor}, {}-bit addresses, pages up to {}, {}coherent{}, interrupts {}",
            capabilities.widest(),
            capabilities.largest_page(),
            if capabilities.coherent() { "" } else { "not " },
            if capabilities.caching_mode() { ", caching mode" } else { "" },
            if self.remaps_interrupts { "blocked" } else { "not remapped" },
        )
    }

    /// A new domain id, and empty tables as shallow as will translate `bits` bits.
    pub(crate) fn new_domain(&self, bits: u8) -> Result<(u16, PageTables<SecondLevel>), Error> {
        let (capabilities, unit) = (self.capabilities(), self.base());
        let levels = capabilities.depths().find(|levels| capabilities.width(*levels) >= bits);
        let levels = levels.ok_or(Error::Unsupported { unit, feature: "table that wide" })?;
        let mut devices = self.devices.lock();
        if u32::from(devices.last_domain) + 1 >= capabilities.domains() {
            return Err(Error::OutOfDomains { unit, count: capabilities.domains() });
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
        tables: &PageTables<SecondLevel>,
    ) -> Result<(), Error> {
        self.devices.lock().insert(device, domain, tables)
    }

    /// Moves `device` into `domain`.
    pub(crate) fn attach(
        &self,
        device: PciAddress,
        domain: u16,
        tables: &PageTables<SecondLevel>,
    ) -> Result<Invalidations, Error> {
        let mut devices = self.devices.lock();
        // A present entry is never rewritten: the unit could read half of each.
        let removed = self.remove(&mut devices, device)?;
        devices.insert(device, domain, tables)?;
        let stale = [
            Descriptor::context(device, NO_DOMAIN),
            Descriptor::domain(self.capabilities(), domain),
        ];
        Ok(removed + self.publish_new_entries(&stale)?)
    }

    /// Denies `device` everything, if it is in `domain`.
    pub(crate) fn detach(&self, device: PciAddress, domain: u16) -> Result<Invalidations, Error> {
        let mut devices = self.devices.lock();
        if devices.domains.get(&device) != Some(&domain) {
            return Ok(0);
        }
        self.remove(&mut devices, device)
    }

    pub(crate) fn domain_of(&self, device: PciAddress) -> Option<u16> {
        self.devices.lock().domains.get(&device).copied()
    }

    pub(crate) fn has_devices_in(&self, domain: u16) -> bool {
        self.devices.lock().domains.values().any(|other| *other == domain)
    }

    fn remove(
        &self,
        devices: &mut Attachments,
        device: PciAddress,
    ) -> Result<Invalidations, Error> {
        let Some(&domain) = devices.domains.get(&device) else { return Ok(0) };
        devices.tables.withdraw(device)?;
        let stale =
            [Descriptor::context(device, domain), Descriptor::domain(self.capabilities(), domain)];
        let invalidations = self.invalidate(&stale)?;
        devices.tables.clear(device)?;
        self.command_lock.with(|| self.registers.flush_write_buffer())?;
        devices.domains.remove(&device);
        Ok(invalidations)
    }

    /// Makes newly mapped `pages` usable.
    pub(crate) fn after_map(
        &self,
        domain: u16,
        pages: &Range<u64>,
    ) -> Result<Invalidations, Error> {
        self.publish_new_entries(&[Descriptor::pages(
            self.capabilities(),
            domain,
            pages,
            PageChange::Mapped,
        )])
    }

    /// Ends all use of unmapped `pages`, or of all that `domain` has unmapped.
    pub(crate) fn after_unmap(
        &self,
        domain: u16,
        pages: Option<&Range<u64>>,
    ) -> Result<Invalidations, Error> {
        self.invalidate(&[match pages {
            Some(pages) => {
                Descriptor::pages(self.capabilities(), domain, pages, PageChange::Unmapped)
            }
            None => Descriptor::domain(self.capabilities(), domain),
        }])
    }

    /// Lets the unit see entries that were absent. Only a unit in caching mode remembers an absent
    /// entry, so only there are `descriptors` needed.
    fn publish_new_entries(&self, descriptors: &[Descriptor]) -> Result<Invalidations, Error> {
        if self.capabilities().caching_mode() {
            return self.invalidate(descriptors);
        }
        self.command_lock.with(|| self.registers.flush_write_buffer()).map(|()| 0)
    }

    fn invalidate(&self, descriptors: &[Descriptor]) -> Result<Invalidations, Error> {
        self.command_lock.with(|| self.queue.run(&self.registers, descriptors)).map(|()| 1)
    }
}

impl RemappingUnit for Unit {
    fn mute(&self, device: PciAddress) -> Result<(), Error> {
        let mut devices = self.devices.lock();
        devices.tables.mute(device)?;
        let outcome = match devices.domains.get(&device) {
            Some(&domain) => self.invalidate(&[
                Descriptor::context(device, domain),
                Descriptor::domain(self.capabilities(), domain),
            ]),
            None => self.publish_new_entries(&[Descriptor::context(device, NO_DOMAIN)]),
        };
        outcome.map(drop)
    }

    fn kill(&self) -> Result<(), Error> {
        self.registers.patience.hurry();
        let _guard = self.command_lock.kill(&self.registers.clock);
        let outcome = self
            .registers
            .set_root(self.empty_table.physical())
            .and_then(|()| self.forget_old_root());
        if outcome.is_err() && self.registers.can_protect_all_memory() {
            // As a last resort, cover all memory with the protected regions. Only newer units
            // apply them to translated DMA, so the failure is reported either way.
            let _ = self.registers.protect_all_memory(self.last_physical);
        }
        outcome
    }

    fn verify(&self) -> Result<(), Error> {
        let intact = self.empty_table.is_intact() && self.devices.lock().tables.is_intact();
        intact.then_some(()).ok_or(Error::Tampered { unit: self.base() })
    }

    fn kill_after_tampering(&self) -> Result<(), Error> {
        self.empty_table.wipe(&self.memory);
        let killed = self.registers.flush_write_buffer().and(self.kill());
        match self.remaps_interrupts {
            true => killed.and(self.queue.run(&self.registers, &[Descriptor::ALL_INTERRUPTS])),
            false => killed,
        }
    }
}

impl Attachments {
    fn insert(
        &mut self,
        device: PciAddress,
        domain: u16,
        tables: &PageTables<SecondLevel>,
    ) -> Result<(), Error> {
        self.tables.set(device, domain, tables)?;
        self.domains.insert(device, domain);
        Ok(())
    }
}
