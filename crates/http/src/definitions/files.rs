//! The definitions that are imported at every start.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::{Method, StatusCode};
use leveret_cluster::{Link, Way};
use leveret_server::Handle;
use serde_json::{Map, Value};
use tokio::time::sleep;
use tracing::info;

use super::{Document, import};
use crate::body::DEFINITIONS_BYTES;
use crate::{Error, json, leader};

const RETRY_DELAY: Duration = Duration::from_millis(20);

/// A JSON file, or the `*.json` files of a directory in the order of their names. They are one whole.
pub(crate) struct DefinitionFiles {
    path: PathBuf,
    contents: Vec<(PathBuf, Vec<u8>)>,
}

fn blame(error: Error, path: &Path) -> Error {
    error.within(format_args!("cannot import the definitions in {}", path.display()))
}

impl DefinitionFiles {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let files = files(path).map_err(|cause| blame(Error::bad_request(cause), path))?;
        let contents = files.into_iter().map(|file| match read(&file) {
            Ok(bytes) => Ok((file, bytes)),
            Err(error) => Err(blame(error, &file)),
        });
        Ok(Self { path: path.into(), contents: contents.collect::<Result<_, _>>()? })
    }

    pub fn documents(&self) -> Result<Vec<Document>, Error> {
        self.contents
            .iter()
            .map(|(file, bytes)| json::parse(bytes).map_err(|error| blame(error, file)))
            .collect()
    }

    pub async fn import(&self, handle: &Handle) -> Result<(), Error> {
        self.conclude(import(handle, self.documents()?, None).await.map(drop))
    }

    fn conclude(&self, outcome: Result<(), Error>) -> Result<(), Error> {
        outcome.map_err(|error| blame(error, &self.path))?;
        info!(path = %self.path.display(), files = self.contents.len(), "definitions imported");
        Ok(())
    }

    /// Definitions that the leader refuses end this process, as they do a single node's start.
    pub async fn import_once_led(self, handle: Handle, link: Link) {
        while !link.has_stopped() {
            let outcome = match link.way() {
                _ if handle.read(|_| ()).is_ok() => self.import(&handle).await,
                Way::Via { .. } => self.send(&link).await,
                _ => Err(Error::leader_changed()),
            };
            match outcome {
                Ok(()) => return handle.note_definitions_imported(),
                Err(error) if error.status() == StatusCode::SERVICE_UNAVAILABLE => sleep(RETRY_DELAY).await,
                Err(error) => {
                    return handle.fail(leveret_server::Error::Setting {
                        key: "load_definitions",
                        cause: error.to_string(),
                    });
                }
            }
        }
    }

    async fn send(&self, link: &Link) -> Result<(), Error> {
        let mut whole = BTreeMap::<String, Vec<Value>>::new();
        for (_, bytes) in &self.contents {
            for (kind, items) in json::parse::<Map<_, _>>(bytes)? {
                if let Value::Array(items) = items {
                    whole.entry(kind).or_default().extend(items);
                }
            }
        }
        let body = serde_json::to_vec(&whole)?.into();
        self.conclude(leader::ask(link, Method::POST, "/definitions", body).await.map(drop))
    }
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !fs::metadata(path)?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        // Editors and macOS leave hidden files with the same ending.
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden && file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
    });
    files.sort();
    if files.is_empty() { Err(io::Error::other("it holds no .json file")) } else { Ok(files) }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(Error::bad_request)?;
    if file.take(DEFINITIONS_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::bad_request)?
        > DEFINITIONS_BYTES
    {
        return Err(Error::bad_request(format_args!("it is larger than {DEFINITIONS_BYTES} bytes")));
    }
    Ok(bytes)
}
