//! Carrying out one request, and answering it.

use leveret_model::{
    BatchNumber, ConnectionId, ConnectionRequest, Error, ErrorKind, Event, Operation, Origin, PublishOutcome,
    QueueRef, Reply, Request, RequestHeader, SessionId, SessionRequest,
};

use super::backlog::{Refusal, Wait};
use super::clients::Clients;
use super::{
    alarms, annotate, answers, checkout, close, credit, declare, grants, image, links, login, mqtt, open,
    publish, serve, settle, streams, subscribe, transaction,
};
use crate::catalog::resource::clean_name;
use crate::enqueue::events;
use crate::meter::REQUEST_STEPS;
use crate::runtime::Context;
use crate::runtime::log_event::CloseCause;
use crate::state::State;
use crate::state::connections::image::Phase;
use crate::topology::bindings;
use crate::topology::exchanges::{declare_exchange, delete_exchange_if};
use crate::topology::queues::{DeclareAs, declare_queue, delete_queue_if, purge_queue};

/// Where a request's reply goes.
#[derive(Clone, Copy)]
struct Responder {
    at: SessionId,
    header: RequestHeader,
}

impl Responder {
    fn event(self, reply: Reply) -> Event {
        Event::Reply { session: self.at.number, token: self.header.token, reply }
    }

    /// For a reply that reports on the broker's state.
    fn reply(self, clients: &mut Clients, cx: &mut Context, reply: Reply) {
        if self.header.wants_reply {
            clients.send_when_durable(cx, self.at.connection, self.event(reply));
        }
    }

    /// For a reply that concerns only the connection, which no restart could take back.
    fn reply_at_once(self, clients: &mut Clients, cx: &mut Context, reply: Reply) {
        if self.header.wants_reply {
            clients.send_at_once(cx, self.at.connection, self.event(reply));
        }
    }
}

/// An error is the client's. It closes its session or its connection, unless the request fails alone.
#[inline]
pub(super) fn execute(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConnectionId,
    request: &Request<'_>,
) -> Result<(), Wait> {
    let (at, connection) =
        (SessionId { connection: id, number: request.header.session }, clients.connection(id));
    if connection.does_not_read(&cx.settings) {
        return Err(Wait::Reader);
    }
    let is_open = connection.sessions.get(&at.number).map(|session| !session.is_closed);
    let is_external = connection.authorization.is_some();
    let mut outcome = match (&request.operation, is_open) {
        (Operation::Publish(message), Some(true)) => publish::publish(clients, state, cx, at, message),
        (&Operation::Session(SessionRequest::Settle(range, disposition)), Some(true)) => {
            settle::on_request(clients, state, cx, at, range, disposition.into()).map_err(Refusal::from)
        }
        (Operation::Session(SessionRequest::Stream(wanted)), Some(true)) => {
            streams::requests::execute(clients, state, cx, (at, request.header), wanted)
                .map_err(Refusal::Wait)
        }
        (Operation::Session(SessionRequest::Link(wanted)), Some(true)) => {
            let to = Responder { at, header: request.header };
            let outcome = links::execute(clients, state, cx, at, wanted);
            outcome.map(|reply| reply.into_iter().for_each(|reply| to.reply_at_once(clients, cx, reply)))
        }
        (Operation::Session(SessionRequest::EnsureQueue(wanted)), Some(true))
            if !request.header.wants_reply
                && state.catalog[connection.vhost].queue(&wanted.name).is_some() =>
        {
            Ok(())
        }
        _ => execute_other(clients, state, cx, Responder { at, header: request.header }, &request.operation),
    };
    if is_external {
        outcome = answers::after_attempt(clients, cx, id, request, outcome);
    }
    match outcome {
        Ok(()) => {}
        Err(Refusal::Wait(wait)) => return Err(wait),
        Err(Refusal::Error(error))
            if request.header.fails_alone && request.session().and(is_open) == Some(true) =>
        {
            refuse(clients, cx, at, request, error)
        }
        Err(Refusal::Error(error)) if request.session().is_some() => {
            close::fail(clients, state, cx, at, request.header.token, error)
        }
        Err(Refusal::Error(error)) => {
            close::fail_connection(clients, state, cx, id, request.header.token, error)
        }
    }
    clients.count_requests(cx, at, 1);
    cx.storage.journal.seal_if_full();
    Ok(())
}

#[cold]
fn refuse(clients: &mut Clients, cx: &mut Context, at: SessionId, request: &Request<'_>, error: Error) {
    let event = Event::Refused { session: at.number, token: request.header.token, error };
    clients.send_when_durable(cx, at.connection, event);
    if let Some(message) = request.published() {
        clients.confirm_publishes(
            cx,
            at,
            1,
            message.persistent,
            PublishOutcome::Refused,
            BatchNumber::default(),
        );
    }
}

