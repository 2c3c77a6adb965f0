//! CPUs and I/O APICs (MADT), and NUMA nodes (SRAT).

use super::Damage;
use super::fields::Fields;
use alloc::vec::Vec;
use core::ops::Range;

const ENABLED: u32 = 1;
const MADT_ENTRIES: usize = 44;

/// The APIC ids of the enabled CPUs.
pub fn madt(table: Fields) -> Result<Vec<u32>, Damage> {
    const LOCAL_APIC: u8 = 0;
    const LOCAL_X2APIC: u8 = 9;
    let mut cpus = Vec::new();
    for (kind, entry) in table.entries(MADT_ENTRIES)? {
        let (id, flags, broadcast) = match kind {
            LOCAL_APIC => (entry.u8(3)?.into(), entry.u32(4)?, u8::MAX.into()),
            LOCAL_X2APIC => (entry.u32(4)?, entry.u32(8)?, u32::MAX),
            _ => continue,
        };
        // Some firmware lists each CPU in both forms.
        if flags & ENABLED != 0 && id != broadcast && !cpus.contains(&id) {
            cpus.push(id);
        }
    }
    Ok(cpus)
}

/// The addresses of the I/O APICs.
pub fn io_apics(table: Fields) -> Result<Vec<u64>, Damage> {
    const IO_APIC: u8 = 1;
    let entries = table.entries(MADT_ENTRIES)?.into_iter().filter(|(kind, _)| *kind == IO_APIC);
    entries.map(|(_, entry)| entry.number(4, 4)).collect()
}

/// Which memory and CPUs are close to each other. Nodes are ACPI's proximity domains.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Numa {
    /// Physical addresses, each with its node.
    pub memory: Vec<(Range<u64>, u32)>,
    /// APIC ids, each with its node.
    pub cpus: Vec<(u32, u32)>,
}

impl Numa {
    /// The node of the CPU with this APIC id.
    pub fn node_of(&self, apic_id: u32) -> Option<u32> {
        self.cpus.iter().find(|(id, _)| *id == apic_id).map(|&(_, node)| node)
    }
}

pub fn srat(table: Fields) -> Result<Numa, Damage> {
    const ENTRIES: usize = 48;
    const APIC_AFFINITY: u8 = 0;
    const MEMORY_AFFINITY: u8 = 1;
    const X2APIC_AFFINITY: u8 = 2;
    let mut numa = Numa::default();
    for (kind, entry) in table.entries(ENTRIES)? {
        match kind {
            APIC_AFFINITY if entry.u32(4)? & ENABLED != 0 => {
                let (low, high) = (entry.u8(2)?, entry.number(9, 3)? as u32);
                numa.cpus.push((entry.u8(3)?.into(), high << 8 | u32::from(low)));
            }
            MEMORY_AFFINITY if entry.u32(28)? & ENABLED != 0 => {
                let (start, len) = (entry.number(8, 8)?, entry.number(16, 8)?);
                numa.memory.push((start..start.saturating_add(len), entry.u32(2)?));
            }
            X2APIC_AFFINITY if entry.u32(12)? & ENABLED != 0 => {
                numa.cpus.push((entry.u32(8)?, entry.u32(4)?));
            }
            _ => {}
        }
    }
    Ok(numa)
}
