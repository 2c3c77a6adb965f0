//! A box with an NVMe drive.

use std::ops::DerefMut;

use ringfence_appliance::Host;
use ringfence_model::Card;
use ringfence_nvme_model::Drive;
use ringfence_types::PciAddress;

use super::board::Board;
use super::{IommuKind, Iotlb, IotlbCounts, Rig};

impl Rig {
    /// A box with a drive too, behind a root port of its own on the bus after the cards': at
    /// 02:00.0 if there is one card. Without an IOMMU it runs with `protection=off`.
    pub fn with_drive(
        iommu: Option<IommuKind>,
        cards: impl IntoIterator<Item = Card>,
        drive: Drive,
        config: &str,
    ) -> Self {
        Self::with_drive_and(iommu, cards, drive, config, |host| host)
    }

    /// The same on a changed `host`.
    pub fn with_drive_and(
        iommu: Option<IommuKind>,
        cards: impl IntoIterator<Item = Card>,
        drive: Drive,
        config: &str,
        host: impl FnOnce(Host) -> Host,
    ) -> Self {
        let command_line = if iommu.is_some() { "" } else { "protection=off" };
        Self::on(Board::with_drive(cards, Some(drive), iommu), config, command_line, host)
    }

    /// The drive. Drop it before the box runs on.
    #[track_caller]
    pub fn drive(&self) -> impl DerefMut<Target = Drive> + use<'_> {
        self.board.drive()
    }

    /// The number by which [`Gate`](super::Gate) knows the drive: the one after the cards' ports.
    pub fn drive_port(&self) -> usize {
        self.board.ports()
    }

    /// The drive's PCI address.
    pub fn drive_address(&self) -> PciAddress {
        Self::address(self.drive_port())
    }

    /// Has the drive read any address now. `None` if the root port or the IOMMU blocked that.
    pub fn drive_reads(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let read = self.board.drive_dma(|drive, dma| drive.try_read(dma, address, len));
        read.expect("the box has no drive")
    }

    /// Has the drive write to any address now, and says whether that passed.
    pub fn drive_writes(&self, address: u64, bytes: &[u8]) -> bool {
        let passed = self.board.drive_dma(|drive, dma| drive.try_write(dma, address, bytes));
        passed.expect("the box has no drive")
    }

    /// Stops the box without warning, and returns its drive for the next one. The drive keeps its
    /// cache unless [`Drive::cut_power`] follows.
    #[track_caller]
    pub fn into_drive(self) -> Drive {
        assert_eq!(self.board.drive_violations(), [], "{}", self.log());
        let mut drive = self.board.take_drive();
        drive.reboot();
        drive
    }

    /// Gives the IOMMU an empty IOTLB of this shape, which all devices share. Each miss for one of
    /// the drive's commands delays that command.
    #[track_caller]
    pub fn simulate_iotlb(&self, shape: Iotlb) {
        self.iommu().simulate_iotlb(shape, self.drive_port());
    }

    /// The drive's use of that IOTLB since this was last called.
    #[track_caller]
    pub fn take_iotlb_counts(&self) -> IotlbCounts {
        self.iommu().take_iotlb_counts()
    }
}
