//! What the modelled card and VT-d unit count of the packet path.

use ringfence_bench::card;
use ringfence_bench::huber::Cell;
use ringfence_bench::markuze::Costs;

#[test]
fn the_card_and_the_iotlb_feel_no_more_than_their_targets() {
    for target in ["isolated", "shadow"].into_iter().flat_map(|it| card::targets(it).unwrap()) {
        assert!(target.is_met(), "{target:?}");
        assert!(target.measured > 0.0 || target.name.contains("reads"), "uncounted: {target:?}");
    }
}

#[test]
fn recording_with_every_buffer_in_use_takes_at_most_eight_more_iotlb_entries() {
    let target = card::recording_target().unwrap();
    // The record buffers alone fill six large pages.
    assert!(target.is_met() && target.measured > 6.0, "{target:?}");
}

#[test]
fn small_pages_overflow_the_iotlb_unless_the_rings_are_small_too() {
    let usual = Cell::measure(512, 2048).unwrap();
    let [shared, isolated, large] = usual.ours[..] else { panic!("{usual:?}") };
    // Two ports, each with 256 pages of buffers and two rings of two pages.
    assert_eq!((shared.pages, isolated.pages), (2 * (256 + 4), 2 * (2 * 256 + 4)));
    assert!(shared.misses >= 0.5 && isolated.misses >= 1.0 && large.misses == 0.0, "{usual:?}");
    let small = Cell::measure(128, 256).unwrap();
    assert!(small.ours.iter().all(|pressure| pressure.misses == 0.0), "{small:?}");
}

#[test]
fn each_mode_invalidates_copies_and_exposes_what_it_is_said_to() {
    let [strict, deferred, shadow, isolated] =
        ["strict", "deferred", "shadow", "isolated"].map(|mode| Costs::measure(mode).unwrap());
    let all = |costs: Costs| (costs.invalidations, costs.bytes_copied, costs.window);
    assert_eq!(all(strict), (2.0, 0.0, Some(0.0)));
    assert_eq!(all(shadow), (0.0, 1514.0, Some(0.0)));
    assert_eq!(all(isolated), (0.0, 0.0, None));
    // Two unmaps a frame, and one invalidation for 250 of them.
    assert!((0.007..0.009).contains(&deferred.invalidations), "{deferred:?}");
    assert!(deferred.window.is_some_and(|frames| (1.0..250.0).contains(&frames)), "{deferred:?}");
}
