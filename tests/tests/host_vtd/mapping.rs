//! Seeded runs of map, unmap, attach and detach: a device reaches what was granted and no more.

use std::time::Duration;

use fastrand::Rng;
use ringfence_base::{Access, Mapper};
use ringfence_iommu::{DomainOptions, Options};
use ringfence_types::PageSize;
use ringfence_vtd_model::{Capabilities, Pace, Request, Span};

use crate::bench::*;
use crate::layout::*;
use crate::space::{Mapping, Space};
use crate::units::{self, CLIENT, SERVER};

const TWO_MIB: u64 = 2 << 20;
const MOST_DEFERRED_UNMAPS: usize = 250;
const LONGEST_DEFERRAL: Duration = Duration::from_millis(10);
const DEFERRED: DomainOptions =
    DomainOptions { page_size: PageSize::Size4K, read_write: false, deferred: true };

fn map_something(space: &mut Space, random: &mut Rng) -> Mapping {
    let (len, align) = match random.u8(..12) {
        0 => (TWO_MIB, TWO_MIB),
        1 if space.domain.page_size() > PageSize::Size4K => (2 * TWO_MIB + PAGE, TWO_MIB),
        2..=5 => (PAGE * random.u64(2..20), PAGE),
        _ => (PAGE, PAGE),
    };
    let access = random.choice([Access::Read, Access::Write, Access::ReadWrite]).unwrap();
    space.map(len, align, access).unwrap()
}

fn random_run(unit: Capabilities, seed: u64, steps: usize) {
    println!("seed {seed} on {unit:x?}");
    let mut random = Rng::with_seed(seed);
    let bench = Bench::new(Layout::desktop(unit));
    bench.unit(0).set_pace(0, random.choice([Pace::Prompt, Pace::Late(3)]).unwrap());
    let iova_bits = random.choice([32, 39]).unwrap();
    let iommu = bench.take_over(&Options { iova_bits, ..options() }).unwrap();
    let mut spaces = [PORT_A, PORT_B].map(|port| {
        let page_size =
            random.choice([PageSize::Size4K, PageSize::Size2M, PageSize::Size1G]).unwrap();
        let options = DomainOptions { page_size, read_write: random.u8(..4) == 0, deferred: false };
        let mut space = Space::new(&bench, &iommu, &[port], options);
        space.set_attached(port, true);
        (port, space)
    });
    for _ in 0..steps {
        let (port, space) = &mut spaces[random.usize(..2)];
        match random.usize(..12) {
            0 => space.set_attached(*port, random.u8(..3) != 0),
            roll if roll <= 2 * space.live.len() => {
                space.unmap(random.usize(..space.live.len())).unwrap();
            }
            _ => _ = map_something(space, &mut random),
        }
        space.assert_exact();
    }
    for (_, space) in &spaces {
        space.assert_exact();
        let reported = space.domain.grants().into_iter().map(|grant| Span {
            start: grant.iova,
            physical: grant.physical,
            len: grant.len,
            read: grant.access != Access::Write,
            write: grant.access != Access::Read,
        });
        assert_eq!(Span::joined(reported.collect()), Span::joined(space.granted()));
    }
    bench.assert_reaches(USB, &[identity(&USB_RANGE)]);
    bench.assert_reaches(BYSTANDER, &[]);
}

#[test]
fn on_made_up_units_a_device_reaches_exactly_what_is_granted() {
    for (index, (_, unit)) in (0..).zip(units::MADE_UP) {
        let seeds = if unit.caching_mode() { 2 } else { 6 };
        (0..seeds).for_each(|seed| random_run(unit, 100 * index + seed, 60));
    }
}

#[test]
fn on_real_units_a_device_reaches_exactly_what_is_granted() {
    for (seed, (_, unit)) in (1000..).zip(units::real()) {
        if unit.queue() {
            random_run(unit, seed, 60);
        }
    }
}

