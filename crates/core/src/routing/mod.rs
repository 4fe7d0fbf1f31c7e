//! Which queues a message reaches.

pub(crate) mod built_in;
pub(crate) mod consistent_hash;
pub(crate) mod delay;
pub(crate) mod exchange;
pub(crate) mod headers;
pub(crate) mod round_trip;
mod topic;
pub(crate) mod unroutable;

use std::collections::{BTreeMap, BTreeSet};

use self::exchange::Exchange;
use crate::definitions::Destination;
use crate::ids::{ExchangeId, QueueId, Set};
use crate::message::{Envelope, MORE_KEYS};
use crate::state::State;

/// Destinations, each with the number of bindings that lead to it.
#[derive(Debug, Default)]
struct Destinations(BTreeMap<Destination, u32>);

impl Destinations {
    fn add(&mut self, destination: Destination) {
        *self.0.entry(destination).or_default() += 1;
    }

    fn remove(&mut self, destination: Destination) {
        if let Some(count @ 2..) = self.0.remove(&destination) {
            self.0.insert(destination, count - 1);
        }
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn append_to(&self, found: &mut Vec<Destination>) {
        self.0.keys().for_each(|&destination| found.push(destination));
    }
}

/// The routing key, then those from CC and BCC.
#[inline]
fn for_each_key(envelope: &Envelope<'_>, mut visit: impl FnMut(&[u8])) {
    visit(envelope.routing_key);
    if !envelope.notes.is_empty() {
        envelope.note(MORE_KEYS).unwrap_or_default().texts().for_each(visit);
    }
}

/// Holds only buffers, so that routing allocates nothing.
#[derive(Debug, Default)]
pub(crate) struct Router {
    pending: Vec<Destination>,
    visited: Set<ExchangeId>,
    walk: topic::Walk,
}

impl Router {
    /// Replaces `queues` with those that the message reaches from `first`, each once.
    #[inline]
    pub fn route(
        &mut self,
        state: &State,
        first: &Exchange,
        envelope: &Envelope<'_>,
        queues: &mut Vec<QueueId>,
    ) {
        queues.clear();
        self.visit(state, first, envelope);
        while let Some(destination) = self.pending.pop() {
            match destination {
                Destination::Queue(queue) => queues.push(queue),
                Destination::Exchange(next) if next != first.definition.id && self.visited.insert(next) => {
                    self.visit(state, &state.exchanges[&next], envelope);
                }
                Destination::Exchange(_) => {}
            }
        }
        self.visited.clear();
        if queues.len() > 1 {
            queues.sort_unstable();
            queues.dedup();
        }
    }

    /// Each step that `route` would take, from an exchange to where it passes the message.
    pub fn hops(
        state: &State,
        first: ExchangeId,
        envelope: &Envelope<'_>,
    ) -> BTreeSet<(ExchangeId, Destination)> {
        let (mut router, mut hops, mut reached) = (Self::default(), BTreeSet::new(), vec![first]);
        while let Some(source) = reached.pop() {
            if router.visited.insert(source) {
                router.visit(state, &state.exchanges[&source], envelope);
            }
            for destination in router.pending.drain(..) {
                hops.insert((source, destination));
                if let Destination::Exchange(next) = destination {
                    reached.push(next);
                }
            }
        }
        hops
    }

    #[inline]
    fn visit(&mut self, state: &State, exchange: &Exchange, envelope: &Envelope<'_>) {
        if let Some(holder) = exchange.holder.filter(|_| delay::requested_ms(envelope) > 0) {
            return self.pending.push(Destination::Queue(holder));
        }
        let (before, vhost) = (self.pending.len(), || &state.vhosts[&exchange.definition.vhost]);
        if exchange.definition.name.is_empty() {
            let queues = &vhost().queues;
            for_each_key(envelope, |key| {
                self.pending.extend(queues.get(key).map(|&id| Destination::Queue(id)))
            });
        } else {
            exchange.route(envelope, &mut self.walk, &mut self.pending);
        }
        if let Some(alternate) = exchange.alternate.as_ref().filter(|_| self.pending.len() == before) {
            self.pending.extend(vhost().exchanges.get(alternate).map(|&id| Destination::Exchange(id)));
        }
    }
}
