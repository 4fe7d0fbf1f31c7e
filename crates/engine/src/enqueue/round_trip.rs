//! Whether a message that only waits will come back to a queue, as a framework's delayed retry does.

use leveret_model::{Envelope, Name, QueueId, Role, Set};

use crate::routing::delay;
use crate::routing::router::Router;
use crate::runtime::Context;
use crate::state::State;

/// Celery and NServiceBus build a delay from up to 28 queues.
const MAX_WAITS: usize = 64;

/// Follows the message from `targets` through delayed exchanges, and through the dead-letter exchanges of
/// queues in which it can only expire. Returns the one of `targets` from which it comes `home`.
pub(crate) fn way_back(
    state: &State,
    cx: &Context,
    targets: &[QueueId],
    message: &Envelope<'_>,
    home: QueueId,
) -> Option<QueueId> {
    let (quotas, meter) = (&cx.settings.quotas, &cx.meter);
    let first_key = Name::from(message.routing_key);
    let mut pending: Vec<_> = targets.iter().take(MAX_WAITS).map(|&id| (id, id, first_key.clone())).collect();
    let (mut router, mut served) = (Router::new(quotas, 0), None);
    let last_step = meter.steps() + u64::from(quotas.max_routing_steps);
    let mut visited = Set::default();
    while visited.len() < MAX_WAITS && meter.steps() < last_step {
        let (target, id, key) = pending.pop()?;
        if !visited.insert((id, key.clone())) {
            continue;
        }
        let queue = &state.queues[id];
        let expires = queue.rules().message_ttl_ms.or(message.ttl_ms).is_some()
            && queue.consumers().members().is_empty();
        let (exchange, key, properties) = match (queue.definition().role, &queue.rules().dead_letters) {
            (Role::Delays(exchange), _) => {
                (Some(exchange), key, &served.get_or_insert_with(|| delay::served(message))[..])
            }
            (_, Some(to)) if expires => {
                let exchange = state.vhost_of(id).exchange(&to.exchange);
                (exchange, to.routing_key.clone().unwrap_or(key), message.properties)
            }
            _ => continue,
        };
        let Some(exchange) = exchange else { continue };
        let onward = Envelope { routing_key: &key, properties, ..*message };
        let reached =
            state.with_topology(|all| router.route(all, exchange, &onward, meter)).unwrap_or_default();
        if reached.contains(&home) {
            return Some(target);
        }
        pending.extend(reached.iter().take(MAX_WAITS).map(|&id| (target, id, key.clone())));
    }
    None
}
