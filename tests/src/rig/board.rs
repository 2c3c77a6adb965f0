//! The machine round the cards and the drive: memory, time, a root port for each, and what
//! firmware would set up.

use std::hint;
use std::ops::{DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ringfence_appliance::EcamRegion;
use ringfence_base::{Clock, HostMemory, Machine, Mmio, OutOfMemory, Pages, Registers, TimeSource};
use ringfence_model::{Card, Dma, Outcome};
use ringfence_nvme_model::{Drive, Violation};
use ringfence_types::heap::SPARE;
use spin::lock_api::{Mutex, MutexGuard};

use super::bay::{Bay, DriveLink};
use super::heap::as_a_card;
use super::iommu::Gate;
use super::units::{AMD_FUNCTION, Fitted, IommuKind};

/// Above 4 GiB, so that the high halves of addresses matter.
pub const RAM: Range<u64> = 0x1_4000_0000..0x2_0000_0000;
const ECAM: u64 = 0xe000_0000;
/// Each port's BAR has a slot of this size, from `BARS` up.
const BAR_SLOT: u64 = 8 << 20;
const BARS: u64 = 0x8000_0000;

const SHORTEST_TICK_NS: u64 = 5_000;
const LONGEST_TICK_NS: u64 = 4_000_000;
/// How much longer each idle tick is than the last.
const TICK_GROWTH: u64 = 4;

const CONFIG_SPACE: usize = 4096;
/// The requester id of 00:1e.0.
const ROOT_BUS_CARD: usize = 0x1e << 3;
const IOMMU: usize = AMD_FUNCTION.requester_id() as usize;
const COMMAND: usize = 0x04;
const MEMORY_AND_BUS_MASTER: u16 = 0b110;
const BAR0: usize = 0x10;
const BAR_FLAGS: u32 = 0xf;

struct Slot {
    root_port: Mutex<[u8; CONFIG_SPACE]>,
    card: Mutex<Card>,
}

pub struct Board {
    slots: Vec<Slot>,
    /// It counts as the slot after the last.
    bay: Option<Bay>,
    /// Only its configuration space is wired up.
    root_bus_card: Mutex<Option<Card>>,
    pub memory: Arc<HostMemory>,
    pub iommu: Option<Fitted>,
    /// More structures for the DMAR table.
    pub dmar_extra: Mutex<Vec<u8>>,
    now_ns: AtomicU64,
    tick_ns: AtomicU64,
}

impl Board {
    pub fn new(cards: impl IntoIterator<Item = Card>, iommu: Option<IommuKind>) -> Arc<Self> {
        Self::with_drive(cards, None, iommu)
    }

    pub fn with_drive(
        cards: impl IntoIterator<Item = Card>,
        drive: Option<Drive>,
        iommu: Option<IommuKind>,
    ) -> Arc<Self> {
        let slot = |(index, mut card): (usize, Card)| {
            for port in 0..2 {
                let address = bar_address(2 * index + port);
                card.config_write(port, BAR0, &(address as u32).to_le_bytes());
                card.config_write(port, COMMAND, &MEMORY_AND_BUS_MASTER.to_le_bytes());
            }
            Slot { root_port: Mutex::new(root_port(index)), card: Mutex::new(card) }
        };
        let slots: Vec<_> = cards.into_iter().enumerate().map(slot).collect();
        let bay = drive.map(|mut drive| {
            drive.config_write(BAR0, &bar_address(2 * slots.len()).to_le_bytes());
            drive.config_write(COMMAND, &MEMORY_AND_BUS_MASTER.to_le_bytes());
            let root_port = Mutex::new(root_port(slots.len()));
            Bay { root_port, drive: Mutex::new(Some(drive)), pages_read: Mutex::default() }
        });
        let memory = Arc::new(HostMemory::new(RAM.start));
        Arc::new(Self {
            slots,
            bay,
            root_bus_card: Mutex::new(None),
            iommu: iommu.map(|kind| Fitted::new(kind, memory.clone())),
            dmar_extra: Mutex::default(),
            memory,
            now_ns: AtomicU64::new(0),
            tick_ns: AtomicU64::new(SHORTEST_TICK_NS),
        })
    }

    /// Puts the first port of `card` at 00:1e.0, with `bar` as the address of its registers.
    pub fn add_root_bus_card(&self, mut card: Card, bar: u32) {
        card.config_write(0, BAR0, &bar.to_le_bytes());
        *self.root_bus_card.lock() = Some(card);
    }

    pub fn machine(self: &Arc<Self>) -> Arc<dyn Machine> {
        Arc::new(Wiring(self.clone()))
    }

    pub fn ecam(&self) -> EcamRegion {
        EcamRegion { segment: 0, base: ECAM, buses: 0..=self.root_ports() as u8 }
    }

    fn root_ports(&self) -> usize {
        self.slots.len() + usize::from(self.bay.is_some())
    }

    pub fn ports(&self) -> usize {
        2 * self.slots.len()
    }

    pub fn allocated(&self) -> usize {
        self.memory.allocated()
    }

    pub fn card(&self, index: usize) -> MutexGuard<'_, Card> {
        self.slots[index].card.try_lock().expect("the test still holds this card or its port")
    }

    pub fn root_port(&self, index: usize) -> MutexGuard<'_, [u8; CONFIG_SPACE]> {
        match &self.bay {
            Some(bay) if index == self.slots.len() => bay.root_port.lock(),
            _ => self.slots[index].root_port.lock(),
        }
    }

    #[track_caller]
    pub fn drive(&self) -> impl DerefMut<Target = Drive> + use<'_> {
        let bay = self.bay.as_ref().expect("the box has no drive");
        let drive = bay.drive.try_lock().expect("the test still holds the drive");
        MutexGuard::map(drive, |drive| drive.as_mut().expect("the drive was taken"))
    }

    #[track_caller]
    pub fn take_drive(&self) -> Drive {
        self.bay.as_ref().and_then(|bay| bay.drive.lock().take()).expect("the box has no drive")
    }

    pub fn drive_violations(&self) -> Vec<Violation> {
        self.in_bay(|drive| drive.violations()).unwrap_or_default()
    }

    fn in_bay<T>(&self, work: impl FnOnce(&mut Drive) -> T) -> Option<T> {
        self.bay.as_ref()?.with(work)
    }

    /// Gives the drive, if there is one, its way to memory.
    pub fn drive_dma<T>(&self, work: impl FnOnce(&mut Drive, &mut DriveLink) -> T) -> Option<T> {
        let bay = self.bay.as_ref()?;
        let mut link = DriveLink {
            memory: &self.memory,
            gate: self.iommu.as_ref().map(Fitted::gate),
            port: self.ports(),
            open: bay.root_port.lock()[COMMAND] & 0b100 != 0,
            pages_read: &mut bay.pages_read.lock(),
        };
        bay.with(|drive| work(drive, &mut link))
    }

    /// Moves time on, and lets the devices do what is then due. It stops exactly at the drive's next
    /// event, so that a driver can time a command.
    pub fn tick(&self) {
        let tick = self.tick_ns.load(Relaxed);
        let (now, event) = (self.nanoseconds(), self.in_bay(|drive| drive.next_event()).flatten());
        let event = event.map_or(u64::MAX, |at| at.as_nanos() as u64);
        self.now_ns.store(event.clamp(now + 1, now + tick), Relaxed);
        self.tick_ns.store((tick * TICK_GROWTH).min(LONGEST_TICK_NS), Relaxed);
        as_a_card(|| {
            for index in 0..self.slots.len() {
                let open = self.slots[index].root_port.lock()[COMMAND] & 0b100 != 0;
                if self
                    .card(index)
                    .step(self.now(), &mut Upstream { board: self, slot: index, open })
                {
                    self.note_activity();
                }
            }
        });
        if self.drive_dma(|drive, dma| drive.step(self.now(), dma)) == Some(true) {
            self.note_activity();
        }
    }

    pub fn note_activity(&self) {
        self.tick_ns.store(SHORTEST_TICK_NS, Relaxed);
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds())
    }
}

