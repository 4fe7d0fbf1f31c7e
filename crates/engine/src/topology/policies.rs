//! Bringing one queue or exchange into line with the policies.

use leveret_model::federation::UpstreamChoice;
use leveret_model::{Access, Arguments, Destination, Error, ExchangeDefinition, ExchangeId, QueueId};

use super::caller::Caller;
use crate::catalog::policy;
use crate::catalog::policy::PoliciesInForce;
use crate::queue::{expiry, features};
use crate::runtime::Context;
use crate::state::State;

/// For trying a name against a pattern.
const POLICY_STEPS: u64 = 32;

/// What new rules mean for a queue's consumers.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub(crate) struct ConsumerChanges {
    pub ack_timeouts: bool,
    pub single_active_consumer: bool,
}

pub(crate) fn apply_to_exchange(state: &mut State, cx: &mut Context, id: ExchangeId) {
    let ExchangeDefinition { vhost, name, internal, .. } = state.exchanges[id].definition();
    let candidates = state.catalog[*vhost].policies_for(name);
    cx.meter.add(POLICY_STEPS * candidates.len() as u64);
    let found = PoliciesInForce::of_exchange(candidates.into_iter(), name);
    // The exchanges that downstreams declare here are internal.
    cx.federated.set(Destination::Exchange(id), upstreams_of(found.as_deref().filter(|_| !internal)));
    state.exchanges[id].apply_policies(found);
}

fn upstreams_of(policies: Option<&PoliciesInForce>) -> Option<UpstreamChoice> {
    UpstreamChoice::of(policies?.definition.table())
}

/// The queue may be a deleted one.
pub(crate) fn apply_to_queue(state: &mut State, cx: &mut Context, id: QueueId) -> ConsumerChanges {
    let is_live = state.queues.is_live(id);
    let queue = &mut state.queues[id];
    let candidates = state.catalog[queue.vhost()].policies_for(queue.name());
    cx.meter.add(POLICY_STEPS * candidates.len() as u64);
    let found =
        PoliciesInForce::of_queue(candidates.into_iter(), queue.definition(), &queue.definition().overrides);
    let mut changes = ConsumerChanges::default();
    if let Some(before) = features::set_policies(queue, found) {
        if queue.rules().expires_ms != before.expires_ms {
            expiry::touch(queue, cx);
        }
        let rules = queue.rules();
        changes.single_active_consumer = rules.single_active_consumer != before.single_active_consumer;
        changes.ack_timeouts = (queue.contents().unacked().count > 0 || queue.is_stream())
            && (rules.consumer_timeout_ms != before.consumer_timeout_ms
                || rules.longest_lease_ms() != before.longest_lease_ms());
        // A `Get` may be waiting for groups that are no more.
        cx.scheduler.retry_gets();
        cx.scheduler.schedule(id);
    }
    let policies = queue.policies().filter(|_| is_live && queue.rules().is_federated);
    cx.federated.set(Destination::Queue(id), upstreams_of(policies));
    state.update_features(cx, id);
    changes
}

/// Returns the queue, if the caller may give it these overrides.
pub(crate) fn check_overrides(
    state: &State,
    caller: &Caller,
    queue: &str,
    overrides: &Arguments,
) -> Result<QueueId, Error> {
    let (catalog, name) = (&state.catalog, queue.as_bytes());
    caller.permit_queue(catalog, Access::Configure, name)?;
    let id = caller.existing_queue(state, name)?;
    policy::check_overrides(state.queues[id].definition().kind, overrides.table())?;
    let onward = overrides.table().get("dead-letter-exchange");
    caller.permit_forwarding(catalog, catalog[caller.vhost].queue_resource(name), onward).map(|()| id)
}

/// What would be in force for the queue, if it had these overrides.
pub(crate) fn with_overrides(
    state: &State,
    id: QueueId,
    overrides: &Arguments,
) -> Option<Box<PoliciesInForce>> {
    let queue = state.queues[id].definition();
    PoliciesInForce::of_queue(state.vhost_of(id).policies_for(&queue.name).into_iter(), queue, overrides)
}
