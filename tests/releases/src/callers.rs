//! A scratch workspace of code that was written against a release, built on today's crates.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Package, Workspace};
use crate::listing::Listings;
use crate::program::{self, Names};
use crate::release::Release;

/// These packages are tests through and through. Of the others, only `tests/` is taken.
const TEST_PACKAGES: [&str; 3] = ["ringfence-tests", "ringfence-bench", "ringfence-bench-loops"];

/// Compiles the release's tests, and a use of each of its public items, against today's crates.
pub fn check_callers(release: &Release) -> Result<()> {
    let scratch = Scratch {
        root: release.folder()?.join("callers"),
        released: Workspace::at(&release.source()?)?,
        today: Workspace::today()?,
    };
    let broken = || format!("code that was written against {} no longer compiles", release.version);
    scratch.compare_features().with_context(broken)?;

    let listings = Listings::of(release)?;
    let names = Names::new(listings.default.iter().chain(&listings.all_features));
    let mut members = scratch.add_tests()?;
    let mut uses = BTreeSet::new();
    for listing in &listings.default {
        let lines = program::uses(listing, &names)?;
        members.push(scratch.add_uses("uses", program::crate_name(listing), &lines, false)?);
        uses.extend(lines);
    }
    let mut with_features = Vec::new();
    for listing in &listings.all_features {
        let mut lines = program::uses(listing, &names)?;
        lines.retain(|line| uses.insert(line.clone()));
        if !lines.is_empty() {
            let name = program::crate_name(listing);
            with_features.push(scratch.add_uses("features", name, &lines, true)?);
        }
    }
    scratch.add_root(&[&members[..], &with_features].concat())?;

    // Cargo merges the features of all that it builds at once, so the defaults get their own run.
    for group in [members, with_features].iter().filter(|group| !group.is_empty()) {
        let mut check = cargo::command(&scratch.root, "check", &scratch.today.target_directory);
        check.args(["--lib", "--bins", "--tests", "--keep-going"]);
        check.args(group.iter().map(|name| format!("--package={name}@0.0.0")));
        ensure!(check.status()?.success(), broken());
    }
    println!("The tests of {} and {} uses of its items compile.", release.version, uses.len());
    Ok(())
}

struct Scratch {
    root: PathBuf,
    released: Workspace,
    today: Workspace,
}

impl Scratch {
    fn compare_features(&self) -> Result<()> {
        for released in self.released.libraries() {
            let today = self.todays(&released.name)?;
            for feature in released.features.keys() {
                let name = &released.name;
                ensure!(today.features.contains_key(feature), "{name} lost its feature {feature}");
            }
        }
        Ok(())
    }

    /// Adds a package for each one of the release that has tests, and returns their names.
    fn add_tests(&self) -> Result<Vec<String>> {
        let mut members = Vec::new();
        for package in &self.released.packages {
            let whole = TEST_PACKAGES.contains(&package.name.as_str());
            let kinds: &[&str] = if whole { &["lib", "bin", "test"] } else { &["test"] };
            let mut targets = String::new();
            for &kind in kinds {
                let header = if kind == "lib" { "[lib]".into() } else { format!("[[{kind}]]") };
                for target in package.targets_of(kind) {
                    let (name, path) = (&target.name, &target.src_path);
                    writeln!(targets, "{header}\nname = {name:?}\npath = {path:?}")?;
                }
            }
            if targets.is_empty() {
                continue;
            }
            let mut dependencies = self.dependencies_of(package)?;
            let mut name = package.name.clone();
            if !whole {
                dependencies.insert(name.clone(), path_to(self.todays(&name)?.folder()));
                name = format!("tests-of-{name}");
            }
            self.add_package(&name, &package.edition, &targets, &dependencies)?;
            members.push(name);
        }
        Ok(members)
    }

