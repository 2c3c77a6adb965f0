//! Seeded runs of map, unmap, attach and detach: a device reaches what was granted and no more.

use std::time::Duration;

use fastrand::Rng;
use ringfence_base::{Access, Mapper};
use ringfence_iommu::{DomainOptions, Options};
use ringfence_types::PageSize;

use crate::checked::{CheckedDomain, Mapping};
use crate::desktop::*;
use crate::messages::assert_refused;
use crate::model::{Model, Span, identity};

const TWO_MIB: u64 = 2 << 20;
const MOST_DEFERRED_UNMAPS: usize = 250;
const LONGEST_DEFERRAL: Duration = Duration::from_millis(10);
const DEFERRED: DomainOptions =
    DomainOptions { page_size: PageSize::Size4K, read_write: false, deferred: true };

fn map_something(checked: &mut CheckedDomain<impl Model>, random: &mut Rng) -> Mapping {
    let (len, align) = match random.u8(..12) {
        0 => (TWO_MIB, TWO_MIB),
        1 if checked.domain.page_size() > PageSize::Size4K => (2 * TWO_MIB + PAGE, TWO_MIB),
        2..=5 => (PAGE * random.u64(2..20), PAGE),
        _ => (PAGE, PAGE),
    };
    let access = random.choice([Access::Read, Access::Write, Access::ReadWrite]).unwrap();
    checked.map(len, align, access).unwrap()
}

fn random_run<M: Model>(unit: M::Unit, seed: u64, steps: usize) {
    println!("seed {seed} on {unit:x?}");
    let mut random = Rng::with_seed(seed);
    let machine = M::after_reset(unit);
    if random.bool() {
        machine.answer_late();
    }
    let iova_bits = random.choice([32, 39]).unwrap();
    let iommu = machine.take_over(&Options { iova_bits, ..options() }).unwrap();
    let mut domains = [PORT_A, PORT_B].map(|port| {
        let page_size =
            random.choice([PageSize::Size4K, PageSize::Size2M, PageSize::Size1G]).unwrap();
        let options = DomainOptions { page_size, read_write: random.u8(..4) == 0, deferred: false };
        let mut checked = CheckedDomain::new(&machine, &iommu, &[port], options);
        checked.set_attached(port, true);
        (port, checked)
    });
    for _ in 0..steps {
        let (port, checked) = &mut domains[random.usize(..2)];
        match random.usize(..12) {
            0 => checked.set_attached(*port, random.u8(..3) != 0),
            roll if roll <= 2 * checked.live.len() => {
                checked.unmap(random.usize(..checked.live.len())).unwrap();
            }
            _ => _ = map_something(checked, &mut random),
        }
        checked.assert_exact();
    }
    for (_, checked) in &domains {
        checked.assert_exact();
        let reported = checked.domain.grants().into_iter().map(|grant| Span {
            start: grant.iova,
            physical: grant.physical,
            len: grant.len,
            read: grant.access != Access::Write,
            write: grant.access != Access::Read,
        });
        assert_eq!(Span::joined(reported.collect()), Span::joined(checked.granted()));
    }
    machine.assert_reaches(USB, &[identity(&USB_RANGE)]);
    machine.assert_reaches(BYSTANDER, &[]);
}

pub fn on_made_up_units_a_device_reaches_exactly_what_is_granted<M: Model>() {
    for (index, (unit, runs)) in (0..).zip(M::made_up_units()) {
        (0..runs).for_each(|run| random_run::<M>(unit, 100 * index + run, 60));
    }
}

pub fn on_real_units_a_device_reaches_exactly_what_is_granted<M: Model>() {
    for (seed, unit) in (1000..).zip(M::real_units()) {
        random_run::<M>(unit, seed, 60);
    }
}

pub fn cores_can_map_and_unmap_at_once<M: Model>() {
    let (machine, iommu) = M::typical();
    let domains =
        [PORT_A, PORT_B].map(|port| (port, CheckedDomain::with_a_page(&machine, &iommu, port)));
    std::thread::scope(|scope| {
        for (port, mut checked) in domains {
            let machine = &machine;
            scope.spawn(move || {
                for _ in 0..300 {
                    let span = checked.map(PAGE, PAGE, Access::Write).unwrap().span;
                    assert_eq!(machine.write(port, span.start), Some(span.physical));
                    checked.unmap(1).unwrap();
                    assert!(machine.write(port, span.start).is_none());
                }
            });
        }
    });
    machine.assert_sound();
}