impl TimeSource for Board {
    fn nanoseconds(&self) -> u64 {
        self.now_ns.load(Relaxed)
    }

    fn relax(&self) {
        self.tick();
    }
}

/// Configuration space: root port `n` is device `n + 1` of bus 0, and leads to bus `n + 1`.
impl Registers for Board {
    fn read(&self, offset: usize, width: usize) -> u64 {
        let mut bytes = [u8::MAX; 8];
        let (at, wanted) = (offset % CONFIG_SPACE, &mut bytes[..width]);
        match self.decode(offset) {
            Some((slot, None)) => {
                wanted.copy_from_slice(&self.root_port(slot)[at..at + width]);
            }
            Some((slot, _)) if slot == self.slots.len() => {
                self.in_bay(|drive| drive.config_read(at, wanted));
            }
            Some((slot, Some(port))) => self.card(slot).config_read(port, at, wanted),
            None if offset / CONFIG_SPACE == ROOT_BUS_CARD => {
                self.root_bus_card
                    .lock()
                    .iter_mut()
                    .for_each(|card| card.config_read(0, at, wanted));
            }
            None if let Some(iommu) = self.iommu_at(offset) => {
                let dword = iommu.unit().read_config(at as u16 & !3).to_le_bytes();
                wanted.copy_from_slice(&dword[at % 4..][..width]);
            }
            None => {}
        }
        u64::from_le_bytes(bytes)
    }

