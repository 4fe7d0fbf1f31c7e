//! What nodes ask of each other. Each request has one answer, a `Result` whose error is a sentence.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use leveret_model::FeatureLevel;
use openraft::EntryPayload;
use openraft::raft::{AppendEntriesRequest, TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};

use super::wire::{FramedConnection, invalid};
use crate::feature_level::json;
use crate::replica::{LostBodies, Position, Progress};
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
    /// the follower's. From the first on, a connection carries only these, and several can be unanswered.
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
    /// The answer says of the first keys whether each has a body. Those come with it, as blobs.
    Bodies(LostBodies),
    /// Repeated until the node is a voter.
    Join {
        id: NodeId,
        member: Member,
        #[serde(default = "json::first", with = "json")]
        max_feature_level: FeatureLevel,
    },
    /// Answered once this node's engine takes clients. The connection is then the gateway's link to it.
    Attach {
        node: NodeId,
        run: u64,
    },
    /// After the answer, the connection carries one HTTP request of the client at `peer`. That is `None` for a
    /// client of the other node's control socket.
    Http {
        peer: Option<SocketAddr>,
    },
}

impl Request {
    /// Takes the blobs that have come with it.
    pub fn with_batches(mut self, blobs: Vec<Bytes>) -> io::Result<Self> {
        if self.batches().count() != blobs.len() {
            return Err(invalid("a request lacks its batches"));
        }
        self.batches().zip(blobs).for_each(|(batch, blob)| *batch = blob);
        Ok(self)
    }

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

/// Reads the frame of a request as a node does, and writes it again. It is the fuzzer's way in.
pub async fn reencode_request(frame: &[u8]) -> io::Result<Vec<u8>> {
    let (Addressed::<Request> { to, request }, blobs) = FramedConnection::new(frame).receive_with().await?;
    let (mut request, mut written) = (request.with_batches(blobs)?, FramedConnection::new(Vec::new()));
    let blobs: Vec<_> = request.batches().map(std::mem::take).collect();
    written.send_with(&Addressed { to, request }, &blobs).await?;
    Ok(written.socket)
}
