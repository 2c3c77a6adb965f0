//! One PCI function: its identity, BARs, power state and right to master the bus.

use super::PciError;
use super::capability::Capabilities;
use super::header::{self, express, msi, msix, power, sriov};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::iter::successors;
use core::ops::{Range, RangeInclusive};
use core::time::Duration;
use ringfence_base::{Clock, DmaPermit, Mmio, yield_now};
use ringfence_types::PciAddress;
use spin::Once;

/// A function must be left alone this long after it enters or leaves D3hot
/// (Linux drivers/pci/pci.h, PCI_PM_D3HOT_WAIT).
const D3_RECOVERY: Duration = Duration::from_millis(10);
/// The same after a function level reset: 100 ms by the specification, and 250 ms more for some of
/// Intel's drives (Linux drivers/pci/quirks.c, delay_250ms_after_flr).
const RESET_RECOVERY: Duration = Duration::from_millis(350);
/// The device and vendor id of the IDT switch that has erratum 36.
const IDT_SWITCH: u32 = 0x80b5_111d;

/// One PCI function, for the owner of the bus: it leads to the bridges above. A driver gets an
/// [`Endpoint`](super::Endpoint) instead. Its identity is what it reported when the bus was scanned.
#[derive(Clone)]
pub struct Function(Arc<Found>);

struct Found {
    address: PciAddress,
    config: Mmio,
    extended: bool,
    parent: Option<Function>,
    ids: u32,
    class_and_revision: u32,
    header_type: u8,
    capabilities: Capabilities,
    /// What firmware programmed, which a function forgets when it loses power or its link.
    bars: Vec<u32>,
    device_control: u16,
    mapped: [Once<Mmio>; header::ENDPOINT_BARS],
    buses: Option<RangeInclusive<u8>>,
    has_no_peers: Once<bool>,
}

impl Function {
    /// The function whose space is `config`, if one answers. A bridge keeps its buses only if
    /// `may_claim` agrees.
    pub(super) fn probe(
        address: PciAddress,
        config: Mmio,
        extended: bool,
        parent: Option<&Function>,
        may_claim: impl FnOnce(&RangeInclusive<u8>) -> bool,
    ) -> Option<Self> {
        let ids = config.read32(header::IDS);
        if matches!(ids as u16, 0 | u16::MAX) {
            return None;
        }
        let header_type = config.read8(header::HEADER_TYPE);
        let (bars, buses) = match header_type & !header::HEADER_MULTIFUNCTION {
            header::HEADER_ENDPOINT => (header::ENDPOINT_BARS, None),
            header::HEADER_BRIDGE => {
                let buses =
                    config.read8(header::SECONDARY_BUS)..=config.read8(header::SUBORDINATE_BUS);
                (header::BRIDGE_BARS, Some(buses).filter(may_claim))
            }
            _ => (0, None),
        };
        let capabilities = Capabilities::read(&config);
        let express = capabilities.standard(express::ID).next();
        Some(Self(Arc::new(Found {
            address,
            parent: parent.cloned(),
            ids,
            class_and_revision: config.read32(header::CLASS_AND_REVISION),
            header_type,
            capabilities,
            bars: (0..bars).map(|index| config.read32(header::bar(index))).collect(),
            device_control: express.map_or(0, |at| config.read16(at + express::DEVICE_CONTROL)),
            mapped: Default::default(),
            buses,
            has_no_peers: Once::new(),
            config,
            extended,
        })))
    }

    /// Where it is.
    pub fn address(&self) -> PciAddress {
        self.0.address
    }

    /// The vendor id.
    pub fn vendor_id(&self) -> u16 {
        self.0.ids as u16
    }

    /// The device id.
    pub fn device_id(&self) -> u16 {
        (self.0.ids >> 16) as u16
    }

    /// The base class and subclass.
    pub fn class(&self) -> u16 {
        (self.0.class_and_revision >> 16) as u16
    }

    /// The buses behind it, from secondary to subordinate, if it is a configured bridge.
    pub fn buses(&self) -> Option<RangeInclusive<u8>> {
        self.0.buses.clone()
    }

    /// The bridges between it and its root bus, nearest first.
    pub fn bridges(&self) -> impl Iterator<Item = &Function> {
        successors(self.0.parent.as_ref(), |bridge| bridge.0.parent.as_ref())
    }

    /// Whether it still answers as the device that was found.
    pub fn is_present(&self) -> bool {
        // With source validation on, that switch drops the answers of a function which has lost its
        // link, until a write tells the function its bus number (Linux drivers/pci/quirks.c,
        // pci_idt_bus_quirk).
        if self.bridges().next().is_some_and(|bridge| bridge.0.ids == IDT_SWITCH) {
            self.config().write16(header::IDS, self.vendor_id());
        }
        self.config().read32(header::IDS) == self.0.ids
    }

