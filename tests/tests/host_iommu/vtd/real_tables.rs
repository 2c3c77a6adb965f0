//! The take-over on real machines' DMAR tables, judged by iasl's reading of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use ringfence_iommu::{FirmwareTable, Iommu, Options};
use ringfence_types::PciAddress;
use ringfence_vtd_model::{Capabilities, Firmware};
use serde_json::Value;

use super::bench::*;
use super::layout::{Layout, UnitLayout};
use super::units::SERVER;
use crate::desktop::*;
use crate::messages::assert_refused;
use crate::model::{Model, identity};

const DRHD: u64 = 0;
const RMRR: u64 = 1;
const ENDPOINT_SCOPE: u64 = 1;
const BRIDGE_SCOPE: u64 = 2;
/// Invented secondary buses start here, clear of the root buses that the tables name.
const FIRST_INVENTED_BUS: u8 = 0xa1;

fn number(value: &Value) -> u64 {
    let hex = || u64::from_str_radix(&value.as_str().unwrap()[2..], 16).unwrap();
    value.as_u64().unwrap_or_else(hex)
}

fn structures(table: &Value, kind: u64) -> impl Iterator<Item = &Value> {
    table["structures"].as_array().unwrap().iter().filter(move |it| it["type"] == kind)
}

/// The bus behind `bridge`, which is invented when it is first met.
fn bus_behind(layout: &mut Layout, bridge: PciAddress) -> u8 {
    let next = FIRST_INVENTED_BUS + layout.bridges.len() as u8;
    *layout.bridges.entry(bridge).or_insert(next..=next).start()
}

/// Makes the functions that a structure's scopes name exist, with one behind each bridge.
fn populate(layout: &mut Layout, structure: &Value) -> Vec<PciAddress> {
    let mut functions = Vec::new();
    for scope in structure["scopes"].as_array().unwrap() {
        if scope["type"] != ENDPOINT_SCOPE && scope["type"] != BRIDGE_SCOPE {
            continue;
        }
        let mut function = None;
        for hop in scope["path"].as_array().unwrap() {
            let bus = function.map_or(number(&scope["bus"]) as u8, |it| bus_behind(layout, it));
            function = Some(pci(bus, number(&hop[0]) as u8, number(&hop[1]) as u8));
        }
        let function = function.unwrap();
        functions.push(function);
        if scope["type"] == BRIDGE_SCOPE {
            functions.push(pci(bus_behind(layout, function), 0, 0));
        }
    }
    functions
}

/// A machine that `table` describes truly.
fn machine_of(table: &Value) -> Layout {
    let mut layout = Layout::default();
    let host_width = number(&table["host_address_width"]) as u32;
    for (index, unit) in structures(table, DRHD).enumerate() {
        for function in populate(&mut layout, unit) {
            layout.functions.insert(function, Some(index));
        }
        layout.units.push(UnitLayout {
            capabilities: Capabilities { host_width, ..SERVER },
            firmware: Firmware::default(),
            base: number(&unit["base"]),
            segment: 0,
            scopes: None,
        });
    }
    let catch_all = structures(table, DRHD).position(|unit| number(&unit["flags"]) & 1 == 1);
    for rmrr in structures(table, RMRR) {
        let owners = populate(&mut layout, rmrr);
        for &owner in &owners {
            let above = layout.bridges.iter().find(|(_, buses)| buses.contains(&owner.bus));
            let inherited = above.and_then(|(bridge, _)| *layout.functions.get(bridge)?);
            layout.functions.entry(owner).or_insert(inherited.or(catch_all));
        }
        if number(&rmrr["limit"]) != 0 {
            layout.rmrrs.push((number(&rmrr["base"])..number(&rmrr["limit"]) + 1, owners));
        }
    }
    layout
}

#[test]
fn on_each_real_table_owners_reach_exactly_their_ranges() {
    let Some(folder) = ringfence_tests::shared("dmar") else { return };
    let expected = fs::read(folder.join("expected.json")).unwrap();
    let tables: BTreeMap<String, Value> = serde_json::from_slice(&expected).unwrap();
    assert!(!tables.is_empty());
    for (name, table) in tables {
        println!("{name}");
        let firmware = FirmwareTable::read(|signature| {
            (signature == "DMAR").then(|| fs::read(folder.join(&name)).unwrap())
        });
        let bench = Bench::new(machine_of(&table));
        let options = Options { ports: Vec::new(), avoid: Vec::new(), ..options() };
        let token = bench.platform().take_iommu_token().unwrap();
        let outcome = Iommu::enable(token, &firmware, &bench.layout, &options);
        if bench.layout.units.iter().any(|unit| unit.base == 0) {
            assert_refused(outcome, &["base address zero"]);
            continue;
        }
        let _iommu = outcome.unwrap();
        bench.assert_sound();
        for &function in bench.layout.functions.keys() {
            let owned = bench.layout.rmrrs.iter().filter(|(_, owners)| owners.contains(&function));
            let spans: BTreeSet<_> = owned.map(|(range, _)| identity(range)).collect();
            bench.assert_reaches(function, &Vec::from_iter(spans));
        }
    }
}
