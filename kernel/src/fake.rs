//! A chipset for tests, with both address spaces folded into one.

use crate::{Chipset, Space};
use ringfence_base::{Mmio, Registers};
use std::sync::{Arc, Mutex};

/// Answers a read, given its address and all writes so far.
type Reader = dyn Fn(u64, &[(u64, u64)]) -> u64 + Send + Sync;

struct Bus {
    reader: Box<Reader>,
    writes: Mutex<Vec<(u64, u64)>>,
}

pub struct FakeChipset(Arc<Bus>);

impl FakeChipset {
    pub fn new(reader: impl Fn(u64, &[(u64, u64)]) -> u64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(Bus { reader: Box::new(reader), writes: Mutex::default() }))
    }

    pub fn reading(reader: impl Fn(u64) -> u64 + Send + Sync + 'static) -> Self {
        Self::new(move |address, _| reader(address))
    }

    pub fn writes(&self) -> Vec<(u64, u64)> {
        self.0.writes.lock().unwrap().clone()
    }

    pub fn write_count(&self) -> usize {
        self.0.writes.lock().unwrap().len()
    }

    pub fn last_write(&self, address: u64) -> Option<u64> {
        last_write(&self.writes(), address)
    }
}

pub fn last_write(writes: &[(u64, u64)], address: u64) -> Option<u64> {
    writes.iter().rfind(|write| write.0 == address).map(|write| write.1)
}

impl Registers for Bus {
    fn read(&self, offset: usize, _width: usize) -> u64 {
        (self.reader)(offset as u64, &self.writes.lock().unwrap())
    }

    fn write(&self, offset: usize, _width: usize, value: u64) {
        self.writes.lock().unwrap().push((offset as u64, value));
    }
}

impl Chipset for FakeChipset {
    fn registers(&self, _space: Space, address: u64, len: usize) -> Option<Mmio> {
        Mmio::emulated(self.0.clone(), usize::MAX).window(address as usize, len)
    }
}
