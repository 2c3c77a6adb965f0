//! `protection=off`: devices use physical addresses and reach all memory.

use crate::plan::PlannedUnit;
use crate::unit::{Registers, TRANSLATION};
use crate::{Dmar, Error};
use alloc::sync::Arc;
use ringfence_base::{Access, DmaPermit, Iova, Machine, MapError, Mapper, Pages};
use ringfence_types::PciAddress;

/// The address space of devices that nothing confines. Only for an operator who asked for it.
#[derive(Clone, Debug)]
pub struct Unconfined(());

impl Unconfined {
    /// Turns off any translation and protected regions that firmware left on, since either would
    /// block the ports. Units that the table misplaces are passed over.
    pub fn take_over(machine: Arc<dyn Machine>, dmar: Option<&Dmar>) -> Result<Self, Error> {
        // No port is behind a graphics unit, and some hang when translation is turned off
        // (iommu.c, `quirk_igfx_skip_te_disable`).
        let units = dmar.into_iter().flat_map(PlannedUnit::all).filter(|u| !u.is_for_graphics());
        for unit in units.filter_map(|planned| Registers::open(&*machine, &planned).ok()) {
            unit.switch(TRANSLATION, false)?;
            unit.stop_protecting()?;
        }
        Ok(Self(()))
    }

    /// Lets `port` master the bus.
    pub fn attach(&self, port: PciAddress) -> DmaPermit {
        // SAFETY: this type exists only where the operator asked by name for no protection.
        unsafe { DmaPermit::new(port) }
    }
}

// SAFETY: with translation off, a physical address leads to the pages that have it.
unsafe impl Mapper for Unconfined {
    fn map(&self, pages: &Pages, _: Access) -> Result<u64, MapError> {
        Ok(pages.physical())
    }

    fn unmap(&self, _: Iova, _: usize) -> Result<(), MapError> {
        Ok(())
    }
}
