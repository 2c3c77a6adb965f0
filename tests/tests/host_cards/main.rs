//! The whole box against the strict model of Intel's 10G cards, in process and in virtual time.
//!
//! Every test also fails if the driver breaks one of the model's rules.

mod awkward;
mod counters;
mod degraded;
mod diagnosis;
mod field_reports;
mod filtering;
mod first_boot;
mod jumbo;
mod links;
mod lying_bars;
mod management;
mod on_chip;
mod on_chip_trouble;
mod recovery;
mod rfc2544;
mod selftest;
mod soak;
mod stage;
mod storms;
mod timed_wire;
mod two_boxes;
mod variants;

use std::time::Duration;

use ringfence_manage::PortStatus;
use ringfence_model::{Card, CardConfig, Soc, Variant};
use ringfence_tests::rig::{assert_carries, assert_forwards};
use ringfence_tests::{Rig, frames};

const VARIANTS: [Variant; 3] = [Variant::I82599, Variant::X540, Variant::X550];
const SECOND: Duration = Duration::from_secs(1);
/// For tests of one port's link, in which the other's should not follow it.
const INDEPENDENT_LINKS: &str = "link_follow = false";
const TWO_WIRES: &str = r#"
    wire = [{ ports = ["01:00.0", "01:00.1"] }, { ports = ["02:00.0", "02:00.1"] }]
"#;

/// The seeds of a campaign: so many, unless `RINGFENCE_SEEDS` asks for a longer one.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("RINGFENCE_SEEDS").map_or(usual, |count| count.parse().expect("a count"))
}

fn card(variant: Variant) -> Card {
    Card::new(CardConfig { variant, ..CardConfig::default() })
}

fn on_chip(soc: Soc) -> Card {
    Card::on_soc(soc, CardConfig::default())
}

/// A card to go beside another, with addresses of its own.
fn second_card() -> Card {
    Card::new(CardConfig {
        macs: [[2, 0, 0, 0, 2, 0], [2, 0, 0, 0, 2, 1]],
        ..CardConfig::default()
    })
}

/// A box that has come up on `card`.
#[track_caller]
fn forwarding(card: Card, config: &str) -> Rig {
    let mut rig = Rig::with_cards([card], config);
    rig.wait_until_forwarding();
    rig
}

#[track_caller]
fn assert_logged(rig: &Rig, text: &str) {
    assert!(rig.log().contains(text), "the log lacks {text:?}");
}

fn all_drops(port: &PortStatus) -> u64 {
    port.drops.iter().map(|(_, frames)| frames).sum()
}

/// Every frame that the first card could know of must have left it, or be a named drop.
#[track_caller]
fn assert_balances(rig: &mut Rig) {
    rig.settle();
    let counts = [0, 1].map(|port| rig.port(port).counts());
    let ports = [0, 1].map(|port| rig.port_status(port));
    let known: u64 =
        counts.iter().map(|it| it.arrived - it.uncounted_drops + it.unnamed_drops).sum();
    let left: u64 = counts.iter().map(|it| it.transmitted).sum();
    let sent: u64 = ports.iter().map(|port| port.tx_frames).sum();
    let dropped: u64 = ports.iter().map(all_drops).sum();
    assert_eq!((sent, sent + dropped), (left, known), "{counts:#?}\n{ports:#?}");
}
