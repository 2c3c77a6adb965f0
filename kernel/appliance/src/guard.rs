//! What confines the cards: the IOMMU, set up as `protection` asks.

use crate::refusal::Refusal;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};
use ringfence_base::IommuToken;
use ringfence_config::{Config, Rmrr};
use ringfence_drivers::pci::{Bus, ChipsetMask, Function, Weakness};
use ringfence_iommu::{FirmwareTable, Iommu, Options, RmrrPolicy, Topology};
use ringfence_types::PciAddress;

struct Scanned<'a>(&'a Bus);

impl Topology for Scanned<'_> {
    fn functions(&self) -> Vec<PciAddress> {
        self.0.functions().iter().map(Function::address).collect()
    }

    fn buses_behind(&self, bridge: PciAddress) -> Option<RangeInclusive<u8>> {
        self.0.function(bridge)?.buses()
    }
}

pub(crate) struct Guard {
    pub(crate) iommu: Iommu,
    /// Those that the IOMMU does not know of.
    weaknesses: Vec<String>,
}

impl Guard {
    /// Stops all bus masters and turns translation on. `ports` are those that the box may drive.
    pub(crate) fn take_over(
        token: IommuToken,
        firmware: &FirmwareTable,
        ram: Vec<Range<u64>>,
        bus: &Bus,
        config: &Config,
        ports: Vec<PciAddress>,
    ) -> Result<Self, Refusal> {
        let options = Options {
            ram,
            avoid: bus.windows(),
            iova_bits: config.iova_bits,
            ports,
            rmrr: match config.rmrr {
                Rmrr::Refuse => RmrrPolicy::Refuse,
                Rmrr::Map => RmrrPolicy::Map,
                Rmrr::Block => RmrrPolicy::Block,
            },
        };
        let masks = quiet_bus(bus, firmware, &options);
        let (held, failed): (Vec<_>, Vec<_>) = masks.into_iter().partition(ChipsetMask::held);
        held.iter().for_each(|mask| log::info!("{mask}"));
        let mut weaknesses: Vec<_> = failed.iter().map(ToString::to_string).collect();

        let mode = config.protection.mode();
        let iommu = if mode.translates {
            weaknesses.extend(bus.chipset_weaknesses().iter().map(ToString::to_string));
            Iommu::enable(token, firmware, &Scanned(bus), &options)?
        } else {
            Iommu::bypass(token, firmware, &Scanned(bus))?
        };
        weaknesses.extend(mode.weakness.map(String::from));
        Ok(Self { iommu, weaknesses })
    }

    /// Closes a port's routes round the IOMMU, or refuses it. Returns those that stay open.
    pub(crate) fn confine(&mut self, port: &Function) -> Result<Vec<Weakness>, Refusal> {
        let open = if self.iommu.confines() { port.confine()? } else { Vec::new() };
        add_new(&mut self.weaknesses, &open);
        Ok(open)
    }

    pub(crate) fn describe(&self) -> Vec<String> {
        self.iommu.describe()
    }

    pub(crate) fn weaknesses(&self) -> Vec<String> {
        let mut all = self.iommu.weaknesses();
        all.extend_from_slice(&self.weaknesses);
        all
    }
}

/// Ports behind one bridge share its weaknesses, and each is listed once.
pub(crate) fn add_new(lines: &mut Vec<String>, weaknesses: &[Weakness]) {
    for line in weaknesses.iter().map(ToString::to_string) {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
}

/// Stops every bus master but those that firmware still drives. The box's own ports are stopped
/// even if they own an RMRR, since a boot ROM's rings lie outside it.
pub(crate) fn quiet_bus(
    bus: &Bus,
    firmware: &FirmwareTable,
    options: &Options,
) -> Vec<ChipsetMask> {
    let masks = bus.mask_chipset_errors();
    bus.stop_bus_masters(&firmware.driven_by_firmware(&Scanned(bus), options));
    options
        .ports
        .iter()
        .filter_map(|&port| bus.function(port))
        .for_each(Function::disable_bus_master);
    masks
}
