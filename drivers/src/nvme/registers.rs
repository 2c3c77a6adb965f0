//! A controller's registers (Linux `NVME_REG_*`, `NVME_CAP_*`, `NVME_CC_*` and `NVME_CSTS_*`).

use core::time::Duration;

pub(super) const CAP: usize = 0x00;
pub(super) const VS: usize = 0x08;
pub(super) const INTMS: usize = 0x0c;
pub(super) const CC: usize = 0x14;
pub(super) const CSTS: usize = 0x1c;
pub(super) const AQA: usize = 0x24;
pub(super) const ASQ: usize = 0x28;
pub(super) const ACQ: usize = 0x30;
pub(super) const CRTO: usize = 0x68;
pub(super) const DOORBELLS: usize = 0x1000;

pub(super) const VS_1_1: u32 = 0x0001_0100;

pub(super) const CC_ENABLE: u32 = 1;
pub(super) const CC_SHUTDOWN: u32 = 0b11 << 14;
pub(super) const CC_SHUTDOWN_NORMAL: u32 = 0b01 << 14;
/// The NVM command set, pages of 4 KiB and round robin are all zeros. These are the sizes of
/// entries, 2^6 and 2^4 bytes.
pub(super) const CC_SETTINGS: u32 = 6 << 16 | 4 << 20;

pub(super) const CSTS_READY: u32 = 1;
pub(super) const CSTS_FATAL: u32 = 1 << 1;
pub(super) const CSTS_SHUTDOWN: u32 = 0b11 << 2;
pub(super) const CSTS_SHUTDOWN_COMPLETE: u32 = 0b10 << 2;

/// CAP.
#[derive(Clone, Copy)]
pub(super) struct Capabilities(pub(super) u64);

impl Capabilities {
    pub(super) fn queue_entries(self) -> usize {
        usize::from(self.0 as u16) + 1
    }

    /// How long it may take to become ready or to stop, given CRTO if it has that. Some drives
    /// have the smaller value there, so the larger holds (Linux `nvme_enable_ctrl`).
    pub(super) fn timeout(self, crto: impl FnOnce() -> u32) -> Duration {
        let with_media = if self.0 & 1 << 59 != 0 { crto() as u16 } else { 0 };
        Duration::from_millis(500) * (u32::from(with_media.max((self.0 >> 24) as u8 as u16)) + 1)
    }

    pub(super) fn doorbell_stride(self) -> usize {
        4 << (self.0 >> 32 & 0xf)
    }

    pub(super) fn has_nvm_commands(self) -> bool {
        self.0 & 1 << 37 != 0
    }

    pub(super) fn has_small_pages(self) -> bool {
        self.0 >> 48 & 0xf == 0
    }
}
