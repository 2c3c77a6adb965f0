//! A unit from reset to forwarding, for every set of capabilities.

use ringfence_base::Access;
use ringfence_iommu::{DomainOptions, FaultKind, FirmwareTable, Iommu, Options};
use ringfence_types::PageSize;
use ringfence_vtd_model::{Blocked, Capabilities, Pace, Request};

use super::bench::*;
use super::layout::*;
use super::units::{self, CLIENT, INTERRUPT_REMAPPING, QUEUE, SERVER, SMALL};
use crate::checked::CheckedDomain;
use crate::desktop::*;
use crate::messages::{assert_refused, assert_says};
use crate::model::{Model, identity};

const COMPATIBILITY_MESSAGE: u64 = 0xfee0_0000;
/// Remappable messages for the first entry, the last of a one-page table, and the last possible.
const REMAPPABLE_MESSAGES: [u64; 3] = [0xfee0_0010, 0xfee0_1ff0, 0xfeef_fff4];
const TWO_MIB: u64 = 2 << 20;

/// What must hold on the desktop as soon as the take-over returns.
#[track_caller]
pub fn assert_locked_down(bench: &Bench, iommu: &Iommu) {
    bench.assert_sound();
    for function in [PORT_A, PORT_B, BYSTANDER] {
        bench.assert_reaches(function, &[]);
    }
    bench.assert_reaches(USB, &[identity(&USB_RANGE)]);
    assert_eq!(drain_faults(iommu), [], "faults from before the take-over");
    for message in [COMPATIBILITY_MESSAGE].into_iter().chain(REMAPPABLE_MESSAGES) {
        let outcome = bench.unit(0).interrupt(PORT_A.requester_id(), message, 0x30);
        assert!(outcome.is_err(), "an interrupt at {message:#x} was delivered");
        let faults: Vec<_> = drain_faults(iommu).iter().map(|it| (it.source, it.kind)).collect();
        assert_eq!(faults, [(PORT_A, FaultKind::Interrupt)]);
    }
    let unit = bench.unit(0);
    assert!(!unit.protecting(), "protected regions would block the ports silently");
    assert_eq!((unit.fault_status(), unit.fault_interrupts()), (0, 0));
}

fn bring_up(capabilities: Capabilities, pace: Pace) {
    let bench = Bench::new(Layout::desktop(capabilities));
    bench.unit(0).set_pace(0, pace);
    let outcome = bench.take_over(&options());
    if !capabilities.queue() {
        assert_eq!(bench.unit(0).register_writes(), 0);
        return assert_refused(outcome, &["0xfed90000", "invalidation"]);
    }
    let iommu = outcome.unwrap();
    assert_locked_down(&bench, &iommu);

    let mut checked = CheckedDomain::new(&bench, &iommu, &[PORT_A], DomainOptions::default());
    let ring = checked.map(PAGE, PAGE, Access::ReadWrite).unwrap().span;
    checked.assert_exact();
    checked.set_attached(PORT_A, true);
    checked.assert_exact();
    let pool = checked.map(TWO_MIB, TWO_MIB, Access::Write).unwrap().span;
    checked.map(3 * PAGE, PAGE, Access::Read).unwrap();
    checked.assert_exact();
    bench.assert_reaches(PORT_B, &[]);

    assert_eq!(bench.dma(PORT_A, pool.start + 5, Request::Write), Ok(pool.physical + 5));
    assert_eq!(bench.dma(PORT_A, pool.start, Request::Read), Err(Blocked::Fault(6)));
    assert_eq!(bench.dma(PORT_A, KERNEL, Request::TranslatedWrite), Err(Blocked::Fault(0xd)));
    let snoops = bench.unit(0).forces_snooping(PORT_A.requester_id(), ring.start);
    assert_eq!(snoops, capabilities.snoop_control());

    checked.unmap(1).unwrap();
    checked.assert_exact();
    checked.set_attached(PORT_A, false);
    checked.assert_exact();
}

#[test]
fn made_up_units_come_up_whether_prompt_or_late() {
    for (name, capabilities) in units::MADE_UP {
        println!("{name}");
        bring_up(capabilities, Pace::Prompt);
        bring_up(capabilities, Pace::Late(7));
    }
    bring_up(units::without(SMALL, QUEUE | INTERRUPT_REMAPPING), Pace::Prompt);
}

#[test]
fn real_units_come_up_or_are_refused_for_having_no_queue() {
    for (name, capabilities) in units::real() {
        println!("{name}");
        bring_up(capabilities, Pace::Late(3));
    }
}

#[test]
fn a_machine_that_cannot_remap_interrupts_says_so_and_still_confines_memory() {
    let lacking = Layout::desktop(units::without(CLIENT, INTERRUPT_REMAPPING));
    let hiding = Layout { hides_remapping: true, ..Layout::desktop(CLIENT) };
    for layout in [lacking, hiding] {
        let (bench, iommu) = Bench::running(layout);
        assert!(!bench.unit(0).remapping_interrupts());
        assert_says(&iommu.weaknesses(), &["interrupt"]);
        CheckedDomain::with_a_page(&bench, &iommu, PORT_A).assert_exact();
    }
    let (_, iommu) = Bench::running(Layout::desktop(SERVER));
    assert!(!iommu.weaknesses().concat().contains("interrupt"), "{:?}", iommu.weaknesses());
}

