//! A session's requests about queues, exchanges and bindings.

use leveret_model::{
    Access, Arguments, BindingRequest, Error, Name, Put, QueueDeclaration, QueueDefinition, QueueDescription,
    QueueRef, Reply, SessionId,
};

use super::clients::Clients;
use super::leases::LEASE_EXCHANGE;
use super::reply_to;
use super::session_state::Session;
use crate::catalog::resource::{check_not_default, clean_name};
use crate::catalog::vhost::Vhost;
use crate::queue::expiry;
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::exchanges::publishable_exchange;
use crate::topology::queues::{DeclareAs, declare_queue};

/// Without a `declaration`, the queue must exist.
pub(super) fn declare_or_find_queue(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    queue: &QueueRef,
    declaration: Option<&QueueDeclaration>,
) -> Result<Reply, Error> {
    let caller = clients.connection(at.connection).caller();
    if let QueueRef::Named(name) = queue
        && reply_to::is_pseudo_queue(name)
    {
        return reply_to::declare(clients, &state.catalog[caller.vhost], name);
    }
    let (id, put) = match declaration {
        Some(declaration) => declare_queue(state, cx, &caller, declaration, DeclareAs::default())?,
        None => {
            (caller.existing_or_undelivered(state, &clients.session(at).queue_name(queue)?)?, Put::Existed)
        }
    };
    let queue = &mut state.queues[id];
    expiry::touch(queue, cx);
    clients.session(at).last_declared_queue = Some(queue.name().clone());
    let (ready, consumers) = (queue.ready().count, queue.consumers().count() as u64);
    Ok(Reply::Queue { name: queue.name().clone(), ready, consumers, is_new: put == Put::Created })
}

pub(super) fn find_exchange(vhost: &Vhost, name: &Name) -> Result<(), Error> {
    let name = clean_name(name)?;
    check_not_default(&name)?;
    if *name == *LEASE_EXCHANGE { Ok(()) } else { vhost.existing_exchange(&name).map(drop) }
}

/// Fills in the queue that the session declared last, if the request asks for that.
pub(super) fn resolve_binding(session: &Session, request: &BindingRequest) -> Result<BindingRequest, Error> {
    let mut request = request.clone();
    if request.destination.is_none() {
        let name = session.queue_name(&QueueRef::LastDeclared)?;
        if request.routing_key.is_empty() {
            request.routing_key = name.clone();
        }
        request.destination = Some(name);
    }
    Ok(request)
}

/// Whether a publish could go this way now.
pub(super) fn find_target(
    clients: &Clients,
    state: &State,
    caller: &Caller,
    exchange: &[u8],
    routing_key: Option<&Name>,
) -> Result<(), Error> {
    if exchange == LEASE_EXCHANGE {
        return Ok(());
    }
    caller.permit_exchange(&state.catalog, Access::Write, exchange)?;
    publishable_exchange(state, caller.vhost, exchange)?;
    let vhost = &state.catalog[caller.vhost];
    match routing_key {
        None => Ok(()),
        Some(key) if !exchange.is_empty() => caller.permit_topic(state, Access::Write, exchange, key),
        Some(key) if reply_to::is_pseudo_queue(key) => reply_to::declare(clients, vhost, key).map(drop),
        Some(key) => vhost.queue(key).map(drop).ok_or_else(|| vhost.queue_resource(key).not_found()),
    }
}

pub(super) fn describe_queue(
    clients: &Clients,
    state: &State,
    cx: &Context,
    caller: &Caller,
    name: Name,
) -> Result<Reply, Error> {
    let vhost = &state.catalog[caller.vhost];
    let of_reply_address = QueueDescription {
        name: name.clone(),
        vhost: vhost.name().clone(),
        kind: None,
        durable: false,
        exclusive: true,
        auto_delete: true,
        arguments: Arguments::default(),
        ready: 0,
        consumers: 1,
        node: cx.settings.node_name.clone(),
    };
    if reply_to::is_pseudo_queue(&name) {
        return reply_to::declare(clients, vhost, &name)
            .map(|_| Reply::QueueDescription(of_reply_address.into()));
    }
    let queue =
        &state.queues[vhost.queue(&name).map_or_else(|| caller.existing_or_undelivered(state, &name), Ok)?];
    let &QueueDefinition { kind, durable, exclusive, auto_delete, ref arguments, .. } = queue.definition();
    let (kind, arguments) = (Some(kind), arguments.clone());
    let (ready, consumers) = (queue.ready().count, queue.consumers().count() as u64);
    let description = QueueDescription {
        kind,
        durable,
        exclusive,
        auto_delete,
        arguments,
        ready,
        consumers,
        ..of_reply_address
    };
    Ok(Reply::QueueDescription(description.into()))
}
