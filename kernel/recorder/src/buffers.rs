//! The memory in which records are filled.

use alloc::vec::Vec;
use ringfence_base::{Iova, SendBuffer};
use ringfence_recording::{Buffer, Collector, Filler, LONGEST_RECORD};

/// Six large pages. With one for commands and one for answers, the drive needs eight IOTLB entries.
const POOL_BYTES: usize = 12 << 20;
/// One to fill, and enough in flight to cover a write's latency.
const FEWEST_FOR_A_CORE: usize = 4;
/// The odd sector keeps the buffers' starts out of each other's cache sets.
const STRIDE: usize = LONGEST_RECORD + 512;

/// The size of the pool for so many forwarding `cores`.
pub fn record_pool_bytes(cores: usize) -> usize {
    POOL_BYTES.max(cores * FEWEST_FOR_A_CORE * STRIDE)
}

/// Shares out `pool`, which the drive may always see at an address, among `cores`. Every record
/// starts with the table of `ports`. Without a pool, frames are only counted.
pub fn deal_buffers(
    mut pool: Option<(SendBuffer, Option<Iova>)>,
    cores: usize,
    ports: &[u8],
) -> (Vec<Filler>, Vec<Collector>) {
    let mut next = || {
        let (pool, at) = pool.as_mut()?;
        let buffer = Buffer { memory: pool.split_front(STRIDE), address: *at };
        *at = at.map(|at| at.offset(STRIDE));
        Some(buffer)
    };
    let each = record_pool_bytes(cores) / STRIDE / cores.max(1);
    (0..cores).map(|_| Filler::new((0..each).map_while(|_| next()).collect(), ports.into())).unzip()
}
