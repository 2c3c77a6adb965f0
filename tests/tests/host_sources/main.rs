//! Checks of the project's own text, which the compiler does not make.

mod docs;
mod imports;
mod modules;

use std::path::{Path, PathBuf};

fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}
