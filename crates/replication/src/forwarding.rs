//! Keeps this node's gateway linked to whichever engine leads, be it this node's own.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::FutureExt;
use leveret_gateway::{FromLeader, Gateway, ToLeader};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::debug;

use crate::net::Request;
use crate::node::RaftNode;
use crate::types::NodeId;
use crate::{LeaderRoute, link};

const RETRY_DELAY: Duration = Duration::from_millis(10);

/// Detaches the gateway when it is dropped, however the link has ended.
struct Attached<'a>(&'a RaftNode);

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.0.host.with_gateway(&mut Gateway::detach);
    }
}

pub async fn run(node: &Arc<RaftNode>) -> Infallible {
    let mut route = node.route.subscribe();
    loop {
        let found = route.borrow_and_update().clone();
        let cause = match (&found, node.host.unreadiness()) {
            (LeaderRoute::Unavailable(reason), _) => reason.clone(),
            (_, Some(reason)) => reason.into(),
            _ => {
                // While no other leader is known, a link that still works is the best there is.
                let has_moved = route.wait_for(|route| *route != found && route.refusal().is_none());
                let ended = forward(node, &found)
                    .or(async { has_moved.await.map(drop).map_err(io::Error::other) })
                    .await;
                let Err(error) = ended else { continue };
                debug!(%error, "the link to the leader has ended");
                format!("cannot reach the leader: {error}")
            }
        };
        node.host.with_gateway(&mut |gateway| gateway.set_leaderless_cause(cause.clone()));
        if *route.borrow() == found {
            _ = timeout(RETRY_DELAY, route.changed()).await;
        }
    }
}

async fn forward(node: &Arc<RaftNode>, route: &LeaderRoute) -> io::Result<()> {
    if let LeaderRoute::Remote { leader, .. } = *route {
        return forward_to(node, leader).await;
    }
    let own = node.engine.borrow().as_ref().map(|engine| engine.open_link(node.gateway_id()));
    let (sender, incoming) = own.ok_or_else(|| io::Error::other("this node leads no more"))?;
    exchange(node, |messages| sender.send(messages), incoming).await
}

async fn forward_to(node: &Arc<RaftNode>, leader: NodeId) -> io::Result<()> {
    let own = node.gateway_id();
    let socket = node.peer_client(leader)?.open(Request::Attach { node: own.node, run: own.run }).await?;
    let ((to_socket, outgoing), (from_socket, incoming)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let carried = link::carry(socket, node.leader_timeout(), outgoing, move |messages| {
        drop(from_socket.send(messages))
    });
    exchange(node, |messages| drop(to_socket.send(messages)), incoming).or(carried).await
}

/// The gateway's own windows bound what waits in the channels.
async fn exchange(
    node: &RaftNode,
    send: impl Fn(Vec<ToLeader>),
    mut incoming: UnboundedReceiver<Vec<FromLeader>>,
) -> io::Result<()> {
    node.host.with_gateway(&mut |gateway| {
        gateway.attach();
        gateway.set_leaderless_cause(
            "the leader has been silent for longer than cluster.failover_timeout".into(),
        );
    });
    let (_attached, mut received, mut next_heartbeat) = (Attached(node), Vec::new(), Instant::now());
    let mut timer = Box::pin(sleep_until(next_heartbeat));
    loop {
        let (mut messages, mut due_in_ms, now) = (Vec::new(), None, Instant::now());
        node.host.with_gateway(&mut |gateway| {
            received.drain(..).for_each(|message| gateway.receive(message));
            (messages, due_in_ms) = (gateway.take_for_leader(), gateway.ms_until_due_for_leader());
        });
        if !messages.is_empty() || now >= next_heartbeat {
            next_heartbeat = now + node.heartbeat_interval();
            send(messages);
        }
        if due_in_ms == Some(0) {
            continue;
        }
        let due = due_in_ms.map_or(next_heartbeat, |ms| next_heartbeat.min(now + Duration::from_millis(ms)));
        if timer.is_elapsed() || due < timer.deadline() {
            timer.as_mut().reset(due);
        }
        tokio::select! {
            biased;
            next = incoming.recv() => received = next.ok_or_else(|| io::Error::other("it has closed the link"))?,
            () = node.host.gateway_wakeup().notified() => {}
            () = &mut timer => {}
        }
    }
}
