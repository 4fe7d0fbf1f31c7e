//! The revocation lists in one directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leveret_tls::{FileError, PemFile};
use tracing::warn;

use super::list::List;
use super::signer::Signer;
use crate::tls::files::Files;

/// They are read once a second.
const MAX_FILES: usize = 256;
const MAX_BYTES: usize = 16 << 20;

type Contents = BTreeMap<PathBuf, Result<PemFile, FileError>>;

pub(super) struct Directory {
    path: PathBuf,
    seen: Result<Contents, FileError>,
    lists: BTreeMap<PathBuf, Vec<Arc<List>>>,
    /// Those that have left the directory, and that no newer one replaces.
    removed: Vec<Arc<List>>,
}

impl Directory {
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let contents = read(path)?;
        let lists = contents.iter().map(|(path, file)| Ok((path.clone(), List::all_in(&file.clone()?)?)));
        let lists: BTreeMap<_, _> = lists.collect::<Result<_, _>>()?;
        if lists.values().all(Vec::is_empty) {
            return Err(FileError::new(
                path,
                "it has no revocation list in a file named *.crl, *.pem or *.r0",
            ));
        }
        Ok(Self { path: path.into(), seen: Ok(contents), lists, removed: Vec::new() })
    }

    /// Names the directory if its files have changed.
    pub fn refresh(&mut self, files: &Files) -> Option<String> {
        let found = read(&self.path);
        if found == self.seen {
            return None;
        }
        self.seen = found;
        let not_reloaded =
            |error: &FileError| warn!(%error, "revocation list not reloaded; the earlier one stays in use");
        let contents = self.seen.as_ref().map_err(not_reloaded).ok()?;
        let earlier: Vec<_> = self.lists().cloned().collect();
        self.lists.retain(|path, _| contents.contains_key(path));
        for (path, file) in contents {
            match file.as_ref().map_err(Clone::clone).and_then(|file| Ok((file, List::all_in(file)?))) {
                // A file that is being written anew is empty for a moment.
                Ok((file, lists))
                    if lists.is_empty() && self.lists.get(path).is_some_and(|it| !it.is_empty()) =>
                {
                    not_reloaded(&file.fault("it holds no revocation list"));
                }
                Ok((_, lists)) => drop(self.lists.insert(path.clone(), lists)),
                Err(error) => not_reloaded(&error),
            }
        }
        self.keep_unreplaced(earlier, &Signer::all_in(files));
        Some(self.path.display().to_string())
    }

    fn keep_unreplaced(&mut self, mut earlier: Vec<Arc<List>>, signers: &[Signer]) {
        earlier.sort_by(|a, b| b.recency().cmp(&a.recency()));
        let removed_before = std::mem::take(&mut self.removed);
        for list in earlier {
            if self.removed.len() == MAX_FILES || self.lists().any(|other| other.replaces(&list, signers)) {
                continue;
            }
            if !removed_before.iter().any(|known| Arc::ptr_eq(known, &list)) {
                warn!(path = %list.origin, "revocation list removed; it stays in force until a newer one comes");
            }
            self.removed.push(list);
        }
    }

    pub fn lists(&self) -> impl Iterator<Item = &Arc<List>> {
        self.lists.values().flatten().chain(&self.removed)
    }
}

fn read(directory: &Path) -> Result<Contents, FileError> {
    let fault = |cause: &dyn std::fmt::Display| FileError::new(directory, cause);
    let (mut contents, mut bytes) = (Contents::new(), 0);
    for entry in fs::read_dir(directory).map_err(|cause| fault(&cause))? {
        let path = entry.map_err(|cause| fault(&cause))?.path();
        if !may_hold_lists(&path) {
            continue;
        }
        let file = PemFile::read(&path);
        bytes += file.as_ref().map_or(0, PemFile::size_bytes);
        if contents.len() == MAX_FILES || bytes > MAX_BYTES {
            return Err(fault(&format_args!(
                "it has over {MAX_FILES} lists, or over {} MiB",
                MAX_BYTES >> 20
            )));
        }
        contents.insert(path, file);
    }
    Ok(contents)
}

/// `openssl rehash` names its links to lists `HASH.r0`, `HASH.r1` and so on.
fn may_hold_lists(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_rehashed = extension.strip_prefix('r').is_some_and(|number| number.parse::<u8>().is_ok());
    (is_rehashed || extension == "crl" || extension == "pem") && path.is_file()
}
