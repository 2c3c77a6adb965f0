//! Configuration space through a pair of I/O ports, for a machine that has no MCFG table.
//!
//! This is PCI's configuration mechanism 1 (Linux arch/x86/pci/direct.c, pci_conf1_read). It reaches
//! segment 0, and only the first 256 bytes of each function.

use super::header::SPACE;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;
use ringfence_base::{Clock, Mmio, Registers};

const ADDRESS: usize = 0;
const DATA: usize = 4;
const ENABLE: u32 = 1 << 31;
const CONVENTIONAL_SPACE: usize = 256;
const FUNCTIONS: usize = 1 << 16;
/// A core that keeps the ports for this long has been halted by a panic, which needs them to stop DMA.
const LONGEST_TURN: Duration = Duration::from_secs(1);

/// The ports, laid out as ECAM is. What they cannot reach reads as all ones, and ignores writes.
pub(super) fn as_ecam(ports: Mmio, clock: Clock) -> Mmio {
    Mmio::emulated(Arc::new(Ports { ports, clock, busy: false.into() }), FUNCTIONS * SPACE)
}

struct Ports {
    ports: Mmio,
    clock: Clock,
    /// Set from the write of an address until its data has moved.
    busy: AtomicBool,
}

impl Ports {
    /// Selects the register at `offset`, and gives `access` the place of its data port.
    fn select<T>(&self, offset: usize, access: impl FnOnce(usize) -> T) -> Option<T> {
        let (function, register) = (offset / SPACE, offset % SPACE);
        (register < CONVENTIONAL_SPACE).then(|| {
            let take_turn = || !self.busy.swap(true, Ordering::Acquire);
            let _ = self.clock.spin_until(LONGEST_TURN, take_turn);
            self.ports.write32(ADDRESS, ENABLE | (function << 8 | register & !3) as u32);
            let outcome = access(DATA + register % 4);
            self.busy.store(false, Ordering::Release);
            outcome
        })
    }
}

impl Registers for Ports {
    fn read(&self, offset: usize, width: usize) -> u64 {
        let read = |data| match width {
            1 => self.ports.read8(data).into(),
            2 => self.ports.read16(data).into(),
            _ => self.ports.read32(data).into(),
        };
        self.select(offset, read).unwrap_or(u64::MAX)
    }

    fn write(&self, offset: usize, width: usize, value: u64) {
        self.select(offset, |data| match width {
            1 => self.ports.write8(data, value as u8),
            2 => self.ports.write16(data, value as u16),
            _ => self.ports.write32(data, value as u32),
        });
    }
}
