//! Links the image with no C runtime. Passing the arguments from here keeps them from host crates.

fn main() {
    // Read when this runs, not when it is compiled, so that a checkout can be moved. An image with a
    // custom stage is built from another package, which says where this one is.
    let folder = std::env::var("RINGFENCE_KERNEL").or(std::env::var("CARGO_MANIFEST_DIR"));
    let folder = folder.expect("Cargo names the package's folder");
    println!("cargo::rustc-check-cfg=cfg(feature, values(\"stage\"))");
    let script = &format!("{folder}/../boot/image.ld");
    println!("cargo::rerun-if-changed={script}");
    let relocations = "-Wl,-z,norelro,-z,pack-relative-relocs";
    for argument in ["-nostartfiles", "-nostdlib", "-static-pie", relocations, "-T", script] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}
