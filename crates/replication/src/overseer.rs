//! The chores that go by the clock: asking after the other nodes, finding the way, and shortening the log.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use leveret_config::FEWEST_NODES;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant as _, LogIdOptionExt};
use tokio::time::{sleep, timeout};
use tracing::{debug, info, warn};

use crate::net::{Caller, Request};
use crate::node::Node;
use crate::status::{Report, Sighting};
use crate::types::{Member, Metrics, Raft};
use crate::{Error, LeaderRoute, members, rollback};

const TICK: Duration = Duration::from_millis(50);
/// Short enough for a follower's disk alarm to block publishers before its reserve is used up.
const PROBE_INTERVAL: Duration = Duration::from_millis(200);
/// For a node that is there and catching up, the log is kept this many times as long.
const CATCH_UP_FACTOR: u64 = 16;

pub async fn oversee(node: &Arc<Node>) -> Result<(), Error> {
    let (mut changes, mut next_disk_check) = (None, Instant::now());
    loop {
        if next_disk_check <= Instant::now() {
            next_disk_check = Instant::now() + PROBE_INTERVAL;
            node.replica.has_disk_alarm.store(node.host.health().has_disk_alarm, Ordering::Relaxed);
        }
        let metrics = node.metrics();
        let members =
            metrics.iter().flat_map(|it| it.membership_config.nodes()).map(|(_, member)| member.clone());
        node.listed_members().chain(members).for_each(|member| watch(node, member));
        node.update_way();
        if let Some((raft, metrics)) = node.raft.get().zip(metrics) {
            metrics.running_state.clone().map_err(Error::raft)?;
            shorten_log(node, raft, &metrics).await?;
            look_after_followers(node, raft, &metrics);
            // A leader's log is the one that counts.
            if node.lease.lock().is_some() {
                rollback::resume_voting(node);
            }
            let changes = changes.get_or_insert_with(|| raft.server_metrics());
            tokio::select! {
                Ok(()) = changes.changed() => {}
                _ = timeout(TICK, node.way_bell.notified()) => {}
            }
        } else {
            sleep(TICK).await;
        }
    }
}

fn watch(node: &Arc<Node>, member: Member) {
    let mut sightings = node.sightings.lock();
    if member.name != node.config.node && !sightings.contains_key(&member.name) {
        let report = Err("it has not answered yet".into());
        sightings.insert(
            member.name.clone(),
            Sighting { member: member.clone(), heard_at: Instant::now(), report },
        );
        tokio::spawn(probe(Arc::clone(node), member));
    }
}

async fn probe(node: Arc<Node>, member: Member) {
    let (mut caller, name, mut was_reached) = (Caller::new(&node, &member, None), &member.name, None);
    let mut last_run = None;
    let is_member =
        || node.metrics().is_some_and(|it| it.membership_config.nodes().any(|(_, it)| *it == member));
    while node.config.peers.contains_key(name) || is_member() {
        let report = caller.ask::<Report>(Request::Report).await.map_err(|error| error.to_string());
        let report = report.and_then(|report| match &report.name {
            found if found == name => Ok(report),
            found => Err(format!("the node at its address calls itself {found}")),
        });
        if let Some(report) = report.as_ref().ok().filter(|it| it.affiliation == node.replica.affiliation()) {
            rollback::compare(&node, report, last_run.replace(report.start.run) != Some(report.start.run));
        }
        match (&report, was_reached.replace(report.is_ok())) {
            (Ok(_), None | Some(false)) => info!(node = name, "a node is within reach"),
            (Err(cause), None | Some(true)) => warn!(node = name, cause, "a node is out of reach"),
            _ => {}
        }
        if let Some(sighting) = node.sightings.lock().get_mut(name) {
            sighting.heard_at = if report.is_ok() { Instant::now() } else { sighting.heard_at };
            sighting.report = report;
        }
        sleep(if node.replica.has_data() { PROBE_INTERVAL } else { TICK }).await;
    }
    node.sightings.lock().remove(name);
}

impl Node {
    pub fn update_way(&self) {
        let way = self.find_way();
        self.way.send_if_modified(|known| {
            if !matches!(known, LeaderRoute::Unavailable(_)) {
                *self.last_open.lock() = tokio::time::Instant::now();
            }
            match (&*known, &way) {
                (LeaderRoute::Unavailable(before), LeaderRoute::Unavailable(reason)) if before == reason => {}
                (_, LeaderRoute::Unavailable(reason)) => info!(reason, "clients must wait"),
                _ => {}
            }
            std::mem::replace(known, way.clone()) != way
        });
    }

