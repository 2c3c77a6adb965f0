//! Finding the functions that scopes name: the owners of RMRRs, and the devices of units.

use ringfence_iommu::vtd::Dmar;
use ringfence_iommu::{FirmwareTable, Options, RmrrPolicy};
use ringfence_types::PciAddress;

use crate::tables::*;

const TO_SECOND_PORT: [[u8; 2]; 4] = [[0x1c, 4], [0, 0], [1, 0], [0, 1]];

fn owners_with(scopes: &[Vec<u8>], options: &Options) -> Vec<PciAddress> {
    let bytes = table(&[catch_all(), rmrr(0x7b80_0000, 0x7b80_ffff, scopes)]);
    let firmware = FirmwareTable::read(|signature| (signature == "DMAR").then(|| bytes.clone()));
    firmware.driven_by_firmware(&Switched, options)
}

fn owners(scopes: &[Vec<u8>]) -> Vec<PciAddress> {
    owners_with(scopes, &Options::default())
}

#[test]
fn a_path_is_followed_through_every_bridge() {
    assert_eq!(owners(&[scope(ENDPOINT, 0, &TO_SECOND_PORT)]), [at(5, 0, 1)]);
}

#[test]
fn a_bridge_scope_names_the_bridge_and_all_behind_it() {
    let found = owners(&[scope(BRIDGE, 0, &TO_SECOND_PORT[..2])]);
    assert_eq!(found, [at(3, 0, 0), at(4, 1, 0), at(5, 0, 0), at(5, 0, 1)]);
}

#[test]
fn absent_devices_own_nothing() {
    let absent = scope(ENDPOINT, 0, &[[0x1a, 0]]);
    let behind_absent = scope(ENDPOINT, 0, &[[0x1c, 0], [0, 0]]);
    // Followed blindly, each of these two would lead to the USB controller.
    let behind_unnumbered = scope(ENDPOINT, 0, &[[0x1d, 0], [0x14, 0]]);
    let out_of_range = scope(ENDPOINT, 0, &[[0x34, 0]]);
    assert_eq!(owners(&[absent, behind_absent, behind_unnumbered, out_of_range]), []);
}

#[test]
fn an_acpi_device_owns_its_range_although_no_scan_finds_it() {
    assert_eq!(owners(&[scope(ACPI_DEVICE, 0, &[[0x15, 1]])]), [at(0, 0x15, 1)]);
}

#[test]
fn only_a_blocked_port_stops_being_an_owner() {
    let (usb_address, port) = (at(0, 0x14, 0), at(5, 0, 1));
    let under = |rmrr| {
        let options = Options { ports: vec![port], rmrr, ..Options::default() };
        owners_with(&[usb(), scope(ENDPOINT, 0, &TO_SECOND_PORT)], &options)
    };
    assert_eq!(under(RmrrPolicy::Refuse), [usb_address, port]);
    assert_eq!(under(RmrrPolicy::Map), [usb_address, port]);
    assert_eq!(under(RmrrPolicy::Block), [usb_address]);
}

#[test]
fn the_narrowest_scope_gives_a_function_its_unit_and_so_its_node() {
    let on_node = |node: u32, flags, scopes: &[Vec<u8>]| {
        let base = 0xfed9_0000 + 0x1000 * u64::from(node);
        let affinity = structure(3, &[&[0; 4], &base.to_le_bytes(), &node.to_le_bytes()]);
        [unit(flags, 0, base, scopes), affinity].concat()
    };
    let bytes = table(&[
        on_node(0, CATCH_ALL, &[]),
        on_node(1, 0, &[scope(BRIDGE, 0, &TO_SECOND_PORT[..1])]),
        on_node(2, 0, &[scope(ENDPOINT, 0, &TO_SECOND_PORT)]),
    ]);
    let dmar = Dmar::parse(&bytes).unwrap();
    let functions = [at(0, 0x14, 0), at(5, 0, 0), at(5, 0, 1), PciAddress::new(1, 5, 0, 0)];
    let nodes = functions.map(|function| dmar.node_of(function, &Switched));
    assert_eq!(nodes, [Some(0), Some(1), Some(2), None]);
}
