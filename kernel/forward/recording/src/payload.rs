//! A record's payload: a table of the box's ports, and then groups of frames that came together.

use crate::fields::Fields;
use crate::layout::table_bytes;
use crate::{GROUP_BYTES, UNIT, Verdict};
use alloc::vec::Vec;
use ringfence_types::PciAddress;

/// A port of a wire or a bridge. Every record lists them all, so that each can be read alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port<'a> {
    /// Where it is.
    pub address: PciAddress,
    /// What the configuration calls it, or nothing.
    pub name: &'a str,
}

impl Port<'_> {
    /// The start of every payload of a box with these `ports`.
    pub fn table(ports: &[Port]) -> Vec<u8> {
        let mut table = Vec::from((ports.len() as u16).to_le_bytes());
        for Port { address, name } in ports {
            let numbers = [address.segment, address.requester_id(), name.len() as u16];
            table.extend_from_slice(numbers.map(u16::to_le_bytes).as_flattened());
            table.extend_from_slice(name.as_bytes());
        }
        table.resize(table.len().next_multiple_of(UNIT), 0);
        table
    }
}

/// A recorded frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// When its batch was handled, in nanoseconds since the box started.
    pub time: u64,
    /// Where it arrived, as an index into [`Payload::ports`].
    pub port: usize,
    /// Its whole length.
    pub len: usize,
    /// What became of it.
    pub verdict: Verdict,
    /// As much of it as was kept.
    pub bytes: &'a [u8],
}

/// A payload has the right checksum, and still makes no sense.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record's frames do not add up to its length")]
pub struct Malformed;

/// A payload, taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payload<'a> {
    /// The box's ports.
    pub ports: Vec<Port<'a>>,
    /// The frames, in order of time.
    pub frames: Vec<Frame<'a>>,
}

impl<'a> Payload<'a> {
    /// Reads what [`Header::payload`](crate::Header::payload) gives.
    pub fn read(payload: &'a [u8]) -> Result<Self, Malformed> {
        Self::parse(payload).ok_or(Malformed)
    }

    fn parse(payload: &'a [u8]) -> Option<Self> {
        let (mut rest, mut read) =
            (Fields(payload), Self { ports: Vec::new(), frames: Vec::new() });
        for _ in 0..rest.u16()? {
            let (address, len) =
                (PciAddress::from_requester_id(rest.u16()?, rest.u16()?), rest.u16()?);
            read.ports.push(Port { address, name: str::from_utf8(rest.bytes(len.into())?).ok()? });
        }
        rest.bytes(rest.0.len() % UNIT)?;
        while !rest.0.is_empty() {
            let mut group = Fields(rest.0);
            let (time, port, count) = (group.number()?, group.u16()?.into(), group.u16()?);
            read.ports.get(port)?;
            let mut entries = Fields(&rest.bytes(table_bytes(count.into()))?[GROUP_BYTES..]);
            for _ in 0..count {
                let (len, kept): (usize, usize) = (entries.u16()?.into(), entries.u16()?.into());
                let (verdict, padded) = (Verdict(entries.u32()?), kept.next_multiple_of(UNIT));
                let bytes = &rest.bytes(padded).filter(|_| kept <= len)?[..kept];
                read.frames.push(Frame { time, port, len, verdict, bytes });
            }
        }
        Some(read)
    }
}
