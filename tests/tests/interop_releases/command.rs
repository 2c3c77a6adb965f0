//! Subcommands, flags and `dmar --json`.

use std::fs;
use std::process::Command;

use ringfence_tests::{Outcome, ringfence};

use crate::{Facts, add_json, releases};

#[allow(dead_code, reason = "only one of its tables is needed here")]
#[path = "../host_dmar/tables.rs"]
mod tables;

/// The lines of a help page that begin an entry under a heading such as `Options:`.
fn entries<'a>(help: &'a str, heading: &str) -> impl Iterator<Item = &'a str> {
    let section = help.lines().skip_while(move |line| *line != heading).skip(1);
    section.take_while(|line| !line.is_empty()).map(str::trim).collect::<Vec<_>>().into_iter()
}

/// What stands in an entry's `[label: ...]`.
fn bracketed<'a>(entry: &'a str, label: &str) -> Option<&'a str> {
    Some(entry.split_once(&format!("[{label}: "))?.1.split_once(']')?.0)
}

fn choices(entry: &str) -> impl Iterator<Item = &str> {
    bracketed(entry, "possible values").into_iter().flat_map(|list| list.split(", "))
}

/// The spellings of an entry's flag, such as `-o` and `--output`.
fn flags(entry: &str) -> impl Iterator<Item = &str> {
    entry.split([' ', ',']).filter(|it| !it.is_empty()).take_while(|word| word.starts_with('-'))
}

/// The words that use each flag and each choice of a help page.
fn uses(help: &str) -> Vec<Vec<&str>> {
    let mut uses = Vec::new();
    for entry in entries(help, "Options:") {
        for flag in flags(entry) {
            uses.push(vec![flag]);
            uses.extend(choices(entry).map(|choice| vec![flag, choice]));
        }
    }
    uses.extend(entries(help, "Arguments:").flat_map(choices).map(|choice| vec![choice]));
    uses
}

/// How `subcommand` takes each of `uses`. A closing `--help` keeps it from doing anything, and a
/// flag that has become a hidden alias is still found.
fn facts(program: impl Fn() -> Command, subcommand: &[&str], uses: &[Vec<&str>]) -> Facts {
    let mut facts = Facts::new();
    let name = subcommand.join(" ");
    for words in uses {
        let output = program().args(subcommand).args(words).arg("--help").output().unwrap();
        let outcome = match String::from_utf8_lossy(&output.stderr) {
            _ if output.status.success() => "is taken".into(),
            error if error.contains("a value is required") => "wants a value".into(),
            error => error,
        };
        facts.insert(format!("{name} {}: {outcome}", words.join(" ")));
    }

    let help = program().args(subcommand).arg("-h").succeeds();
    let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
    facts.insert(format!("{name} requires {} arguments", usage.matches('<').count()));
    for entry in help.lines().map(str::trim) {
        // A default of several words is a description, and may be reworded.
        if let Some(default) = bracketed(entry, "default").filter(|it| !it.contains(' ')) {
            facts.extend(flags(entry).map(|flag| format!("{name} {flag} defaults to {default}")));
        }
    }
    facts
}

#[test]
#[ignore = "run by make interop"]
fn every_subcommand_flag_choice_and_default_is_kept() {
    for built in releases() {
        let mut subcommands = vec![Vec::<String>::new()];
        let (mut released, mut today) = (Facts::new(), Facts::new());
        while let Some(path) = subcommands.pop() {
            let words: Vec<_> = path.iter().map(String::as_str).collect();
            let help = built.ringfence().args(&words).arg("-h").succeeds();
            let inner = entries(&help, "Commands:").filter_map(|entry| entry.split(' ').next());
            let inner = inner.filter(|&name| name != "help");
            subcommands.extend(inner.map(|name| [&path[..], &[name.into()]].concat()));
            released.extend(facts(|| built.ringfence(), &words, &uses(&help)));
            today.extend(facts(ringfence, &words, &uses(&help)));
        }
        for read in ["run --nic x540: is taken", "image -o: wants a value", "flash -y: is taken"] {
            assert!(released.contains(read), "the release's help was misread: {released:#?}");
        }
        built.assert_kept(&released, &today);
    }
}

#[test]
#[ignore = "run by make interop"]
fn a_table_with_every_kind_of_structure_gives_the_same_json() {
    let table = tempfile::NamedTempFile::new().unwrap();
    fs::write(&table, tables::server()).unwrap();
    let facts = |mut program: Command| {
        let json = program.arg("dmar").arg(table.path()).arg("--json").succeeds();
        let mut facts = Facts::new();
        add_json(&mut facts, "", &json.parse().unwrap(), |_| true);
        facts
    };
    for built in releases() {
        built.assert_kept(&facts(built.ringfence()), &facts(ringfence()));
    }
}
