//! The requests of shovels and federation links. A message and the proof that it was taken are in one entry of the
//! journal: either its id at the source, or the source's own ack.

use leveret_model::{
    BatchNumber, ConnectionId, DeliveryTag, Error, ErrorKind, FeatureLevel, LinkRequest, LinkSource,
    LocalKind, Name, Publish, PublishOutcome, Reply, SessionId, SourceId, TagRange, Token,
};

use super::backlog::{Refusal, Wait};
use super::clients::Clients;
use super::connection::{Connection, Endpoint};
use super::publish::{Takers, publish_with};
use super::{close, settle};
use crate::journal::record::{Change, LinkKey};
use crate::queue::settlement::Settlement;
use crate::runtime::Context;
use crate::state::State;
use crate::state::connections::ConnectionChange;

/// The one session of a local connection.
const LOCAL_SESSION: u16 = 0;
/// A stored offset is kept as an id with this arrival time, which makes it the last to be forgotten.
const OFFSET: u64 = u64::MAX;

/// The connection's link, once the journal has room for its records.
fn claimed_link(clients: &mut Clients, cx: &Context, id: ConnectionId) -> Result<LinkKey, Refusal> {
    let unclaimed = || ErrorKind::Forced.because("the connection has not claimed a link");
    let link = clients.connection(id).link.ok_or_else(unclaimed)?;
    if cx.storage.is_behind(true) { Err(Refusal::Wait(Wait::Capacity)) } else { Ok(link) }
}

/// Returns the reply, if the request has one.
pub(super) fn execute(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    request: &LinkRequest,
) -> Result<Option<Reply>, Refusal> {
    if let LinkRequest::Claim(name) = request {
        return Ok(Some(Reply::Count(claim(clients, state, cx, at, name)?.0)));
    }
    let link = claimed_link(clients, cx, at.connection)?;
    match *request {
        LinkRequest::Claim(_) => {}
        LinkRequest::Forward(ref stored, source) => {
            forward(clients, state, cx, (at, link), &stored.publish(), source)?
        }
        LinkRequest::Forget(ref ids) => forget(state, cx, link, ids),
        LinkRequest::SetOffset(offset) => {
            let stored = state.forwarded_ids.newest(link);
            forget(state, cx, link, stored.as_slice());
            offset
                .into_iter()
                .for_each(|number| remember(state, cx, link, SourceId { arrival_ms: OFFSET, number }));
        }
        LinkRequest::Offset => {
            return Ok(Some(
                state.forwarded_ids.newest(link).map_or(Reply::Empty, |it| Reply::Count(it.number)),
            ));
        }
    }
    Ok(None)
}

fn remember(state: &mut State, cx: &mut Context, link: LinkKey, id: SourceId) {
    state.commit_unaudited(cx, Change::LinkForwarded(link, vec![id]));
    state.forwarded_ids.excess().into_iter().for_each(|change| state.commit_unaudited(cx, change));
}

fn forget(state: &mut State, cx: &mut Context, link: LinkKey, ids: &[SourceId]) {
    cx.meter.add_each(ids.len());
    let known: Vec<_> = ids.iter().copied().filter(|&id| state.forwarded_ids.contains(link, id)).collect();
    if !known.is_empty() {
        state.commit_unaudited(cx, Change::LinkForgot(link, known));
    }
}

