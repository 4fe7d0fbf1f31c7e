//! Answering other nodes.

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
use super::wire::{Line, invalid, within};
use crate::error::aside;
use crate::node::Node;
use crate::replica::{Arriving, Files, Progress, position};
use crate::rollback::{self, Offer};
use crate::types::{Applied, NodeId, Raft, Types, Vote};
use crate::{LeaderRoute, members};

/// Of connections that have yet to prove themselves. Others wait in the listener's backlog.
const MAX_STRANGERS: usize = 256;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);
/// Finds the connections of a node that has vanished.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(30));

pub async fn serve(node: Arc<Node>, listener: TcpListener) {
    let strangers = Arc::new(Semaphore::new(MAX_STRANGERS));
    let next_complaint = Arc::new(parking_lot::Mutex::new(Instant::now()));
    while let Ok(place) = Arc::clone(&strangers).acquire_owned().await {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let (node, next_complaint) = (Arc::clone(&node), Arc::clone(&next_complaint));
        tokio::spawn(async move {
            let admitted = admit(&node, socket).await;
            drop(place);
            match admitted {
                Ok(line) => {
                    _ = attend(&node, line)
                        .await
                        .inspect_err(|error| debug!(%peer, %error, "a node has hung up"))
                }
                // A probe of the port says nothing at all.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset
                    ) => {}
                Err(error) => {
                    let mut next_complaint = next_complaint.lock();
                    if *next_complaint <= Instant::now() {
                        *next_complaint = Instant::now() + COMPLAINT_INTERVAL;
                        warn!(%peer, %error, "a connection to the cluster's port is refused");
                    }
                }
            }
        });
    }
}

async fn admit(node: &Node, socket: TcpStream) -> io::Result<Line> {
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    node.pass.answer(socket).await
}

async fn reply<T: Serialize>(line: &mut Line, answer: Result<T, impl ToString>) -> io::Result<()> {
    line.send(&answer.map_err(|error| error.to_string())).await
}

fn raft_for(node: &Node, to: Option<(u64, NodeId)>) -> Answer<&Raft> {
    let is_meant = to.is_some() && to == node.cluster_id().map(|cluster| (cluster, node.id));
    node.raft
        .get()
        .filter(|_| is_meant)
        .ok_or_else(|| "the node at that address is not the one that was meant".into())
}

async fn attend(node: &Arc<Node>, mut line: Line) -> io::Result<()> {
    loop {
        let (Addressed::<Request> { to, mut request }, blobs) = line.receive_with().await?;
        if request.batches().count() != blobs.len() {
            return Err(invalid("a request lacks its batches"));
        }
        request.batches().zip(blobs).for_each(|(batch, blob)| *batch = blob);
        let line_ref = &mut line;
        match (request, raft_for(node, to)) {
            (Request::Report, _) => reply(line_ref, Answer::Ok(node.report())).await?,
            (_, Err(refusal)) => reply::<()>(line_ref, Err(refusal)).await?,
            (Request::Append(request, leader), Ok(raft)) => {
                reply(line_ref, append(node, raft, request, leader).await).await?;
            }
            (Request::Vote(request) | Request::PreVote(request), _)
                if let Err(refusal) =
                    rollback::may_vote(node, request.vote.leader_id.voted_for, request.last_log_id) =>
            {
                reply::<()>(line_ref, Err(refusal)).await?;
            }
            (Request::Vote(request), Ok(raft)) => reply(line_ref, raft.vote(request).await).await?,
            (Request::PreVote(request), Ok(raft)) => reply(line_ref, raft.pre_vote(request).await).await?,
            (Request::TransferLeader(request), Ok(raft)) => {
                reply(line_ref, raft.handle_transfer_leader(request).await).await?;
            }
            (Request::Snapshot { vote, meta, term_starts }, Ok(raft)) => {
                let entries = term_starts.into_iter().chain(meta.last_log_id.map(position));
                if let Err(refusal) = rollback::check_leader(node, &vote, entries).await {
                    return reply::<()>(line_ref, Err(refusal)).await;
                }
                let installed = receive_snapshot(node, raft, line_ref, vote, meta).await;
                let installed =
                    installed.inspect_err(|error| warn!(%error, "cannot take a copy of the data"));
                return reply(line_ref, installed).await;
            }
            (Request::Join { id, member }, Ok(raft)) => {
                reply(line_ref, members::admit(node, raft, id, member).await).await?
            }
            (Request::Leave { id }, Ok(_)) => {
                node.host.close_proxied(id, "broker forced connection closure with reason 'shutdown'");
                reply(line_ref, Answer::Ok(())).await?;
            }
            (Request::Proxy { via, client }, Ok(_)) => {
                if *node.way.borrow() != LeaderRoute::Local {
                    return reply::<()>(line_ref, Err("that node is not the leader now")).await;
                }
                reply(line_ref, Answer::Ok(())).await?;
                node.note_sign_of_life(via);
                node.host.accept_proxied(client, via, line.stream);
                return Ok(());
            }
        }
    }
}

async fn append(
    node: &Node,
    raft: &Raft,
    request: AppendEntriesRequest<Types>,
    leader: Progress,
) -> Answer<(StreamAppendResult<Types>, Progress)> {
    node.replica.progress.lock().note_peer(request.vote.leader_id.voted_for, leader);
    let offer = Offer::check(node, &request).await?;
    let result = raft.append_entries(request).await.map_err(|error| error.to_string())?;
    if let Ok(matched) = result {
        offer.accepted(node, matched);
    }
    Ok((result.map_err(Into::into), node.replica.own_progress()))
}

async fn receive_snapshot(
    node: &Node,
    raft: &Raft,
    line: &mut Line,
    vote: Vote,
    meta: Applied,
) -> io::Result<SnapshotResponse<Types>> {
    let _only_one =
        node.transfer.try_lock().map_err(|_| io::Error::other("another copy is still arriving"))?;
    let replica = Arc::clone(&node.replica);
    let mut arriving = aside(move || Arriving::begin(&replica)).await?;
    reply(line, Answer::Ok(())).await?;
    info!("taking a copy of the data from the leader");
    while let (Some(ChunkHeader { name, file_bytes, offset }), blobs) =
        within(CHUNK_TIMEOUT, line.receive_with()).await?
    {
        let bytes = blobs.into_iter().next().unwrap_or_default();
        let write =
            move || arriving.write(&Chunk { name, file_bytes, offset, bytes: &bytes }).map(|()| arriving);
        arriving = aside(write).await?;
    }
    let wanted = meta.clone();
    let snapshot = Files::Arrived(aside(move || arriving.finish(&wanted)).await?);
    raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await.map_err(io::Error::other)
}
