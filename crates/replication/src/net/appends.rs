//! Raft's appends on their way to a follower. Several can be unanswered, so a sync there overlaps with the next
//! entries' journey.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_lite::{Stream, StreamExt, future, stream};
use openraft::raft::{AppendEntriesRequest, AppendResult, StreamAppendResult};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::messages::{Addressed, Answer, Request};
use super::transport::PeerSocket;
use super::wire::{Receiver, Sender, halves, invalid, with_timeout};
use crate::node::RaftNode;
use crate::replica::Progress;
use crate::rollback::{self, LeaderCommit};
use crate::types::{NodeId, Raft, Types};

/// While so many wait behind the one that is being answered, further entries gather into one request.
const MAX_WAITING: usize = 2;
/// A request gets more time for its size, as if the network were this slow.
const SLOWEST_BYTES_PER_MS: usize = 4 << 10;

type Append = AppendEntriesRequest<Types>;
type Reply = Answer<(StreamAppendResult<Types>, Progress)>;

/// Sends the requests, and gives `answered` each result. Once it has ended well, the connection can be used again.
pub async fn send(
    node: &RaftNode,
    to: Option<(u64, NodeId)>,
    (receiver, sender): &mut (Receiver, Sender),
    mut requests: impl Stream<Item = Append> + Unpin,
    answered: impl Fn(AppendResult<Types>),
) -> io::Result<()> {
    let (sent, mut unanswered) = mpsc::channel(MAX_WAITING);
    let sending = async move {
        let mut is_first = true;
        while let Ok(slot) = sent.reserve().await
            && let Some(append) = requests.next().await
        {
            // One without entries only says what is committed. The next entry or heartbeat says that too.
            if !std::mem::take(&mut is_first) && append.entries.is_empty() {
                continue;
            }
            let own = rollback::leader_progress(node, append.leader_commit);
            let mut request = Request::Append(append, own);
            let blobs: Vec<_> = request.batches().map(std::mem::take).collect();
            let size_ms = blobs.iter().map(Bytes::len).sum::<usize>() / SLOWEST_BYTES_PER_MS;
            // The answer's time limit also ends a write that is stuck.
            slot.send(node.leader_timeout() + Duration::from_millis(size_ms as u64));
            sender.send_with(&Addressed { to, request }, &blobs).await?;
        }
        Ok(())
    };
    let receiving = async {
        while let Some(time_limit) = unanswered.recv().await {
            let reply = with_timeout(time_limit, receiver.receive::<Reply>()).await?;
            let (result, theirs) = reply.map_err(io::Error::other)?;
            to.inspect(|&(_, follower)| node.replica.progress.lock().note_peer(follower, theirs));
            let is_refused = result.is_err();
            answered(result.map_err(Into::into));
            if is_refused {
                return Err(io::Error::other("the follower has refused the entries"));
            }
        }
        Ok(())
    };
    future::try_zip(sending, receiving).await.map(drop)
}

/// Serves a connection on which the `first` append has come, until Raft refuses one.
pub async fn serve(node: &Arc<RaftNode>, raft: &Raft, socket: PeerSocket, first: Request) -> io::Result<()> {
    let (receiver, mut sender) = halves(socket);
    let later = stream::unfold(receiver, |mut receiver| async {
        let (Addressed::<Request> { request, .. }, blobs) = receiver.receive_with().await.ok()?;
        Some((request.with_batches(blobs).ok()?, receiver))
    });
    // What each unanswered request says is committed. An error is the last.
    let commits = Arc::new(Mutex::new(VecDeque::new()));
    let (checking, checked) = (Arc::clone(node), Arc::clone(&commits));
    let appends = stream::once(first).chain(later).then(move |request| {
        let (node, commits) = (Arc::clone(&checking), Arc::clone(&checked));
        async move {
            let Request::Append(append, leader) = request else { return None };
            node.replica.progress.lock().note_peer(append.vote.leader_id.voted_for, leader);
            let commit = LeaderCommit::check(&node, &append).await;
            let is_allowed = commit.is_ok();
            commits.lock().push_back(commit);
            is_allowed.then_some(append)
        }
    });
    let mut results = pin!(raft.stream_append(appends.map_while(|append| append)));
    while let Some(result) = results.next().await {
        let (result, commit) = (result.map_err(invalid)?, commits.lock().pop_front());
        if let (Ok(matched), Some(Ok(commit))) = (&result, commit) {
            commit.accepted(node, *matched);
        }
        sender.send(&Reply::Ok((result.map_err(Into::into), node.replica.own_progress()))).await?;
    }
    let refusal = commits.lock().pop_front().and_then(Result::err);
    if let Some(refusal) = refusal { sender.send(&Reply::Err(refusal)).await } else { Ok(()) }
}
