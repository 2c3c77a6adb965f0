//! The filter's verdicts beside those of nftables in a Linux guest, for rules that say the same.
//!
//! docs/filtering.md lists the differences that are meant, and each is shown here.

mod connections;
mod linux;
mod packets;
mod rules;

use std::time::Duration;

use ringfence_tests::Rig;

/// A policy in both languages, and the traffic that it is tried on.
struct Trial {
    /// The filter's part of a `ringfence.toml`.
    ours: String,
    nftables: linux::Ruleset,
    steps: Vec<Step>,
}

/// Frames that enter one port together: a packet, or its fragments.
#[derive(Clone)]
struct Step {
    port: usize,
    frames: Vec<Vec<u8>>,
}

/// For each trial, a sign for each step: `+` if it crossed both filters and `-` if neither, `r` if
/// only Ringfence and `n` if only nftables, and `?` if either let only a part of it through.
fn compare(trials: &[Trial]) -> Vec<String> {
    let sign =
        |step: &Step, ours, theirs| match [ours, theirs].map(|n| (n > 0, n == step.frames.len())) {
            [(true, false), _] | [_, (true, false)] => '?',
            [(true, _), (true, _)] => '+',
            [(true, _), _] => 'r',
            [_, (true, _)] => 'n',
            _ => '-',
        };
    let signs = |(trial, theirs): (&Trial, Vec<usize>)| {
        let counts = trial.steps.iter().zip(crossings(trial)).zip(theirs);
        counts.map(|((step, ours), theirs)| sign(step, ours, theirs)).collect()
    };
    trials.iter().zip(linux::crossings(trials)).map(signs).collect()
}

/// How many frames of each step cross the whole appliance, on a modelled card.
fn crossings(trial: &Trial) -> Vec<usize> {
    let mut rig = Rig::new(&trial.ours);
    rig.wait_until_forwarding();
    let cross = |step: &Step| {
        step.frames.iter().for_each(|frame| rig.port(step.port).send(frame.clone()));
        rig.run_for(Duration::from_millis(5));
        assert_eq!(rig.port(step.port).backlog(), 0);
        let left = rig.take_frames(1 - step.port);
        assert!(left.iter().all(|frame| step.frames.contains(frame)), "a frame is late or altered");
        left.len()
    };
    trial.steps.iter().map(cross).collect()
}
