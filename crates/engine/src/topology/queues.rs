//! Declaring, purging and deleting queues.

use leveret_model::{
    Access, AuditEvent, Conditions, ConsumerId, Destination, Error, MAX_QUEUES, Name, Put, QueueDeclaration,
    QueueDefinition, QueueId, QueueType, Role, SessionId, Table, TableBuf, Value, limit_reached,
};

use super::caller::Caller;
pub(crate) use super::queue_removal::OnDelete;
use super::{exchanges, policies, queue_removal};
use crate::audit::changes;
use crate::catalog::arguments::misspelling::Misspelling;
use crate::catalog::arguments::queue::{
    DEAD_LETTER_EXCHANGE, DEAD_LETTER_ROUTING_KEY, EXPIRES, MAX_LENGTH, MAX_LENGTH_BYTES, MESSAGE_TTL,
    QUEUE_ARGUMENTS, QUEUE_TYPE, SINGLE_ACTIVE_CONSUMER, check_queue_arguments, yields_to,
};
use crate::catalog::arguments::stream::check_stream_arguments;
use crate::catalog::arguments::{Argument, Redeclared, check_equivalent, check_same, duration, known_to};
use crate::catalog::footprint::Footprint;
use crate::catalog::policy;
use crate::catalog::resource::{Resource, check_short, clean_name};
use crate::enqueue::fallback;
use crate::journal::record::Change;
use crate::meter::{ARGUMENT_STEPS_PER_BYTE, MESSAGE_STEPS};
use crate::queue::expiry;
use crate::runtime::Context;
use crate::runtime::timers::Timer;
use crate::settings::Settings;
use crate::state::State;

/// What must still be the same when a quorum queue is declared again as a classic one.
const CHECKED_WHEN_RELAXED: [&str; 7] = [
    DEAD_LETTER_EXCHANGE,
    DEAD_LETTER_ROUTING_KEY,
    EXPIRES,
    MAX_LENGTH,
    MAX_LENGTH_BYTES,
    MESSAGE_TTL,
    SINGLE_ACTIVE_CONSUMER,
];

/// The consumers of queues that have been deleted. Their sessions must be told.
#[derive(Debug, Default)]
#[must_use]
pub(crate) struct OrphanedConsumers {
    pub consumers: Vec<OrphanedConsumer>,
    /// The sessions that have a publisher on a deleted stream, with its id and its name.
    pub publishers: Vec<(SessionId, QueueId, Name)>,
}

#[derive(Debug)]
pub(crate) struct OrphanedConsumer {
    pub id: ConsumerId,
    pub vhost: Name,
    pub queue: Name,
}

/// Says what a declaration may skip.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeclareAs {
    pub role: Role,
    /// False for an import that has passed its dry run, and must not fail half way.
    pub checks_queue_limit: bool,
}

impl Default for DeclareAs {
    fn default() -> Self {
        Self { role: Role::Ordinary, checks_queue_limit: true }
    }
}

