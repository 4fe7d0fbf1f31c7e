//! How consumers begin and end.

use std::collections::BTreeSet;
use std::iter::once_with;

use leveret_model::{
    Access, Arguments, ConnectionId, ConsumerId, DIRECT_REPLY_TO, Error, ErrorKind, Event, LocalKind, Name,
    QueueId, QueueRef, Reply, SessionId, Subscription, Value,
};

use super::clients::Clients;
use super::connection::Connection;
use super::connection::Endpoint;
use super::consumer::{Consumer, ConsumerStatus, PRIORITY};
use super::{credit, events, reply_to, streams};
use crate::catalog::arguments::queue::CONSUMER_TIMEOUT;
use crate::catalog::arguments::{Accepts, Argument, Redeclared, check_arguments, duration};
use crate::catalog::quotas::{Quotas, quota_reached};
use crate::meter::MESSAGE_STEPS;
use crate::queue::consumers::ConsumerKind;
use crate::queue::expiry;
use crate::queue::ledger::line::Recipient;
use crate::queue::table::Queues;
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::state::State;
use crate::state::connections::image::{ConsumerImage, Granted};
use crate::state::connections::{ConnectionChange, SessionChange};
use crate::topology::caller::Caller;
use crate::topology::queues::{OnDelete, OrphanedConsumer, OrphanedConsumers, delete_queue};

const ARGUMENTS: &[Argument] = &[
    Argument { name: PRIORITY, accepts: Accepts::Integer, redeclared: Redeclared::Ignored },
    Argument { name: CONSUMER_TIMEOUT, accepts: Accepts::Timeout, redeclared: Redeclared::Ignored },
];

pub(super) fn subscribe(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    subscription: &Subscription,
) -> Result<Reply, Error> {
    let tag = subscription.tag.clone().unwrap_or_else(|| cx.random.name("amq.ctag-"));
    let session = clients.session(at);
    if session.consumers.contains_key(&tag) || session.reply_consumer.as_ref().is_some_and(|it| it.tag == tag)
    {
        return Err(ErrorKind::NotAllowed.because(format!("attempt to reuse consumer tag '{tag}'")));
    }
    check_quotas(
        &cx.settings.quotas,
        session.consumers.len(),
        clients.consumers.len(),
        &subscription.arguments,
    )?;
    if matches!(&subscription.queue, QueueRef::Named(name) if **name == *DIRECT_REPLY_TO.as_bytes()) {
        reply_to::subscribe(clients, cx, at, tag.clone(), subscription.no_ack)?;
        let reply_address = Some(reply_to::address_of(clients.session(at))?);
        return Ok(Reply::Subscribed { tag, queue: None, reply_address });
    }
    let connection = clients.connection(at.connection);
    let name = connection.session(at.number).queue_name(&subscription.queue)?;
    let queue_id = connection.caller().queue_to_read(state, &name)?;
    let (queue, arguments) = (&state.queues[queue_id], subscription.arguments.table());
    let resource = state.vhost_of(queue_id).queue_resource(queue.name());
    check_arguments(ARGUMENTS, arguments, resource)?;
    let check =
        |stream| streams::consumers::check(connection, at.number, stream, subscription, resource, cx.now);
    let start = queue.stream().map(check).transpose()?;
    check_not_exclusive(state, queue_id, subscription.exclusive)?;

    let (no_ack, exclusive) = (subscription.no_ack && start.is_none(), subscription.exclusive);
    let (credit, arguments) = (connection.session(at.number).consumer_credit, subscription.arguments.clone());
    let image = ConsumerImage {
        tag: tag.clone(),
        queue: queue_id,
        no_ack,
        exclusive,
        credit,
        arguments,
        subscription: None,
        granted: subscription.has_grants.then(Granted::default),
    };
    let id = begin_consumer(clients, state, cx, at, image);
    if let Some(start) = start {
        streams::consumers::begin(clients, &mut state.queues, cx, id, start, (None, None));
    }
    if state.queues[queue_id].rules().single_active_consumer {
        credit::elect_active(clients, &mut state.queues, cx, queue_id);
    } else {
        credit::mark_ready(clients, &mut state.queues, cx, id);
    }
    Ok(Reply::Subscribed { tag, queue: Some(queue_id), reply_address: None })
}

