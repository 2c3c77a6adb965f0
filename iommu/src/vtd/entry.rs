//! The entries of VT-d's second-level page tables (iommu.h, `DMA_PTE_*`).

use crate::remapping::paging::{EntryFormat, Target};
use ringfence_base::Access;
use ringfence_types::PageSize;

const READ: u64 = 1 << 0;
const WRITE: u64 = 1 << 1;
const LARGE_PAGE: u64 = 1 << 7;
const FORCE_SNOOP: u64 = 1 << 11;

pub(super) enum SecondLevel {}

impl EntryFormat for SecondLevel {
    fn leaf(target: Target, page_size: PageSize) -> u64 {
        let permission = match target.access {
            Access::Read => READ,
            Access::Write => WRITE,
            Access::ReadWrite => READ | WRITE,
        };
        let large = if page_size == PageSize::Size4K { 0 } else { LARGE_PAGE };
        let snoop = if target.force_snoop { FORCE_SNOOP } else { 0 };
        target.physical | permission | large | snoop
    }

    fn directory(table: u64, _level: u8) -> u64 {
        table | READ | WRITE
    }
}