/// ixy.rs lost most of its speed to 4 KiB pages that nobody had asked for.
#[test]
fn pages_are_as_large_as_asked_or_the_fallback_is_named() {
    use PageSize::{Size1G, Size2M, Size4K};
    for (unit, asked, expected) in [
        (SERVER, Size4K, Size4K),
        (SERVER, Size2M, Size2M),
        (SERVER, Size1G, Size1G),
        (CLIENT, Size1G, Size1G),
        (SMALL, Size2M, Size4K),
        (SMALL, Size1G, Size4K),
    ] {
        let (bench, iommu) = Bench::running(Layout::desktop(unit));
        let options = DomainOptions { page_size: asked, ..DomainOptions::default() };
        let mut checked = CheckedDomain::new(&bench, &iommu, &[PORT_A], options);
        assert_eq!(checked.domain.page_size(), expected);
        checked.set_attached(PORT_A, true);
        let len = expected.max(Size2M).bytes() as u64;
        checked.map(len, len, Access::Write).unwrap();
        checked.assert_exact();
        assert!(bench.pages_reached(PORT_A).iter().all(|page| page.len == expected.bytes() as u64));
        if asked != expected {
            assert_says(&iommu.describe(), &[&asked.to_string(), "4 KiB"]);
        }
        checked.unmap(0).unwrap();
        checked.assert_exact();
    }
}

/// UNVMe's fixed 40-bit address failed on a 39-bit unit.
#[test]
fn device_addresses_are_as_wide_as_asked_or_the_unit_is_named() {
    for (unit, iova_bits) in [(SMALL, 39), (CLIENT, 39), (SERVER, 48), (SMALL, 48), (CLIENT, 48)] {
        let bench = Bench::new(Layout::desktop(unit));
        let iommu = bench.take_over(&Options { iova_bits, ..options() }).unwrap();
        if u32::from(iova_bits) > unit.guest_width() {
            let outcome = iommu.domain(&[PORT_A], DomainOptions::default());
            assert_refused(outcome, &["iova_bits=48", "39 bits", "01:00.0"]);
            continue;
        }
        let checked = CheckedDomain::with_a_page(&bench, &iommu, PORT_A);
        checked.assert_exact();
        assert_eq!(checked.live[0].span.start >> (iova_bits - 1), 1);
    }
}

#[test]
fn domains_run_out_by_name_and_never_share_an_id() {
    let ports: Vec<_> = (0..SMALL.domains() as u8).map(|device| pci(1, device, 0)).collect();
    let bench = Bench::new(Layout::default().unit(SMALL, None, &ports));
    let iommu = bench.take_over(&Options { ports: ports.clone(), ..options() }).unwrap();
    let (last, others) = ports.split_last().unwrap();
    let domains: Vec<_> =
        others.iter().map(|&port| CheckedDomain::with_a_page(&bench, &iommu, port)).collect();
    assert_refused(iommu.domain(&[*last], DomainOptions::default()), &["0xfed90000", "domains"]);
    domains.iter().for_each(CheckedDomain::assert_exact);
}

#[test]
fn a_table_that_linux_accepts_is_used_with_a_warning() {
    let sound = Layout::desktop(CLIENT).dmar();
    let grown = |more: &[u8]| {
        let mut table = [&sound, more].concat();
        table[4] += more.len() as u8;
        table[9] = table.iter().fold(table[9], |rest, byte| rest.wrapping_sub(*byte));
        table
    };
    let mut wrong_sum = sound.clone();
    wrong_sum[9] ^= 1;
    for (table, words) in
        [(wrong_sum, "checksum"), (grown(&[0; 8]), "no length"), (grown(&sound[48..64]), "twice")]
    {
        let bench = Bench::new(Layout::desktop(CLIENT));
        let firmware =
            FirmwareTable::read(|signature| (signature == "DMAR").then(|| table.clone()));
        let token = bench.platform().take_iommu_token().unwrap();
        let iommu = Iommu::enable(token, &firmware, &bench.layout, &options()).unwrap();
        assert_locked_down(&bench, &iommu);
        assert_says(&iommu.weaknesses(), &["DMAR table", words]);
    }
}

/// The IOTLB probe maps one gibibyte hundreds of times, and a flush of that takes a second.
#[test]
fn without_snoop_control_a_large_page_is_flushed_for_its_first_address_only() {
    const LARGE: usize = 2 << 20;
    const SNOOP_CONTROL: u64 = 1 << 7;
    let unit = units::without(units::CLIENT, SNOOP_CONTROL);
    let (bench, iommu) = Bench::running(Layout::desktop(unit));
    let domain = iommu.domain(&[PORT_A], Default::default()).unwrap();
    let pages = [(); 2].map(|()| bench.memory.allocate(LARGE, LARGE));
    for page in [0, 0, 1, 0] {
        domain.mapper().map(&pages[page], ringfence_base::Access::Read).unwrap();
    }
    let flushes = bench.flushes.lock().unwrap();
    let large = flushes.ranges.iter().filter(|range| range.end - range.start == LARGE as u64);
    assert!(large.map(|range| range.start).eq(pages.iter().map(|page| page.physical())));
}
