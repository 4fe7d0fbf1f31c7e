//! What a shovel leaves behind when it is deleted or changed: its stored offset, and the queue that it has for an exchange.

use std::time::Duration;

use leveret_model::{Conditions, QueueRef, Reply, SessionRequest};
use tokio::time::timeout;
use tracing::warn;

use super::route::Shovel;
use crate::link::Link;
use crate::peer::{Failure, shares_uri};
use crate::stored_offset;

const TIMEOUT: Duration = Duration::from_secs(10);

/// `successor` is what is now defined under its name.
pub(super) async fn after(link: &Link<'_, Shovel>, successor: Option<&Shovel>) {
    let (shovel, queue) = (link.route, link.route.source_queue());
    let of_same_queue = successor.filter(|it| it.source_queue() == queue);
    let of_same_broker =
        of_same_queue.filter(|it| shares_uri(&it.definition.source.uris, &shovel.definition.source.uris));
    if of_same_broker.is_none() {
        stored_offset::store(link, None);
    }
    let (Some(old), name) = (shovel.binding(), shovel.name.to_string()) else { return };
    let requests = match (of_same_broker.and_then(Shovel::binding), of_same_queue) {
        (Some(new), _) if (&new.source, &new.routing_key) == (&old.source, &old.routing_key) => return,
        // In this order, no message that both match is missed.
        (Some(new), _) => vec![SessionRequest::Bind(new.into()), SessionRequest::Unbind(old.into())],
        // The two addresses may be those of one broker, where the queue is still in use.
        (None, Some(_)) => {
            return warn!(
                link = name,
                queue, "shovel has a new source; if its queue is left at the old one, empty and delete it"
            );
        }
        (None, None) => {
            vec![SessionRequest::DeleteQueue(QueueRef::Named(queue.as_str().into()), Conditions::default())]
        }
    };
    let reason = match timeout(TIMEOUT, ask_all(link, requests)).await {
        Ok(Ok(Reply::Count(messages @ 1..))) => {
            return warn!(
                link = name,
                queue, messages, "shovel's queue is deleted with the messages that waited in it"
            );
        }
        Ok(Ok(_)) => return,
        Ok(Err(failure)) => failure.to_string(),
        Err(_) => "its source does not answer".into(),
    };
    warn!(
        link = name,
        queue, reason, "shovel's queue or its old binding is left at its source; delete it there"
    );
}

/// Returns the last reply.
async fn ask_all(link: &Link<'_, Shovel>, requests: Vec<SessionRequest>) -> Result<Reply, Failure> {
    let (mut peer, mut outcome) =
        (link.connect(&link.settings.source_uris, "source").await?, Ok(Reply::Done));
    for request in requests {
        if outcome.is_ok() {
            outcome =
                peer.ask(request).await.map_err(|cause| Failure::of("source", &peer.location.uri, cause));
        }
    }
    peer.close().await;
    outcome
}
