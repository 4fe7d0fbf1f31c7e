//! The handle through which the node and the API use the cluster.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use leveret_config::FEWEST_NODES;
use leveret_engine::DurableState;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::net::Request;
use crate::node::RaftNode;
use crate::peer_monitor::PROBE_INTERVAL;
use crate::{LeaderRoute, PeerSocket, Status, Task, members};

const RETRY_DELAY: Duration = Duration::from_millis(10);
/// How long to wait for a change that an operator has asked for.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(15);

/// Why an operator's request was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("this node does not lead the cluster")]
    NotLeader,
    #[error("the cluster has no node named {0}")]
    NoSuchNode(String),
    #[error("a cluster needs {FEWEST_NODES} nodes; add another before you remove this one")]
    TooFew,
    #[error("too few of the nodes that would remain are within reach")]
    NoMajorityLeft,
    #[error("no such node is within reach and up to date")]
    NoSuccessor,
    #[error("the node that would lead is drained; revive it first")]
    Drained,
    #[error(transparent)]
    UnsupportedLevel(#[from] crate::UnsupportedLevel),
    #[error("the change has not finished, and may yet: {0}")]
    Unfinished(String),
}

/// A connection to the leader, which takes its bytes as an HTTP request of the proxied client.
pub struct ProxyStream {
    pub socket: PeerSocket,
    /// Ready once that node leads no more, or is out of reach.
    pub ended: Task<'static>,
}

/// Gives any thread or task access to a running [`Cluster`](crate::Cluster). Clones are cheap.
///
/// For each HTTP request, [`Self::await_leader_route`] says who serves it, and [`Self::proxy`] connects it to
/// the leader. [`Self::status`], [`Self::forget`] and [`Self::hand_over`] are for operators; the last two
/// work only on the leader.
#[derive(Clone)]
pub struct ClusterHandle(pub(crate) Arc<RaftNode>);

impl ClusterHandle {
    pub fn leader_route(&self) -> LeaderRoute {
        self.0.route.borrow().clone()
    }

    /// As `leader_route`, but waits out an election. It does not wait if there has long been no leader.
    pub async fn await_leader_route(&self) -> LeaderRoute {
        let (mut route, deadline) =
            (self.0.route.subscribe(), *self.0.last_available.lock() + self.election_wait());
        drop(
            timeout_at(deadline, route.wait_for(|route| !matches!(route, LeaderRoute::Unavailable(_)))).await,
        );
        let (found, lease) =
            (self.leader_route(), self.0.engine.borrow().as_ref().map(|it| it.lease.clone()));
        match lease {
            // Another node may lead by now, so this one's state may be stale.
            Some(lease) if found == LeaderRoute::Local && !lease.wait().await => {
                LeaderRoute::Unavailable("this node has lost its majority".into())
            }
            _ => found,
        }
    }

    /// Whether this node has an engine, and no other can have been elected since.
    pub fn has_lease(&self) -> bool {
        self.0.engine.borrow().as_ref().is_some_and(|engine| engine.lease.is_valid())
    }

    pub fn has_stopped(&self) -> bool {
        *self.0.is_stopping.borrow()
    }

    /// Wakes the task that looks for the leader. Call it when `unreadiness` of the host may have changed.
    pub fn refresh_leader_route(&self) {
        self.0.route_wakeup.notify_one();
    }

    fn election_wait(&self) -> Duration {
        2 * self.0.leader_timeout()
    }

    pub fn names_by_id(&self) -> BTreeMap<u64, String> {
        let Some(metrics) = self.0.metrics() else { return BTreeMap::new() };
        metrics.membership_config.nodes().map(|(&id, member)| (id, member.name.clone())).collect()
    }

    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// Runs `inspect` on a follower's copy of the state. `None` on a leader, or if the state stays locked.
    pub fn with_state<T>(&self, inspect: impl FnOnce(&DurableState) -> T) -> Option<T> {
        self.0.replica.with_state(inspect)
    }

