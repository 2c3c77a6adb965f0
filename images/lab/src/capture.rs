//! Reads the frames of an Ethernet capture: pcap or pcapng, plain or compressed with gzip.
//!
//! ```no_run
//! # use ringfence_lab::capture::Frames;
//! for frame in Frames::new(std::fs::File::open("in.pcap")?)? {
//!     println!("{} bytes", frame?.bytes.len());
//! }
//! # anyhow::Ok(())
//! ```
//!
//! `pcap-parser` takes headers and blocks apart. The file is cut into them here, since that crate's
//! reader fails on a flaw in a block that holds no frame, where libpcap passes over it.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Take};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::read::MultiGzDecoder;
use pcap_parser::pcapng::{self, Block, PcapNGOption};
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{Linktype, parse_pcap_header};

/// The most bytes that a capture may have, once it is unpacked.
pub const MAX_CAPTURE_BYTES: u64 = 64 << 30;
/// The most in one record or block that is looked into. libpcap has the same limit on blocks.
const MAX_BLOCK_BYTES: u32 = 16 << 20;
const MAX_INTERFACES: usize = 1 << 16;

/// A frame of a capture.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// From the destination address on, without a checksum that the capture declares.
    pub bytes: Vec<u8>,
    /// Whether the capture holds only the start of the frame.
    pub clipped: bool,
}

impl Frame {
    /// `length` is the frame's length on the wire, of which the last `fcs` bytes are its checksum.
    fn new(captured: &[u8], length: u32, fcs: usize) -> Self {
        let length = captured.len().max(length as usize).saturating_sub(fcs);
        let bytes = captured[..length.min(captured.len())].to_vec();
        Self { clipped: bytes.len() < length, bytes }
    }
}

/// The frames of a capture, in order. An error names the frame, and is the last item.
#[non_exhaustive]
pub struct Frames<'r> {
    source: Source<'r>,
    /// Absent after an error.
    format: Option<Format>,
    count: u64,
}

enum Format {
    Pcap(Pcap),
    PcapNg(Section),
}

impl<'r> Frames<'r> {
    /// Reads the start of a capture. It never seeks, so `reader` may be a pipe.
    pub fn new(reader: impl Read + 'r) -> Result<Self> {
        const GZIP: [u8; 2] = [0x1f, 0x8b];
        let (mut magic, mut reader) = peek(Box::new(reader))?;
        if magic.starts_with(&GZIP) {
            (magic, reader) = peek(Box::new(MultiGzDecoder::new(reader)))?;
        }
        ensure!(!magic.is_empty(), "the file is empty");
        let mut source = Source(BufReader::new(reader).take(MAX_CAPTURE_BYTES + 1));
        let format = if magic == pcapng::SHB_MAGIC.to_be_bytes() {
            Format::PcapNg(Section::default())
        } else {
            Format::Pcap(Pcap::open(&magic, &mut source)?)
        };
        Ok(Self { source, format: Some(format), count: 0 })
    }

    fn next_frame(&mut self) -> Result<Option<Frame>> {
        while let Some(format) = &mut self.format
            && !self.source.is_at_end()?
        {
            let frame = match format {
                Format::Pcap(pcap) => Some(pcap.record(&mut self.source)?),
                Format::PcapNg(section) => section.block(&mut self.source)?,
            };
            if frame.is_some() {
                return Ok(frame);
            }
        }
        Ok(None)
    }
}

impl Iterator for Frames<'_> {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Result<Frame>> {
        self.count += 1;
        let frame = self.next_frame().inspect_err(|_| self.format = None);
        frame.with_context(|| format!("at frame {}", self.count)).transpose()
    }
}

/// The first four bytes, and a reader that still starts with them.
fn peek<'r>(mut reader: Box<dyn Read + 'r>) -> Result<(Vec<u8>, Box<dyn Read + 'r>)> {
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic).map_err(explain)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(reader))))
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => anyhow!("the file is truncated"),
        _ => error.into(),
    }
}

/// The unpacked bytes of a capture.
struct Source<'r>(Take<BufReader<Box<dyn Read + 'r>>>);

