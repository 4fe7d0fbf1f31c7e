//! The client side of requests to another node, Raft's and Leveret's own.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_lite::{Stream, StreamExt, stream};
use openraft::base::BoxStream;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::{info, warn};

use super::appends;
use super::messages::{Addressed, Answer, ChunkHeader, Request};
use super::transport::PeerSocket;
use super::wire::{FramedConnection, Receiver, Sender, halves, with_timeout};
use crate::node::RaftNode;
use crate::replica::{LostBodies, SnapshotFiles};
use crate::types::{Applied, Member, NodeId, Types, Vote};
use crate::{Task, rollback};

pub(super) const CHUNK_TIMEOUT: Duration = Duration::from_secs(30);
const INSTALL_TIMEOUT: Duration = Duration::from_secs(600);

/// Sends requests to one node, one at a time. It connects on demand, and drops a connection whose request was
/// not answered.
pub struct PeerClient {
    node: Arc<RaftNode>,
    address: String,
    to: Option<(u64, NodeId)>,
    connection: Option<FramedConnection>,
    for_appends: Option<(Receiver, Sender)>,
}

async fn answer<T: DeserializeOwned>(connection: &mut FramedConnection) -> io::Result<T> {
    connection.receive::<Answer<T>>().await?.map_err(io::Error::other)
}

impl PeerClient {
    /// Without `id`, requests go to whichever node has the address.
    pub fn new(node: &Arc<RaftNode>, member: &Member, id: Option<NodeId>) -> Self {
        let address = node.address_of(member);
        Self {
            node: Arc::clone(node),
            address,
            to: node.cluster_id().zip(id),
            connection: None,
            for_appends: None,
        }
    }

    async fn connect(&mut self) -> io::Result<PeerSocket> {
        self.node.transport.connect(&self.address, self.node.config.election_timeout).await
    }

    async fn send_appends(
        &mut self,
        requests: impl Stream<Item = AppendEntriesRequest<Types>> + Unpin,
        answered: impl Fn(AppendResult<Types>),
    ) -> io::Result<()> {
        let mut connection = match self.for_appends.take() {
            Some(connection) => connection,
            None => halves(self.connect().await?),
        };
        appends::send(&self.node, self.to, &mut connection, requests, answered).await?;
        self.for_appends = Some(connection);
        Ok(())
    }

    pub async fn ask<T: DeserializeOwned>(&mut self, request: Request) -> io::Result<T> {
        let time_limit = self.node.leader_timeout();
        let request = Addressed { to: self.to, request };
        loop {
            let (is_old, mut connection) = match self.connection.take() {
                Some(connection) => (true, connection),
                None => (false, FramedConnection::new(self.connect().await?)),
            };
            let exchange = async {
                connection.send(&request).await?;
                connection.receive::<Answer<T>>().await
            };
            match with_timeout(time_limit, exchange).await {
                // The other node may have started again since the last request.
                Err(error) if is_old && error.kind() != io::ErrorKind::TimedOut => {}
                answered => {
                    self.connection = answered.is_ok().then_some(connection);
                    return answered?.map_err(io::Error::other);
                }
            }
        }
    }

    /// Answers the first of the keys. It may be none.
    pub async fn fetch_bodies(&mut self, lost: LostBodies) -> io::Result<Vec<Option<Bytes>>> {
        let mut connection = FramedConnection::new(self.connect().await?);
        connection.max_silence = CHUNK_TIMEOUT;
        with_timeout(
            CHUNK_TIMEOUT,
            connection.send(&Addressed { to: self.to, request: Request::Bodies(lost) }),
        )
        .await?;
        let (found, blobs) = connection.receive_with::<Answer<Vec<bool>>>().await?;
        let mut blobs = blobs.into_iter();
        Ok(found
            .map_err(io::Error::other)?
            .into_iter()
            .map(|is_found| is_found.then(|| blobs.next()).flatten())
            .collect())
    }

    /// Makes a request, and returns the connection for other use.
    pub async fn open(mut self, request: Request) -> io::Result<PeerSocket> {
        Ok(self.take_connection(request).await?.socket)
    }