#[test]
fn cores_can_map_and_unmap_at_once() {
    let (bench, iommu) = Bench::running(Layout::desktop(CLIENT));
    let spaces = [PORT_A, PORT_B].map(|port| (port, Space::with_a_page(&bench, &iommu, port)));
    std::thread::scope(|scope| {
        for (port, mut space) in spaces {
            let bench = &bench;
            scope.spawn(move || {
                for _ in 0..300 {
                    let span = space.map(PAGE, PAGE, Access::Write).unwrap().span;
                    assert_eq!(bench.dma(port, span.start, Request::Write), Ok(span.physical));
                    space.unmap(1).unwrap();
                    assert!(bench.dma(port, span.start, Request::Write).is_err());
                }
            });
        }
    });
    bench.assert_sound();
}

#[test]
fn an_unmap_that_names_no_whole_mapping_changes_nothing() {
    let (bench, iommu) = Bench::running(Layout::desktop(SERVER));
    let mut space = Space::with_a_page(&bench, &iommu, PORT_A);
    let large = space.map(TWO_MIB, TWO_MIB, Access::Write).unwrap().iova;
    let gone = space.unmap(0).unwrap().iova;
    let page = PAGE as usize;
    for (iova, len) in [(large, page), (large.offset(page), page), (large, 0), (gone, page)] {
        assert_refused(space.domain.unmap(iova, len), &["not one mapping"]);
        space.assert_exact();
    }
}

/// The mappings of `unmapped` that the first port can still reach.
fn lingering(bench: &Bench, unmapped: &[(Duration, Mapping)]) -> Vec<(Duration, Mapping)> {
    let reached = bench.pages_reached(PORT_A);
    let lingers =
        |mapping: &Mapping| reached.iter().any(|page| page.physical == mapping.span.physical);
    unmapped.iter().filter(|(_, mapping)| lingers(mapping)).copied().collect()
}

#[test]
fn deferred_unmaps_linger_for_at_most_250_unmaps_or_10_ms() {
    for (seed, longest_pause) in [(1, 0), (2, 300)] {
        let mut random = Rng::with_seed(seed);
        let (bench, iommu) = Bench::running(Layout::desktop(CLIENT));
        let mut space = Space::new(&bench, &iommu, &[PORT_A], DEFERRED);
        space.set_attached(PORT_A, true);
        let (mut unmapped, mut most) = (Vec::new(), 0);
        for _ in 0..2 * MOST_DEFERRED_UNMAPS + 10 {
            // A reused address would still lead to the old page.
            let span = space.map(PAGE, PAGE, Access::Write).unwrap().span;
            assert_eq!(bench.dma(PORT_A, span.start, Request::Write), Ok(span.physical));
            unmapped.push((space.now(), space.unmap(0).unwrap()));
            bench.advance(Duration::from_micros(random.u64(..=longest_pause)));
            space.domain.tick().unwrap();
            unmapped = lingering(&bench, &unmapped);
            most = most.max(unmapped.len());
            assert!(unmapped.iter().all(|(when, _)| space.now() - *when <= LONGEST_DEFERRAL));
        }
        // Without a window, this would be no baseline for the cost of closing it.
        let least = if longest_pause == 0 { MOST_DEFERRED_UNMAPS - 1 } else { 20 };
        assert!((least..=MOST_DEFERRED_UNMAPS).contains(&most), "{most} lingered at once");
        bench.advance(LONGEST_DEFERRAL);
        space.domain.tick().unwrap();
        space.assert_exact();
    }
}

#[test]
fn detaching_closes_the_deferred_window_at_once() {
    let (bench, iommu) = Bench::running(Layout::desktop(CLIENT));
    let mut space = Space::new(&bench, &iommu, &[PORT_A], DEFERRED);
    space.set_attached(PORT_A, true);
    let span = space.map(PAGE, PAGE, Access::Write).unwrap().span;
    space.assert_exact();
    space.unmap(0).unwrap();
    bench.assert_reaches(PORT_A, &[span]);
    for attached in [false, true] {
        space.set_attached(PORT_A, attached);
        space.assert_exact();
    }
}
