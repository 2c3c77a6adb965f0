//! The drive's place in the machine: a root port of its own, and its way to memory.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use ringfence_base::HostMemory;
use ringfence_nvme_model::{Dma, Drive};
use spin::lock_api::Mutex;

use super::heap::as_a_card;
use super::iommu::{Gate, PAGE};

/// Past this many, the pages that the drive has read are forgotten, and some checks are skipped.
const PAGES_KEPT: usize = 1 << 16;

pub struct Bay {
    pub root_port: Mutex<[u8; 4096]>,
    /// Empty once a test has taken the drive away.
    pub drive: Mutex<Option<Drive>>,
    /// Where each page that the drive has read led, since a second look through the IOMMU would
    /// leave traces.
    pub pages_read: Mutex<HashMap<u64, u64>>,
}

impl Bay {
    pub fn with<T>(&self, work: impl FnOnce(&mut Drive) -> T) -> Option<T> {
        let mut drive = self.drive.try_lock().expect("the test still holds the drive");
        as_a_card(|| drive.as_mut().map(work))
    }
}

/// Memory as the drive sees it through its root port, which may be closed.
pub struct DriveLink<'a> {
    pub memory: &'a HostMemory,
    pub gate: Option<&'a Gate>,
    pub port: usize,
    pub open: bool,
    pub pages_read: &'a mut HashMap<u64, u64>,
}

impl DriveLink<'_> {
    fn pass(
        &mut self,
        (address, len): (u64, usize),
        write: bool,
        mut transfer: impl FnMut(u64, Range<usize>) -> bool,
    ) -> bool {
        let Some(gate) = self.gate.filter(|_| self.open) else {
            return self.open && transfer(address, 0..len);
        };
        if self.pages_read.len() > PAGES_KEPT {
            self.pages_read.clear();
        }
        gate.translate((self.port, address, len), write, |physical, part| {
            if !write {
                self.pages_read.insert((address + part.start as u64) / PAGE, physical / PAGE);
            }
            transfer(physical, part)
        })
    }
}

impl Dma for DriveLink<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        let memory = self.memory;
        self.pass((address, into.len()), false, |at, part| memory.read(at, &mut into[part]))
    }

    fn write(&mut self, address: u64, from: &[u8]) -> bool {
        let memory = self.memory;
        self.pass((address, from.len()), true, |at, part| memory.write(at, &from[part]))
    }

    fn peek(&mut self, address: u64, into: &mut [u8]) -> bool {
        if self.gate.is_none() {
            return self.memory.read(address, into);
        }
        let (page, offset) = (self.pages_read.get(&(address / PAGE)), address % PAGE);
        offset + into.len() as u64 <= PAGE
            && page.is_some_and(|page| self.memory.read(page * PAGE + offset, into))
    }

    fn delay(&mut self, address: u64, len: usize) -> Duration {
        self.gate.map_or(Duration::ZERO, |gate| gate.delay(self.port, address, len))
    }
}
