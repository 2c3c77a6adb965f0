//! All that a driver gets of the machine.

use super::{ConfineError, Function, PciError, Slot, bar};
use alloc::sync::Arc;
use ringfence_base::{Clock, DmaPermit, Mmio, Platform};
use ringfence_types::PciAddress;

/// One function as its driver sees it: its own BARs, its own configuration space to read, and a
/// clock. [`Bus::endpoint`](super::Bus::endpoint) makes one.
///
/// Nothing here leads to a bridge, to another function, to other registers or to memory. The
/// fields are private to `pci`, so that holds for the drivers in this crate too.
#[derive(Clone)]
#[non_exhaustive]
pub struct Endpoint {
    function: Function,
    peers: Arc<[Function]>,
    platform: Platform,
    clock: Clock,
}

impl Endpoint {
    pub(super) fn new(function: Function, peers: Arc<[Function]>, platform: Platform) -> Self {
        Self { function, peers, clock: platform.clock(), platform }
    }

    /// One whose BARs are checked against no peer.
    #[cfg(feature = "unchecked")]
    pub(crate) fn unchecked(function: Function, platform: Platform) -> Self {
        Self::new(function, Arc::default(), platform)
    }

    /// Where it is.
    pub fn address(&self) -> PciAddress {
        self.function.address()
    }

    /// Its vendor id and device id.
    pub fn ids(&self) -> (u16, u16) {
        (self.function.vendor_id(), self.function.device_id())
    }

    /// The machine's clock.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// The registers of memory BAR `index`, which must have at least `needed` bytes. A BAR that
    /// covers what is not the function's own is refused.
    pub fn map_bar(&self, index: usize, needed: usize) -> Result<Mmio, PciError> {
        bar::map(&self.platform, &self.function, &self.peers, index, needed)
    }

    /// The offsets in configuration space of its capabilities that have `id`.
    pub fn capabilities(&self, id: u8) -> impl Iterator<Item = usize> {
        self.function.capabilities(id)
    }

    /// Reads a byte of its configuration space.
    pub fn read_config8(&self, offset: usize) -> u8 {
        self.function.config().read8(offset)
    }

    /// Reads an aligned word of its configuration space.
    pub fn read_config32(&self, offset: usize) -> u32 {
        self.function.config().read32(offset)
    }

    /// Makes the registers reachable: full power, the addresses that firmware gave, and no
    /// interrupts. It also mends a function that lost its configuration, and grants no DMA.
    pub async fn wake(&self) -> Result<(), PciError> {
        self.function.wake(&self.clock).await
    }

    /// Turns memory decoding on, which is all that a function at full power needs of
    /// [`Endpoint::wake`].
    pub fn enable_registers(&self) {
        self.function.enable_registers();
    }

    /// Takes the function through D3hot and back.
    pub async fn power_cycle(&self) -> Result<(), PciError> {
        self.function.power_cycle(&self.clock).await
    }

    /// Gives it a function level reset and wakes it again, or says that it has none.
    pub(crate) async fn reset_function(&self) -> Result<bool, PciError> {
        self.function.reset(&self.clock).await
    }

    /// Whether it still answers as the device that was found.
    pub(crate) fn is_present(&self) -> bool {
        self.function.is_present()
    }

    /// Lets the function start DMA, unless it insists on ATS or phantom functions. One that lost
    /// its configuration may have come back with them on.
    ///
    /// # Panics
    /// If `permit` is another function's.
    pub fn enable_bus_master(&self, permit: &DmaPermit) -> Result<(), ConfineError> {
        self.function.use_own_id_only()?;
        self.function.enable_bus_master(permit);
        Ok(())
    }

    /// Forbids the function to start DMA.
    pub fn disable_bus_master(&self) {
        self.function.disable_bus_master();
    }

    /// Its PCI Express link, if it reports one.
    #[doc(hidden)]
    pub fn slot(&self) -> Option<Slot> {
        Slot::of(&self.function, &self.peers)
    }

    /// Has it wait 16 to 55 ms for the answer to a read.
    pub(crate) fn lengthen_completion_timeout(&self) {
        self.function.lengthen_completion_timeout();
    }

    /// Whether it still waits for answers to requests that it made.
    pub fn has_transactions_pending(&self) -> bool {
        self.function.has_transactions_pending()
    }
}
