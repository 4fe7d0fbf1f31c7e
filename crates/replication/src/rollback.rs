//! Keeps a node that has lost entries from costing the cluster any.
//!
//! Raft trusts each node to keep what it has acknowledged. A cut tail or an older copy of the directory breaks
//! that. Such a node abstains from elections until a leader has sent it what it lacks. If all voters answer, it
//! supports only a candidate with the newest log among them.

use std::time::Duration;

use openraft::LogIdOptionExt;
use openraft::raft::AppendEntriesRequest;
use tokio::time::sleep;
use tracing::{error, info};

use crate::Error;
use crate::node::RaftNode;
use crate::replica::{Position, Progress, position};
use crate::status::Report;
use crate::types::{LogId, NodeId, Types, Vote};

const SAVE_INTERVAL: Duration = Duration::from_millis(50);

pub const ABSTAINS: &str = "may have lost entries, and votes only once it has caught up or all voters answer";

/// Checks a peer's report for signs that it, or this node, has lost entries. `is_new_run` is true for the
/// first report since the peer started.
pub fn compare(node: &RaftNode, report: &Report, is_new_run: bool) {
    let (replica, start) = (&node.replica, node.replica.start);
    let mut known = replica.progress.lock();
    known.note_peer(report.id, report.progress);
    let lost_by_peer = known.peers[&report.id].lost_by(report.start);
    drop(known);
    if !is_new_run {
        return;
    }
    if let Some(Progress { entries: had, .. }) = lost_by_peer {
        let (node, entries) = (&report.name, report.start.entries);
        error!(node, entries, had, "a node has started from an older copy of its data");
    }
    if let Some(Progress { entries: had, .. }) =
        report.peers.get(&node.id).and_then(|runs| runs.lost_by(start))
    {
        let (says, entries) = (&report.name, start.entries);
        error!(
            says,
            entries, had, "this node has started from an older copy of its data; it fetches the rest"
        );
        replica.abstention.begin();
    }
    node.compared_with.lock().insert(report.id);
}

/// Whether this node may vote for `peer`, or ask for its vote. `candidate` is the candidate's last entry.
pub fn may_vote(node: &RaftNode, peer: NodeId, candidate: Option<LogId>) -> Result<(), String> {
    // A peer that this node's log does not list yet is not asked for reports.
    if node.member(peer).is_some() && !node.compared_with.lock().contains(&peer) {
        return Err("the two nodes have not compared their progress yet".into());
    }
    if !node.replica.abstention.is_active() {
        return Ok(());
    }
    let members = node.metrics().map(|metrics| metrics.membership_config).unwrap_or_default();
    let mut others = members.voter_ids().filter(|&id| id != node.id);
    let has_no_newer_log = |id| {
        let report = node.member(id).and_then(|member| node.last_report(None, &member.name).0.ok());
        // A voter with a new directory has nothing left to ask for.
        report.is_some_and(|report| report.id != id || report.last_entry <= candidate)
    };
    if others.all(has_no_newer_log) { Ok(()) } else { Err(format!("the node {ABSTAINS}")) }
}

/// What a leader's request says is committed. It is copied out, since Raft consumes the request.
pub struct LeaderCommit {
    leader: Vote,
    committed: Option<LogId>,
}

impl LeaderCommit {
    /// Fails if the leader's log lacks what this node knows to be committed.
    pub async fn check(node: &RaftNode, request: &AppendEntriesRequest<Types>) -> Result<Self, String> {
        let entries = request.prev_log_id.into_iter().chain(request.entries.iter().map(|entry| entry.log_id));
        check_leader(node, &request.vote, entries.map(position)).await?;
        Ok(Self { leader: request.vote, committed: request.leader_commit })
    }

    /// This node's synced log now matches the leader's up to `matched`.
    pub fn accepted(self, node: &RaftNode, matched: Option<LogId>) {
        node.replica.progress.lock().note_committed(matched.min(self.committed));
        if node.replica.abstention.has_caught_up(&self.leader, self.committed, matched) {
            resume_voting(node);
        }
    }
}

/// Fails if the leader lacks an entry that this node knows to be committed. Only nodes that had lost entries
/// can have elected such a leader. This node's state may already build on that entry, so it keeps all its
/// files for the operator, and resyncs as a new node.
pub async fn check_leader(
    node: &RaftNode,
    leader: &Vote,
    mut entries: impl Iterator<Item = Position>,
) -> Result<(), String> {
    let is_contradicted = {
        let known = node.replica.progress.lock();
        entries.any(|entry| known.is_contradicted_by(entry))
    };
    // A deposed leader may well lack it.
    let is_current = leader.leader_id.term >= node.replica.own_progress().term;
    let was_reported = node.replica.needs_resync();
    if !(was_reported || (is_current && is_contradicted)) {
        return Ok(());
    }
    let problem = "the leader lacks committed entries that this node has, so a node must have started from an \
                   older copy of its data; confirmed messages may now be only in this node's files";
    if !was_reported {
        let saved = node.replica.update_identity(|identity| identity.needs_resync = true).await;
        node.host.fail(saved.err().unwrap_or(Error::Diverged(problem)));
    }
    Err(problem.into())
}

/// The leader's own progress, for a follower that is sent `committed`.
pub fn leader_progress(node: &RaftNode, committed: Option<LogId>) -> Progress {
    if committed.next_index() <= node.replica.synced_entries() {
        node.replica.progress.lock().note_committed(committed);
    }
    node.replica.own_progress()
}

pub fn resume_voting(node: &RaftNode) {
    if node.replica.abstention.end() {
        info!("this node has caught up, and votes again");
    }
}

/// Keeps the files `progress` and `catching-up` current, for the next start.
pub async fn save_periodically(node: &RaftNode) -> Result<(), Error> {
    let mut stored = None;
    loop {
        sleep(SAVE_INTERVAL).await;
        let current = Some((node.replica.progress.lock().clone(), node.replica.abstention.is_active()));
        if current != stored {
            node.replica
                .block(|replica| {
                    replica.save_progress();
                    replica.abstention.save()
                })
                .await?;
            stored = current;
        }
    }
}
