//! Each step of a boot, on heaps of every size from far too small to just enough.
//!
//! A large allocation that does not ask `ringfence_types::heap` first ends this whole program with
//! "memory allocation of N bytes failed", as it would end the box. `--nocapture` shows how far each
//! sweep had come.

mod limit;

use std::collections::BTreeSet;
use std::sync::Arc;

use ringfence_config::{AddressSet, Config, MAX_RULES, load_full, pack};
use ringfence_manage::{Operator, Subject};
use ringfence_model::{Card, CardConfig};
use ringfence_nvme_model::Drive;
use ringfence_recording::Label;
use ringfence_tests::rig::IommuKind;
use ringfence_tests::{Rig, frames, lists, rules};
use ringfence_types::heap::SPARE;

/// What the steps before must have left, at the least.
const LEAST: usize = SPARE / 2;
const STEP: usize = SPARE / 2;
const MOST: usize = 64 << 20;
/// With large pages, the pools would hide all else.
const SMALL_PAGES: &str = "page_size = '4K'\n";
const WIRE: &str = "[[wire]]\nports = ['01:00.0', '01:00.1']\n";

/// Gives `attempt` more and more memory until it succeeds. Returns its refusals, a line each.
fn sweep(what: &str, mut attempt: impl FnMut(usize) -> Result<(), String>) -> String {
    let mut refusals = BTreeSet::new();
    for free in (LEAST..MOST).step_by(STEP) {
        println!("{what}: {} KiB", free / 1024);
        let outcome = attempt(free);
        limit::set(None);
        let Err(refusal) = outcome else { return Vec::from_iter(refusals).join("\n") };
        let names_a_key = ["lower ", "[["].iter().any(|remedy| refusal.contains(remedy));
        assert!(refusal.contains("add memory, or ") && names_a_key, "{what}: {refusal}");
        refusals.insert(refusal);
    }
    panic!("{what} never fits: {refusals:#?}");
}

/// A box that is not refused must forward in the memory that it has.
fn sweep_box(what: &str, config: &str) -> String {
    sweep_box_with(what, config, |rig| {
        let sent = [frames::numbered(1, 60)];
        assert_eq!(rig.carry(0, 1, &sent), sent);
    })
}

fn sweep_box_with(what: &str, config: &str, work: impl Fn(&mut Rig)) -> String {
    sweep(what, |free| {
        let cards = [(); 2].map(|()| Card::new(CardConfig::default()));
        let mut rig = Rig::with_hook(cards, config, || limit::set(Some(free)));
        if let Some(problem) = rig.status().problem {
            return Err(problem);
        }
        rig.wait_until_forwarding();
        work(&mut rig);
        Ok(())
    })
}

fn load(file: &[u8]) -> Result<Config, String> {
    ringfence_config::load(Some(file), "").map_err(|error| error.to_string())
}

#[track_caller]
fn assert_holds(refusals: &str, part: &str) {
    assert!(refusals.contains(part), "no {part:?} in:\n{refusals}");
}

