//! A client's login, and the later ones by which it renews its secret.
//!
//! A login that the broker's own accounts cannot settle waits while the chain of backends is asked, and is then
//! carried out again.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use leveret_model::{
    Admission, AuditEvent, Authorization, ChainRefusal, ConnectionId, Credentials, ErrorKind, Login,
    LoginAttempt, Name, Origin, Protocol, shown_login_name,
};

use super::backlog::{Refusal, Wait};
use super::clients::Clients;
use super::connection::{CheckedLogin, Connection};
use super::open::{expect_phase, identify};
use super::{events, expiry, mqtt, subscribe, transaction};
use crate::catalog::logins::{Identity, LoginRefusal, Proof};
use crate::runtime::Context;
use crate::runtime::backend_calls::PendingLogin;
use crate::runtime::log_event::LogEvent;
use crate::settings::LoginOrder;
use crate::state::State;
use crate::state::connections::ConnectionChange;
use crate::state::connections::image::Phase;
use crate::topology::caller::Caller;

/// Returns whether the login is good.
pub(super) fn log_in(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    login: &Login,
) -> Result<bool, Refusal> {
    let connection = clients.connection(id);
    let is_renewal = connection.phase == Phase::Open;
    let peer = expect_phase(connection, if is_renewal { Phase::Open } else { Phase::Greeted })?;
    let is_amqp091 = connection.details.protocol == Protocol::Amqp091;
    // As in RabbitMQ, `connection.update-secret` means nothing to a login that does not expire.
    if is_renewal && is_amqp091 && expiry::of(connection).is_none() {
        return Ok(true);
    }
    // One byte more than any user's name has, so that cutting it cannot make it match.
    let given = Name::from(&login.user[..login.user.len().min(256)]);
    let mut checked = match connection.checked_login.take() {
        Some(checked) => *checked,
        None => check(clients, state, cx, (id, peer), &given, login).ok_or(Refusal::Wait(Wait::Login))?,
    };
    if is_renewal && let Ok((user, authorization)) = checked {
        checked = renew(clients, state, cx, id, user, authorization)?;
    }
    clients.logins().amqp.count(checked.is_ok());
    match checked {
        Ok(_) if is_renewal => {}
        Ok((user, authorization)) => {
            let Connection { phase, user: own, details, .. } = clients.connection(id);
            (*phase, *own, details.mechanism) = (Phase::LoggedIn, Some(user), login.mechanism.clone());
            details.has_certificate_login = matches!(login.credentials, Credentials::Certificate);
            expiry::authorize(clients, cx, id, authorization);
            identify(clients, id, login.client_name.clone(), login.client_properties.clone())?;
            events::logged_in(cx, clients.connection(id));
        }
        Err(refusal) => {
            report(clients.connection(id), state, cx, peer, given, &refusal);
            if is_renewal && is_amqp091 {
                return Err(ErrorKind::NotAllowed
                    .because("New secret was refused by one of the backends")
                    .into());
            }
            return Ok(false);
        }
    }
    Ok(true)
}

/// `None` if the backends are being asked.
fn check(
    clients: &mut Clients,
    state: &State,
    cx: &mut Context,
    (id, peer): (ConnectionId, SocketAddr),
    user: &Name,
    login: &Login,
) -> Option<CheckedLogin> {
    let (directory, proof, mut peer) =
        (cx.settings.directory(&state.catalog), Proof::from(&login.credentials), peer.ip());
    // The browser or the proxy may run on the broker's machine, but the page or the client is anyone's.
    if login.counts_as_remote && cx.settings.loopback_users.is_privileged(peer) {
        peer = IpAddr::from(Ipv4Addr::UNSPECIFIED);
    }
    let is_internal = match cx.settings.login_order {
        LoginOrder::InternalOnly => true,
        LoginOrder::InternalFirst => directory.find(user, proof).is_some(),
        LoginOrder::BackendFirst => false,
    };
    if is_internal {
        return Some(
            clients.logins().identify(directory, user, proof, peer, cx.now).map(|_| (user.clone(), None)),
        );
    }
    let connection = clients.connection(id);
    connection.details.has_certificate_login |=
        connection.phase != Phase::Open && proof == Proof::Certificate;
    let is_mqtt = connection.details.protocol.is_mqtt();
    let default_vhost = || is_mqtt.then(|| mqtt::vhost::default_for(&state.catalog, cx, connection));
    let attempt = LoginAttempt {
        user: user.clone(),
        credentials: login.credentials.clone(),
        peer: peer.to_canonical(),
        vhost: login.vhost.clone().or_else(default_vhost),
        client_id: login.client_name.clone().filter(|_| is_mqtt),
    };
    if let Err(refusal) = clients.logins().begin(&attempt, cx.now) {
        return Some(Err(refusal));
    }
    cx.backend_calls.check_login(id, attempt);
    None
}

