//! Leaves out each of the driver's flushes and invalidations in turn. The checks must notice.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ringfence_base::Access;
use ringfence_iommu::DomainOptions;
use ringfence_vtd_model::Capabilities;

use crate::bench::*;
use crate::bring_up::assert_locked_down;
use crate::handover::booted_from_the_network;
use crate::layout::*;
use crate::space::Space;
use crate::units::{self, CACHING_MODE, CLIENT, MODERN, RWBF, SMALL};

/// Each thing that a box does to its IOMMU, with the usual checks after every call.
fn life_of_a_box(bench: &Arc<Bench>) {
    let iommu = bench.take_over(&options()).unwrap();
    assert_locked_down(bench, &iommu);
    let mut space = Space::new(bench, &iommu, &[PORT_A, PORT_B], DomainOptions::default());
    for port in [PORT_A, PORT_B] {
        space.set_attached(port, true);
        space.assert_exact();
    }
    for (len, access) in
        [(PAGE, Access::ReadWrite), (2 << 20, Access::Write), (8 * PAGE, Access::Read)]
    {
        space.map(len, len, access).unwrap();
        space.assert_exact();
    }
    for _ in 0..2 {
        space.unmap(1).unwrap();
        space.assert_exact();
    }
    for attached in [false, true] {
        space.set_attached(PORT_B, attached);
        space.assert_exact();
    }
    iommu.kill_switch().engage().unwrap();
    [PORT_A, PORT_B, USB].into_iter().for_each(|function| bench.assert_reaches(function, &[]));
    bench.assert_sound();
}

fn assert_none_can_be_left_out(unit: Capabilities) {
    let machine = || Bench::new(Layout::desktop(unit).left(booted_from_the_network()));
    let whole = machine();
    life_of_a_box(&whole);
    let flushes = whole.flushes.lock().unwrap().ranges.clone();
    let invalidations = whole.unit(0).invalidations().to_vec();
    println!("{} flushes and {} invalidations", flushes.len(), invalidations.len());
    assert!(flushes.len() > 10 && invalidations.len() > 3);

    let goes_unnoticed = |mutate: &dyn Fn(&Bench)| {
        let bench = machine();
        mutate(&bench);
        catch_unwind(AssertUnwindSafe(|| life_of_a_box(&bench))).is_ok()
    };
    let mut survivors = Vec::new();
    for (index, range) in flushes.iter().enumerate() {
        if goes_unnoticed(&|bench| bench.flushes.lock().unwrap().lose = Some(index)) {
            survivors.push(format!("flush {index}: {range:x?}"));
        }
    }
    for (index, description) in invalidations.iter().enumerate() {
        if goes_unnoticed(&|bench| bench.unit(0).lose_invalidation(index)) {
            survivors.push(format!("invalidation {index}: {description}"));
        }
    }
    assert!(
        survivors.is_empty(),
        "not missed: {survivors:#?}\nof {flushes:x?}\nand {invalidations:#?}"
    );
}

/// seL4 lost DMA to fresh mappings for want of one of these.
#[test]
fn every_flush_and_invalidation_is_needed_without_coherency() {
    assert_none_can_be_left_out(CLIENT);
    assert_none_can_be_left_out(MODERN);
}

#[test]
fn every_flush_and_invalidation_is_needed_with_a_write_buffer() {
    assert_none_can_be_left_out(units::with(SMALL, RWBF));
}

#[test]
fn every_flush_and_invalidation_is_needed_in_caching_mode() {
    assert_none_can_be_left_out(units::with(CLIENT, CACHING_MODE));
}