pub(crate) fn declare_queue(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    declaration: &QueueDeclaration,
    declare_as: DeclareAs,
) -> Result<(QueueId, Put), Error> {
    let &QueueDeclaration { durable, exclusive, auto_delete, .. } = declaration;
    let (vhost, arguments, mut name) =
        (&state.catalog[caller.vhost], declaration.arguments.table(), clean_name(&declaration.name)?);
    check_short("name of the queue", &name)?;
    vhost.queue_resource(&name).check_unreserved()?;
    let is_server_named = name.is_empty();
    if is_server_named {
        name = caller.draw_name(cx, "amq.gen-");
    }
    caller.permit_queue(&state.catalog, Access::Configure, &name)?;
    cx.counts.churn.queues_declared += 1;
    if let Some(id) = vhost.queue(&name) {
        // A short redeclaration is compared with arguments that may be long.
        cx.meter.add(ARGUMENT_STEPS_PER_BYTE * state.queues[id].definition().arguments.len() as u64);
    }
    let resource = vhost.queue_resource(&name);
    // As in RabbitMQ, the default type is only for queues that are meant to last.
    let lasts = durable && !exclusive && !auto_delete;
    let default_kind =
        if lasts { cx.settings.default_queue_type_in(vhost.definition()) } else { QueueType::Classic };
    let kind = named_type(arguments).unwrap_or(default_kind);
    if kind == QueueType::Stream {
        check_stream_arguments(arguments, resource)?;
    } else {
        check_queue_arguments(arguments, resource)?;
    }
    if let Some(id) = caller.find_queue(state, &name)? {
        check_redeclaration(&cx.settings, state.queues[id].definition(), declaration, kind, resource)?;
        expiry::touch(&mut state.queues[id], cx);
        return Ok((id, Put::Existed));
    }
    if kind == QueueType::Stream {
        check_stream_properties(declaration, is_server_named, resource)?;
    }
    let limit = limit_reached(&vhost.definition().limits, MAX_QUEUES, vhost.queues().len());
    if let Some(limit) = limit.filter(|_| declare_as.checks_queue_limit) {
        let vhost = vhost.name();
        return Err(Error::invalid(format!(
            "cannot declare queue '{name}': queue limit in vhost '{vhost}' ({limit}) is reached"
        )));
    }
    caller.permit_forwarding(&state.catalog, resource, arguments.get(DEAD_LETTER_EXCHANGE))?;

    if is_server_named {
        caller.use_name();
    }
    let id = QueueId(state.next_object());
    let definition = QueueDefinition {
        durable,
        auto_delete,
        exclusive,
        arguments: declaration.arguments.clone(),
        is_replicated: cx.settings.is_clustered,
        owner: caller.connection.filter(|_| exclusive),
        ..QueueDefinition::internal(id, caller.vhost, name.clone(), kind, declare_as.role)
    };
    caller.check_room(
        state,
        cx,
        format_args!("declare queue '{name}'"),
        Footprint::of_queue(&definition),
        arguments,
    )?;
    cx.log.report_misspellings(vhost.name(), &name, Misspelling::in_queue(kind, arguments));
    state.commit(cx, Change::QueueDeclared(definition));
    // A new queue has no consumer and no delivery that the policies could concern.
    _ = policies::apply_to_queue(state, cx, id);
    expiry::touch(&mut state.queues[id], cx);
    cx.counts.churn.queues_created += 1;
    Ok((id, Put::Created))
}

fn check_stream_properties(
    declaration: &QueueDeclaration,
    is_server_named: bool,
    resource: Resource<'_>,
) -> Result<(), Error> {
    let property = match declaration {
        _ if is_server_named => {
            return Err(Error::invalid("Cannot declare a server-named queue for type rabbit_stream_queue"));
        }
        QueueDeclaration { auto_delete: true, .. } => "auto-delete",
        QueueDeclaration { exclusive: true, .. } => "exclusive-owner",
        QueueDeclaration { durable: false, .. } => "non-durable",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("invalid property '{property}' for {resource}")))
}

fn named_type(arguments: Table<'_>) -> Option<QueueType> {
    arguments.get(QUEUE_TYPE).and_then(Value::as_text).and_then(QueueType::named)
}

/// The queue's arguments, but as they are `received` wherever that agrees with an override. So old and new code
/// can both declare it, while a change is rolled out.
fn caught_up_with_overrides(current: &QueueDefinition, received: Table<'_>) -> TableBuf {
    let overrides = current.overrides.table();
    let agrees = |argument: &Argument| {
        let given = received.get(argument.name);
        match policy::key(argument).and_then(|key| overrides.get(key)) {
            None => given.is_none() && yields_to(argument.name, overrides),
            Some(Value::Void) => given.is_none(),
            Some(value) if matches!(argument.redeclared, Redeclared::ComparedAsDurations) => {
                given.and_then(duration::list) == duration::list(value)
            }
            value => given == value,
        }
    };
    let source = |argument| if agrees(argument) { received } else { current.arguments.table() };
    known_to(current.kind).iter().filter_map(|argument| source(argument).entry(argument.name)).collect()
}

fn check_redeclaration(
    settings: &Settings,
    current: &QueueDefinition,
    declaration: &QueueDeclaration,
    kind: QueueType,
    resource: Resource<'_>,
) -> Result<(), Error> {
    let arguments = declaration.arguments.table();
    let caught_up = (!current.overrides.is_empty()).then(|| caught_up_with_overrides(current, arguments));
    let before = caught_up.as_ref().map_or(current.arguments.table(), TableBuf::as_table);
    if settings.relaxes_quorum_redeclaration
        && (current.kind, named_type(arguments)) == (QueueType::Quorum, Some(QueueType::Classic))
    {
        let mut checked = QUEUE_ARGUMENTS.chunks(1).filter(|it| CHECKED_WHEN_RELAXED.contains(&it[0].name));
        return checked.try_for_each(|known| check_equivalent(known, arguments, before, resource));
    }
    if declaration.exclusive != current.exclusive {
        return Err(resource.locked());
    }
    check_same("durable", resource, declaration.durable, current.durable)?;
    check_same("auto_delete", resource, declaration.auto_delete, current.auto_delete)?;
    check_equivalent(known_to(current.kind), arguments, before, resource)?;
    check_same(QUEUE_TYPE, resource, kind.name(), current.kind.name())
}

