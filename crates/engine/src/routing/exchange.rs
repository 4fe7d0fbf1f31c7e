//! An exchange: its bindings, and an index of them that suits its type.

use std::collections::{BTreeMap, BTreeSet};

use leveret_amqp091::Value;

use super::budget::OverLimit;
use super::consistent_hash::{self, HASH_HEADER, HASH_PROPERTY, Shares};
use super::destinations::Destinations;
use super::headers::{Headers, Mode};
use super::topic::TopicTree;
use super::unroutable::{OnUnroutable, Unroutable};
use super::{Search, for_each_key, random};
use crate::arguments::{Accepts, Argument, Redeclared};
use crate::counts::ExchangeCounts;
use crate::definitions::{Binding, ExchangeDefinition, ExchangeKind};
use crate::footprint::Footprint;
use crate::ids::{Map, QueueId, shrink};
use crate::message::Envelope;
use crate::name::{Arguments, Name};
use crate::policy::{self, PoliciesInForce, Subject};

pub(crate) const ALTERNATE_EXCHANGE: &str = "alternate-exchange";
const ON_UNROUTABLE: &str = "x-on-unroutable";

pub(crate) const ARGUMENTS: &[Argument] = &[
    Argument { name: ALTERNATE_EXCHANGE, accepts: Accepts::ExchangeName, redeclared: Redeclared::Compared },
    Argument {
        name: ON_UNROUTABLE,
        accepts: Accepts::OneOf(&["ack", "nack", "drop"], "\"expected ack, nack or drop\""),
        redeclared: Redeclared::Compared,
    },
    Argument { name: HASH_HEADER, accepts: Accepts::Text, redeclared: Redeclared::Ignored },
    Argument {
        name: HASH_PROPERTY,
        accepts: Accepts::OneOf(consistent_hash::PROPERTIES, "unsupported_property"),
        redeclared: Redeclared::Ignored,
    },
];

#[derive(Debug)]
enum Index {
    Direct(Map<Name, Destinations>),
    Fanout(Destinations),
    Topic(TopicTree),
    Headers(BTreeMap<Arguments, (Mode, Destinations)>),
    ConsistentHash(Shares),
    Random,
}

#[derive(Debug)]
pub(crate) struct Exchange {
    pub definition: ExchangeDefinition,
    pub alternate: Option<Name>,
    pub policy: Option<Name>,
    pub counts: ExchangeCounts,
    /// Without a word of its own, the node's setting holds.
    pub on_unroutable: Option<OnUnroutable>,
    pub unroutable: Unroutable,
    /// The queue in which its delayed messages wait.
    pub holder: Option<QueueId>,
    /// The bindings that have this exchange as their destination.
    pub bound_by: BTreeSet<Binding>,
    bindings: BTreeSet<Binding>,
    index: Index,
}

impl Exchange {
    pub fn new(definition: ExchangeDefinition) -> Self {
        let index = match definition.routes_as() {
            ExchangeKind::Direct | ExchangeKind::Delayed => Index::Direct(Map::default()),
            ExchangeKind::Fanout => Index::Fanout(Destinations::default()),
            ExchangeKind::Topic => Index::Topic(TopicTree::default()),
            ExchangeKind::Headers => Index::Headers(BTreeMap::new()),
            ExchangeKind::ConsistentHash => Index::ConsistentHash(Shares::default()),
            ExchangeKind::Random | ExchangeKind::LocalRandom => Index::Random,
        };
        let (bound_by, bindings, counts, unroutable) = Default::default();
        Self {
            definition,
            alternate: None,
            policy: None,
            counts,
            on_unroutable: None,
            unroutable,
            holder: None,
            bound_by,
            bindings,
            index,
        }
    }

    /// Puts its arguments and these policies into effect.
    pub fn govern(&mut self, policies: Option<Box<PoliciesInForce>>) {
        let arguments =
            policy::effective_arguments(Subject::Exchange, &self.definition.arguments, policies.as_deref());
        self.policy = policies.and_then(|policies| policies.policy);
        self.alternate =
            arguments.as_table().get(ALTERNATE_EXCHANGE).and_then(Value::as_text).map(Name::from);
        self.on_unroutable =
            arguments.as_table().get(ON_UNROUTABLE).and_then(Value::as_text).map(OnUnroutable::named);
        if let Index::ConsistentHash(shares) = &mut self.index {
            shares.configure(arguments.as_table());
        }
    }

    /// With the bindings of which it is the source.
    pub fn footprint(&self) -> Footprint {
        let mut footprint = Footprint::of_exchange(&self.definition);
        self.bindings.iter().for_each(|binding| footprint += Footprint::of_binding(binding));
        footprint
    }

    pub fn bindings(&self) -> &BTreeSet<Binding> {
        &self.bindings
    }

    /// Returns whether the binding is new.
    pub fn bind(&mut self, binding: Binding, destination_name: &[u8]) -> bool {
        let Binding { destination, routing_key, arguments, .. } = binding.clone();
        if !self.bindings.insert(binding.clone()) {
            return false;
        }
        match &mut self.index {
            Index::Direct(by_key) => by_key.entry(routing_key).or_default().add(destination),
            Index::Fanout(all) => all.add(destination),
            Index::Topic(tree) => tree.add(&routing_key, destination),
            Index::Headers(by_arguments) => {
                let mode = Mode::of(arguments.table());
                by_arguments.entry(arguments).or_insert((mode, Destinations::None)).1.add(destination);
            }
            Index::ConsistentHash(shares) => shares.add(binding, destination_name),
            Index::Random => {}
        }
        true
    }

    /// Returns whether there was such a binding.
    pub fn unbind(&mut self, binding: &Binding) -> bool {
        let Binding { destination, routing_key, arguments, .. } = binding;
        if !self.bindings.remove(binding) {
            return false;
        }
        let empties = |destinations: &mut Destinations| {
            destinations.remove(*destination);
            destinations.is_empty()
        };
        match &mut self.index {
            Index::Direct(by_key) => {
                if by_key.get_mut(routing_key).is_some_and(empties) {
                    by_key.remove(routing_key);
                    shrink(by_key);
                }
            }
            Index::Fanout(all) => all.remove(*destination),
            Index::Topic(tree) => tree.remove(routing_key, *destination),
            Index::ConsistentHash(shares) => shares.remove(binding),
            Index::Headers(by_arguments) => {
                if by_arguments.get_mut(arguments).is_some_and(|(_, bound)| empties(bound)) {
                    by_arguments.remove(arguments);
                }
            }
            Index::Random => {}
        }
        true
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
            Index::Direct(by_key) => for_each_key(envelope, search, |key, search| {
                by_key.get(key).map_or(Ok(()), |bound| bound.add_to(search))
            }),
            Index::Fanout(all) => all.add_to(search),
            Index::Topic(tree) => for_each_key(envelope, search, |key, search| tree.route(key, search)),
            Index::ConsistentHash(shares) => shares.route(envelope, search),
            Index::Random => random::route(&self.bindings, search),
            Index::Headers(by_arguments) => {
                let headers = match headers {
                    Some(headers) => headers,
                    None => headers.insert(Headers::new(envelope.headers(), &mut search.budget)?),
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
