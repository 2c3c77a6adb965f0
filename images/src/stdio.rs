//! The standard streams. `println!` and `eprintln!` panic when theirs is closed or full; these do not.

use std::fmt::Display;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Error, Result};

/// Whether `path` is `-`, which stands for standard input or output.
pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A standard stream as a file of its own, without the buffer that Rust keeps for it.
pub fn as_file(stream: impl AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

pub fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// Whether writing to `path` writes to standard output, as with `-` and `/dev/stdout`.
pub fn is_output(path: &Path) -> bool {
    is_dash(path) || fs::metadata(path).is_ok_and(|file| leads_to(io::stdout(), &file))
}

/// Whether what is written to `stream` goes to `file`.
pub fn leads_to(stream: impl AsFd, file: &Metadata) -> bool {
    as_file(stream).and_then(|stream| stream.metadata()).is_ok_and(|its| is_same_file(&its, file))
}

/// Writes `bytes` to standard output.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(bytes.as_ref()).and_then(|()| output.flush()).map_err(output_error)
}

/// Writes a line to standard output.
pub fn say(line: impl Display) -> Result<()> {
    print(format!("{line}\n"))
}

/// Writes to standard error. If that fails there is nowhere left to say so, and the work goes on.
pub fn prompt(text: impl Display) {
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// Writes a line to standard error.
pub fn note(line: impl Display) {
    prompt(format_args!("{line}\n"));
}

pub fn warn(line: impl Display) {
    note(format_args!("warning: {line}"));
}

/// Names standard output in an error, unless its reader, such as `head`, has only seen enough.
pub fn output_error(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::BrokenPipe => error.into(),
        _ => Error::from(error).context("cannot write to standard output"),
    }
}

/// Whether `error` only says that the reader has gone. Other pipes' failures carry a context.
pub fn is_closed_output(error: &Error) -> bool {
    let outermost = error.chain().next().and_then(|error| error.downcast_ref::<io::Error>());
    outermost.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
