//! Reads the planned stretches from header to header, and accounts for every gap between them.

use anyhow::Result;

use super::merge::{Job, Merge};
use super::plan::Stretch;
use super::progress::Progress;
use super::writer::Gap;

/// How far the log has been read.
#[derive(Default)]
struct Cursor {
    position: u64,
    session: u64,
    /// The number that the next record's first frame should have, unless what lies before is unread.
    next_frame: Option<u64>,
}

impl Cursor {
    /// Moves on to `position`, where the frames' numbers have reached `number`. Gives what is absent
    /// on the way.
    fn reach(&mut self, position: u64, number: Option<u64>, job: &mut Job) -> Result<Gap> {
        let frames = number.zip(self.next_frame).map(|(now, then)| now.saturating_sub(then));
        let gap = std::mem::replace(&mut self.position, position)..position;
        if gap.is_empty() {
            return Ok(Gap { missed: frames.unwrap_or(0), unreadable: None });
        }
        let is_loss = job.losses.add_gap(&mut job.log, gap, frames)?;
        Ok(Gap { missed: 0, unreadable: is_loss.then_some(frames.unwrap_or(0)) })
    }
}

pub fn export(stretches: &[Stretch], job: &mut Job) -> Result<()> {
    let length = |it: &Stretch| it.likely_end.saturating_sub(it.positions.start);
    let progress = Progress::new("exporting", stretches.iter().map(length).sum());
    // The log's very first frame has the number 0.
    let mut cursor = Cursor { next_frame: Some(0), ..Cursor::default() };
    // `read_to` is beyond the cursor while the damage at the end of a run has no far side yet.
    let (mut done, mut read_to, mut is_past) = (0, 0, false);
    for stretch in stretches {
        let start = stretch.positions.start;
        if start > read_to {
            let gap = cursor.reach(read_to, None, job)?;
            job.writer.skip(gap);
            cursor = Cursor { position: start, next_frame: None, ..cursor };
        }
        let passing = |at: u64| progress.show(done + length(stretch).min(at - start));
        is_past = export_stretch(stretch, &mut cursor, job, passing)?;
        read_to =
            if is_past { cursor.position } else { stretch.positions.end.max(cursor.position) };
        done += length(stretch);
    }
    if !is_past {
        let ends = job.log.ends;
        let position = if stretches.is_empty() { cursor.position } else { ends.head };
        let gap = cursor.reach(position, Some(ends.next_frame), job)?;
        job.writer.skip(gap);
    }
    progress.finish();
    Ok(())
}

/// Says whether it ended because the wanted times did.
fn export_stretch(
    Stretch { positions, frames_from, is_one_run, times, .. }: &Stretch,
    cursor: &mut Cursor,
    job: &mut Job,
    passing: impl Fn(u64),
) -> Result<bool> {
    let (mut merge, mut run) = (Merge::new(times.clone()), None);
    while !(merge.is_past() && *is_one_run) {
        let rest = cursor.position.max(positions.start)..positions.end;
        let Some(header) = job.log.find_from_session(rest, cursor.session, &passing)? else {
            break;
        };
        if run.replace(header.run).is_some_and(|run| run != header.run) {
            std::mem::replace(&mut merge, Merge::new(times.clone())).finish(job)?;
        }
        let gap = cursor.reach(header.position, Some(header.first_frame), job)?;
        let next_frame = Some(header.next_frame());
        *cursor = Cursor { position: header.end(), session: header.session, next_frame };
        if header.position >= *frames_from && !merge.is_past() {
            merge.add(header, gap, job)?;
        }
    }
    let was_cut_short = merge.is_past();
    let is_past = merge.finish(job)?;
    // Damage at the run's end held back the horizon, and may have held wanted frames.
    if is_past && !was_cut_short {
        cursor.reach(positions.end.max(cursor.position), None, job)?;
    }
    Ok(is_past)
}