    fn write(&self, offset: usize, width: usize, value: u64) {
        let (at, bytes) = (offset % CONFIG_SPACE, &value.to_le_bytes()[..width]);
        match self.decode(offset) {
            Some((slot, None)) => {
                self.root_port(slot)[at..at + width].copy_from_slice(bytes);
            }
            Some((slot, _)) if slot == self.slots.len() => {
                self.in_bay(|drive| drive.config_write(at, bytes));
            }
            Some((slot, Some(port))) => self.card(slot).config_write(port, at, bytes),
            None if offset / CONFIG_SPACE == ROOT_BUS_CARD => {
                self.root_bus_card
                    .lock()
                    .iter_mut()
                    .for_each(|card| card.config_write(0, at, bytes));
            }
            None if let Some(iommu) = self.iommu_at(offset) => {
                let mut dword = iommu.unit().read_config(at as u16 & !3).to_le_bytes();
                dword[at % 4..][..width].copy_from_slice(bytes);
                iommu.unit().write_config(at as u16 & !3, u32::from_le_bytes(dword));
            }
            None => {}
        }
    }
}

impl Board {
    fn iommu_at(&self, offset: usize) -> Option<&Gate<ringfence_amdvi_model::Unit>> {
        self.iommu.as_ref().filter(|_| offset / CONFIG_SPACE == IOMMU)?.function()
    }

    /// The slot, and the card's port unless it is the root port that is meant.
    fn decode(&self, offset: usize) -> Option<(usize, Option<usize>)> {
        let id = offset / CONFIG_SPACE;
        let (number, port) = match (id >> 8, id >> 3 & 0x1f, id & 0x7) {
            (0, device, 0) => (device, None),
            (bus, 0, 0) => (bus, Some(0)),
            (bus, 0, 1) if bus <= self.slots.len() => (bus, Some(1)),
            _ => return None,
        };
        (1..=self.root_ports()).contains(&number).then(|| (number - 1, port))
    }
}

fn bar_address(port: usize) -> u64 {
    BARS + port as u64 * BAR_SLOT
}

fn root_port(slot: usize) -> [u8; CONFIG_SPACE] {
    let bus = slot as u32 + 1;
    let (base, end) = (bar_address(2 * slot) as u32, bar_address(2 * slot + 2) as u32);
    let words = [
        (0x00, 0x000c_1b36),
        (COMMAND, 0x0010_0000 | u32::from(MEMORY_AND_BUS_MASTER)), // It has capabilities.
        (0x08, 0x0604_0000),                                       // A bridge, by class
        (0x0c, 0x0001_0000),                                       // and by header.
        (0x18, bus << 16 | bus << 8),
        (0x20, (end - 1) & 0xfff0_0000 | base >> 16),
        (0x34, 0x40),
        (0x40, 0x0042_0010),  // A PCI Express root port.
        (0x100, 0x0001_000d), // Access Control Services,
        (0x104, 0x0000_001f), // five of them.
    ];
    let mut space = [0; CONFIG_SPACE];
    words.iter().for_each(|&(at, word)| space[at..at + 4].copy_from_slice(&word.to_le_bytes()));
    space
}

struct Wiring(Arc<Board>);

impl Machine for Wiring {
    fn clock(&self) -> Clock {
        Clock::new(self.0.clone())
    }

    fn allocate(&self, len: usize, align: usize, _: Option<u32>) -> Result<Pages, OutOfMemory> {
        // As in the kernel, pools and the heap share memory, and a pool leaves enough for a refusal.
        let mut trial = Vec::<u8>::new();
        trial.try_reserve_exact(len + align + SPARE / 2).or(Err(OutOfMemory { len }))?;
        drop(hint::black_box(trial));
        Ok(self.0.memory.allocate(len, align))
    }

