//! A strict IOMMU between the cards and memory, which notes each request that it translates.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use ringfence_base::{HostMemory, Registers};
use ringfence_iommu_model::{Memory, Probe, Remapper, Request};
use spin::lock_api::{Mutex, MutexGuard};

use super::Rig;
use super::heap::as_a_card;
use super::iotlb::{Iotlb, IotlbCounts, Simulation};

pub const PAGE: u64 = 4096;
const TRANSLATIONS_KEPT: usize = 1 << 20;

/// A request of a card or the drive, within one 4 KiB page.
#[derive(Clone, Copy, Debug)]
pub struct Translation {
    /// The port that made it, or [`Rig::drive_port`].
    pub port: usize,
    /// The address that it gave.
    pub address: u64,
    /// Where that led.
    pub physical: u64,
    /// How many bytes.
    pub len: usize,
    /// Whether it wrote.
    pub write: bool,
}

/// The one IOMMU of a [`Rig`], of either kind unless `U` says which.
pub struct Gate<U: ?Sized = dyn Remapper> {
    translations: Mutex<VecDeque<Translation>>,
    /// With the port that stands for the drive.
    iotlb: Mutex<Option<(Simulation, usize)>>,
    unit: Mutex<U>,
}

/// The host's memory, as a modelled IOMMU reads its tables there.
pub struct Ram(pub Arc<HostMemory>);

impl Memory for Ram {
    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        self.0.read(address, into)
    }

    fn write(&self, address: u64, from: &[u8]) -> bool {
        self.0.write(address, from)
    }
}

fn source_id(port: usize) -> u16 {
    Rig::address(port).requester_id()
}

impl<U> Gate<U> {
    pub(super) fn new(unit: U) -> Arc<Self> {
        Arc::new(Self {
            unit: Mutex::new(unit),
            translations: Mutex::default(),
            iotlb: Mutex::default(),
        })
    }
}

impl<U: Remapper + ?Sized> Gate<U> {
    /// The unit. Drop it before the box runs on.
    pub fn unit(&self) -> MutexGuard<'_, U> {
        self.unit.try_lock().expect("the test still holds the unit")
    }

    /// Keeps trying a write by `port` to `address`, as [`Remapper::watch`] does.
    pub fn watch(&self, port: usize, address: u64) -> Probe {
        self.unit().watch(source_id(port), address)
    }

    /// The requests of all ports since this was last called, in order: the latest million or so.
    pub fn take_translations(&self) -> Vec<Translation> {
        std::mem::take(&mut *self.translations.lock()).into()
    }

    pub(super) fn simulate_iotlb(&self, shape: Iotlb, drive_port: usize) {
        as_a_card(|| *self.iotlb.lock() = Some((Simulation::new(shape), drive_port)));
    }

    #[track_caller]
    pub(super) fn take_iotlb_counts(&self) -> IotlbCounts {
        let counts = as_a_card(|| self.iotlb.lock().as_mut().map(|(it, _)| it.take_counts()));
        counts.expect("no IOTLB is simulated")
    }

    /// How long the simulated IOTLB holds up a request of the drive.
    pub(super) fn delay(&self, port: usize, start: u64, len: usize) -> Duration {
        let Some((iotlb, _)) = &mut *self.iotlb.lock() else { return Duration::ZERO };
        let (source, end) = (source_id(port), start.saturating_add(len as u64));
        let pages = start / PAGE..end.div_ceil(PAGE);
        pages.map(|page| iotlb.charge(source, page * PAGE, || self.unit().reach(source))).sum()
    }

    fn note(&self, translation: Translation) {
        let mut translations = self.translations.lock();
        if translations.len() == TRANSLATIONS_KEPT {
            translations.pop_front();
        }
        translations.push_back(translation);
        // The drive's own lookups are made by `delay`.
        if let Some((iotlb, drive_port)) = &mut *self.iotlb.lock()
            && translation.port != *drive_port
        {
            let source = source_id(translation.port);
            iotlb.touch(source, translation.address, || self.unit().reach(source));
        }
    }

    /// Gives `transfer` the physical address and the byte range of each page of a request.
    pub(super) fn translate(
        &self,
        (port, start, len): (usize, u64, usize),
        write: bool,
        mut transfer: impl FnMut(u64, std::ops::Range<usize>) -> bool,
    ) -> bool {
        let request = if write { Request::Write } else { Request::Read };
        let mut done = 0;
        while done < len {
            let address = start + done as u64;
            let len = (len - done).min((PAGE - address % PAGE) as usize);
            let outcome = self.unit().dma(source_id(port), address, request);
            match outcome {
                Ok(physical) if transfer(physical, done..done + len) => {
                    self.note(Translation { port, address, physical, len, write });
                }
                _ => return false,
            }
            done += len;
        }
        true
    }
}

impl<U: Remapper + ?Sized> Registers for Gate<U> {
    fn read(&self, offset: usize, width: usize) -> u64 {
        self.unit().read(offset, width)
    }

    fn write(&self, offset: usize, width: usize, value: u64) {
        self.unit().write(offset, width, value);
        if let Some((iotlb, _)) = &mut *self.iotlb.lock() {
            as_a_card(|| iotlb.forget_pages());
        }
    }
}
