//! Supervision of a device that is no network port, and whose driver only keeps a record.

use super::*;
use crate::executor::Executor;
use alloc::rc::Rc;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::convert::Infallible;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::time::Duration;
use ringfence_base::{
    Clock, DmaPermit, Machine, Mmio, OutOfMemory, Pages, Platform, Registers, VirtualTime,
};
use ringfence_drivers::pci::{Bus, EcamRegion, Function};
use ringfence_iommu::{DomainOptions, FirmwareTable, Iommu};

const MILLISECOND: Duration = Duration::from_millis(1);
const BUS_MASTER: u64 = 1 << 2;

/// Configuration space with one function, at 00:00.0, of which only the command register changes.
struct OneFunction(AtomicU64);

impl Registers for OneFunction {
    fn read(&self, offset: usize, _: usize) -> u64 {
        match offset {
            0 => 0x0010_1b36,
            4 => self.0.load(Relaxed),
            1..0x1000 => 0,
            _ => u64::MAX,
        }
    }

    fn write(&self, offset: usize, _: usize, value: u64) {
        if offset == 4 {
            self.0.store(value, Relaxed);
        }
    }
}

struct Board(Arc<OneFunction>, Clock);

impl Machine for Board {
    fn clock(&self) -> Clock {
        self.1.clone()
    }

    fn allocate(&self, len: usize, _: usize, _: Option<u32>) -> Result<Pages, OutOfMemory> {
        Err(OutOfMemory { len })
    }

    fn map_registers(&self, _: u64, len: usize) -> Option<Mmio> {
        Some(Mmio::emulated(self.0.clone(), len))
    }
}

/// Each call, with the millisecond of its coming and whether the device could then master the bus.
type Calls = Rc<RefCell<Vec<(&'static str, u128, bool)>>>;

struct Drive {
    device: Rc<Confined>,
    function: Function,
    space: Arc<OneFunction>,
    clock: Clock,
    calls: Calls,
    /// What it finds as soon as it is watched, the last first.
    troubles: Vec<Trouble>,
}

impl Drive {
    fn record(&self, call: &'static str) {
        let is_master = self.space.0.load(Relaxed) & BUS_MASTER != 0;
        self.calls.borrow_mut().push((call, self.clock.now().as_millis(), is_master));
    }
}

impl Driver for Drive {
    async fn start(&mut self, permit: &DmaPermit) -> Result<(), Trouble> {
        self.record("start");
        self.function.enable_bus_master(permit);
        Ok(())
    }

    async fn watch(&mut self) -> Result<Infallible, Trouble> {
        self.troubles.pop().map_or(Ok(()), Err)?;
        loop {
            self.device.check()?;
            self.clock.sleep(MILLISECOND).await;
        }
    }

    async fn stop(&mut self) {
        self.record("stop");
    }

    async fn drain(&mut self) {
        self.record("drain");
    }

    async fn reset(&mut self) -> Result<(), Trouble> {
        self.record("reset");
        Ok(())
    }
}

struct Bench {
    device: Rc<Confined>,
    space: Arc<OneFunction>,
    time: Arc<VirtualTime>,
    calls: Calls,
    executor: Executor<'static>,
}

impl Bench {
    fn new(troubles: Vec<Trouble>) -> Self {
        let (time, space) = (VirtualTime::new(MILLISECOND), Arc::new(OneFunction(0.into())));
        let (clock, calls) = (Clock::new(time.clone()), Calls::default());
        let platform = Platform::unchecked(Arc::new(Board(space.clone(), clock.clone())));
        let region = EcamRegion { segment: 0, base: 0xe000_0000, buses: 0..=0 };
        let bus = Bus::enumerate(&platform, &[region]);
        let function = bus.functions()[0].clone();
        let (token, table) = (platform.take_iommu_token().unwrap(), FirmwareTable::read(|_| None));
        let iommu = Iommu::bypass(token, &table, &crate::devices::BusTopology(&bus)).unwrap();
        let domain = iommu.domain(&[function.address()], DomainOptions::default()).unwrap();
        let device = Rc::new(Confined::new("drive", None, function.clone(), domain).unwrap());

        let drive = Drive {
            device: device.clone(),
            function,
            space: space.clone(),
            clock: clock.clone(),
            calls: calls.clone(),
            troubles,
        };
        let mut executor = Executor::default();
        executor.spawn(supervise(device.clone(), drive, clock, Ok(())));
        Self { device, space, time, calls, executor }
    }

    fn run_for(&mut self, milliseconds: u32) {
        for _ in 0..milliseconds {
            self.executor.step();
            self.time.advance(MILLISECOND);
        }
    }
}

#[test]
fn a_fault_cuts_any_device_off_at_once_and_it_is_tried_again() {
    let mut bench = Bench::new(Vec::new());
    bench.run_for(10);
    assert_eq!((bench.device.state(), bench.space.0.load(Relaxed)), (State::Running, BUS_MASTER));

    bench.device.blame_for_fault();
    assert_eq!((bench.device.state(), bench.space.0.load(Relaxed)), (State::Quarantined, 0));
    bench.run_for(100);
    // A fault that was recorded before it was cut off counts, and starts no second quarantine.
    bench.device.blame_for_fault();
    assert_eq!(bench.device.state(), State::Quarantined);
    bench.run_for(1000);
    let expected = [("start", 0), ("stop", 10), ("drain", 10), ("reset", 260), ("start", 260)];
    assert_eq!(*bench.calls.borrow(), expected.map(|(call, at)| (call, at, false)));
    assert_eq!(
        (bench.device.state(), bench.device.faults(), bench.device.resets()),
        (State::Running, 2, 1)
    );
}

#[test]
fn failures_double_the_back_off_and_outside_causes_need_none() {
    let troubles = [Trouble::failed("c"), Trouble::external("b"), Trouble::failed("a")];
    let mut bench = Bench::new(troubles.into());
    bench.run_for(100);
    assert_eq!(bench.device.state(), State::Resetting);
    bench.run_for(1000);
    let calls = bench.calls.borrow();
    let of = |name| calls.iter().filter(move |(call, ..)| *call == name);
    assert_eq!(of("reset").map(|(_, at, _)| *at).collect::<Vec<_>>(), [250, 250, 750]);
    // The driver leaves bus mastering on, as one for a hung device might.
    assert!(of("stop").all(|(.., is_master)| *is_master));
    assert!(of("drain").chain(of("reset")).all(|(.., is_master)| !is_master));
}