    fn find_way(&self) -> LeaderRoute {
        let Some(metrics) = self.metrics() else {
            return LeaderRoute::Unavailable(self.obstacle.lock().clone());
        };
        let is_heard = metrics.last_leader_contact.is_some_and(|at| at.elapsed() < self.patience());
        let has_core = self.lease.lock().is_some();
        match metrics.current_leader {
            _ if has_core && self.host.accepts_clients() => LeaderRoute::Local,
            Some(leader) if leader != self.id && is_heard => {
                LeaderRoute::Remote { leader, term: metrics.current_term }
            }
            _ => LeaderRoute::Unavailable(self.explain(&metrics)),
        }
    }

    fn explain(&self, metrics: &Metrics) -> String {
        let roster = metrics.membership_config.membership();
        let voters = roster.voter_ids().filter_map(|id| Some((id, &roster.get_node(&id)?.name)));
        let is_missing =
            |&(id, name): &(_, &String)| id != self.id && self.heard_from(Some(id), name).0.is_err();
        let mut missing: Vec<_> = voters.filter(is_missing).map(|(_, name)| name.as_str()).collect();
        missing.sort_unstable();
        let (count, was_admitted) = (roster.voter_ids().count(), self.replica.identity().was_admitted);
        if was_admitted
            && self.reported_leader().is_some_and(|(_, leader)| !leader.members.contains(&self.id))
        {
            "this node was removed from the cluster; empty its data directory to have it join again".into()
        } else if count == 0 {
            "this node has no data yet, and waits for a leader to send them".into()
        } else if count - missing.len() <= count / 2 {
            format!(
                "no majority: this node reaches {} of the cluster's {count} nodes, and needs {}; it does not reach {}",
                count - missing.len(),
                count / 2 + 1,
                missing.join(", ")
            )
        } else if count < FEWEST_NODES {
            format!("the cluster is forming: {count} of at least {FEWEST_NODES} nodes have its data")
        } else if let Some(name) = self.abstaining_node() {
            format!("the cluster has no leader: {name} {}", rollback::ABSTAINS)
        } else {
            "the cluster is electing a leader".into()
        }
    }

    fn abstaining_node(&self) -> Option<String> {
        if self.replica.abstention.is_active() {
            return Some(self.config.node.clone());
        }
        let sightings = self.sightings.lock();
        let mut reports = sightings.values().filter_map(|sighting| sighting.report.as_ref().ok());
        reports.find(|report| report.abstains).map(|report| report.name.clone())
    }
}

async fn shorten_log(node: &Node, raft: &Raft, metrics: &Metrics) -> Result<(), Error> {
    if node.replica.checkpointed() > metrics.snapshot {
        raft.trigger().snapshot().await.map_err(Error::raft)?;
    }
    let retention_bytes = node.config.log_retention_bytes;
    let is_there = |id| {
        let member = metrics.membership_config.membership().get_node(id);
        member.is_some_and(|member| node.heard_from(Some(*id), &member.name).1 < 4 * node.patience())
    };
    let followers = metrics.replication.iter().flatten().filter(|(id, _)| **id != node.id && is_there(*id));
    let needed = followers.map(|(_, matched)| matched.next_index()).min().unwrap_or(u64::MAX);
    // A node that is away can take a whole copy, but publishers cannot go on until the alarm ends.
    let for_absent_bytes =
        if node.replica.has_disk_alarm.load(Ordering::Relaxed) { 0 } else { retention_bytes };
    let kept = needed
        .max(node.replica.start_of_last(retention_bytes.saturating_mul(CATCH_UP_FACTOR)))
        .min(node.replica.start_of_last(for_absent_bytes));
    let kept = kept.min(metrics.snapshot.next_index());
    if kept > metrics.purged.next_index() {
        raft.trigger().purge_log(kept - 1).await.map_err(Error::raft)?;
    }
    Ok(())
}

fn look_after_followers(node: &Arc<Node>, raft: &Raft, metrics: &Metrics) {
    let mut peers = Vec::new();
    for (&id, member) in metrics.membership_config.nodes().filter(|(id, _)| **id != node.id) {
        let (report, silent_for) = node.heard_from(Some(id), &member.name);
        peers.extend(report.map(|report| report.health));
        // Its clients have gone elsewhere by now, and what they held must come free.
        if silent_for > node.patience() + PROBE_INTERVAL {
            node.host.close_proxied(id, "the node that this connection came through is out of reach");
        }
    }
    node.host.apply_peer_alarms(&peers);
    if metrics.state.is_leader() || metrics.last_leader_contact.is_some() {
        let is_member = |id: &_| metrics.membership_config.membership().get_node(id).is_some();
        node.replica.progress.lock().peers.retain(|id, _| is_member(id));
    }
    if metrics.state.is_leader() && metrics.membership_config.membership().get_joint_config().len() > 1 {
        let (node, raft) = (Arc::clone(node), raft.clone());
        tokio::spawn(async move {
            if let Err(error) = members::finish_change(&node, &raft).await {
                debug!(%error, "the change of members is not finished yet");
            }
        });
    }
}
