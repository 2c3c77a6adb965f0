//! Finds the IOTLB's size by timing a drive, as Würth did.
//!
//! One block is written again and again, each time from the next of some pages. While all those
//! pages fit the IOTLB, every write takes the same time. Beyond that, each takes a miss.

use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::{Clock, Iova, yield_now};
use ringfence_drivers::nvme::{Data, Extents, Io, NvmeError};
use ringfence_recording::SCRATCH_AT;
use ringfence_types::few::sort_few;

/// A drive's latency wanders, so each number of pages takes turns with a single page.
const ROUNDS: usize = 5;
const SAMPLES: usize = 127;
/// A write is awaited with nothing else on the core, for this long at most.
const UNBROKEN: Duration = Duration::from_millis(1);
/// Less than this is no miss, which takes at least one read of a cache beyond the core.
const SMALLEST_MISS_NS: u64 = 20;
/// The drive's two queues may hold an entry each, so what fits is rounded up to a multiple of this.
const ENTRIES_STEP: usize = 4;

/// What a sweep found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Curve {
    /// Each number of pages, with the nanoseconds that a write took.
    pub times: Vec<(u32, u64)>,
    /// The IOTLB's entries and the nanoseconds of a miss, if the times have a knee.
    pub knee: Option<(u32, u64)>,
}

/// A prepared drive, of which only the scratch block is written.
pub struct Prober<'a> {
    /// Its queues, with nothing under way.
    pub io: &'a mut Io,
    /// The bytes of one of its blocks.
    pub block: usize,
    /// What times the writes.
    pub clock: &'a Clock,
}

struct Point {
    pages: usize,
    time: u64,
    /// Over the time with one page, in the middle round.
    excess: u64,
    /// From the least excess of a round to the greatest.
    spread: u64,
}

fn median<T: Ord + Copy>(values: &mut [T]) -> T {
    sort_few(values, |value| *value);
    values[values.len() / 2]
}

impl Prober<'_> {
    /// Times a doubling number of `pages`, and then narrows down where they stop fitting.
    pub async fn sweep(&mut self, pages: &[Iova]) -> Result<Curve, NvmeError> {
        let mut points = Vec::new();
        for order in 0..=pages.len().ilog2() {
            points.push(self.measure(&pages[..1 << order]).await?);
        }
        let times = points.iter().map(|point| (point.pages as u32, point.time)).collect();
        let noise = median(&mut points.iter().map(|point| point.spread).collect::<Vec<_>>());
        let least = SMALLEST_MISS_NS.max(noise);
        // A knee is a rise that lasts. One that only the last point shows may be a hiccup.
        let slow = points.iter().rev().take_while(|point| point.excess > least).count();
        let ([.., fast], [first_slow, all_missing, ..]) = points.split_at(points.len() - slow)
        else {
            return Ok(Curve { times, knee: None });
        };
        let (mut fits, mut too_many) = (fast.pages, first_slow.pages);
        while fits + 1 < too_many {
            let middle = fits.midpoint(too_many);
            match self.measure(&pages[..middle]).await?.excess > least {
                true => too_many = middle,
                false => fits = middle,
            }
        }
        let entries = fits.next_multiple_of(ENTRIES_STEP) as u32;
        Ok(Curve { times, knee: Some((entries, all_missing.excess)) })
    }

    async fn measure(&mut self, pages: &[Iova]) -> Result<Point, NvmeError> {
        let (mut times, mut excesses) = ([0; ROUNDS], [0; ROUNDS]);
        for (time, excess) in times.iter_mut().zip(&mut excesses) {
            let alone = self.typical_time(&pages[..1]).await?;
            *time = self.typical_time(pages).await?;
            *excess = *time as i64 - alone as i64;
        }
        let (time, excess) = (median(&mut times), median(&mut excesses).max(0) as u64);
        Ok(Point {
            pages: pages.len(),
            time,
            excess,
            spread: excesses[ROUNDS - 1].abs_diff(excesses[0]),
        })
    }

    /// The first lap fills the IOTLB, and is not counted.
    async fn typical_time(&mut self, pages: &[Iova]) -> Result<u64, NvmeError> {
        let mut samples = [0; SAMPLES];
        for (turn, &page) in pages.iter().cycle().take(pages.len() + SAMPLES).enumerate() {
            samples[turn % SAMPLES] = self.time_write(page).await?;
        }
        Ok(median(&mut samples))
    }

    async fn time_write(&mut self, page: Iova) -> Result<u64, NvmeError> {
        let Self { io, block, clock } = self;
        let ticket = io.write(Extents::at(SCRATCH_AT, *block), Data::at(page, *block));
        let (start, mut outcome) = (clock.now(), None);
        loop {
            // A time-out here only lets housekeeping have its turn. The queue has the deadline.
            let _ = clock.spin_until(UNBROKEN, || {
                outcome = io.poll(clock.now()).map(|()| io.take(ticket)).transpose();
                outcome.is_some()
            });
            let time = clock.now() - start;
            yield_now().await;
            if let Some(outcome) = outcome {
                outcome?.map_err(|status| NvmeError::Failed("write the scratch block", status))?;
                return Ok(time.as_nanos() as u64);
            }
        }
    }
}
