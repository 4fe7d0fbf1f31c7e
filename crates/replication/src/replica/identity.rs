//! The file `cluster`: who this node is, and its vote. It is a line of JSON, and a line with its CRC-32.

use std::path::Path;

use leveret_model::FeatureLevel;
use serde::{Deserialize, Serialize};

use super::files::{Directory, decode_checksummed, encode_checksummed};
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

/// Whether the directory is that of a node in a cluster.
pub fn is_member(directory: &Path) -> bool {
    directory.join(NAME).exists()
}

impl Identity {
    pub fn new(
        directory: &Directory,
        name: &str,
        cluster_membership: ClusterMembership,
    ) -> Result<Self, Error> {
        let (name, id) = (name.to_owned(), directory.random_id()?);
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

    pub fn exists(directory: &Directory) -> Result<bool, Error> {
        directory.has(NAME)
    }

    pub fn load(directory: &Directory) -> Result<Option<Self>, Error> {
        let damaged =
            || Error::Damaged(format!("the checksum of {} is wrong", directory.path.join(NAME).display()));
        directory.read(NAME)?.map(|bytes| decode_checksummed(&bytes).ok_or_else(damaged)).transpose()
    }

    pub fn save(&self, directory: &Directory) -> Result<(), Error> {
        directory.write(PARTIAL_NAME, &encode_checksummed(self), true)?;
        directory.rename(&directory.path.join(PARTIAL_NAME), NAME)?;
        directory.sync()
    }

    pub fn remove(directory: &Directory) -> Result<(), Error> {
        directory.remove(NAME)?;
        directory.sync()
    }
}
