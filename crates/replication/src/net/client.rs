//! Calling another node, for Raft and for the rest.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use tracing::{info, warn};

use super::messages::{Addressed, Answer, ChunkHeader, Request};
use super::wire::{Line, PeerSocket, within};
use crate::error::aside;
use crate::node::Node;
use crate::replica::{Files, Progress};
use crate::rollback;
use crate::types::{Applied, Member, NodeId, Types, Vote};

/// A request gets more time for its size, as if the link were this slow.
const SLOWEST_BYTES_PER_MS: usize = 4 << 10;
pub(super) const CHUNK_TIMEOUT: Duration = Duration::from_secs(30);
const INSTALL_PATIENCE: Duration = Duration::from_secs(600);

/// It connects when it must, and drops a connection whose request was not answered.
pub struct Caller {
    node: Arc<Node>,
    address: String,
    to: Option<(u64, NodeId)>,
    line: Option<Line>,
}

async fn answer<T: DeserializeOwned>(line: &mut Line) -> io::Result<T> {
    line.receive::<Answer<T>>().await?.map_err(io::Error::other)
}

impl Caller {
    /// Without `id`, whichever node has the address is meant.
    pub fn new(node: &Arc<Node>, member: &Member, id: Option<NodeId>) -> Self {
        let address = node.address_of(member);
        Self { node: Arc::clone(node), address, to: node.cluster_id().zip(id), line: None }
    }

    pub async fn ask<T: DeserializeOwned>(&mut self, mut request: Request) -> io::Result<T> {
        let blobs: Vec<_> = request.batches().map(std::mem::take).collect();
        let size_ms = blobs.iter().map(Bytes::len).sum::<usize>() / SLOWEST_BYTES_PER_MS;
        let patience = self.node.patience() + Duration::from_millis(size_ms as u64);
        let request = Addressed { to: self.to, request };
        loop {
            let (is_old, mut line) = match self.line.take() {
                Some(line) => (true, line),
                None => (false, self.node.pass.call(&self.address, self.node.config.election_timeout).await?),
            };
            let exchange = async {
                line.send_with(&request, &blobs).await?;
                line.receive::<Answer<T>>().await
            };
            match within(patience, exchange).await {
                // The other node may have started again since the last request.
                Err(error) if is_old && error.kind() != io::ErrorKind::TimedOut => {}
                answered => {
                    self.line = answered.is_ok().then_some(line);
                    return answered?.map_err(io::Error::other);
                }
            }
        }
    }

    /// Makes a request after which the connection is the caller's.
    pub async fn open(mut self, request: Request) -> io::Result<PeerSocket> {
        Ok(self.take_line(request).await?.stream)
    }

    async fn take_line(&mut self, request: Request) -> io::Result<Line> {
        self.ask::<()>(request).await?;
        Ok(self.line.take().expect("an answer leaves the line open"))
    }

    /// A candidate counts its own vote.
    fn may_campaign(&self, request: &VoteRequest<Types>) -> io::Result<()> {
        let (_, voter) = self.to.ok_or_else(|| io::Error::other("this node has no cluster"))?;
        rollback::may_vote(&self.node, voter, request.last_log_id).map_err(io::Error::other)
    }

    async fn send_snapshot(&mut self, vote: Vote, meta: Applied) -> io::Result<SnapshotResponse<Types>> {
        let (replica, wanted) = (Arc::clone(&self.node.replica), meta.clone());
        let image = aside(move || Files::image(&replica, &wanted)).await?;
        let mut image = image.ok_or_else(|| io::Error::other("a newer checkpoint has been written"))?;
        let term_starts = self.node.replica.progress.lock().term_starts();
        let (mut line, mut sent_bytes) =
            (self.take_line(Request::Snapshot { vote, meta, term_starts }).await?, 0);
        loop {
            let chunk;
            (chunk, image) = aside(move || {
                let chunk = image.next_chunk()?.map(|it| {
                    let header = ChunkHeader { name: it.name, file_bytes: it.file_bytes, offset: it.offset };
                    (header, Bytes::copy_from_slice(it.bytes))
                });
                Ok((chunk, image))
            })
            .await?;
            let (header, bytes) = chunk.unzip();
            sent_bytes += bytes.as_ref().map_or(0, Bytes::len);
            within(CHUNK_TIMEOUT, line.send_with(&header, bytes.as_slice())).await?;
            if header.is_none() {
                let response = within(INSTALL_PATIENCE, answer(&mut line)).await?;
                info!(to = self.address, bytes = sent_bytes, "a copy of the data was sent");
                return Ok(response);
            }
        }
    }
}

fn unreachable<E: From<Unreachable<Types>>>(error: io::Error) -> E {
    Unreachable::new(&error).into()
}

pub struct Network(pub Arc<Node>);

impl RaftNetworkFactory<Types> for Network {
    type Network = Caller;

    async fn new_client(&mut self, target: NodeId, member: &Member) -> Caller {
        Caller::new(&self.0, member, Some(target))
    }
}

type Called<T> = Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for Caller {
    type SnapshotData = Files;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Called<AppendResult<Types>> {
        let own = rollback::leader_progress(&self.node, request.leader_commit);
        let (result, theirs): (StreamAppendResult<Types>, Progress) =
            self.ask(Request::Append(request, own)).await.map_err(unreachable::<RPCError<_>>)?;
        if let Some((_, follower)) = self.to {
            self.node.replica.progress.lock().note_peer(follower, theirs);
        }
        Ok(result.map_err(Into::into))
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Called<VoteResponse<Types>> {
        self.may_campaign(&request).map_err(unreachable::<RPCError<_>>)?;
        self.ask(Request::Vote(request)).await.map_err(unreachable)
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Called<VoteResponse<Types>> {
        self.may_campaign(&request).map_err(unreachable::<RPCError<_>>)?;
        self.ask(Request::PreVote(request)).await.map_err(unreachable)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Called<TransferLeaderResponse<Types>> {
        self.ask(Request::TransferLeader(request)).await.map_err(unreachable)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Files>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let address = self.address.clone();
        tokio::select! {
            closed = pin!(cancel) => Err(closed.into()),
            sent = self.send_snapshot(vote, snapshot.meta) => {
                sent.inspect_err(|error| warn!(to = address, %error, "cannot send a copy of the data")).map_err(unreachable)
            }
        }
    }
}
