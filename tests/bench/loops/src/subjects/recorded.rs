//! The flight recorder, put together as the appliance does it, with the boot core's part on the
//! same thread.

use std::arch::x86_64::_rdtsc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ringfence_base::{Clock, DeviceReads, Iova, Mmio, SendBuffer, TimeSource};
use ringfence_config::RecordFrames;
use ringfence_drivers::nvme::{Io, Namespace, PAGE};
use ringfence_forward::{Lane, Pipeline, RecordTap};
use ringfence_recorder::{Error, Reader, Recorder, deal_buffers, record_pool_bytes};
use ringfence_recording::{Checkpoint, Label, Port};
use ringfence_types::PciAddress;

use super::port::granted_pool;
use super::{Forwarder, poll_until};
use crate::arena::{ARENA, Identity};
use crate::card::Direction;
use crate::drive::{BLOCK, Drive, ENTRIES, LARGEST_TRANSFER};

const DRIVE_BYTES: u64 = 1 << 40;
/// A session begins with a flush, a checkpoint and another flush.
const STEPS_TO_BEGIN: usize = 4;

/// It costs what the kernel's clock does. Nothing depends on its rate.
struct Counter;

impl TimeSource for Counter {
    fn nanoseconds(&self) -> u64 {
        // SAFETY: every x86-64 CPU has the instruction.
        ((u128::from(unsafe { _rdtsc() }) * 0x5555_5555) >> 32) as u64
    }
}

pub struct Recorded {
    lane: Box<dyn Lane>,
    recorder: Recorder,
    io: Io,
    outcome: Result<(), Error>,
    drive: Drive,
}

fn send_buffer(len: usize) -> (SendBuffer, Iova) {
    let (pool, address) = granted_pool::<DeviceReads>(len);
    (pool.into(), address)
}

impl Recorded {
    /// Records all that the `lane` forwards. If it `lends`, records take the hybrid path.
    pub fn new(lends: bool, lane: impl FnOnce(Pipeline) -> Box<dyn Lane>) -> Result<Self> {
        let ports = [0, 1].map(|it| Port { address: PciAddress::new(0, 1, 0, it), name: "" });
        let (pool, address) = send_buffer(record_pool_bytes(1));
        let pool = Some((pool, (!lends).then_some(address)));
        let (mut fillers, collectors) = deal_buffers(pool, 1, &Port::table(&ports));
        let clock = Clock::new(Arc::new(Counter));
        let tap = RecordTap::new(fillers.remove(0), RecordFrames::All, None, clock);
        let mut lane = lane(Pipeline::default().with_recorder(tap));
        lane.tend(Duration::ZERO);

        let (commands, completions) = (send_buffer(Io::COMMAND_BYTES), granted_pool(PAGE));
        let doorbells = ARENA.pages(PAGE);
        let label = Label::new(1, DRIVE_BYTES).context("the drive is too small")?;
        let queues = [commands.1.get(), doorbells.physical(), completions.1.get()];
        let (mut io, mut drive) = (Io::new(commands, completions), Drive::new(queues, label));
        let doorbells = Mmio::in_memory(doorbells);
        io.open(([0, 4].map(|at| doorbells.register(at)), ENTRIES), LARGEST_TRANSFER, true);
        io.choose(Namespace::new(1, BLOCK, DRIVE_BYTES));

        let (answers, at) = granted_pool(Reader::BYTES);
        let (shadows, reader) = (send_buffer(Recorder::SEND_BYTES), Reader::new(answers, at));
        let mut recorder =
            Recorder::new(collectors).with_drive(shadows, reader, Arc::new(Identity));
        recorder.resume(Checkpoint::of_prepared(&label.front())?);
        for _ in 0..STEPS_TO_BEGIN {
            recorder.step(&mut io, Duration::ZERO)?;
            drive.serve()?;
        }
        ensure!(recorder.has_begun(), "the recorder began no session");
        Ok(Self { lane, recorder, io, outcome: Ok(()), drive })
    }
}

impl Forwarder for Recorded {
    fn forward(&mut self, frames: u32) {
        poll_until(frames, || self.lane.poll());
        self.outcome = self.recorder.step(&mut self.io, Duration::ZERO);
    }

    fn flush(&mut self) {
        self.drive.flush();
    }

    fn verify(&mut self, directions: &mut [Direction]) -> Result<()> {
        std::mem::replace(&mut self.outcome, Ok(()))?;
        self.drive.serve()?;
        self.drive.verify(directions)
    }

    fn remark(&self) -> String {
        format!("{} record buffers in turn", self.drive.buffers_seen())
    }
}
