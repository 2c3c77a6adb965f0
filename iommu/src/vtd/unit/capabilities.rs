//! What a unit can do, from its CAP and ECAP registers (iommu.h, `cap_*` and `ecap_*`).

use crate::remapping::paging::width_of;
use core::ops::Range;
use ringfence_types::PageSize;

pub(super) const FAULT_RECORD_LEN: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    pub(super) cap: u64,
    pub(super) ecap: u64,
}

fn bits(register: u64, bits: Range<u32>) -> u64 {
    register >> bits.start & ((1 << bits.len()) - 1)
}

macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident: $register:ident[$bit:literal];)*) => {
        impl Capabilities {$(
            $(#[$doc])*
            pub(crate) fn $name(self) -> bool {
                self.$register & 1 << $bit != 0
            }
        )*}
    };
}

flags! {
    /// RWBF: table writes may wait in a buffer until it is flushed.
    buffers_writes: cap[4];
    /// PLMR.
    protects_low_memory: cap[5];
    /// PHMR.
    protects_high_memory: cap[6];
    /// CM: absent entries are cached too.
    caching_mode: cap[7];
    /// SLLPS.
    has_2m_pages: cap[34];
    /// SLLPS.
    has_1g_pages: cap[35];
    /// PSI.
    invalidates_pages: cap[39];
    /// DWD.
    drains_writes: cap[54];
    /// DRD.
    drains_reads: cap[55];
    /// ESIRTPS: setting the interrupt table pointer empties the interrupt entry cache.
    enhanced_interrupt_pointer: cap[62];
    /// ESRTPS: setting the root pointer empties the caches, and may change the table format live.
    enhanced_root_pointer: cap[63];
    /// C: table walks snoop the CPU's caches.
    coherent: ecap[0];
    /// QI.
    has_queue: ecap[1];
    /// IR.
    remaps_interrupts: ecap[3];
    /// SC: a page can make DMA snoop although the device asks for none.
    forces_snooping: ecap[7];
    /// EIMER.
    requires_extended_interrupts: ecap[61];
    /// IRREQ.
    requires_interrupt_remapping: ecap[62];
}

impl Capabilities {
    /// ND.
    pub(crate) fn domains(self) -> u32 {
        (16 << (2 * bits(self.cap, 0..3))).min(1 << u16::BITS)
    }

    /// SAGAW: the depths of page table that it walks, shallowest first.
    pub(crate) fn depths(self) -> impl Iterator<Item = u8> {
        (3..=5).filter(move |levels| bits(self.cap, 8..13) & 1 << (levels - 2) != 0)
    }

    /// The address bits that it translates with tables of `levels` levels, which MGAW may limit.
    pub(crate) fn width(self, levels: u8) -> u8 {
        width_of(levels).min(bits(self.cap, 16..22) as u8 + 1)
    }

    /// The most address bits that it translates.
    pub(crate) fn widest(self) -> u8 {
        self.depths().last().map_or(0, |levels| self.width(levels))
    }

    pub(crate) fn largest_page(self) -> PageSize {
        match (self.has_2m_pages(), self.has_1g_pages()) {
            (true, true) => PageSize::Size1G,
            (true, false) => PageSize::Size2M,
            (false, _) => PageSize::Size4K,
        }
    }

    /// MAMV: one invalidation covers up to two to this power of small pages.
    pub(super) fn widest_mask(self) -> u32 {
        bits(self.cap, 48..54) as u32
    }

    /// NFR.
    pub(super) fn fault_records(self) -> usize {
        bits(self.cap, 40..48) as usize + 1
    }

    /// FRO: the register offset of fault record `index`.
    pub(super) fn fault_record(self, index: usize) -> usize {
        (bits(self.cap, 24..34) as usize + index) * FAULT_RECORD_LEN
    }
}
