//! A copy of a stopped machine's memory, and what its IOMMU tables grant.

use std::ops::Range;
use std::sync::Arc;

use ringfence_lab::Lab;
use ringfence_vtd_model::{Capabilities, Memory, Request, Span, Unit};

use crate::stage::{MEMORY_MIB, Port};

pub const PAGE: u64 = 4096;
/// Where QEMU puts its unit's registers, and the offsets of those read here.
const UNIT: u64 = 0xfed9_0000;
const CAPABILITY: usize = 0x08;
const EXTENDED_CAPABILITY: usize = 0x10;
const COMMAND: usize = 0x18;
const STATUS: usize = 0x1c;
const ROOT_TABLE: usize = 0x20;
const TRANSLATION: u64 = 1 << 31;
const ROOT_POINTER: u64 = 1 << 30;

struct Ram(Vec<u8>);

impl Memory for Ram {
    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        let bytes = self.0.get(address as usize..).and_then(|rest| rest.get(..into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }

    fn write(&self, _: u64, _: &[u8]) -> bool {
        false
    }
}

pub struct Snapshot {
    ram: Arc<Ram>,
    /// The strict model, pointed at the box's tables so as to read them.
    reader: Unit,
}

/// A little-endian register of `len` bytes.
pub fn peek(lab: &Lab, address: u64, len: usize) -> u64 {
    let bytes = lab.read_memory(address, len).unwrap();
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Snapshot {
    pub fn take(lab: &Lab) -> Self {
        const CACHING_MODE: u64 = 1 << 7;
        const ROOT_POINTER_INVALIDATES: u64 = 1 << 63;
        const COHERENT: u64 = 1;
        let register = |offset: usize, len| peek(lab, UNIT + offset as u64, len);
        let capabilities = Capabilities {
            version: 1,
            cap: register(CAPABILITY, 8) & !CACHING_MODE | ROOT_POINTER_INVALIDATES,
            ecap: register(EXTENDED_CAPABILITY, 8) | COHERENT,
            host_width: 39,
        };
        let ram = Arc::new(Ram(lab.read_memory(0, (MEMORY_MIB as usize) << 20).unwrap()));
        let mut reader = Unit::new(capabilities, ram.clone());
        if register(STATUS, 4) & TRANSLATION != 0 {
            reader.write(ROOT_TABLE, 8, register(ROOT_TABLE, 8));
            reader.write(COMMAND, 4, ROOT_POINTER);
            reader.write(COMMAND, 4, TRANSLATION);
        }
        Self { ram, reader }
    }

    pub fn bytes(&self, physical: u64, len: usize) -> &[u8] {
        &self.ram.0[physical as usize..][..len]
    }

    /// The pages that hold the IOMMU's tables.
    pub fn tables(&self) -> Vec<Range<u64>> {
        self.reader.tables_in_use().into_iter().map(|table| table..table + PAGE).collect()
    }

    /// The source ids that have a context entry.
    pub fn attached(&self) -> Vec<u16> {
        self.reader.attached()
    }

    /// What the tables grant to `port`, one span to a page.
    pub fn grant(&mut self, port: Port) -> Vec<Span> {
        let pages = self.reader.reach(port.source_id());
        assert_eq!(self.reader.violations(), [""; 0]);
        pages
    }

    /// Where the tables lead `port` from `address`, in either direction.
    pub fn translate(&mut self, port: Port, address: u64) -> Option<u64> {
        let mut requests = [Request::Read, Request::Write].into_iter();
        requests.find_map(|request| self.reader.dma(port.source_id(), address, request).ok())
    }

    /// The pages in which `later` differs.
    pub fn changed_pages(&self, later: &Self) -> Vec<u64> {
        let pages = self.ram.0.chunks(PAGE as usize).zip(later.ram.0.chunks(PAGE as usize));
        let numbered = (0..).step_by(PAGE as usize).zip(pages);
        numbered.filter(|(_, (old, new))| old != new).map(|(address, _)| address).collect()
    }
}

/// Whether any of `spans` leads into `physical`.
pub fn leads_into(spans: &[Span], physical: Range<u64>) -> bool {
    spans
        .iter()
        .any(|span| span.physical < physical.end && physical.start < span.physical + span.len)
}
