//! Tables from 240 real machines, against the values that iasl reads from them.

use std::fs;
use std::path::PathBuf;

use ringfence_tests::{Outcome, ringfence, shared};
use serde_json::{Value, json};

/// Each table's file and iasl's values. Empty, and said to be, where the survey is absent.
fn survey() -> Vec<(PathBuf, Value)> {
    let Some(folder) = shared("dmar") else { return Vec::new() };
    let text = fs::read_to_string(folder.join("expected.json")).unwrap();
    let tables: serde_json::Map<String, Value> = serde_json::from_str(&text).unwrap();
    assert_eq!(tables.len(), 240);
    tables.into_iter().map(|(name, expected)| (folder.join(name), expected)).collect()
}

#[test]
fn every_table_parses_to_the_values_of_iasl() {
    for (file, iasl) in survey() {
        let output = ringfence().arg("dmar").arg(&file).arg("--json").succeeds();
        let expected = json!({
            "host_address_width": iasl["host_address_width"],
            "flags": iasl["flags"],
            "structures": iasl["structures"],
        });
        assert_eq!(output.parse::<Value>().unwrap(), expected, "{file:?}");
    }
}

#[test]
fn every_table_gives_a_plan_or_a_named_refusal() {
    for (file, iasl) in survey() {
        let tagged = |tag: &str| iasl["tags"].as_array().unwrap().contains(&tag.into());
        let mut command = ringfence();
        command.arg("dmar").arg(&file);
        if tagged("drhd_base_zero") {
            command.fails_saying(&["will not do", "base address zero"]);
            continue;
        }
        let plan = command.succeeds();
        for line in iasl["structures"].as_array().unwrap().iter().filter_map(planned) {
            assert!(plan.contains(&line), "{file:?} lacks {line:?}: {plan}");
        }
        let warns = |words| plan.contains(words);
        assert_eq!(warns("interrupts are not"), tagged("no_intr_remap_flag"), "{file:?}: {plan}");
        assert_eq!(warns("refused unless"), tagged("rmrr_behind_bridge"), "{file:?}: {plan}");
        assert!(!warns("not mapped"), "{file:?}: {plan}");
    }
}

/// How the plan's line for a unit or an RMRR starts.
fn planned(structure: &Value) -> Option<String> {
    let address = |name: &str| structure[name].as_str().unwrap();
    match structure["type"].as_u64() {
        Some(0) => Some(format!("unit {} serves", address("base"))),
        Some(1) if address("limit") != "0x0" => {
            Some(format!("RMRR {}-{} (", address("base"), address("limit")))
        }
        _ => None,
    }
}