#[test]
fn a_file_is_read_or_refused() {
    // Such text grows by half on its way from UTF-16 to UTF-8.
    let comment = format!("\u{feff}console = 'ttyS1'\n# {}", "\u{4e2d}".repeat(500_000));
    let files = [
        ("wide rules", format!("console = 'ttyS1'\n{}", rules::wide(MAX_RULES)).into_bytes()),
        ("a long comment", comment.encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ];
    for (what, file) in files {
        let console = load(&file).unwrap().console;
        let refusals = sweep(what, |free| {
            limit::set(Some(free));
            let refusal = load(&file).err();
            // The refusal must reach the console that the file names.
            let recovered = ringfence_config::recover(Some(&file), "").console;
            assert!(recovered == console || free <= SPARE, "{free}");
            refusal.map_or(Ok(()), Err)
        });
        assert_holds(&refusals, "reading the file");
    }
}

#[test]
fn a_huge_value_is_refused_for_its_size_or_for_what_it_is() {
    let long = "x\\t".repeat(300_000);
    let many = "'01:00.0',".repeat(100_000);
    for file in [format!("protection = \"{long}\""), format!("[[wire]]\nports = [{many}]")] {
        let mistake = load(file.as_bytes()).unwrap_err();
        sweep("a huge value", |free| {
            limit::set(Some(free));
            let refusal = load(file.as_bytes()).unwrap_err();
            if refusal == mistake { Ok(()) } else { Err(refusal) }
        });
    }
}

#[test]
fn the_consoles_are_made_or_refused() {
    let file = format!("[management]\nport = '00:05.0'\n{}", rules::wide(MAX_RULES));
    let config = Arc::new((&load(file.as_bytes()).unwrap()).into());
    let refusals = sweep("the consoles", |free| {
        limit::set(Some(free));
        let mut operator = Operator::try_start(&config, 1)?;
        // The cells of a 4K screen do not fit in what is left, and are done without.
        assert!(!operator.try_attach_screen(480, 135));
        let long = "x".repeat(2000);
        (0..1000).for_each(|_| operator.record(Default::default(), log::Level::Info, &long));
        Ok(())
    });
    assert_holds(&refusals, "the consoles");
}

#[test]
fn the_most_rules_are_compiled_or_refused() {
    let config = format!("{SMALL_PAGES}ring = 64\n{WIRE}{}", rules::wide(MAX_RULES));
    assert_holds(
        &sweep_box("wide rules", &config),
        "the filter; add memory, or use fewer [[rule]]",
    );
}

#[test]
fn a_set_is_read_and_compiled_or_refused() {
    let list = lists::scattered(60_000);
    let packed = pack::write([("a", &AddressSet::from_list(list.as_bytes()).unwrap())]).unwrap();
    let entries: Vec<_> = list.lines().collect();
    let rule = "rule = [{ action = 'drop', source = '@a' }]\n";
    let inline = format!("{rule}set = [{{ name = 'a', entries = {entries:?} }}]\n");
    for file in [&inline, &format!("{rule}set = [{{ name = 'a', file = 'a' }}]")] {
        let refusals = sweep("a set", |free| {
            limit::set(Some(free));
            let mut lists = |name: &str| pack::read(Some(&packed), name);
            load_full(Some(file.as_bytes()), "", &mut lists).map(drop).map_err(|it| it.to_string())
        });
        assert_holds(&refusals, "[[set]]");
    }
    assert_holds(
        &sweep_box("a set", &format!("{SMALL_PAGES}ring = 64\n{inline}{WIRE}")),
        "[[set]]",
    );
}

#[test]
fn a_table_of_connections_is_made_or_refused() {
    let tracking = "connections = 50_000\nrule = [{ action = 'allow', track = true }]\n";
    let config = format!("{SMALL_PAGES}ring = 64\n{tracking}{WIRE}");
    assert_holds(&sweep_box("connections", &config), "lower `connections`");
}

#[test]
fn a_bridge_with_a_mirror_and_a_management_port_runs_or_is_refused() {
    let config = format!(
        "{SMALL_PAGES}ring = 64\nbridge = [{{ ports = ['01:00.0', '01:00.1'] }}]\n\
         mirror.port = '02:00.0'\nmanagement.port = '02:00.1'"
    );
    assert_holds(&sweep_box("a bridge", &config), "use fewer [[bridge]]");
}

#[test]
fn the_longest_rings_run_or_are_refused() {
    for protection in ["isolated", "shadow", "strict", "deferred"] {
        let config =
            format!("{SMALL_PAGES}ring = 4096\nbuffer = 256\nprotection = '{protection}'\n{WIRE}");
        assert_holds(&sweep_box(protection, &config), "lower ring");
    }
}

#[test]
fn many_cores_run_or_are_refused() {
    let config = format!("{SMALL_PAGES}ring = 64\ncores = 16\n{WIRE}{}", rules::wide(100));
    assert_holds(&sweep_box("many cores", &config), "cores");
}

#[test]
fn a_generator_runs_or_is_refused() {
    let config =
        format!("{SMALL_PAGES}generator = {{ ports = ['01:00.1', '01:00.0'], frames = 9 }}");
    let has_sent = |rig: &mut Rig| rig.status().generator.is_some_and(|it| it.sent == 9);
    let refusals = sweep_box_with("a generator", &config, |rig| rig.wait_for("frames", has_sent));
    assert_holds(&refusals, "lower ring");
}

/// A box that has room to forward and none to record says so, and forwards.
#[test]
fn a_recorder_is_made_or_refused() {
    let config = format!("{SMALL_PAGES}[record]\ndisk = '02:00.0'");
    let (mut free, mut states) = (LEAST, BTreeSet::new());
    while !states.contains("recording") {
        let (cards, mut drive) =
            ([Card::new(CardConfig::default())], Drive::new(Default::default()));
        drive.load(1, 0, &Label::new(1, 1 << 30).unwrap().front());
        let mut rig = Rig::with_drive_and(Some(IommuKind::Vtd), cards, drive, &config, |host| {
            limit::set(Some(free));
            host
        });
        let problem = rig.status().problem.or_else(|| {
            rig.wait_until_forwarding();
            let sent = [frames::numbered(1, 60)];
            assert_eq!(rig.carry(0, 1, &sent), sent);
            let status = rig.appliance().recorder().unwrap();
            states.insert(status.state);
            status.problem
        });
        limit::set(None);
        assert!(problem.as_ref().is_none_or(|it| it.contains("add memory")), "{problem:?}");
        free += if states.is_empty() { STEP } else { 4 * STEP };
        assert!(free < MOST);
    }
    assert!(states.contains("refused"));
}
