//! The file `cluster`: who this node is, and its vote. It is a line of JSON, and a line with its CRC-32.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use leveret_model::FeatureLevel;
use leveret_store::{Disk, RealDisk};
use serde::{Deserialize, Serialize};

use super::files::{decode_checksummed, encode_checksummed, private_file};
use crate::Error;
use crate::feature_level::json;
use crate::types::NodeId;

const NAME: &str = "cluster";
const PARTIAL_NAME: &str = "cluster.partial";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClusterMembership {
    /// It has never been in a cluster, and may found one.
    None,
    /// It has been in a cluster, and damage has taken the knowledge of which.
    Lost,
    Cluster(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredVote {
    pub term: u64,
    pub node: NodeId,
    pub is_committed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub id: NodeId,
    #[serde(rename = "affiliation")]
    pub cluster_membership: ClusterMembership,
    pub vote: Option<StoredVote>,
    /// It has been a voter. If it is none now, it was removed, and does not ask to come back.
    pub was_admitted: bool,
    /// The files beside this one are damaged, and the next start sets them aside and takes a whole copy.
    #[serde(rename = "is_starting_over")]
    pub needs_resync: bool,
    /// The highest level in any entry or snapshot that it has accepted. A start checks this before it reads
    /// records that it may not know.
    #[serde(default = "json::first", with = "json", skip_serializing_if = "json::is_first")]
    pub feature_level: FeatureLevel,
}

/// 53 bits, which any reader of JSON keeps whole.
pub fn random_id() -> Result<u64, Error> {
    getrandom::u64().map(|bits| bits >> 11).map_err(Error::raft)
}

/// Whether the directory is that of a node in a cluster.
pub fn is_member(directory: &Path) -> bool {
    directory.join(NAME).exists()
}

pub fn sync_directory(directory: &Path) -> Result<(), Error> {
    RealDisk.sync_directory(directory).map_err(Error::file("sync", directory))
}

impl Identity {
    pub fn new(name: &str, cluster_membership: ClusterMembership) -> Result<Self, Error> {
        let (name, id) = (name.to_owned(), random_id()?);
        Ok(Self {
            name,
            id,
            cluster_membership,
            vote: None,
            was_admitted: false,
            needs_resync: false,
            feature_level: FeatureLevel::FIRST,
        })
    }

    pub fn load(directory: &Path) -> Result<Option<Self>, Error> {
        let path = directory.join(NAME);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::file("read", &path))?,
        };
        decode_checksummed(&bytes)
            .map(Some)
            .ok_or_else(|| Error::Damaged(format!("the checksum of {} is wrong", path.display())))
    }

    pub fn save(&self, directory: &Path) -> Result<(), Error> {
        let partial = directory.join(PARTIAL_NAME);
        let write = || {
            let mut file = private_file().truncate(true).open(&partial)?;
            file.write_all(&encode_checksummed(self))?;
            file.sync_all()?;
            fs::rename(&partial, directory.join(NAME))
        };
        write().map_err(Error::file("write", &partial))?;
        sync_directory(directory)
    }

    pub fn remove(directory: &Path) -> Result<(), Error> {
        let path = directory.join(NAME);
        fs::remove_file(&path).map_err(Error::file("remove", &path))?;
        sync_directory(directory)
    }
}
