//! Percentiles of any number of samples, in fixed memory.

use alloc::boxed::Box;
use alloc::vec;

/// Each power of two is split in 2^5 buckets, so a percentile is at most 1/32 too high.
const PRECISION_BITS: u32 = 5;
const BUCKETS: usize = bucket_of(u64::MAX) + 1;

/// The time from a frame's being queued to its being polled, in nanoseconds.
/// Percentiles are at most 1/32 too high; the greatest is exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Latency {
    /// The median.
    pub p50_ns: u64,
    /// The 99th percentile.
    pub p99_ns: u64,
    /// The 99.9th percentile.
    pub p999_ns: u64,
    /// The greatest.
    pub max_ns: u64,
}

#[derive(Clone)]
pub struct Histogram {
    buckets: Box<[u64]>,
    pub samples: u64,
    pub greatest: u64,
}

impl Histogram {
    pub fn new() -> Self {
        Self { buckets: vec![0; BUCKETS].into(), samples: 0, greatest: 0 }
    }

    pub fn clear(&mut self) {
        self.buckets.fill(0);
        (self.samples, self.greatest) = (0, 0);
    }

    /// The usual percentiles, if there is any sample. Takes a few microseconds.
    pub fn latency(&self) -> Option<Latency> {
        (self.samples > 0).then(|| Latency {
            p50_ns: self.percentile(500),
            p99_ns: self.percentile(990),
            p999_ns: self.percentile(999),
            max_ns: self.greatest,
        })
    }

    #[inline]
    pub fn record(&mut self, value: u64) {
        if let Some(count) = self.buckets.get_mut(bucket_of(value)) {
            *count += 1;
        }
        self.samples += 1;
        self.greatest = self.greatest.max(value);
    }

    /// A value that `per_mille` thousandths of the samples do not exceed.
    pub fn percentile(&self, per_mille: u64) -> u64 {
        let rank = self.samples.saturating_mul(per_mille).div_ceil(1000);
        let mut seen = 0;
        let bucket = self.buckets.iter().position(|count| {
            seen += count;
            seen >= rank
        });
        bucket.map_or(self.greatest, |bucket| top_of(bucket).min(self.greatest))
    }
}

#[inline]
const fn bucket_of(value: u64) -> usize {
    let dropped_bits = (value | 1).ilog2().saturating_sub(PRECISION_BITS);
    ((dropped_bits as usize) << PRECISION_BITS) + (value >> dropped_bits) as usize
}

fn top_of(bucket: usize) -> u64 {
    let dropped_bits = (bucket >> PRECISION_BITS).saturating_sub(1);
    let kept = (bucket - (dropped_bits << PRECISION_BITS)) as u64;
    kept << dropped_bits | ((1 << dropped_bits) - 1)
}
