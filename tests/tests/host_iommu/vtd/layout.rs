//! How a machine is wired, and the DMAR table that its firmware would write.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use ringfence_iommu::Topology;
use ringfence_types::PciAddress;
use ringfence_vtd_model::{Capabilities, Firmware};

use crate::desktop::*;

pub const FIRST_BASE: u64 = 0xfed9_0000;
const BASE_STEP: u64 = 0x1000;

const DRHD: u16 = 0;
const RMRR: u16 = 1;
const RHSA: u16 = 3;
const ENDPOINT_SCOPE: u8 = 1;
const BRIDGE_SCOPE: u8 = 2;

pub struct UnitLayout {
    pub capabilities: Capabilities,
    pub firmware: Firmware,
    pub base: u64,
    pub segment: u16,
    /// `None` makes it the segment's catch-all.
    pub scopes: Option<Vec<PciAddress>>,
}

#[derive(Default)]
pub struct Layout {
    pub units: Vec<UnitLayout>,
    /// Each function that exists, and the unit that its requests really pass.
    pub functions: BTreeMap<PciAddress, Option<usize>>,
    pub bridges: BTreeMap<PciAddress, RangeInclusive<u8>>,
    pub rmrrs: Vec<(Range<u64>, Vec<PciAddress>)>,
    /// The NUMA nodes of the first units.
    pub nodes: Vec<u32>,
    /// Whether the table denies that interrupts can be remapped.
    pub hides_remapping: bool,
}

impl Layout {
    /// One catch-all unit over a two-port card, a bystander, and USB with its reserved range.
    pub fn desktop(capabilities: Capabilities) -> Self {
        let functions = [PORT_A, PORT_B, USB, BYSTANDER];
        Self::default()
            .bridge(ROOT_PORT, 1..=1)
            .unit(capabilities, None, &functions)
            .reserving(USB_RANGE, &[USB])
    }

    /// Adds a unit that the table gives `scopes` and that `functions` really pass.
    pub fn unit(
        mut self,
        capabilities: Capabilities,
        scopes: Option<&[PciAddress]>,
        functions: &[PciAddress],
    ) -> Self {
        let index = self.units.len();
        self.functions.extend(functions.iter().map(|&function| (function, Some(index))));
        self.units.push(UnitLayout {
            capabilities,
            firmware: Firmware::default(),
            base: FIRST_BASE + BASE_STEP * index as u64,
            segment: functions[0].segment,
            scopes: scopes.map(<[_]>::to_vec),
        });
        self
    }

    pub fn bridge(mut self, bridge: PciAddress, buses: RangeInclusive<u8>) -> Self {
        self.functions.entry(bridge).or_default();
        self.bridges.insert(bridge, buses);
        self
    }

    pub fn reserving(mut self, range: Range<u64>, owners: &[PciAddress]) -> Self {
        self.rmrrs.push((range, owners.to_vec()));
        self
    }

    /// Sets the state in which firmware leaves the last unit added.
    pub fn left(mut self, firmware: Firmware) -> Self {
        self.units.last_mut().unwrap().firmware = firmware;
        self
    }

    pub fn dmar(&self) -> Vec<u8> {
        let mut table = [&b"DMAR"[..], &[0; 44]].concat();
        table[8] = 1;
        table[36] = self.units[0].capabilities.host_width as u8 - 1;
        table[37] = u8::from(!self.hides_remapping);
        for unit in &self.units {
            let flags = [u8::from(unit.scopes.is_none()), 0];
            let fields = [&flags[..], &unit.segment.to_le_bytes(), &unit.base.to_le_bytes()];
            table.extend(self.structure(DRHD, &fields, unit.scopes.as_deref().unwrap_or(&[])));
        }
        for (range, owners) in &self.rmrrs {
            let (base, limit) = (range.start.to_le_bytes(), (range.end - 1).to_le_bytes());
            let fields = [&[0, 0][..], &owners[0].segment.to_le_bytes(), &base, &limit];
            table.extend(self.structure(RMRR, &fields, owners));
        }
        for (unit, node) in self.units.iter().zip(&self.nodes) {
            let fields = [&[0; 4][..], &unit.base.to_le_bytes(), &node.to_le_bytes()];
            table.extend(self.structure(RHSA, &fields, &[]));
        }
        let length = table.len() as u32;
        table[4..8].copy_from_slice(&length.to_le_bytes());
        table[9] = table.iter().fold(0u8, |sum, &byte| sum.wrapping_sub(byte));
        table
    }

    fn structure(&self, kind: u16, fields: &[&[u8]], scopes: &[PciAddress]) -> Vec<u8> {
        let mut body = fields.concat();
        body.extend(scopes.iter().flat_map(|&function| self.scope(function)));
        [&kind.to_le_bytes()[..], &(body.len() as u16 + 4).to_le_bytes(), &body].concat()
    }

    /// Names `function` as firmware does: by its root bus, and a hop for each bridge on the way.
    fn scope(&self, function: PciAddress) -> Vec<u8> {
        let parent = |child: &PciAddress| {
            let mut bridges =
                self.bridges.iter().filter(|(bridge, _)| bridge.segment == child.segment);
            bridges.find(|(_, buses)| *buses.start() == child.bus).map(|(bridge, _)| *bridge)
        };
        let path: Vec<_> = std::iter::successors(Some(function), parent).collect();
        let kind = if self.bridges.contains_key(&function) { BRIDGE_SCOPE } else { ENDPOINT_SCOPE };
        let header = [kind, 6 + 2 * path.len() as u8, 0, 0, 0, path[path.len() - 1].bus];
        header
            .into_iter()
            .chain(path.iter().rev().flat_map(|hop| [hop.device, hop.function]))
            .collect()
    }
}

impl Topology for Layout {
    fn functions(&self) -> Vec<PciAddress> {
        self.functions.keys().copied().collect()
    }

    fn buses_behind(&self, bridge: PciAddress) -> Option<RangeInclusive<u8>> {
        self.bridges.get(&bridge).cloned()
    }
}
