//! Finding every function, and stopping those that firmware left running.

use super::header::{self, express};
use super::{EcamRegion, Endpoint, Function, ports};
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;
use ringfence_base::{Mmio, Platform};
use ringfence_types::PciAddress;
use ringfence_types::few::sort_few;
use spin::Once;

const DEVICES: u8 = 32;
const FUNCTIONS: u8 = 8;
/// How long stopped endpoints get to finish their requests before their bridges close.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(10);

/// Where every PC has its first I/O APIC. The kernel reserves any others that firmware lists.
const IO_APIC: Range<u64> = 0xfec0_0000..0xfec0_1000;
/// A write here is an interrupt, and the local APIC's registers lie at the start.
const INTERRUPT_WINDOW: Range<u64> = 0xfee0_0000..0xfef0_0000;

/// Every PCI function of the machine, as firmware numbered them.
pub struct Bus {
    pub(super) platform: Platform,
    /// In order of address.
    functions: Vec<Function>,
    ecam: Vec<Range<u64>>,
    /// The registers of the link to the chipset, once they are claimed.
    pub(super) dmi: Once<Option<Mmio>>,
}

impl Bus {
    /// Claims configuration space and the interrupt controllers, and finds the functions on each
    /// root bus and behind its bridges. It writes nothing. A region that cannot be claimed is
    /// reported and skipped, so a second bus on the same platform is empty.
    pub fn enumerate(platform: &Platform, regions: &[EcamRegion]) -> Self {
        reserve_interrupt_controllers(platform);
        let (mut functions, mut ecam) = (Vec::new(), Vec::new());
        for region in regions {
            let (usable, range, space) = match region.claim(platform) {
                Ok(claimed) => claimed,
                Err(why) => {
                    log::warn!(
                        "PCI segment {} is skipped: the MCFG table puts it at {:#x}, which cannot \
                         be mapped ({why}); update the firmware",
                        region.segment,
                        region.base
                    );
                    continue;
                }
            };
            if usable.buses != region.buses {
                log::warn!(
                    "PCI segment {}: the MCFG table overstates it; buses above {:#x} are left out",
                    region.segment,
                    usable.buses.end()
                );
            }
            ecam.push(range);
            Scan::new(&usable, space, true, &mut functions).root_buses();
        }
        Self::of(platform, functions, ecam)
    }

    /// As [`Bus::enumerate`], on a machine without an MCFG table. `ports` are the eight I/O ports
    /// from 0xcf8. No function that is found this way can be [confined](Function::confine).
    #[doc(hidden)]
    pub fn enumerate_by_ports(platform: &Platform, ports: Mmio) -> Self {
        reserve_interrupt_controllers(platform);
        let region = EcamRegion { segment: 0, base: 0, buses: 0..=u8::MAX };
        let mut functions = Vec::new();
        let space = ports::as_ecam(ports, platform.clock());
        Scan::new(&region, space, false, &mut functions).root_buses();
        Self::of(platform, functions, Vec::new())
    }

    fn of(platform: &Platform, mut functions: Vec<Function>, ecam: Vec<Range<u64>>) -> Self {
        sort_few(&mut functions, Function::address);
        functions.dedup_by_key(|function| function.address());
        Self { platform: platform.clone(), functions, ecam, dmi: Once::new() }
    }

    /// All functions, in order of address.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The function at `address`.
    pub fn function(&self, address: PciAddress) -> Option<&Function> {
        let index = self.functions.binary_search_by_key(&address, Function::address).ok()?;
        self.functions.get(index)
    }

    /// What the driver of `function` may have of it.
    pub fn endpoint(&self, function: &Function) -> Endpoint {
        let above = |function: &Function| function.bridges().next().map(Function::address);
        let peers = self.functions.iter().filter(|peer| above(peer) == above(function));
        Endpoint::new(function.clone(), peers.cloned().collect(), self.platform.clone())
    }

    /// The addresses that PCI routes to devices, which no IOVA may use: a switch would deliver such
    /// a request without asking the IOMMU.
    pub fn windows(&self) -> Vec<Range<u64>> {
        let mut windows = self.ecam.clone();
        for function in self.functions.iter().filter(|function| function.is_on_root_bus()) {
            windows.extend(function.windows());
            // Sizing a live chipset BAR is unsafe, but a BAR is never larger than its alignment.
            let bars = function.bar_addresses();
            windows.extend(bars.map(|(_, at)| at..at.saturating_add(1 << at.trailing_zeros())));
        }
        sort_few(&mut windows, |window| window.start);
        windows.dedup_by(|next, merged| {
            let touches = next.start <= merged.end;
            if touches {
                merged.end = merged.end.max(next.end);
            }
            touches
        });
        windows
    }

    /// Turns bus mastering off everywhere, and at the bridges too, since a hostile card can ignore
    /// its own bit. It leaves alone the functions in `spared` with everything above and below them,
    /// and the parts of the chipset that firmware may still be driving.
    pub fn stop_bus_masters(&self, spared: &[PciAddress]) {
        let (bridges, endpoints): (Vec<_>, Vec<_>) = self
            .functions
            .iter()
            .filter(|function| !self.spares(function, spared))
            .partition(|function| function.is_bridge());
        endpoints.iter().for_each(|endpoint| endpoint.disable_bus_master());
        // A closed bridge answers with errors, which some firmware treats as fatal. An endpoint
        // that does not drain is cut off all the same.
        let _ = self.platform.clock().spin_until(DRAIN_TIMEOUT, || {
            !endpoints.iter().any(|endpoint| endpoint.has_transactions_pending())
        });
        bridges.iter().rev().for_each(|bridge| bridge.disable_bus_master());
    }

