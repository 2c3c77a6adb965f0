//! Leaves out each of the driver's flushes and invalidations in turn. The checks must notice.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ringfence_base::Access;
use ringfence_iommu::DomainOptions;

use crate::checked::CheckedDomain;
use crate::desktop::*;
use crate::model::Model;

/// Each thing that a box does to its IOMMU, with the usual checks after every call.
fn life_of_a_box(machine: &Arc<impl Model>) {
    let iommu = machine.take_over(&options()).unwrap();
    machine.assert_locked_down(&iommu);
    let mut checked =
        CheckedDomain::new(machine, &iommu, &[PORT_A, PORT_B], DomainOptions::default());
    for port in [PORT_A, PORT_B] {
        checked.set_attached(port, true);
        checked.assert_exact();
    }
    for (len, access) in
        [(PAGE, Access::ReadWrite), (2 << 20, Access::Write), (8 * PAGE, Access::Read)]
    {
        checked.map(len, len, access).unwrap();
        checked.assert_exact();
    }
    for _ in 0..2 {
        checked.unmap(1).unwrap();
        checked.assert_exact();
    }
    for attached in [false, true] {
        checked.set_attached(PORT_B, attached);
        checked.assert_exact();
    }
    iommu.kill_switch().engage().unwrap();
    [PORT_A, PORT_B, USB].into_iter().for_each(|function| machine.assert_reaches(function, &[]));
    machine.assert_sound();
}

fn assert_none_can_be_left_out<M: Model>(unit: M::Unit) {
    let whole = M::left_running(unit);
    life_of_a_box(&whole);
    let steps = whole.flushes_and_invalidations();
    println!("{} flushes and invalidations on {unit:x?}", steps.len());

    let goes_unnoticed = |(index, _): &(usize, &String)| {
        let machine = M::left_running(unit);
        machine.lose(*index, &whole);
        catch_unwind(AssertUnwindSafe(|| life_of_a_box(&machine))).is_ok()
    };
    let survivors: Vec<_> = steps.iter().enumerate().filter(goes_unnoticed).collect();
    assert!(survivors.is_empty(), "not missed: {survivors:#?}\nof {steps:#?}");
}

/// seL4 lost DMA to fresh mappings for want of one of these.
pub fn every_flush_and_invalidation_is_needed<M: Model>() {
    let units = M::demanding_units();
    assert!(!units.is_empty());
    units.into_iter().for_each(assert_none_can_be_left_out::<M>);
}
