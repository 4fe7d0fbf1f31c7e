//! Opening connections and sessions.

use std::net::SocketAddr;

use leveret_model::{
    Arguments, AuditEvent, ConnectionId, Credentials, Error, ErrorKind, LocalClient, Login, Name, Negotiated,
    Origin, Protocol, SessionId, Time, TlsDetails,
};

use super::clients::Clients;
use super::connection::{Connection, Endpoint};
use super::session_state::{SESSION_BYTES, Session};
use super::{events, mqtt};
use crate::catalog::Catalog;
use crate::catalog::logins::{LoginRefusal, Proof, UserDirectory};
use crate::queue::ledger::line::Recipient;
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::runtime::timers::Timer;
use crate::state::State;
use crate::state::connections::image::Phase;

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
    let (vhost, id) = (catalog.existing_vhost(&*client.vhost)?.id(), ConnectionId(clients.next_id()));
    let mut connection = Connection::new(id, Endpoint::Local(client.kind), now);
    (connection.phase, connection.vhost, connection.user) =
        (Phase::Open, vhost, client.actor.user().cloned());
    connection.recipient = Recipient {
        connection: client.kind.name().into(),
        user: connection.user_name(),
        ..Recipient::default()
    };
    clients.connections.insert(id, Box::new(connection));
    Ok(id)
}

/// Fails unless the connection is in this phase, and returns its peer.
fn expect_phase(connection: &Connection, phase: Phase) -> Result<SocketAddr, Error> {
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

/// Returns whether the login is good.
pub(super) fn log_in(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    login: &Login,
) -> Result<bool, Error> {
    let connection = clients.connection(id);
    let is_update = connection.phase == Phase::Open && connection.user.as_ref() == Some(&login.user);
    let peer = expect_phase(connection, if is_update { Phase::Open } else { Phase::Greeted })?;
    // One byte more than any user's name has, so that cutting it cannot make it match.
    let user = Name::from(&login.user[..login.user.len().min(256)]);
    let proof = match &login.credentials {
        Credentials::Password(password) => Proof::Password(password),
        Credentials::Certificate => Proof::Certificate,
    };
    let directory =
        UserDirectory { users: state.catalog.users(), loopback_users: &cx.settings.loopback_users };
    let refusal = clients.logins().identify(directory, &user, proof, peer.ip(), cx.now).err();
    clients.logins().amqp.count(refusal.is_none());
    if let Some(refusal) = refusal {
        // Those beyond the limit on failures are not looked at, and so have no limit of their own.
        if refusal != LoginRefusal::TooManyFailures {
            let origin = Origin { user: Some(user.clone()), ..clients.connection(id).origin() };
            let outer = std::mem::replace(&mut cx.audit.origin, origin);
            state.audit_event(cx, AuditEvent::failed_login(&user, refusal.reason()));
            cx.audit.origin = outer;
        }
        cx.log.push(LogEvent::LoginRefused { peer, user, reason: refusal.reason() });
        return Ok(false);
    }
    if is_update {
        return Ok(true);
    }
    let Connection { phase, user: own, details, .. } = clients.connection(id);
    (*phase, *own, details.mechanism) = (Phase::LoggedIn, Some(user), login.mechanism.clone());
    details.has_certificate_login = matches!(login.credentials, Credentials::Certificate);
    identify(clients, id, login.client_name.clone(), login.client_properties.clone())?;
    events::logged_in(cx, clients.connection(id));
    Ok(true)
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
    connection.vhost = clients.usage.add_connection(catalog, cx, &user, vhost)?;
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
        clients.usage.add_session(catalog, cx, &connection.user_name())?;
    }
    let mut session = Box::<Session>::default();
    session.protocol = connection.details.protocol;
    connection.sessions.insert(at.number, session);
    events::of_session(cx, catalog, connection, at.number, "channel.created");
    clients.add_object(at.connection, SESSION_BYTES);
    Ok(())
}
