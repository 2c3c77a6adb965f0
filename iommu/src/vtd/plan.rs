//! What the box makes of a DMAR table before it touches a register.

use super::scope::DevicePath;
use super::{Dmar, StructureBody};
use crate::remapping::reserved::ReservedRegion;
use crate::text::{AddressRange, Bytes, list};
use crate::{Error, PAGE};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};
use ringfence_base::Access;
use ringfence_types::few::{SmallMap, sort_few};

const OFFERS_INTERRUPT_REMAPPING: u8 = 1 << 0;
const INCLUDE_PCI_ALL: u8 = 1 << 0;
const REGISTER_SIZE_MASK: u8 = 0xf;
const HOST_ADDRESS_WIDTHS: RangeInclusive<u16> = 32..=64;

/// A remapping unit as the table describes it.
#[derive(Debug)]
pub(super) struct PlannedUnit {
    pub(super) base: u64,
    pub(super) register_len: usize,
    pub(super) node: Option<u32>,
    pub(super) segment: u16,
    pub(super) catch_all: bool,
    pub(super) devices: Vec<DevicePath>,
    repeated: bool,
}

impl PlannedUnit {
    /// Every unit that `dmar` lists, whether or not it is sound. One that is listed again serves the
    /// devices of both entries.
    pub(super) fn all(dmar: &Dmar) -> impl Iterator<Item = Self> {
        let mut units: Vec<Self> = Vec::new();
        for unit in Self::listed(dmar) {
            let same = |it: &&mut Self| (it.base, it.segment) == (unit.base, unit.segment);
            match units.iter_mut().find(same) {
                Some(first) => {
                    first.catch_all |= unit.catch_all;
                    first.devices.extend(unit.devices);
                    first.repeated = true;
                }
                None => units.push(unit),
            }
        }
        units.into_iter()
    }

    fn listed(dmar: &Dmar) -> impl Iterator<Item = Self> {
        dmar.structures.iter().filter_map(|structure| match structure.body {
            StructureBody::Drhd { flags, size, segment, base, ref scopes } => Some(Self {
                base,
                register_len: (PAGE as usize) << (size & REGISTER_SIZE_MASK),
                node: node_of_unit(dmar, base),
                segment,
                catch_all: flags & INCLUDE_PCI_ALL != 0,
                devices: DevicePath::all(segment, scopes),
                repeated: false,
            }),
            _ => None,
        })
    }

    pub(super) fn check_base(&self) -> Result<(), Error> {
        let why = match self.base {
            0 => return Err(Error::ZeroBase),
            base if !base.is_multiple_of(PAGE) => "not aligned to 4 KiB",
            base if base.checked_add(self.register_len as u64).is_none() => "out of range",
            _ => return Ok(()),
        };
        Err(Error::BadBase { unit: self.base, why })
    }

    /// Whether the unit serves nothing but integrated graphics.
    pub(super) fn is_for_graphics(&self) -> bool {
        !self.catch_all && list(&self.devices) == "00:02.0"
    }

    /// The devices that it translates for, in words.
    pub(super) fn serves(&self) -> String {
        match (self.catch_all, self.segment) {
            (true, 0) => "every device without a unit of its own".into(),
            (true, segment) => format!("every device of segment {segment} without its own unit"),
            _ if self.devices.is_empty() => "no PCI device".into(),
            _ => list(&self.devices),
        }
    }
}

/// What messages call the unit whose registers are at `base`.
pub(super) fn unit_name(base: u64) -> String {
    format!("VT-d unit {base:#x}")
}

fn node_of_unit(dmar: &Dmar, unit: u64) -> Option<u32> {
    dmar.structures.iter().find_map(|structure| match structure.body {
        StructureBody::Rhsa { base, proximity_domain } if base == unit => Some(proximity_domain),
        _ => None,
    })
}

/// An RMRR: memory that firmware wants `owners` to keep reaching.
#[derive(Debug)]
pub(super) struct Rmrr {
    pub(super) region: ReservedRegion,
    pub(super) owners: Vec<DevicePath>,
}

impl Rmrr {
    /// The RMRRs of `dmar` that hold any memory, judged against the `ram` that is ours.
    pub(super) fn all(dmar: &Dmar, ram: &[Range<u64>]) -> Vec<Self> {
        let rmrrs = dmar.structures.iter().filter_map(|structure| match structure.body {
            StructureBody::Rmrr { segment, base, limit, ref scopes } => {
                let range = AddressRange { first: base, last: limit };
                let empty = (base, limit) == (0, 0) || limit.checked_add(1) == Some(base);
                let region =
                    ReservedRegion::new(range, Access::ReadWrite, dmar.host_address_width, ram);
                (!empty).then(|| Self { region, owners: DevicePath::all(segment, scopes) })
            }
            _ => None,
        });
        rmrrs.collect()
    }
}

