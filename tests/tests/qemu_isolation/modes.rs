//! Every attempt in every mode. The expected outcomes are the table in docs/isolation.md.

use std::collections::BTreeMap;

use ringfence_tests::{assert_forwards, assert_no_rule_broken, boot, card, machine};
use ringfence_types::PageSize;

use crate::stage::{HOSTILE, VICTIM, beside_traffic, cross, start, two_wires};
use crate::{lies, report, trespass};

const MANUAL: &str = include_str!("../../../docs/isolation.md");

/// What came of each attempt, in the manual's words.
pub type Outcomes = BTreeMap<&'static str, &'static str>;

fn documented(mode: &str) -> Outcomes {
    let table = MANUAL.lines().skip_while(|line| !line.starts_with("| The card |"));
    let rows: Vec<Vec<_>> = table
        .take_while(|line| line.starts_with('|'))
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    let column = rows[0].iter().position(|title| title.trim_matches('`') == mode).unwrap();
    rows[2..].iter().map(|row| (row[1], row[column])).collect()
}

fn misbehave_under(mode: &str) {
    let mut machine = two_wires().command_line(&format!("protection={mode}"));
    if mode == "deferred" {
        // The box's clock then counts instructions, so a busy host cannot use up the 10 ms window.
        machine = machine.args(["-icount", "shift=5"]);
    }
    let lab = start(machine);
    let mut outcomes = Outcomes::new();
    lies::hand_back_an_unfilled_buffer(&lab, &mut outcomes);
    cross(&lab, HOSTILE, 60, 1);
    cross(&lab, VICTIM, 5, 2);
    assert_no_rule_broken(&lab);
    report::assert_true_of(&lab, mode);

    trespass::touch_after_sending(&lab, matches!(mode, "strict" | "deferred"), &mut outcomes);
    trespass::reach_out(&lab, matches!(mode, "isolated" | "shadow"), &mut outcomes);
    beside_traffic(&lab, || lies::tell_lies(&lab, &mut outcomes));
    assert_eq!(outcomes, documented(mode));
}

#[test]
fn isolated() {
    misbehave_under("isolated");
}

#[test]
fn shadow() {
    misbehave_under("shadow");
}

#[test]
fn shared() {
    misbehave_under("shared");
}

#[test]
fn strict() {
    misbehave_under("strict");
}

#[test]
fn deferred() {
    misbehave_under("deferred");
}

#[test]
fn off() {
    misbehave_under("off");
}

/// The tests above use the default, 2 MiB.
#[test]
fn frames_cross_on_the_smallest_and_the_largest_pages() {
    for (key, size, memory_mib) in [("4K", PageSize::Size4K, 64), ("1G", PageSize::Size1G, 4096)] {
        let machine = machine().memory_mib(memory_mib).card(card(1));
        let lab = boot(machine.command_line(&format!("page_size={key}")));
        assert_forwards(&lab);
        let report = lab.console().command("iommu").unwrap();
        let pools: Vec<_> = report.lines().filter(|line| line.contains("write-only")).collect();
        assert!(
            pools.len() >= 2 && pools.iter().all(|line| line.contains(&size.to_string())),
            "{report}"
        );
    }
}
