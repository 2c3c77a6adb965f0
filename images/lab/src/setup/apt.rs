//! Downloads packages with the host's apt, on package lists and state of our own.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{Source, Tree, find_program};
use crate::run_to_end;

const SUITES: [&str; 2] = ["trixie", "trixie-backports"];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// A source with one of these suites is a mirror of Debian's main archive.
const DEBIAN_SUITES: [&str; 7] =
    ["bookworm", "trixie", "forky", "sid", "oldstable", "stable", "testing"];
const MIRROR_VARIABLE: &str = "RINGFENCE_DEBIAN_MIRROR";

/// Unpacks `tree` into a new folder under `staging`, and returns that folder.
pub(super) fn unpack(
    tree: &Tree,
    source: Option<Source>,
    state: &Path,
    staging: &Path,
) -> Result<PathBuf> {
    for program in ["apt-get", "dpkg-deb"] {
        ensure!(
            find_program(program).is_some(),
            "{program} is not installed; install those packages with this system's package manager"
        );
    }
    ensure!(Path::new(KEYRING).is_file(), "{KEYRING} is missing; install debian-archive-keyring");

    let archives = staging.join("archives");
    fs::create_dir_all(archives.join("partial"))?;
    let settings = write_settings(tree, source, state, &archives)?;
    let apt_get = |arguments: &[&str], packages: &[&str]| {
        let mut command = Command::new("apt-get");
        command.current_dir(&archives).arg("-qq").arg("-c").arg(&settings);
        run_to_end(command.args(arguments).args(packages))
    };
    apt_get(&["update", "--error-on=any"], &[])?;
    let download: &[&str] =
        if tree.dependencies { &["install", "--download-only"] } else { &["download"] };
    apt_get(download, tree.packages)?;
    if let Some(source) = source {
        apt_get(&["source", "--download-only"], &[source.package])?;
    }

    let root = staging.join("root");
    for entry in fs::read_dir(&archives)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            run_to_end(Command::new("dpkg-deb").arg("--extract").arg(&path).arg(&root))?;
        } else if path
            .file_stem()
            .is_some_and(|stem| stem.as_encoded_bytes().ends_with(b".orig.tar"))
        {
            let folder = root.join("src");
            fs::create_dir_all(&folder)?;
            let mut tar = Command::new("tar");
            run_to_end(tar.current_dir(folder).args(["--strip-components=1", "-xf"]).arg(&path))?;
        }
    }
    Ok(root)
}

/// The release that `tree` is taken from, if its packages name one other than the usual.
pub(super) fn older_suite(tree: &Tree) -> Option<&'static str> {
    let mut named = tree.packages.iter().filter_map(|package| Some(package.split_once('/')?.1));
    named.find(|suite| !SUITES.contains(suite))
}

/// The host's proxy settings still apply; its sources, pins, installed packages and hooks do not.
fn write_settings(
    tree: &Tree,
    source: Option<Source>,
    state: &Path,
    archives: &Path,
) -> Result<PathBuf> {
    fs::create_dir_all(state.join("lists/partial"))?;
    fs::create_dir_all(state.join("empty"))?;
    fs::write(state.join("status"), "")?;
    let mirror = mirror()?;
    let entries = match (source, older_suite(tree)) {
        (Some(source), _) => vec![("deb", source.suite), ("deb-src", source.suite)],
        (None, Some(suite)) => vec![("deb", suite)],
        (None, None) => SUITES.map(|suite| ("deb", suite)).into(),
    };
    let lines = |mirror: &str, suffix: &str| -> String {
        let line = |(kind, suite): &(&str, &str)| {
            format!("{kind} [signed-by={KEYRING}] {mirror} {suite}{suffix} main\n")
        };
        entries.iter().map(line).collect()
    };
    // A security update is published there first, and some caches hold its source nowhere else.
    let security = match source {
        Some(_) if env::var_os(MIRROR_VARIABLE).is_none() => system_mirror("-security")?,
        _ => None,
    };
    let updates = security.map(|mirror| lines(&mirror, "-security")).unwrap_or_default();
    fs::write(state.join("sources.list"), updates + &lines(&mirror, ""))?;

    let path = state.join("apt.conf");
    let (state, archives) = (state.display(), archives.display());
    let settings = format!(
        r#"#clear APT::Update;
#clear APT::Default-Release;
#clear APT::Architectures;
#clear Acquire::IndexTargets::deb::DEP-11;
Dir::State "{state}";
Dir::State::status "{state}/status";
Dir::Cache "{state}";
Dir::Cache::archives "{archives}";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::SourceList "{state}/sources.list";
Dir::Etc::SourceParts "{state}/empty";
Dir::Etc::Preferences "{state}/status";
Dir::Etc::PreferencesParts "{state}/empty";
APT::Architecture "amd64";
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
Debug::NoLocking "true";
"#
    );
    fs::write(&path, settings)?;
    Ok(path)
}

/// The Debian mirror that the user named, or else the one that this system uses.
fn mirror() -> Result<String> {
    if let Ok(mirror) = env::var(MIRROR_VARIABLE) {
        return Ok(mirror);
    }
    system_mirror("")?.with_context(|| {
        format!("apt knows no Debian mirror; set {MIRROR_VARIABLE} to the address of one")
    })
}

/// Where this system gets a Debian suite whose name ends with `suffix`.
fn system_mirror(suffix: &str) -> Result<Option<String>> {
    let format = "$(RELEASE) $(COMPONENT) $(REPO_URI)";
    let sources = run_to_end(Command::new("apt-get").args([
        "indextargets",
        "--no-release-info",
        "--format",
        format,
    ]))?;
    Ok(sources.lines().find_map(|source| {
        let (suite, address) = source.split_once(" main ")?;
        DEBIAN_SUITES.contains(&suite.strip_suffix(suffix)?).then(|| address.to_owned())
    }))
}
