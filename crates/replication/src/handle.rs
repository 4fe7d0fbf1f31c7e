//! The handle through which the server and the API use the cluster.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use leveret_config::FEWEST_NODES;
use leveret_engine::Recovery;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::net::{Caller, Request};
use crate::node::Node;
use crate::types::NodeId;
use crate::{LeaderRoute, Lease, PeerSocket, ProxiedClient, Status, members};

const RETRY_DELAY: Duration = Duration::from_millis(10);
/// For a change that an operator has asked for.
const CHANGE_PATIENCE: Duration = Duration::from_secs(15);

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
    #[error("the change has not finished, and may yet: {0}")]
    Unfinished(String),
}

/// A connection that the leader takes for a client's own.
pub struct ProxyStream {
    pub stream: PeerSocket,
    /// Ready once that node leads no more, or is out of reach.
    pub ended: Pin<Box<dyn Future<Output = ()> + Send>>,
}

#[derive(Clone)]
pub struct ClusterHandle(pub(crate) Arc<Node>);

impl ClusterHandle {
    pub fn leader_route(&self) -> LeaderRoute {
        self.0.way.borrow().clone()
    }

    /// As `way`, but waits out an election. A way that has long been closed is not waited for.
    pub async fn await_leader_route(&self) -> LeaderRoute {
        let (mut way, deadline) =
            (self.0.way.subscribe(), *self.0.last_open.lock() + self.election_patience());
        drop(timeout_at(deadline, way.wait_for(|way| !matches!(way, LeaderRoute::Unavailable(_)))).await);
        let (found, lease) = (self.leader_route(), self.0.lease.lock().clone());
        match lease {
            // Another node may lead by now, so this one's state may be stale.
            Some(lease) if found == LeaderRoute::Local && !lease.wait().await => {
                LeaderRoute::Unavailable("this node has lost its majority".into())
            }
            _ => found,
        }
    }

    /// Whether this node has a core, and no other can have been elected since.
    pub fn has_lease(&self) -> bool {
        self.0.lease.lock().as_ref().is_some_and(Lease::is_valid)
    }

    pub fn has_stopped(&self) -> bool {
        *self.0.is_leaving.borrow()
    }

    /// Something that `ClusterHost::accepts_clients` depends on has changed.
    pub fn refresh_leader_route(&self) {
        self.0.way_bell.notify_one();
    }

    fn election_patience(&self) -> Duration {
        2 * self.0.patience()
    }

    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// The state as a follower has it. `None` on a leader, or in a busy moment.
    pub fn with_state<T>(&self, look: impl FnOnce(&Recovery) -> T) -> Option<T> {
        self.0.replica.with_state(look)
    }

    fn caller(&self, leader: NodeId) -> io::Result<Caller> {
        // A node that is still catching up knows the leader's name only from its report.
        let member = self.0.member(leader).or_else(|| self.0.reported_leader().map(|(member, _)| member));
        let member = member.ok_or_else(|| io::Error::other("its address is not known yet"))?;
        Ok(Caller::new(&self.0, &member, Some(leader)))
    }

    /// Connects a client to the leader, even if that has become this node meanwhile. The error is for the client.
    pub async fn proxy(&self, client: ProxiedClient) -> Result<ProxyStream, String> {
        let deadline = Instant::now() + self.election_patience();
        loop {
            let found = self.await_leader_route().await;
            let leader = match found {
                LeaderRoute::Local => self.0.id,
                LeaderRoute::Remote { leader, .. } => leader,
                LeaderRoute::Unavailable(reason) => return Err(reason),
            };
            let mut way = self.0.way.subscribe();
            let mut ended = Box::pin(async move { drop(way.wait_for(|way| *way != found).await) });
            let request = Request::Proxy { via: self.0.id, client: client.clone() };
            tokio::select! {
                opened = async { self.caller(leader)?.open(request).await } => match opened {
                    Ok(stream) => return Ok(ProxyStream { stream, ended }),
                    Err(error) if Instant::now() >= deadline => return Err(format!("cannot reach the leader: {error}")),
                    Err(_) => sleep(RETRY_DELAY).await,
                },
                () = &mut ended => {}
            }
        }
    }

    /// Has the leader tell this node's clients that it is stopping, if it can be reached.
    pub async fn announce_shutdown(&self) {
        if let LeaderRoute::Remote { leader, .. } = self.leader_route()
            && let Ok(mut caller) = self.caller(leader)
        {
            drop(caller.ask::<()>(Request::Leave { id: self.0.id }).await);
        }
    }

    pub async fn forget(&self, name: &str) -> Result<(), Refusal> {
        let (node, name) = (Arc::clone(&self.0), name.to_owned());
        // It goes on if the operator hangs up.
        let change = tokio::spawn(async move {
            members::forget(&node, node.raft.get().ok_or(Refusal::NotLeader)?, &name).await
        });
        let unfinished = |cause: &dyn ToString| Refusal::Unfinished(cause.to_string());
        timeout(CHANGE_PATIENCE, change).await.map_err(|it| unfinished(&it))?.map_err(|it| unfinished(&it))?
    }

    /// Makes the node of that name the leader, or else any other. Returns once it is.
    pub async fn hand_over(&self, name: Option<&str>) -> Result<(), Refusal> {
        // One that has just come back may need a moment.
        let deadline = Instant::now() + self.0.patience();
        let successor = loop {
            match members::successor(&self.0, name) {
                Err(Refusal::NoSuccessor) if Instant::now() < deadline => sleep(RETRY_DELAY).await,
                found => break found?,
            }
        };
        if successor == self.0.id {
            return Ok(());
        }
        let mut way = self.0.way.subscribe();
        self.0.successor.send_replace(Some(successor));
        let has_taken_over =
            way.wait_for(|way| matches!(way, LeaderRoute::Remote { leader, .. } if *leader == successor));
        match timeout(CHANGE_PATIENCE, has_taken_over).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Refusal::Unfinished("that node has not taken over".into())),
        }
    }
}
