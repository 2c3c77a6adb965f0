//! The state of a link, and when to set it up again.

use core::time::Duration;

/// A port's link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// Whether frames can cross it.
    pub up: bool,
    /// Its speed in Mbit/s, or zero if it is down or does not say.
    pub mbps: u32,
}

impl Link {
    pub(super) const DOWN: Self = Self { up: false, mbps: 0 };

    pub(super) const fn up_at(mbps: u32) -> Self {
        Self { up: true, mbps }
    }
}

/// A serial link comes up within a second. Snabb found that one which is still down after two has
/// to be set up again.
pub(super) const SERIAL_PATIENCE: Duration = Duration::from_secs(2);
/// Intel allows twisted pair nine seconds (Linux ixgbe_type.h, IXGBE_LINK_UP_TIME). Setting a link
/// up starts its negotiation again, so patience must grow beyond that for every medium.
pub(super) const FULL_PATIENCE: Duration = Duration::from_secs(10);

/// Snabb's users met a card that needed 87 resets, so they never stop.
const ROUNDS_PER_RESET: u32 = 8;

/// Rounds of link set-up, repeated for as long as the link is down.
pub(super) struct Retry {
    first_patience: Duration,
    /// Rounds begun since the link was last up.
    rounds: u32,
    due: Duration,
    /// Whether link has stayed down since the last reset. `None` until it has had a chance.
    never_came: Option<bool>,
    wants_reset: bool,
}

impl Retry {
    /// The first round is due at once.
    pub(super) fn new(first_patience: Duration) -> Self {
        Self {
            first_patience,
            rounds: 0,
            due: Duration::ZERO,
            never_came: None,
            wants_reset: false,
        }
    }

    /// The port was reset, so a round is due. Patience keeps growing.
    pub(super) fn after_reset(&mut self) {
        (self.due, self.never_came, self.wants_reset) = (Duration::ZERO, None, false);
    }

    /// Something changed that earlier failures say nothing about.
    pub(super) fn start_over(&mut self) {
        *self = Self::new(self.first_patience);
    }

    /// A link that falls usually comes back by itself, so it is left alone at first.
    pub(super) fn link_is_up(&mut self, now: Duration) {
        self.start_over();
        (self.due, self.never_came) = (now + self.first_patience, Some(false));
    }

    /// Whether the current round has had its time.
    pub(super) fn has_expired(&self, now: Duration) -> bool {
        now >= self.due
    }

    /// Whether a new round is due. If link has not come since the last reset, another is wanted
    /// after the first, second and fourth rounds, and then at intervals.
    pub(super) fn is_due(&mut self, now: Duration) -> bool {
        let due = self.has_expired(now);
        let is_turn = self.rounds.is_power_of_two() || self.rounds.is_multiple_of(ROUNDS_PER_RESET);
        self.wants_reset |= due && self.rounds > 0 && is_turn && self.never_came == Some(true);
        due
    }

    /// Begins a round, and says how long it has.
    pub(super) fn begin_round(&mut self, now: Duration) -> Duration {
        let factor = 2u32.saturating_pow(self.rounds);
        let patience = self.first_patience.saturating_mul(factor).min(FULL_PATIENCE);
        self.rounds = self.rounds.saturating_add(1);
        self.due = now + patience;
        self.never_came.get_or_insert(true);
        patience
    }

    /// Makes the current round last until `due`.
    pub(super) fn extend(&mut self, due: Duration) {
        self.due = due;
    }

    pub(super) fn rounds(&self) -> u32 {
        self.rounds
    }

    pub(super) fn wants_reset(&self) -> bool {
        self.wants_reset
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec::Vec;

    /// The seconds at which a port with no link asks for a reset.
    fn resets(retry: &mut Retry, seconds: core::ops::Range<u64>) -> Vec<u64> {
        let wants_reset = |second: &u64| {
            let now = Duration::from_secs(*second);
            let wanted = retry.is_due(now) && retry.wants_reset();
            if wanted {
                retry.after_reset();
            }
            if retry.is_due(now) {
                retry.begin_round(now);
            }
            wanted
        };
        seconds.filter(wants_reset).collect()
    }

    #[test]
    fn a_link_that_never_comes_is_reset_soon_and_then_now_and_again() {
        assert_eq!(resets(&mut Retry::new(SERIAL_PATIENCE), 0..300), [2, 6, 24, 64, 144, 224]);
    }

    #[test]
    fn a_pulled_cable_gets_rounds_but_no_reset() {
        let mut retry = Retry::new(SERIAL_PATIENCE);
        retry.link_is_up(Duration::ZERO);
        assert_eq!(resets(&mut retry, 0..60), []);
        assert_eq!(retry.rounds(), 8);
    }
}