    /// Whether [`Bus::stop_bus_masters`] leaves `function` alone.
    #[doc(hidden)]
    pub fn spares(&self, function: &Function, spared: &[PciAddress]) -> bool {
        let mut spared = spared.iter().filter_map(|&address| self.function(address));
        function.belongs_to_firmware() || spared.any(|other| on_one_path(function, other))
    }

    /// The endpoints that are not network cards.
    #[doc(hidden)]
    pub fn other_than_network(&self) -> impl Iterator<Item = PciAddress> {
        let others = self.functions.iter().filter(|it| !it.is_bridge() && !it.is_network());
        others.map(Function::address)
    }
}

fn reserve_interrupt_controllers(platform: &Platform) {
    platform.reserve("the I/O APIC", IO_APIC);
    platform.reserve("the local APIC", INTERRUPT_WINDOW);
}

fn on_one_path(one: &Function, other: &Function) -> bool {
    let leads_to = |upper: &Function, lower: &Function| {
        lower.bridges().chain([lower]).any(|function| function.address() == upper.address())
    };
    leads_to(one, other) || leads_to(other, one)
}

/// A depth-first walk of one ECAM region.
struct Scan<'a> {
    region: &'a EcamRegion,
    space: Mmio,
    /// Whether `space` reaches beyond each function's first 256 bytes.
    extended: bool,
    /// Buses that lie behind a bridge whose walk is complete.
    claimed: [bool; 256],
    found: &'a mut Vec<Function>,
}

impl<'a> Scan<'a> {
    fn new(
        region: &'a EcamRegion,
        space: Mmio,
        extended: bool,
        found: &'a mut Vec<Function>,
    ) -> Self {
        Self { region, space, extended, claimed: [false; _], found }
    }

    /// Only AML names the root buses, so every bus that no bridge claims is tried as one.
    fn root_buses(&mut self) {
        for bus in self.region.buses.clone() {
            if !self.claimed[usize::from(bus)] {
                self.tree(bus);
            }
        }
    }

    /// Walks with a stack of its own, since a hostile card can nest 255 bridges.
    fn tree(&mut self, root: u8) {
        let mut open = Vec::from([Level { bridge: None, bus: root, next: 0 }]);
        while let Some(level) = open.last_mut() {
            if let Some(function) = self.next_function(level) {
                if let Some(buses) = function.buses() {
                    open.push(Level {
                        bridge: Some(function.clone()),
                        bus: *buses.start(),
                        next: 0,
                    });
                }
                self.found.push(function);
            } else if let Some(buses) = open.pop().and_then(|level| level.bridge?.buses()) {
                buses.for_each(|bus| self.claimed[usize::from(bus)] = true);
            }
        }
    }

    fn next_function(&self, level: &mut Level) -> Option<Function> {
        let ari = level.bridge.as_ref().is_some_and(forwards_ari);
        // A link has one device, though some answer to every device number.
        let is_link = level.bridge.as_ref().is_some_and(Function::leads_to_link);
        let devices = if is_link && !ari { 1 } else { DEVICES };
        while level.next < u16::from(devices) * u16::from(FUNCTIONS) {
            let id = u16::from(level.bus) << 8 | level.next;
            let address = PciAddress::from_requester_id(self.region.segment, id);
            let function = self.probe(address, level.bridge.as_ref());
            let has_more = ari
                || address.function != 0
                || function.as_ref().is_some_and(Function::is_multifunction);
            level.next += if has_more { 1 } else { FUNCTIONS.into() };
            if function.is_some() {
                return function;
            }
        }
        None
    }

    fn probe(&self, address: PciAddress, parent: Option<&Function>) -> Option<Function> {
        let first = usize::from(*self.region.buses.start()) << 8;
        let index = usize::from(address.requester_id()) - first;
        let config = self.space.window(index * header::SPACE, header::SPACE)?;
        // A bridge may only hand out buses that were handed to it, and that nothing else has.
        let allowed = parent.and_then(Function::buses).unwrap_or(self.region.buses.clone());
        Function::probe(address, config, self.extended, parent, |buses| {
            !buses.is_empty()
                && *buses.start() > address.bus
                && buses.end() <= allowed.end()
                && !buses.clone().any(|bus| self.claimed[usize::from(bus)])
        })
    }
}

/// A bus that is being walked.
struct Level {
    bridge: Option<Function>,
    bus: u8,
    /// The device and function number to try next.
    next: u16,
}

/// With ARI, the device number is part of the function number.
fn forwards_ari(bridge: &Function) -> bool {
    bridge.capability(express::ID).is_some_and(|at| {
        let config = bridge.config();
        config.read16(at + express::FLAGS) & express::VERSION >= 2
            && config.read16(at + express::DEVICE_CONTROL_2) & express::ARI_FORWARDING != 0
    })
}
