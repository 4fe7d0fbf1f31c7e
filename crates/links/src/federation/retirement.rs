//! Removing a federated exchange's queue from its upstream, once the link is no longer wanted.
//!
//! The upstream has confirmed the messages in that queue. So it is first unbound, then emptied into the exchange, and
//! only then deleted.

use std::time::Duration;

use leveret_client::Error;
use leveret_model::{Actor, Command, Conditions, Destination, QueueRef, Reply, SessionRequest};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::bindings::{SUFFIXES, delete_internal_exchange};
use super::exchange::ExchangeRoute;
use super::link::Defined;
use crate::link::Link;
use crate::peer::{Peer, find_queue};
use crate::{Links, State};

/// It gives up after this long without moving a message.
const PATIENCE: Duration = Duration::from_secs(600);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// The upstream may take a moment to see that the link's own consumer has gone.
const CONSUMER_CHECKS: u32 = 4;
const NOT_ALLOWED: u16 = 530;

enum Found {
    Nothing,
    /// Another link uses the queue, such as one for the same upstream under another name.
    Consumer,
    Messages,
}

/// It ends early if a link with the same queue is defined, or the engine stops.
pub(super) async fn run(links: &Links, route: &ExchangeRoute<'_>, mut defined: watch::Receiver<Defined>) {
    let name = &route.federation.name;
    let retire_if_final = async {
        // A crash could otherwise bring back the policy, after its bindings have gone.
        match links.handle().execute::<()>(Actor::Operator, Command::AwaitDurable).await {
            Ok(Ok(())) => retire(links, route).await,
            _ => Ok(()),
        }
    };
    tokio::select! {
        biased;
        () = async { drop(defined.wait_for(|all| route.federation.has_successor_in(all)).await) } => {}
        outcome = retire_if_final => if let Err(reason) = outcome {
            warn!(link = name.to_string(), reason, "link's queue may be left on its upstream; empty and delete it there");
        },
    }
}

async fn retire(links: &Links, route: &ExchangeRoute<'_>) -> Result<(), String> {
    let (federation, mut deadline) = (route.federation, Instant::now() + PATIENCE);
    let (uris, name) = (&federation.upstream.uris, federation.connection_name());
    // Another address may lead to the same broker. Its link shows itself as the queue's consumer once it has started.
    while links
        .statuses()
        .iter()
        .any(|(other, it)| federation.is_sibling(other) && it.state == State::Starting)
    {
        sleep(CHECK_INTERVAL).await;
    }
    loop {
        let outcome = match Peer::open(links.handle(), uris, &name, "upstream").await {
            Ok(mut peer) => {
                let outcome = delete_if_done(links, route, &mut peer).await;
                peer.close().await;
                outcome
            }
            Err(failure) => Err(failure.cause),
        };
        let reason = match outcome {
            Ok(Found::Nothing | Found::Consumer) => return Ok(()),
            Ok(Found::Messages) => {
                forward_rest(links, route, &mut deadline).await;
                "its messages could not be forwarded".into()
            }
            Err(refusal @ Error::ConnectionClosed { code: Error::ACCESS_REFUSED | NOT_ALLOWED, .. }) => {
                return Err(refusal.to_string());
            }
            Err(error) => {
                sleep(federation.upstream.reconnect_delay.min(PATIENCE)).await;
                error.to_string()
            }
        };
        if Instant::now() >= deadline {
            return Err(reason);
        }
    }
}

fn has_exchange(links: &Links, route: &ExchangeRoute<'_>) -> bool {
    let id = Destination::Exchange(route.exchange.id);
    links.handle().read(|engine| engine.federation().view(id).is_some()).unwrap_or(true)
}

/// A quorum queue of RabbitMQ cannot be deleted "if empty", so this looks first. Nothing can reach it by then.
async fn delete_if_done(links: &Links, route: &ExchangeRoute<'_>, peer: &mut Peer) -> Result<Found, Error> {
    let queue = route.queue_name(peer);
    for check in 1.. {
        match peer.ask_unless(Error::NOT_FOUND, find_queue(&queue)).await? {
            Some(Reply::Queue { consumers: 0, .. }) => break,
            Some(_) if check < CONSUMER_CHECKS => sleep(CHECK_INTERVAL).await,
            Some(_) => return Ok(Found::Consumer),
            None => return Ok(Found::Nothing),
        }
    }
    for suffix in SUFFIXES {
        delete_internal_exchange(peer, &queue, suffix).await?;
    }
    let is_empty = matches!(peer.ask(find_queue(&queue)).await?, Reply::Queue { ready: 0, .. });
    if !is_empty && has_exchange(links, route) {
        return Ok(Found::Messages);
    }
    let reply = peer.ask(SessionRequest::DeleteQueue(QueueRef::Named(queue), Conditions::default())).await?;
    let messages = if let Reply::Count(count) = reply { count } else { 0 };
    info!(link = route.federation.name.to_string(), messages, "link's queue is deleted from its upstream");
    Ok(Found::Nothing)
}

/// Runs the link until the queue seems empty. Each message that it moves puts off the deadline.
async fn forward_rest(links: &Links, route: &ExchangeRoute<'_>, deadline: &mut Instant) {
    let (federation, registration) =
        (route.federation, &links.register_unlisted(route.federation.name.clone()));
    let (settings, cluster_id) = (&federation.link_settings(), &federation.cluster_id);
    let stop_when_done = async {
        let mut forwarded = 0;
        loop {
            sleep(CHECK_INTERVAL).await;
            let status = registration.status();
            if std::mem::replace(&mut forwarded, status.forwarded) < status.forwarded {
                *deadline = Instant::now() + PATIENCE;
            }
            let is_done = (status.state, status.backlog, status.pending) == (State::Running, Some(0), 0);
            if is_done || Instant::now() >= *deadline || !has_exchange(links, route) {
                return registration.stop();
            }
        }
    };
    let link = Link { registration, settings, route, cluster_id, has_demand: None };
    tokio::join!(link.run(), stop_when_done);
}
