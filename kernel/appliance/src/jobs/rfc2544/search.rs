//! Which rate to try next: a binary search with short trials, and then a trial at full length.

/// A device that loses frames even at this rate has no throughput.
const LOWEST_RATE: u64 = 100;
/// After a full trial has failed, each step down is so many times the last until one passes.
const STEP_GROWTH: u64 = 4;

pub(super) struct Search {
    /// In hundredths of a percent.
    resolution: u64,
    /// The highest rate that has passed and not failed since, or zero.
    passed: u64,
    /// The lowest that has failed, or one above the ceiling.
    failed: u64,
    /// How far below that to go while none has passed. It is never more than half way.
    step: u64,
    is_short: bool,
    next: Option<u64>,
}

impl Search {
    /// It starts at the `ceiling`, with short trials if `is_short`.
    pub(super) fn new(ceiling: u64, resolution: u32, is_short: bool) -> Self {
        let (resolution, next) = (resolution.into(), Some(ceiling));
        Self { resolution, passed: 0, failed: ceiling + 1, step: u64::MAX, is_short, next }
    }

    /// The rate, and whether the trial is a short one.
    pub(super) fn next_trial(&self) -> Option<(u64, bool)> {
        Some((self.next?, self.is_short))
    }

    /// Takes the outcome of that trial.
    pub(super) fn note(&mut self, has_passed: bool) {
        let Some(rate) = self.next else { return };
        if has_passed {
            self.passed = rate;
        } else {
            self.failed = rate;
        }
        let near = (self.passed * self.resolution / 10_000).max(1);
        if self.passed == self.failed {
            // Only the longer trial lost frames, so the limit is most likely close below.
            (self.passed, self.step) = (0, near);
        }
        self.next = if self.passed == 0 {
            let lower = self.failed - self.step.min(self.failed / 2);
            self.step = self.step.saturating_mul(STEP_GROWTH);
            (self.failed > LOWEST_RATE).then_some(lower.max(LOWEST_RATE))
        } else if self.failed - self.passed > near {
            Some(self.passed.midpoint(self.failed))
        } else {
            core::mem::take(&mut self.is_short).then_some(self.passed)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The highest rate that passed at full length, and how many short and full trials that took.
    fn run(ceiling: u64, [short_limit, full_limit]: [u64; 2]) -> (u64, [u32; 2]) {
        let (mut search, mut found, mut trials) = (Search::new(ceiling, 50, true), 0, [0; 2]);
        while let Some((rate, is_short)) = search.next_trial() {
            assert!((1..=ceiling).contains(&rate) && trials[0] + trials[1] < 60);
            let passes = rate <= if is_short { short_limit } else { full_limit };
            found = if passes && !is_short { rate } else { found };
            trials[usize::from(!is_short)] += 1;
            search.note(passes);
        }
        (found, trials)
    }

    #[test]
    fn it_ends_within_the_resolution_below_any_limit() {
        const LIMITS: [u64; 9] = [0, 99, 100, 101, 777, 54_321, 7_440_476, 14_880_951, u64::MAX];
        for ceiling in [1, 100, 812_743, 14_880_952] {
            for limits in LIMITS.iter().flat_map(|&short| LIMITS.map(|full| [short, full])) {
                let (found, limit) =
                    (run(ceiling, limits).0, ceiling.min(limits[0]).min(limits[1]));
                if limit < LOWEST_RATE.min(ceiling) {
                    assert_eq!(found, 0, "{ceiling} {limits:?}");
                } else {
                    assert!(found <= limits[1] && found + found / 200 >= limit, "{limits:?}");
                }
            }
        }
    }

    #[test]
    fn full_trials_are_few() {
        assert_eq!(run(14_880_952, [u64::MAX; 2]), (14_880_952, [1, 1]));
        assert_eq!(run(14_880_952, [9_000_000; 2]).1, [10, 1]);
        assert!(run(14_880_952, [9_000_000, 8_900_000]).1[1] <= 6);
    }
}
