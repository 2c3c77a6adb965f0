//! A machine made of model units, for the driver to run on.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use ringfence_base::{
    Clock, HostMemory, Machine, Mmio, OutOfMemory, Pages, Registers, TimeSource, VirtualTime,
};
use ringfence_iommu::{Dmar, Error, Fault, Iommu, Options};
use ringfence_tests::Ram;
use ringfence_types::PciAddress;
use ringfence_vtd_model::{Blocked, Request, Span, Unit};

use crate::layout::{Layout, PORT_A, PORT_B};

pub const PAGE: u64 = 4096;
pub const PCI_WINDOW: Range<u64> = 0xc000_0000..0xfc00_0000;
/// The driver's memory lies above 4 GiB, so that an address cut to 32 bits is noticed.
const FIRMWARE_MEMORY: Range<u64> = 0x1_0000_0000..0x1_0020_0000;
const FIRMWARE_MEMORY_PER_UNIT: u64 = 64 * PAGE;
const RAM: [Range<u64>; 2] = [0x10_0000..0x100_0000, FIRMWARE_MEMORY.end..0x8_0000_0000];
/// Memory of ours that no device may ever reach.
pub const KERNEL: u64 = RAM[0].start;
/// How long one turn of a wait takes.
const TURN: Duration = Duration::from_micros(500);

#[derive(Clone)]
struct SharedUnit(Arc<Mutex<Unit>>);

impl SharedUnit {
    fn lock(&self) -> MutexGuard<'_, Unit> {
        self.0.lock().unwrap()
    }
}

struct UnitRegisters {
    unit: SharedUnit,
    memory: Arc<HostMemory>,
    last_open_write: Option<(u64, Vec<u8>)>,
}

impl Registers for UnitRegisters {
    fn read(&self, offset: usize, width: usize) -> u64 {
        self.unit.lock().read(offset, width)
    }

    fn write(&self, offset: usize, width: usize, value: u64) {
        let mut unit = self.unit.lock();
        let was_open = !unit.translating();
        unit.write(offset, width, value);
        if let Some((address, bytes)) = &self.last_open_write
            && was_open
            && unit.translating()
        {
            assert!(self.memory.write(*address, bytes));
        }
    }
}

/// Time that passes for the units too while the driver waits.
struct Time {
    now: Arc<VirtualTime>,
    units: Vec<SharedUnit>,
}

impl TimeSource for Time {
    fn nanoseconds(&self) -> u64 {
        self.now.nanoseconds()
    }

    fn relax(&self) {
        self.now.relax();
        self.units.iter().for_each(|unit| unit.lock().tick());
    }
}

/// The driver's cache flushes so far, and the one that is to have no effect.
#[derive(Default)]
pub struct Flushes {
    pub ranges: Vec<Range<u64>>,
    pub lose: Option<usize>,
}

pub struct Bench {
    pub layout: Layout,
    pub memory: Arc<HostMemory>,
    pub flushes: Mutex<Flushes>,
    /// How many more allocations succeed.
    pub allocations_left: Mutex<usize>,
    /// Bytes that a device writes at the last moment before translation is on, and where.
    pub last_open_write: Mutex<Option<(u64, Vec<u8>)>>,
    time: Arc<Time>,
}

impl Bench {
    pub fn new(layout: Layout) -> Arc<Self> {
        let memory = Arc::new(HostMemory::new(FIRMWARE_MEMORY.start));
        memory.allocate((FIRMWARE_MEMORY.end - FIRMWARE_MEMORY.start) as usize, PAGE as usize);
        let scratch = FIRMWARE_MEMORY.step_by(FIRMWARE_MEMORY_PER_UNIT as usize);
        let units = layout.units.iter().zip(scratch).map(|(described, scratch)| {
            let mut unit = Unit::new(described.capabilities, Arc::new(Ram(memory.clone())));
            described.firmware.apply(&mut unit, scratch..scratch + FIRMWARE_MEMORY_PER_UNIT);
            SharedUnit(Arc::new(Mutex::new(unit)))
        });
        let time = Arc::new(Time { now: VirtualTime::new(TURN), units: units.collect() });
        let allocations_left = Mutex::new(usize::MAX);
        Arc::new(Self {
            layout,
            memory,
            flushes: Mutex::default(),
            allocations_left,
            last_open_write: Mutex::default(),
            time,
        })
    }

    /// A machine that the driver has taken over with [`options`].
    #[track_caller]
    pub fn running(layout: Layout) -> (Arc<Self>, Iommu) {
        let bench = Self::new(layout);
        let iommu = bench.take_over(&options()).unwrap();
        bench.assert_sound();
        (bench, iommu)
    }

