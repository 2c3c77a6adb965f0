//! Drives that depart from the specification, by vendor and device (Linux `nvme_id_table`).
//!
//! What costs other drives nothing is done for all: lists of pages are aligned to 512 bytes and
//! end short of their page, and the queue has medium priority. No domain has addresses beyond 48 bits.

use core::time::Duration;

type Ids = (u16, u16);

const PM1725: [Ids; 2] = [(0x144d, 0xa821), (0x144d, 0xa822)];
/// Seagate's Nytro, HGST's adapter, WDC's SN200 and Memblaze's PBlaze4.
const SLOW_TO_DISABLE: [Ids; 4] =
    [(0x1bb1, 0x0100), (0x1c58, 0x0003), (0x1c58, 0x0023), (0x1c5f, 0x0540)];
const APPLE: u16 = 0x106b;

/// How long its status must not be read after it is disabled (`NVME_QUIRK_DELAY_BEFORE_CHK_RDY`).
pub(super) fn pause_after_disabling(ids: Ids) -> Duration {
    let is_slow = PM1725.contains(&ids) || SLOW_TO_DISABLE.contains(&ids);
    Duration::from_millis(if is_slow { 2300 } else { 0 })
}

/// The entries that a queue can have. A PM1725 may say one, and take 64 (`nvme_pci_enable`).
pub(super) fn queue_entries(ids: Ids, stated: usize) -> usize {
    if stated == 1 && PM1725.contains(&ids) { 64 } else { stated }
}

/// Apple's controllers have commands of another size, or lose data with several in flight.
pub(super) fn is_peculiar((vendor, _): Ids) -> bool {
    vendor == APPLE
}
