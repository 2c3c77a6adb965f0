//! A box's frames as pcapng, with an interface for each port.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption,
};
use pcap_file::pcapng::blocks::interface_statistics::{
    InterfaceStatisticsBlock, InterfaceStatisticsOption,
};
use pcap_file::{DataLink, Endianness};
use ringfence_channel::message::Frame;

/// tcpdump's default snap length, which stands for whole frames.
pub const WHOLE: u32 = 262_144;
/// Times are in 10^-9 seconds.
const NANOSECONDS: u8 = 9;
const INBOUND: u32 = 1;

/// What one interface has seen.
#[derive(Clone, Copy, Default)]
struct Tally {
    written: u64,
    missed: u64,
}

/// It gathers blocks, and writes only whole ones, so that a reader never sees a part of one.
pub struct Pcapng {
    blocks: PcapNgWriter<Vec<u8>>,
    snap_len: u32,
    interfaces: Vec<Tally>,
}

impl Pcapng {
    pub fn new(snap_len: u32) -> Result<Self> {
        let blocks = PcapNgWriter::with_endianness(Vec::new(), Endianness::Little)?;
        Ok(Self { blocks, snap_len, interfaces: Vec::new() })
    }

    pub fn add_interface(&mut self, name: &str, description: &str) -> Result<()> {
        let options = vec![
            InterfaceDescriptionOption::IfName(name.into()),
            InterfaceDescriptionOption::IfDescription(description.into()),
            InterfaceDescriptionOption::IfTsResol(NANOSECONDS),
        ];
        let (linktype, snaplen) = (DataLink::ETHERNET, self.snap_len);
        self.blocks.write_pcapng_block(InterfaceDescriptionBlock { linktype, snaplen, options })?;
        self.interfaces.push(Tally::default());
        Ok(())
    }

    /// `booted` is the time of day at which the box's clock was zero.
    pub fn add_frame(&mut self, frame: &Frame, booted: Duration) -> Result<()> {
        let tally = self.interfaces.get_mut(frame.interface as usize);
        let tally = tally.context("a frame names a port that was not announced")?;
        (tally.written, tally.missed) =
            (tally.written + 1, tally.missed.saturating_add(frame.missed));
        let mut options = vec![EnhancedPacketOption::Flags(INBOUND)];
        if !frame.comment.is_empty() {
            options.push(EnhancedPacketOption::Comment(frame.comment.into()));
        }
        if frame.missed > 0 {
            options.push(EnhancedPacketOption::DropCount(frame.missed));
        }
        self.blocks.write_pcapng_block(EnhancedPacketBlock {
            interface_id: frame.interface,
            timestamp: booted + Duration::from_nanos(frame.uptime_ns),
            original_len: frame.len,
            data: frame.bytes.into(),
            options,
        })?;
        Ok(())
    }

    /// Counts the frames that each interface missed after its last.
    pub fn add_missed(&mut self, counts: &[u64]) {
        for (tally, count) in self.interfaces.iter_mut().zip(counts) {
            tally.missed = tally.missed.saturating_add(*count);
        }
    }

    /// The frames written, and those missed.
    pub fn totals(&self) -> (u64, u64) {
        let add =
            |sum: (u64, u64), it: &Tally| (sum.0 + it.written, sum.1.saturating_add(it.missed));
        self.interfaces.iter().fold((0, 0), add)
    }

    /// Adds each interface's totals, as they are at the time of day `now`.
    pub fn add_statistics(&mut self, now: Duration) -> Result<()> {
        for (interface_id, Tally { written, missed }) in (0..).zip(&self.interfaces) {
            // The format has the upper half of a time first, and `pcap-file` writes this one whole.
            let timestamp = (now.as_nanos() as u64).rotate_left(32);
            let options = vec![
                InterfaceStatisticsOption::IsbUsrDeliv(*written),
                InterfaceStatisticsOption::IsbOsDrop(*missed),
            ];
            let block = InterfaceStatisticsBlock { interface_id, timestamp, options };
            self.blocks.write_pcapng_block(block)?;
        }
        Ok(())
    }

    /// The bytes that wait for [`Self::flush_to`].
    pub fn gathered(&self) -> usize {
        self.blocks.get_ref().len()
    }

    pub fn flush_to(&mut self, output: &mut impl Write) -> std::io::Result<()> {
        let written = output.write_all(self.blocks.get_ref());
        self.blocks.get_mut().clear();
        written
    }
}
