//! Finding each port's unit, through bridges and across segments.

use ringfence_base::Access;
use ringfence_iommu::{DomainOptions, Options};
use ringfence_types::PciAddress;
use ringfence_vtd_model::Request;

use super::bench::*;
use super::layout::*;
use super::units::{CLIENT, MODERN, SERVER, SMALL};
use crate::checked::CheckedDomain;
use crate::desktop::*;
use crate::messages::assert_refused;
use crate::model::{Model, identity};

const GRAPHICS: PciAddress = pci(0, 2, 0);
const SECOND_SOCKET_PORT: PciAddress = pci(0x80, 3, 0);
const SWITCH: [PciAddress; 2] = [pci(0x81, 0, 0), pci(0x82, 8, 0)];
const BEHIND_SWITCH: PciAddress = pci(0x84, 0, 0);
const NAMED_BY_PATH: PciAddress = pci(2, 0, 1);
/// The same numbers as [`PORT_A`], in another segment.
const OTHER_SEGMENT: PciAddress = PciAddress::new(1, 1, 0, 0);
const PORTS: [PciAddress; 4] = [PORT_A, BEHIND_SWITCH, NAMED_BY_PATH, OTHER_SEGMENT];

fn server() -> Layout {
    let disabled_dma_engine = pci(0x80, 4, 0);
    Layout::default()
        .bridge(ROOT_PORT, 1..=1)
        .bridge(pci(0, 3, 0), 2..=2)
        .bridge(SECOND_SOCKET_PORT, 0x81..=0x84)
        .bridge(SWITCH[0], 0x82..=0x84)
        .bridge(SWITCH[1], 0x84..=0x84)
        .unit(SMALL, Some(&[GRAPHICS, NAMED_BY_PATH]), &[GRAPHICS, NAMED_BY_PATH])
        .unit(SERVER, Some(&[disabled_dma_engine, SECOND_SOCKET_PORT]), &[BEHIND_SWITCH])
        .unit(CLIENT, None, &[PORT_A, pci(2, 0, 0), USB])
        .unit(MODERN, None, &[OTHER_SEGMENT])
}

fn server_options() -> Options {
    Options { ports: PORTS.to_vec(), ..options() }
}

#[test]
fn every_unit_translates_and_each_port_is_attached_to_its_own() {
    let bench = Bench::new(server());
    let iommu = bench.take_over(&server_options()).unwrap();
    assert!(bench.units().all(|unit| unit.translating() && unit.remapping_interrupts()));

    let domains = PORTS.map(|port| CheckedDomain::with_a_page(&bench, &iommu, port));
    domains.iter().for_each(CheckedDomain::assert_exact);
    let attached: Vec<_> = bench.units().map(|unit| unit.attached()).collect();
    let expected = [NAMED_BY_PATH, BEHIND_SWITCH, PORT_A, OTHER_SEGMENT];
    assert_eq!(attached, expected.map(|port| [port.requester_id()]));

    for port in PORTS {
        assert!(bench.dma(port, KERNEL, Request::Write).is_err());
        assert_eq!(drain_faults(&iommu).iter().map(|it| it.source).collect::<Vec<_>>(), [port]);
    }
}

#[test]
fn one_domain_spans_units_of_different_depths_and_page_sizes() {
    let bench = Bench::new(server());
    let iommu = bench.take_over(&server_options()).unwrap();
    let options = DomainOptions { read_write: true, ..DomainOptions::default() };
    let mut checked = CheckedDomain::new(&bench, &iommu, &PORTS, options);
    PORTS.into_iter().for_each(|port| checked.set_attached(port, true));
    checked.map(2 << 20, 2 << 20, Access::Write).unwrap();
    checked.map(PAGE, PAGE, Access::Read).unwrap();
    checked.assert_exact();
    checked.unmap(0).unwrap();
    checked.assert_exact();
    checked.set_attached(BEHIND_SWITCH, false);
    checked.assert_exact();
}

#[test]
fn a_port_that_no_unit_covers_is_refused() {
    let stray = PciAddress::new(2, 1, 0, 0);
    let mut layout = Layout::default().unit(CLIENT, Some(&[GRAPHICS]), &[GRAPHICS]);
    layout.functions.extend([(PORT_A, None), (stray, None)]);
    let (_, iommu) = Bench::running(layout);
    for port in [PORT_A, stray] {
        let outcome = iommu.domain(&[port], DomainOptions::default());
        assert_refused(outcome, &["no VT-d unit covers", &port.to_string()]);
    }
}

#[test]
fn a_domain_takes_only_its_own_ports() {
    let (bench, iommu) = Bench::running(Layout::desktop(CLIENT));
    let checked = CheckedDomain::with_a_page(&bench, &iommu, PORT_A);
    assert_refused(checked.domain.attach(PORT_B), &["01:00.1"]);
    assert_refused(checked.domain.detach(USB), &["00:14.0"]);
    bench.assert_reaches(PORT_B, &[]);
    bench.assert_reaches(USB, &[identity(&USB_RANGE)]);
}

#[test]
fn a_port_moved_to_another_domain_keeps_nothing_of_the_first() {
    let (bench, iommu) = Bench::running(Layout::desktop(CLIENT));
    CheckedDomain::with_a_page(&bench, &iommu, PORT_A).assert_exact();
    CheckedDomain::with_a_page(&bench, &iommu, PORT_A).assert_exact();
}

#[test]
fn a_function_is_on_the_node_of_its_unit_with_or_without_protection() {
    let layout = Layout { nodes: vec![3, 1], ..Layout::default() }
        .unit(CLIENT, Some(&[PORT_A]), &[PORT_A])
        .unit(CLIENT, Some(&[PORT_B]), &[PORT_B])
        .unit(CLIENT, None, &[USB]);
    let bench = Bench::new(layout);
    for iommu in [bench.bypass().unwrap(), bench.take_over(&options()).unwrap()] {
        assert_eq!([PORT_A, PORT_B, USB].map(|it| iommu.node_of(it)), [Some(3), Some(1), None]);
    }
}
