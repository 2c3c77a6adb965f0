//! The real machine, as drivers and the kernel's library see it.

use crate::paging::Use;
use crate::{clock, memory};
use alloc::sync::Arc;
use ringfence_base::{Clock, Machine, Mmio, OutOfMemory, Pages, Registers};
use ringfence_kernel::{Chipset, Space};
use x86_64::instructions::port::{PortRead, PortWrite};

const PORT_COUNT: usize = 1 << 16;

pub struct Metal;

impl Machine for Metal {
    fn clock(&self) -> Clock {
        clock::shared().clone()
    }

    fn allocate(&self, len: usize, align: usize, node: Option<u32>) -> Result<Pages, OutOfMemory> {
        memory::allocate(len, align, node).ok_or(OutOfMemory { len })
    }

    fn map_registers(&self, physical: u64, len: usize) -> Option<Mmio> {
        memory::map_device(physical, len, Use::Registers)
    }
}

impl Chipset for Metal {
    fn registers(&self, space: Space, address: u64, len: usize) -> Option<Mmio> {
        match space {
            Space::Io => {
                Mmio::emulated(Arc::new(IoPorts), PORT_COUNT).window(address as usize, len)
            }
            Space::Memory => self.map_registers(address, len),
        }
    }
}

struct IoPorts;

impl Registers for IoPorts {
    fn read(&self, offset: usize, width: usize) -> u64 {
        let port = offset as u16;
        // SAFETY: only timers, UARTs, VGA and the chipset's own registers are opened by port, and
        // none of them reaches memory.
        unsafe {
            match width {
                1 => u8::read_from_port(port).into(),
                2 => u16::read_from_port(port).into(),
                _ => u32::read_from_port(port).into(),
            }
        }
    }

    fn write(&self, offset: usize, width: usize, value: u64) {
        let port = offset as u16;
        // SAFETY: as for `read`.
        unsafe {
            match width {
                1 => u8::write_to_port(port, value as u8),
                2 => u16::write_to_port(port, value as u16),
                _ => u32::write_to_port(port, value as u32),
            }
        }
    }
}
