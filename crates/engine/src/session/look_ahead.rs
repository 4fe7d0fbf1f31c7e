//! Fetching the queues of the next publishes into the processor's cache.
//!
//! The state of thousands of queues does not fit there. A message then waits for memory some twenty times, each
//! time for an address that the wait before has given. So this takes each of those steps for a whole group of
//! publishes, whose waits overlap. It only reads, and a wrong guess costs only time.

use leveret_model::{ConnectionId, Input, Operation, Request};
use smallvec::SmallVec;

use super::clients::Clients;
use crate::cpu_cache::prefetch;
use crate::state::State;

pub(super) const GROUP: usize = 16;
/// So many queues can be published to, and still be in the cache when they are served.
pub(super) const QUEUES_PER_ROUND: usize = 64;
/// With fewer queues, most of their state is in the cache already.
const MIN_QUEUES: usize = 2048;

type Group<T> = SmallVec<[T; GROUP]>;

pub(super) fn is_worthwhile(state: &State, inputs: &[Input<'_>]) -> bool {
    inputs.len() >= GROUP && state.queues.live().len() >= MIN_QUEUES
}

/// It guesses that a routing key names its queue, as in the default exchange and many direct ones.
pub(super) fn prefetch_queues(clients: &Clients, state: &State, id: ConnectionId, inputs: &[Input<'_>]) {
    let Some(vhost) = state.catalog.vhost(clients.connections[&id].vhost) else { return };
    let keys = inputs.iter().filter_map(|input| match input {
        Input::Request(Request { operation: Operation::Publish(it), .. }) => Some(it.envelope.routing_key),
        _ => None,
    });
    let ids: Group<_> = keys.filter_map(|key| vhost.queue(key)).collect();
    let queues: Group<_> = ids.iter().filter_map(|&id| state.queues.get(id)).collect();
    queues.iter().for_each(|&queue| prefetch(queue));
    let levels: Group<_> = queues.iter().filter_map(|queue| queue.contents().levels().first()).collect();
    levels.iter().for_each(|&level| prefetch(level));
    let consumers: Group<_> = queues.iter().filter_map(|queue| queue.consumers().first()).collect();
    levels.iter().for_each(|level| level.prefetch_ids());
    let consumers: Group<_> = consumers.iter().filter_map(|id| clients.consumers.get(id)).collect();
    for consumer in consumers {
        prefetch(consumer);
        prefetch(&*consumer.tag);
    }
}
