//! Compiles the kernel with a cargo of its own, and turns what that links into `ringfence.efi`.
//!
//! The build script includes this file for the built-in image, and `--stage` uses it for others.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::seal;

const TARGET: &str = "x86_64-unknown-linux-gnu";
pub const PROFILE: &str = "kernel";
pub const BINARY: &str = "ringfence-image";
/// The vector code of `curve25519-dalek` serves signatures, and a handshake gains nothing from it.
const NO_VECTOR_CURVE: &str = r#"--cfg=curve25519_dalek_backend="serial""#;
/// The image is linked whole and protects its own constants. Told so, the compiler calls another
/// crate's functions directly, and not through a table of 30 KiB.
const DIRECT_CALLS: &str = "-Crelro-level=off";
/// No frame's path leads through these, so they are compiled for size: at level `z`, or at `s` if
/// whole sets and captures pass through them. The exception is `iommu` under `strict` and
/// `deferred`, which map each frame and are there for comparison.
const CONTROL_PLANE: [(&str, char); 12] = [
    ("ringfence-appliance", 'z'),
    ("ringfence-boot", 'z'),
    ("ringfence-drivers", 'z'),
    ("ringfence-kernel", 'z'),
    ("ringfence-manage", 'z'),
    ("ringfence-channel", 's'),
    ("ringfence-config", 's'),
    ("ringfence-iommu", 's'),
    ("ringfence-recorder", 's'),
    ("smoltcp", 's'),
    ("snow", 's'),
    ("toml_parser", 's'),
];
/// Settings of the outer build that must not shape the image.
const FOREIGN_SETTINGS: [&str; 6] =
    ["CARGO_PROFILE_", "CARGO_BUILD_", "CARGO_FEATURE_", "CARGO_CFG_", "CLIPPY_", "RUSTFLAGS"];

/// The program that `variable` names, as it does under cargo, or else the one on the path.
fn tool(variable: &str, name: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or(name.into()))
}

pub fn cargo() -> Command {
    tool("CARGO", "cargo")
}

/// `cargo VERB` in `folder`, with the settings that every image is built with.
pub fn for_image(verb: &str, folder: &Path, target_dir: &Path) -> Command {
    let mut cargo = cargo();
    cargo.current_dir(folder).args([verb, "--profile", PROFILE, "--target", TARGET]);
    cargo.arg("--target-dir").arg(target_dir);
    for (package, level) in CONTROL_PLANE {
        cargo.args([
            "--config",
            &format!("profile.{PROFILE}.package.{package}.opt-level='{level}'"),
        ]);
    }
    for (name, _) in env::vars_os() {
        if FOREIGN_SETTINGS.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    // Set, and not removed, so that they also override configuration files.
    let flags = path_remappings().into_iter().chain([NO_VECTOR_CURVE.into(), DIRECT_CALLS.into()]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.collect::<Vec<_>>().join("\x1f"));
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "").env("CARGO_INCREMENTAL", "0");
    cargo.env("CARGO_BUILD_BUILD_DIR", target_dir);
    // Through rustup's proxy, a dependency's own rust-toolchain.toml could choose another compiler.
    cargo.envs(in_sysroot("bin/rustc").map(|rustc| ("RUSTC", rustc)));
    cargo
}

/// Where such a build leaves the kernel.
pub fn elf_in(target_dir: &Path) -> PathBuf {
    target_dir.join(TARGET).join(PROFILE).join(BINARY)
}

/// The image that `elf` holds, sealed as `version`.
pub fn finish(elf: &[u8], version: &str) -> Vec<u8> {
    let mut image = flatten(elf).to_vec();
    assert!(seal::has_room(&image), "the headers have grown into the place of the seal");
    seal::apply(&mut image, version);
    image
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
    String::from_utf8(tool("RUSTC", "rustc").arg(question).output().ok()?.stdout).ok()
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
