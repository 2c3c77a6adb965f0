//! Why a trial failed. The device is blamed only when nothing else can have been the cause.

use ringfence_forward::TrialCounts;
use ringfence_manage::{PortStatus, RateLimit};

/// The causes for which a port drops a frame that came back sound.
const OWN_DROPS: [&str; 4] = ["missed", "no_buffer", "receiver_off", "oversize"];

/// What the two ports can do that bears on a trial.
#[derive(Clone, Copy)]
pub(super) struct Traits {
    /// Whether the port that receives counts the frames that it has no room for.
    pub(super) counts_drops: bool,
    pub(super) obeys_pauses: bool,
}

/// The port that sends, and the one that receives.
pub(super) type Ends = [PortStatus; 2];

/// What a trial of so many `frames` met, if it did not pass.
pub(super) fn limit_of(
    (frames, counts): (u64, TrialCounts),
    [before, after]: [&Ends; 2],
    traits: Traits,
) -> Option<RateLimit> {
    let rise = |count: fn(&Ends) -> u64| count(after).saturating_sub(count(before));
    let was_paused = traits.obeys_pauses && rise(|[from, _]| from.pause_rx) > 0;
    // A link may fall and return between two looks at it, and then only its faults show.
    let link_faults = rise(|ends| {
        let of =
            |port: &PortStatus| port.resets + sum(&port.errors, &["local_fault", "remote_fault"]);
        ends.iter().map(of).sum()
    });
    // A pause frame that it sends leaves the device to drop what this port had no room for.
    let drops = rise(|[_, to]| sum(&to.drops, &OWN_DROPS) + to.pause_tx);
    let has_dropped = drops > 0 || (counts.crowded && !traits.counts_drops);
    let left = rise(|[from, _]| from.tx_frames.saturating_sub(sum(&from.drops, &["host_refused"])));
    Some(if counts.received == frames && !was_paused {
        return None;
    } else if counts.lost_link || link_faults > 0 {
        RateLimit::Link
    } else if was_paused {
        RateLimit::Paused
    } else if counts.received < counts.sent && has_dropped {
        RateLimit::Receiving
    } else if counts.received == counts.sent || left < counts.sent {
        RateLimit::Sending
    } else {
        // Even if the trial stopped short: it sent no faster than its rate, and still lost frames.
        RateLimit::Device
    })
}

fn sum(counters: &[(&str, u64)], names: &[&str]) -> u64 {
    counters.iter().filter(|(name, _)| names.contains(name)).map(|(_, count)| count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use RateLimit::*;
    use ringfence_types::PciAddress;

    type Change = fn(&mut Ends, &mut TrialCounts, &mut Traits);

    /// The modelled card has no pause frames and counts its drops, so the whole box cannot show these.
    #[test]
    fn each_excuse_clears_the_device() {
        let cases: [(u64, Change, _); 13] = [
            (100, |_, _, _| {}, None),
            (99, |_, _, _| {}, Some(Device)),
            (100, |[from, _], _, _| from.pause_rx = 1, Some(Paused)),
            (100, |[from, _], _, it| (from.pause_rx, it.obeys_pauses) = (1, false), None),
            (99, |[_, to], _, _| to.pause_tx = 1, Some(Receiving)),
            (99, |_, counts, _| counts.crowded = true, Some(Device)),
            (
                99,
                |_, counts, it| (counts.crowded, it.counts_drops) = (true, false),
                Some(Receiving),
            ),
            (99, |[from, _], _, _| from.drops.push(("host_refused", 1)), Some(Sending)),
            (99, |[_, to], _, _| to.drops.push(("oversize", 1)), Some(Receiving)),
            (49, |[from, _], counts, _| (from.tx_frames, counts.sent) = (50, 50), Some(Device)),
            (49, |[from, _], counts, _| (from.tx_frames, counts.sent) = (49, 50), Some(Sending)),
            (99, |[_, to], _, _| to.errors.push(("local_fault", 1)), Some(Link)),
            (99, |[from, _], _, _| from.resets = 1, Some(Link)),
        ];
        for (index, (received, change, limit)) in cases.into_iter().enumerate() {
            let before = [0, 1].map(|function| PortStatus::new(PciAddress::new(0, 1, 0, function)));
            let (mut after, mut counts) = (before.clone(), TrialCounts::default());
            let mut traits = Traits { counts_drops: true, obeys_pauses: true };
            (after[0].tx_frames, counts.sent, counts.received) = (100, 100, received);
            change(&mut after, &mut counts, &mut traits);
            assert_eq!(limit_of((100, counts), [&before, &after], traits), limit, "case {index}");
        }
    }
}
