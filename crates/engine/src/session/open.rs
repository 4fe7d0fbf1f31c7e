//! Opening connections and sessions.

use std::net::SocketAddr;

use leveret_model::{
    Arguments, ConnectionId, Error, ErrorKind, LocalClient, Name, Negotiated, Protocol, SessionId, Time,
    TlsDetails,
};

use super::clients::Clients;
use super::connection::{Connection, Endpoint};
use super::session_state::{SESSION_BYTES, Session};
use super::{answers, events, mqtt};
use crate::catalog::Catalog;
use crate::queue::ledger::line::Recipient;
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::runtime::timers::Timer;
use crate::state::connections::image::Phase;
use crate::topology::caller::Caller;

/// A socket has been accepted. With a `refusal`, the client is told that when it opens a virtual host, which is
/// where clients expect one.
pub(crate) fn accept(
    clients: &mut Clients,
    cx: &mut Context,
    peer: SocketAddr,
    local: SocketAddr,
    refusal: Option<&str>,
) -> ConnectionId {
    let id = ConnectionId(clients.next_id());
    let connection = Connection::new(id, Endpoint::Network { peer, local }, cx.now);
    clients.connections.insert(id, Box::new(Connection { refusal: refusal.map(Into::into), ..connection }));
    cx.scheduler.timers.fire_by(Timer::Handshake(id), cx.now.plus_ms(cx.settings.handshake_timeout_ms));
    id
}

pub(crate) fn open_local(
    clients: &mut Clients,
    catalog: &Catalog,
    now: Time,
    client: &LocalClient,
) -> Result<ConnectionId, Error> {
    let vhost = Caller::within(catalog, &client.actor, catalog.existing_vhost(&*client.vhost)?.id())?.vhost;
    let id = ConnectionId(clients.next_id());
    let mut connection = Connection::new(id, Endpoint::Local(client.kind), now);
    (connection.phase, connection.vhost, connection.user) =
        (Phase::Open, vhost, client.actor.user().cloned());
    connection.authorization = client.actor.fork().authorization().cloned();
    connection.recipient = Recipient {
        connection: client.kind.name().into(),
        user: connection.user_name(),
        ..Recipient::default()
    };
    clients.connections.insert(id, Box::new(connection));
    Ok(id)
}

/// Fails unless the connection is in this phase, and returns its peer.
pub(super) fn expect_phase(connection: &Connection, phase: Phase) -> Result<SocketAddr, Error> {
    let out_of_order = || ErrorKind::InvalidSession.because("the request is out of order");
    connection.peer().filter(|_| connection.phase == phase).ok_or_else(out_of_order)
}

pub(super) fn greet(
    connection: &mut Connection,
    tls: Option<Box<TlsDetails>>,
    protocol: Protocol,
) -> Result<(), Error> {
    expect_phase(connection, Phase::Accepted)?;
    (connection.phase, connection.details.tls, connection.details.protocol) = (Phase::Greeted, tls, protocol);
    Ok(())
}

pub(super) fn identify(
    clients: &mut Clients,
    id: ConnectionId,
    name: Option<Name>,
    properties: Arguments,
) -> Result<(), Error> {
    expect_phase(clients.connection(id), Phase::LoggedIn)?;
    // Twice, as the client's name is a copy of a part of them.
    clients.add_object(id, 2 * properties.len());
    let details = &mut clients.connection(id).details;
    details.client_name = name;
    let earlier = std::mem::replace(&mut details.client_properties, properties);
    clients.remove_object(id, 2 * earlier.len());
    Ok(())
}

pub(super) fn open_vhost(
    clients: &mut Clients,
    catalog: &Catalog,
    cx: &mut Context,
    id: ConnectionId,
    vhost: &Name,
    negotiated: Negotiated,
) -> Result<(), Error> {
    let connection = clients.connections.get_mut(&id).expect("the connection has made this request");
    let (peer, user) = (expect_phase(connection, Phase::LoggedIn)?, connection.user_name());
    if let Some(reason) = &connection.refusal {
        return Err(ErrorKind::NotAllowed.because(format!("connection refused: {reason}")));
    }
    let is_left_open = vhost.is_empty() && connection.details.protocol.is_mqtt();
    let vhost = &if is_left_open { mqtt::vhost::default_for(catalog, cx, connection) } else { vhost.clone() };
    let not_allowed = |reason: String| ErrorKind::NotAllowed.because(reason);
    let found = catalog.vhost_named(vhost).ok_or_else(|| not_allowed(format!("vhost {vhost} not found")))?;
    let client_id = connection.details.client_name.clone().filter(|_| connection.details.protocol.is_mqtt());
    let caller = Caller { vhost: found.id(), client_id, ..connection.caller() };
    caller.permit_vhost(catalog).map_err(|refusal| not_allowed(refusal.reason))?;
    clients.usage.add_connection(catalog, cx, &connection.limited_as(), found)?;
    connection.vhost = found.id();
    (connection.phase, connection.details.negotiated) = (Phase::Open, negotiated);
    let client_name = connection.details.client_name.clone();
    connection.name_recipient(peer);
    events::of_connection(cx, catalog, connection, "connection.created");
    cx.log.push(LogEvent::Opened { peer, user, vhost: vhost.clone(), client_name });
    cx.scheduler.timers.cancel(Timer::Handshake(id));
    Ok(())
}

pub(super) fn open_session(
    clients: &mut Clients,
    catalog: &Catalog,
    cx: &mut Context,
    at: SessionId,
) -> Result<(), Error> {
    let connection =
        clients.connections.get_mut(&at.connection).expect("the connection has made this request");
    if connection.phase != Phase::Open {
        return Err(ErrorKind::InvalidSession.because("the connection is not open"));
    }
    if !connection.is_local() {
        clients.usage.add_session(catalog, cx, &connection.limited_as())?;
    }
    answers::session_opened(connection, cx);
    let mut session = Box::<Session>::default();
    session.protocol = connection.details.protocol;
    connection.sessions.insert(at.number, session);
    events::of_session(cx, catalog, connection, at.number, "channel.created");
    clients.add_object(at.connection, SESSION_BYTES);
    Ok(())
}
