//! Seeing the exchanges and queues that are federated.

use std::collections::BTreeSet;
use std::sync::Arc;

use leveret_model::federation::UpstreamChoice;
use leveret_model::{Binding, Destination, ExchangeDefinition, ExchangeId, Name, QueueDefinition};

use crate::runtime::Context;
use crate::state::State;

#[derive(Clone, Debug)]
pub enum FederatedDefinition {
    Exchange(ExchangeDefinition),
    Queue(QueueDefinition),
}

#[derive(Clone, Debug)]
pub struct FederatedView {
    pub vhost: Name,
    pub definition: FederatedDefinition,
    /// `None` if no policy federates it.
    pub upstreams: Option<UpstreamChoice>,
    /// It is an empty queue, and a consumer whose priority is not negative has credit.
    pub wants_messages: bool,
}

#[derive(Clone, Copy)]
pub struct FederationReader<'a> {
    pub(crate) state: &'a State,
    pub(crate) cx: &'a Context,
}

impl FederationReader<'_> {
    /// Whether `Engine::take_federation_changes` has any.
    #[inline]
    pub fn has_changes(self) -> bool {
        self.cx.federated.has_changes()
    }

    /// `None` if it is deleted, or its virtual host is.
    pub fn view(self, id: Destination) -> Option<FederatedView> {
        let (vhost, definition) = match id {
            Destination::Exchange(id) => {
                let exchange = self.state.exchanges.get(id)?.definition();
                (exchange.vhost, FederatedDefinition::Exchange(exchange.clone()))
            }
            Destination::Queue(id) => {
                let queue = self.state.queues.get(id)?.definition();
                (queue.vhost, FederatedDefinition::Queue(queue.clone()))
            }
        };
        let (vhost, member) = (self.state.catalog[vhost].definition(), self.cx.federated.get(id));
        (!vhost.is_deleted).then(|| FederatedView {
            vhost: vhost.name.clone(),
            definition,
            upstreams: member.map(|member| member.upstreams.clone()),
            wants_messages: member.is_some_and(|member| member.wants_messages),
        })
    }

    /// They are shared with the exchange, which must copy them if it changes while they are held.
    pub fn bindings(self, id: ExchangeId) -> Option<Arc<BTreeSet<Binding>>> {
        Some(self.state.exchanges.get(id)?.shared_bindings())
    }
}