pub(super) fn check_not_exclusive(state: &State, id: QueueId, wants_exclusive: bool) -> Result<(), Error> {
    let queue = &state.queues[id];
    let is_shared = queue.rules().single_active_consumer || !queue.consumers().members().is_empty();
    if queue.consumers().has_exclusive() || (wants_exclusive && is_shared) {
        let resource = state.vhost_of(id).queue_resource(queue.name());
        return Err(ErrorKind::AccessRefused.because(format!("{resource} in exclusive use")));
    }
    Ok(())
}

/// As `add_consumer`, for a new one that has passed all checks.
pub(super) fn begin_consumer(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    image: ConsumerImage,
) -> ConsumerId {
    let id = ConsumerId(clients.next_id());
    clients.record_in(cx, at, once_with(|| SessionChange::ConsumerSet(id, image.clone())));
    add_consumer(clients, &mut state.queues, cx, at, id, image);
    publish_event(clients, state, cx, id, "consumer.created");
    id
}

fn publish_event(clients: &Clients, state: &State, cx: &mut Context, id: ConsumerId, action: &str) {
    let queue = clients.consumers[&id].queue;
    events::of_consumer(cx, clients, id, (state.vhost_of(queue).name(), state.queues[queue].name()), action);
}

/// The consumer is inactive until it is marked ready or elected.
pub(super) fn add_consumer(
    clients: &mut Clients,
    queues: &mut Queues,
    cx: &Context,
    at: SessionId,
    id: ConsumerId,
    image: ConsumerImage,
) {
    let (
        ConsumerImage { tag, queue, no_ack, exclusive, credit, arguments, subscription, granted },
        connection,
    ) = (image, clients.connection(at.connection));
    let consumer = Consumer {
        tag: tag.clone(),
        session: at,
        queue,
        kind: match connection.endpoint {
            Endpoint::Local(LocalKind::Webhook) => ConsumerKind::Webhook,
            _ if exclusive => ConsumerKind::Exclusive,
            _ => ConsumerKind::Shared,
        },
        no_ack,
        priority: arguments.table().get(PRIORITY).and_then(Value::as_integer).unwrap_or(0),
        timeout_ms: arguments.table().get(CONSUMER_TIMEOUT).and_then(duration::milliseconds),
        credit,
        unsettled: 0,
        status: ConsumerStatus::Inactive,
        last_served: 0,
        arguments,
        recipient: Recipient { consumer_tag: tag.clone(), ..connection.recipient.clone() },
        subscription,
        granted,
    };
    clients.draining.extend(granted.filter(|it| it.grant.drains).map(|_| id));
    clients.session(at).subscriptions.extend(subscription.map(|number| (number, id)));
    clients.session(at).consumers.insert(tag, id);
    clients.add_object(at.connection, consumer.bytes());
    queues[queue].consumers_mut().add(id, consumer.priority, consumer.kind, cx.now);
    clients.consumers.insert(id, consumer);
}

/// A consumer's memory is a part of `client_memory`, so that no topology can keep consumers from draining it.
pub(super) fn check_quotas(
    quotas: &Quotas,
    in_session: usize,
    on_node: usize,
    arguments: &Arguments,
) -> Result<(), Error> {
    if let Some(limit) = quota_reached(quotas.consumer_max_per_channel, in_session) {
        return Err(
            ErrorKind::NotAllowed.because(format!("reached maximum ({limit}) of consumers per channel"))
        );
    }
    let too_many = quota_reached(quotas.cluster_consumer_limit, on_node)
        .map(|limit| format!("cluster_consumer_limit ({limit}) is reached"));
    match too_many.or_else(|| quotas.too_many_arguments(arguments.table())) {
        Some(complaint) => Err(Error::invalid(format!("cannot add a consumer: {complaint}"))),
        None => Ok(()),
    }
}

