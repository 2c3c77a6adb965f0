//! Counts what an export could not give: damage, and what a running box overwrote meanwhile.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use ringfence_recording::{BLOCK, Header, LONGEST_RECORD};

use super::log::Log;

/// Pieces of damage that touch are found close together in time, so older edges can be forgotten.
const MOST_EDGES: usize = 1 << 16;

#[derive(Default)]
pub struct Losses {
    pub damage: Loss,
    pub overwritten: Loss,
    /// How many separate stretches are damaged.
    pub places: u64,
    edges: BTreeSet<u64>,
}

#[derive(Default)]
pub struct Loss {
    pub bytes: u64,
    frames: u64,
    /// Whether a header is gone, so that frames which the box missed there are counted too.
    is_upper_bound: bool,
    /// Whether some part has no record before it, from which to count.
    is_uncounted: bool,
}

impl Loss {
    /// Such as `up to 12 frames`.
    pub fn frames(&self) -> String {
        match self {
            Self { is_uncounted: true, .. } => "an unknown number of frames".into(),
            Self { is_upper_bound: true, frames, .. } => {
                format!("up to {}", plural(*frames, "frame"))
            }
            Self { frames, .. } => plural(*frames, "frame"),
        }
    }
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Losses {
    /// Counts a record whose payload is not what its header says.
    pub fn add_record(&mut self, log: &mut Log, header: &Header) -> Result<()> {
        let loss = if header.position < log.oldest_now()? {
            self.overwritten.bytes += header.bytes() as u64;
            &mut self.overwritten
        } else {
            self.add_damage(header.position..header.end())
        };
        loss.frames = loss.frames.saturating_add(header.frames.into());
        Ok(())
    }

    /// Counts positions that hold no header, across which the frames' numbers rise by `frames`.
    /// Says whether they are a loss.
    pub fn add_gap(&mut self, log: &mut Log, gap: Range<u64>, frames: Option<u64>) -> Result<bool> {
        let oldest = log.oldest_now()?;
        // The oldest position may lie within a record, whose rest is no damage.
        let sound_from = match oldest > 0 && gap.start <= oldest {
            true => gap.end.min(oldest + (LONGEST_RECORD - BLOCK) as u64),
            false => gap.start,
        };
        let was_overtaken = oldest > log.ends.oldest && sound_from > gap.start;
        if was_overtaken {
            self.overwritten.bytes += sound_from - gap.start;
        }
        let loss = match sound_from < gap.end {
            true => self.add_damage(sound_from..gap.end),
            false if was_overtaken => &mut self.overwritten,
            false => return Ok(false),
        };
        loss.frames = loss.frames.saturating_add(frames.unwrap_or(0));
        (loss.is_upper_bound, loss.is_uncounted) = (true, loss.is_uncounted || frames.is_none());
        Ok(true)
    }

    fn add_damage(&mut self, positions: Range<u64>) -> &mut Loss {
        self.places += 1;
        for edge in [positions.start, positions.end] {
            if self.edges.remove(&edge) {
                self.places -= 1;
            } else if self.edges.insert(edge) && self.edges.len() > MOST_EDGES {
                self.edges.pop_first();
            }
        }
        self.damage.bytes += positions.end - positions.start;
        &mut self.damage
    }
}
