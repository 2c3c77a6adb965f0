//! The function's configuration space.

use crate::DriveConfig;

const SIZE: usize = 4096;
const COMMAND: usize = 0x04;
const BAR0: usize = 0x10;
const POWER_CONTROL: usize = 0x44;
const MSIX: usize = 0x50;
const DEVICE_CONTROL: usize = 0x78;

pub(crate) struct ConfigSpace {
    bytes: Vec<u8>,
    writable: Vec<u8>,
}

impl ConfigSpace {
    pub fn new(config: &DriveConfig) -> Self {
        let ids = u32::from(config.ids.1) << 16 | u32::from(config.ids.0);
        let size = config.bar_size() as u32;
        // Each dword's offset, value and writable bits.
        let dwords = [
            (0x00, ids, 0),
            (COMMAND, 0x0010_0000, 0x0546), // It has capabilities.
            (0x08, 0x0108_0201, 0),
            (0x0c, 0, 0xff),
            (BAR0, 0b100, !(size - 1)), // Memory, 64 bits wide.
            (BAR0 + 4, 0, !0),
            (0x2c, ids, 0),
            (0x34, 0x40, 0),
            (0x3c, 0x0100, 0xff),
            (0x40, 0x0003_5001, 0),        // Power management,
            (POWER_CONTROL, 0b1000, 0b11), // which keeps its state in D3hot.
            (MSIX, 0x0008_7011, 0xc000_0000),
            (MSIX + 4, size / 2, 0),
            (MSIX + 8, size / 2 + 0x1000, 0),
            (0x70, 0x0002_0010, 0), // An Express endpoint,
            (0x74, 0x1000_8001, 0), // with function level reset,
            (DEVICE_CONTROL, 0x2810, 0x7fff),
            (0x7c, 0x43, 0), // on four lanes at 8 GT/s.
            (0x80, 0x0043_0000, 0x03cb),
            (0x98, 0, 0x1f),
        ];
        let mut space = Self { bytes: vec![0; SIZE], writable: vec![0; SIZE] };
        for (at, value, writable) in dwords {
            space.bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
            space.writable[at..at + 4].copy_from_slice(&u32::to_le_bytes(writable));
        }
        space
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) {
        into.copy_from_slice(&self.bytes[offset..offset + into.len()]);
    }

    /// Returns whether the write asks for a function level reset.
    pub fn write(&mut self, offset: usize, from: &[u8]) -> bool {
        for (at, byte) in (offset..).zip(from) {
            self.bytes[at] = self.bytes[at] & !self.writable[at] | byte & self.writable[at];
        }
        (offset..).zip(from).any(|(at, byte)| at == DEVICE_CONTROL + 1 && byte & 0x80 != 0)
    }

    /// The offset of `address` from the BAR, if the function answers to memory requests at all.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let mut bar = [0; 8];
        self.read(BAR0, &mut bar);
        address.checked_sub(u64::from_le_bytes(bar) & !0xf).filter(|_| self.may(0b010))
    }

    pub fn is_master(&self) -> bool {
        self.may(0b100)
    }

    pub fn uses_msix(&self) -> bool {
        self.bytes[MSIX + 3] & 0x80 != 0
    }

    fn may(&self, command: u8) -> bool {
        self.bytes[COMMAND] & command != 0 && self.bytes[POWER_CONTROL] & 0b11 == 0
    }
}
