//! Ownership of the machine: its clock, its memory, and registers that are claimed once.

use crate::claims::{Claims, Kind};
use crate::{ClaimError, Clock, Direction, Machine, Mmio, OutOfMemory, Pages, Pool};
use alloc::sync::Arc;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering};
use spin::Mutex;

/// The machine, for the code that deals it out: the kernel, the IOMMU, the PCI bus and the
/// appliance. A driver never gets one. A clone shares the same claims.
#[derive(Clone)]
#[non_exhaustive]
pub struct Platform(Arc<Shared>);

struct Shared {
    machine: Arc<dyn Machine>,
    claims: Mutex<Claims>,
    token_taken: AtomicBool,
}

impl Platform {
    /// Takes ownership of `machine`.
    ///
    /// # Safety
    /// No other `Platform` stands for the same machine, and nothing else maps its registers. The
    /// physical address of each block that it allocates is the one at which devices find it.
    pub unsafe fn new(machine: Arc<dyn Machine>) -> Self {
        let claims = Mutex::new(Claims::default());
        Self(Arc::new(Shared { machine, claims, token_taken: AtomicBool::new(false) }))
    }

    /// [`Platform::new`] without the promise, for a model and for the signatures of release 0.1.
    /// Each call starts with no claims and a new token.
    #[cfg(feature = "unchecked")]
    pub fn unchecked(machine: Arc<dyn Machine>) -> Self {
        // SAFETY: whoever turns the feature on makes the promise. The image does not.
        unsafe { Self::new(machine) }
    }

    /// The machine's clock.
    pub fn clock(&self) -> Clock {
        self.0.machine.clock()
    }

    /// Memory for an IOMMU's tables and queues, as [`Machine::allocate`] describes.
    pub fn allocate(
        &self,
        len: usize,
        align: usize,
        node: Option<u32>,
    ) -> Result<Pages, OutOfMemory> {
        self.0.machine.allocate(len, align, node)
    }

    /// Fresh memory for DMA, as [`Machine::allocate`] describes. It is never seen as anything but a
    /// pool of this direction, so it can be mapped with no other permission.
    pub fn pool<D: Direction>(
        &self,
        len: usize,
        align: usize,
        node: Option<u32>,
    ) -> Result<Pool<D>, OutOfMemory> {
        self.allocate(len, align, node).map(Pool::dedicate)
    }

    /// Writes cache lines to memory, as [`Machine::flush`] describes.
    pub fn flush(&self, pages: &Pages, offset: usize, len: usize) {
        self.0.machine.flush(pages, offset, len);
    }

    /// Maps `len` bytes of registers for `owner` alone, for good. The owner's name is for the
    /// message that a later claim gets, as in "belongs to the local APIC".
    pub fn claim(&self, owner: &str, physical: u64, len: usize) -> Result<Mmio, ClaimError> {
        self.map(Kind::Exclusive, owner, physical, len)
    }

    /// Fails if any of `range` has an owner. Chipset registers do not count, since they may rightly
    /// lie within a BAR, as a framebuffer or a UART does.
    pub fn check_unclaimed(&self, range: &Range<u64>) -> Result<(), ClaimError> {
        self.0.claims.lock().check_owners(range)
    }

    /// Keeps `range` from every later claim, without mapping it. It may overlap earlier claims.
    pub fn reserve(&self, owner: &str, range: Range<u64>) {
        self.record(Kind::Exclusive, owner, range);
    }

    /// Keeps `range` from every later claim but those of [`IommuToken::claim`]. Each unit that
    /// firmware lists is reserved before PCI is scanned, whether or not it will be used.
    pub fn reserve_for_iommu(&self, owner: &str, range: Range<u64>) {
        self.record(Kind::Iommu, owner, range);
    }

    /// Keeps `range` from every BAR, as [`Platform::share`] does, without mapping it.
    pub fn reserve_shared(&self, owner: &str, range: Range<u64>) {
        self.record(Kind::Chipset, owner, range);
    }

    /// The right to program the IOMMU. Only the first call gets it.
    pub fn take_iommu_token(&self) -> Option<IommuToken> {
        let taken = self.0.token_taken.swap(true, Ordering::Relaxed);
        (!taken).then(|| IommuToken(self.clone()))
    }

    /// Maps PCI configuration space, of which firmware may overstate the length. `measure` sees the
    /// first `least` bytes and says how many are really there, up to `most`. The claim stops short,
    /// at a multiple of `least`, of anything that was claimed before.
    #[doc(hidden)]
    pub fn claim_config_space(
        &self,
        owner: &str,
        physical: u64,
        (least, most): (usize, usize),
        measure: impl FnOnce(&Mmio) -> usize,
    ) -> Result<Mmio, ClaimError> {
        let first = self.map(Kind::ConfigSpace, owner, physical, least)?;
        let mut len = measure(&first).min(most);
        let mut claims = self.0.claims.lock();
        while len > least {
            let range = span(physical, len)?;
            let rest = physical + least as u64..range.end;
            if let Err(ClaimError::Taken { range, .. }) = claims.check(Kind::ConfigSpace, &rest) {
                len = range.start.saturating_sub(physical) as usize / least * least;
            } else if let Some(whole) = self.0.machine.map_registers(physical, len) {
                claims.record(Kind::ConfigSpace, owner, range);
                return Ok(whole);
            } else {
                // Some of it is RAM. Chipsets decode a power of two of buses.
                len = len.div_ceil(least).next_power_of_two() / 2 * least;
            }
        }
        Ok(first)
    }

    /// Maps chipset registers that firmware names, such as a timer's or a watchdog's. They may
    /// overlap each other and PCI configuration space. No device's BAR is mapped over them.
    ///
    /// # Safety
    /// The caller starts no DMA through them, and gives them to no driver.
    pub unsafe fn share(&self, owner: &str, physical: u64, len: usize) -> Result<Mmio, ClaimError> {
        self.map(Kind::Chipset, owner, physical, len)
    }

    fn map(&self, kind: Kind, owner: &str, physical: u64, len: usize) -> Result<Mmio, ClaimError> {
        let range = span(physical, len)?;
        let mut claims = self.0.claims.lock();
        claims.check(kind, &range)?;
        let registers = self.0.machine.map_registers(physical, len);
        let registers = registers.ok_or(ClaimError::Unmappable)?;
        claims.record(kind, owner, range);
        Ok(registers)
    }

    fn record(&self, kind: Kind, owner: &str, range: Range<u64>) {
        if !range.is_empty() {
            self.0.claims.lock().record(kind, owner, range);
        }
    }
}

fn span(physical: u64, len: usize) -> Result<Range<u64>, ClaimError> {
    let end = physical.checked_add(len as u64).filter(|_| len > 0);
    Ok(physical..end.ok_or(ClaimError::Unmappable)?)
}

/// The right to program the IOMMU, or to choose to do without it.
///
/// A machine has one, and a take-over consumes it. Nothing can therefore turn translation off
/// under a running IOMMU, or get permits for unconfined DMA beside it.
#[non_exhaustive]
pub struct IommuToken(Platform);

impl IommuToken {
    /// The machine that it is for.
    pub fn platform(&self) -> &Platform {
        &self.0
    }

    /// Maps a unit's registers, or a queue that firmware left to it. Unlike [`Platform::claim`],
    /// this may overlap what was reserved or claimed for the IOMMU before.
    pub fn claim(&self, owner: &str, physical: u64, len: usize) -> Result<Mmio, ClaimError> {
        self.0.map(Kind::Iommu, owner, physical, len)
    }
}