impl Source<'_> {
    fn is_at_end(&mut self) -> Result<bool> {
        self.ensure_within_limit()?;
        Ok(self.0.fill_buf().map_err(explain)?.is_empty())
    }

    fn ensure_within_limit(&self) -> Result<()> {
        let limit = MAX_CAPTURE_BYTES >> 30;
        ensure!(self.0.limit() > 0, "it is larger than the limit of {limit} GiB; split it");
        Ok(())
    }

    fn copy(&mut self, length: u32, to: &mut impl io::Write) -> Result<()> {
        let copied = io::copy(&mut self.0.by_ref().take(length.into()), to).map_err(explain)?;
        self.ensure_within_limit()?;
        ensure!(copied == u64::from(length), "the file is truncated");
        Ok(())
    }

    fn read(&mut self, length: u32) -> Result<Vec<u8>> {
        let limit = MAX_BLOCK_BYTES >> 20;
        ensure!(
            length <= MAX_BLOCK_BYTES,
            "the file is damaged: a record claims {length} bytes, and the limit is {limit} MiB"
        );
        let mut bytes = Vec::with_capacity(length as usize);
        self.copy(length, &mut bytes)?;
        Ok(bytes)
    }
}

/// The byte order of a file or a section.
#[derive(Clone, Copy, Default)]
struct Order {
    big_endian: bool,
}

impl Order {
    /// The number that `bytes`, at most four, spell.
    fn number(self, bytes: &[u8]) -> u32 {
        let shift_in = |number: u32, &byte: &u8| number << 8 | u32::from(byte);
        if self.big_endian {
            bytes.iter().fold(0, shift_in)
        } else {
            bytes.iter().rfold(0, shift_in)
        }
    }
}

fn require_ethernet(link: Linktype) -> Result<()> {
    ensure!(
        link == Linktype::ETHERNET,
        "its link type is {link} ({}), not Ethernet; capture on an Ethernet interface, not on `any`",
        link.0
    );
    Ok(())
}

/// What the header of a pcap file says about its records. The variants are those of libpcap's sf-pcap.c.
struct Pcap {
    order: Order,
    record_header: u32,
    /// Before version 2.4 the two lengths of a record may come in either order.
    unordered_lengths: bool,
    fcs: usize,
}

impl Pcap {
    fn open(magic: &[u8], source: &mut Source) -> Result<Self> {
        const MICROSECONDS: u32 = 0xa1b2_c3d4;
        const NANOSECONDS: u32 = 0xa1b2_3c4d;
        /// The "modified" format, with eight more bytes in each record's header.
        const MODIFIED: u32 = 0xa1b2_cd34;
        /// The rest of the field says whether frames end in a checksum, and of how many 16-bit words.
        const LINK_TYPE: u32 = 0x03ff_ffff;
        const HAS_FCS: u32 = 1 << 26;
        const FCS_WORDS_SHIFT: u32 = 28;

        let order = Order { big_endian: magic[0] == MICROSECONDS.to_be_bytes()[0] };
        let record_header = match order.number(magic) {
            MICROSECONDS | NANOSECONDS => 16,
            MODIFIED => 24,
            _ => bail!("it is not a pcap or pcapng file; only gzip is unpacked here"),
        };
        let mut bytes = source.read(24)?;
        // The library knows the modified format in one byte order only, and the header is the same.
        let plain = if order.big_endian { MICROSECONDS } else { MICROSECONDS.swap_bytes() };
        bytes[..4].copy_from_slice(&plain.to_be_bytes());
        let (_, header) = parse_pcap_header(&bytes).ok().context("its header is damaged")?;

        let link = header.network.0.cast_unsigned();
        require_ethernet(Linktype((link & LINK_TYPE).cast_signed()))?;
        let fcs = if link & HAS_FCS == 0 { 0 } else { 2 * (link >> FCS_WORDS_SHIFT) as usize };
        let unordered_lengths = (header.version_major, header.version_minor) != (2, 4);
        Ok(Self { order, record_header, unordered_lengths, fcs })
    }

    fn record(&self, source: &mut Source) -> Result<Frame> {
        let header = source.read(self.record_header)?;
        let mut lengths = [&header[8..12], &header[12..16]].map(|field| self.order.number(field));
        if self.unordered_lengths {
            lengths.sort_unstable();
        }
        let [captured, on_wire] = lengths;
        Ok(Frame::new(&source.read(captured)?, on_wire, self.fcs))
    }
}

/// A section of a pcapng file, as far as it has been read.
#[derive(Default)]
struct Section {
    order: Order,
    interfaces: Vec<Interface>,
}

struct Interface {
    link: Linktype,
    /// Zero for no limit.
    snap_length: usize,
    fcs: usize,
}

impl Section {
    /// The packet block that the enhanced one replaced. It has a 16-bit interface number.
    const OBSOLETE_PACKET: u32 = 2;

