//! The server side of requests from other nodes.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leveret_store::Chunk;
use openraft::Snapshot;
use openraft::raft::{AppendEntriesRequest, SnapshotResponse, StreamAppendResult};
use serde::Serialize;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tracing::{debug, info, warn};

use super::client::CHUNK_TIMEOUT;
use super::messages::{Addressed, Answer, ChunkHeader, Request};
use super::wire::{FramedConnection, invalid, with_timeout};
use crate::error::run_blocking;
use crate::node::RaftNode;
use crate::replica::{IncomingSnapshot, Progress, SnapshotFiles, position};
use crate::rollback::{self, LeaderCommit};
use crate::types::{Applied, NodeId, Raft, Types, Vote};
use crate::{LeaderRoute, members};

/// The most connections that have yet to prove the secret. Others wait in the listener's backlog.
const MAX_UNAUTHENTICATED: usize = 256;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// Finds the connections of a node that has vanished.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(30));

pub async fn serve(node: Arc<RaftNode>, listener: TcpListener) {
    let unauthenticated = Arc::new(Semaphore::new(MAX_UNAUTHENTICATED));
    let next_log = Arc::new(parking_lot::Mutex::new(Instant::now()));
    while let Ok(permit) = Arc::clone(&unauthenticated).acquire_owned().await {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let (node, next_log) = (Arc::clone(&node), Arc::clone(&next_log));
        tokio::spawn(async move {
            let admitted = admit(&node, socket).await;
            drop(permit);
            match admitted {
                Ok(connection) => {
                    _ = serve_peer(&node, connection)
                        .await
                        .inspect_err(|error| debug!(%peer, %error, "a node has hung up"))
                }
                // A health probe of the port closes without sending anything, and is not worth a log line.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset
                    ) => {}
                Err(error) => {
                    let mut next_log = next_log.lock();
                    if *next_log <= Instant::now() {
                        *next_log = Instant::now() + LOG_INTERVAL;
                        warn!(%peer, %error, "a connection to the cluster's port is refused");
                    }
                }
            }
        });
    }
}

async fn admit(node: &RaftNode, socket: TcpStream) -> io::Result<FramedConnection> {
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    node.authenticator.accept(socket).await
}

async fn reply<T: Serialize>(
    connection: &mut FramedConnection,
    answer: Result<T, impl ToString>,
) -> io::Result<()> {
    connection.send(&answer.map_err(|error| error.to_string())).await
}

fn raft_for(node: &RaftNode, to: Option<(u64, NodeId)>) -> Answer<&Raft> {
    let is_meant = to.is_some() && to == node.cluster_id().map(|cluster| (cluster, node.id));
    node.raft
        .get()
        .filter(|_| is_meant)
        .ok_or_else(|| "the node at that address is not the one that was meant".into())
}

async fn serve_peer(node: &Arc<RaftNode>, mut connection: FramedConnection) -> io::Result<()> {
    loop {
        let (Addressed::<Request> { to, mut request }, blobs) = connection.receive_with().await?;
        if request.batches().count() != blobs.len() {
            return Err(invalid("a request lacks its batches"));
        }
        request.batches().zip(blobs).for_each(|(batch, blob)| *batch = blob);
        let peer_connection = &mut connection;
        match (request, raft_for(node, to)) {
            (Request::Report, _) => reply(peer_connection, Answer::Ok(node.report())).await?,
            (_, Err(refusal)) => reply::<()>(peer_connection, Err(refusal)).await?,
            (Request::Append(request, leader), Ok(raft)) => {
                reply(peer_connection, append(node, raft, request, leader).await).await?;
            }
            (Request::Vote(request) | Request::PreVote(request), _)
                if let Err(refusal) =
                    rollback::may_vote(node, request.vote.leader_id.voted_for, request.last_log_id) =>
            {
                reply::<()>(peer_connection, Err(refusal)).await?;
            }
            (Request::Vote(request), Ok(raft)) => reply(peer_connection, raft.vote(request).await).await?,
            (Request::PreVote(request), Ok(raft)) => {
                reply(peer_connection, raft.pre_vote(request).await).await?
            }
            (Request::TransferLeader(request), Ok(raft)) => {
                reply(peer_connection, raft.handle_transfer_leader(request).await).await?;
            }
            (Request::Snapshot { vote, meta, term_starts }, Ok(raft)) => {
                let entries = term_starts.into_iter().chain(meta.last_log_id.map(position));
                if let Err(refusal) = rollback::check_leader(node, &vote, entries).await {
                    return reply::<()>(peer_connection, Err(refusal)).await;
                }
                let installed = receive_snapshot(node, raft, peer_connection, vote, meta).await;
                let installed =
                    installed.inspect_err(|error| warn!(%error, "cannot take a copy of the data"));
                return reply(peer_connection, installed).await;
            }
            (Request::Join { id, member, max_feature_level }, Ok(raft)) => {
                reply(peer_connection, members::admit(node, raft, id, member, max_feature_level).await)
                    .await?
            }
            (Request::Leave { id }, Ok(_)) => {
                node.host.close_proxied(id, "broker forced connection closure with reason 'shutdown'");
                reply(peer_connection, Answer::Ok(())).await?;
            }
            (Request::Proxy { via, client }, Ok(_)) => {
                if *node.route.borrow() != LeaderRoute::Local {
                    return reply::<()>(peer_connection, Err("that node is not the leader now")).await;
                }
                reply(peer_connection, Answer::Ok(())).await?;
                node.note_contact(via);
                node.host.accept_proxied(client, via, connection.socket);
                return Ok(());
            }
        }
    }
}

async fn append(
    node: &RaftNode,
    raft: &Raft,
    request: AppendEntriesRequest<Types>,
    leader: Progress,
) -> Answer<(StreamAppendResult<Types>, Progress)> {
    node.replica.progress.lock().note_peer(request.vote.leader_id.voted_for, leader);
    let leader_commit = LeaderCommit::check(node, &request).await?;
    let result = raft.append_entries(request).await.map_err(|error| error.to_string())?;
    if let Ok(matched) = result {
        leader_commit.accepted(node, matched);
    }
    Ok((result.map_err(Into::into), node.replica.own_progress()))
}

async fn receive_snapshot(
    node: &RaftNode,
    raft: &Raft,
    connection: &mut FramedConnection,
    vote: Vote,
    meta: Applied,
) -> io::Result<SnapshotResponse<Types>> {
    let _only_one =
        node.snapshot_lock.try_lock().map_err(|_| io::Error::other("another copy is still arriving"))?;
    node.replica.require_feature_level(meta.last_membership.membership()).await?;
    let replica = Arc::clone(&node.replica);
    let mut incoming = run_blocking(move || IncomingSnapshot::begin(&replica)).await?;
    reply(connection, Answer::Ok(())).await?;
    info!("taking a copy of the data from the leader");
    while let (Some(ChunkHeader { name, file_bytes, offset }), blobs) =
        with_timeout(CHUNK_TIMEOUT, connection.receive_with()).await?
    {
        let bytes = blobs.into_iter().next().unwrap_or_default();
        let write =
            move || incoming.write(&Chunk { name, file_bytes, offset, bytes: &bytes }).map(|()| incoming);
        incoming = run_blocking(write).await?;
    }
    let wanted = meta.clone();
    let snapshot = SnapshotFiles::Received(run_blocking(move || incoming.finish(&wanted)).await?);
    raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await.map_err(io::Error::other)
}
