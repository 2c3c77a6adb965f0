//! Reading a unit's fault records (dmar.c, `dmar_fault`).

use super::Unit;
use super::registers::{FECTL, FSTS};
use crate::{DmaFault, FaultKind, PAGE, Polled};
use core::ops::Range;
use ringfence_types::PciAddress;

const FECTL_MASKED: u32 = 1 << 31;
/// Faults were lost, and none is recorded until this is cleared.
const FSTS_OVERFLOW: u32 = 1 << 0;
const FSTS_PENDING: u32 = 1 << 1;
const FSTS_INDEX_SHIFT: u32 = 8;

const RECORD_SOURCE: usize = 8;
const RECORD_STATUS: usize = 12;
const RECORD_FULL: u32 = 1 << 31;
const RECORD_READ: u32 = 1 << 30;
const INTERRUPT_REASONS: Range<u8> = 0x20..0x30;

impl Unit {
    /// Masks the fault interrupt, since the box polls, and frees the records that firmware left.
    /// Returns how many there were.
    pub(super) fn silence_faults(&self) -> usize {
        self.registers.mmio.write32(FECTL, FECTL_MASKED);
        self.take_faults(0, usize::MAX, &mut |_| ()).faults
    }

    /// Reports and frees up to `limit` records, whose source ids belong to `segment`.
    pub(crate) fn take_faults(
        &self,
        segment: u16,
        limit: usize,
        report: &mut dyn FnMut(DmaFault),
    ) -> Polled {
        let mut status = self.registers.mmio.read32(FSTS);
        let mut polled = Polled::default();
        // A unit that has stopped answering reads as all ones.
        if status == u32::MAX {
            return polled;
        }
        if status & FSTS_PENDING != 0 {
            let count = self.capabilities().fault_records();
            // The unit's index stays put until every record is free, so it may be out of date.
            let mut unread = self.unread_fault.lock();
            let oldest = unread.unwrap_or(usize::from((status >> FSTS_INDEX_SHIFT) as u8));
            let records = (oldest..oldest + count).map(|index| index % count);
            let faults =
                records.filter_map(|index| Some((index, self.take_record(segment, index)?)));
            for (index, fault) in faults.take(limit) {
                report(fault);
                polled.faults += 1;
                *unread = Some((index + 1) % count);
            }
            status = self.registers.mmio.read32(FSTS);
            unread.take_if(|_| status & FSTS_PENDING == 0);
        }
        // Recording stays off until the old records are read, so that a storm cannot bury them.
        if status & (FSTS_OVERFLOW | FSTS_PENDING) == FSTS_OVERFLOW {
            self.registers.mmio.write32(FSTS, FSTS_OVERFLOW);
            polled.overflowed = true;
        }
        polled
    }

    fn take_record(&self, segment: u16, index: usize) -> Option<DmaFault> {
        let record = self.capabilities().fault_record(index);
        let status = self.registers.mmio.read32(record + RECORD_STATUS);
        if status & RECORD_FULL == 0 {
            return None;
        }
        let source = self.registers.mmio.read32(record + RECORD_SOURCE) as u16;
        let page = self.registers.mmio.read64(record) & !(PAGE - 1);
        self.registers.mmio.write32(record + RECORD_STATUS, RECORD_FULL);
        let reason = status as u8;
        let (kind, address) = match status & RECORD_READ {
            _ if INTERRUPT_REASONS.contains(&reason) => (FaultKind::Interrupt, 0),
            0 => (FaultKind::Write, page),
            _ => (FaultKind::Read, page),
        };
        Some(DmaFault {
            source: PciAddress::from_requester_id(segment, source),
            kind,
            address,
            reason,
            cause: fault_cause(reason),
        })
    }
}

/// What a reason code means (dmar.c, `dma_remap_fault_reasons` and `irq_remap_fault_reasons`).
pub(crate) fn fault_cause(reason: u8) -> &'static str {
    match reason {
        0x01 | 0x02 => "the device has no domain",
        0x03 => "the unit rejects the device's context entry",
        0x04 => "the address is wider than the domain",
        0x05 => "the page is not granted for writing",
        0x06 => "the page is not granted for reading",
        0x07..=0x09 | 0x23 => "the unit could not read its tables",
        0x0a..=0x0c | 0x24 => "a table entry has reserved bits set",
        0x0d => "the device may not use translated addresses (ATS)",
        0x20 => "the message is malformed",
        0x21 | 0x22 | 0x26 => "no interrupt is granted",
        0x25 => "compatibility-format interrupts are not allowed",
        _ => "the cause is not a known one",
    }
}
