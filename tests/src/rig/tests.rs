//! The drive's wiring, driven by a script that is not the driver.

use std::ops::RangeInclusive;

use ringfence_base::{Access, Mapper, Mmio};
use ringfence_drivers::pci::Bus;
use ringfence_iommu::{Domain, DomainOptions, Iommu, Options, Topology};
use ringfence_nvme_model::{Drive, DriveConfig, Rule};
use ringfence_types::PageSize;

use super::*;

const WIRE: &str = "[[wire]]\nports = [\"01:00.0\", \"01:00.1\"]\n";
const LARGE: u64 = 2 << 20;
/// The default drive's time for an Identify: the fetch, 4 KiB at 2 GB/s, and its latency.
const IDENTIFY_NS: u64 = 500 + 2048 + 20_000;

fn drive() -> Drive {
    Drive::new(DriveConfig::default())
}

struct Scan(Bus);

impl Topology for Scan {
    fn functions(&self) -> Vec<PciAddress> {
        self.0.functions().iter().map(|function| function.address()).collect()
    }

    fn buses_behind(&self, bridge: PciAddress) -> Option<RangeInclusive<u8>> {
        self.0.function(bridge)?.buses()
    }

    fn read_config(&self, function: PciAddress, offset: u16) -> Option<u32> {
        self.0.function(function)?.read_config(offset)
    }
}

/// An enabled drive whose domain has two large pages' worth of memory, with the admin queues first.
struct Script {
    board: Arc<Board>,
    _domain: Domain,
    registers: Mmio,
    iova: u64,
    physical: u64,
    count: u64,
}

impl Script {
    fn new(kind: IommuKind, page_size: PageSize) -> Self {
        let board = Board::with_drive([], Some(drive()), Some(kind));
        let platform = Platform::unchecked(board.machine());
        let scan = Scan(Bus::enumerate(&platform, &[board.ecam()]));
        let firmware = FirmwareTable::read(|name| board.iommu.as_ref()?.table(name, &[]));
        let token = platform.take_iommu_token().unwrap();
        let iommu = Iommu::enable(token, &firmware, &scan, &Options::default()).unwrap();
        let (address, options) =
            (Rig::address(0), DomainOptions { page_size, ..Default::default() });
        let domain = iommu.domain(&[address], options).unwrap();
        let _permit = domain.attach(address).unwrap();
        let pages = board.memory.allocate(2 * LARGE as usize, LARGE as usize);
        let iova = domain.map(&pages, Access::ReadWrite).unwrap();
        let registers =
            scan.0.endpoint(scan.0.function(address).unwrap()).map_bar(0, 0x2000).unwrap();
        let base = u32::try_from(iova).unwrap();
        for (at, value) in [(0x24, 0x3f_003f), (0x28, base), (0x30, base + 4096), (0x14, 0x46_0001)]
        {
            registers.write32(at, value);
        }
        platform.clock().spin_until(PATIENCE, || registers.read32(0x1c) == 1).unwrap();
        Self { board, _domain: domain, registers, iova, physical: pages.physical(), count: 0 }
    }

    fn gate(&self) -> &Gate {
        self.board.iommu.as_ref().unwrap().gate()
    }

    fn submit(&mut self, offset: u64) -> u64 {
        let command = [6, 0, 0, self.iova + offset, 0, 1, 0, 0].map(u64::to_le_bytes);
        assert!(self.board.memory.write(self.physical + 64 * self.count, command.as_flattened()));
        self.count += 1;
        self.registers.write32(0x1000, self.count as u32);
        self.board.nanoseconds()
    }

    /// How many nanoseconds longer than usual an Identify to this offset takes.
    fn identify(&mut self, offset: u64) -> u64 {
        let (start, mut status) = (self.submit(offset), [0; 2]);
        let at = self.physical + 4096 + 16 * self.count - 2;
        let done = || self.board.memory.read(at, &mut status) && status == [1, 0];
        self.board.machine().clock().spin_until(GLANCE, done).unwrap();
        self.board.nanoseconds() - start - IDENTIFY_NS
    }
}

#[test]
fn each_miss_in_the_iotlb_delays_a_command_to_the_nanosecond() {
    let miss = Duration::from_nanos(61);
    for kind in IommuKind::ALL {
        // The two queues take two entries, and two pages of data fit beside them.
        let mut script = Script::new(kind, PageSize::Size4K);
        assert_eq!(script.identify(8192), 0);
        script.gate().simulate_iotlb(Iotlb::unified(4, miss), 0);
        let delays = [2, 3, 2, 3, 4, 2, 3].map(|page| script.identify(page * 4096));
        assert_eq!(delays, [183, 61, 0, 0, 61, 61, 61]);
        let counts = script.gate().take_iotlb_counts();
        assert_eq!((counts.lookups, counts.misses, counts.distinct), (21, 7, 5));

        let mut script = Script::new(kind, PageSize::Size2M);
        for (large, expected) in [(2, [61, 0, 61, 0]), (1, [61, 0, 122, 122])] {
            script.gate().simulate_iotlb(Iotlb::split([9, large, 9], miss), 0);
            assert_eq!([8192, 16384, LARGE, LARGE + 4096].map(|at| script.identify(at)), expected);
        }
        assert_eq!(script.board.drive_violations(), []);
        assert_eq!(script.gate().unit().violations(), [""; 0]);
    }
}

#[test]
fn a_command_that_changes_in_flight_is_seen_behind_an_iommu_too() {
    let mut script = Script::new(IommuKind::Vtd, PageSize::Size2M);
    script.submit(8192);
    script.board.tick();
    assert!(script.board.memory.write(script.physical + 60, &[1]));
    script.board.machine().clock().spin(GLANCE);
    assert_eq!(script.board.drive_violations()[0].rule, Rule::Ownership);
}

#[test]
fn an_unused_drive_is_confined_and_moves_to_the_next_box() {
    let mut drive = drive();
    drive.load(1, 512, b"kept");
    for iommu in [None, Some(IommuKind::Vtd), Some(IommuKind::AmdVi)] {
        let mut rig = Rig::with_drive(iommu, [Card::new(CardConfig::default())], drive, WIRE);
        assert_forwards(&mut rig);
        assert_eq!(rig.drive_address(), PciAddress::new(0, 2, 0, 0));
        rig.root_port(1)[4] |= 0b100;
        let page = rig.memory().allocate(4096, 4096).physical();
        assert_eq!(rig.drive_writes(page, b"mine"), iommu.is_none());
        assert_eq!(rig.drive_reads(page, 4), iommu.is_none().then(|| b"mine".to_vec()));
        rig.root_port(1)[4] &= !0b100;
        assert!(!rig.drive_writes(page, b"mine"));
        drive = rig.into_drive();
    }
    assert_eq!(drive.medium(1, 512, 4), b"kept");
}

#[test]
#[should_panic(expected = "broke the model's rules")]
fn a_box_fails_its_test_if_a_rule_of_the_drive_was_broken() {
    let rig = Rig::with_drive(None, [Card::new(CardConfig::default())], drive(), WIRE);
    let mut bar = [0; 8];
    rig.drive().config_read(0x10, &mut bar);
    rig.drive().write((u64::from_le_bytes(bar) & !0xf) + 0x1000, 1, rig.now());
}
