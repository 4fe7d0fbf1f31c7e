//! An exchange: its bindings, and an index of them that suits its type.

use std::collections::{BTreeMap, BTreeSet};

use leveret_amqp::Value;

use super::consistent_hash::{self, HASH_HEADER, HASH_PROPERTY, Shares};
use super::topic::{TopicTree, Walk};
use super::unroutable::{OnUnroutable, Unroutable};
use super::{Destinations, headers};
use crate::arguments::{Accepts, Argument, Redeclared};
use crate::counts::ExchangeCounts;
use crate::definitions::{Binding, Destination, ExchangeDefinition, ExchangeKind};
use crate::ids::{Map, QueueId};
use crate::message::Envelope;
use crate::name::{Arguments, Name};
use crate::policy::{self, PoliciesInForce};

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
    Headers(BTreeMap<Arguments, Destinations>),
    ConsistentHash(Shares),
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
            policy::effective_arguments(ARGUMENTS, &self.definition.arguments, policies.as_deref());
        self.policy = policies.and_then(|policies| policies.policy);
        self.alternate =
            arguments.as_table().get(ALTERNATE_EXCHANGE).and_then(Value::as_text).map(Name::from);
        self.on_unroutable =
            arguments.as_table().get(ON_UNROUTABLE).and_then(Value::as_text).map(OnUnroutable::named);
        if let Index::ConsistentHash(shares) = &mut self.index {
            shares.configure(arguments.as_table());
        }
    }

    pub fn bindings(&self) -> &BTreeSet<Binding> {
        &self.bindings
    }

    pub fn bind(&mut self, binding: Binding, destination_name: &[u8]) {
        let Binding { destination, routing_key, arguments, .. } = binding.clone();
        if !self.bindings.insert(binding.clone()) {
            return;
        }
        match &mut self.index {
            Index::Direct(by_key) => by_key.entry(routing_key).or_default().add(destination),
            Index::Fanout(all) => all.add(destination),
            Index::Topic(tree) => tree.add(&routing_key, destination),
            Index::Headers(by_arguments) => by_arguments.entry(arguments).or_default().add(destination),
            Index::ConsistentHash(shares) => shares.add(binding, destination_name),
        }
    }

    pub fn unbind(&mut self, binding: &Binding) {
        let Binding { destination, routing_key, arguments, .. } = binding;
        if !self.bindings.remove(binding) {
            return;
        }
        let empties = |destinations: &mut Destinations| {
            destinations.remove(*destination);
            destinations.is_empty()
        };
        match &mut self.index {
            Index::Direct(by_key) => {
                if by_key.get_mut(routing_key).is_some_and(empties) {
                    by_key.remove(routing_key);
                }
            }
            Index::Fanout(all) => all.remove(*destination),
            Index::Topic(tree) => tree.remove(routing_key, *destination),
            Index::ConsistentHash(shares) => shares.remove(binding),
            Index::Headers(by_arguments) => {
                if by_arguments.get_mut(arguments).is_some_and(empties) {
                    by_arguments.remove(arguments);
                }
            }
        }
    }

    /// Adds the destinations of the bindings that match. One may be added more than once.
    #[inline]
    pub(super) fn route(&self, envelope: &Envelope<'_>, walk: &mut Walk, found: &mut Vec<Destination>) {
        match &self.index {
            Index::Direct(by_key) => super::for_each_key(envelope, |key| {
                by_key.get(key).into_iter().for_each(|bound| bound.append_to(found));
            }),
            Index::Fanout(all) => all.append_to(found),
            Index::Topic(tree) => super::for_each_key(envelope, |key| tree.route(key, walk, found)),
            Index::ConsistentHash(shares) => found.extend(shares.choose(envelope)),
            Index::Headers(by_arguments) => {
                let headers = envelope.headers();
                let matching =
                    by_arguments.iter().filter(|(wanted, _)| headers::matches(wanted.table(), headers));
                matching.for_each(|(_, bound)| bound.append_to(found));
            }
        }
    }
}