/// Returns the number of messages that went.
pub(crate) fn purge_queue(state: &mut State, cx: &mut Context, id: QueueId) -> u64 {
    let held = state.queues.held_for(id);
    if let Some(holding) = state.queues[id].holding_queue().filter(|_| held > 0) {
        state.commit(cx, Change::Purged(holding, state.queues[holding].contents().kept_by_purge(false)));
    }
    let (queue, count) = (state.queues[id].definition(), state.queues[id].contents().idle().count + held);
    let is_lasting = changes::is_lasting_queue(queue) || (queue.survives_restart() && count > 0);
    state.audit(cx, is_lasting, |before| {
        let queue = before.queues[id].definition();
        let kind = if queue.holds_delays() { "exchange" } else { "queue" };
        let event = before.about_queue(&format!("{kind}.purged"), queue);
        [AuditEvent { kind: kind.into(), ..event }.with_messages(count)]
    });
    let queue = &state.queues[id];
    if count > 0 {
        if queue.groups().is_some() {
            // The group of each unacked message is made anew.
            cx.meter.add(MESSAGE_STEPS * queue.contents().unacked().count);
        }
        state.commit(cx, Change::Purged(id, queue.contents().kept_by_purge(queue.reports_outcomes())));
        cx.scheduler.schedule(id);
    }
    count
}

/// Returns the number of ready and waiting messages, if there was such a queue.
pub(crate) fn delete_queue_if(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    name: &[u8],
    conditions: Conditions,
) -> Result<Option<(u64, OrphanedConsumers)>, Error> {
    caller.permit_queue(&state.catalog, Access::Configure, name)?;
    let Some(id) = caller.find_queue(state, name)? else { return Ok(None) };
    let (queue, resource) = (&state.queues[id], state.catalog[caller.vhost].queue_resource(name));
    let count = queue.ready().count + queue.contents().waiting().count + state.queues.held_for(id);
    // RabbitMQ passes over a classic queue's unacked messages, and never deletes a quorum queue on a condition.
    let unacked =
        if queue.definition().kind == QueueType::Quorum { queue.contents().unacked().count } else { 0 };
    if conditions.if_empty && count + unacked > 0 {
        return Err(resource.unmet("not empty"));
    }
    if conditions.if_unused && !queue.consumers().members().is_empty() {
        return Err(resource.unmet("in use"));
    }
    Ok(Some((count, delete_queue(state, cx, id, OnDelete::DropAsAsked))))
}

/// Its temporary `.dead` queues go with it. Deliveries from it stay with their sessions, and settling them does
/// nothing.
pub(crate) fn delete_queue(
    state: &mut State,
    cx: &mut Context,
    id: QueueId,
    on_delete: OnDelete,
) -> OrphanedConsumers {
    let (mut pending, mut orphaned) = (vec![(id, on_delete)], OrphanedConsumers::default());
    while let Some((id, on_delete)) = pending.pop() {
        pending.extend(fallback::temporary_of(state, id).into_iter().map(|it| (it, OnDelete::Keep)));
        let consumers = std::mem::take(state.queues[id].consumers_mut());
        let (vhost, queue) = (state.vhost_of(id).name(), state.queues[id].name());
        let orphan = |&id| OrphanedConsumer { id, vhost: vhost.clone(), queue: queue.clone() };
        orphaned.consumers.extend(consumers.members().iter().map(orphan));
        let publishers = state.queues[id].stream().into_iter().flat_map(|stream| &stream.publishers);
        orphaned.publishers.extend(publishers.map(|&session| (session, id, queue.clone())));
        let sources =
            state.exchanges.bindings_to(Destination::Queue(id)).map(|binding| binding.source).collect();
        queue_removal::remove_queue(state, cx, id, on_delete);
        exchanges::auto_delete(state, cx, sources);
    }
    orphaned
}

/// Deletes the queue if `x-expires` says so, or else sets its timer again.
pub(crate) fn expire_if_unused(state: &mut State, cx: &mut Context, id: QueueId) -> OrphanedConsumers {
    let unused = state.queues.get(id).filter(|queue| queue.consumers().members().is_empty());
    match unused.and_then(expiry::unused_deadline) {
        Some(deadline) if deadline <= cx.now => return delete_queue(state, cx, id, OnDelete::Drop),
        Some(deadline) => cx.scheduler.timers.fire_by(Timer::QueueExpiry(id), deadline),
        None => {}
    }
    OrphanedConsumers::default()
}