/// It is no error if the session has no such consumer.
pub(super) fn cancel(clients: &mut Clients, state: &mut State, cx: &mut Context, at: SessionId, tag: &Name) {
    let session = clients.session(at);
    if let Some(&id) = session.consumers.get(tag) {
        end_consumer(clients, state, cx, id, OnDelete::Drop);
    } else if session.reply_consumer.as_ref().is_some_and(|consumer| consumer.tag == *tag) {
        reply_to::cancel(clients, at);
    }
}

/// What it holds stays with its session. `on_delete` is for an auto-delete queue of which it is the last.
pub(super) fn end_consumer(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    id: ConsumerId,
    on_delete: OnDelete,
) {
    publish_event(clients, state, cx, id, "consumer.deleted");
    let Consumer { queue: queue_id, priority, kind, session, .. } = detach(clients, cx, id);
    let queue = &mut state.queues[queue_id];
    queue.consumers_mut().remove(id, priority, kind);
    if queue.rules().is_federated {
        // Serving the queue tells its links whether it still wants messages.
        cx.scheduler.schedule(queue_id);
    }
    expiry::touch(queue, cx);
    streams::consumers::end(clients, queue, cx, session, id);
    // A node's end must not cost a durable queue its messages, as a restart of a single node does not.
    let ends_with_node =
        clients.connection(session.connection).forwarded.as_ref().is_some_and(|it| it.ends_with_node);
    let is_spared =
        kind == ConsumerKind::Webhook || (ends_with_node && queue.definition().survives_restart());
    if queue.definition().auto_delete && !is_spared && queue.consumers().count() == 0 {
        let orphaned = delete_queue(state, cx, queue_id, on_delete);
        cancel_orphaned(clients, cx, orphaned);
    } else if queue.rules().single_active_consumer {
        credit::elect_active(clients, &mut state.queues, cx, queue_id);
    }
}

/// Removes the consumer from the client's side.
fn detach(clients: &mut Clients, cx: &mut Context, id: ConsumerId) -> Consumer {
    credit::deactivate(clients, id);
    clients.draining.remove(&id);
    let consumer = clients.consumers.remove(&id).expect("a consumer ends once");
    clients.session(consumer.session).consumers.remove(&consumer.tag);
    if let Some(number) = consumer.subscription {
        clients.session(consumer.session).subscriptions.remove(&number);
        cx.scheduler.timers.cancel(Timer::ConsumerUpdate(id));
    }
    clients.remove_object(consumer.session.connection, consumer.bytes());
    clients.record_in(cx, consumer.session, [SessionChange::ConsumerEnded(id)]);
    if let Some(forwarded) = &mut clients.connection(consumer.session.connection).forwarded {
        cx.meter.add_each(forwarded.events.events().len());
        if forwarded.events.readdress(id, &consumer.tag) {
            forwarded
                .record(&mut cx.storage.journal, &ConnectionChange::Readdressed(id, consumer.tag.clone()));
        }
    }
    cx.meter.add(MESSAGE_STEPS);
    consumer
}

/// The streams whose end the sessions of the stream protocol are to hear of, each once.
type GoneStreams = BTreeSet<(SessionId, Name)>;

/// Tells the client that the broker has ended its consumer, or adds to `gone`.
fn report_end(
    clients: &mut Clients,
    cx: &mut Context,
    (at, consumer_tag, subscription): (SessionId, Name, Option<u8>),
    queue: Name,
    gone: &mut GoneStreams,
) {
    if subscription.is_some() {
        gone.insert((at, queue));
    } else {
        clients.send_when_durable(cx, at.connection, Event::Cancelled { session: at.number, consumer_tag });
    }
}

fn report_gone(clients: &mut Clients, cx: &mut Context, gone: GoneStreams) {
    for (at, stream) in gone {
        clients.record_settings(cx, at);
        clients.send_when_durable(cx, at.connection, Event::StreamGone { session: at.number, stream });
    }
}

