//! The reader behind `--replay`, beside tcpdump. The files are put together here, byte by byte.

use std::fs;
use std::process::Command;

use pcap_file::pcap::PcapReader;
use ringfence_lab::capture::Frames;
use ringfence_lab::setup::Tree;
use ringfence_tests::{frames, shared};

use crate::holding;

const TCPDUMP: Tree = Tree { name: "tcpdump", packages: &["tcpdump"], dependencies: true };

const ETHERNET: u32 = 1;
const MICROSECONDS: u32 = 0xa1b2_c3d4;
const NANOSECONDS: u32 = 0xa1b2_3c4d;
const MODIFIED: u32 = 0xa1b2_cd34;
const FCS: [u8; 4] = [0xf1, 0xf2, 0xf3, 0xf4];

fn read(file: &[u8]) -> anyhow::Result<Vec<Vec<u8>>> {
    Frames::new(file)?.map(|frame| Ok(frame?.bytes)).collect()
}

pub fn read_by_tcpdump(file: &[u8]) -> Vec<Vec<u8>> {
    let mut tcpdump = TCPDUMP.program("tcpdump").unwrap();
    // Run as root, it would otherwise change to a user that only an installed package creates.
    tcpdump.args(["-Z", "root", "-r", "-", "-w", "-"]);
    let output = tcpdump.stdin(holding(file)).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut reader = PcapReader::new(&output.stdout[..]).unwrap();
    std::iter::from_fn(|| Some(reader.next_raw_packet()?.unwrap().data.into_owned())).collect()
}

pub fn gzip(file: &[u8]) -> Vec<u8> {
    Command::new("gzip").arg("-1").stdin(holding(file)).output().unwrap().stdout
}

/// Writes files in one byte order.
#[derive(Clone, Copy, Debug)]
enum Order {
    Little,
    Big,
}

impl Order {
    fn halves(self, halves: &[u16]) -> Vec<u8> {
        let bytes = if let Self::Big = self { u16::to_be_bytes } else { u16::to_le_bytes };
        halves.iter().copied().flat_map(bytes).collect()
    }

    fn words(self, words: &[u32]) -> Vec<u8> {
        let bytes = if let Self::Big = self { u32::to_be_bytes } else { u32::to_le_bytes };
        words.iter().copied().flat_map(bytes).collect()
    }

    /// A pcap of version 2.`minor` with one record, whose header ends in `fields`.
    fn pcap(self, magic: u32, minor: u16, link: u32, fields: &[u32], data: &[u8]) -> Vec<u8> {
        let header = [self.words(&[magic]), self.halves(&[2, minor])].concat();
        [header, self.words(&[0, 0, 0xffff, link, 0, 0]), self.words(fields), data.into()].concat()
    }

    fn block(self, kind: u32, parts: &[&[u8]]) -> Vec<u8> {
        let mut body = Vec::new();
        for part in parts {
            body.extend(*part);
            body.resize(body.len().next_multiple_of(4), 0);
        }
        let length = self.words(&[body.len() as u32 + 12]);
        [self.words(&[kind]), length.clone(), body, length].concat()
    }

    fn option(self, code: u16, value: &[u8]) -> Vec<u8> {
        [&self.halves(&[code, value.len() as u16]), value].concat()
    }

    fn section(self, option: &[u8]) -> Vec<u8> {
        self.block(
            0x0a0d_0d0a,
            &[&self.words(&[0x1a2b_3c4d]), &self.halves(&[1, 0]), &[!0; 8], option],
        )
    }

    fn interface(self, snap_length: u32, option: &[u8]) -> Vec<u8> {
        self.block(1, &[&self.halves(&[1, 0]), &self.words(&[snap_length]), option])
    }

    fn packet(self, interface: u32, frame: &[u8], option: &[u8]) -> Vec<u8> {
        let length = frame.len() as u32;
        self.block(6, &[&self.words(&[interface, 0, 0, length, length]), frame, option])
    }

    /// A pcapng whose one interface has `option`, and then `blocks`.
    fn pcapng(self, option: &[u8], blocks: &[Vec<u8>]) -> Vec<u8> {
        [self.section(&[]), self.interface(0, option), blocks.concat()].concat()
    }
}

pub fn plain_pcap() -> Vec<u8> {
    Order::Little.pcap(MICROSECONDS, 4, ETHERNET, &[60, 60], &frames::numbered(0, 60))
}