/// A failure counts even if its client has not waited for it.
pub(crate) fn checked(
    clients: &mut Clients,
    state: &State,
    cx: &Context,
    PendingLogin { attempt, connection: id }: &PendingLogin,
    outcome: Result<Admission, ChainRefusal>,
) {
    let directory = cx.settings.directory(&state.catalog);
    let identity = clients.logins().conclude(directory, attempt, outcome, cx.now);
    let Some(connection) = clients.connections.get_mut(id) else { return };
    let checked = identity.map(|identity| match identity {
        Identity::Account(account) => (account.name, None),
        Identity::External(mut user) => {
            // An open connection has been counted already.
            user.limited_as = match connection.phase {
                Phase::Open => Some(connection.limited_as()).filter(|name| *name != user.name),
                _ => directory.limiting_account(&user),
            };
            (user.name.clone(), Some(Authorization::new(user, attempt.peer)))
        }
    });
    connection.checked_login = Some(Box::new(checked));
    clients.end_waits_of(*id, |wait| wait == Wait::Login);
}

/// Gives the open connection the rights of its new login, and ends the consumers and transactions that those do not allow.
fn renew(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    user: Name,
    authorization: Option<Authorization>,
) -> Result<CheckedLogin, Refusal> {
    let connection = &clients.connections[&id];
    let backend = authorization.as_ref().and_then(Authorization::backend);
    if connection.user.as_ref() != Some(&user) || connection.backend() != backend {
        return Ok(Err(LoginRefusal::OtherUser));
    }
    if authorization.is_none() && connection.authorization.is_none() {
        return Ok(Ok((user, None)));
    }
    let caller = Caller { authorization: authorization.clone(), ..connection.caller() };
    let has_vhost = caller.permit_vhost(&state.catalog).is_ok();
    if has_vhost {
        subscribe::try_permissions(clients, state, connection, &caller);
        for open in connection.sessions.values().filter_map(|session| session.transaction()) {
            _ = transaction::permit_staged(state, &caller, open);
        }
    }
    if let Some(asking) = authorization.as_ref().filter(|it| it.lacks_answers()) {
        cx.backend_calls.ask(Some(id), asking);
        clients.connection(id).checked_login = Some(Box::new(Ok((user, authorization))));
        return Err(Refusal::Wait(Wait::Login));
    }
    if !has_vhost {
        return Ok(Err(LoginRefusal::LacksVhost));
    }
    let external = authorization.as_ref().map(|it| it.user().clone().into());
    clients.record(cx, id, ConnectionChange::Renewed(external));
    expiry::authorize(clients, cx, id, authorization.clone());
    subscribe::cancel_unpermitted_in(clients, state, cx, &[id]);
    transaction::fail_unpermitted(clients.connection(id), state, cx);
    Ok(Ok((user, authorization)))
}

fn report(
    connection: &Connection,
    state: &mut State,
    cx: &mut Context,
    peer: SocketAddr,
    user: Name,
    refusal: &LoginRefusal,
) {
    let user = Name::from(shown_login_name(&user));
    // Those beyond the limit on failures are not looked at, and so have no limit of their own.
    if *refusal != LoginRefusal::TooManyFailures {
        let origin = Origin { user: Some(user.clone()), ..connection.origin() };
        let outer = std::mem::replace(&mut cx.audit.origin, origin);
        state.audit_event(cx, AuditEvent::failed_login(&user, refusal.reason()));
        cx.audit.origin = outer;
    }
    cx.log.push(LogEvent::LoginRefused { peer, user, reason: refusal.reason().into() });
}