#[inline(never)]
fn execute_other(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    to: Responder,
    operation: &Operation<'_>,
) -> Result<(), Refusal> {
    // These requests may report on the queues, and so must see the effects of what came before them.
    cx.meter.add(REQUEST_STEPS);
    serve::run_ready(clients, state, cx);
    let is_open =
        clients.connection(to.at.connection).sessions.get(&to.at.number).map(|session| !session.is_closed);
    match (operation, is_open) {
        (Operation::Connection(request), _) => on_connection(clients, state, cx, to, request)?,
        (Operation::Session(SessionRequest::Close), _) => {
            close::close_session(clients, state, cx, to.at);
            to.reply(clients, cx, Reply::Done);
        }
        (Operation::Session(SessionRequest::Open), None) => {
            open::open_session(clients, &state.catalog, cx, to.at)?;
            clients.record_settings(cx, to.at);
            to.reply_at_once(clients, cx, Reply::Done);
        }
        (Operation::Session(request), Some(true)) => {
            cx.audit.origin = clients.connection(to.at.connection).origin();
            let outcome = on_session(clients, state, cx, to, request);
            cx.audit.origin = Origin::default();
            events::route_pending(state, cx);
            outcome?;
        }
        (_, Some(_)) => {}
        (_, None) => return Err(ErrorKind::InvalidSession.because("the session is not open").into()),
    }
    Ok(())
}

fn on_connection(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    to: Responder,
    request: &ConnectionRequest,
) -> Result<(), Refusal> {
    let id = to.at.connection;
    match (request, clients.connection(id).phase) {
        (_, Phase::Closed) => {}
        (ConnectionRequest::Close, _) => {
            close::release(clients, state, cx, id, CloseCause::ByClient);
            to.reply(clients, cx, Reply::Done);
            close::hang_up(clients, cx, id);
        }
        (ConnectionRequest::Abort(error), _) => {
            // Only a gateway forces a close, when its node stops or is drained.
            if let Some(forwarded) = &mut clients.connection(id).forwarded {
                forwarded.ends_with_node = error.kind == ErrorKind::Forced;
            }
            close::abort(clients, state, cx, id, to.header.token, error.clone())
        }
        (ConnectionRequest::HangUp(cause), _) => close::drop_connection(clients, state, cx, id, cause),
        (_, Phase::Closing) => {}
        (ConnectionRequest::Fail(error), _) => return Err(error.clone().into()),
        (ConnectionRequest::Echo, _) => to.reply_at_once(clients, cx, Reply::Done),
        (ConnectionRequest::Greet(tls, protocol), _) => {
            open::greet(clients.connection(id), tls.clone(), *protocol)?;
            to.reply_at_once(
                clients,
                cx,
                Reply::Greeting { cluster_name: cx.settings.name_of(state.catalog.cluster()).into() },
            );
        }
        (ConnectionRequest::LogIn(login), phase) => {
            if login::log_in(clients, state, cx, id, login)? {
                to.reply_at_once(clients, cx, Reply::Done);
            } else {
                if phase == Phase::Open {
                    close::release(
                        clients,
                        state,
                        cx,
                        id,
                        CloseCause::Dropped("its new secret is wrong".into()),
                    );
                }
                to.reply(clients, cx, Reply::LoginRefused);
                close::hang_up(clients, cx, id);
            }
        }
        (ConnectionRequest::Identify { client_name, client_properties }, _) => {
            open::identify(clients, id, client_name.clone(), client_properties.clone())?
        }
        (ConnectionRequest::Open { vhost, negotiated }, _) => {
            open::open_vhost(clients, &state.catalog, cx, id, vhost, *negotiated)?;
            image::begin_journalling(clients, &state.queues, cx, id);
            to.reply_at_once(clients, cx, Reply::Done);
            alarms::catch_up(clients, cx, id);
        }
    }
    Ok(())
}

