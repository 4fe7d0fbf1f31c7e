//! Declaring and deleting exchanges.

use leveret_model::{
    Access, AuditEvent, DELAYED_TYPE, Destination, Error, ErrorKind, ExchangeDeclaration, ExchangeDefinition,
    ExchangeId, ExchangeKind, FeatureLevel, Put, QueueDefinition, QueueId, QueueType, Role, TableBuf, Value,
    VhostId,
};

use super::caller::Caller;
use super::{policies, queue_removal};
use crate::audit::{changes, values};
use crate::catalog::arguments::exchange::{ALTERNATE_EXCHANGE, EXCHANGE_ARGUMENTS, check_hash_arguments};
use crate::catalog::arguments::misspelling::Misspelling;
use crate::catalog::arguments::{check_arguments, check_equivalent, check_same, invalid_argument};
use crate::catalog::footprint::Footprint;
use crate::catalog::resource::{RESERVED_PREFIX, check_not_default, check_short, clean_name};
use crate::journal::record::Change;
use crate::routing::{federation_upstream, recent_history};
use crate::runtime::Context;
use crate::state::State;

pub(crate) fn declare_exchange(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    declaration: &ExchangeDeclaration,
) -> Result<Put, Error> {
    let &ExchangeDeclaration { durable, auto_delete, internal, .. } = declaration;
    let (vhost, arguments, name) =
        (&state.catalog[caller.vhost], declaration.arguments.table(), clean_name(&declaration.name)?);
    check_short("name of the exchange", &declaration.name)?;
    check_not_default(&name)?;
    let (current, resource) =
        (vhost.exchange(&name).map(|id| state.exchanges[id].definition()), vhost.exchange_resource(&name));
    // A short redeclaration is compared with arguments that may be long.
    cx.meter.add_each(current.map_or(0, |current| current.arguments.len()));
    let unknown = || Error::invalid(format!("unknown exchange type '{}'", declaration.kind));
    let kind = ExchangeKind::named(&declaration.kind).ok_or_else(unknown)?;
    caller.permit_exchange(&state.catalog, Access::Configure, &name)?;
    let routes_as = kind.routes_as(arguments);
    if routes_as == ExchangeKind::Delayed {
        let expected = "\"expected direct, fanout, topic, headers, x-consistent-hash or x-random\"";
        return Err(invalid_argument(DELAYED_TYPE, resource, expected));
    }
    if let Some(current) = current {
        check_same("type", resource, kind.name(), current.kind.name())?;
        check_same(DELAYED_TYPE, resource, routes_as.name(), current.routes_as().name())?;
        check_same("durable", resource, durable, current.durable)?;
        check_same("auto_delete", resource, auto_delete, current.auto_delete)?;
        check_same("internal", resource, internal, current.internal)?;
        check_equivalent(EXCHANGE_ARGUMENTS, arguments, current.arguments.table(), resource)?;
        return Ok(Put::Existed);
    }
    resource.check_unreserved()?;
    check_arguments(EXCHANGE_ARGUMENTS, arguments, resource)?;
    check_hash_arguments(arguments)?;
    let is_of_second_level = |kind| {
        matches!(
            kind,
            ExchangeKind::ModulusHash | ExchangeKind::RecentHistory | ExchangeKind::FederationUpstream
        )
    };
    if is_of_second_level(routes_as)
        && cx.settings.is_clustered
        && cx.settings.feature_level < FeatureLevel::SECOND
    {
        let name = routes_as.name();
        return Err(Error::invalid(format!(
            "the type '{name}' needs every node of the cluster to be upgraded"
        )));
    }
    match routes_as {
        ExchangeKind::RecentHistory => recent_history::length(arguments).map(drop)?,
        ExchangeKind::FederationUpstream => federation_upstream::check(arguments)?,
        _ => {}
    }
    caller.permit_forwarding(&state.catalog, resource, arguments.get(ALTERNATE_EXCHANGE))?;

    let id = ExchangeId(state.next_object());
    let definition = ExchangeDefinition {
        is_replicated: cx.settings.is_clustered,
        id,
        vhost: caller.vhost,
        name: name.clone(),
        kind,
        durable,
        auto_delete,
        internal,
        arguments: declaration.arguments.clone(),
    };
    caller.check_room(
        state,
        cx,
        format_args!("declare {resource}"),
        Footprint::of_exchange(&definition),
        arguments,
    )?;
    cx.log.report_misspellings(vhost.name(), &name, Misspelling::in_exchange(arguments));
    state.commit(cx, Change::ExchangeDeclared(definition));
    policies::apply_to_exchange(state, cx, id);
    if kind == ExchangeKind::Delayed {
        let queue = QueueId(state.next_object());
        let definition =
            QueueDefinition::internal(queue, caller.vhost, name, QueueType::Classic, Role::Delays(id));
        state.commit(
            cx,
            Change::QueueDeclared(QueueDefinition {
                durable,
                is_replicated: cx.settings.is_clustered,
                ..definition
            }),
        );
    }
    Ok(Put::Created)
}

