//! Finds the stretches of the log that hold a range of times, in few reads.

use std::ops::Range;

use anyhow::Result;
use ringfence_recording::{BLOCK, Header};

use super::log::{Backwards, Log};

/// Before the last so many runs, the log is read from end to end and not searched.
const MOST_RUNS: usize = 1 << 16;
/// A record with early frames may follow one with late frames, but only if the box held both at
/// once. So after this many early ones in a row, no record before them has a late frame. A box
/// has up to 256 cores, with four buffers each.
const MOST_HELD: usize = 1024;
const SECOND: i64 = 1_000_000_000;
/// In seconds, since each epoch lasts over a second.
const LARGEST_CORRECTION: i64 = Header::LARGEST_CORRECTION.as_secs() as i64;
const NEAR: u64 = ((LARGEST_CORRECTION + 1) * SECOND) as u64;

/// A stretch of the log, and the times that are wanted of it.
pub struct Stretch {
    pub positions: Range<u64>,
    /// A record before this is read only to see what was missed or damaged after it.
    pub frames_from: u64,
    /// Where the wanted times are likely to end. It serves only to show progress.
    pub likely_end: u64,
    /// Whether it is all of one run, so that its times never step back.
    pub is_one_run: bool,
    /// In nanoseconds since 1970.
    pub times: Range<u64>,
}

/// The time of day of a record's last frame.
fn last_stamp(header: &Header) -> u64 {
    header.epoch + header.last_time
}

/// The whole log as a stretch for each run, the oldest first.
pub fn runs(log: &mut Log) -> Result<Vec<Stretch>> {
    let (oldest, mut end, mut runs) = (log.ends.oldest, log.ends.head, Vec::<Stretch>::new());
    while end > oldest {
        let is_one_run = runs.len() < MOST_RUNS;
        let last = Backwards::new(oldest..end).next(log)?;
        let start =
            last.filter(|_| is_one_run).map_or(oldest, |last| aligned(last.run).max(oldest));
        match runs.last_mut() {
            // What is left has no record, and belongs to the run after it as well as to any.
            Some(later) if last.is_none() => later.positions.start = start,
            _ => {
                let times = 0..u64::MAX;
                runs.push(Stretch {
                    positions: start..end,
                    frames_from: 0,
                    likely_end: end,
                    is_one_run,
                    times,
                });
            }
        }
        end = start;
    }
    runs.reverse();
    Ok(runs)
}

/// The time of day of the last frame of the last run `within` these positions.
pub fn newest(log: &mut Log, within: Range<u64>) -> Result<Option<u64>> {
    let mut records = Backwards::new(within);
    let Some(last) = records.next(log)? else { return Ok(None) };
    let mut newest = last_stamp(&last);
    for _ in 1..MOST_HELD {
        let Some(header) = records.next(log)?.filter(|it| it.run == last.run) else { break };
        newest = newest.max(last_stamp(&header));
    }
    Ok(Some(newest))
}

/// Leaves out the start of a run, as far as it holds nothing of `times`.
pub fn narrow(log: &mut Log, run: &mut Stretch, times: Range<u64>) -> Result<()> {
    if run.is_one_run
        && times.start > 0
        && let Some(early) = last_early(log, run.positions.clone(), times.start)?
    {
        (run.positions.start, run.frames_from) = (early.position, early.end());
    }
    if run.is_one_run && times.end < u64::MAX {
        let is_early = |header: &Header| header.epoch + header.horizon < times.end;
        run.likely_end = bisect(log, run.positions.clone(), is_early)?;
    }
    run.times = times;
    Ok(())
}

/// The last record before those that may have frames since `from`, if there is one.
fn last_early(log: &mut Log, run: Range<u64>, from: u64) -> Result<Option<Header>> {
    // Where the epoch was corrected, a frame may be dated by a record beside its own.
    let (mut epoch, mut rest) = (0, run.clone());
    for second in -LARGEST_CORRECTION..=LARGEST_CORRECTION {
        let time = from.saturating_add_signed(second * SECOND);
        rest.start = bisect(log, rest.clone(), |header| {
            epoch =
                epoch.max(if last_stamp(header).abs_diff(from) < NEAR { header.epoch } else { 0 });
            last_stamp(header) < time
        })?;
    }
    let is_early = |header: &Header| header.epoch.max(epoch) + header.last_time < from;
    let mut records = Backwards::new(run.start..bisect(log, run, is_early)?);
    let (mut last, mut early_in_a_row) = (None, 0);
    while early_in_a_row < MOST_HELD
        && let Some(header) = records.next(log)?
    {
        (last, early_in_a_row) = match is_early(&header) {
            true => (last.or(Some(header)), early_in_a_row + 1),
            false => (None, 0),
        };
    }
    Ok(last)
}

/// The end of a record that `is_early`, and whose successor is not; or else the start.
fn bisect(
    log: &mut Log,
    mut within: Range<u64>,
    mut is_early: impl FnMut(&Header) -> bool,
) -> Result<u64> {
    while !within.is_empty() {
        let middle = aligned(within.start.midpoint(within.end));
        // Either way the damage that was crossed is left outside, so it is crossed only once.
        match log.find(middle..within.end)? {
            Some(header) if is_early(&header) => within.start = header.end(),
            _ => within.end = middle,
        }
    }
    Ok(within.start)
}

fn aligned(position: u64) -> u64 {
    position - position % BLOCK as u64
}
