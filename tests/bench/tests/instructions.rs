//! Instructions and memory of the shipped loops, built as the kernel is. Callgrind's counts are the
//! same on any machine, however busy; no test here looks at a time.

use std::process::Command;
use std::sync::LazyLock;

use ringfence_bench::loops::COUNTED_ROUNDS;
use ringfence_bench::meter::{Count, Meter};
use ringfence_bench_loops::Benchmark::{self, *};
use ringfence_bench_loops::{Outcome, Scenario, Size, Transfer};
use ringfence_tests::skip;

const RELEASE_COMPILER: &str = "rustc 1.95.";
/// Instructions for a 60-byte frame at batch 32, as that compiler builds each loop. All but the
/// filter's and the recorder's are those of release 0.1.
const BUDGETS: [(Benchmark, f64); 13] = [
    (Wire, 13.4),
    (WireBaseline, 35.8),
    (Shadow, 43.1),
    (ShadowBaseline, 70.5),
    (Mapped, 505.0),
    (FilterOne, 154.0),
    (FilterThousand, 391.0),
    (Firewall, 319.0),
    (Bridge, 88.4),
    (BridgeBaseline, 221.0),
    (Record, 81.5),
    (RecordBaseline, 145.0),
    (RecordShadow, 121.0),
];

static METER: LazyLock<Meter> = LazyLock::new(|| Meter::build(None).unwrap());

fn count<const N: usize>(subjects: [Benchmark; N], rounds: usize) -> [Count; N] {
    METER.count_each(&subjects.map(Scenario::from), rounds).unwrap().try_into().unwrap()
}

/// A small change to the source can make the compiler spill a loop's vectors, so each is held to
/// within 5% of its budget. Another compiler makes other code, and gets more leeway.
#[test]
fn no_loop_runs_many_more_instructions_than_its_budget() {
    let rustc = Command::new("rustc").arg("--version").output().unwrap().stdout;
    let leeway = if rustc.starts_with(RELEASE_COMPILER.as_bytes()) { 1.05 } else { 1.25 };
    if !is_x86_feature_detected!("avx2") {
        return skip("this CPU has no AVX2");
    }
    let counts = count(BUDGETS.map(|(subject, _)| subject), COUNTED_ROUNDS);
    for ((subject, budget), count) in BUDGETS.into_iter().zip(counts) {
        let now = count.per_frame();
        assert!(now <= leeway * budget, "{subject}: {now:.1} a frame, against {budget}");
    }
}

#[test]
fn a_thousand_rules_cost_less_than_three_times_one_and_all_fit_in_a_few_mebibytes() {
    let [one, thousand, full] = count([FilterOne, FilterThousand, FilterFull], COUNTED_ROUNDS);
    assert!(thousand.per_frame() <= 3.0 * one.per_frame(), "{thousand:?} against {one:?}");
    assert!((1 << 20..4 << 20).contains(&full.sample.heap_bytes), "{full:?}");
}

#[test]
fn a_flood_of_new_addresses_does_not_grow_a_bridge_and_at_most_doubles_its_instructions() {
    let [calm, flooded] = count([Bridge, BridgeFlooded], COUNTED_ROUNDS);
    assert!(flooded.per_frame() <= 2.0 * calm.per_frame(), "{flooded:?} against {calm:?}");
    assert_eq!(flooded.sample.allocations, 0);
}

#[test]
fn ten_times_the_frames_cost_ten_times_the_instructions_and_no_memory() {
    let subjects = [Wire, Shadow, Mapped, FilterThousand, Bridge];
    let [few, many] = [1, 10].map(|factor| count(subjects, factor * COUNTED_ROUNDS));
    for (subject, (few, many)) in subjects.iter().zip(few.iter().zip(many)) {
        assert_eq!(many.sample.frames, 10 * few.sample.frames, "{subject}");
        let ratio = many.instructions as f64 / few.instructions as f64;
        assert!((9.8..=10.2).contains(&ratio), "{subject}: {ratio}");
        assert_eq!(many.sample.allocations, 0, "{subject}");
    }
}

/// The meter fails if a frame gets another verdict than the workload's reference gives it.
#[test]
fn the_filter_judges_every_workload_rightly_with_warm_caches_and_cold() {
    let cases = [FilterDropping, FilterHostile, Firewall, Set, Tracked].map(Scenario::from);
    for (case, outcome) in cases.iter().zip(METER.survey(&cases, 1).unwrap()) {
        match outcome {
            Outcome::Timed { warm, cold, .. } => {
                assert!(warm.frames > 0 && cold.frames > 0, "{case}");
                assert_eq!(warm.allocations + cold.allocations, 0, "{case}");
            }
            Outcome::Skipped(reason) => skip(&format!("{case}: {reason}")),
        }
    }
}

/// The meter fails unless the drive gets sound records of exactly the frames that were sent.
#[test]
fn the_recorder_keeps_every_frame_of_short_and_mixed_sizes_with_warm_caches_and_cold() {
    let shapes = [(Size::Bytes(60), 32), (Size::Bytes(64), 64), (Size::Imix, 13)];
    let subjects = [Record, RecordBaseline, RecordShadow];
    let cases =
        shapes.map(|(size, batch)| subjects.map(|subject| Scenario { subject, size, batch }));
    for outcome in METER.survey(cases.as_flattened(), 1).unwrap() {
        let Outcome::Timed { warm, cold, .. } = outcome else { panic!("{outcome:?}") };
        assert!(warm.frames > 0 && cold.frames > 0);
        assert_eq!(warm.allocations + cold.allocations, 0);
    }
}

/// The meter fails unless the device could read the transfer, and can no longer.
#[test]
fn the_hybrid_path_copies_a_page_invalidates_once_and_exposes_no_neighbour() {
    let [small, large] = METER.transfers(&[8 << 10, 64 << 10], 1).unwrap()[..] else { panic!() };
    let counts = |ways: [Transfer; 3]| ways.map(|it| (it.copied, it.invalidations, it.exposed));
    assert_eq!(counts(small), [(8 << 10, 0, 0), (8 << 10, 0, 0), (0, 1, 4096)]);
    assert_eq!(counts(large), [(64 << 10, 0, 0), (4096, 1, 0), (0, 1, 4096)]);
}

/// The meter fails if a frame is lost, reordered or altered.
#[test]
fn every_optimised_loop_forwards_every_size_at_odd_batch_sizes() {
    let subjects = [
        Wire,
        WireBaseline,
        WireChained,
        WireThreads,
        Shadow,
        ShadowBaseline,
        Mapped,
        Bridge,
        BridgeBaseline,
        Record,
    ];
    let sizes = [Size::Bytes(61), Size::Bytes(1514), Size::Bytes(9724), Size::Imix];
    for (size, batch) in sizes.into_iter().zip([1, 64, 7, 13]) {
        let cases = subjects.map(|subject| Scenario { subject, size, batch });
        assert!(METER.time_each(&cases, 1).unwrap().iter().all(|sample| sample.frames > 0));
    }
}