    /// Lets the function, and the bridges above it, pass DMA.
    ///
    /// # Panics
    /// If `permit` is another function's.
    pub fn enable_bus_master(&self, permit: &DmaPermit) {
        assert_eq!(permit.function(), self.address(), "the DMA permit is for another function");
        for function in self.bridges().chain([self]) {
            function.update16(header::COMMAND, 0, header::COMMAND_BUS_MASTER);
        }
    }

    /// Forbids the function to start DMA. Its bridges stay open, as other ports may share them.
    /// This takes no lock, so a panic may call it.
    pub fn disable_bus_master(&self) {
        self.update16(header::COMMAND, header::COMMAND_BUS_MASTER, 0);
    }

    /// See [`Endpoint::wake`](super::Endpoint::wake).
    pub(super) async fn wake(&self, clock: &Clock) -> Result<(), PciError> {
        if !self.is_present() {
            return Err(PciError::Gone);
        }
        if self.power_state() != 0 {
            self.set_power_state(0, clock).await;
            if self.power_state() != 0 {
                return Err(PciError::Asleep);
            }
        }
        self.restore_bars();
        yield_now().await;
        self.restore_express_controls();
        self.enable_registers();
        Ok(())
    }

    /// Turns memory decoding on, here and in the bridges above.
    pub(super) fn enable_registers(&self) {
        for bridge in self.bridges() {
            bridge.update16(header::COMMAND, 0, header::COMMAND_MEMORY);
        }
        self.update16(header::COMMAND, 0, header::COMMAND_MEMORY | header::COMMAND_NO_INTX);
    }

    /// Takes the function through D3hot and back.
    pub(super) async fn power_cycle(&self, clock: &Clock) -> Result<(), PciError> {
        self.set_power_state(power::D3_HOT, clock).await;
        self.wake(clock).await
    }

    /// See [`Endpoint::reset_function`](super::Endpoint::reset_function).
    pub(super) async fn reset(&self, clock: &Clock) -> Result<bool, PciError> {
        let can_reset = |at: &usize| {
            self.config().read32(at + express::DEVICE_CAPABILITIES) & express::CAN_RESET != 0
        };
        let Some(at) = self.capability(express::ID).filter(can_reset) else { return Ok(false) };
        self.update16(at + express::DEVICE_CONTROL, 0, express::FUNCTION_RESET);
        clock.sleep(RESET_RECOVERY).await;
        self.wake(clock).await.map(|()| true)
    }

    fn power_state(&self) -> u16 {
        self.capability(power::ID)
            .map_or(0, |at| self.config().read16(at + power::CONTROL) & power::STATE)
    }

    async fn set_power_state(&self, state: u16, clock: &Clock) {
        if let Some(at) = self.capability(power::ID) {
            self.update16(at + power::CONTROL, power::STATE, state);
            clock.sleep(D3_RECOVERY).await;
        }
    }

    fn restore_bars(&self) {
        for (index, &value) in self.0.bars.iter().enumerate() {
            if self.config().read32(header::bar(index)) != value {
                self.update16(header::COMMAND, header::COMMAND_MEMORY, 0);
                self.config().write32(header::bar(index), value);
            }
        }
    }

    fn restore_express_controls(&self) {
        if let Some(at) = self.capability(express::ID) {
            // This holds the payload size, which must match the bridge's.
            let unwanted = express::PHANTOM_FUNCTIONS | express::NO_SNOOP | express::FUNCTION_RESET;
            self.update16(at + express::DEVICE_CONTROL, !0, self.0.device_control & !unwanted);
        }
        if let Some(at) = self.capability(msi::ID) {
            self.update16(at + msi::CONTROL, msi::ENABLE, 0);
        }
        if let Some(at) = self.capability(msix::ID) {
            self.update16(at + msix::CONTROL, msix::ENABLE, 0);
        }
        if let Some(at) = self.extended_capability(sriov::ID) {
            self.update16(at + sriov::CONTROL, sriov::VF_ENABLE, 0);
        }
    }

    /// Whether it still waits for answers to requests that it made.
    pub(super) fn has_transactions_pending(&self) -> bool {
        self.capability(express::ID).is_some_and(|at| {
            let status = self.config().read16(at + express::DEVICE_STATUS);
            status != u16::MAX && status & express::TRANSACTIONS_PENDING != 0
        })
    }

    /// The low word of BAR `index`, as firmware programmed it.
    pub(super) fn assigned_bar(&self, index: usize) -> u32 {
        self.0.bars[index]
    }

    /// The registers of BAR `index`, once they are claimed. They are kept, since a claim is made
    /// only once and a port may be opened again.
    pub(super) fn mapped_bar(&self, index: usize) -> &Once<Mmio> {
        &self.0.mapped[index]
    }

    /// Whether the chipset has been found to pass no request from this root port to another.
    pub(super) fn has_no_peers(&self) -> &Once<bool> {
        &self.0.has_no_peers
    }

