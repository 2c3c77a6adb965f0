//! The capture that is replayed, and the one that is recorded.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use pcap_file::pcap::{PcapPacket, PcapWriter};
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption,
};
use pcap_file::{DataLink, PcapError};
use ringfence_lab::capture::{Frame, Frames, MAX_CAPTURE_BYTES};

use crate::input;
use crate::replace::{self, Replacement};

/// What comes from a pipe is kept in a temporary file, so it has a lower limit.
const MAX_PIPED_BYTES: u64 = 4 << 30;

/// A capture that has been read to its end once, and found whole.
pub struct Input {
    name: String,
    file: File,
    /// Where the capture starts. Standard input may be a file that is partly read.
    start: u64,
    /// Frames of which the capture holds only the start.
    pub clipped: u64,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, name) = (input::open(path)?, input::name(path));
        Self::check(file, name.clone()).with_context(|| format!("cannot replay {name}"))
    }

    fn check(mut file: File, name: String) -> Result<Self> {
        let metadata = file.metadata()?;
        if metadata.is_file() {
            let limit = MAX_CAPTURE_BYTES >> 30;
            ensure!(
                metadata.len() <= MAX_CAPTURE_BYTES,
                "it is larger than the limit of {limit} GiB; split it"
            );
            let start = file.stream_position()?;
            return Ok(Self { name, start, clipped: count_clipped(&file)?, file });
        }
        let folder = std::env::temp_dir();
        let copy = tempfile::tempfile_in(&folder)
            .with_context(|| format!("cannot keep a copy in {}", folder.display()))?;
        // It is checked as it comes, so that what is no capture is refused at once.
        let clipped = count_clipped(Copying { from: file, to: &copy, room: MAX_PIPED_BYTES })?;
        Ok(Self { name, file: copy, start: 0, clipped })
    }

    /// The frames, from the first.
    pub fn frames(&self) -> Result<impl Iterator<Item = Result<Frame>>> {
        let context = || format!("cannot replay {}", self.name);
        (&self.file).seek(SeekFrom::Start(self.start)).with_context(context)?;
        let frames = Frames::new(&self.file).with_context(context)?;
        Ok(frames.map(move |frame| frame.with_context(context)))
    }
}

fn count_clipped(capture: impl Read) -> Result<u64> {
    Frames::new(capture)?.map(|frame| Ok(u64::from(frame?.clipped))).sum()
}

/// A reader that keeps a copy of what it has read.
struct Copying<R, W> {
    from: R,
    to: W,
    room: u64,
}

impl<R: Read, W: Write> Read for Copying<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.from.read(buffer)?;
        self.room = self.room.checked_sub(length as u64).ok_or_else(|| {
            let limit = MAX_PIPED_BYTES >> 30;
            io::Error::other(format!("a pipe may bring up to {limit} GiB; name a file instead"))
        })?;
        self.to.write_all(&buffer[..length]).map_err(|error| {
            io::Error::other(format!("cannot keep a copy in TMPDIR: {error}; name a file instead"))
        })?;
        Ok(length)
    }
}

/// A capture being written. It replaces the file at its path only when it is finished.
pub struct Output {
    path: PathBuf,
    writer: Writer,
}

enum Writer {
    Pcap(PcapWriter<BufWriter<Replacement>>),
    PcapNg(PcapNgWriter<BufWriter<Replacement>>),
}

impl Output {
    pub fn begin(path: &Path) -> Result<Self> {
        let file = Replacement::begin(path)?;
        ensure!(
            !file.is_shared_with_errors(),
            "the capture and standard error go to one place, and would be mixed; part them"
        );
        let file = BufWriter::new(file);
        let writer =
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pcapng")) {
                const NANOSECONDS: u8 = 9;
                let options = vec![InterfaceDescriptionOption::IfTsResol(NANOSECONDS)];
                let mut writer = PcapNgWriter::new(file)?;
                writer.write_pcapng_block(InterfaceDescriptionBlock {
                    linktype: DataLink::ETHERNET,
                    snaplen: 0,
                    options,
                })?;
                Writer::PcapNg(writer)
            } else {
                Writer::Pcap(PcapWriter::new(file)?)
            };
        Ok(Self { path: path.into(), writer })
    }

    pub fn record(&mut self, frame: &[u8]) -> Result<()> {
        let timestamp = SystemTime::UNIX_EPOCH.elapsed()?;
        let original_len = u32::try_from(frame.len())?;
        let written = match &mut self.writer {
            Writer::Pcap(writer) => {
                writer.write_packet(&PcapPacket::new(timestamp, original_len, frame))
            }
            Writer::PcapNg(writer) => writer.write_pcapng_block(EnhancedPacketBlock {
                interface_id: 0,
                timestamp,
                original_len,
                data: frame.into(),
                options: Vec::new(),
            }),
        };
        let written = written.map(drop).map_err(|error| match error {
            PcapError::IoError(error) => error,
            other => io::Error::other(other),
        });
        written.with_context(|| replace::cannot_write(&self.path))
    }

    pub fn finish(self) -> Result<()> {
        let buffered = match self.writer {
            Writer::Pcap(writer) => writer.into_writer(),
            Writer::PcapNg(writer) => writer.into_inner(),
        };
        let file = buffered.into_inner().map_err(io::IntoInnerError::into_error);
        file.with_context(|| replace::cannot_write(&self.path))?.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_pipe_is_refused_once_its_room_is_used() {
        let header = PcapWriter::new(Vec::new()).unwrap().into_writer();
        let mut copy = Vec::new();
        let endless = Copying { from: header.chain(io::repeat(0)), to: &mut copy, room: 100_000 };
        let refusal = format!("{:#}", count_clipped(endless).unwrap_err());
        assert!(refusal.contains("up to 4 GiB"), "{refusal}");
        assert!((90_000..=100_000).contains(&copy.len()));
    }
}
