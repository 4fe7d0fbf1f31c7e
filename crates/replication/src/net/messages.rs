//! What nodes ask of each other. Each request has one answer, a `Result` whose error is a sentence.

use std::net::SocketAddr;

use bytes::Bytes;
use leveret_model::FeatureLevel;
use openraft::EntryPayload;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};

use crate::feature_level::json;
use crate::replica::{Position, Progress};
use crate::types::{Applied, Member, NodeId, Types, Vote};

pub type Answer<T> = Result<T, String>;

#[derive(Serialize, Deserialize)]
pub struct Addressed<R> {
    /// The cluster and the node that the request is meant for. Another may have taken their address.
    pub to: Option<(u64, NodeId)>,
    pub request: R,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// Comes with a blob for each batch among the entries. It carries the leader's progress, and its answer
    /// the follower's.
    Append(AppendEntriesRequest<Types>, Progress),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    /// Answered when the node is ready. Chunks follow, then `None`, and then a second answer.
    Snapshot {
        vote: Vote,
        meta: Applied,
        /// Entries that the snapshot covers, by which the node sees whether it contradicts its own.
        term_starts: Vec<Position>,
    },
    Report,
    /// Repeated until the node is a voter.
    Join {
        id: NodeId,
        member: Member,
        #[serde(default = "json::first", with = "json")]
        max_feature_level: FeatureLevel,
    },
    /// The node is about to stop, so its clients should be told.
    Leave {
        id: NodeId,
    },
    /// After the answer, the connection carries the client's bytes.
    #[serde(rename = "relay")]
    Proxy {
        via: NodeId,
        #[serde(rename = "guest")]
        client: ProxiedClient,
    },
}

impl Request {
    pub fn batches(&mut self) -> impl Iterator<Item = &mut Bytes> {
        let entries = if let Self::Append(request, _) = self { &mut request.entries[..] } else { &mut [] };
        entries.iter_mut().filter_map(|entry| match &mut entry.payload {
            EntryPayload::Normal(batch) => Some(&mut batch.bytes),
            _ => None,
        })
    }
}

/// Describes one chunk of a snapshot's file. The bytes come with it as a blob.
#[derive(Serialize, Deserialize)]
pub struct ChunkHeader {
    pub name: String,
    pub file_bytes: u64,
    pub offset: u64,
}

/// A client of another node, as that node saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProxiedClient {
    Amqp {
        peer: SocketAddr,
        local: SocketAddr,
        tls: Option<ClientTls>,
    },
    /// `peer` is `None` for a client of that node's control socket.
    Http {
        peer: Option<SocketAddr>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientTls {
    pub protocol: String,
    pub cipher: String,
    pub peer_subject: Option<String>,
    pub peer_issuer: Option<String>,
    pub login_name: Option<String>,
}
