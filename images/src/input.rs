//! The files that a user names for reading. `-` is standard input.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::stdio::{self, is_dash, is_same_file};

/// What messages call the input at `path`.
pub fn name(path: &Path) -> String {
    if is_dash(path) { "standard input".into() } else { path.display().to_string() }
}

/// The context of every error in opening or reading `path`.
pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", name(path))
}

pub fn open(path: &Path) -> Result<File> {
    let file = if is_dash(path) { stdio::as_file(io::stdin()) } else { File::open(path) };
    file.with_context(|| cannot_read(path))
}

/// Reads all of a file that should be `what`, such as "a DMAR table", and so has at most `limit_mib`.
pub fn read(path: &Path, limit_mib: u64, what: &str) -> Result<Vec<u8>> {
    let (limit, mut bytes) = (limit_mib << 20, Vec::new());
    open(path)?.take(limit + 1).read_to_end(&mut bytes).with_context(|| cannot_read(path))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{} is not {what}: it is larger than the limit of {limit_mib} MiB",
        name(path)
    );
    Ok(bytes)
}

/// All the inputs of one command, each with the flag that names it.
pub struct Inputs<'p>(Vec<(&'static str, &'p Path)>);

impl<'p> Inputs<'p> {
    /// Fails if two of them are standard input, since the second would be read as empty.
    pub fn new(flags: impl IntoIterator<Item = (&'static str, Option<&'p Path>)>) -> Result<Self> {
        let given: Vec<_> =
            flags.into_iter().filter_map(|(flag, path)| Some((flag, path?))).collect();
        let is_stdin = |path: &Path| {
            is_dash(path) || ["/dev/stdin", "/dev/fd/0"].map(Path::new).contains(&path)
        };
        let mut piped = given.iter().filter(|(_, path)| is_stdin(path));
        if let (Some((first, _)), Some((second, _))) = (piped.next(), piped.next()) {
            bail!("{first} and {second} cannot both be standard input; name a file for one");
        }
        Ok(Self(given))
    }

    /// Adds the lists that a configuration among them names.
    pub fn and_lists(mut self, lists: &'p [PathBuf]) -> Self {
        self.0.extend(lists.iter().map(|path| ("a set's `file`", path.as_path())));
        self
    }

    /// Fails if writing `output`, which the user knows as `what`, would overwrite an input under any name.
    pub fn keep_from(&self, what: &str, output: &Path) -> Result<()> {
        let written = if is_dash(output) {
            stdio::as_file(io::stdout())?.metadata()
        } else {
            fs::metadata(output)
        };
        // A terminal or a socket can be read and written at once, and nothing is lost.
        let stores = |file: &fs::Metadata| file.is_file() || file.file_type().is_block_device();
        let Some(written) = written.ok().filter(stores) else { return Ok(()) };
        for (flag, path) in &self.0 {
            // Opening a named pipe to look at it would wait for its writer.
            let read = if is_dash(path) { open(path)?.metadata() } else { fs::metadata(path) };
            ensure!(
                !read.is_ok_and(|read| is_same_file(&read, &written)),
                "{flag} and {what} name the same file, which would be overwritten"
            );
        }
        Ok(())
    }
}
