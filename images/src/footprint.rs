//! How much memory a box needs for a configuration.

use std::fmt;

use anyhow::Result;
use ringfence_config::{Config, FullConfig};
use ringfence_forward::policy::filter::Filter;
use ringfence_forward::policy::track::Connections;
use ringfence_recorder::record_pool_bytes;

use crate::configuration::Configuration;

/// For the firmware and the image, with much to spare on a machine that has a BIOS.
const FIRMWARE_MIB: usize = 128;
/// A card may ask for buffers this large, whatever `buffer` says.
const LARGEST_BUFFER: usize = 16 << 10;
/// A large page for the drive's commands and one for its answers, and room to align the pools.
const DRIVE_BYTES: usize = 8 << 20;
/// A list that doubles as it grows takes up to so many times its final size.
const GROWTH: usize = 3;
/// Under UEFI a file lies in a buffer of up to so many times its length.
const READING: usize = 4;
/// For each byte of a set: the set, and the two lists of its edges that compiling makes.
const COPIES_OF_SETS: usize = 1 + 2 * 2 * GROWTH;

/// The most that each part takes at any moment, in MiB.
pub struct Footprint {
    ports: usize,
    filter: usize,
    connections: usize,
    recorder: usize,
}

impl Footprint {
    pub fn of(Configuration { file, meaning, pack, .. }: &Configuration) -> Result<Self> {
        let FullConfig { base, policy, record, .. } = meaning;
        let sets: usize = policy.sets.iter().map(|set| set.addresses.bytes()).sum();
        let tables = Filter::new(policy, |_| Some(0))?.bytes();
        let filter = READING * (file.len() + pack.len())
            + GROWTH * (file.len() + tables)
            + COPIES_OF_SETS * sets;
        let connections =
            if policy.tracks() { Connections::bytes_for(policy.connections) } else { 0 };
        let recorder = record.map_or(0, |_| record_pool_bytes(base.cores) + DRIVE_BYTES);
        let [ports, filter, connections, recorder] =
            [pools(base), filter, connections, recorder].map(|bytes| bytes.div_ceil(1 << 20));
        Ok(Self { ports, filter: if policy.filters() { filter } else { 0 }, connections, recorder })
    }

    /// RAM that is sure to be enough.
    pub fn mib(&self) -> usize {
        FIRMWARE_MIB + self.ports + self.filter + self.connections + self.recorder
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ports, filter, connections, recorder } = *self;
        write!(
            f,
            "The box needs at most {} MiB of memory: {FIRMWARE_MIB} for firmware",
            self.mib()
        )?;
        let parts = [
            (ports, "ports"),
            (filter, "rules and sets"),
            (connections, "connections"),
            (recorder, "the recorder"),
        ];
        let mut parts = parts.into_iter().filter(|(mib, _)| *mib > 0);
        parts.try_for_each(|(mib, part)| write!(f, ", {mib} for {part}"))?;
        f.write_str(".")
    }
}

fn pools(config: &Config) -> usize {
    let forwarding = 2 * config.wires.len()
        + config.bridges.iter().map(|bridge| bridge.ports.len()).sum::<usize>()
        + config.generator.as_ref().map_or(0, |generator| generator.ports.len());
    let others = usize::from(config.mirror.is_some()) + usize::from(config.management.is_some());
    let queues = (forwarding.max(2) + others) * config.cores;
    let pool = (config.ring * LARGEST_BUFFER).next_multiple_of(config.page_size.bytes());
    // A pool for each direction of a queue, and room to align them.
    (2 * queues + 2) * pool
}