    async fn take_connection(&mut self, request: Request) -> io::Result<FramedConnection> {
        self.ask::<()>(request).await?;
        Ok(self.connection.take().expect("an answer leaves the connection open"))
    }

    /// A candidate counts its own vote, so it must pass the same check as a voter.
    fn may_campaign(&mut self, request: &VoteRequest<Types>) -> io::Result<()> {
        let (_, voter) = self.to.ok_or_else(|| io::Error::other("this node has no cluster"))?;
        rollback::may_vote(&self.node, voter, request.last_log_id).map_err(io::Error::other)
    }

    async fn send_snapshot(&mut self, vote: Vote, meta: Applied) -> io::Result<SnapshotResponse<Types>> {
        let (replica, wanted) = (Arc::clone(&self.node.replica), meta.clone());
        let image = replica.block(move |replica| SnapshotFiles::image(replica, &wanted)).await?;
        let mut image = image.ok_or_else(|| io::Error::other("a newer checkpoint has been written"))?;
        let term_starts = self.node.replica.progress.lock().term_starts();
        let (mut connection, mut sent_bytes) =
            (self.take_connection(Request::Snapshot { vote, meta, term_starts }).await?, 0);
        let began = Instant::now();
        loop {
            let chunk;
            (chunk, image) = replica
                .block(move |_| {
                    let chunk = image.next_chunk()?.map(|it| {
                        let header =
                            ChunkHeader { name: it.name, file_bytes: it.file_bytes, offset: it.offset };
                        (header, Bytes::copy_from_slice(it.bytes))
                    });
                    Ok((chunk, image))
                })
                .await?;
            let (header, bytes) = chunk.unzip();
            sent_bytes += bytes.as_ref().map_or(0, Bytes::len);
            with_timeout(CHUNK_TIMEOUT, connection.send_with(&header, bytes.as_slice())).await?;
            if header.is_none() {
                // The node may read it all again, to check it.
                let time_limit = INSTALL_TIMEOUT + 2 * began.elapsed();
                let response = with_timeout(time_limit, answer(&mut connection)).await?;
                info!(to = self.address, bytes = sent_bytes, "a copy of the data was sent");
                return Ok(response);
            }
        }
    }
}

fn unreachable<E: From<Unreachable<Types>>>(error: io::Error) -> E {
    Unreachable::new(&error).into()
}

pub struct Network(pub Arc<RaftNode>);

impl RaftNetworkFactory<Types> for Network {
    type Network = PeerClient;

    async fn new_client(&mut self, target: NodeId, member: &Member) -> PeerClient {
        PeerClient::new(&self.0, member, Some(target))
    }
}

type Called<T> = Result<T, RPCError<Types>>;

impl RaftNetworkV2<Types> for PeerClient {
    type SnapshotData = SnapshotFiles;

    /// Raft sends all appends through `stream_append`.
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> Called<AppendResult<Types>> {
        let result = self.stream_append(stream::once(request), option).await?.next().await;
        result.unwrap_or_else(|| Err(unreachable(io::Error::other("the follower has not answered"))))
    }

    fn stream_append<'a, S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static>(
        &'a mut self,
        requests: S,
        _: RPCOption,
    ) -> Task<'a, Called<BoxStream<'a, Called<AppendResult<Types>>>>> {
        let (answers, mut answered) = mpsc::unbounded_channel();
        let mut work = Some(Box::pin(async move {
            let sent = self.send_appends(requests, |result| drop(answers.send(Ok(result)))).await;
            drop(sent.map_err(|error| answers.send(Err(unreachable(error)))));
        }));
        let results = stream::poll_fn(move |context| {
            work.take_if(|work| work.as_mut().poll(context).is_ready());
            answered.poll_recv(context)
        });
        Box::pin(std::future::ready(Ok(Box::pin(results) as BoxStream<'a, _>)))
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
        snapshot: SnapshotOf<Types, SnapshotFiles>,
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
