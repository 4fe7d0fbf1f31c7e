//! Binding queues and exchanges to exchanges.

use leveret_model::{
    Access, Arguments, Binding, BindingRequest, Destination, DestinationKind, Error, ExchangeId,
    ExchangeKind, Name, Put, TableBuf,
};

use super::caller::Caller;
use super::exchanges;
use crate::catalog::footprint::Footprint;
use crate::catalog::resource::{check_not_default, check_short, clean_name};
use crate::enqueue::recent_history;
use crate::journal::record::Change;
use crate::routing::budget::check_topic_pattern;
use crate::routing::random::check_local;
use crate::routing::{consistent_hash, headers};
use crate::runtime::Context;
use crate::state::State;

/// Bindings are the same if their arguments are, in any order and with integers of any width.
fn binding_of(request: &BindingRequest, source: ExchangeId, destination: Destination) -> Binding {
    let mut entries: Vec<_> = request.arguments.table().entries().collect();
    entries.sort_by_key(|entry| entry.name);
    let sorted = entries.iter().fold(TableBuf::default(), |table, entry| table.with(entry.name, entry.value));
    Binding {
        source,
        destination,
        routing_key: request.routing_key.clone(),
        arguments: sorted.as_table().into(),
    }
}

fn bindable(exchange: &Name) -> Result<Name, Error> {
    let name = clean_name(exchange)?;
    check_not_default(&name).map(|()| name)
}

/// Returns the names of the source and the destination, if the caller may bind or unbind them.
fn permit(state: &State, caller: &Caller, request: &BindingRequest) -> Result<(Name, Name), Error> {
    // An MQTT filter may be long, and its binding must survive an export and an import.
    let source =
        state.catalog[caller.vhost].exchange(&request.source).map(|id| state.exchanges[id].definition());
    if source.is_some_and(|source| source.routes_as() == ExchangeKind::Topic) {
        check_topic_pattern(&request.routing_key)?;
    } else {
        check_short("routing key", &request.routing_key)?;
    }
    let (source, destination) = (bindable(&request.source)?, request.destination.clone().unwrap_or_default());
    let destination = match request.destination_kind {
        DestinationKind::Queue => {
            let name = clean_name(&destination)?;
            caller.permit_queue(&state.catalog, Access::Write, &name).map(|()| name)?
        }
        DestinationKind::Exchange => {
            let name = bindable(&destination)?;
            caller.permit_exchange(&state.catalog, Access::Write, &name).map(|()| name)?
        }
    };
    caller.permit_exchange(&state.catalog, Access::Read, &source)?;
    caller.permit_topic(state, Access::Read, &source, &request.routing_key)?;
    Ok((source, destination))
}

pub(crate) fn bind(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    request: &BindingRequest,
) -> Result<Put, Error> {
    let ((source, destination), vhost) = (permit(state, caller, request)?, &state.catalog[caller.vhost]);
    let source = &state.exchanges[vhost.existing_exchange(&source)?];
    let (destination, queue_type) = match request.destination_kind {
        DestinationKind::Queue => {
            let id = caller.existing_queue(state, &destination)?;
            (Destination::Queue(id), Some(state.queues[id].definition().kind))
        }
        DestinationKind::Exchange => (Destination::Exchange(vhost.existing_exchange(&destination)?), None),
    };
    cx.meter.add_each(source.definition().arguments.len());
    match source.definition().routes_as() {
        ExchangeKind::Headers => headers::check(request.arguments.table())?,
        ExchangeKind::ConsistentHash => consistent_hash::weight(&request.routing_key).map(drop)?,
        ExchangeKind::LocalRandom => check_local(&request.routing_key, queue_type)?,
        _ => {}
    }
    let binding = binding_of(request, source.definition().id, destination);
    let existed = source.bindings().contains(&binding);
    if !existed {
        if state.event_exchange(&cx.settings) == Some(binding.source) && cx.settings.event_exchange.needs_tag
        {
            caller.permit_events(&state.catalog)?;
        }
        let action = format_args!("bind to {}", vhost.exchange_resource(&request.source));
        caller.check_room(state, cx, action, Footprint::of_binding(&binding), request.arguments.table())?;
        state.commit(cx, Change::Bound(binding.clone()));
        recent_history::replay(state, cx, &binding);
    }
    Ok(Put::given(existed))
}

/// Whether binding it may put messages into queues.
pub(crate) fn brings_messages(state: &State, caller: &Caller, request: &BindingRequest) -> bool {
    state.catalog[caller.vhost].exchange(&request.source).is_some_and(|id| state.histories.count(id) > 0)
}

/// The binding, if it exists and the caller may remove it.
pub(crate) fn find(
    state: &State,
    caller: &Caller,
    request: &BindingRequest,
) -> Result<Option<Binding>, Error> {
    let binding = resolve(state, caller, request)?;
    Ok(binding.filter(|binding| state.exchanges[binding.source].bindings().contains(binding)))
}

/// The arguments of the bindings that have the request's ends and routing key, if the caller may remove them.
pub(crate) fn list(
    state: &State,
    caller: &Caller,
    request: &BindingRequest,
) -> Result<Vec<Arguments>, Error> {
    let Some(found) = resolve(state, caller, request)? else { return Ok(Vec::new()) };
    let first = Binding { arguments: Arguments::default(), ..found };
    let is_alike =
        |it: &&Binding| (it.destination, &it.routing_key) == (first.destination, &first.routing_key);
    let alike = state.exchanges[first.source].bindings().range(&first..).take_while(is_alike);
    Ok(alike.map(|binding| binding.arguments.clone()).collect())
}

/// `None` if one of its ends is missing.
fn resolve(state: &State, caller: &Caller, request: &BindingRequest) -> Result<Option<Binding>, Error> {
    let ((source, destination), vhost) = (permit(state, caller, request)?, &state.catalog[caller.vhost]);
    let destination = match request.destination_kind {
        DestinationKind::Queue => caller.find_queue(state, &destination)?.map(Destination::Queue),
        DestinationKind::Exchange => vhost.exchange(&destination).map(Destination::Exchange),
    };
    Ok(vhost.exchange(&source).zip(destination).map(|(source, to)| binding_of(request, source, to)))
}

/// Returns whether there was such a binding.
pub(crate) fn unbind(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    request: &BindingRequest,
) -> Result<bool, Error> {
    let Some(binding) = find(state, caller, request)? else { return Ok(false) };
    let source = binding.source;
    state.commit(cx, Change::Unbound(binding));
    exchanges::auto_delete(state, cx, vec![source]);
    Ok(true)
}
