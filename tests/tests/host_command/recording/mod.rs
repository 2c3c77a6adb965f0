//! `ringfence recording`, on recordings that are put together here.

mod damage;
mod export;
mod init;
mod limits;
mod ranges;

use ringfence_tests::pcapng::{self, Read};
use ringfence_tests::recordings::{Recording, seconds_of};

use crate::Folder;

const MIB: u64 = 1 << 20;

/// What came of an export.
struct Exported {
    read: Read,
    notes: String,
}

impl Exported {
    fn seconds(&self) -> Vec<u64> {
        seconds_of(&self.read.bytes())
    }

    #[track_caller]
    fn says(&self, parts: &[&str]) -> &Self {
        parts
            .iter()
            .for_each(|it| assert!(self.notes.contains(it), "no {it:?} in: {}", self.notes));
        self
    }

    /// Asserts that it has the frames of these seconds, in order.
    #[track_caller]
    fn has(&self, seconds: impl IntoIterator<Item = u64>) -> &Self {
        assert_eq!(self.seconds(), Vec::from_iter(seconds), "{}", self.notes);
        self
    }
}

impl Folder {
    /// A new recording in `disk`.
    fn recording(&self, size: u64) -> Recording {
        Recording::create(&self.path("disk"), size)
    }

    /// Exports `disk` with these flags, which must succeed.
    #[track_caller]
    fn export(&self, flags: &str) -> Exported {
        let mut command = self.ringfence(format!("recording export disk -o - {flags}").trim_end());
        let ended = command.env("TZ", "CET-1").output().unwrap();
        let notes = String::from_utf8(ended.stderr).unwrap();
        assert!(ended.status.success(), "{flags}: {notes}");
        Exported { read: pcapng::read(&ended.stdout), notes }
    }
}