    /// The index and address of each memory BAR that has one.
    pub(super) fn bar_addresses(&self) -> impl Iterator<Item = (usize, u64)> {
        let mut words = self.0.bars.iter().copied().enumerate();
        core::iter::from_fn(move || {
            loop {
                let (index, low) = words.next()?;
                if low & header::BAR_IO != 0 {
                    continue;
                }
                let wide = low & header::BAR_TYPE == header::BAR_64_BIT;
                let high = if wide { words.next()?.1 } else { 0 };
                let address = (u64::from(high) << 32 | u64::from(low)) & !header::BAR_FLAGS;
                if address != 0 {
                    return Some((index, address));
                }
            }
        })
    }

    /// The memory ranges that a bridge passes down.
    pub(super) fn windows(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let config = self.config();
        let window = |register: u32, base_high: u32, limit_high: u32| {
            let address = |high: u32, low: u32| {
                u64::from(high) << 32 | u64::from(low & header::WINDOW_ADDRESS) << 16
            };
            let end = address(limit_high, register >> 16).saturating_add(header::WINDOW_GRANULE);
            // A bridge that lacks a window reads zero there.
            (register != 0).then(|| address(base_high, register)..end)
        };
        let windows = self.is_bridge().then(|| {
            let prefetch = config.read32(header::PREFETCH_WINDOW);
            let wide = prefetch & header::WINDOW_64_BIT != 0;
            let high = |offset| if wide { config.read32(offset) } else { 0 };
            let (base, limit) =
                (high(header::PREFETCH_BASE_HIGH), high(header::PREFETCH_LIMIT_HIGH));
            [window(config.read32(header::MEMORY_WINDOW), 0, 0), window(prefetch, base, limit)]
        });
        windows.into_iter().flatten().flatten().filter(|window| !window.is_empty())
    }

    pub(crate) fn is_ethernet(&self) -> bool {
        self.class() == header::CLASS_ETHERNET
    }

    pub(super) fn is_network(&self) -> bool {
        self.class() >> 8 == header::BASE_CLASS_NETWORK
    }

    pub(super) fn is_bus_master(&self) -> bool {
        self.config().read16(header::COMMAND) & header::COMMAND_BUS_MASTER != 0
    }

    pub(super) fn is_bridge(&self) -> bool {
        self.0.header_type & !header::HEADER_MULTIFUNCTION == header::HEADER_BRIDGE
    }

    pub(super) fn is_multifunction(&self) -> bool {
        self.0.header_type & header::HEADER_MULTIFUNCTION != 0
    }

    pub(super) fn is_on_root_bus(&self) -> bool {
        self.0.parent.is_none()
    }

    /// Firmware emulates a keyboard through the chipset's USB controllers and may hang when they
    /// stop. The class is believed only on a root bus, where no card can be plugged in.
    pub(super) fn belongs_to_firmware(&self) -> bool {
        use header::{CLASS_HOST_BRIDGE, CLASS_ISA_BRIDGE, CLASS_USB};
        self.is_on_root_bus()
            && matches!(self.class(), CLASS_HOST_BRIDGE | CLASS_ISA_BRIDGE | CLASS_USB)
    }

    pub(super) fn revision(&self) -> u8 {
        self.0.class_and_revision as u8
    }

    /// Its role in PCI Express, or `None` for a conventional function.
    pub(super) fn port_type(&self) -> Option<u16> {
        let at = self.capability(express::ID)?;
        Some(self.config().read16(at + express::FLAGS) & express::PORT_TYPE)
    }

    pub(super) fn leads_to_link(&self) -> bool {
        matches!(self.port_type(), Some(express::ROOT_PORT | express::DOWNSTREAM_PORT))
    }

    pub(super) fn config(&self) -> &Mmio {
        &self.0.config
    }

    /// Whether its space is reached beyond the first 256 bytes.
    pub(super) fn has_extended_space(&self) -> bool {
        self.0.extended
    }

    pub(super) fn all_capabilities(&self) -> &Capabilities {
        &self.0.capabilities
    }

    pub(super) fn capabilities(&self, id: u8) -> impl Iterator<Item = usize> {
        self.0.capabilities.standard(id)
    }

    pub(super) fn capability(&self, id: u8) -> Option<usize> {
        self.capabilities(id).next()
    }

    pub(super) fn extended_capabilities(&self, id: u16) -> impl Iterator<Item = usize> {
        self.0.capabilities.extended(id)
    }

    pub(super) fn extended_capability(&self, id: u16) -> Option<usize> {
        self.extended_capabilities(id).next()
    }

    /// Clears and sets bits of a register, writing even if that changes nothing, for the sake of a
    /// hypervisor's copy. A function that is gone reads as all ones, which must never be written to
    /// one that has just come back.
    pub(super) fn update16(&self, offset: usize, clear: u16, set: u16) {
        let old = self.config().read16(offset);
        let new = if old == u16::MAX { set } else { old & !clear | set };
        self.config().write16(offset, new);
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{:04x}:{:04x}]", self.address(), self.vendor_id(), self.device_id())
    }
}
