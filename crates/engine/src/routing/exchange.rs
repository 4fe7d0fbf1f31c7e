//! An exchange: its bindings, and an index of them that suits its type.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use leveret_model::{
    Arguments, Binding, Envelope, ExchangeDefinition, ExchangeKind, Map, Name, QueueId, Time, Value, shrink,
};

use super::budget::OverLimit;
use super::consistent_hash::Shares;
use super::destinations::Destinations;
use super::federation_upstream::Downstream;
use super::headers::{Headers, MatchMode};
use super::modulus_hash::Slots;
use super::random;
use super::search::{Search, for_each_key};
use super::topic::TopicTree;
use super::unroutable::{OnUnroutable, Unroutable};
use crate::catalog::arguments::exchange::{ALTERNATE_EXCHANGE, ON_UNROUTABLE};
use crate::catalog::footprint::Footprint;
use crate::catalog::policy;
use crate::catalog::policy::{PoliciesInForce, Subject};

#[derive(Debug)]
enum BindingIndex {
    Direct(Map<Name, Destinations>),
    Fanout(Destinations),
    Topic(TopicTree),
    Headers(BTreeMap<Arguments, (MatchMode, Destinations)>),
    ConsistentHash(Shares),
    ModulusHash(Slots),
    Random,
    RecentHistory(Destinations),
    FederationUpstream(Destinations, Box<Downstream>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExchangeCounts {
    pub published_in: u64,
    /// Once for each queue.
    pub published_out: u64,
}

#[derive(Debug)]
pub(crate) struct Exchange {
    definition: ExchangeDefinition,
    alternate: Option<Name>,
    policy: Option<Name>,
    counts: ExchangeCounts,
    /// Without this argument, the node's setting holds.
    on_unroutable: Option<OnUnroutable>,
    unroutable: Unroutable,
    /// The queue in which its delayed messages wait.
    delay_queue: Option<QueueId>,
    /// A snapshot shares them.
    bindings: Arc<BTreeSet<Binding>>,
    index: BindingIndex,
}

impl Exchange {
    pub(super) fn new(definition: ExchangeDefinition) -> Self {
        let index = match definition.routes_as() {
            ExchangeKind::Direct | ExchangeKind::Delayed => BindingIndex::Direct(Map::default()),
            ExchangeKind::Fanout => BindingIndex::Fanout(Destinations::default()),
            ExchangeKind::Topic => BindingIndex::Topic(TopicTree::default()),
            ExchangeKind::Headers => BindingIndex::Headers(BTreeMap::new()),
            ExchangeKind::ConsistentHash => BindingIndex::ConsistentHash(Shares::default()),
            ExchangeKind::Random | ExchangeKind::LocalRandom => BindingIndex::Random,
            ExchangeKind::ModulusHash => BindingIndex::ModulusHash(Slots::default()),
            ExchangeKind::RecentHistory => BindingIndex::RecentHistory(Destinations::default()),
            ExchangeKind::FederationUpstream => BindingIndex::FederationUpstream(
                Destinations::default(),
                Downstream::new(definition.arguments.table()).into(),
            ),
        };
        let (bindings, counts, unroutable) = Default::default();
        Self {
            definition,
            alternate: None,
            policy: None,
            counts,
            on_unroutable: None,
            unroutable,
            delay_queue: None,
            bindings,
            index,
        }
    }

    #[inline]
    pub fn definition(&self) -> &ExchangeDefinition {
        &self.definition
    }

    #[inline]
    pub fn alternate(&self) -> Option<&Name> {
        self.alternate.as_ref()
    }

    pub fn policy(&self) -> Option<&Name> {
        self.policy.as_ref()
    }

    pub fn counts(&self) -> ExchangeCounts {
        self.counts
    }

    /// A publish has been routed to this many queues.
    #[inline]
    pub fn count_publishes(&mut self, messages: u64, queues_each: usize) {
        self.counts.published_in += messages;
        self.counts.published_out += messages * queues_each as u64;
    }

    pub fn on_unroutable(&self, of_node: OnUnroutable) -> OnUnroutable {
        self.on_unroutable.unwrap_or(of_node)
    }

    pub fn unroutable(&self) -> &Unroutable {
        &self.unroutable
    }

    pub fn count_unroutable(&mut self, routing_key: &[u8], now: Time) {
        self.unroutable.note(routing_key, now);
    }

    #[inline]
    pub fn delay_queue(&self) -> Option<QueueId> {
        self.delay_queue
    }

    pub fn set_delay_queue(&mut self, queue: Option<QueueId>) {
        self.delay_queue = queue;
    }

    /// Puts its arguments and these policies into effect.
    pub fn apply_policies(&mut self, policies: Option<Box<PoliciesInForce>>) {
        let arguments =
            policy::effective_arguments(Subject::Exchange, &self.definition.arguments, policies.as_deref());
        self.policy = policies.and_then(|policies| policies.policy);
        self.alternate =
            arguments.as_table().get(ALTERNATE_EXCHANGE).and_then(Value::as_text).map(Name::from);
        self.on_unroutable =
            arguments.as_table().get(ON_UNROUTABLE).and_then(Value::as_text).map(OnUnroutable::named);
        if let BindingIndex::ConsistentHash(shares) = &mut self.index {
            shares.configure(arguments.as_table());
        }
    }

    /// With the bindings of which it is the source.
    pub fn footprint(&self) -> Footprint {
        let mut footprint = Footprint::of_exchange(&self.definition);
        self.bindings.iter().for_each(|binding| footprint += Footprint::of_binding(binding));
        footprint
    }

    pub fn shared_bindings(&self) -> Arc<BTreeSet<Binding>> {
        Arc::clone(&self.bindings)
    }

    pub fn bindings(&self) -> &BTreeSet<Binding> {
        &self.bindings
    }

    /// Returns whether the binding is new.
    pub(super) fn bind(&mut self, binding: Binding, destination_name: &[u8]) -> bool {
        let Binding { destination, routing_key, arguments, .. } = binding.clone();
        if !Arc::make_mut(&mut self.bindings).insert(binding.clone()) {
            return false;
        }
        match &mut self.index {
            BindingIndex::Direct(by_key) => by_key.entry(routing_key).or_default().add(destination),
            BindingIndex::Fanout(all)
            | BindingIndex::RecentHistory(all)
            | BindingIndex::FederationUpstream(all, _) => all.add(destination),
            BindingIndex::ModulusHash(slots) => slots.add(destination, destination_name),
            BindingIndex::Topic(tree) => tree.add(&routing_key, destination),
            BindingIndex::Headers(by_arguments) => {
                let mode = MatchMode::of(arguments.table());
                by_arguments.entry(arguments).or_insert((mode, Destinations::None)).1.add(destination);
            }
            BindingIndex::ConsistentHash(shares) => shares.add(binding, destination_name),
            BindingIndex::Random => {}
        }
        true
    }

    /// Returns whether there was such a binding.
    pub(super) fn unbind(&mut self, binding: &Binding) -> bool {
        let Binding { destination, routing_key, arguments, .. } = binding;
        if !Arc::make_mut(&mut self.bindings).remove(binding) {
            return false;
        }
        let empties = |destinations: &mut Destinations| {
            destinations.remove(*destination);
            destinations.is_empty()
        };
        match &mut self.index {
            BindingIndex::Direct(by_key) => {
                if by_key.get_mut(routing_key).is_some_and(empties) {
                    by_key.remove(routing_key);
                    shrink(by_key);
                }
            }
            BindingIndex::Fanout(all)
            | BindingIndex::RecentHistory(all)
            | BindingIndex::FederationUpstream(all, _) => all.remove(*destination),
            BindingIndex::ModulusHash(slots) => slots.remove(binding),
            BindingIndex::Topic(tree) => tree.remove(routing_key, *destination),
            BindingIndex::ConsistentHash(shares) => shares.remove(binding),
            BindingIndex::Headers(by_arguments) => {
                if by_arguments.get_mut(arguments).is_some_and(|(_, bound)| empties(bound)) {
                    by_arguments.remove(arguments);
                }
            }
            BindingIndex::Random => {}
        }
        true
    }

    /// Whether all messages with the same routing keys go the same way from here.
    #[inline]
    pub(super) fn routes_by_key(&self) -> bool {
        use BindingIndex::{Direct, Fanout, ModulusHash, Topic};
        self.delay_queue.is_none() && matches!(self.index, Direct(_) | Fanout(_) | Topic(_) | ModulusHash(_))
    }

    /// Adds the destinations of the bindings that match. One may be added more than once.
    #[inline]
    pub(super) fn route<'a>(
        &self,
        envelope: &Envelope<'a>,
        headers: &mut Option<Headers<'a>>,
        search: &mut Search,
    ) -> Result<(), OverLimit> {
        match &self.index {
            BindingIndex::Direct(by_key) => for_each_key(envelope, search, |key, search| {
                by_key.get(key).map_or(Ok(()), |bound| bound.add_to(search))
            }),
            BindingIndex::Fanout(all) => all.add_to(search),
            BindingIndex::Topic(tree) => {
                for_each_key(envelope, search, |key, search| tree.route(key, search))
            }
            BindingIndex::ConsistentHash(shares) => shares.route(envelope, search),
            BindingIndex::ModulusHash(slots) => slots.route(envelope, search),
            BindingIndex::RecentHistory(all) => {
                search.histories.push(self.definition.id);
                all.add_to(search)
            }
            BindingIndex::FederationUpstream(all, downstream) => {
                if downstream.takes(envelope, &mut search.budget)? { all.add_to(search) } else { Ok(()) }
            }
            BindingIndex::Random => random::route(&self.bindings, search),
            BindingIndex::Headers(by_arguments) => {
                let headers = match headers {
                    Some(headers) => headers,
                    None => headers.insert(Headers::new(envelope, &mut search.budget)?),
                };
                for (arguments, (mode, bound)) in by_arguments {
                    if mode.matches(arguments.table(), headers, &mut search.budget)? {
                        bound.add_to(search)?;
                    }
                }
                Ok(())
            }
        }
    }
}
