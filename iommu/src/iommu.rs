//! All the units of a machine, taken over together.

use crate::coverage::Coverage;
use crate::domain::View;
use crate::few::Few;
use crate::iova::AddressSpace;
use crate::plan::{NO_REMAPPING_OFFERED, interrupts_unconfined, unmapped_reservation};
use crate::ranges::{RangeSet, Span, list};
use crate::reserved::{Holding, holdings};
use crate::unit::Unit;
use crate::{
    Dmar, Domain, DomainOptions, Error, Fault, KillSwitch, Plan, Polled, RmrrPolicy, Topology,
};
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;
use ringfence_base::{Clock, Machine};
use ringfence_types::PciAddress;
use spin::Mutex;

const IOVA_WIDTHS: [u8; 3] = [32, 39, 48];

/// What the take-over needs to know besides the DMAR table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The memory that is ours. An RMRR that overlaps it is never mapped.
    pub ram: Vec<Range<u64>>,
    /// What device addresses must stay clear of: the PCI windows.
    pub avoid: Vec<Range<u64>>,
    /// Device addresses lie at the top of this many bits: 32, 39 or 48.
    pub iova_bits: u8,
    /// The functions that the box means to drive.
    pub ports: Vec<PciAddress>,
    /// What to do with a port that has an RMRR.
    pub rmrr: RmrrPolicy,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            ram: Vec::new(),
            avoid: Vec::new(),
            iova_bits: IOVA_WIDTHS[0],
            ports: Vec::new(),
            rmrr: RmrrPolicy::default(),
        }
    }
}

impl Options {
    pub(crate) fn blocks(&self, owner: PciAddress) -> bool {
        self.rmrr == RmrrPolicy::Block && self.ports.contains(&owner)
    }
}

/// The VT-d units of a machine, with translation on.
pub struct Iommu {
    plan: Plan,
    options: Options,
    clock: Clock,
    /// In the plan's order.
    units: Vec<Arc<Unit>>,
    coverage: Coverage,
    holdings: Few<PciAddress, Holding>,
    /// The private domains of RMRR owners.
    firmware: Few<PciAddress, View>,
    space: Arc<AddressSpace>,
    domains: Mutex<Vec<Domain>>,
    /// Weaknesses that only the take-over could see.
    found: Vec<String>,
    old_faults: usize,
    /// The unit at which the next poll for faults starts, so that a storm on one starves no other.
    next_polled: Mutex<usize>,
}

impl Iommu {
    /// Turns translation and interrupt remapping on in every unit. Afterwards RMRR owners reach
    /// their ranges, and no other device reaches anything. Stop other bus masters first.
    pub fn take_over(
        machine: Arc<dyn Machine>,
        dmar: &Dmar,
        topology: &dyn Topology,
        options: &Options,
    ) -> Result<Self, Error> {
        if !IOVA_WIDTHS.contains(&options.iova_bits) {
            return Err(Error::IovaBits { bits: options.iova_bits });
        }
        let plan = Plan::new(dmar, &options.ram)?;
        let (width, remap) = (dmar.host_address_width, plan.offers_interrupt_remapping);
        let units = plan.units.iter().map(|unit| Unit::new(&machine, unit, width, remap));
        let sound = plan.reservations.iter().filter(|rmrr| rmrr.flaw.is_none());
        let avoid = sound.map(|rmrr| rmrr.span.range()).chain(options.avoid.iter().cloned());
        let mut iommu = Self {
            options: options.clone(),
            clock: machine.clock(),
            units: units.map(|unit| unit.map(Arc::new)).collect::<Result<_, _>>()?,
            coverage: Coverage::new(&plan.units, topology),
            holdings: holdings(&plan.reservations, topology),
            firmware: Few::new(),
            space: AddressSpace::new(options.iova_bits, avoid),
            domains: Mutex::new(Vec::new()),
            found: plan.flaws(),
            old_faults: 0,
            next_polled: Mutex::new(0),
            plan,
        };
        iommu.note_uncovered(topology);
        iommu.map_reservations()?;
        iommu.start_units()?;
        Ok(iommu)
    }

    fn note_uncovered(&mut self, topology: &dyn Topology) {
        let functions = topology.functions().into_iter();
        let uncovered = list(functions.filter(|one| self.coverage.unit_of(*one).is_none()));
        if !uncovered.is_empty() {
            self.found
                .push(format!("no VT-d unit covers {uncovered}: DMA from there is not confined"));
        }
    }

    fn map_reservations(&mut self) -> Result<(), Error> {
        for (owner, holding) in self.holdings.iter_mut() {
            let Some(unit) = self.coverage.unit_of(owner).map(|index| &self.units[index]) else {
                continue;
            };
            let too_high = holding.limit_to(unit.can().widest());
            self.found
                .extend(too_high.iter().map(|(span, flaw)| unmapped_reservation(*span, flaw)));
            let ranges = holding.mappable();
            if self.options.blocks(owner) {
                self.found.push(format!(
                    "rmrr=block: {owner} is denied its RMRR {}, and firmware that relies on it may fail",
                    list(holding.spans())
                ));
            } else if !ranges.is_empty() {
                let mut view = View::new(unit, Vec::from([owner]), 0, &ranges)?;
                view.attach_early()?;
                self.firmware.get_or_insert(owner, view);
            }
        }
        Ok(())
    }

