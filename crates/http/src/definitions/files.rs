//! The definitions of `load_definitions`, which a node reads at every start.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::{Method, StatusCode};
use leveret_config::Config;
use leveret_node::Handle;
use leveret_replication::{ClusterHandle, LeaderRoute};
use serde::de::DeserializeOwned;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{Document, NodeFiles};
use crate::body::DEFINITIONS_BYTES;
use crate::{Error, json, leader};

const RETRY_DELAY: Duration = Duration::from_millis(20);

/// A JSON file, or the `*.json` files of a directory in the order of their names.
pub(crate) struct DefinitionFiles {
    path: PathBuf,
    contents: Vec<(PathBuf, Vec<u8>)>,
}

fn name_file(error: Error, path: &Path) -> Error {
    error.within(format_args!("cannot import the definitions in {}", path.display()))
}

impl DefinitionFiles {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let files = files(path).map_err(|cause| name_file(Error::bad_request(cause), path))?;
        let contents = files.into_iter().map(|file| match read(&file) {
            Ok(bytes) => Ok((file, bytes)),
            Err(error) => Err(name_file(error, &file)),
        });
        Ok(Self { path: path.into(), contents: contents.collect::<Result<_, _>>()? })
    }

    /// Finds what is malformed, and can still name its file and line.
    pub fn check(&self) -> Result<(), Error> {
        self.parse::<Document>().map(drop)
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        self.contents
            .iter()
            .map(|(file, bytes)| json::parse(bytes).map_err(|error| name_file(error, file)))
            .collect()
    }

    fn of_node(&self, config: &Config) -> Result<NodeFiles, Error> {
        Ok(NodeFiles {
            node: config.cluster.as_ref().map(|cluster| cluster.node.clone()).unwrap_or_default(),
            skip_if_unchanged: config.skips_unchanged_definitions,
            files: self.parse()?,
        })
    }

    pub async fn import(&self, handle: &Handle) -> Result<(), Error> {
        self.conclude(self.of_node(handle.config())?.import(handle).await)
    }

    fn conclude(&self, outcome: Result<(), Error>) -> Result<(), Error> {
        outcome.map_err(|error| name_file(error, &self.path))?;
        info!(path = %self.path.display(), files = self.contents.len(), "definitions imported");
        Ok(())
    }

    /// Definitions that the leader refuses end this process, as they do a single node's start.
    pub async fn import_after_election(self, handle: Handle, cluster: ClusterHandle) {
        while !cluster.has_stopped() {
            let outcome = match cluster.leader_route() {
                _ if handle.read(|_| ()).is_ok() => self.import(&handle).await,
                LeaderRoute::Remote { .. } => self.send(&cluster, handle.config()).await,
                _ => Err(Error::leader_changed()),
            };
            match outcome {
                Ok(()) => return handle.note_definitions_imported(),
                Err(error) if error.status() == StatusCode::SERVICE_UNAVAILABLE => sleep(RETRY_DELAY).await,
                Err(error) => {
                    return handle.fail(leveret_node::Error::Setting {
                        key: "load_definitions",
                        cause: error.to_string(),
                    });
                }
            }
        }
    }

    async fn send(&self, cluster: &ClusterHandle, config: &Config) -> Result<(), Error> {
        let body = serde_json::to_vec(&self.of_node(config)?)?.into();
        match leader::ask(cluster, Method::POST, "/control/definition-files", body).await {
            // A cluster is upgraded node by node, and that must not stop the first of them.
            Err(error) if error.status() == StatusCode::NOT_FOUND => {
                warn!("definitions are not imported at this start: the leader runs an older version");
                Ok(())
            }
            answer => self.conclude(answer.map(drop)),
        }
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
