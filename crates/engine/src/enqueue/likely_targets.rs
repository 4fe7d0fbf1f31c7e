//! Where a queue's dead letters would go, as far as that can be told without reading them.

use leveret_model::{Destination, Envelope, Properties, QueueId};

use crate::meter::WorkMeter;
use crate::queue::rules::Rules;
use crate::routing::router::Router;
use crate::runtime::Context;
use crate::state::State;

/// How many of a queue's bindings are tried as the routing keys of its dead letters.
const LIKELY_KEYS: usize = 20;

/// The other queues that the dead-letter exchange of these rules leads to. A dead letter that keeps its routing key
/// is taken to have come by one of the queue's bindings.
pub(crate) fn of_dead_letters(state: &State, cx: &Context, id: QueueId, rules: &Rules) -> Vec<QueueId> {
    let Some(target) = &rules.dead_letters else { return Vec::new() };
    let Some(exchange) = state.vhost_of(id).exchange(&target.exchange) else { return Vec::new() };
    let bound =
        state.exchanges.bindings_to(Destination::Queue(id)).take(LIKELY_KEYS).map(|it| &it.routing_key);
    let keys = (target.routing_key.as_ref())
        .map_or_else(|| bound.chain([state.queues[id].name()]).collect(), |key| vec![key]);
    let (mut router, properties) = (Router::new(&cx.settings.quotas, 0), Properties::default().encode());
    let reached = keys.into_iter().map_while(|routing_key| {
        let dead_letter = Envelope { routing_key, properties: &properties, ..Envelope::default() };
        state
            .with_topology(|topology| router.route(topology, exchange, &dead_letter, &WorkMeter::default()))
            .ok()
    });
    let mut queues: Vec<_> = reached.flatten().filter(|&other| other != id).collect();
    queues.sort_unstable();
    queues.dedup();
    queues
}
