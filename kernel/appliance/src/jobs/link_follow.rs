//! Makes the two links of a wire follow each other, so that both neighbours see an outage.
//!
//! The side that failed always keeps transmitting, so that its return can be seen, and the link of
//! the side that was darkened is never taken as news. That is what keeps the pair from oscillating.

use core::time::Duration;

/// How long one side first waits for the other to link. 10GBASE-T can take nine seconds. It doubles
/// each time that it runs out, or two slower links would take turns for ever.
const PATIENCE: Duration = Duration::from_secs(15);
/// How long a link must be back before the other side is lit for it. It doubles for each loss that
/// comes before the wire has settled, so that a slowly flapping cable is soon outwaited.
const HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(64);
const SETTLED: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Both sides are lit, and at least one has not linked yet.
    Joining,
    /// The same, after this side has come back.
    Rejoining(usize),
    Joined,
    /// This side has no link, so the other is dark.
    Lost(usize),
}

pub(crate) struct Follower {
    state: State,
    links: [bool; 2],
    changed_at: [Duration; 2],
    patience: Duration,
    hold: Duration,
    /// When a dark side was last lit again.
    relit_at: Option<Duration>,
}

impl Follower {
    pub(crate) fn new() -> Self {
        Self {
            state: State::Joining,
            links: [false; 2],
            changed_at: [Duration::ZERO; 2],
            patience: PATIENCE,
            hold: HOLD,
            relit_at: None,
        }
    }

    /// Takes both sides' links, and says which sides should be dark.
    pub(crate) fn update(&mut self, links: [bool; 2], now: Duration) -> [bool; 2] {
        self.changed_at = [0, 1]
            .map(|side| if links[side] == self.links[side] { self.changed_at[side] } else { now });
        self.links = links;
        let changed_at = self.changed_at;
        let steady = |side: usize, time| now >= changed_at[side] + time;
        let only_down = (links[0] != links[1]).then_some(usize::from(links[0]));
        self.state = match (self.state, only_down) {
            (State::Lost(side), _) if links[side] && steady(side, self.hold) => {
                // The other side's time to link starts now, however long this one has been back.
                (self.relit_at, self.changed_at[side]) = (Some(now), now);
                State::Rejoining(side)
            }
            (State::Lost(side), _) => State::Lost(side),
            (State::Joined, Some(side)) => self.lose(side, now),
            (State::Rejoining(side), _) if !links[side] => self.lose(side, now),
            (_, Some(side)) if steady(1 - side, self.patience) => {
                self.patience *= 2;
                State::Lost(side)
            }
            (_, None) if links[0] => {
                self.patience = PATIENCE;
                State::Joined
            }
            (State::Joined, None) => State::Joining,
            (waiting, _) => waiting,
        };
        [self.state == State::Lost(1), self.state == State::Lost(0)]
    }