/// The units to program and the ranges to map, as far as the table alone decides them.
#[derive(Debug)]
pub struct Plan {
    pub(super) units: Vec<PlannedUnit>,
    pub(super) rmrrs: Vec<Rmrr>,
    pub(super) offers_interrupt_remapping: bool,
}

impl Plan {
    /// Judges `dmar`. `ram` is the memory that the box uses, where that is known.
    pub fn new(dmar: &Dmar, ram: &[Range<u64>]) -> Result<Self, Error> {
        let mut units: Vec<PlannedUnit> = Vec::new();
        for unit in PlannedUnit::all(dmar) {
            unit.check_base()?;
            if units.iter().any(|other| other.base == unit.base) {
                return Err(Error::BadBase { unit: unit.base, why: "listed for two segments" });
            }
            let rival = |other: &PlannedUnit| other.catch_all && other.segment == unit.segment;
            if unit.catch_all && units.iter().any(rival) {
                return Err(Error::TwoCatchAlls { segment: unit.segment });
            }
            units.push(unit);
        }
        if units.is_empty() {
            return Err(Error::NoUnit);
        }
        if !HOST_ADDRESS_WIDTHS.contains(&dmar.host_address_width) {
            return Err(Error::HostAddressWidth { bits: dmar.host_address_width });
        }
        Ok(Self {
            units,
            rmrrs: Rmrr::all(dmar, ram),
            offers_interrupt_remapping: dmar.flags & OFFERS_INTERRUPT_REMAPPING != 0,
        })
    }

    /// What would be programmed, a line for each unit and for each range that is mapped.
    pub fn describe(&self) -> Vec<String> {
        let units = self.units.iter();
        let units = units.map(|unit| format!("unit {:#x} serves {}", unit.base, unit.serves()));
        let rmrrs = self.mapped().map(|Rmrr { region, owners }| {
            let range = region.range;
            let size = Bytes(range.last - range.first + 1);
            format!("RMRR {range} ({size}) is mapped for {} only", list(owners))
        });
        units.chain(rmrrs).collect()
    }

    /// What would be weakened or refused, wherever the cards turn out to be.
    pub fn weaknesses(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.offers_interrupt_remapping {
            lines.push(interrupts_unconfined(NO_REMAPPING_OFFERED));
        }
        let mut open: Vec<u16> = self.units.iter().map(|unit| unit.segment).collect();
        sort_few(&mut open, |segment| *segment);
        open.dedup();
        open.retain(|segment| !self.units.iter().any(|u| u.catch_all && u.segment == *segment));
        lines.extend(open.iter().map(|segment| {
            format!(
                "segment {segment} has no catch-all unit: a device that no unit lists is not \
                 confined, and is refused as a port"
            )
        }));
        lines.extend(self.cards_with_rmrrs());
        lines.extend(self.flaws());
        lines
    }

    /// A line for each group of possible cards that own the same RMRRs.
    fn cards_with_rmrrs(&self) -> impl Iterator<Item = String> {
        let mut groups = SmallMap::<String, Vec<AddressRange>>::new();
        for Rmrr { region, owners } in &self.rmrrs {
            let cards = list(owners.iter().filter(|owner| owner.may_be_a_card()));
            groups.entry(cards).or_default().push(region.range);
        }
        groups.into_iter().filter(|(cards, _)| !cards.is_empty()).map(|(cards, ranges)| {
            format!(
                "RMRR {} belongs to {cards}: a port there is refused unless rmrr=map or rmrr=block \
                 is set",
                list(ranges)
            )
        })
    }

    fn mapped(&self) -> impl Iterator<Item = &Rmrr> {
        self.rmrrs.iter().filter(|rmrr| rmrr.region.flaw.is_none() && !rmrr.owners.is_empty())
    }

    /// The parts of the table that are not obeyed.
    pub(super) fn flaws(&self) -> Vec<String> {
        let repeated = self.units.iter().filter(|unit| unit.repeated).map(|unit| {
            format!("the DMAR table lists {} twice; update the firmware", unit_name(unit.base))
        });
        let regions = self.rmrrs.iter().filter_map(|rmrr| rmrr.region.weakness());
        let paths = self.units.iter().flat_map(|unit| &unit.devices);
        let paths = paths.chain(self.rmrrs.iter().flat_map(|rmrr| &rmrr.owners));
        let ignored = paths.filter(|path| !path.is_possible()).map(|path| {
            format!("the DMAR table names {path}, which is no PCI address and is ignored")
        });
        repeated.chain(regions).chain(ignored).collect()
    }
}

pub(super) const NO_REMAPPING_OFFERED: &str = "firmware does not offer interrupt remapping";

pub(super) fn interrupts_unconfined(cause: &str) -> String {
    format!("{cause}, so memory is confined but interrupts are not: a device can raise any of them")
}
