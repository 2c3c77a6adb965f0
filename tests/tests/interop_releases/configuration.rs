//! Whatever a release's `ringfence check` accepts means the same today.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::process::Command;

use ringfence_tests::ringfence;

use crate::{Built, Facts, releases};

/// What `check` prints. An error if refused.
fn spell_out(mut program: Command, file: &[u8], command_line: &str) -> Result<String, String> {
    let path = tempfile::NamedTempFile::new().unwrap();
    fs::write(&path, file).unwrap();
    program.arg("check").arg(path.path());
    program.args((!command_line.is_empty()).then(|| format!("--set={command_line}")));
    let output = program.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout).unwrap())
}

/// Each setting in force, defaults included, with the table that it is in.
fn settings(printed: &str) -> Facts {
    let (mut facts, mut table, mut counts) = (Facts::new(), String::new(), HashMap::new());
    for line in printed.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with('[') {
            let number = counts.entry(line).and_modify(|count| *count += 1).or_insert(1);
            table = format!("{line} {number}: ");
        } else {
            facts.insert(format!("{table}{line}"));
        }
    }
    facts
}

/// Compares the meanings, if the release accepted this. Tells whether it did.
#[track_caller]
fn compare(built: &Built, file: impl AsRef<[u8]>, command_line: &str) -> bool {
    let file = file.as_ref();
    let Ok(printed) = spell_out(built.ringfence(), file, command_line) else { return false };
    let today = |file: &[u8], command_line| {
        settings(&spell_out(ringfence(), file, command_line).unwrap_or_else(|error| {
            panic!("{error}in: {}\nwith: {command_line}", String::from_utf8_lossy(file))
        }))
    };
    // Release 0.1 prints these as numbers, and later ones by name where they have one.
    let is_named =
        |fact: &String| fact.contains(": protocol = ") || fact.contains(": ethertype = ");
    let (numbers, mut released): (Facts, Facts) =
        settings(&printed).into_iter().partition(is_named);
    if !numbers.is_empty() {
        let names: Facts = today(printed.as_bytes(), "").into_iter().filter(is_named).collect();
        assert_eq!(names.len(), numbers.len());
        released.extend(names);
    }
    built.assert_kept(&released, &today(file, command_line));
    true
}

/// The release's file with every key.
fn sample(built: &Built) -> String {
    built.read(&format!("kernel/config/tests/parsing/format-{}.toml", built.release.version))
}

fn code_blocks<'a>(page: &'a str, language: &str) -> impl Iterator<Item = &'a str> {
    let blocks = page.split("```").filter_map(|block| block.strip_prefix(language));
    blocks.map(str::trim).collect::<Vec<_>>().into_iter()
}

#[test]
#[ignore = "run by make interop"]
fn the_releases_own_files_and_examples_mean_the_same() {
    for built in releases() {
        let (sample, manual) = (sample(built), built.read("docs/configuration.md"));
        let windows = format!("\u{feff}{}", sample.replace('\n', "\r\n"));
        let files = [
            Vec::new(),
            built.read("images/src/starter.toml").into(),
            sample.chars().map(|latin1| u8::try_from(latin1).unwrap()).collect(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            windows.chars().flat_map(|it| u32::from(it).to_le_bytes()).collect(),
            windows.into(),
            sample.into(),
        ];
        for file in files.into_iter().chain(code_blocks(&manual, "toml").map(Vec::from)) {
            assert!(compare(built, &file, ""), "the release refuses {}", file.escape_ascii());
        }
        for line in code_blocks(&manual, "cmdline").flat_map(str::lines) {
            assert!(compare(built, "", line), "the release refuses {line}");
        }
    }
}

/// Every word and number that the manual's tables have beside `key`.
fn values_in_manual<'a>(manual: &'a str, key: &str) -> BTreeSet<&'a str> {
    let rows = manual.lines().filter_map(|line| line.strip_prefix("| ")?.split_once('|'));
    let rows = rows.filter(|(head, _)| {
        head.contains(&format!("`{key}`")) || (key == "address" && head.ends_with(" address "))
    });
    let words = rows.flat_map(|(_, rest)| rest.split([' ', '`', '"', '|', ';']));
    words.map(|word| word.trim_end_matches([',', '.'])).filter(|word| !word.is_empty()).collect()
}

/// A value that contradicts the rest of the sample is tried alone in its table too.
#[test]
#[ignore = "run by make interop"]
fn every_value_in_the_releases_manual_means_the_same() {
    for built in releases() {
        let (sample, manual) = (sample(built), built.read("docs/configuration.md"));
        let lines: Vec<_> = sample.lines().collect();
        let mut compared = BTreeSet::new();
        for (number, line) in lines.iter().enumerate() {
            let Some((key, _)) = line.split_once(" = ") else { continue };
            // A table's first key is the one that it cannot do without.
            let header = lines[..number].iter().rposition(|line| line.starts_with('['));
            let table = header.map_or(&[][..], |at| &lines[at..number.min(at + 2)]).join("\n");
            for value in values_in_manual(&manual, key) {
                let setting = format!("{key} = '{value}'");
                let whole = [&lines[..number], &[&setting], &lines[number + 1..]].concat();
                if compare(built, whole.join("\n"), "")
                    || compare(built, format!("{table}\n{setting}"), "")
                {
                    compared.insert(setting);
                }
            }
        }
        let expected =
            ["protection = 'strict'", "ethertype = 'lldp'", "address = '001b.213c.4d5e'"];
        for setting in expected {
            assert!(compared.contains(setting), "the release's manual was misread: {compared:#?}");
        }
    }
}
