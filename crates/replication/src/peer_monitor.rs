//! The periodic work: polling the other nodes for their reports, and acting on those.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use crate::net::{PeerClient, Request};
use crate::node::RaftNode;
use crate::status::{PeerStatus, Report};
use crate::types::{Member, Metrics, Raft};
use crate::{Error, feature_level, log_retention, members, rollback};

const TICK: Duration = Duration::from_millis(50);
/// Short enough for a follower's disk alarm to block publishers before its reserve is used up.
pub const PROBE_INTERVAL: Duration = Duration::from_millis(200);

pub async fn run(node: &Arc<RaftNode>) -> Result<(), Error> {
    let (mut changes, mut next_disk_check) = (None, Instant::now());
    loop {
        if next_disk_check <= Instant::now() {
            next_disk_check = Instant::now() + PROBE_INTERVAL;
            node.replica.has_disk_alarm.store(node.host.health().has_disk_alarm, Ordering::Relaxed);
        }
        let metrics = node.metrics();
        let members =
            metrics.iter().flat_map(|it| it.membership_config.nodes()).map(|(_, member)| member.clone());
        node.listed_members().chain(members).for_each(|member| start_probe(node, member));
        node.update_route();
        if let Some((raft, metrics)) = node.raft.get().zip(metrics) {
            metrics.running_state.clone().map_err(Error::raft)?;
            log_retention::purge_log(node, raft, &metrics).await?;
            check_peers(node, raft, &metrics);
            // A leader's log is the one that counts.
            if node.engine.borrow().is_some() {
                rollback::resume_voting(node);
            }
            let changes = changes.get_or_insert_with(|| raft.server_metrics());
            tokio::select! {
                biased;
                Ok(()) = changes.changed() => {}
                _ = timeout(TICK, node.route_wakeup.notified()) => {}
            }
        } else {
            sleep(TICK).await;
        }
    }
}

fn start_probe(node: &Arc<RaftNode>, member: Member) {
    let mut peer_statuses = node.peer_statuses.lock();
    if member.name != node.config.node && !peer_statuses.contains_key(&member.name) {
        let report = Err("it has not answered yet".into());
        peer_statuses.insert(
            member.name.clone(),
            PeerStatus {
                member: member.clone(),
                heard_at: Instant::now(),
                report,
                asked_at: Instant::now(),
                is_refused: false,
            },
        );
        tokio::spawn(probe(Arc::clone(node), member));
    }
}

async fn probe(node: Arc<RaftNode>, member: Member) {
    let (mut peer_client, name, mut was_reached) =
        (PeerClient::new(&node, &member, None), &member.name, None);
    let mut last_run = None;
    let is_same = |other: &Member| other.name == member.name && other.address == member.address;
    let is_member =
        || node.metrics().is_some_and(|it| it.membership_config.nodes().any(|(_, it)| is_same(it)));
    while node.listed_members().any(|listed| listed.name == *name) || is_member() {
        let (asked_at, report) = (Instant::now(), peer_client.ask::<Report>(Request::Report).await);
        let is_refused = report.as_ref().is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused);
        let report = report.map_err(|error| error.to_string()).and_then(|report| match &report.name {
            found if found == name => Ok(report),
            found => Err(format!("the node at its address calls itself {found}")),
        });
        if let Some(report) =
            report.as_ref().ok().filter(|it| it.cluster_membership == node.replica.cluster_membership())
        {
            if let Err(error) = feature_level::check(report.feature_level, node.replica.max_feature_level) {
                return node.host.fail(error.into());
            }
            rollback::compare(&node, report, last_run.replace(report.start.run) != Some(report.start.run));
        }
        match (&report, was_reached.replace(report.is_ok())) {
            (Ok(_), None | Some(false)) => info!(node = name, "a node is within reach"),
            (Err(cause), None | Some(true)) => warn!(node = name, cause, "a node is out of reach"),
            _ => {}
        }
        if let Some(status) = node.peer_statuses.lock().get_mut(name) {
            status.heard_at = if report.is_ok() { Instant::now() } else { status.heard_at };
            (status.report, status.asked_at, status.is_refused) = (report, asked_at, is_refused);
        }
        sleep(if node.replica.has_data() { PROBE_INTERVAL } else { TICK }).await;
    }
    node.peer_statuses.lock().remove(name);
}

fn check_peers(node: &Arc<RaftNode>, raft: &Raft, metrics: &Metrics) {
    let mut peers = Vec::new();
    for (&id, member) in metrics.membership_config.nodes().filter(|(id, _)| **id != node.id) {
        peers.extend(node.last_report(Some(id), &member.name).0.map(|report| report.health));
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
