//! Where a message would go, without publishing it.

use std::collections::BTreeSet;

use leveret_model::{
    BCC, Destination, DestinationKind, Envelope, Error, ExchangeId, Name, Properties, QueueId,
};

use crate::meter::WorkMeter;
use crate::routing::more_keys::more_keys;
use crate::routing::router::Router;
use crate::runtime::Context;
use crate::state::State;

/// How many of a queue's bindings are tried as the routing keys of its dead letters.
const LIKELY_KEYS: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hop {
    pub source: Name,
    pub destination: Name,
    pub destination_kind: DestinationKind,
}

#[derive(Clone, Debug, Default)]
pub struct RoutePreview {
    pub hops: BTreeSet<Hop>,
    /// The exchanges in which it would wait for its `x-delay`.
    pub delayed_in: BTreeSet<Name>,
}

pub(super) fn of_message(
    state: &State,
    cx: &Context,
    first: ExchangeId,
    routing_key: &[u8],
    properties: Properties<'_>,
) -> Result<RoutePreview, Error> {
    let annotations = more_keys(properties.headers, &cx.settings.quotas)?.unwrap_or_default();
    let envelope = Envelope {
        routing_key,
        properties: &properties.encode_without(BCC),
        annotations: annotations.as_table(),
        ..Envelope::default()
    };
    let (router, mut preview) = (Router::new(&cx.settings.quotas, cx.now.0), RoutePreview::default());
    for (source, destination) in state.with_topology(|topology| router.hops(topology, first, &envelope))? {
        let source = state.exchanges[source].definition().name.clone();
        if matches!(destination, Destination::Queue(id) if state.queues[id].definition().holds_delays()) {
            preview.delayed_in.insert(source);
        } else {
            let name = state.name_of(destination).expect("routing finds only what exists");
            preview.hops.insert(Hop {
                source,
                destination: name.clone(),
                destination_kind: destination.kind(),
            });
        }
    }
    Ok(preview)
}

/// The queues that the queue's dead-letter exchange leads to. A dead letter that keeps its routing key is taken
/// to have come by one of the queue's bindings.
pub(super) fn of_dead_letters(state: &State, cx: &Context, id: QueueId) -> Option<BTreeSet<Name>> {
    let queue = state.queues.get(id)?;
    let target = queue.rules().dead_letters.as_ref()?;
    let exchange = state.vhost_of(id).exchange(&target.exchange)?;
    let bound =
        state.exchanges.bindings_to(Destination::Queue(id)).take(LIKELY_KEYS).map(|it| &it.routing_key);
    let keys =
        target.routing_key.as_ref().map_or_else(|| bound.chain([queue.name()]).collect(), |key| vec![key]);
    let (mut router, properties) = (Router::new(&cx.settings.quotas, 0), Properties::default().encode());
    let reached = keys.into_iter().map_while(|routing_key| {
        let dead_letter = Envelope { routing_key, properties: &properties, ..Envelope::default() };
        state
            .with_topology(|topology| router.route(topology, exchange, &dead_letter, &WorkMeter::default()))
            .ok()
    });
    Some(
        reached
            .flatten()
            .filter(|&other| other != id)
            .map(|other| state.queues[other].name().clone())
            .collect(),
    )
}