/// The session is open, and the request is not `Close`, `Settle`, `Stream` or `Link`.
fn on_session(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    to: Responder,
    request: &SessionRequest,
) -> Result<(), Refusal> {
    use SessionRequest as Wanted;
    let (at, connection) = (to.at, clients.connection(to.at.connection));
    let (caller, session) = (connection.caller(), connection.session(at.number));
    let done = |()| Reply::Done;
    let reply = match request {
        Wanted::EnsureQueue(wanted) if state.catalog[caller.vhost].queue(&wanted.name).is_some() => {
            Reply::Done
        }
        Wanted::DeclareExchange(_) | Wanted::DeclareQueue(_) | Wanted::EnsureQueue(_) | Wanted::Bind(_)
            if cx.storage.journal.is_far_behind() =>
        {
            return Err(Refusal::Wait(Wait::Capacity));
        }
        Wanted::Bind(binding)
            if bindings::brings_messages(state, &caller, binding)
                && (cx.storage.is_behind(true) || cx.storage.is_behind(false)) =>
        {
            return Err(Refusal::Wait(Wait::Capacity));
        }
        Wanted::Open | Wanted::Close | Wanted::Settle(..) | Wanted::Stream(_) | Wanted::Link(_) => {
            return Err(ErrorKind::InvalidSession.because("the session is open already").into());
        }
        Wanted::Echo | Wanted::AwaitDurable => Reply::Done,
        Wanted::EnableConfirms => session.enable_confirms().map(done)?,
        Wanted::EnableTransactions => session.enable_transactions().map(done)?,
        Wanted::SetCredit(scope, amount) => {
            credit::set(clients, &mut state.queues, cx, at, *scope, *amount);
            Reply::Done
        }
        Wanted::Rollback => transaction::roll_back(clients, state, cx, at).map(done)?,
        Wanted::Fail(error) => return Err(error.clone().into()),
        Wanted::DeclareExchange(declaration) => {
            declare_exchange(state, cx, &caller, declaration).map(|_| Reply::Done)?
        }
        Wanted::FindExchange(name) => declare::find_exchange(&state.catalog[caller.vhost], name).map(done)?,
        Wanted::DeleteExchange { name, if_unused } => {
            delete_exchange_if(state, cx, &caller, &clean_name(name)?, *if_unused).map(done)?
        }
        Wanted::DeclareQueue(declaration) => {
            let queue = QueueRef::Named(declaration.name.clone());
            declare::declare_or_find_queue(clients, state, cx, at, &queue, Some(declaration))?
        }
        Wanted::EnsureQueue(declaration) => {
            declare_queue(state, cx, &caller, declaration, DeclareAs::default()).map(|_| Reply::Done)?
        }
        Wanted::FindQueue(queue) => declare::declare_or_find_queue(clients, state, cx, at, queue, None)?,
        Wanted::PurgeQueue(queue) => {
            let id = caller.queue_to_purge(state, &session.queue_name(queue)?)?;
            Reply::Count(purge_queue(state, cx, id))
        }
        Wanted::DeleteQueue(queue, conditions) => {
            let deleted = delete_queue_if(state, cx, &caller, &session.queue_name(queue)?, *conditions)?;
            let (count, orphaned) = deleted.unwrap_or_default();
            // Before the cancellations, which kombu cannot handle while it waits for this reply.
            to.reply(clients, cx, Reply::Count(count));
            subscribe::cancel_orphaned(clients, cx, orphaned);
            return Ok(());
        }
        Wanted::Bind(binding) => {
            bindings::bind(state, cx, &caller, &declare::resolve_binding(session, binding)?)
                .map(|_| Reply::Done)?
        }
        Wanted::Unbind(binding) => {
            bindings::unbind(state, cx, &caller, &declare::resolve_binding(session, binding)?)
                .map(|_| Reply::Done)?
        }
        Wanted::Subscribe(subscription) => subscribe::subscribe(clients, state, cx, at, subscription)?,
        Wanted::Cancel(tag) => {
            subscribe::cancel(clients, state, cx, at, tag);
            Reply::Cancelled(tag.clone())
        }
        Wanted::Get { queue, no_ack } => {
            return checkout::get(clients, state, cx, (at, to.header), queue, *no_ack);
        }
        Wanted::Recover => {
            settle::requeue_all(clients, state, cx, at);
            Reply::Done
        }
        Wanted::FindTarget { exchange, routing_key } => {
            declare::find_target(clients, state, &caller, exchange, routing_key.as_ref()).map(done)?
        }
        Wanted::DescribeQueue(queue) => {
            let name = session.queue_name(queue)?;
            declare::describe_queue(clients, state, cx, &caller, name)?
        }
        Wanted::ListBindings(binding) => {
            Reply::Bindings(bindings::list(state, &caller, &declare::resolve_binding(session, binding)?)?)
        }
        Wanted::Grant(tag, grant) => {
            grants::grant(clients, &mut state.queues, cx, (at, to.header.wants_reply), tag, *grant);
            return Ok(());
        }
        Wanted::Annotate(tag, headers) => {
            annotate::annotate(clients, state, cx, at, *tag, headers.table()).map(done)?
        }
        Wanted::CommitWhole(whole) => transaction::commit_whole(clients, state, cx, at, whole).map(done)?,
        Wanted::Mqtt(request) => {
            let reply = mqtt::requests::execute(clients, state, cx, at, request)?;
            reply.into_iter().for_each(|reply| to.reply(clients, cx, reply));
            return Ok(());
        }
        Wanted::Commit => transaction::commit(clients, state, cx, at).map(done)?,
    };
    clients.record_settings(cx, at);
    match request {
        _ if clients.session(at).is_closed => {}
        Wanted::Echo
        | Wanted::EnableConfirms
        | Wanted::EnableTransactions
        | Wanted::SetCredit(..)
        | Wanted::Rollback => {
            to.reply_at_once(clients, cx, reply);
        }
        _ => to.reply(clients, cx, reply),
    }
    Ok(())
}
