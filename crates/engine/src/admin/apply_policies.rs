//! Bringing exchanges, queues and the deliveries that are held into line with the policies, in slices.
//!
//! What is declared meanwhile gets the policies when it is declared, and a start applies them to everything. So
//! nothing about this job is journalled.

use std::collections::VecDeque;

use leveret_model::{ConnectionId, ExchangeDefinition, ExchangeId, Name, PolicyKind, QueueId, Set, VhostId};

use super::slice::{Slice, Step};
use crate::catalog::policy::Subject;
use crate::catalog::vhost::Vhost;
use crate::queue::Queue;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::credit::reset_active;
use crate::session::leases::update_deadlines;
use crate::session::listing::ClientsReader;
use crate::state::State;
use crate::topology::policies;

#[derive(Default)]
pub(super) struct ApplyPolicies {
    /// The one policy that has changed. Only what it applied to, or matches now, can be affected.
    changed: Option<(PolicyKind, Name)>,
    exchanges: VecDeque<ExchangeId>,
    queues: VecDeque<QueueId>,
    have_timeouts_changed: bool,
    connections: Option<VecDeque<ConnectionId>>,
    /// The queues that had a dead-letter exchange, and have none now.
    pub without_dead_letter_exchange: Set<QueueId>,
}

impl ApplyPolicies {
    pub fn to_vhosts(state: &State, vhosts: &Set<VhostId>) -> Self {
        let within = || vhosts.iter().map(|&id| &state.catalog[id]);
        let deleted = state.queues.deleted().filter(|queue| vhosts.contains(&queue.vhost())).map(Queue::id);
        Self {
            exchanges: within().flat_map(|vhost| vhost.exchanges().values().copied()).collect(),
            queues: within().flat_map(|vhost| vhost.queues().values().copied()).chain(deleted).collect(),
            ..Self::default()
        }
    }

    pub fn after_change(state: &State, vhost: VhostId, kind: PolicyKind, name: Name) -> Self {
        Self { changed: Some((kind, name)), ..Self::to_vhosts(state, &[vhost].into_iter().collect()) }
    }

    pub fn to_queue(id: QueueId) -> Self {
        Self { queues: [id].into(), ..Self::default() }
    }

    /// For a change of the node's own ack timeout.
    pub fn to_deliveries() -> Self {
        Self { have_timeouts_changed: true, ..Self::default() }
    }

    pub fn step(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        slice: &mut Slice,
    ) -> Step<()> {
        while let Some(id) = slice.next(&cx.meter, &mut self.exchanges) {
            let Some(exchange) = state.exchanges.get(id) else { continue };
            let ExchangeDefinition { vhost, name, .. } = exchange.definition();
            if self.affects(&state.catalog[*vhost], Subject::Exchange, name, |_| exchange.policy()) {
                policies::apply_to_exchange(state, cx, id);
            }
        }
        while let Some(id) = slice.next(&cx.meter, &mut self.queues) {
            if state.queues.is_live_or_deleted(id) {
                self.apply_to_queue(clients, state, cx, id);
            }
        }
        if !(self.exchanges.is_empty() && self.queues.is_empty()) {
            return Step::Continue;
        }
        let all = || ClientsReader::new(clients, state, cx).all_connections(|_| true).into();
        let connections =
            self.connections.get_or_insert_with(|| self.have_timeouts_changed.then(all).unwrap_or_default());
        while let Some(id) = slice.next(&cx.meter, connections) {
            update_deadlines(clients, &state.queues, cx, id);
        }
        if connections.is_empty() { Step::Done(()) } else { Step::Continue }
    }

    fn apply_to_queue(&mut self, clients: &mut Clients, state: &mut State, cx: &mut Context, id: QueueId) {
        let queue = &state.queues[id];
        let (subject, had_exchange) =
            (Subject::Queue(queue.definition().kind), queue.rules().dead_letters.is_some());
        if !self.affects(state.vhost_of(id), subject, queue.name(), |kind| queue.policies()?.name_of(kind)) {
            return;
        }
        let changes = policies::apply_to_queue(state, cx, id);
        self.have_timeouts_changed |= changes.ack_timeouts;
        if changes.single_active_consumer {
            reset_active(clients, &mut state.queues, cx, id);
        }
        if had_exchange && state.queues[id].rules().dead_letters.is_none() {
            self.without_dead_letter_exchange.insert(id);
        }
    }

    /// `in_force` gives the policy of each kind that the queue or exchange has now.
    fn affects<'a>(
        &self,
        vhost: &Vhost,
        subject: Subject,
        name: &[u8],
        in_force: impl Fn(PolicyKind) -> Option<&'a Name>,
    ) -> bool {
        self.changed.as_ref().is_none_or(|key| {
            in_force(key.0) == Some(&key.1)
                || vhost.policies().get(key).is_some_and(|it| subject.is_matched_by(it, name))
        })
    }
}
