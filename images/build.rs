//! Builds the kernel with a second cargo, and flattens and seals it as `ringfence.efi`.

#[path = "src/efi/compile.rs"]
mod compile;
#[path = "src/efi/seal.rs"]
#[allow(dead_code, reason = "only the command checks seals")]
mod seal;

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    let out = path_from("OUT_DIR");
    let workspace = path_from("CARGO_MANIFEST_DIR").parent().expect("it is a member").to_owned();
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. Every profile, and clippy, shares one kernel.
    let target_dir = out.ancestors().nth(4).expect("OUT_DIR lies in a target folder").join("image");
    let mut cargo = compile::for_image("build", &workspace, &target_dir);
    cargo.args(["--locked", "--package", "ringfence-kernel", "--features", "image"]);
    let status = cargo.args(["--bin", compile::BINARY]).status().expect("cargo runs");
    assert!(status.success(), "the kernel does not build");

    let elf = compile::elf_in(&target_dir);
    let linked = fs::read(&elf).expect("cargo has built the kernel");
    let image = compile::finish(&linked, env!("CARGO_PKG_VERSION"));
    fs::write(out.join("ringfence.efi"), image).expect("OUT_DIR is writable");

    let sources = fs::read_to_string(elf.with_extension("d")).expect("cargo lists the sources");
    let sources = sources.replace("\\ ", "\0");
    let sources = sources.split_whitespace().skip(1).map(|source| source.replace('\0', " "));
    let manifests = ["Cargo.toml", "Cargo.lock", "kernel/Cargo.toml"];
    for path in sources.map(PathBuf::from).chain(manifests.map(|name| workspace.join(name))) {
        // A target folder that is copied to another checkout must watch that checkout's files.
        let path =
            path.strip_prefix(&workspace).map_or(path.clone(), |own| Path::new("..").join(own));
        println!("cargo::rerun-if-changed={}", path.display());
    }
}

fn path_from(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("cargo sets {variable}")).into()
}
