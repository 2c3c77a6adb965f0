//! The list of releases, and their sources and programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Workspace, run};

/// Every release. A line here is all that it takes to hold later commits to a new one.
pub const RELEASES: &[Release] =
    &[Release { version: "0.1", commit: "bb83b141e24fa002c14e804bbfd8aaef1b891771" }];

/// A commit that users have built on.
#[derive(Debug)]
#[non_exhaustive]
pub struct Release {
    /// What users call it.
    pub version: &'static str,
    /// Its full hash.
    pub commit: &'static str,
}

impl Release {
    /// Fails, with the remedy, if this copy of the project lacks the release's commit.
    pub fn find_in_history(&self) -> Result<()> {
        let Release { version, commit } = self;
        let found = git().args(["cat-file", "-e", &format!("{commit}^{{commit}}")]).output();
        ensure!(
            found.is_ok_and(|found| found.status.success()),
            "release {version} (commit {commit}) is not in git's history here: install git, and \
             use a full clone or run `git fetch --unshallow`"
        );
        Ok(())
    }

    /// The release's files, unchanged.
    pub fn source(&self) -> Result<PathBuf> {
        let source = self.folder()?.join("source");
        if !source.exists() {
            // It appears whole or not at all, since it is never written again.
            let partial = tempfile::tempdir_in(self.folder()?)?;
            self.export(partial.path())?;
            fs::rename(partial.path(), &source)?;
        }
        Ok(source)
    }

    /// Builds the release's own `ringfence` command, which carries that release's image.
    pub fn build_command(&self) -> Result<PathBuf> {
        // Cargo could not tell these crates from today's if they shared a target folder.
        let target = self.folder()?.join("target");
        let mut build = cargo::command(&self.source()?, "build", &target);
        // This saves time on the command, and leaves the image as it was released.
        build.env("CARGO_PROFILE_DEV_OPT_LEVEL", "0").env("CARGO_INCREMENTAL", "0");
        run(build.args(["--locked", "--quiet", "--package", "ringfence"]))?;
        Ok(target.join("debug/ringfence"))
    }

    /// Writes the release's files into `folder`, dated as the commit is so that nothing is rebuilt.
    pub(crate) fn export(&self, folder: &Path) -> Result<()> {
        self.find_in_history()?;
        fs::create_dir_all(folder)?;
        let archive = tempfile::NamedTempFile::new()?;
        run(git().args(["archive", "--format=tar", self.commit, "-o"]).arg(archive.path()))?;
        run(Command::new("tar").arg("-xf").arg(archive.path()).arg("-C").arg(folder))
    }

    /// Where everything that is derived from this release is kept.
    pub(crate) fn folder(&self) -> Result<PathBuf> {
        let folder = Workspace::today()?.target_directory.join("releases").join(&self.commit[..7]);
        fs::create_dir_all(&folder).with_context(|| format!("creating {}", folder.display()))?;
        Ok(folder)
    }
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(cargo::project());
    git
}
