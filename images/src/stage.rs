//! `--stage`: builds an image with a forwarding stage from the user's own crate.
//!
//! The kernel's binary is compiled in a package that is written for the purpose. It has the
//! kernel's own dependencies, and the user's crate as one more.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::efi::LIMIT_MIB;
use crate::efi::compile::{self, BINARY, PROFILE};
use crate::stdio;

const INTERFACE: &str = "ringfence-stage";
const KERNEL: &str = "ringfence-kernel";

/// A package as `cargo metadata` describes it, and the target folder of its workspace.
struct Package {
    fields: Value,
    folder: PathBuf,
    target_dir: PathBuf,
}

impl Package {
    fn read(folder: &Path) -> Result<Self> {
        let manifest = folder.join("Cargo.toml");
        let manifest = manifest.canonicalize().with_context(|| {
            format!(
                "cannot open {}; give --stage the folder of a stage's crate",
                manifest.display()
            )
        })?;
        let mut cargo = compile::cargo();
        cargo
            .args(["metadata", "--no-deps", "--format-version=1", "--manifest-path"])
            .arg(&manifest);
        let output = cargo.stderr(Stdio::inherit()).output();
        let output = output.context("cannot run cargo, which --stage needs; install Rust")?;
        ensure!(output.status.success(), "cargo cannot read {}", manifest.display());
        let workspace: Value = serde_json::from_slice(&output.stdout)?;
        let mut packages = workspace["packages"].as_array().into_iter().flatten();
        let fields = packages.find(|it| it["manifest_path"].as_str() == manifest.to_str());
        let fields = fields.with_context(|| {
            format!("{} is a workspace; give --stage the folder of one crate", folder.display())
        })?;
        Ok(Self {
            fields: fields.clone(),
            folder: manifest.with_file_name(""),
            target_dir: workspace["target_directory"].as_str().unwrap_or_default().into(),
        })
    }

    fn name(&self) -> &str {
        self.fields["name"].as_str().unwrap_or_default()
    }

    /// Those that are linked in, as opposed to those of tests and build scripts.
    fn dependencies(&self) -> impl Iterator<Item = &Value> {
        self.fields["dependencies"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["kind"].is_null())
    }
}

/// Builds the image, with cargo's progress on standard error.
pub fn build(folder: &Path) -> Result<Vec<u8>> {
    let stage = Package::read(folder)?;
    let name = stage.name();
    let interface = stage.dependencies().find(|it| it["name"] == INTERFACE);
    let interface = interface.and_then(|it| it["path"].as_str()).with_context(|| {
        format!("{name} does not depend on {INTERFACE} by a path; see docs/extending.md")
    })?;
    // The interface lies in kernel/forward/stage.
    let kernel = Package::read(&Path::new(interface).join("../.."));
    let kernel = kernel.ok().filter(|kernel| kernel.name() == KERNEL).with_context(|| {
        format!("{interface} is not within a checkout of Ringfence; correct the path in {name}'s Cargo.toml")
    })?;

    let package = stage.target_dir.join("ringfence").join(name);
    write_package(&package, &kernel, &stage)
        .with_context(|| format!("cannot write to {}", package.display()))?;
    stdio::note(format_args!("building an image with the stage {name}, in {}", package.display()));
    let target_dir = package.join("target");
    let cargo = |verb| {
        let mut cargo = compile::for_image(verb, &package, &target_dir);
        cargo.env("RINGFENCE_KERNEL", &kernel.folder).env("RINGFENCE_STAGE", name);
        cargo
    };
    let succeeds = |cargo: &mut Command| cargo.status().is_ok_and(|status| status.success());
    ensure!(
        succeeds(cargo("rustc").args([
            "--lib",
            "--package",
            name,
            "--",
            "--forbid",
            "unsafe_code"
        ])),
        "{name} does not compile as a stage, which is a library in safe Rust; see the errors above"
    );
    ensure!(
        succeeds(&mut cargo("build")),
        "the image does not build with {name}; see the errors above. A stage exports \
         `pub fn stage() -> impl Stage`, and it and all its dependencies are `no_std`"
    );
    let elf = fs::read(compile::elf_in(&target_dir)).context("cargo has left no image")?;
    // The name shows wherever the command says which image it wrote or replaced.
    let version = format!("{}+{name}", kernel.fields["version"].as_str().unwrap_or_default());
    let image = compile::finish(&elf, &version);
    ensure!(
        image.len() as u64 <= LIMIT_MIB << 20,
        "the image with {name} has {} KiB, and the limit is {LIMIT_MIB} MiB; build large tables at \
         run time",
        image.len() >> 10
    );
    Ok(image)
}

/// Values are written as JSON, whose strings and arrays are TOML's too.
fn write_package(folder: &Path, kernel: &Package, stage: &Package) -> Result<()> {
    let Package { fields, folder: sources, .. } = kernel;
    let features = fields["features"]["image"].as_array().into_iter().flatten();
    let features: Vec<_> = features.filter_map(Value::as_str).chain(["stage"]).collect();
    let mut manifest = format!(
        "[package]\nname = \"{BINARY}\"\nversion = {}\nedition = {}\nbuild = {}\n\n\
         [[bin]]\nname = \"{BINARY}\"\npath = {}\n\n\
         [features]\ndefault = {}\nstage = []\n\n\
         [profile.{PROFILE}]\ninherits = \"release\"\npanic = \"abort\"\ncodegen-units = 1\n\n\
         [workspace]\n\n\
         [dependencies]\n{KERNEL} = {{ path = {} }}\ncustom_stage = {{ package = {}, path = {} }}\n",
        fields["version"],
        fields["edition"],
        json!(sources.join("build.rs")),
        json!(sources.join("src/image/main.rs")),
        json!(features),
        json!(sources),
        json!(stage.name()),
        json!(stage.folder),
    );
    for it in kernel.dependencies() {
        let (key, source) =
            if it["path"].is_null() { ("version", &it["req"]) } else { ("path", &it["path"]) };
        writeln!(
            manifest,
            "{} = {{ {key} = {source}, optional = {}, default-features = {}, features = {} }}",
            it["name"], it["optional"], it["uses_default_features"], it["features"]
        )?;
    }
    fs::create_dir_all(folder)?;
    if fs::read_to_string(folder.join("Cargo.toml")).ok().as_ref() != Some(&manifest) {
        fs::write(folder.join("Cargo.toml"), manifest)?;
    }
    // The kernel's crates keep the versions that it was tested with, and cargo adds the stage's.
    fs::write(folder.join("Cargo.lock"), fs::read(sources.join("../Cargo.lock"))?)?;
    Ok(())
}