    /// Adds a package that holds `lines`, which use the items of one crate, and returns its name.
    fn add_uses(&self, prefix: &str, of: &str, lines: &[String], features: bool) -> Result<String> {
        let package = self.released.libraries().find(|package| package.crate_name() == of);
        let package = package.context("the listing is of a released crate")?;
        let mut dependencies = self.dependencies_of(package)?;
        for (name, source) in &mut dependencies {
            if TEST_PACKAGES.contains(&name.as_str()) {
                *source = path_to(self.todays(name)?.folder());
            }
        }
        // A signature can show a type of any crate further down.
        for other in self.released.libraries() {
            if lines.iter().any(|line| line.contains(&format!("{}::", other.crate_name()))) {
                dependencies
                    .insert(other.name.clone(), path_to(self.todays(&other.name)?.folder()));
            }
        }
        let features: Vec<_> = package.features.keys().filter(|_| features).collect();
        let itself = path_to(self.todays(&package.name)?.folder());
        dependencies.insert(package.name.clone(), format!("{itself}, features = {features:?}"));

        let name = format!("{prefix}-of-{}", package.name);
        self.add_package(&name, "2024", "[lib]\npath = \"lib.rs\"\ntest = false\n", &dependencies)?;
        write_if_changed(&self.root.join(&name).join("lib.rs"), &program::source(lines))?;
        Ok(name)
    }

    /// What `package` depended on, with today's crates in place of the released ones.
    fn dependencies_of(&self, package: &Package) -> Result<BTreeMap<String, String>> {
        let mut dependencies = BTreeMap::new();
        for dependency in package.dependencies.iter().filter(|it| !it.optional) {
            let name = &dependency.name;
            let source = match dependency.path {
                None => format!("version = {:?}", dependency.req),
                Some(_) if TEST_PACKAGES.contains(&name.as_str()) => path_to(&self.root.join(name)),
                Some(_) => path_to(self.todays(name)?.folder()),
            };
            let (default, features) = (dependency.uses_default_features, &dependency.features);
            let whole = format!("{source}, default-features = {default}, features = {features:?}");
            dependencies.insert(name.clone(), whole);
        }
        Ok(dependencies)
    }

    fn add_package(
        &self,
        name: &str,
        edition: &str,
        targets: &str,
        dependencies: &BTreeMap<String, String>,
    ) -> Result<()> {
        let mut manifest = format!("[package]\nname = {name:?}\nedition = {edition:?}\n");
        // What has fallen out of use since the release is no break.
        writeln!(manifest, "{targets}[lints.rust]\nwarnings = \"allow\"\n[dependencies]")?;
        for (name, source) in dependencies {
            writeln!(manifest, "{name} = {{ {source} }}")?;
        }
        write_if_changed(&self.root.join(name).join("Cargo.toml"), &manifest)
    }

    /// Today's lock file and profile let cargo reuse the dependencies that it has built already.
    fn add_root(&self, members: &[String]) -> Result<()> {
        let todays = fs::read_to_string(cargo::project().join("Cargo.toml"))?;
        let profile = todays.split("\n[").find(|table| table.starts_with("profile.dev]"));
        let profile = profile.map(|table| format!("[{table}\n")).unwrap_or_default();
        let manifest = format!("[workspace]\nresolver = \"3\"\nmembers = {members:?}\n{profile}");
        write_if_changed(&self.root.join("Cargo.toml"), &manifest)?;
        fs::copy(cargo::project().join("Cargo.lock"), self.root.join("Cargo.lock"))?;
        Ok(())
    }

    fn todays(&self, name: &str) -> Result<&Package> {
        self.today.package(name).with_context(|| format!("the released crate {name} is gone"))
    }
}

fn path_to(folder: &Path) -> String {
    format!("path = {folder:?}")
}

/// Cargo rebuilds whatever has been written, changed or not.
fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if !fs::read_to_string(path).is_ok_and(|old| old == text) {
        fs::create_dir_all(path.parent().expect("a file lies in a folder"))?;
        fs::write(path, text)?;
    }
    Ok(())
}