    /// Reads one block, and returns its frame if it has one.
    fn block(&mut self, source: &mut Source) -> Result<Option<Frame>> {
        const BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;
        /// The type and the length come before the body, and the length again after it.
        const FRAMING: u32 = 12;

        let mut block = source.read(FRAMING)?;
        let kind = self.order.number(&block[..4]);
        if kind == pcapng::SHB_MAGIC {
            let order = Order { big_endian: block[8..] == BYTE_ORDER_MAGIC.to_be_bytes() };
            let is_marked = order.number(&block[8..]) == BYTE_ORDER_MAGIC;
            ensure!(is_marked, "the file is damaged: a section does not give its byte order");
            *self = Self { order, interfaces: Vec::new() };
        }
        let length = self.order.number(&block[4..8]);
        ensure!(
            length >= FRAMING && length.is_multiple_of(4),
            "the file is damaged: a block claims {length} bytes"
        );
        let is_needed = matches!(
            kind,
            pcapng::IDB_MAGIC | pcapng::EPB_MAGIC | pcapng::SPB_MAGIC | Self::OBSOLETE_PACKET
        );
        let rest = length - FRAMING;
        let skipped = if is_needed { 0 } else { rest.saturating_sub(4) };
        source.copy(skipped, &mut io::sink())?;
        block.extend(source.read(rest - skipped)?);
        ensure!(block.ends_with(&block[4..8]), "the file is damaged: a block's two lengths differ");
        if is_needed { self.interpret(kind, block) } else { Ok(None) }
    }

    fn interpret(&mut self, kind: u32, mut block: Vec<u8>) -> Result<Option<Frame>> {
        const IF_FCSLEN: u16 = 13;
        const EPB_FLAGS: u16 = 2;

        if kind == Self::OBSOLETE_PACKET {
            self.modernise(&mut block);
        }
        let parse =
            if self.order.big_endian { pcapng::parse_block_be } else { pcapng::parse_block_le };
        let (_, block) = parse(&block)
            .ok()
            .context("the file is damaged: a block is too short for its contents")?;
        Ok(match block {
            Block::InterfaceDescription(described) => {
                ensure!(
                    self.interfaces.len() < MAX_INTERFACES,
                    "it describes more interfaces than the limit of {MAX_INTERFACES}"
                );
                // The specification counts bits, but gives 4 as its example, so writers do either.
                let fcs = self.option(&described.options, IF_FCSLEN);
                let fcs = if fcs < 8 { fcs } else { fcs / 8 };
                let snap_length = described.snaplen as usize;
                self.interfaces.push(Interface { link: described.linktype, snap_length, fcs });
                None
            }
            Block::EnhancedPacket(packet) => {
                let interface = self.interface(packet.if_id)?;
                // Bits 5 to 8 of the flags, unless they are zero, override the interface's length.
                let own_fcs = self.option(&packet.options, EPB_FLAGS) >> 5 & 0xf;
                let fcs = if own_fcs == 0 { interface.fcs } else { own_fcs };
                Some(Frame::new(packet.packet_data(), packet.origlen, fcs))
            }
            Block::SimplePacket(packet) => {
                // Only the interface's snap length tells a clipped frame from the padding after it.
                let (interface, data) = (self.interface(0)?, packet.packet_data());
                let clipped = data.get(..interface.snap_length).filter(|data| !data.is_empty());
                Some(Frame::new(clipped.unwrap_or(data), packet.origlen, interface.fcs))
            }
            _ => None,
        })
    }

    /// Rewrites an obsolete packet block as an enhanced one, which is all that the library reads.
    fn modernise(&self, block: &mut [u8]) {
        let interface = self.order.number(&block[8..10]);
        let bytes = if self.order.big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        block[..4].copy_from_slice(&bytes(pcapng::EPB_MAGIC));
        block[8..12].copy_from_slice(&bytes(interface));
    }

    /// The value of a numeric option, or zero if it is absent or is no number.
    fn option(&self, options: &[PcapNGOption], code: u16) -> usize {
        let value = options.iter().find(|option| option.code.0 == code);
        let value =
            value.and_then(|option| option.as_bytes().ok()).filter(|bytes| bytes.len() <= 4);
        value.map_or(0, |bytes| self.order.number(bytes) as usize)
    }

    fn interface(&self, number: u32) -> Result<&Interface> {
        let Some(interface) = self.interfaces.get(number as usize) else {
            bail!("the file is damaged: it does not describe interface {number}");
        };
        require_ethernet(interface.link)?;
        Ok(interface)
    }
}