    /// Connects an HTTP client to the leader, even if that has become this node meanwhile. The error is for the client.
    pub fn proxy(&self, peer: Option<SocketAddr>) -> Task<'_, Result<ProxyStream, String>> {
        Box::pin(self.connect_to_leader(peer))
    }

    async fn connect_to_leader(&self, peer: Option<SocketAddr>) -> Result<ProxyStream, String> {
        let deadline = Instant::now() + self.election_wait();
        loop {
            let found = self.await_leader_route().await;
            let leader = match found {
                LeaderRoute::Local => self.0.id,
                LeaderRoute::Remote { leader, .. } => leader,
                LeaderRoute::Unavailable(reason) => return Err(reason),
            };
            let mut route = self.0.route.subscribe();
            let mut ended = Box::pin(async move { drop(route.wait_for(|route| *route != found).await) });
            let request = Request::Http { peer };
            tokio::select! {
                opened = async { self.0.peer_client(leader)?.open(request).await } => match opened {
                    Ok(socket) => return Ok(ProxyStream { socket, ended }),
                    Err(error) if Instant::now() >= deadline => return Err(format!("cannot reach the leader: {error}")),
                    Err(_) => sleep(RETRY_DELAY).await,
                },
                () = &mut ended => {}
            }
        }
    }

    /// A drained node leads only while no other can.
    pub fn set_drained(&self, is_drained: bool) {
        self.0.is_drained.store(is_drained, Ordering::Relaxed);
    }

    /// Waits until a drained node has handed over, or for a while if no other node can lead.
    pub fn await_drained(&self) -> Task<'_> {
        Box::pin(async {
            let mut route = self.0.route.subscribe();
            let is_elsewhere = route.wait_for(|route| matches!(route, LeaderRoute::Remote { .. }));
            drop(timeout(2 * self.0.leader_timeout(), is_elsewhere).await);
        })
    }

    pub fn forget<'a>(&'a self, name: &'a str) -> Task<'a, Result<(), Refusal>> {
        Box::pin(self.remove_member(name))
    }

    async fn remove_member(&self, name: &str) -> Result<(), Refusal> {
        let (node, name) = (Arc::clone(&self.0), name.to_owned());
        // Spawned, so that the change goes on if the operator hangs up.
        let change = tokio::spawn(async move {
            members::forget(&node, node.raft.get().ok_or(Refusal::NotLeader)?, &name).await
        });
        let unfinished = |cause: &dyn ToString| Refusal::Unfinished(cause.to_string());
        timeout(CHANGE_TIMEOUT, change).await.map_err(|it| unfinished(&it))?.map_err(|it| unfinished(&it))?
    }

    /// Makes the node of that name the leader, or else any other. Returns once it is.
    pub async fn hand_over(&self, name: Option<&str>) -> Result<(), Refusal> {
        if members::successor(&self.0, name).is_ok_and(|successor| successor == self.0.id) {
            return Ok(());
        }
        // The next reports show a drain or a revival that has just ended.
        sleep(PROBE_INTERVAL * 3 / 2).await;
        // A node that has just come back may need a moment to catch up.
        let deadline = Instant::now() + self.0.leader_timeout();
        let successor = loop {
            match members::successor(&self.0, name) {
                Err(Refusal::NoSuccessor) if Instant::now() < deadline => sleep(RETRY_DELAY).await,
                found => break found?,
            }
        };
        // It would hand back at once.
        if members::is_drained(&self.0, successor) {
            return Err(Refusal::Drained);
        }
        let mut route = self.0.route.subscribe();
        self.0.successor.send_replace(Some(successor));
        let has_taken_over = route
            .wait_for(|route| matches!(route, LeaderRoute::Remote { leader, .. } if *leader == successor));
        match timeout(CHANGE_TIMEOUT, has_taken_over).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Refusal::Unfinished("that node has not taken over".into())),
        }
    }
}
