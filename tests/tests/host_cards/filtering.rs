//! Connections and rates in the whole box, where the card spreads frames over cores.

use ringfence_manage::Subject;
use ringfence_model::Variant;
use ringfence_tests::frames::{answer, udp};

use crate::{SECOND, assert_balances, assert_carries, assert_logged, card, forwarding};

const OUTBOUND: &str =
    "default_action = 'drop'\nrule = [{ action = 'allow', port = '01:00.0', track = true }]";

/// Datagrams of different hosts and ports.
fn questions(numbers: std::ops::Range<u16>) -> Vec<Vec<u8>> {
    let question = |number: u16| {
        let mut frame = udp(1024 + number, 53, number.into(), 60);
        frame[28..30].copy_from_slice(&number.to_be_bytes());
        frame
    };
    numbers.map(question).collect()
}

fn answers(numbers: std::ops::Range<u16>) -> Vec<Vec<u8>> {
    questions(numbers).into_iter().map(answer).collect()
}

#[test]
fn an_answer_passes_whichever_core_saw_the_question() {
    let mut rig = forwarding(card(Variant::I82599), &format!("cores = 4\n{OUTBOUND}"));
    assert_eq!(rig.carry(1, 0, &answers(0..200)).len(), 0);
    assert_eq!(rig.carry(0, 1, &questions(0..200)).len(), 200);
    let (mut passed, mut asked) = (rig.carry(1, 0, &answers(0..300)), answers(0..200));
    [&mut passed, &mut asked].into_iter().for_each(|frames| frames.sort());
    assert!(passed == asked, "{} passed", passed.len());
    let counts = rig.appliance().connections().unwrap().counts();
    assert_eq!((counts.held, counts.frames, rig.drops(1, "filtered")), (200, 200, 300));
    assert_balances(&mut rig);
}

#[test]
fn a_full_table_is_counted_and_logged_and_empties_with_time() {
    let mut rig = forwarding(card(Variant::I82599), &format!("connections = 1000\n{OUTBOUND}"));
    let mut passed = 0;
    for first in (0..2400).step_by(200) {
        passed += rig.carry(0, 1, &questions(first..first + 200)).len() as u64;
        rig.carry(1, 0, &answers(first..first + 200));
    }
    let counts = rig.appliance().connections().unwrap().counts();
    assert!((1000..2400).contains(&passed), "{passed}");
    assert_eq!([counts.refused, rig.drops(0, "table_full")], [2400 - passed; 2]);
    assert_logged(&rig, "the table of connections is full");
    assert_carries(&mut rig, 1, &answers(0..20));
    assert_balances(&mut rig);

    rig.run_for(190 * SECOND);
    assert_eq!(rig.appliance().connections().unwrap().counts().held, 0);
    assert_eq!(rig.carry(1, 0, &answers(0..20)).len(), 0);
}

#[test]
fn four_cores_share_one_rate() {
    let config = "cores = 4\nrule = [{ action = 'allow', rate = 1, burst = 50 }]";
    let mut rig = forwarding(card(Variant::I82599), config);
    let passed = rig.carry(0, 1, &questions(0..400)).len() as u64;
    assert!((50..=51).contains(&passed), "{passed}");
    assert_eq!(rig.drops(0, "rate_limited"), 400 - passed);
    assert_balances(&mut rig);
}

#[test]
fn the_box_logs_a_rule_that_can_never_match() {
    let config = "rule = [{ action = 'allow' }, { action = 'drop', protocol = 'udp' }]";
    let rig = forwarding(card(Variant::I82599), config);
    assert_logged(&rig, "rule 2 can never match, as rule 1 takes all of its frames");
}
