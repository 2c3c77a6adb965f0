//! What kind of drive it is.

use std::time::Duration;

use fastrand::Rng;

/// The vendor and device ids of drives whose CSTS must not be read for 2.3 s after EN is cleared:
/// Samsung PM1725 and PM1725a, WDC SN200, and an HGST, a Memblaze and a Seagate.
pub const SLOW_TO_DISABLE: [(u16, u16); 6] = [
    (0x144d, 0xa821),
    (0x144d, 0xa822),
    (0x1c58, 0x0023),
    (0x1c58, 0x0003),
    (0x1c5f, 0x0540),
    (0x1bb1, 0x0100),
];

/// An active namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Namespace {
    /// Its id, from 1 up.
    pub id: u32,
    /// The data bytes of a block: a power of two.
    pub block_size: u32,
    /// How many blocks it has.
    pub blocks: u64,
    /// The metadata bytes of a block.
    pub metadata: u16,
    /// Whether those follow each block's data, in transfers and on the medium, as in a 520-byte format.
    pub extended: bool,
    /// Which of the 16 formats is in use. The others have another block size.
    pub format: u8,
}

impl Namespace {
    /// One without metadata, in format 0.
    pub fn new(id: u32, block_size: u32, blocks: u64) -> Self {
        Self { id, block_size, blocks, metadata: 0, extended: false, format: 0 }
    }

    pub(crate) fn stride(&self) -> u64 {
        u64::from(self.block_size) + if self.extended { self.metadata.into() } else { 0 }
    }
}

/// A drive's properties. The default is a friendly one of 1 GiB, in 512-byte blocks, with a cache.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DriveConfig {
    /// Decides jitter, when data moves, and when the cache is written back.
    pub seed: u64,
    /// The PCI vendor and device ids. See [`SLOW_TO_DISABLE`].
    pub ids: (u16, u16),
    /// Up to 40 bytes.
    pub model: String,
    /// Up to 20 bytes.
    pub serial: String,
    /// Major and minor. Version 1.0 answers only Identify 0 and 1.
    pub version: (u16, u8),
    /// In any order.
    pub namespaces: Vec<Namespace>,
    /// The longest transfer is 2 to this power of the smallest pages. 0 is no limit.
    pub mdts: u8,
    /// The most entries of an I/O queue, less one.
    pub mqes: u16,
    /// How many I/O queues of each kind it grants.
    pub io_queues: u16,
    /// Doorbells are `4 << dstrd` bytes apart.
    pub dstrd: u8,
    /// The smallest page is `4096 << mpsmin` bytes.
    pub mpsmin: u8,
    /// CAP.TO, in half-seconds.
    pub timeout: u8,
    /// CRTO.CRWMT, in half-seconds, if the drive has that register.
    pub crto: Option<u16>,
    /// How long RDY really takes to follow EN, either way.
    pub ready_time: Duration,
    /// How long a shutdown takes. Identify reports twice this as RTD3E, from version 1.2.
    pub shutdown_time: Duration,
    /// Whether firmware leaves it running, with queues in memory that is no longer theirs.
    pub left_enabled: bool,
    /// Whether it has a volatile write cache, which starts switched on.
    pub volatile_cache: bool,
    /// The longest that a write stays in the cache unflushed.
    pub destage_within: Duration,
    /// The least time from fetching a command to completing it.
    pub latency: Duration,
    /// The most that is added to that, by the seed.
    pub jitter: Duration,
    /// The rate that all transfers share.
    pub bytes_per_second: u64,
}

impl Default for DriveConfig {
    fn default() -> Self {
        Self {
            seed: 0,
            ids: (0x1b36, 0x0010),
            model: "Ringfence model drive".into(),
            serial: "MODEL0001".into(),
            version: (1, 4),
            namespaces: vec![Namespace::new(1, 512, 1 << 21)],
            mdts: 7,
            mqes: 1023,
            io_queues: 8,
            dstrd: 0,
            mpsmin: 0,
            timeout: 20,
            crto: None,
            ready_time: Duration::from_millis(2),
            shutdown_time: Duration::from_millis(5),
            left_enabled: false,
            volatile_cache: true,
            destage_within: Duration::from_secs(10),
            latency: Duration::from_micros(20),
            jitter: Duration::ZERO,
            bytes_per_second: 2_000_000_000,
        }
    }
}

impl DriveConfig {
    /// The same after `change`.
    #[must_use]
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// A legal but awkward drive, which any driver should be able to use: it has 4 KiB pages, and
    /// one namespace of 1 GiB without metadata.
    pub fn awkward(seed: u64) -> Self {
        fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
            choices[rng.usize(..choices.len())]
        }
        let rng = &mut Rng::with_seed(seed);
        let (block_size, timeout) = (pick(rng, &[512, 4096]), pick(rng, &[1, 4, 20]));
        let namespace = Namespace::new(pick(rng, &[1, 2, 5]), block_size, 0);
        let version = pick(rng, &[(1, 0), (1, 1), (1, 2), (1, 3), (1, 4), (2, 0)]);
        let blocks = (1 << 30) / u64::from(block_size);
        Self {
            seed,
            ids: if rng.u8(..4) == 0 { pick(rng, &SLOW_TO_DISABLE) } else { Self::default().ids },
            version,
            namespaces: vec![Namespace { blocks, format: pick(rng, &[0, 1, 15]), ..namespace }],
            mdts: pick(rng, &[0, 1, 2, 3, 5, 10]),
            mqes: pick(rng, &[1, 2, 6, 63, 0xffff]),
            io_queues: pick(rng, &[1, 2, 8]),
            dstrd: pick(rng, &[0, 1, 4, 10]),
            timeout,
            crto: (version.0 >= 2).then_some(timeout.into()),
            ready_time: Duration::from_millis(u64::from(timeout) * rng.u64(..480)),
            shutdown_time: Duration::from_millis(rng.u64(..2000)),
            left_enabled: rng.bool(),
            volatile_cache: rng.u8(..4) != 0,
            destage_within: Duration::from_millis(pick(rng, &[1, 100, 60_000])),
            latency: Duration::from_micros(rng.u64(5..200)),
            jitter: Duration::from_micros(pick(rng, &[10, 300, 2000])),
            bytes_per_second: pick(rng, &[400_000_000, 3_000_000_000]),
            ..Self::default()
        }
    }

    pub(crate) fn namespace(&self, id: u32) -> Option<Namespace> {
        self.namespaces.iter().copied().find(|namespace| namespace.id == id)
    }

    /// Room for the registers and doorbells, and as much again for MSI-X.
    pub(crate) fn bar_size(&self) -> u64 {
        let doorbells = (2 * (u64::from(self.io_queues) + 1)) << (2 + self.dstrd);
        2 * (0x1000 + doorbells).next_power_of_two()
    }
}
