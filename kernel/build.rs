//! Links the image with no C runtime. Passing the arguments from here keeps them from host crates.

fn main() {
    // Read when this runs, not when it is compiled, so that a checkout can be moved.
    let folder = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo names the package's folder");
    let script = &format!("{folder}/../boot/image.ld");
    println!("cargo::rerun-if-changed={script}");
    let relocations = "-Wl,-z,norelro,-z,pack-relative-relocs";
    for argument in ["-nostartfiles", "-nostdlib", "-static-pie", relocations, "-T", script] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}
