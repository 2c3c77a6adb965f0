//! Reads the pcapng that `capture` and `recording export` write.

use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketOption;
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionOption::IfName;
use pcap_file::pcapng::blocks::interface_statistics::InterfaceStatisticsOption::IsbOsDrop;
use pcap_file::pcapng::{Block, PcapNgReader};

/// What a file holds.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Read {
    /// Each frame's interface, bytes, whole length and comment.
    pub frames: Vec<(String, Vec<u8>, usize, String)>,
    /// Each frame's time, in nanoseconds since 1970.
    pub stamps: Vec<u64>,
    /// The sum of the frames' drop counts.
    pub missed_between: u64,
    /// The sum of the interfaces' drops.
    pub missed_in_all: u64,
}

/// Reads a whole file, which must be sound.
pub fn read(file: &[u8]) -> Read {
    let (mut reader, mut read, mut names) =
        (PcapNgReader::new(file).unwrap(), Read::default(), vec![]);
    while let Some(block) = reader.next_block() {
        match block.unwrap() {
            Block::InterfaceDescription(interface) => {
                let IfName(name) = &interface.options[0] else { panic!("it has no name") };
                names.push(name.to_string());
            }
            Block::EnhancedPacket(frame) => {
                let mut comment = String::new();
                for option in &frame.options {
                    match option {
                        EnhancedPacketOption::Comment(text) => comment = text.to_string(),
                        EnhancedPacketOption::DropCount(count) => read.missed_between += count,
                        _ => {}
                    }
                }
                let name = names[frame.interface_id as usize].clone();
                read.stamps.push(frame.timestamp.as_nanos() as u64);
                read.frames.push((name, frame.data.into(), frame.original_len as usize, comment));
            }
            Block::InterfaceStatistics(totals) => {
                let missed = |it: &_| if let IsbOsDrop(count) = it { *count } else { 0 };
                read.missed_in_all += totals.options.iter().map(missed).sum::<u64>();
            }
            _ => {}
        }
    }
    read
}

impl Read {
    /// Each frame's bytes.
    pub fn bytes(&self) -> Vec<Vec<u8>> {
        self.frames.iter().map(|frame| frame.1.clone()).collect()
    }
}
