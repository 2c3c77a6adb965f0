//! The shipped VT-d driver on a unit that answers at once, so that its own time can be measured.
//!
//! The unit translates nothing and checks nothing. Offsets and bits are those of Linux's
//! `drivers/iommu/intel/iommu.h`.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Context, Result};
use ringfence_base::{Clock, Machine, Mmio, OutOfMemory, Pages, Platform, Registers, TimeSource};
use ringfence_iommu::{Domain, DomainOptions, FirmwareTable, Iommu, Options, Topology};
use ringfence_types::PciAddress;

use crate::arena::ARENA;

const BASE: u64 = 0xfed9_0000;
const DEVICE: PciAddress = PciAddress::new(0, 0, 2, 0);
/// A Xeon's: coherent, with snoop control and an invalidation queue, and not in caching mode.
const CAPABILITIES: [u64; 2] = [0x08d2_078c_106f_0466, 0xf0_20df];
/// The arena's addresses are the host's virtual ones.
const HOST_WIDTH: u8 = 48;

const VER: usize = 0x00;
const CAP: usize = 0x08;
const ECAP: usize = 0x10;
const GCMD: usize = 0x18;
const GSTS: usize = 0x1c;
const IQH: usize = 0x80;
const IQT: usize = 0x88;
const IQA: usize = 0x90;
const QUEUE_LEN: u64 = 4096;
const DESCRIPTOR_LEN: u64 = 16;
const IOTLB: u8 = 2;
const WAIT: u8 = 5;

#[derive(Default)]
pub struct Unit {
    status: AtomicU64,
    queue: AtomicU64,
    head: AtomicU64,
    invalidations: AtomicU64,
}

impl Unit {
    /// A domain with one device in it, and its unit.
    pub fn with_domain() -> Result<(Arc<Self>, Domain)> {
        let unit = Arc::new(Self::default());
        let platform = Platform::unchecked(Arc::new(Board(unit.clone())));
        let token = platform.take_iommu_token().context("the platform is new")?;
        let firmware = FirmwareTable::read(|name| (name == "DMAR").then(dmar));
        let ram = std::iter::once(1 << 20..2 << 30).collect();
        let options = Options { ram, ports: vec![DEVICE], ..Options::default() };
        let iommu = Iommu::enable(token, &firmware, &OneDevice, &options)?;
        let domain = iommu.domain(&[DEVICE], DomainOptions::default())?;
        let _permit = domain.attach(DEVICE)?;
        Ok((unit, domain))
    }

    /// How often its IOTLB has been invalidated.
    pub fn invalidations(&self) -> u64 {
        self.invalidations.load(Relaxed)
    }

    fn run_queue(&self, tail: u64) {
        let mut head = self.head.load(Relaxed);
        while head != tail {
            let at = self.queue.load(Relaxed) + head;
            match ARENA.read::<1>(at)[0] & 0xf {
                IOTLB => self.invalidations.store(self.invalidations() + 1, Relaxed),
                WAIT => {
                    ARENA.write(u64::from_le_bytes(ARENA.read(at + 8)), &ARENA.read::<4>(at + 4))
                }
                _ => {}
            }
            head = (head + DESCRIPTOR_LEN) % QUEUE_LEN;
        }
        self.head.store(head, Relaxed);
    }
}

impl Registers for Unit {
    fn read(&self, offset: usize, _: usize) -> u64 {
        match offset {
            VER => 0x10,
            CAP => CAPABILITIES[0],
            ECAP => CAPABILITIES[1],
            GSTS => self.status.load(Relaxed),
            IQH | IQT => self.head.load(Relaxed),
            _ => 0,
        }
    }

    fn write(&self, offset: usize, _: usize, value: u64) {
        match offset {
            GCMD => self.status.store(value, Relaxed),
            IQA => self.queue.store(value, Relaxed),
            IQT => self.run_queue(value),
            _ => {}
        }
    }
}

/// A table with one unit, for all devices.
fn dmar() -> Vec<u8> {
    const LEN: usize = 64;
    let mut table = vec![0; LEN];
    table[..5].copy_from_slice(&[b'D', b'M', b'A', b'R', LEN as u8]);
    table[36] = HOST_WIDTH - 1;
    table[48..].copy_from_slice([[0, 0, 16, 0, 1, 0, 0, 0], BASE.to_le_bytes()].as_flattened());
    table[9] = table.iter().fold(0, |sum, byte| sum.wrapping_sub(*byte));
    table
}

struct Board(Arc<Unit>);

impl Machine for Board {
    fn clock(&self) -> Clock {
        Clock::new(Arc::new(Since(Instant::now())))
    }

    fn allocate(&self, len: usize, _: usize, _: Option<u32>) -> Result<Pages, OutOfMemory> {
        Ok(ARENA.pages(len))
    }

    fn map_registers(&self, physical: u64, len: usize) -> Option<Mmio> {
        (physical == BASE).then(|| Mmio::emulated(self.0.clone(), len))
    }
}

struct Since(Instant);

impl TimeSource for Since {
    fn nanoseconds(&self) -> u64 {
        self.0.elapsed().as_nanos() as u64
    }
}

struct OneDevice;

impl Topology for OneDevice {
    fn functions(&self) -> Vec<PciAddress> {
        vec![DEVICE]
    }

    fn buses_behind(&self, _: PciAddress) -> Option<RangeInclusive<u8>> {
        None
    }
}
