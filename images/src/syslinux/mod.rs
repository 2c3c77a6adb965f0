//! What a stick and a CD share: a FAT volume for UEFI, and the files with which syslinux boots a
//! BIOS.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ringfence_config::pack;
use ringfence_lab::{run_to_end, setup};

use crate::payload::{CONFIG_NAME, Payload};

/// Where UEFI looks on a removable disk. The other loaders are pointed at the same file.
pub const IMAGE_PATH: &str = "/EFI/BOOT/BOOTX64.EFI";
/// The date on every file: the start of 2020, as FAT cannot hold 1970.
pub const FILE_TIME: &str = "1577836800";
/// The first sector's code, which starts syslinux from a GPT partition.
pub const GPT_BOOT_CODE: &str = "usr/lib/syslinux/mbr/gptmbr.bin";

const MODULE_FOLDER: &str = "usr/lib/syslinux/modules/bios";
/// What ringfence.lua needs to run.
const MODULES: [&str; 6] =
    ["lfs.c32", "libcom32.c32", "liblua.c32", "libutil.c32", "lua.c32", "syslinux.c32"];
const SECTOR: u64 = 512;
/// Fewer than FAT16 can number, so that every volume has a root folder of the same size.
const MOST_CLUSTERS: u64 = 65_000;
const VOLUME_SERIAL: &str = "52494e47";
/// ringfence.lua knows an empty file by this size.
const ROOT_FOLDER_SECTORS: &str = "32";

/// Files, each with its path from the root of a medium.
pub type Files = Vec<(String, Vec<u8>)>;

/// The image, its configuration and any sets, where every loader looks for them.
pub fn payload_files(payload: &Payload) -> Files {
    let mut files = vec![
        (IMAGE_PATH.into(), payload.image.to_vec()),
        (format!("/{CONFIG_NAME}"), payload.config.clone()),
    ];
    if !payload.pack.is_empty() {
        files.push((format!("/{}", pack::NAME), payload.pack.clone()));
    }
    files
}

/// The loader's settings under the name that it reads, with the script and the modules under `root`
/// that they need. Modules run only under the release of syslinux that they came with.
pub fn loader_files(root: &Path, settings: &str) -> Result<Files> {
    let mut files = vec![
        (settings.into(), include_bytes!("syslinux.cfg").into()),
        ("/syslinux/ringfence.lua".into(), include_bytes!("ringfence.lua").into()),
    ];
    for module in MODULES {
        let path = root.join(MODULE_FOLDER).join(module);
        let code = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        files.push((format!("/syslinux/{module}"), code));
    }
    Ok(files)
}

/// The paths, from a system's root, of the files that [`loader_files`] reads.
pub fn module_paths() -> [String; MODULES.len()] {
    MODULES.map(|module| format!("{MODULE_FOLDER}/{module}"))
}

/// syslinux and mtools. The system's serve only as a whole set, since syslinux runs mtools.
pub struct Tools {
    /// The lab's own set, if the system's will not do.
    fetched: Option<PathBuf>,
}

impl Tools {
    pub fn find() -> Result<Self> {
        let programs = ["syslinux", "mcopy"].into_iter().map(String::from);
        let mut missing = programs.filter(|program| setup::find_program(program).is_none()).chain(
            (module_paths().into_iter().chain([GPT_BOOT_CODE.into()]))
                .map(|path| format!("/{path}"))
                .filter(|path| !Path::new(path).is_file()),
        );
        let fetch =
            |missing| setup::SYSLINUX.fetch().context(format!("{missing} is not installed"));
        Ok(Self { fetched: missing.next().map(fetch).transpose()? })
    }

    /// The folder that stands for `/` in the paths of this set's files.
    pub fn root(&self) -> &Path {
        self.fetched.as_deref().unwrap_or(Path::new("/"))
    }

    /// Makes, in `folder`, a FAT volume of `files` that is to lie at the bytes `place` of its disk.
    pub fn make_volume(&self, folder: &Path, place: Range<u64>, files: &Files) -> Result<PathBuf> {
        const VOLUME: &str = "volume";
        const STAGED: &str = "staged";
        let size = place.end - place.start;
        File::create_new(folder.join(VOLUME))?.set_len(size)?;
        let [sectors, hidden] = [size, place.start].map(|bytes| (bytes / SECTOR).to_string());
        let cluster = size.div_ceil(MOST_CLUSTERS * SECTOR).next_power_of_two().max(4).to_string();
        let geometry = ["-T", &sectors, "-H", &hidden, "-h", "64", "-s", "32", "-c", &cluster];
        let contents = ["-r", ROOT_FOLDER_SECTORS, "-v", "RINGFENCE", "-N", VOLUME_SERIAL];
        run_to_end(
            self.command("mformat", folder)?
                .args(geometry)
                .args(contents)
                .args(["-i", VOLUME, "::"]),
        )?;

        let parents = files.iter().flat_map(|(path, _)| Path::new(path).ancestors().skip(1));
        let folders: BTreeSet<_> = parents.filter(|path| path.parent().is_some()).collect();
        let folders = folders.iter().map(|path| format!("::{}", path.display()));
        run_to_end(self.command("mmd", folder)?.args(["-i", VOLUME]).args(folders))?;
        for (path, contents) in files {
            fs::write(folder.join(STAGED), contents)?;
            run_to_end(self.command("mcopy", folder)?.args([
                "-i",
                VOLUME,
                STAGED,
                &format!("::{path}"),
            ]))?;
        }
        Ok(folder.join(VOLUME))
    }

    /// Makes a volume that holds [`loader_files`] boot on a BIOS.
    pub fn install(&self, volume: &Path) -> Result<()> {
        let (folder, name) = volume.parent().zip(volume.file_name()).context("it names no file")?;
        let arguments = ["--install", "--directory", "/syslinux"];
        run_to_end(self.command("syslinux", folder)?.args(arguments).arg(name)).map(drop)
    }

    fn command(&self, program: &str, folder: &Path) -> Result<Command> {
        let mut command = match self.fetched {
            Some(_) => setup::SYSLINUX.own_program(program)?,
            None => Command::new(program),
        };
        command.current_dir(folder).env("SOURCE_DATE_EPOCH", FILE_TIME).env("TZ", "UTC");
        Ok(command)
    }
}