pub fn an_unmap_that_names_no_whole_mapping_changes_nothing<M: Model>() {
    let (machine, iommu) = M::typical();
    let mut checked = CheckedDomain::with_a_page(&machine, &iommu, PORT_A);
    let large = checked.map(TWO_MIB, TWO_MIB, Access::Write).unwrap().iova;
    let gone = checked.unmap(0).unwrap().iova;
    let page = PAGE as usize;
    for (iova, len) in [(large, page), (large.offset(page), page), (large, 0), (gone, page)] {
        assert_refused(checked.domain.unmap(iova, len), &["not one mapping"]);
        checked.assert_exact();
    }
}

/// The mappings of `unmapped` that the first port can still reach.
fn lingering(machine: &impl Model, unmapped: &[(Duration, Mapping)]) -> Vec<(Duration, Mapping)> {
    let reached = machine.pages_reached(PORT_A);
    let lingers =
        |mapping: &Mapping| reached.iter().any(|page| page.physical == mapping.span.physical);
    unmapped.iter().filter(|(_, mapping)| lingers(mapping)).copied().collect()
}

pub fn deferred_unmaps_linger_for_at_most_250_unmaps_or_10_ms<M: Model>() {
    for (seed, longest_pause) in [(1, 0), (2, 300)] {
        let mut random = Rng::with_seed(seed);
        let (machine, iommu) = M::typical();
        let mut checked = CheckedDomain::new(&machine, &iommu, &[PORT_A], DEFERRED);
        checked.set_attached(PORT_A, true);
        let (mut unmapped, mut most) = (Vec::new(), 0);
        for _ in 0..2 * MOST_DEFERRED_UNMAPS + 10 {
            // A reused address would still lead to the old page.
            let span = checked.map(PAGE, PAGE, Access::Write).unwrap().span;
            assert_eq!(machine.write(PORT_A, span.start), Some(span.physical));
            unmapped.push((checked.now(), checked.unmap(0).unwrap()));
            machine.advance(Duration::from_micros(random.u64(..=longest_pause)));
            checked.domain.tick().unwrap();
            unmapped = lingering(&*machine, &unmapped);
            most = most.max(unmapped.len());
            assert!(unmapped.iter().all(|(when, _)| checked.now() - *when <= LONGEST_DEFERRAL));
        }
        // Without a window, this would be no baseline for the cost of closing it.
        let least = if longest_pause == 0 { MOST_DEFERRED_UNMAPS - 1 } else { 20 };
        assert!((least..=MOST_DEFERRED_UNMAPS).contains(&most), "{most} lingered at once");
        machine.advance(LONGEST_DEFERRAL);
        checked.domain.tick().unwrap();
        checked.assert_exact();
    }
}

pub fn detaching_closes_the_deferred_window_at_once<M: Model>() {
    let (machine, iommu) = M::typical();
    let mut checked = CheckedDomain::new(&machine, &iommu, &[PORT_A], DEFERRED);
    checked.set_attached(PORT_A, true);
    let span = checked.map(PAGE, PAGE, Access::Write).unwrap().span;
    checked.assert_exact();
    checked.unmap(0).unwrap();
    machine.assert_reaches(PORT_A, &[span]);
    for attached in [false, true] {
        checked.set_attached(PORT_A, attached);
        checked.assert_exact();
    }
}

/// A domain with no function attached needs no invalidations, but one with any left does.
pub fn detaching_one_function_leaves_the_other_exact<M: Model>() {
    let (machine, iommu) = M::typical();
    let mut checked = CheckedDomain::new(&machine, &iommu, &[PORT_A, PORT_B], Default::default());
    [PORT_A, PORT_B].into_iter().for_each(|port| checked.set_attached(port, true));
    checked.map(PAGE, PAGE, Access::Write).unwrap();
    checked.set_attached(PORT_B, false);
    checked.assert_exact();
    checked.unmap(0).unwrap();
    checked.assert_exact();
}
