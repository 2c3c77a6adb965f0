//! Tests that cannot run here say so. In CI, only the skips that are listed here pass.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sched::{CloneFlags, unshare};

/// When this is set, as `.ci/run` sets it, a skip that [`EXCUSED`] does not cover fails its test.
const STRICT_VARIABLE: &str = "RINGFENCE_STRICT_SKIPS";

/// Words of a skip's reason, and the condition of the machine that excuses it.
type Excuse = (&'static str, fn() -> bool);

/// Every skip that CI may have.
const EXCUSED: [Excuse; 5] = [
    // A file that is missing from a folder that is there is a mistake.
    ("../shared/", || !shared_folder().exists()),
    // No package holds this firmware.
    ("RINGFENCE_FIRMWARE", || std::env::var_os("RINGFENCE_FIRMWARE").is_none()),
    ("AVX2", || !is_x86_feature_detected!("avx2")),
    ("needs root", || !is_root()),
    ("no loop device", || !Path::new("/dev/loop-control").exists()),
];

/// Reports the calling test as skipped, past the harness's capture of its output.
///
/// # Panics
/// In CI, unless the reason is one of those that it excuses.
#[track_caller]
pub fn skip(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).expect("stderr is open");
    let is_excused = || EXCUSED.iter().any(|(words, holds)| reason.contains(words) && holds());
    assert!(
        std::env::var_os(STRICT_VARIABLE).is_none() || is_excused(),
        "unexpected skip: {reason}. Give the test what it lacks, or add the reason and its \
         condition to `EXCUSED` in {}",
        file!()
    );
}

/// A file or folder of the public test data in `../shared`, or a reported skip where that is absent.
pub fn shared(name: &str) -> Option<PathBuf> {
    let path = shared_folder().join(name);
    if !path.exists() {
        skip(&format!("../shared/{name} is absent"));
        return None;
    }
    Some(path)
}

/// Whether this is root with its full powers, which containers often withhold. If not, reports a skip.
pub fn is_root_or_skip(purpose: &str) -> bool {
    let isolates = std::thread::spawn(|| unshare(CloneFlags::CLONE_NEWNET).is_ok());
    let root = is_root()
        && isolates.join().is_ok_and(|allowed| allowed)
        && std::fs::File::open("/dev/net/tun").is_ok();
    if !root {
        skip(&format!("{purpose} needs root, with namespaces and /dev/net/tun"));
    }
    root
}

fn shared_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared")
}

fn is_root() -> bool {
    std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const REASON_VARIABLE: &str = "RINGFENCE_REASON_TO_SKIP";

    /// Runs itself again as the test that skips, since the variable holds for a whole process.
    #[test]
    fn only_an_excused_skip_passes_in_ci() {
        if let Ok(reason) = std::env::var(REASON_VARIABLE) {
            return skip(&reason);
        }
        let passes = |reason: &str, strict: bool| {
            let mut test = Command::new(std::env::current_exe().unwrap());
            test.arg("only_an_excused_skip_passes_in_ci").env(REASON_VARIABLE, reason);
            test.env_remove("RINGFENCE_FIRMWARE").env_remove(STRICT_VARIABLE);
            let output = test.envs(strict.then_some((STRICT_VARIABLE, "1"))).output().unwrap();
            let report = String::from_utf8(output.stderr).unwrap();
            assert!(report.starts_with("SKIPPED ") && report.contains(reason), "{report}");
            output.status.success()
        };
        assert!(passes("a tool is missing", false));
        assert!(!passes("a tool is missing", true));
        assert!(passes("RINGFENCE_FIRMWARE names nothing", true));
        assert_eq!(passes("../shared/misspelt is absent", true), !shared_folder().exists());
        assert_eq!(passes("a tap needs root", true), !is_root());
    }
}
