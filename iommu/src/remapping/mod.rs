//! The back end for real hardware: everything that is the same for each kind of IOMMU.

pub(crate) mod command_lock;
mod domain;
pub(crate) mod driver;
mod iova;
mod mappings;
pub(crate) mod paging;
pub(crate) mod patience;
mod report;
pub(crate) mod reserved;
pub(crate) mod table;
pub(crate) mod unit_list;

use crate::backend::Backend;
use crate::options::IOVA_WIDTHS;
use crate::text::list;
use crate::{DmaFault, Domain, DomainOptions, Error, Options, Polled, Topology, UnitRegisters};
use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use domain::TranslatedDomain;
use driver::{ParsedTable, UnitDomain, Units};
use iova::{IovaSpace, above_low_ram};
use reserved::{IdentityMap, ReservedRegions, unmapped_region};
use ringfence_base::{IommuToken, Platform};
use ringfence_types::PciAddress;
use ringfence_types::few::SmallMap;
use spin::Mutex;

/// The units of a machine, with translation on.
pub(crate) struct Remapping {
    units: Box<dyn Units>,
    options: Options,
    platform: Platform,
    iova_space: Arc<IovaSpace>,
    reserved: SmallMap<PciAddress, ReservedRegions>,
    /// The private domain of each function that firmware goes on driving.
    firmware_domains: SmallMap<PciAddress, Box<dyn UnitDomain>>,
    /// Which reserved regions their owners were not given, and why.
    withheld: Vec<String>,
    domains: Mutex<Vec<Arc<TranslatedDomain>>>,
    /// The unit at which the next poll for faults starts, so that a storm on one starves no other.
    next_polled: Mutex<usize>,
}

impl Remapping {
    pub(crate) fn enable(
        token: IommuToken,
        table: &dyn ParsedTable,
        topology: &dyn Topology,
        options: &Options,
    ) -> Result<Self, Error> {
        if !IOVA_WIDTHS.contains(&options.iova_bits) {
            return Err(Error::IovaBits { bits: options.iova_bits });
        }
        let units = table.open(&token, topology, &options.ram)?;
        let avoid = units.address_holes().into_iter().chain(options.avoid.iter().cloned());
        let avoid = avoid.chain([above_low_ram(&options.ram)]);
        let mut iommu = Self {
            units,
            options: options.clone(),
            platform: token.platform().clone(),
            iova_space: IovaSpace::new(options.iova_bits, avoid),
            reserved: table.reserved_regions(topology, &options.ram),
            firmware_domains: SmallMap::new(),
            withheld: Vec::new(),
            domains: Mutex::new(Vec::new()),
            next_polled: Mutex::new(0),
        };
        iommu.make_firmware_domains()?;
        let verify = || iommu.firmware_domains.values().try_for_each(|domain| domain.verify());
        iommu.units.start(&token, topology, &verify)?;
        iommu.firmware_domains.retain(|owner, _| iommu.units.unit_of(*owner).is_some());
        Ok(iommu)
    }

    /// Gives each owner of reserved memory a domain that maps that memory and nothing else.
    fn make_firmware_domains(&mut self) -> Result<(), Error> {
        for (&owner, regions) in &mut self.reserved {
            let Some(unit) = self.units.unit_of(owner) else { continue };
            let too_high = regions.limit_to(self.units.address_width(unit));
            self.withheld
                .extend(too_high.iter().map(|(range, flaw)| unmapped_region(*range, flaw)));
            let ranges = regions.mappable();
            if self.options.blocks(owner) {
                self.withheld.push(format!(
                    "rmrr=block: {owner} is denied its RMRR {}, and firmware that relies on it may fail",
                    list(regions.ranges())
                ));
            } else if !ranges.is_empty() {
                let mut domain = self.units.new_domain(unit, 0, &ranges)?;
                domain.attach_early(owner)?;
                self.firmware_domains.insert(owner, domain);
            }
        }
        Ok(())
    }
}

impl Backend for Remapping {
    fn confines(&self) -> bool {
        true
    }

    fn admit(&self, function: PciAddress) -> Result<(), Error> {
        self.units.admit(function, self.options.iova_bits)?;
        let regions = self.reserved.get(&function);
        regions.map_or(Ok(()), |it| it.under_policy(function, self.options.rmrr).map(drop))
    }

    fn domain(&self, functions: &[PciAddress], options: DomainOptions) -> Result<Domain, Error> {
        let bits = self.options.iova_bits;
        let mut by_unit = SmallMap::<usize, Vec<PciAddress>>::new();
        let mut identity = IdentityMap::default();
        for &function in functions {
            by_unit.entry(self.units.admit(function, bits)?).or_default().push(function);
            if let Some(regions) = self.reserved.get(&function) {
                identity.merge(&regions.under_policy(function, self.options.rmrr)?);
            }
        }
        let mut parts = Vec::new();
        for (unit, functions) in by_unit {
            parts.push((functions, self.units.new_domain(unit, bits, &identity)?));
        }
        let platform = self.platform.clone();
        let domain = TranslatedDomain::new(parts, identity, &self.iova_space, options, platform);
        let domain = Arc::new(domain);
        self.domains.lock().push(domain.clone());
        Ok(Domain::new(domain))
    }

    fn take_faults(&self, limit: usize, report: &mut dyn FnMut(DmaFault)) -> Polled {
        let mut total = Polled::default();
        let Some(mut next) = self.next_polled.try_lock() else { return total };
        let count = self.units.count();
        for _ in 0..count {
            if total.faults == limit {
                break;
            }
            let polled = self.units.take_faults(*next, limit - total.faults, report);
            total.faults += polled.faults;
            total.overflowed |= polled.overflowed;
            *next = (*next + 1) % count;
        }
        total
    }

    fn mute_faults(&self, source: PciAddress) -> Result<(), Error> {
        self.units.mute_faults(source)
    }

    fn registers(&self) -> Vec<UnitRegisters> {
        self.units.registers()
    }

    fn describe(&self) -> Vec<String> {
        let mut lines = self.units.describe();
        for (owner, domain) in &self.firmware_domains {
            // A function that the box drives has since moved to a domain of the box's.
            if domain.is_attached(*owner) {
                let ranges = self.reserved[owner].mappable().ranges();
                lines.push(format!("{owner} reaches only firmware's RMRR {ranges}"));
            }
        }
        lines.extend(self.domains.lock().iter().flat_map(|domain| domain.describe()));
        lines.push("every other device that a unit serves reaches nothing under its own id".into());
        lines
    }

    fn weaknesses(&self) -> Vec<String> {
        let mut all = self.units.weaknesses();
        all.extend(self.withheld.iter().cloned());
        all.extend(self.domains.lock().iter().flat_map(|domain| domain.weaknesses()));
        // Units and domains can share a weakness, which is listed once.
        let mut lines = Vec::new();
        for line in all {
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines
    }

    fn kill(&self) -> Result<(), Error> {
        self.units.kill()
    }
}