    pub fn dmar(&self) -> Dmar {
        Dmar::parse(&self.layout.dmar()).unwrap()
    }

    pub fn take_over(self: &Arc<Self>, options: &Options) -> Result<Iommu, Error> {
        Iommu::take_over(self.clone(), &self.dmar(), &self.layout, options)
    }

    pub fn unit(&self, index: usize) -> MutexGuard<'_, Unit> {
        self.time.units[index].lock()
    }

    pub fn units(&self) -> impl Iterator<Item = MutexGuard<'_, Unit>> {
        self.time.units.iter().map(SharedUnit::lock)
    }

    /// The unit that the requests of `function` pass.
    pub fn unit_of(&self, function: PciAddress) -> MutexGuard<'_, Unit> {
        self.unit(self.layout.functions[&function].expect("no unit sees that function"))
    }

    pub fn advance(&self, duration: Duration) {
        self.time.now.advance(duration);
    }

    pub fn dma(
        &self,
        function: PciAddress,
        address: u64,
        request: Request,
    ) -> Result<u64, Blocked> {
        self.unit_of(function).dma(function.requester_id(), address, request)
    }

    /// All that `function` can reach, one span to a page.
    pub fn pages_reached(&self, function: PciAddress) -> Vec<Span> {
        self.unit_of(function).reach(function.requester_id())
    }

    #[track_caller]
    pub fn assert_reaches(&self, function: PciAddress, expected: &[Span]) {
        let (found, expected) =
            (Span::joined(self.pages_reached(function)), Span::joined(expected.to_vec()));
        assert!(found == expected, "{function} reaches {found:x?}, not {expected:x?}");
    }

    #[track_caller]
    pub fn assert_no_violations(&self) {
        assert_eq!(self.units().flat_map(|unit| unit.violations()).collect::<Vec<_>>(), [""; 0]);
    }

    /// No rule was broken, and each unit has caught up with the tables.
    #[track_caller]
    pub fn assert_sound(&self) {
        self.assert_no_violations();
        assert_eq!(self.units().flat_map(|mut unit| unit.stale()).collect::<Vec<_>>(), [""; 0]);
    }
}

impl Machine for Bench {
    fn clock(&self) -> Clock {
        Clock::new(self.time.clone())
    }

    fn allocate(&self, len: usize, align: usize, _node: Option<u32>) -> Result<Pages, OutOfMemory> {
        let mut left = self.allocations_left.lock().unwrap();
        *left = left.checked_sub(1).ok_or(OutOfMemory { len })?;
        Ok(self.memory.allocate(len, align))
    }

    fn map_registers(&self, physical: u64, len: usize) -> Option<Mmio> {
        if FIRMWARE_MEMORY.contains(&physical) {
            return self.memory.pages_at(physical, len).map(Mmio::in_memory);
        }
        let index = self.layout.units.iter().position(|unit| unit.base == physical)?;
        let registers = UnitRegisters {
            unit: self.time.units[index].clone(),
            memory: self.memory.clone(),
            last_open_write: self.last_open_write.lock().unwrap().clone(),
        };
        Some(Mmio::emulated(Arc::new(registers), len))
    }

    fn flush(&self, pages: &Pages, offset: usize, len: usize) {
        let start = pages.physical() + offset as u64;
        let mut flushes = self.flushes.lock().unwrap();
        if flushes.lose != Some(flushes.ranges.len()) {
            self.units().for_each(|mut unit| unit.flush(start, len as u64));
        }
        flushes.ranges.push(start..start + len as u64);
    }
}

/// The defaults of a box that drives the desktop's card.
pub fn options() -> Options {
    Options {
        ram: RAM.to_vec(),
        avoid: vec![PCI_WINDOW],
        ports: vec![PORT_A, PORT_B],
        ..Options::default()
    }
}

/// What the owner of a reserved range must reach.
pub fn identity(range: &Range<u64>) -> Span {
    let len = range.end - range.start;
    Span { start: range.start, physical: range.start, len, read: true, write: true }
}

/// Every fault on record.
pub fn drain_faults(iommu: &Iommu) -> Vec<Fault> {
    let mut faults = Vec::new();
    iommu.poll_faults(64, |fault| faults.push(fault));
    faults
}

/// Asserts that `outcome` is an error whose message holds each of `words`.
#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, impl ToString>, words: &[&str]) {
    let message = outcome.err().unwrap_or_else(|| panic!("not refused for {words:?}")).to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

/// Asserts that one of `lines` holds each of `words`.
#[track_caller]
pub fn assert_says(lines: &[String], words: &[&str]) {
    let says = |line: &String| words.iter().all(|word| line.contains(word));
    assert!(lines.iter().any(says), "no line holds {words:?}: {lines:#?}");
}