    fn start_units(&mut self) -> Result<(), Error> {
        // Some X58 boards hang unless every queue runs before any unit is invalidated (iommu.c,
        // `init_dmars`).
        self.old_faults = self.units.iter().map(|unit| unit.start_queue()).sum::<Result<_, _>>()?;
        self.units.iter().try_for_each(|unit| unit.install_tables())?;
        self.units.iter().try_for_each(|unit| unit.start_translating())?;
        if let Some(unit) = self.tampered_unit() {
            return self.kill_switch().engage().and(Err(Error::Tampered { unit }));
        }
        self.units.iter().try_for_each(|unit| unit.registers.stop_protecting())
    }

    /// Until translation was on, a device could write to the tables.
    fn tampered_unit(&self) -> Option<u64> {
        let views = self.firmware.values().filter(|view| !view.is_intact()).map(|view| &view.unit);
        let mut units = self.units.iter().filter(|unit| !unit.is_intact()).chain(views);
        units.next().map(|unit| unit.base())
    }

    /// An empty address space for `ports`, none of which is attached yet. It refuses a port that
    /// no unit covers, whose unit is too narrow, or that has an RMRR and no policy for it.
    pub fn domain(&self, ports: &[PciAddress], options: DomainOptions) -> Result<Domain, Error> {
        let bits = self.options.iova_bits;
        let mut by_unit = Few::new();
        let mut reserved = RangeSet::default();
        for &port in ports {
            let index = self.coverage.unit_of(port).ok_or(Error::Uncovered { port })?;
            let (unit, width) = (self.units[index].base(), self.units[index].can().widest());
            if width < bits {
                return Err(Error::TooNarrow { port, unit, bits, width });
            }
            if let Some(holding) = self.holdings.get(port) {
                let ranges = holding.for_port(port, self.options.rmrr)?;
                ranges.iter().for_each(|range| reserved.insert(range.clone()));
            }
            by_unit.get_or_insert(index, Vec::new()).push(port);
        }
        let views = by_unit.iter();
        let views =
            views.map(|(unit, ports)| View::new(&self.units[unit], ports.clone(), bits, &reserved));
        let views = views.collect::<Result<_, _>>()?;
        let domain = Domain::new(views, reserved, &self.space, options, self.clock.clone());
        self.domains.lock().push(domain.clone());
        Ok(domain)
    }

    /// Reports up to `limit` blocked requests. The rest wait for the next poll. Units record few
    /// faults and merge repeats, so any count is a lower bound.
    pub fn poll_faults(&self, limit: usize, mut report: impl FnMut(Fault)) -> Polled {
        let mut total = Polled::default();
        let Some(mut next) = self.next_polled.try_lock() else { return total };
        for _ in &self.units {
            if total.faults == limit {
                break;
            }
            let (unit, segment) = (&self.units[*next], self.plan.units[*next].segment);
            let polled = unit.take_faults(segment, limit - total.faults, &mut report);
            total.faults += polled.faults;
            total.overflowed |= polled.overflowed;
            *next = (*next + 1) % self.units.len();
        }
        total
    }

    /// The units, what each device can reach now, and any page size that could not be had.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (unit, planned) in self.units.iter().zip(&self.plan.units) {
            let name = format!("VT-d unit {:#x}", unit.base());
            lines.push(format!("{name} serves {}: {}", planned.serves(), unit.describe()));
            lines.extend(unit.inherited.describe().map(|states| format!("{name}: {states}")));
        }
        if self.old_faults > 0 {
            lines.push(format!("fault records from before boot, now cleared: {}", self.old_faults));
        }
        let is_firmwares =
            |owner| self.firmware.get(owner).is_some_and(|view| view.is_attached(owner));
        for (owner, holding) in self.holdings.iter().filter(|(owner, _)| is_firmwares(*owner)) {
            let ranges = list(holding.mappable().iter().map(Span::of));
            lines.push(format!("{owner} reaches only firmware's RMRR {ranges}"));
        }
        lines.extend(self.domains.lock().iter().flat_map(Domain::describe));
        lines.push("every other device that a unit serves reaches nothing".into());
        lines
    }

    /// Each guarantee that this machine, or the RMRR policy, cannot give.
    pub fn weaknesses(&self) -> Vec<String> {
        let mut all = Vec::new();
        for unit in &self.units {
            let name = format!("VT-d unit {:#x}", unit.base());
            if !unit.can().remaps_interrupts() {
                all.push(interrupts_unconfined(&format!("{name} has no interrupt remapping")));
            } else if !unit.remaps_interrupts {
                all.push(interrupts_unconfined(NO_REMAPPING_OFFERED));
            }
            if unit.inherited.needs_pause {
                all.push(format!(
                    "{name} had to pause translation to leave the firmware's scalable mode: in \
                     that gap only protected memory regions blocked DMA"
                ));
            }
        }
        all.extend(self.found.iter().cloned());
        all.extend(self.domains.lock().iter().flat_map(Domain::weaknesses));
        let mut lines = Vec::new();
        for line in all {
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines
    }

    /// A handle that stops all DMA, for the panic path.
    pub fn kill_switch(&self) -> KillSwitch {
        KillSwitch(self.units.clone())
    }
}
