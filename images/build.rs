//! Builds the kernel with a second cargo, and flattens and seals it as `ringfence.efi`.

#[path = "src/efi/seal.rs"]
#[allow(dead_code, reason = "only the command checks seals")]
mod seal;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "x86_64-unknown-linux-gnu";
const PROFILE: &str = "kernel";
const BINARY: &str = "ringfence-image";
/// Settings of the outer build that must not shape the image.
const FOREIGN_SETTINGS: [&str; 6] =
    ["CARGO_PROFILE_", "CARGO_BUILD_", "CARGO_FEATURE_", "CARGO_CFG_", "CLIPPY_", "RUSTFLAGS"];

fn main() {
    let out = path_from("OUT_DIR");
    let workspace = path_from("CARGO_MANIFEST_DIR").parent().expect("it is a member").to_owned();
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. Every profile, and clippy, shares one kernel.
    let target_dir = out.ancestors().nth(4).expect("OUT_DIR lies in a target folder").join("image");
    build(&workspace, &target_dir);

    let elf = target_dir.join(TARGET).join(PROFILE).join(BINARY);
    let linked = fs::read(&elf).expect("cargo has built the kernel");
    let mut image = flatten(&linked).to_vec();
    assert!(seal::has_room(&image), "the headers have grown into the place of the seal");
    seal::apply(&mut image, env!("CARGO_PKG_VERSION"));
    fs::write(out.join("ringfence.efi"), image).expect("OUT_DIR is writable");

    let sources = fs::read_to_string(elf.with_extension("d")).expect("cargo lists the sources");
    for source in sources.replace("\\ ", "\0").split_whitespace().skip(1) {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    for manifest in ["Cargo.toml", "Cargo.lock", "kernel/Cargo.toml"] {
        println!("cargo::rerun-if-changed={}", workspace.join(manifest).display());
    }
}

fn path_from(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("cargo sets {variable}")).into()
}

fn build(workspace: &Path, target_dir: &Path) {
    let mut cargo = Command::new(path_from("CARGO"));
    cargo.current_dir(workspace).args(["build", "--locked", "--package", "ringfence-kernel"]);
    cargo.args(["--features", "image", "--bin", BINARY, "--profile", PROFILE, "--target", TARGET]);
    cargo.arg("--target-dir").arg(target_dir);
    for (name, _) in env::vars_os() {
        if FOREIGN_SETTINGS.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    // Set, and not removed, so that they also override configuration files.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", path_remappings().join("\x1f"));
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "").env("CARGO_INCREMENTAL", "0");
    cargo.env("CARGO_BUILD_BUILD_DIR", target_dir);
    // Through rustup's proxy, a dependency's own rust-toolchain.toml could choose another compiler.
    cargo.envs(in_sysroot("bin/rustc").map(|rustc| ("RUSTC", rustc)));
    assert!(cargo.status().expect("cargo runs").success(), "the kernel does not build");
}

/// Keeps this machine's folders out of panic messages, so that any two builds are identical.
/// The workspace's own paths are relative already.
fn path_remappings() -> Vec<String> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cargo"))).unwrap_or_default();
    let registries = fs::read_dir(home.join("registry/src")).into_iter().flatten().flatten();
    let remap = |folder: PathBuf| format!("--remap-path-prefix={}=crates", folder.display());
    registries.map(|registry| remap(registry.path())).chain(standard_library_remapping()).collect()
}

/// Where the `rust-src` component is installed, rustc names its files by their local paths.
fn standard_library_remapping() -> Option<String> {
    let sources = in_sysroot("lib/rustlib/src/rust")?;
    let version = ask_rustc("-vV")?;
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: "))?;
    Some(format!("--remap-path-prefix={}=/rustc/{commit}", sources.display()))
}

fn ask_rustc(question: &str) -> Option<String> {
    String::from_utf8(Command::new(path_from("RUSTC")).arg(question).output().ok()?.stdout).ok()
}

/// A part of the toolchain, if it is installed.
fn in_sysroot(part: &str) -> Option<PathBuf> {
    Some(Path::new(ask_rustc("--print=sysroot")?.trim()).join(part)).filter(|path| path.exists())
}

/// The one loaded segment of `elf`, which boot/image.ld lays out as the whole file.
fn flatten(elf: &[u8]) -> &[u8] {
    const FIRST_SEGMENT: usize = 0x20;
    const SEGMENT_OFFSET: usize = 0x08;
    const SEGMENT_FILE_SIZE: usize = 0x20;
    let word =
        |at: usize| u64::from_le_bytes(*elf[at..].first_chunk().expect("it is ELF")) as usize;
    let segment = word(FIRST_SEGMENT);
    let image = &elf[word(segment + SEGMENT_OFFSET)..][..word(segment + SEGMENT_FILE_SIZE)];
    assert!(image.starts_with(b"MZ"), "the linker did not put the header first");
    image
}
