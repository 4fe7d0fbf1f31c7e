//! Remembering the messages that pass an `x-recent-history` exchange, and giving them to each new binding.

use bytes::BytesMut;
use leveret_model::{
    Binding, DEATH_HISTORY, Destination, Envelope, ExchangeId, ExchangeKind, MORE_KEYS, Message, TableBuf,
    Value,
};

use super::insert::IfFull;
use super::targets::Targets;
use super::{duplicates, put, targets};
use crate::journal::record::Change;
use crate::meter::MESSAGE_STEPS;
use crate::routing::recent_history;
use crate::runtime::Context;
use crate::runtime::log_event::Dropped;
use crate::state::State;

const NO_STORE: &str = "x-recent-history-no-store";

/// The message has gone where routing has sent it.
#[inline]
pub(crate) fn remember(state: &mut State, cx: &mut Context, targets: &Targets, envelope: &Envelope<'_>) {
    if !targets.histories.is_empty() {
        remember_in(state, cx, &targets.histories, envelope);
    }
}

#[cold]
fn remember_in(state: &mut State, cx: &mut Context, exchanges: &[ExchangeId], envelope: &Envelope<'_>) {
    if envelope.header(NO_STORE) == Some(Value::Bool(true)) {
        return;
    }
    // A later copy owes no receipt, and is no retry of a delivery.
    let is_kept = |name| [DEATH_HISTORY, MORE_KEYS].map(str::as_bytes).contains(&name);
    let annotations: TableBuf = envelope.annotations.entries().filter(|it| is_kept(it.name)).collect();
    let copy = Envelope {
        annotations: annotations.as_table(),
        body_owner: None,
        owes_receipt: false,
        is_stamped: false,
        ..*envelope
    };
    let message = Message::new(&copy, cx.now, &mut BytesMut::new());
    for &id in exchanges {
        // Making room in a queue can delete an exchange, after routing has found it.
        let Some(exchange) = state.exchanges.get(id).map(|it| it.definition()) else { continue };
        let length = recent_history::length(exchange.arguments.table()).unwrap_or(1);
        let change = match state.histories.displaced_by(id, &message, length) {
            Some(displaced) => Change::HistoryAdvanced(id, displaced as u64, Some(message.clone())),
            // The older messages go too, or a new binding would take them for the latest.
            None => {
                let vhost = state.catalog[exchange.vhost].name();
                cx.log.count_drops(vhost, Dropped::History, &exchange.name, 1, cx.now);
                Change::HistoryAdvanced(id, state.histories.count(id) as u64, None)
            }
        };
        state.commit(cx, change);
    }
}

/// Gives a new binding what its source remembers, which for most exchanges is nothing.
pub(crate) fn replay(state: &mut State, cx: &mut Context, binding: &Binding) {
    let messages: Vec<_> = state.histories.of(binding.source).cloned().collect();
    if messages.is_empty() || replaces_link_exchange(state, binding) {
        return;
    }
    let (mut routing_steps, mut skipped) = (0, 0);
    for message in &messages {
        let (envelope, before) = (&message.envelope(), cx.meter.steps());
        let mut targets = match binding.destination {
            Destination::Queue(queue) => Targets::only(queue),
            // Together they may take as long as one publish, since no other client is served meanwhile.
            Destination::Exchange(_) if routing_steps > u64::from(cx.settings.quotas.max_routing_steps) => {
                skipped += 1;
                continue;
            }
            Destination::Exchange(next) => targets::route(state, cx, next, envelope).unwrap_or_default(),
        };
        routing_steps += cx.meter.steps() - before;
        cx.meter.add(MESSAGE_STEPS);
        // A binding cannot wait for the index, so a key that is not in memory counts as free.
        _ = duplicates::filter(state, cx, &mut targets, envelope);
        let stored = targets.any_stores(&state.queues, cx, envelope);
        put::enqueue(state, cx, &targets.queues, envelope, stored, IfFull::Refuse);
    }
    if skipped > 0 {
        let source = state.exchanges[binding.source].definition();
        cx.log.count_drops(
            state.catalog[source.vhost].name(),
            Dropped::History,
            &source.name,
            skipped,
            cx.now,
        );
    }
}

/// At each connection, a federation link binds a second internal exchange, whose name differs in its last letter.
fn replaces_link_exchange(state: &State, new: &Binding) -> bool {
    let stem = |binding: &Binding| {
        let Destination::Exchange(id) = binding.destination else { return None };
        let exchange = state.exchanges[id].definition();
        exchange
            .name
            .split_last()
            .filter(|_| exchange.kind == ExchangeKind::FederationUpstream)
            .map(|it| it.1)
    };
    stem(new).is_some_and(|own| {
        state.exchanges[new.source].bindings().iter().any(|it| it != new && stem(it) == Some(own))
    })
}
