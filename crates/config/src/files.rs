//! Reads the configuration files, within fixed limits.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::syntax::{self, Key, Line, Written};
use crate::{Error, advanced};

/// The size limit, for all files together.
const MAX_BYTES: usize = 1 << 20;
const MAX_FILES: usize = 256;
/// Each unknown key is compared with every known one, so their number bounds the time of a start.
const MAX_SETTINGS: usize = 4096;
const MAX_INCLUDE_DEPTH: usize = 8;

pub(crate) struct Setting {
    /// The file and the line.
    pub origin: String,
    pub key: Key,
    pub value: Written,
}

#[derive(Default)]
pub(crate) struct Files {
    /// In the order in which they were read.
    pub settings: Vec<Setting>,
    /// The place of each setting that an entry of `advanced.config` has replaced, and that of the entry.
    pub replaced: Vec<(String, String)>,
    bytes_read: usize,
    files_read: usize,
}

impl Files {
    /// The entries of an `advanced.config` win over the settings that have been read.
    pub fn read_erlang_terms(&mut self, path: &Path) -> Result<(), Error> {
        let entries = advanced::entries(path, &self.read_text(path)?)?;
        for entry in &entries {
            for Setting { origin, key, .. } in self.settings.extract_if(.., |setting| entry.replaces(setting))
            {
                self.replaced.push((format!("{origin}: {key}"), entry.origin.clone()));
            }
        }
        self.settings.extend(entries.into_iter().flat_map(|entry| entry.settings));
        if self.settings.len() > MAX_SETTINGS {
            return Err(too_many_settings(path.display()));
        }
        Ok(())
    }

    pub fn read_file(&mut self, path: &Path, depth: usize) -> Result<(), Error> {
        let text = self.read_text(path)?;
        let mut lines = text.lines().flat_map(|line| line.split('\r')).zip(1..);
        while let Some((line, number)) = lines.next() {
            let origin = format!("{}, line {number}", path.display());
            match syntax::parse_line(line).map_err(|problem| Error::new(&origin, problem))? {
                Line::Blank => {}
                Line::Setting(..) | Line::LongSetting(..) if self.settings.len() == MAX_SETTINGS => {
                    return Err(too_many_settings(origin));
                }
                Line::Setting(mut key, value) => {
                    // The Cluster Operator's spelling.
                    if let [family, transport, ..] = &mut key.0[..]
                        && (family.as_str(), transport.as_str()) == ("web_amqp", "tls")
                    {
                        *transport = "ssl".into();
                    }
                    self.settings.push(Setting { origin, key, value });
                }
                Line::LongSetting(key, start) => {
                    let value =
                        syntax::long_value([start].into_iter().chain(lines.by_ref().map(|(line, _)| line)));
                    let value = value.map_err(|problem| Error::new(&origin, problem))?;
                    self.settings.push(Setting { origin, key, value });
                }
                Line::Include(_) if depth == MAX_INCLUDE_DEPTH => {
                    let problem = format!("includes go over {depth} deep: does a file include itself?");
                    return Err(Error::new(origin, problem));
                }
                Line::Include(pattern) => {
                    let files =
                        included_files(path, pattern).map_err(|problem| Error::new(origin, problem))?;
                    files.iter().try_for_each(|file| self.read_file(file, depth + 1))?;
                }
            }
        }
        Ok(())
    }

    pub fn read_text(&mut self, path: &Path) -> Result<String, Error> {
        let error = |problem: String| Error::new(path.display(), problem);
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| error(format!("cannot read the configuration file: {cause}")))?;
        self.bytes_read += bytes.len();
        self.files_read += 1;
        if self.bytes_read > MAX_BYTES {
            return Err(error(format!("the configuration is over the limit of {} MiB", MAX_BYTES >> 20)));
        }
        if self.files_read > MAX_FILES {
            return Err(error(format!("the configuration is over the limit of {MAX_FILES} files")));
        }
        // Bad bytes become replacement characters, which the grammar reports with their line.
        let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
        Ok(text.into_owned())
    }
}

fn too_many_settings(place: impl std::fmt::Display) -> Error {
    Error::new(place, format!("the configuration is over the limit of {MAX_SETTINGS} settings"))
}

/// In the order of their names.
pub(crate) fn listed_files(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files: Vec<PathBuf> = fs::read_dir(directory)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|cause| Error::new(directory.display(), format!("cannot list the directory: {cause}")))?;
    files.sort();
    Ok(files)
}

/// In the order of their names.
pub(crate) fn matching_files(pattern: &str) -> Result<Vec<PathBuf>, String> {
    let matches = glob::glob(pattern).map_err(|cause| cause.to_string())?;
    matches.take(MAX_FILES + 1).map(|file| file.map_err(|cause| cause.to_string())).collect()
}

/// A pattern may match nothing, but a plain name must exist.
fn included_files(including: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let directory = including.parent().unwrap_or(including);
    if !pattern.contains('*') {
        let file = directory.join(pattern);
        fs::metadata(&file).map_err(|cause| format!("cannot include {}: {cause}", file.display()))?;
        return Ok(vec![file]);
    }
    let anchored = Path::new(&glob::Pattern::escape(&directory.to_string_lossy())).join(pattern);
    matching_files(&anchored.to_string_lossy()).map_err(|cause| format!("cannot include {pattern}: {cause}"))
}