fn claim(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    name: &Name,
) -> Result<LinkKey, Error> {
    if cx.settings.is_clustered && cx.settings.feature_level < FeatureLevel::SECOND {
        return Err(ErrorKind::NotAllowed.because("links need every node of the cluster to be upgraded"));
    }
    let connection = clients.connection(at.connection);
    // With the user in it, nobody can close another user's link, or have its messages taken for duplicates.
    let of_user = cx.storage.salt.hash(connection.vhost.0, &connection.user_name());
    let of_user = connection.backend().map_or(of_user, |backend| cx.storage.salt.hash(of_user.0, backend));
    let link = LinkKey(cx.storage.salt.hash(of_user.0, name).0);
    if *connection.link.get_or_insert(link) != link {
        return Err(Error::invalid("the connection has claimed another link"));
    }
    clients.record(cx, at.connection, ConnectionChange::LinkClaimed(link));
    clients.set_refusing(cx, at, false);
    if let Some(earlier) = clients.link_connections.get(&link).copied().filter(|&id| id != at.connection) {
        let error = ErrorKind::Forced.because("its link has connected again");
        close::abort(clients, state, cx, earlier, Token::default(), error);
    }
    clients.link_connections.insert(link, at.connection);
    Ok(link)
}

fn forward(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    (at, link): (SessionId, LinkKey),
    publish: &Publish<'_>,
    source: LinkSource,
) -> Result<(), Refusal> {
    if !clients.session(at).has_confirms() {
        return Err(Error::invalid("a link can forward messages only with confirms").into());
    }
    let was_taken = match source {
        LinkSource::Remote(id) => state.forwarded_ids.contains(link, id),
        LinkSource::Local(holder, tag) => !is_held_locally(clients, at.connection, holder, tag),
    };
    let mut answer = None;
    if was_taken {
        // The confirm vouches for the first copy.
        let outcome = PublishOutcome::Duplicate { is_kept_as_undelivered: false };
        answer = Some((outcome, cx.storage.journal.await_all()));
    } else if would_push_out(state, clients.connection(at.connection), publish) {
        answer = Some((PublishOutcome::QueueFull, BatchNumber::default()));
    } else {
        let note = |_: &mut Clients, _: &mut Context, outcome, batch| answer = Some((outcome, batch));
        publish_with(clients, state, cx, at, publish, Takers::AllOrNone, note)?;
        if answer.is_some_and(|(outcome, _)| outcome.is_taken(publish.mandatory)) {
            note_taken(clients, state, cx, link, source)?;
        }
    }
    // A renewal of a lease has had its confirm.
    let Some((outcome, batch)) = answer else { return Ok(()) };
    clients.confirm_publishes(cx, at, 1, publish.envelope.persistent, outcome, batch);
    if outcome == PublishOutcome::QueueFull {
        clients.set_refusing(cx, at, true);
    }
    Ok(())
}

/// A federated queue pulls a prefetch at once, which must not overflow it while the upstream has room.
fn would_push_out(state: &State, connection: &Connection, Publish { envelope, .. }: &Publish<'_>) -> bool {
    let is_direct = connection.is_local() && envelope.exchange.is_empty();
    let queue = is_direct.then(|| state.catalog[connection.vhost].queue(envelope.routing_key)).flatten();
    queue.map(|id| &state.queues[id]).is_some_and(|queue| {
        queue.rules().is_federated
            && queue.contents().ready().count > 0
            && !queue.length_limits().have_room_for(1, envelope.body.len() as u64)
    })
}

fn is_held_locally(clients: &Clients, asker: ConnectionId, holder: ConnectionId, tag: DeliveryTag) -> bool {
    let of_link = |id| {
        clients.connections.get(&id).filter(|it| matches!(it.endpoint, Endpoint::Local(LocalKind::Link)))
    };
    let session = of_link(asker).and(of_link(holder)).and_then(|it| it.sessions.get(&LOCAL_SESSION));
    session.is_some_and(|session| session.unacked.get(tag).is_some())
}

fn note_taken(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    link: LinkKey,
    source: LinkSource,
) -> Result<(), Error> {
    match source {
        LinkSource::Remote(id) => {
            remember(state, cx, link, id);
            Ok(())
        }
        LinkSource::Local(connection, tag) => {
            let holder = SessionId { connection, number: LOCAL_SESSION };
            settle::on_request(clients, state, cx, holder, TagRange::One(tag), Settlement::Ack)
        }
    }
}
