//! When the next frames are due.

use super::NANOS_PER_SECOND;

/// How much of a delay is made up for. A longer stall lowers the rate and causes no long burst.
const CATCH_UP_NS: u64 = 1_000_000;
/// The same for a steady pace, whose bursts a device under test must not have to absorb. The frames
/// are for low rates, at which so short a time holds none.
const STEADY_CATCH_UP_NS: u64 = 20_000;
const STEADY_CATCH_UP_FRAMES: u64 = 16;
/// One frame in the unit of credit, which is what one frame a second earns in a nanosecond.
const FRAME: u64 = NANOS_PER_SECOND;

/// Lets frames go at a set rate, up to a set number.
#[derive(Clone, Debug)]
pub struct Pacer {
    rate: Option<u64>,
    limit: u64,
    sent: u64,
    credit: u64,
    /// The most credit that is kept, and all that was beyond it.
    ceiling: u64,
    forgone: u64,
    /// Whether it makes up for nothing of a delay that alone fills the ceiling, and the credit that
    /// such stalls have cost.
    skips_stalls: bool,
    stalled: u64,
    credited_ns: Option<u64>,
}

impl Pacer {
    /// `rate` is in frames a second, or as fast as the port takes them; without a `limit` the
    /// stream never ends. The first frame is due at once.
    pub fn new(rate: Option<u64>, limit: Option<u64>) -> Self {
        let ceiling = rate.unwrap_or(0).saturating_mul(CATCH_UP_NS).saturating_add(FRAME);
        let limit = limit.unwrap_or(u64::MAX);
        let (sent, forgone, skips_stalls, stalled, credited_ns) = Default::default();
        Self {
            rate,
            limit,
            sent,
            credit: FRAME,
            ceiling,
            forgone,
            skips_stalls,
            stalled,
            credited_ns,
        }
    }

    /// One that makes up for a very short delay, and for no part of a longer one.
    pub(crate) fn steady(rate: u64, limit: u64) -> Self {
        let ceiling = rate * STEADY_CATCH_UP_NS + STEADY_CATCH_UP_FRAMES * FRAME;
        Self { ceiling, skips_stalls: true, ..Self::new(Some(rate), Some(limit)) }
    }

    /// The most frames that are ever due at once.
    pub(crate) fn longest_burst(&self) -> u64 {
        self.ceiling / FRAME
    }

    /// By how many frames it has fallen behind its rate for good: through being too slow, and in stalls.
    #[inline]
    pub(crate) fn forgone(&self) -> [u64; 2] {
        [self.forgone / FRAME, self.stalled / FRAME]
    }

    /// How many frames, `room` at most, should go now. Report those that did to [`Self::record`].
    #[inline]
    pub fn due(&mut self, now_ns: u64, room: usize) -> usize {
        let wanted = self.limit.saturating_sub(self.sent).min(room as u64);
        let Some(rate) = self.rate else { return wanted as usize };
        let elapsed = now_ns.saturating_sub(self.credited_ns.replace(now_ns).unwrap_or(now_ns));
        let mut income = elapsed.saturating_mul(rate);
        if self.skips_stalls && income > self.ceiling {
            let kept = FRAME.saturating_sub(self.credit);
            (self.stalled, income) = (self.stalled.saturating_add(income - kept), kept);
        }
        let earned = self.credit.saturating_add(income);
        self.credit = earned.min(self.ceiling);
        self.forgone = self.forgone.saturating_add(earned - self.credit);
        wanted.min(self.credit / FRAME) as usize
    }

    /// Notes that `frames` have gone.
    #[inline]
    pub fn record(&mut self, frames: usize) {
        self.sent = self.sent.saturating_add(frames as u64);
        self.credit = self.credit.saturating_sub((frames as u64).saturating_mul(FRAME));
    }

    /// How many frames have gone, which is the next one's sequence number.
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// Whether the last frame has gone.
    pub fn is_finished(&self) -> bool {
        self.sent >= self.limit
    }
}
