//! Rustdoc's listing of a release's public items.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustdoc_types::Crate;

use crate::cargo::{self, Workspace, run};
use crate::release::Release;

/// The listings of one release.
pub struct Listings {
    /// Every library, with its default features.
    pub default: Vec<Crate>,
    /// The libraries that have features, with all of them on.
    pub all_features: Vec<Crate>,
}

impl Listings {
    /// A release never changes, so rustdoc runs only the first time.
    pub fn of(release: &Release) -> Result<Self> {
        let folder = release.folder()?.join(format!("listings-{}", rustdoc_types::FORMAT_VERSION));
        if folder.exists() {
            return Self::read(&folder);
        }
        let partial = tempfile::tempdir_in(release.folder()?)?;
        document(release, partial.path())?;
        let listings = Self::read(partial.path())?;
        fs::rename(partial.path(), &folder)?;
        Ok(listings)
    }

    fn read(folder: &Path) -> Result<Self> {
        Ok(Self {
            default: read_all(&folder.join("default"))?,
            all_features: read_all(&folder.join("all-features"))?,
        })
    }
}

fn document(release: &Release, output: &Path) -> Result<()> {
    let root = release.folder()?.join("documented");
    prepare(release, &root)?;
    let workspace = Workspace::at(&root)?;
    let target = Workspace::today()?.target_directory;
    for (name, all_features) in [("default", false), ("all-features", true)] {
        let libraries: Vec<_> =
            workspace.libraries().filter(|it| !all_features || !it.features.is_empty()).collect();
        let mut doc = cargo::command(&root, "doc", &target);
        doc.args(["--lib", "--no-deps"]).args(all_features.then_some("--all-features"));
        doc.args(libraries.iter().map(|library| format!("--package={}", library.name)));
        // The JSON output is unstable. Naming the crates leaves their dependencies built as ever.
        let crates: Vec<_> = libraries.iter().map(|library| library.crate_name()).collect();
        doc.env("RUSTC_BOOTSTRAP", crates.join(","));
        run(doc.env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json --cap-lints=allow"))?;
        fs::create_dir(output.join(name))?;
        for file in crates.iter().map(|name| format!("{name}.json")) {
            fs::rename(target.join("doc").join(&file), output.join(name).join(&file))?;
        }
    }
    Ok(fs::remove_dir_all(root)?)
}

/// Exports the release in a form that is quick to document.
fn prepare(release: &Release, root: &Path) -> Result<()> {
    release.export(root)?;
    // With another version, its crates can share today's target folder and all that is built there.
    let manifest = fs::read_to_string(root.join("Cargo.toml"))?;
    let (head, rest) =
        manifest.split_once("\nversion = ").context("the workspace has a version")?;
    let renamed = format!("{head}\nversion = \"0.0.0-{}\" # {rest}", &release.commit[..7]);
    fs::write(root.join("Cargo.toml"), renamed)?;
    // The image takes a minute to build, and a listing does not show its bytes.
    let empty_image = r#"fn main() {
        std::fs::write(std::env::var("OUT_DIR").unwrap() + "/ringfence.efi", "").unwrap();
    }"#;
    Ok(fs::write(root.join("images/build.rs"), format!("#![allow(missing_docs)] {empty_image}"))?)
}

fn read_all(folder: &Path) -> Result<Vec<Crate>> {
    let mut files: Vec<PathBuf> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.sort();
    let read = |file: &PathBuf| {
        serde_json::from_slice(&fs::read(file)?).context(
            "this toolchain's rustdoc writes another format of JSON: use the toolchain that \
             `rust-version` names, or move the `rustdoc-types` dependency to that format",
        )
    };
    files.iter().map(read).collect()
}
