//! The drive, driven by a script that is not the driver.

mod behaviour;
mod rules;

use std::ops::Range;
use std::time::Duration;

use crate::{Dma, Drive, DriveConfig, Rule};

const BAR: u64 = 0x8000_0000;
const CC: u64 = 0x14;
const CSTS: u64 = 0x1c;
const ENABLE: u32 = 0x0046_0001;
/// Queue pair `n` has its submission queue `n` pages above this, and its completion queue 2 further.
const QUEUES: u32 = 0x1000;
const LIST: u32 = 0x8000;
const DATA: u32 = 0x1_0000;
const ENTRIES: u32 = 8;
const MS: Duration = Duration::from_millis(1);

type Command = [u32; 16];

fn command(dwords: &[(usize, u32)]) -> Command {
    with([0; 16], dwords)
}

fn with(mut command: Command, dwords: &[(usize, u32)]) -> Command {
    dwords.iter().for_each(|&(index, value)| command[index] = value);
    command
}

fn write(block: u32, count: u32) -> Command {
    command(&[(0, 1), (1, 1), (6, DATA), (10, block), (12, count - 1)])
}

fn read(block: u32, count: u32) -> Command {
    with(write(block, count), &[(0, 2)])
}

fn flush() -> Command {
    command(&[(1, 1)])
}

fn identify(cns: u32, nsid: u32) -> Command {
    command(&[(0, 6), (1, nsid), (6, DATA), (10, cns)])
}

fn ask_for_queues() -> Command {
    command(&[(0, 9), (10, 7)])
}

fn create_cq(id: u32) -> Command {
    command(&[(0, 5), (6, QUEUES + 0x3000), (10, (ENTRIES - 1) << 16 | id), (11, 1)])
}

fn create_sq(id: u32) -> Command {
    with(create_cq(id), &[(0, 1), (6, QUEUES + 0x1000), (11, 0x1_0005)])
}

struct Memory {
    bytes: Vec<u8>,
    blocked: Range<u32>,
}

impl Memory {
    fn at(&mut self, address: u32, len: usize) -> &mut [u8] {
        &mut self.bytes[address as usize..][..len]
    }

    fn reach(&mut self, address: u64, len: usize) -> Option<&mut [u8]> {
        let open = !self.blocked.contains(&(address as u32));
        self.bytes.get_mut(address as usize..address as usize + len).filter(|_| open)
    }
}

impl Dma for Memory {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.reach(address, into.len()).map(|bytes| into.copy_from_slice(bytes)).is_some()
    }

    fn write(&mut self, address: u64, from: &[u8]) -> bool {
        self.reach(address, from.len()).map(|bytes| bytes.copy_from_slice(from)).is_some()
    }

    fn peek(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.read(address, into)
    }
}

struct Host {
    drive: Drive,
    memory: Memory,
    now: Duration,
    /// For each queue pair.
    submitted: [u32; 2],
    reaped: [u32; 2],
}

impl Host {
    fn off(change: impl FnOnce(&mut DriveConfig)) -> Self {
        let mut drive = Drive::new(DriveConfig::default().with(change));
        drive.config_write(0x10, &BAR.to_le_bytes());
        drive.config_write(4, &[0b110]);
        let memory = Memory { bytes: vec![0; 1 << 20], blocked: 0..0 };
        Self { drive, memory, now: Duration::ZERO, submitted: [0; 2], reaped: [0; 2] }
    }

    fn up(change: impl FnOnce(&mut DriveConfig)) -> Self {
        let mut host = Self::off(change);
        host.start();
        host
    }

    fn enable(&mut self, cc: u32) {
        self.memory.at(QUEUES, 0x4000).fill(0);
        (self.submitted, self.reaped) = Default::default();
        self.set(0x24, (ENTRIES - 1) * 0x1_0001);
        self.set(0x28, QUEUES);
        self.set(0x30, QUEUES + 0x2000);
        self.set(CC, cc);
        self.wait(5 * MS);
    }

    fn start(&mut self) {
        self.enable(ENABLE);
        for step in [ask_for_queues(), create_cq(1), create_sq(1)] {
            assert_eq!(self.run(0, step), 0);
        }
    }

    fn get(&mut self, offset: u64) -> u32 {
        self.drive.read(BAR + offset, self.now)
    }

    fn set(&mut self, offset: u64, value: u32) {
        self.drive.write(BAR + offset, value, self.now);
    }

    fn ring(&mut self, doorbell: usize, count: u32) {
        self.set(0x1000 + ((4 * doorbell as u64) << self.drive.config().dstrd), count % ENTRIES);
    }

    fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            self.now = self.drive.next_event().unwrap_or(end).clamp(self.now, end);
            self.drive.step(self.now, &mut self.memory);
        }
    }

    /// A command without an id gets the number of those before it.
    fn submit(&mut self, queue: usize, mut command: Command) {
        let count = self.submitted[queue];
        command[0] |= if command[0] >> 16 == 0 { count << 16 } else { 0 };
        let slot = self.memory.at(QUEUES + 0x1000 * queue as u32 + 64 * (count % ENTRIES), 64);
        slot.copy_from_slice(command.map(u32::to_le_bytes).as_flattened());
        self.submitted[queue] += 1;
        self.ring(2 * queue, count + 1);
    }

    /// The next completion's head, queue, id and status.
    fn reap(&mut self, queue: usize) -> Option<[u16; 4]> {
        let count = self.reaped[queue];
        let slot =
            self.memory.at(QUEUES + 0x1000 * (queue as u32 + 2) + 16 * (count % ENTRIES), 16);
        let [head, from, id, last] =
            [4, 5, 6, 7].map(|at| u16::from_le_bytes(slot.as_chunks().0[at]));
        if u32::from(last & 1) == count / ENTRIES % 2 {
            return None;
        }
        self.reaped[queue] += 1;
        self.ring(2 * queue + 1, count + 1);
        Some([head, from, id, last >> 1])
    }

    fn run(&mut self, queue: usize, command: Command) -> u16 {
        self.submit(queue, command);
        self.wait(2 * MS);
        self.reap(queue).expect("the command completes")[3]
    }

    fn fill(&mut self, byte: u8) -> &mut Self {
        self.memory.at(DATA, 4096).fill(byte);
        self
    }

    fn list(&mut self, address: u32, entries: &[u32]) {
        let bytes: Vec<_> = entries.iter().flat_map(|&it| u64::from(it).to_le_bytes()).collect();
        self.memory.at(address, bytes.len()).copy_from_slice(&bytes);
    }

    fn broken(&mut self) -> Vec<Rule> {
        self.drive.take_violations().iter().map(|violation| violation.rule).collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || self.drive.violations().is_empty(),
            "{:?}",
            self.drive.violations()
        );
    }
}
