//! Each way of getting the image onto a machine ends in frames crossing under the configuration that it carried.

mod disk;
mod flash;
mod pxe;
mod stick_files;
mod taps;
mod usb;

use std::fs;
use std::path::{Path, PathBuf};

use ringfence_lab::Lab;
use ringfence_tests::assert_forwards;

/// Writes a configuration that differs from the default, and that the box's status will show by `name`.
fn write_config(path: &Path, name: &str) -> PathBuf {
    let text = format!(
        "protection = \"shadow\"\n\n[[wire]]\nname = \"{name}\"\nports = [\"01:00.0\", \"01:00.1\"]\n"
    );
    fs::write(path, text).unwrap();
    path.into()
}

#[track_caller]
fn assert_forwards_as(lab: &Lab, name: &str) {
    assert_forwards(lab);
    let status = lab.console().status().unwrap();
    assert_eq!(status["protection"], "shadow");
    assert_eq!(status["wires"][0]["name"], name);
}
