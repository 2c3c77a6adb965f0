//! The `ringfence` command and the files and streams that it is given, with no box booted.

mod captures;
mod check;
mod efi;
mod outputs;
mod pxe;
mod recording;
mod rollout;
mod sets;
mod streams;

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;

use ringfence_tests::ringfence;
use tempfile::TempDir;

/// An empty folder to work in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Makes a blank file that stands for a stick.
    fn stick(&self, name: &str) {
        File::create(self.path(name)).unwrap().set_len(16 << 20).unwrap();
    }

    /// The command, with arguments that have spaces between them.
    fn ringfence(&self, line: &str) -> Command {
        let mut command = ringfence();
        command.current_dir(&self.0).args(line.split(' '));
        command
    }

    /// Runs the command, which must succeed, and returns its standard error.
    #[track_caller]
    fn notes(&self, line: &str) -> String {
        let ended = self.ringfence(line).output().unwrap();
        let notes = String::from_utf8(ended.stderr).unwrap();
        assert!(ended.status.success(), "{line}: {notes}");
        notes
    }
}

/// A nameless file to give as standard input.
fn holding(contents: impl AsRef<[u8]>) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(contents.as_ref()).unwrap();
    file.rewind().unwrap();
    file
}

/// The reading end of a pipe that brings `contents`.
fn piping(contents: impl Into<Vec<u8>>) -> std::io::PipeReader {
    let ((reader, mut writer), contents) = (std::io::pipe().unwrap(), contents.into());
    std::thread::spawn(move || writer.write_all(&contents));
    reader
}
