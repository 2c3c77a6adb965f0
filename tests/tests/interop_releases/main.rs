//! Each release is built from git's history, and today's command and image are held to what it does.

mod command;
mod configuration;
mod media;
mod views;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ringfence_releases::{RELEASES, Release};
use ringfence_tests::{Outcome, skip};

/// A release, with its own `ringfence`.
struct Built {
    release: &'static Release,
    program: PathBuf,
}

/// Every release, or none and a reported skip where the history is absent.
fn releases() -> &'static [Built] {
    static BUILT: LazyLock<Vec<Built>> = LazyLock::new(|| {
        let build = |release: &'static Release| Built {
            release,
            program: release.build_command().expect("the release builds"),
        };
        RELEASES.iter().map(build).collect()
    });
    if let Err(error) = RELEASES.iter().try_for_each(Release::find_in_history) {
        skip(&error.to_string());
        return &[];
    }
    &BUILT
}

impl Built {
    fn ringfence(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.stdin(Stdio::null());
        command
    }

    /// A file of the release's source.
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.release.source().unwrap().join(path)).unwrap()
    }

    /// Writes the release's `ringfence.efi` into `folder`.
    fn image(&self, folder: &Path) -> PathBuf {
        let path = folder.join("released.efi");
        self.ringfence().args(["image", "--bare", "-o"]).arg(&path).succeeds();
        path
    }

    /// Asserts that all that was true of the release is true today. More may be.
    #[track_caller]
    fn assert_kept(&self, released: &Facts, today: &Facts) {
        assert!(!released.is_empty(), "nothing was compared");
        let lost: Vec<_> = released.difference(today).collect();
        assert!(lost.is_empty(), "gone or changed since {}: {lost:#?}", self.release.version);
    }
}

/// Statements about a command or a box, a line each.
type Facts = BTreeSet<String>;

/// Adds the place and type of each value that is not null, and the value itself where `is_fixed`
/// says that of its place.
fn add_json(facts: &mut Facts, place: &str, value: &serde_json::Value, is_fixed: fn(&str) -> bool) {
    use serde_json::Value;
    facts.insert(format!("{place} exists"));
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "a boolean",
        Value::Number(number) if number.is_u64() => "a whole number",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                // The lines of a report may be more or fewer.
                let is_line = item.is_string() && !is_fixed(place);
                let index = if is_line { String::new() } else { index.to_string() };
                add_json(facts, &format!("{place}[{index}]"), item, is_fixed);
            }
            "an array"
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                add_json(facts, &format!("{place}.{key}"), field, is_fixed);
            }
            "an object"
        }
    };
    facts.insert(format!("{place} is {kind}"));
    if is_fixed(place) && !value.is_array() && !value.is_object() {
        facts.insert(format!("{place} = {value}"));
    }
}
