//! Finds the lists of addresses that a configuration's sets name.

use std::collections::BTreeMap;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use ringfence_boot::names;
use ringfence_config::{AddressSet, MAX_LIST_BYTES, pack};

use crate::input::{self, Inputs};
use crate::stdio;

/// The lists that one configuration has asked for so far.
pub struct Lists {
    place: Place,
    found: BTreeMap<String, Arc<AddressSet>>,
    sources: Sources,
}

/// The files that lists were read from.
#[derive(Default)]
pub struct Sources {
    pub lists: Vec<PathBuf>,
    /// The pack that stood in for a list that is not there.
    pub pack: Option<PathBuf>,
}

impl Sources {
    /// Fails if writing `output`, which the user knows as `what`, would overwrite one of them.
    pub fn keep_from(&self, what: &str, output: &Path) -> Result<()> {
        let pack = Inputs::new([("the copy of a set's `file`", self.pack.as_deref())])?;
        pack.and_lists(&self.lists).keep_from(what, output)
    }
}

/// Where lists are looked for.
enum Place {
    Beside(PathBuf),
    Pack(Option<Vec<u8>>),
}

/// Where the pack of the configuration at `path` belongs.
pub fn pack_path(path: &Path) -> PathBuf {
    path.with_file_name(
        names::sets_of(&path.file_name().unwrap_or_default().to_string_lossy()).concat(),
    )
}

/// Whether `path` names a stream or a device, beside which no file belongs.
pub fn has_no_folder(path: &Path) -> bool {
    stdio::is_dash(path)
        || path.starts_with("/dev/fd")
        || path == "/dev/stdin"
        || path.metadata().is_ok_and(|file| file.file_type().is_block_device())
}

impl Lists {
    /// The lists beside a configuration. One that is piped in has them in the current folder.
    pub fn beside(configuration: &Path) -> Self {
        let is_piped = has_no_folder(configuration);
        Self::new(Place::Beside(if is_piped { "-".into() } else { configuration.into() }))
    }

    /// The lists in a pack, as a box gets them.
    pub fn packed(pack: Option<Vec<u8>>) -> Self {
        Self::new(Place::Pack(pack))
    }

    fn new(place: Place) -> Self {
        Self { place, found: BTreeMap::new(), sources: Sources::default() }
    }

    pub fn get(&mut self, name: &str) -> Result<Arc<AddressSet>, String> {
        if let Some(set) = self.found.get(name) {
            return Ok(set.clone());
        }
        let set = match &self.place {
            Place::Pack(held) => pack::read(held.as_deref(), name)?,
            Place::Beside(configuration) => read(configuration, name, &mut self.sources)
                .map_err(|error| format!("{error:#}"))?,
        };
        self.found.insert(name.into(), set.clone());
        Ok(set)
    }

    /// All of them in one file, or nothing if there are none.
    pub fn pack(&self) -> Result<Vec<u8>> {
        if self.found.is_empty() {
            return Ok(Vec::new());
        }
        pack::write(self.found.iter().map(|(name, set)| (name.as_str(), &**set)))
            .map_err(|cause| anyhow!(cause))
    }

    pub fn into_sources(self) -> Sources {
        self.sources
    }
}

/// A PXE tree and a mounted stick have only the pack, which then stands in for the list.
fn read(configuration: &Path, name: &str, sources: &mut Sources) -> Result<Arc<AddressSet>> {
    let folder = configuration.parent().unwrap_or(configuration);
    // With no folder before it, a list named `-` would be standard input.
    let path = folder.join(if stdio::is_dash(Path::new(name)) { "./-" } else { name });
    let packed = pack_path(configuration);
    if !path.exists() && packed.is_file() {
        let held = input::read(&packed, (pack::MAX_BYTES >> 20) as u64, "a file of sets")?;
        let set = pack::read(Some(&held), name)
            .map_err(|cause| anyhow!("{} is not there, and {cause}", path.display()))?;
        stdio::warn(format_args!(
            "{} is not there, so the copy of it in {} is used",
            path.display(),
            packed.display()
        ));
        sources.pack = Some(packed);
        return Ok(set);
    }
    let list = input::read(&path, (MAX_LIST_BYTES >> 20) as u64, "a list of addresses")?;
    let (set, doubt) =
        AddressSet::from_list_with_doubt(&list).with_context(|| path.display().to_string())?;
    if let Some(line) = doubt {
        stdio::warn(format_args!(
            "{}: line {line}: only the first address on a line counts; write a range, a mask or \
             several addresses as prefixes such as 192.0.2.0/24, one on each line",
            path.display()
        ));
    }
    sources.lists.push(path);
    Ok(set.into())
}
