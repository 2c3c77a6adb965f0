//! The untimed step that plays an 82599: it fills receive rings and verifies what was sent.
//!
//! It finds the rings through the registers, so it treats every subject alike. Offsets and bits
//! are those of DPDK's `ixgbe_type.h`.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::arena::{ARENA, CACHE_LINE};
use crate::traffic::Traffic;
use crate::workloads::connections::Step;

/// Covers every register that DPDK's queue set-up touches.
pub const REGISTERS_LEN: usize = 128 << 10;
/// Where queue 0's registers start.
pub const RECEIVE: usize = 0x1000;
pub const TRANSMIT: usize = 0x6000;
/// Offsets from there.
pub const BASE: usize = 0x00;
pub const LENGTH: usize = 0x08;
pub const HEAD: usize = 0x10;
pub const TAIL: usize = 0x18;
pub const DESCRIPTOR_LEN: usize = 16;

const RX_DONE: u64 = 1;
const RX_END_OF_FRAME: u64 = 2;
const TX_END_OF_FRAME: u64 = 1 << 24;
const TX_REPORT_STATUS: u64 = 1 << 27;
/// An advanced data descriptor that asks for a CRC.
const TX_REQUIRED: u64 = 0b11 << 20 | 1 << 25 | 1 << 29;
const TX_FRAME_LEN_SHIFT: u32 = 46;
const TX_DONE: u64 = 1 << 32;

/// The descriptors filled in each round: whole batches of any size, and few enough that a driver
/// which still holds the last round's buffers has as many posted.
const FILL: u32 = 192;
/// A frame takes the share of a round that it would in buffers of this size, whatever they are.
pub const USUAL_BUFFER: usize = 2048;

struct Ring {
    registers: u64,
    base: u64,
    entries: u32,
    head: u32,
}

impl Ring {
    fn at(registers: u64) -> Self {
        let base = u64::from_le_bytes(ARENA.read(registers + BASE as u64));
        let len = u32::from_le_bytes(ARENA.read(registers + LENGTH as u64));
        Self { registers, base, entries: len / DESCRIPTOR_LEN as u32, head: 0 }
    }

    /// How many descriptors the card owns.
    fn owned(&self) -> u32 {
        let tail = u32::from_le_bytes(ARENA.read(self.registers + TAIL as u64));
        tail.wrapping_sub(self.head) & (self.entries - 1)
    }

    /// Takes the next descriptor: its address, and its two words.
    fn next(&mut self) -> (u64, u64, u64) {
        let at = self.base + u64::from(self.head) * DESCRIPTOR_LEN as u64;
        self.head = (self.head + 1) & (self.entries - 1);
        ARENA.write(self.registers + HEAD as u64, &self.head.to_le_bytes());
        (at, u64::from_le_bytes(ARENA.read(at)), u64::from_le_bytes(ARENA.read(at + 8)))
    }
}

/// The cache lines that the card has written since the subject last ran.
#[derive(Default)]
struct Written(Vec<u64>);

impl Written {
    fn write(&mut self, address: u64, bytes: &[u8]) {
        ARENA.write(address, bytes);
        let first = address - address % CACHE_LINE as u64;
        self.0.extend((first..address + bytes.len() as u64).step_by(CACHE_LINE));
    }

    fn write_back(&mut self, descriptor: u64, upper: u64) {
        self.write(descriptor, &(u128::from(upper) << 64).to_le_bytes());
    }
}

/// One direction: into one port and out of the other.
pub struct Direction {
    receive: Ring,
    transmit: Ring,
    buffer: usize,
    traffic: Traffic,
    delivered: u64,
    verified: u64,
    written: Written,
}

impl Direction {
    /// Between the ports whose registers are at these addresses, once their rings are programmed.
    pub fn new([from, to]: [u64; 2], buffer: usize, traffic: Traffic) -> Self {
        let receive = Ring::at(from + RECEIVE as u64);
        let transmit = Ring::at(to + TRANSMIT as u64);
        Self {
            receive,
            transmit,
            buffer,
            traffic,
            delivered: 0,
            verified: 0,
            written: Written::default(),
        }
    }

    /// How many frames have arrived in all.
    pub fn delivered(&self) -> u64 {
        self.delivered
    }

    /// The frame with this number, if it has arrived.
    pub fn frame(&mut self, number: u64) -> Option<&[u8]> {
        self.traffic.frame(number).filter(|_| number < self.delivered).map(|(frame, _)| frame)
    }

    /// From now on only this step of these connections' handshakes arrives.
    pub fn open(&mut self, step: Step, connections: Range<u32>) {
        self.traffic.open(self.delivered, step, connections);
    }

    /// From now on the usual frames arrive.
    pub fn resume(&mut self) {
        self.traffic.resume();
    }

    /// Leaves what the card has written in no cache, as DMA does on a machine without DDIO.
    pub fn flush(&mut self) {
        ARENA.flush(self.written.0.drain(..));
    }

    /// Lets a round's frames arrive, and says how many.
    pub fn deliver(&mut self) -> u32 {
        let (first, mut room) = (self.delivered, self.receive.owned().min(FILL) as usize);
        while let Some((frame, _)) = self.traffic.frame(self.delivered) {
            let (buffers, share) = (frame.chunks(self.buffer), frame.len().div_ceil(USUAL_BUFFER));
            let count = buffers.len();
            if share > room {
                break;
            }
            for (number, bytes) in (1..).zip(buffers) {
                let (descriptor, buffer, _) = self.receive.next();
                self.written.write(buffer, bytes);
                let end = if number == count { RX_END_OF_FRAME } else { 0 };
                self.written.write_back(descriptor, (bytes.len() as u64) << 32 | RX_DONE | end);
            }
            room -= share;
            self.delivered += 1;
        }
        (self.delivered - first) as u32
    }

    /// Sends what the driver queued, which must be the frames that may pass and no others, byte
    /// for byte and in order.
    pub fn verify(&mut self) -> Result<()> {
        self.written.0.clear();
        while self.verified < self.delivered {
            let (frame, passes) = self.traffic.frame(self.verified).expect("it was delivered");
            let mut rest = if passes { frame } else { &[] };
            while !rest.is_empty() {
                ensure!(self.transmit.owned() > 0, "frame {} was lost or cut short", self.verified);
                let (descriptor, buffer, command) = self.transmit.next();
                let len = usize::from(command as u16);
                let is_first = rest.len() == frame.len();
                ensure!(
                    rest.split_off(..len).is_some_and(|bytes| ARENA.holds(buffer, bytes))
                        && command & TX_REQUIRED == TX_REQUIRED
                        && (command & TX_END_OF_FRAME != 0) == rest.is_empty()
                        && (!is_first || command >> TX_FRAME_LEN_SHIFT == frame.len() as u64),
                    "frame {} was due, and another left, or it left altered; command {command:#x}",
                    self.verified
                );
                if command & TX_REPORT_STATUS != 0 {
                    self.written.write_back(descriptor, TX_DONE);
                }
            }
            self.verified += 1;
        }
        ensure!(self.transmit.owned() == 0, "a frame left that should have been dropped");
        Ok(())
    }
}
