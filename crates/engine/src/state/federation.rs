//! Which federated exchanges and queues a change concerns.

use leveret_model::federation::POLICY_KEYS;
use leveret_model::{Destination, Parameter};

use crate::catalog::Catalog;
use crate::journal::record::Change;
use crate::routing::exchanges::Exchanges;
use crate::runtime::federation::Federated;

/// Comes before the change is applied.
pub(super) fn note(federated: &mut Federated, catalog: &Catalog, exchanges: &Exchanges, change: &Change) {
    let mut delete = |id: Destination| {
        exchanges.bindings_to(id).for_each(|it| federated.note_change(Destination::Exchange(it.source)));
        federated.set(id, None);
    };
    match change {
        Change::QueueDeleted(id) => delete(Destination::Queue(*id)),
        Change::ExchangeDeleted(id) => delete(Destination::Exchange(*id)),
        Change::VhostDeleted(id) => {
            catalog[*id].exchanges().values().for_each(|&id| delete(Destination::Exchange(id)));
        }
        Change::Bound(binding) | Change::Unbound(binding) => {
            federated.note_change(Destination::Exchange(binding.source));
        }
        // The components of upstreams and of their sets are named as the policy keys are.
        Change::ParameterSet(Parameter { component, .. }) | Change::ParameterCleared { component, .. }
            if POLICY_KEYS.contains(&component.as_str()) =>
        {
            federated.note_change_of_all();
        }
        Change::VhostSet(vhost) if vhost.is_deleted => federated.note_change_of_all(),
        Change::ClusterSet(_) => federated.note_change_of_all(),
        _ => {}
    }
}
