//! The server side of requests from other nodes.

use std::io;
use std::sync::Arc;

use leveret_model::GatewayId;
use leveret_store::Chunk;
use openraft::Snapshot;
use openraft::raft::SnapshotResponse;
use serde::Serialize;
use tracing::{debug, info, warn};

use super::appends;
use super::client::CHUNK_TIMEOUT;
use super::messages::{Addressed, Answer, ChunkHeader, Request};
use super::wire::{FramedConnection, with_timeout};
use crate::node::RaftNode;
use crate::replica::{IncomingSnapshot, SnapshotFiles, position};
use crate::types::{Applied, NodeId, Raft, Types, Vote};
use crate::{Error, members, rollback};

const NOT_LEADER: &str = "that node is not the leader now";

/// Returns only if it cannot listen.
pub async fn serve(node: &Arc<RaftNode>) -> Error {
    let serving = Arc::clone(node);
    let on_accept = move |socket| {
        let node = Arc::clone(&serving);
        tokio::spawn(async move {
            if let Err(error) = serve_peer(&node, FramedConnection::new(socket)).await {
                debug!(%error, "a node has hung up");
            }
        });
    };
    Error::system("watch a listener")(node.transport.listen(Arc::new(on_accept)).await)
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
        let (Addressed::<Request> { to, request }, blobs) = connection.receive_with().await?;
        let request = request.with_batches(blobs)?;
        let peer_connection = &mut connection;
        match (request, raft_for(node, to)) {
            (Request::Report, _) => reply(peer_connection, Answer::Ok(node.report())).await?,
            (_, Err(refusal)) => reply::<()>(peer_connection, Err(refusal)).await?,
            (first @ Request::Append(..), Ok(raft)) => {
                return appends::serve(node, raft, connection.socket, first).await;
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
            (Request::Bodies(lost), Ok(_)) => {
                let bodies = node.replica.block(move |replica| replica.read_bodies(&lost)).await?;
                let found: Vec<_> = bodies.iter().map(Option::is_some).collect();
                let blobs: Vec<_> = bodies.into_iter().flatten().collect();
                peer_connection.send_with(&Answer::Ok(found), &blobs).await?;
            }
            (Request::Join { id, member, max_feature_level }, Ok(raft)) => {
                reply(peer_connection, members::admit(node, raft, id, member, max_feature_level).await)
                    .await?
            }
            (Request::Attach { node: id, run }, Ok(_)) => {
                let Some(engine) = node.await_own_engine().await else {
                    return reply::<()>(peer_connection, Err(NOT_LEADER)).await;
                };
                reply(peer_connection, Answer::Ok(())).await?;
                engine.serve_remote(node, GatewayId { node: id, run }, connection.socket);
                return Ok(());
            }
            (Request::Http { peer }, Ok(_)) => {
                if node.await_own_engine().await.is_none() {
                    return reply::<()>(peer_connection, Err(NOT_LEADER)).await;
                }
                reply(peer_connection, Answer::Ok(())).await?;
                node.host.accept_http(peer, connection.socket);
                return Ok(());
            }
        }
    }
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
    let mut incoming = node.replica.block(|replica| IncomingSnapshot::begin(replica)).await?;
    reply(connection, Answer::Ok(())).await?;
    info!("taking a copy of the data from the leader");
    while let (Some(ChunkHeader { name, file_bytes, offset }), blobs) =
        with_timeout(CHUNK_TIMEOUT, connection.receive_with()).await?
    {
        let bytes = blobs.into_iter().next().unwrap_or_default();
        let write =
            move || incoming.write(&Chunk { name, file_bytes, offset, bytes: &bytes }).map(|()| incoming);
        incoming = node.replica.machine.block(write).await?;
    }
    let wanted = meta.clone();
    let snapshot =
        SnapshotFiles::Received(node.replica.block(move |replica| incoming.finish(replica, &wanted)).await?);
    raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await.map_err(io::Error::other)
}