/// It is no error if there is no such exchange.
pub(crate) fn delete_exchange_if(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    name: &[u8],
    if_unused: bool,
) -> Result<(), Error> {
    let vhost = &state.catalog[caller.vhost];
    let resource = vhost.exchange_resource(name);
    check_not_default(name)?;
    if name.starts_with(RESERVED_PREFIX) {
        return Err(ErrorKind::AccessRefused.because(format!("deletion of system {resource} not allowed")));
    }
    caller.permit_exchange(&state.catalog, Access::Configure, name)?;
    let Some(id) = vhost.exchange(name) else { return Ok(()) };
    if if_unused && !state.exchanges[id].bindings().is_empty() {
        return Err(resource.unmet("in use"));
    }
    let sources = delete_exchange(state, cx, id);
    auto_delete(state, cx, sources);
    Ok(())
}

/// Returns the exchanges that were bound to it.
pub(crate) fn delete_exchange(state: &mut State, cx: &mut Context, id: ExchangeId) -> Vec<ExchangeId> {
    audit_deletion(state, cx, id);
    let sources =
        state.exchanges.bindings_to(Destination::Exchange(id)).map(|binding| binding.source).collect();
    if let Some(delay_queue) = state.exchanges[id].delay_queue() {
        let queue = &mut state.queues[delay_queue];
        queue.counts_mut().guarantees().delays_dropped += queue.contents().count();
        queue_removal::remove_queue(state, cx, delay_queue, queue_removal::OnDelete::Keep);
    }
    state.commit(cx, Change::ExchangeDeleted(id));
    sources
}

fn audit_deletion(state: &mut State, cx: &mut Context, id: ExchangeId) {
    let exchange = &state.exchanges[id];
    if changes::is_built_in(exchange.definition()) {
        return;
    }
    let delayed = exchange.delay_queue().map(|queue| state.queues[queue].contents().count());
    let is_lasting = changes::is_lasting_exchange(exchange.definition()) || delayed > Some(0);
    let incoming =
        state.exchanges.bindings_to(Destination::Exchange(id)).filter(|binding| binding.source != id);
    state.publish_unbound(cx, exchange.bindings().iter().chain(incoming));
    state.audit(cx, is_lasting, |before| {
        let (exchange, bindings) = (before.exchanges[id].definition(), before.exchanges[id].bindings().len());
        let event = AuditEvent::new("exchange.deleted", "exchange", &exchange.name)
            .within(before.catalog[exchange.vhost].name())
            .with_values(Some(values::of_exchange(exchange)), None)
            .with_details(&TableBuf::of([("bindings", Value::Integer(bindings as i64))]));
        [AuditEvent { messages: delayed, ..event }]
    });
}

/// These exchanges have lost a binding. Deleting one of them may take the last binding of the next.
pub(super) fn auto_delete(state: &mut State, cx: &mut Context, mut candidates: Vec<ExchangeId>) {
    while let Some(id) = candidates.pop() {
        if state.exchanges.get(id).is_some_and(|it| it.definition().auto_delete && it.bindings().is_empty()) {
            candidates.extend(delete_exchange(state, cx, id));
        }
    }
}

#[inline]
pub(crate) fn publishable_exchange(state: &State, vhost: VhostId, name: &[u8]) -> Result<ExchangeId, Error> {
    let vhost = &state.catalog[vhost];
    let id = vhost.existing_exchange(name)?;
    if state.exchanges[id].definition().internal {
        let reason = format!("cannot publish to internal {}", vhost.exchange_resource(name));
        return Err(ErrorKind::AccessRefused.because(reason));
    }
    Ok(id)
}
