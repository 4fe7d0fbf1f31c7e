//! From the running engine's connections to their images. Replaying the journal must give the same.

use leveret_model::{ConnectionId, ConsumerId, SessionId};

use super::clients::Clients;
use super::connection::{Connection, Endpoint};
use super::session_state::{PublishMode, Session};
use super::unacked::Held;
use crate::queue::settlement::{self, Settlement};
use crate::queue::table::Queues;
use crate::runtime::Context;
use crate::state::connections::ConnectionChange;
use crate::state::connections::image::{ConnectionImage, HeldImage, SessionImage};

/// It takes time in proportion to the unsettled deliveries.
pub(crate) fn of_all(clients: &Clients, queues: &Queues) -> Vec<ConnectionImage> {
    clients
        .by_origin
        .values()
        .filter_map(|id| of_connection(clients, queues, &clients.connections[id]))
        .collect()
}

/// The connection has been opened. If it comes through a gateway, it is replicated from now on.
pub(super) fn begin_journalling(clients: &mut Clients, queues: &Queues, cx: &mut Context, id: ConnectionId) {
    clients.connection(id).forwarded.iter_mut().for_each(|forwarded| forwarded.is_journalled = true);
    if let Some(image) = of_connection(clients, queues, &clients.connections[&id]) {
        clients.record(cx, id, ConnectionChange::Opened(image.into()));
    }
}

fn of_connection(clients: &Clients, queues: &Queues, connection: &Connection) -> Option<ConnectionImage> {
    let forwarded = connection.forwarded.as_ref().filter(|it| it.is_journalled)?;
    let Endpoint::Network { peer, local } = connection.endpoint else { return None };
    let sessions = connection.sessions.iter().map(|(&number, session)| {
        (number, of_session(clients, queues, SessionId { connection: connection.id, number }, session))
    });
    Some(ConnectionImage {
        id: connection.id,
        origin: forwarded.origin,
        peer,
        local,
        phase: connection.phase,
        user: connection.user_name(),
        vhost: connection.vhost,
        details: connection.details.clone(),
        is_blocked: connection.is_blocked,
        requests: forwarded.requests.iter().map(|(&number, requests)| (number, requests.progress)).collect(),
        events: forwarded.events.clone(),
        sessions: sessions.collect(),
        external: connection.authorization.as_ref().map(|it| it.user().clone().into()),
        link: connection.link,
    })
}

fn of_session(clients: &Clients, queues: &Queues, at: SessionId, session: &Session) -> SessionImage {
    let of_held = |held: &Held, staged: Option<Settlement>| {
        let Held { tag, queue, position, size, consumer, is_late, .. } = *held;
        let dead =
            queues.get(queue).filter(|_| is_late).and_then(|it| settlement::dead_message(it, position.id));
        let dead = dead.filter(|(delivery, _)| *delivery == (at, tag)).map(|(_, dead)| dead.clone().into());
        let latest = queues.get(queue).and_then(|queue| queue.outstanding()?.latest(position.id));
        let tracking =
            latest.filter(|it| (it.session, it.tag) == (at, tag)).map(|it| it.tracking.clone().into());
        let ended = consumer.filter(|id| !clients.consumers.contains_key(id));
        let tracked_name =
            ended.and_then(|id| queues.get(queue)?.stream()?.readers.tracked_name(id).cloned());
        (tag, HeldImage { queue, position, size, consumer, is_late, staged, tracking, dead, tracked_name })
    };
    let staged =
        session.staged_settlements().iter().map(|(held, settlement)| of_held(held, Some(*settlement)));
    let cursor = |id: &ConsumerId| {
        Some((*id, queues[clients.consumers[id].queue].stream()?.readers.cursor(*id).image()))
    };
    SessionImage {
        settings: session.settings(),
        published: if let PublishMode::Confirmed { published } = session.mode { published } else { 0 },
        last_tag: session.last_tag,
        consumers: session.consumers.values().map(|&id| (id, clients.consumers[&id].image())).collect(),
        cursors: session.consumers.values().filter_map(cursor).collect(),
        held: session.unacked.iter().map(|held| of_held(held, None)).chain(staged).collect(),
    }
}
