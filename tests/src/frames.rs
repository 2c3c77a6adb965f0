//! Frames to send.

use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::Path;

use pcap_file::pcap::PcapReader;

/// The longest frame that a box carries, without its checksum.
pub const LONGEST: usize = ringfence_lab::LONGEST_FRAME;
/// IEEE 802's first EtherType for local experiments.
const EXPERIMENTAL: [u8; 2] = [0x88, 0xb5];
const ADDRESSES: [u8; 12] = [2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1];

/// A unicast frame of `length` bytes. It holds `number`, and then noise that depends on it.
pub fn numbered(number: u64, length: usize) -> Vec<u8> {
    with_header(&[&ADDRESSES[..], &EXPERIMENTAL].concat(), number, length)
}

/// The number in a [`numbered`] frame.
pub fn number_of(frame: &[u8]) -> u64 {
    u64::from_be_bytes(frame[14..22].try_into().expect("a numbered frame"))
}

/// `header`, then `number` and noise up to `length` bytes.
pub fn with_header(header: &[u8], number: u64, length: usize) -> Vec<u8> {
    let mut frame = vec![0; length];
    fastrand::Rng::with_seed(number).fill(&mut frame);
    frame
        .iter_mut()
        .zip(header.iter().chain(&number.to_be_bytes()))
        .for_each(|(byte, fixed)| *byte = *fixed);
    frame
}

/// One frame of each of `lengths`, in an order and with contents that depend on `seed`.
pub fn sweep(lengths: impl IntoIterator<Item = usize>, seed: u32) -> Vec<Vec<u8>> {
    let mut lengths: Vec<_> = lengths.into_iter().collect();
    fastrand::Rng::with_seed(seed.into()).shuffle(&mut lengths);
    lengths
        .into_iter()
        .zip(u64::from(seed) << 32..)
        .map(|(length, number)| numbered(number, length))
        .collect()
}

/// `count` frames whose lengths are drawn from `lengths`.
pub fn random(count: usize, lengths: RangeInclusive<usize>, seed: u32) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(seed.into());
    sweep((0..count).map(|_| random.usize(lengths.clone())), seed)
}

/// An IPv4 UDP frame from 10.0.0.1 to 10.0.0.2, with a right header checksum. Its payload starts with `number`.
pub fn udp(source_port: u16, destination_port: u16, number: u64, length: usize) -> Vec<u8> {
    let ip_length = u16::try_from(length - 14).expect("the frame fits IPv4");
    let mut ip = [0x4500, ip_length, 0, 0, 0x4011, 0, 0x0a00, 1, 0x0a00, 2];
    let sum: u32 = ip.iter().copied().map(u32::from).sum();
    ip[5] = !((sum % 0xffff) as u16);
    let udp = [source_port, destination_port, ip_length - 20, 0];
    let words = [0x0800].into_iter().chain(ip).chain(udp);
    with_header(
        &ADDRESSES.into_iter().chain(words.flat_map(u16::to_be_bytes)).collect::<Vec<_>>(),
        number,
        length,
    )
}

/// The answer to a [`udp`] frame: its addresses and ports are swapped.
pub fn answer(mut frame: Vec<u8>) -> Vec<u8> {
    for pair in [0..12, 26..34, 34..38] {
        frame[pair.clone()].rotate_left(pair.len() / 2);
    }
    frame
}

/// Frames that cards like to keep or alter: VLAN, QinQ, LACP, STP, LLDP, broadcast, and tagged jumbo frames.
pub fn awkward() -> Vec<Vec<u8>> {
    let reserved = |last| [0x01, 0x80, 0xc2, 0, 0, last];
    let unicast = [2, 0, 0, 0, 0, 2];
    let kinds: [([u8; 6], &[u8], usize); 9] = [
        (unicast, &[0x81, 0x00, 0xa0, 0x64, 0x88, 0xb5], 1518),
        (unicast, &[0x81, 0x00, 0x00, 0x00, 0x88, 0xb5], 60),
        (unicast, &[0x81, 0x00, 0x0f, 0xfe, 0x88, 0xb5], LONGEST),
        (unicast, &[0x88, 0xa8, 0x00, 0x0a, 0x81, 0x00, 0x00, 0x14, 0x88, 0xb5], 1522),
        (reserved(0x02), &[0x88, 0x09, 0x01, 0x01], 124),
        (reserved(0x00), &[0x00, 0x26, 0x42, 0x42, 0x03], 60),
        (reserved(0x0e), &[0x88, 0xcc], 200),
        (reserved(0x03), &[0x88, 0x8e], 60),
        ([0xff; 6], &[0x08, 0x06], 42),
    ];
    let frame = |((destination, tags, length), number): (([u8; 6], &[u8], usize), u64)| {
        with_header(&[&destination[..], &ADDRESSES[6..], tags].concat(), number, length)
    };
    kinds.into_iter().zip(0..).map(frame).collect()
}

/// The frames of a classic pcap file.
pub fn read_pcap(path: &Path) -> Vec<Vec<u8>> {
    let mut reader =
        PcapReader::new(File::open(path).expect("the capture opens")).expect("it is a pcap");
    std::iter::from_fn(|| Some(reader.next_raw_packet()?.expect("it is whole").data.into_owned()))
        .collect()
}

/// Each public capture's name and frames, or `None` and a reported skip where they are absent.
pub fn shared_captures() -> Option<Vec<(String, Vec<Vec<u8>>)>> {
    let mut captures: Vec<_> = fs::read_dir(crate::shared("captures")?)
        .expect("the folder lists")
        .map(|entry| entry.expect("the folder lists"))
        .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "pcap"))
        .map(|entry| (entry.file_name().display().to_string(), read_pcap(&entry.path())))
        .collect();
    assert!(!captures.is_empty(), "the folder of captures is empty");
    captures.sort();
    Some(captures)
}
