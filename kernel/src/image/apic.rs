//! Signals to other cores, through the local APIC in the mode that the firmware chose.
//!
//! These never pass the IOMMU, so interrupt remapping does not block them.

use crate::clock;
use crate::machine::Metal;
use core::arch::asm;
use core::time::Duration;
use ringfence_base::{Machine, Mmio};
use ringfence_kernel::frames::PAGE;
use x86_64::registers::model_specific::{ApicBase, ApicBaseFlags, Msr};

const COMMAND_LOW: usize = 0x300;
const COMMAND_HIGH: usize = 0x310;
const X2APIC_COMMAND: u32 = 0x830;
const SEND_PENDING: u32 = 1 << 12;
const ASSERT: u32 = 1 << 14;
const SEND_TIMEOUT: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub enum Signal {
    Nmi,
    /// Resets a core, which then waits for `Start`.
    Init,
    /// Starts it in real mode, at this page below 1 MiB.
    Start(u8),
}

pub enum Apic {
    Mapped(Mmio),
    X2,
}

impl Apic {
    pub fn open() -> Option<Self> {
        let (base, flags) = ApicBase::read();
        if flags.contains(ApicBaseFlags::X2APIC_ENABLE) {
            return Some(Self::X2);
        }
        let registers = Metal.map_registers(base.start_address().as_u64(), PAGE as usize);
        registers.filter(|_| flags.contains(ApicBaseFlags::LAPIC_ENABLE)).map(Self::Mapped)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Mapped(_) => "xAPIC",
            Self::X2 => "x2APIC",
        }
    }

    pub fn reaches(&self, id: u32) -> bool {
        matches!(self, Self::X2) || id < u8::MAX.into()
    }

    /// # Safety
    /// `Init` is sent only to a core that holds no lock, and `Start` names start-up code.
    pub unsafe fn send(&self, id: u32, signal: Signal) {
        let command = ASSERT
            | match signal {
                Signal::Nmi => 0x400,
                Signal::Init => 0x500,
                Signal::Start(page) => 0x600 | u32::from(page),
            };
        match self {
            Self::Mapped(registers) => {
                registers.write32(COMMAND_HIGH, id << 24);
                registers.write32(COMMAND_LOW, command);
                // A signal that never leaves shows as a core that does not answer.
                let sent = || registers.read32(COMMAND_LOW) & SEND_PENDING == 0;
                let _ = clock::shared().spin_until(SEND_TIMEOUT, sent);
            }
            // SAFETY: the APIC is in this mode. The write could overtake stores but for the fences.
            Self::X2 => unsafe {
                asm!("mfence", "lfence", options(nostack, preserves_flags));
                Msr::new(X2APIC_COMMAND).write(u64::from(id) << 32 | u64::from(command));
            },
        }
    }
}