    fn lose(&mut self, side: usize, now: Duration) -> State {
        let is_flapping = self.relit_at.is_some_and(|relit_at| now < relit_at + SETTLED);
        self.hold = if is_flapping { LONGEST_HOLD.min(2 * self.hold) } else { HOLD };
        State::Lost(side)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec::Vec;

    const TICK: Duration = Duration::from_millis(100);
    const LIT: [bool; 2] = [false, false];

    const fn ticks(time: Duration) -> u32 {
        (time.as_millis() / TICK.as_millis()) as u32
    }

    /// The hold after each loss in a row, in ticks.
    fn holds() -> impl Iterator<Item = u32> {
        (0..).map(|losses| ticks(LONGEST_HOLD.min(HOLD * 2_u32.pow(losses))))
    }

    /// Two cables whose links take `delay` ticks to rise. Returns each change of what is dark.
    fn run(delay: u32, plugged: impl Fn(u32) -> [bool; 2]) -> Vec<[bool; 2]> {
        run_timed(delay, plugged).into_iter().map(|(_, dark)| dark).collect()
    }

    /// The same with the tick of each change.
    fn run_timed(delay: u32, plugged: impl Fn(u32) -> [bool; 2]) -> Vec<(u32, [bool; 2])> {
        let mut follower = Follower::new();
        let (mut dark, mut lit_for, mut changes) = (LIT, [0; 2], Vec::new());
        for tick in 0..3000 {
            lit_for = [0, 1]
                .map(|side| if plugged(tick)[side] && !dark[side] { lit_for[side] + 1 } else { 0 });
            let next = follower.update(lit_for.map(|ticks| ticks > delay), TICK * tick);
            if next != dark {
                changes.push((tick, next));
            }
            dark = next;
        }
        changes
    }

    #[test]
    fn a_pulled_cable_darkens_the_other_side_once_and_both_return() {
        for delay in [0, 90] {
            let changes = run(delay, |tick| [!(500..1500).contains(&tick), true]);
            assert_eq!(changes, [[false, true], LIT]);
        }
    }

    #[test]
    fn a_side_that_never_links_takes_the_other_down_for_good() {
        assert_eq!(run(2, |_| [true, false]), [[true, false]]);
    }

    #[test]
    fn a_cable_pulled_from_the_dark_side_is_found_on_return() {
        let changes = run(2, |tick| [!(500..1000).contains(&tick), !(700..2000).contains(&tick)]);
        assert_eq!(changes, [[false, true], LIT, [true, false], LIT]);
    }

    #[test]
    fn links_slower_than_the_first_patience_still_meet() {
        let changes = run(270, |tick| [true, tick > 200]);
        assert_eq!(changes, [[true, false], LIT]);
    }

    #[test]
    fn a_side_that_fails_again_while_the_other_is_linking_darkens_that_at_once() {
        let (delay, pulled, back) = (90, 500, 1000);
        let relit = back + delay + ticks(HOLD);
        let again = relit + delay / 2;
        let plugged = |tick| [!(pulled..back).contains(&tick) && tick < again, true];
        let changes = run_timed(delay, plugged);
        assert_eq!(changes, [(pulled, [false, true]), (relit, LIT), (again, [false, true])]);
    }

    /// The cable is up for five seconds in ten. Later it fails once more, when the wire has settled.
    #[test]
    fn a_slowly_flapping_link_is_outwaited_and_later_forgiven() {
        const UP: u32 = ticks(Duration::from_secs(5));
        let returns: Vec<u32> = (0..10).map(|flap| 500 + UP + flap * 2 * UP).collect();
        // Each return lights the other side after a longer hold, until the hold outlasts the link.
        let followed = returns.iter().zip(holds()).take_while(|&(_, hold)| hold < UP);
        let mut expected: Vec<u32> = followed.map(|(back, hold)| back + hold).collect();
        assert!((1..returns.len() / 2).contains(&expected.len()), "most flaps must be outwaited");
        let steady = returns[returns.len() - 1] + holds().nth(expected.len()).unwrap();
        let outage = steady + ticks(SETTLED)..steady + ticks(SETTLED) + UP;
        expected.extend([steady, outage.end + ticks(HOLD)]);

        let flaps = |tick| returns.iter().any(|&back| (back - UP..back).contains(&tick));
        let changes = run_timed(0, |tick| [!flaps(tick) && !outage.contains(&tick), true]);
        let relit = changes.iter().filter(|(_, dark)| *dark == LIT).map(|(tick, _)| *tick);
        assert_eq!(relit.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn the_side_that_fails_stays_lit_however_long_the_hold_has_grown() {
        let (delay, plugged_for, period) = (20, 240, 250);
        let changes = run(delay, |tick| [tick > 8 * period || tick % period < plugged_for, true]);
        // The last outage spans all the flaps that the hold outwaits.
        let outages = holds().take_while(|&hold| hold < plugged_for - delay).count() + 1;
        assert_eq!(changes, [[false, true], LIT].repeat(outages));
    }

    #[test]
    fn a_flapping_link_does_not_make_the_other_flap() {
        let changes = run(0, |tick| [!(500..1500).contains(&tick) || tick % 8 >= 4, true]);
        assert_eq!(changes, [[false, true], LIT]);
    }
}