    fn map_registers(&self, physical: u64, len: usize) -> Option<Mmio> {
        if physical == ECAM {
            return Some(Mmio::emulated(self.0.clone(), len));
        }
        if let Some(unit) = self.0.iommu.as_ref().and_then(|it| it.registers_at(physical)) {
            return Some(Mmio::emulated(unit, len));
        }
        let window = bar_address(self.0.ports())..bar_address(self.0.ports() + 2);
        if self.0.bay.is_some() && window.contains(&physical) {
            return Some(Mmio::emulated(
                Arc::new(DriveBar { board: self.0.clone(), physical }),
                len,
            ));
        }
        let port = (0..self.0.ports()).find(|&port| bar_address(port) == physical)?;
        Some(Mmio::emulated(Arc::new(Bar { board: self.0.clone(), port }), len))
    }
}

/// The addresses that firmware gave a port. They lead nowhere once the port has forgotten them.
struct Bar {
    board: Arc<Board>,
    port: usize,
}

impl Bar {
    fn card(&self, width: usize) -> Option<MutexGuard<'_, Card>> {
        assert_eq!(width, size_of::<u32>(), "the card's registers are 32 bits wide");
        let (card, mut bar) = (self.board.card(self.port / 2), [0; 4]);
        card.config_read(self.port % 2, BAR0, &mut bar);
        let decoded = u32::from_le_bytes(bar) & !BAR_FLAGS == bar_address(self.port) as u32;
        decoded.then_some(card)
    }
}

impl Registers for Bar {
    fn read(&self, offset: usize, width: usize) -> u64 {
        let read =
            |mut card: MutexGuard<Card>| card.read(self.port % 2, offset as u32, self.board.now());
        self.card(width).map_or(u32::MAX, read).into()
    }

    fn write(&self, offset: usize, width: usize, value: u64) {
        self.board.note_activity();
        if let Some(mut card) = self.card(width) {
            card.write(self.port % 2, offset as u32, value as u32, self.board.now());
        }
    }
}

/// Addresses behind the drive's root port. The drive decides whether they are its own.
struct DriveBar {
    board: Arc<Board>,
    physical: u64,
}

impl DriveBar {
    fn address(&self, offset: usize, width: usize) -> u64 {
        assert_eq!(width, size_of::<u32>(), "some drives take only 32-bit accesses");
        self.physical + offset as u64
    }
}

impl Registers for DriveBar {
    fn read(&self, offset: usize, width: usize) -> u64 {
        let (address, now) = (self.address(offset, width), self.board.now());
        self.board.in_bay(|drive| drive.read(address, now)).unwrap_or(u32::MAX).into()
    }

    fn write(&self, offset: usize, width: usize, value: u64) {
        let (address, now) = (self.address(offset, width), self.board.now());
        self.board.note_activity();
        self.board.in_bay(|drive| drive.write(address, value as u32, now));
    }
}

/// Memory as a card sees it through its root port, which may be closed.
struct Upstream<'a> {
    board: &'a Board,
    slot: usize,
    open: bool,
}

impl Upstream<'_> {
    fn pass(
        &self,
        (function, address, len): (usize, u64, usize),
        write: bool,
        mut transfer: impl FnMut(u64, Range<usize>) -> bool,
    ) -> Outcome {
        let passed = self.open
            && match &self.board.iommu {
                Some(iommu) => iommu.gate().translate(
                    (2 * self.slot + function, address, len),
                    write,
                    transfer,
                ),
                None => transfer(address, 0..len),
            };
        if passed { Outcome::Done } else { Outcome::Blocked }
    }
}

impl Dma for Upstream<'_> {
    fn read(&mut self, function: usize, address: u64, bytes: &mut [u8]) -> Outcome {
        let request = (function, address, bytes.len());
        self.pass(request, false, |at, part| self.board.memory.read(at, &mut bytes[part]))
    }

    fn write(&mut self, function: usize, address: u64, bytes: &[u8]) -> Outcome {
        let request = (function, address, bytes.len());
        self.pass(request, true, |at, part| self.board.memory.write(at, &bytes[part]))
    }

    /// A look through the IOMMU would leave traces in its caches.
    fn peek(&mut self, _: usize, address: u64, bytes: &mut [u8]) -> bool {
        self.open && self.board.iommu.is_none() && self.board.memory.read(address, bytes)
    }
}