#[test]
fn every_form_gives_the_frame_that_tcpdump_finds() {
    let frame = frames::numbered(7, 61);
    for order in [Order::Little, Order::Big] {
        let pcap =
            |magic, minor, fields: &[u32]| order.pcap(magic, minor, ETHERNET, fields, &frame);
        let packet = order.packet(0, &frame, &[]);
        let described = |option: Vec<u8>| order.pcapng(&option, std::slice::from_ref(&packet));
        let after = |block: Vec<u8>| order.pcapng(&[], &[block, packet.clone()]);
        let only = |block: Vec<u8>| order.pcapng(&[], &[block]);
        let secrets = [order.words(&[0x544c_534b, 9 << 20]), vec![b'k'; 9 << 20]].concat();
        let obsolete = [order.halves(&[0, 3]), order.words(&[0, 0, 61, 61])].concat();
        let forms = [
            ("microseconds", pcap(MICROSECONDS, 4, &[61, 61])),
            ("nanoseconds", pcap(NANOSECONDS, 4, &[61, 61])),
            ("modified", pcap(MODIFIED, 4, &[61, 61, 2, 0])),
            ("clipped", pcap(MICROSECONDS, 4, &[61, 1514])),
            ("version 2.2", pcap(MICROSECONDS, 2, &[1514, 61])),
            ("version 2.3", pcap(MICROSECONDS, 3, &[61, 1514])),
            ("no end of options", {
                let section = order.section(&order.option(4, b"tool"));
                [section, order.interface(0, &[]), packet.clone()].concat()
            }),
            ("Latin-1", described(order.option(3, b"r\xe9seau local"))),
            ("time zone", described(order.option(10, &[0; 4]))),
            ("unknown option", described(order.option(0x7123, b"?"))),
            ("comment", only(order.packet(0, &frame, &order.option(1, b"\xff\xfe")))),
            ("large secrets", after(order.block(10, &[&secrets]))),
            ("empty block", after(order.block(0x1234, &[]))),
            ("flawed names", after(order.block(4, &[&order.halves(&[1, 400])]))),
            ("flawed statistics", after(order.block(5, &[&[0; 4]]))),
            ("simple", only(order.block(3, &[&order.words(&[61]), &frame]))),
            ("simple and clipped", {
                let simple = order.block(3, &[&order.words(&[1514]), &frame]);
                [order.section(&[]), order.interface(61, &[]), simple].concat()
            }),
            ("obsolete", only(order.block(2, &[&obsolete, &frame]))),
            ("second interface", {
                order.pcapng(&[], &[order.interface(0, &[]), order.packet(1, &frame, &[])])
            }),
            ("second section", [order.pcapng(&[], &[]), only(packet.clone())].concat()),
        ];
        for (form, file) in forms {
            let expected = std::slice::from_ref(&frame);
            assert_eq!(read_by_tcpdump(&file), expected, "tcpdump, {form}, {order:?}");
            for file in [gzip(&file), file] {
                let found = read(&file).unwrap_or_else(|error| panic!("{form}: {error:#}"));
                assert_eq!(found, expected, "{form}, {order:?}");
            }
        }
    }
}

#[test]
fn a_declared_checksum_is_not_part_of_the_frame() {
    let frame = frames::numbered(7, 60);
    let whole = [&frame[..], &FCS].concat();
    for order in [Order::Little, Order::Big] {
        let pcap =
            |link, data: &[u8]| order.pcap(MICROSECONDS, 4, link, &[data.len() as u32, 64], data);
        let pcapng = |length: u8, flags: u32| {
            let packet = order.packet(0, &whole, &order.option(2, &order.words(&[flags])));
            order.pcapng(&order.option(13, &[length]), &[packet])
        };
        let cases = [
            (pcap(0x2400_0001, &whole), 60, false),
            (pcap(0x2400_0001, &whole[..62]), 60, false),
            (pcap(0x2400_0001, &whole[..50]), 50, true),
            (pcap(0x2000_0001, &whole), 64, false),
            (pcapng(4, 0), 60, false),
            (pcapng(32, 1), 60, false),
            (pcapng(0, 4 << 5 | 1), 60, false),
            (pcapng(0, 1), 64, false),
        ];
        for (index, (file, length, clipped)) in cases.into_iter().enumerate() {
            let found = Frames::new(&file[..]).unwrap().next().unwrap().unwrap();
            assert_eq!((&found.bytes[..], found.clipped), (&whole[..length], clipped), "{index}");
        }
    }
}

#[test]
fn joined_files_are_read_to_their_end() {
    let sent = [0, 1].map(|number| frames::numbered(number, 60));
    let [first, second] = [(Order::Little, &sent[0]), (Order::Big, &sent[1])]
        .map(|(order, frame)| order.pcapng(&[], &[order.packet(0, frame, &[])]));
    assert_eq!(read(&[gzip(&first), gzip(&second)].concat()).unwrap(), sent);
}

#[test]
fn damage_is_an_error_and_never_a_panic_or_a_shorter_capture() {
    let (order, frame) = (Order::Little, frames::numbered(0, 60));
    let packet = order.packet(0, &frame, &order.option(2, &[0; 4]));
    let pcapng = order.pcapng(&order.option(13, &[0]), std::slice::from_ref(&packet));
    let error = |file: &[u8]| format!("{:#}", read(file).unwrap_err());
    let packed = gzip(&pcapng);
    for (file, last_part) in [(&plain_pcap(), 76), (&pcapng, packet.len()), (&packed, 40)] {
        for missing in 1..last_part {
            assert!(error(&file[..file.len() - missing]).contains("truncated"), "{missing}");
        }
        for at in 0..file.len() {
            let mut changed = file.clone();
            changed[at] ^= 0xff;
            assert!(read(&changed).map_or(true, |frames| frames.len() <= 1));
        }
    }
    let mut wrong_sum = packed.clone();
    wrong_sum[packed.len() - 8] ^= 1;
    assert!(error(&wrong_sum).contains("checksum"));
    assert!(error(&order.pcapng(&[], &[order.packet(1, &frame, &[])])).contains("interface 1"));
    assert!(error(&order.pcapng(&[], &[order.words(&[6, 32 << 20, 0])])).contains("16 MiB"));
    let interfaces = vec![order.interface(0, &[]); 1 << 16];
    assert!(error(&order.pcapng(&[], &interfaces)).contains("limit of 65536"));
}

#[test]
fn public_captures_give_the_frames_that_tcpdump_finds() {
    let Some(folder) = shared("captures") else { return };
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let captures: Vec<_> = paths.filter(|path| path.extension() == Some("pcap".as_ref())).collect();
    assert!(!captures.is_empty());
    for path in captures {
        let file = fs::read(&path).unwrap();
        let expected = read_by_tcpdump(&file);
        assert!(!expected.is_empty() && read(&file).unwrap() == expected, "{}", path.display());
        assert!(read(&gzip(&file)).unwrap() == expected, "{}", path.display());
    }
}