pub(crate) fn cancel_orphaned(clients: &mut Clients, cx: &mut Context, orphaned: OrphanedConsumers) {
    let mut gone = GoneStreams::new();
    for OrphanedConsumer { id, vhost, queue } in orphaned.consumers {
        events::of_consumer(cx, clients, id, (&vhost, &queue), "consumer.deleted");
        let Consumer { session, tag, subscription, .. } = detach(clients, cx, id);
        report_end(clients, cx, (session, tag, subscription), queue, &mut gone);
    }
    for (at, id, stream) in orphaned.publishers {
        clients.session(at).publishers.retain(|_, publisher| publisher.stream != id);
        gone.insert((at, stream));
    }
    report_gone(clients, cx, gone);
}

/// Ends the user's consumers on queues that it may no longer read, as deliveries themselves check no permission.
/// The client hears what it would if the queue were deleted, and can still settle what it holds. The same goes for
/// its publishers on streams that it may no longer write to.
pub(crate) fn cancel_unpermitted(clients: &mut Clients, state: &mut State, cx: &mut Context, user: &[u8]) {
    if !clients.usage.has_connections(user) {
        return;
    }
    let own = clients.connections.values().filter(|it| it.user.as_deref() == Some(user));
    let ids: Vec<_> = own.filter(|it| it.caller().external().is_none()).map(|it| it.id).collect();
    cancel_unpermitted_in(clients, state, cx, &ids);
}

/// Makes the checks of `cancel_unpermitted_in` as `caller`, only to learn what a backend must be asked for them.
pub(super) fn try_permissions(clients: &Clients, state: &State, connection: &Connection, caller: &Caller) {
    for session in connection.sessions.values() {
        let read = session.consumers.values().map(|id| (Access::Read, clients.consumers[id].queue));
        for (access, queue) in read.chain(session.publishers.values().map(|it| (Access::Write, it.stream))) {
            _ = caller.permit_queue(&state.catalog, access, state.queues[queue].name());
        }
    }
}

pub(super) fn cancel_unpermitted_in(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    connections: &[ConnectionId],
) {
    let (mut ids, mut gone) = (Vec::new(), GoneStreams::new());
    for connection in connections.iter().map(|id| &clients.connections[id]) {
        let caller = connection.caller();
        for (&number, session) in connection.sessions.iter() {
            ids.extend(session.consumers.values().copied());
            let names = session.publishers.values().map(|publisher| state.queues[publisher.stream].name());
            let barred =
                names.filter(|name| caller.permit_queue(&state.catalog, Access::Write, name).is_err());
            gone.extend(barred.map(|name| (SessionId { connection: connection.id, number }, name.clone())));
        }
    }
    ids.sort_unstable();
    let is_permitted = |clients: &Clients, state: &State, consumer: &Consumer| {
        let caller = clients.connections[&consumer.session.connection].caller();
        caller.queue_to_read(state, state.queues[consumer.queue].name()).is_ok()
    };
    for id in ids {
        let Some(consumer) = clients.consumers.get(&id).filter(|it| !is_permitted(clients, state, it)) else {
            continue;
        };
        let (ended, queue) = (
            (consumer.session, consumer.tag.clone(), consumer.subscription),
            state.queues[consumer.queue].name().clone(),
        );
        // The client has not asked to end it, and so has not asked to lose an auto-delete queue's messages.
        end_consumer(clients, state, cx, id, OnDelete::Keep);
        report_end(clients, cx, ended, queue, &mut gone);
    }
    gone.iter().for_each(|(at, stream)| leave_stream(clients, state, cx, *at, stream));
    report_gone(clients, cx, gone);
}

/// Ends all that the session has on the stream, as its client takes `Event::StreamGone` to mean.
fn leave_stream(clients: &mut Clients, state: &mut State, cx: &mut Context, at: SessionId, name: &Name) {
    let stream = state.catalog[clients.connection(at.connection).vhost].queue(name);
    streams::publishers::end_where(clients, &mut state.queues, at, |id| Some(id) == stream);
    for id in clients.session(at).subscriptions.clone().into_values() {
        if Some(clients.consumers[&id].queue) == stream {
            end_consumer(clients, state, cx, id, OnDelete::Keep);
        }
    }
}
